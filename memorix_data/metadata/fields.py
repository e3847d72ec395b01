"""What a path in a pack means, and which declared fields get an index."""

from collections.abc import Iterable

from memorix_data.format.envelope import is_root
from memorix_data.format.paths import Path, parse_path
from memorix_data.metadata.catalog import Field

MOST_INDEXES = 16
FIXED_ROOTS = frozenset({"format", "recordId", "revision", "objectType", "contentType", "dataCategory"})
_UNORDERED_TYPES = frozenset({"object", "object[]", "array<object>", "content"})
_DEEPEST_INDEX = 16
_LONGEST_INDEX_PATH = 256


def binding_path(text: str) -> Path:
    """From the record's root. A path that starts with no envelope root is inside `data`."""
    path = parse_path(text)
    return path if is_root(path[0]) else ("data", *path)


def field_path(text: str) -> Path:
    """As `binding_path`, but one name alone is a field of `data`, as it is in a query."""
    path = parse_path(text)
    return ("data", *path) if len(path) == 1 and text not in ("recordId", "data") else binding_path(text)


def reaches_private(path: Path) -> bool:
    return path[:2] in (("_metadata",), ("_metadata", "private"))


def indexable(fields: Iterable[Field]) -> list[Path]:
    """The paths that MongoDB can index by name, and whose values are worth ordering."""
    return [
        field.path
        for field in fields
        if field.value_type not in _UNORDERED_TYPES
        and field.path != ("data",)
        and len(field.path) <= _DEEPEST_INDEX
        and sum(map(len, field.path)) <= _LONGEST_INDEX_PATH
        and all(map(_is_plain_name, field.path))
    ]


def _is_plain_name(segment: str) -> bool:
    # MongoDB refuses a write when an indexed segment of digits is both an array position and a key.
    return bool(segment) and not (segment[0] == "$" or "." in segment or "\0" in segment or segment.isdigit())
