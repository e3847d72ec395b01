"""Reading a value as text, a number, a boolean or an instant. MongoDB is given the same patterns."""

import re

from memorix_data.format.times import parse_instant
from memorix_data.format.values import MISSING, Json, is_number
from memorix_data.grammar.predicates import Cast

NUMBER_PATTERN = r"[+-]?[0-9]{1,100}(?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,2})?"
DATETIME_PATTERN = (
    r"((?!0000)[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01]))"
    r"(?:[Tt ]((?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9])(?:\.([0-9]{1,6})[0-9]*)?"
    r"(?:[Zz]|([+-](?:[01][0-9]|2[0-3]):[0-5][0-9])))?"
)
"""RFC 3339, or a date alone for its start in UTC. The groups are date, time, microseconds and offset."""

_NUMBER = re.compile(NUMBER_PATTERN)
_DATETIME = re.compile(DATETIME_PATTERN)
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
            return _instant(value)
    return MISSING


def _text(value: Json) -> Json:
    if isinstance(value, bool):
        return "true" if value else "false"
    if is_number(value):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else MISSING


def _instant(text: str) -> Json:
    found = _DATETIME.fullmatch(text)
    if found is None:
        return MISSING
    date, time, fraction, offset = found.groups()
    local = parse_instant(f"{date}T{time or '00:00:00'}.{fraction or 0}Z")
    shift = parse_instant(f"1970-01-01T00:00:00{offset}") if offset else 0
    return MISSING if local is None or shift is None else local + shift
