"""Changing some paths of a record and keeping the rest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format.limits import Limit
from memorix_data.format.paths import (
    BlockedPathError,
    Path,
    parse_path,
    path_text,
    value_at,
    with_values,
    without_values,
)
from memorix_data.format.times import parse_instant, timestamp
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.rules.commands import Outcome, State
from memorix_data.rules.deleting import Delete
from memorix_data.rules.drafts import draft_from, invalid, is_writable
from memorix_data.rules.visibility import public
from memorix_data.rules.writing import Change, Proposal


@dataclass(slots=True)
class Patch(Change):
    values: Mapping[Path, Json]
    removals: tuple[Path, ...] = ()

    def decide(self, state: State) -> Outcome:
        row = self.live_row(state)
        draft = draft_from(row, self.author.caller)
        present = [path for path in dict.fromkeys(self.removals) if value_at(draft, path) is not MISSING]
        draft = edited(draft, self.values.items(), present)
        # Everyone reads `_history`, so it does not name private keys.
        visible = public(row)
        removed = [path_text(path) for path in present if value_at(visible, path) is not MISSING]
        if removed and isinstance(history := draft.get("_history", []), list):
            entry = {"action": "patch", "caller": self.author.caller, "modifiedAt": timestamp(state.now)}
            draft["_history"] = [*history, entry | {"removed": removed}]
        return self.settle(state, Proposal(draft, "patch", self.claim, self.observed_at))

    def or_delete(self, patch_id: str | None = None) -> "Patch | Delete":
        """Setting the state to `deleted` is a delete."""
        if self.values.get(("_system", "state")) != "deleted":
            return self
        observed_at = parse_instant(self.observed_at)
        return Delete(self.content_type, self.address, self.author, False, observed_at, patch_id, self.claim)

    @property
    def claim(self) -> Json:
        named = {path[1]: value for path, value in self.values.items() if path[:-1] == ("_metadata",)}
        return named or self.values.get(("_metadata",))

    @property
    def observed_at(self) -> Json:
        return self.values.get(("_system", "observedAt"))


def writable_path(text: str, at: str) -> Path:
    path = parse_path(text)
    Limit.NESTING.check(len(path), at)
    if not is_writable(path):
        raise invalid(at, "V2-READ-ONLY", f"{text!r:.200} is part of the address, or the service's own")
    return path


def edited(
    draft: JsonObject, values: Iterable[tuple[Path, Json]], removals: Sequence[Path] = ()
) -> JsonObject:
    try:
        return with_values(without_values(draft, removals) if removals else draft, values)
    except BlockedPathError as error:
        raise MemorixError.at(Code.RECORD_INVALID, pointer(*error.path), f"cannot be set: {error}") from None
