"""Objects that hold their records by id, as `{"u1": {…}, "u2": {…}}` does."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

KEY, VALUE = "$key", "$value"


def entries(holder: dict[str, Any]) -> list[dict[str, Any]]:
    """A payload for each key. An entry itself, as in a file of failed payloads, stays as it is."""
    if VALUE in holder:
        return [holder]
    return [{KEY: key, VALUE: value} for key, value in holder.items()]


def looks_keyed(value: Any) -> bool:
    """Whether it holds nothing but several objects, most of which share a key or are held under an id."""
    if (
        not isinstance(value, dict)
        or len(value) < 2
        or any(type(each) is not dict for each in value.values())
    ):
        return False
    shared = max(Counter(key for each in value.values() for key in each).values(), default=0)
    return shared * 2 > len(value) or all(any(map(str.isdigit, key)) for key in value)


def takes_entries(mapping: Mapping[str, Any]) -> bool:
    """The mapping says so, not the file, whose shape a mapping may just as well read as one payload."""
    return bool(mapping["map"].get("data") == {"op": "path", "path": VALUE})
