"""Reading a value as text, a number, a boolean or an instant. MongoDB is given the same patterns."""

import re

from memorix_data.format.times import read_time
from memorix_data.format.values import MISSING, Json, is_number
from memorix_data.grammar.predicates import Cast

NUMBER_PATTERN = r"[+-]?[0-9]{1,100}(?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,2})?"

_NUMBER = re.compile(NUMBER_PATTERN)
_BOOLEANS = {"true": True, "false": False}


def cast_to(cast: Cast | None, value: Json) -> Json:
    """The value as `cast`, or MISSING. An instant is Unix microseconds."""
    match cast:
        case None:
            return value
        case "text":
            return _text(value)
        case "number" if is_number(value):
            return value
        case "number" if isinstance(value, str) and _NUMBER.fullmatch(value):
            return float(value)
        case "boolean" if isinstance(value, bool):
            return value
        case "boolean" if isinstance(value, str):
            return _BOOLEANS.get(value, MISSING)
        case "datetime" if isinstance(value, str):
            return MISSING if (instant := read_time(value)) is None else instant
    return MISSING


def _text(value: Json) -> Json:
    if isinstance(value, bool):
        return "true" if value else "false"
    if is_number(value):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else MISSING
