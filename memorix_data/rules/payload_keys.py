"""The identity that a landing's request gives to a payload, where the mapping gives none."""

import hashlib
import json

from memorix_data.format.paths import Path, parse_path, value_at
from memorix_data.format.values import Json
from memorix_data.mapping import is_whole_decimal

_HASH_DIGITS = 32


class PayloadKey:
    """The value at one path, the values at several, or a hash of the whole payload."""

    def __init__(self, paths: str | list[str] | None, *, hashed: bool) -> None:
        self._paths = list(map(payload_path, [paths] if isinstance(paths, str) else paths or ()))
        self._hashed = hashed
        self.kind = "hash" if hashed else "+".join(path[-1] for path in self._paths) or "id"

    def value_in(self, payload: Json) -> str | None:
        if self._hashed:
            text = json.dumps(_without_whole_decimals(payload), sort_keys=True, separators=(",", ":"))
            return hashlib.sha256(text.encode()).hexdigest()[:_HASH_DIGITS]
        if len(self._paths) == 1:
            return as_id(value_at(payload, self._paths[0]))
        parts = [_as_part(value_at(payload, path)) for path in self._paths]
        return "/".join(parts) if all(parts) else None

    def lack_in(self, payload: Json) -> str:
        """Why it has no value."""
        if not self._paths:
            return "no identityPath was sent"
        empty = (path for path in self._paths if not _as_part(value_at(payload, path)))
        return f"it has no text or integer at {'.'.join(next(empty, self._paths[0]))!r}"


def payload_path(text: str | None) -> Path:
    return parse_path(text.removeprefix("$.")) if text else ()


def as_text(value: Json) -> str | None:
    return str(value) if type(value) in (str, int) else None


def as_id(value: Json) -> str | None:
    return as_text(int(value) if is_whole_decimal(value) else value)


def _as_part(value: Json) -> str:
    """Without a `/`, so that different tuples never join to the same text."""
    text = as_id(value) or (json.dumps(value) if type(value) in (bool, float) else "")
    return text.replace("%", "%25").replace("/", "%2F")


def _without_whole_decimals(value: Json) -> Json:
    """A spreadsheet saves `2.0` as `2`, and the row is still the same."""
    if isinstance(value, dict):
        return {key: _without_whole_decimals(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_whole_decimals, value))
    return int(value) if is_whole_decimal(value) else value
