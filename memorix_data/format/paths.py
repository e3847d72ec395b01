"""Dotted paths into JSON. Changes copy only the objects along the path, and never alter their input."""

import re
from typing import TypeAlias

from memorix_data.format.values import MISSING, Json, JsonObject, type_name

Path: TypeAlias = tuple[str, ...]

_UNESCAPED_DOT = re.compile(r"(?<!\\)\.")


class BlockedPathError(ValueError):
    """A path leads through a value that cannot hold its next segment."""


def parse_path(text: str) -> Path:
    r"""Split at dots; `\.` is a literal dot."""
    return tuple(segment.replace("\\.", ".") for segment in _UNESCAPED_DOT.split(text))


def path_text(path: Path) -> str:
    return ".".join(segment.replace(".", "\\.") for segment in path)


def field_at(value: Json, path: Path) -> Json:
    """The value reached through objects alone, as queries and field rules read it, or MISSING."""
    for segment in path:
        if not isinstance(value, dict):
            return MISSING
        value = value.get(segment, MISSING)
    return value


def value_at(value: Json, path: Path) -> Json:
    """The value at `path`, where a segment of digits also indexes an array, or MISSING."""
    for segment in path:
        if isinstance(value, dict):
            value = value.get(segment, MISSING)
        elif (index := _index(value, segment)) is not None:
            value = value[index]
        else:
            return MISSING
    return value


def with_value(root: JsonObject, path: Path, value: Json) -> JsonObject:
    """`root` with `value` at `path`. Absent and null parents become objects."""
    changed: JsonObject = _with_value(root, path, 0, value)
    return changed


def _with_value(parent: Json, path: Path, depth: int, value: Json) -> Json:
    if depth == len(path):
        return value
    segment = path[depth]
    if parent is None:
        parent = {}
    if isinstance(parent, dict):
        return {**parent, segment: _with_value(parent.get(segment), path, depth + 1, value)}
    index = _index(parent, segment)
    if index is None:
        raise BlockedPathError(f"the {type_name(parent)} at {path_text(path[:depth])} has no {segment!r}")
    return [*parent[:index], _with_value(parent[index], path, depth + 1, value), *parent[index + 1 :]]


def without_value(root: Json, path: Path) -> Json:
    """`root` without the key or array element at `path`; `root` itself if there is none."""
    segment, rest = path[0], path[1:]
    if value_at(root, path) is MISSING:
        return root
    copy, key = (dict(root), segment) if isinstance(root, dict) else (list(root), int(segment))
    return _without(copy, key, rest)


def _without(container: Json, key: str | int, rest: Path) -> Json:
    if rest:
        container[key] = without_value(container[key], rest)
    else:
        del container[key]
    return container


def _index(value: Json, segment: str) -> int | None:
    is_index = isinstance(value, list) and segment.isascii() and segment.isdigit() and len(segment) < 10
    return int(segment) if is_index and int(segment) < len(value) else None
