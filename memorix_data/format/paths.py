"""Dotted paths into JSON. Changes copy only the objects along the path, and never alter their input."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from memorix_data.format.values import MISSING, Json, JsonObject, type_name

Path: TypeAlias = tuple[str, ...]

_UNESCAPED_DOT = re.compile(r"(?<!\\)\.")


class BlockedPathError(ValueError):
    """A path leads through a value that cannot hold its next segment."""

    def __init__(self, path: Path, message: str) -> None:
        super().__init__(message)
        self.path = path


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
        if type(value) is dict:
            value = value.get(segment, MISSING)
        elif (index := _index(value, segment)) is not None:
            value = value[index]
        else:
            return MISSING
    return value


def with_value(root: JsonObject, path: Path, value: Json) -> JsonObject:
    """`root` with `value` at `path`. Absent and null parents become objects."""
    return with_values(root, [(path, value)])


def with_values(root: JsonObject, values: Iterable[tuple[Path, Json]]) -> JsonObject:
    """The same for many paths, in order. Each object is copied once, however many paths enter it."""
    copy = _Copy(root)
    parent: Json = None
    last: Path = ()
    for path, value in values:
        if type(parent) is dict and path[:-1] == last:  # siblings usually come together
            parent[path[-1]] = value
        else:
            (parent, key), last = copy.place_of(path), path[:-1]
            parent[key] = value
    return copy.root


def without_values(root: JsonObject, paths: Iterable[Path]) -> JsonObject:
    """`root` without the keys and array elements at `paths`. Indexes mean what they do in `root`."""
    copy = _Copy(root)
    places = [copy.place_of(path) for path in paths if value_at(root, path) is not MISSING]
    for parent, key in places:
        parent[key] = MISSING
    for parent in {id(parent): parent for parent, _ in places}.values():
        if isinstance(parent, list):
            parent[:] = [each for each in parent if each is not MISSING]
        else:
            for key in [key for key, each in parent.items() if each is MISSING]:
                del parent[key]
    return copy.root


class _Copy:
    """A copy of an object that shares with it everything that has not been asked for."""

    __slots__ = ("_own", "root")

    def __init__(self, root: JsonObject) -> None:
        self.root = dict(root)
        self._own: dict[int, Json] = {}

    def place_of(self, path: Path) -> tuple[Json, str | int]:
        """The container that holds the end of `path`, which may be changed, and the key in it."""
        parent: Json = self.root
        key: str | int = path[0]
        for depth in range(1, len(path)):
            child = parent.get(key) if isinstance(parent, dict) else parent[key]
            if child is None:
                child = {}
            inner = path[depth] if isinstance(child, dict) else _index(child, path[depth])
            if inner is None:
                raise BlockedPathError(
                    path, f"the {type_name(child)} at {path_text(path[:depth])} has no {path[depth]!r}"
                )
            if id(child) not in self._own:
                child = parent[key] = child.copy()
                self._own[id(child)] = child
            parent, key = child, inner
        return parent, key


def _index(value: Json, segment: str) -> int | None:
    is_index = isinstance(value, list) and segment.isascii() and segment.isdigit() and len(segment) < 10
    return int(segment) if is_index and int(segment) < len(value) else None
