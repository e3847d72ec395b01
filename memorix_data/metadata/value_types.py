"""Which values are of a field's `valueType`."""

import re
from collections.abc import Callable
from functools import lru_cache

from memorix_data.format.times import TIME_PATTERN
from memorix_data.format.values import Json, is_number

_Test = Callable[[Json], bool]
_TIME = re.compile(TIME_PATTERN)


def _is_time(value: Json) -> bool:
    return isinstance(value, str) and _TIME.fullmatch(value) is not None


def _array_of(fits: _Test | None) -> _Test:
    return lambda value: (
        isinstance(value, list) and all(each is None or not fits or fits(each) for each in value)
    )


_TESTS: dict[str, _Test] = {
    "string": lambda value: isinstance(value, str),
    "number": is_number,
    "integer": lambda value: is_number(value) and value == int(value),
    "boolean": lambda value: isinstance(value, bool),
    "date": _is_time,
    "datetime": _is_time,
    "recordId": lambda value: isinstance(value, str) or _array_of(_TESTS["string"])(value),
    "object": lambda value: isinstance(value, dict),
    "array": _array_of(None),
}


@lru_cache(maxsize=256)
def type_test(value_type: str) -> _Test | None:
    """None for a type that says nothing of its values, as `enum`, `unknown` or another tool's own."""
    if value_type.endswith("[]"):
        return _array_of(_TESTS.get(value_type[:-2]))
    if value_type.startswith("array<") and value_type.endswith(">"):
        return _array_of(_TESTS.get(value_type[len("array<") : -1]))
    return _TESTS.get(value_type)
