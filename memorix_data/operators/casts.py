"""Reading a value as something else: text, a number, a boolean, an instant, a day or a length."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from memorix_data.format.times import DAY, INSTANTS, TIME_PATTERN, read_time, timestamp
from memorix_data.format.values import MISSING, Json, JsonObject, is_number
from memorix_data.operators.expressions import ABSENT, NOT_AN_ARRAY, VALUE, by_type, every, let, some, whole

IN_UTC = r"\A.{10}T.*Z\z"
"""The usual spelling of a time, whose text tells its place without being parsed."""

CastName = Literal["text", "number", "datetime", "boolean", "date", "size", "variant"]

_NUMBER_PATTERN = r"[+-]?[0-9]{1,100}(?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,2})?"
_NUMBER = re.compile(_NUMBER_PATTERN)
_BOOLEANS = {"true": True, "false": False}
_DAY_LENGTH = len("2025-01-01")
_MINUTE_LENGTH = len("2025-01-01T00:00")
_END_OF_DAY = "~"
"""After a day, it sorts behind every time of that day."""


@dataclass(frozen=True, slots=True)
class Cast:
    read: Callable[[Json], Json]
    """MISSING for a value that fails it."""
    expression: JsonObject
    """The same of `VALUE`."""
    expected: str
    """What an operand has to be."""
    narrowing: Callable[[str, str, Json], JsonObject] = lambda _field, _operator, _operand: {}
    """A filter on the stored field that an index can serve, and that keeps every row which might pass."""
    decides: tuple[str, ...] = ()
    """The operators for which that filter keeps no other row."""


def cast_to(name: CastName | None, value: Json) -> Json:
    return value if name is None else CASTS[name].read(value)


def _text(value: Json) -> Json:
    if isinstance(value, bool):
        return "true" if value else "false"
    if is_number(value):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else MISSING


def _number(value: Json) -> Json:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value)
    return value if is_number(value) else MISSING


def _boolean(value: Json) -> Json:
    if isinstance(value, str):
        return _BOOLEANS.get(value, MISSING)
    return value if isinstance(value, bool) else MISSING


def _instant(value: Json) -> Json:
    instant = read_time(value) if isinstance(value, str) else None
    return MISSING if instant is None else instant


def _itself_or_text(field: str, operator: str, operand: Json) -> JsonObject:
    """For a cast that changes only strings."""
    return {} if operator == "exists" else some({field: {f"${operator}": operand}}, {field: {"$gte": ""}})


def _bounds(operator: str, operand: Json) -> tuple[Json, Json]:
    """The least and the greatest value that might pass, or None."""
    if operator == "in":
        return min(operand), max(operand)
    return operand if operator in ("eq", "gt", "gte") else None, operand if operator in (
        "eq",
        "lt",
        "lte",
    ) else None


def _near_instants(field: str, operator: str, operand: Json) -> JsonObject:
    """A time's written day is within 24 hours of its instant, and in UTC its written minute is exact."""
    least, greatest = _bounds(operator, operand)
    texts, outside = {"$gte": "0", "$lt": ":"}, []
    if least is not None and least - DAY in INSTANTS:
        texts["$gte"] = timestamp(least - DAY)[:_DAY_LENGTH]
    if greatest is not None and greatest + DAY in INSTANTS:
        texts["$lt"] = timestamp(greatest + DAY)[:_DAY_LENGTH] + _END_OF_DAY
    for side, bound, end in (("$lt", least, ""), ("$gt", greatest, _END_OF_DAY)):
        if bound is not None and bound in INSTANTS:
            outside.append({field: {side: timestamp(bound)[:_MINUTE_LENGTH] + end, "$regex": IN_UTC}})
    return every({field: texts}, {"$nor": outside} if outside else {})


def _on_days(field: str, operator: str, operand: Json) -> JsonObject:
    least, greatest = _bounds(operator, operand)
    texts = {
        "$gte": "0" if least is None else least + _END_OF_DAY * (operator == "gt"),
        "$lt": ":" if greatest is None else greatest + _END_OF_DAY * (operator != "lt"),
    }
    return {field: {**texts, "$regex": whole(TIME_PATTERN), **NOT_AN_ARRAY}}


def captured(index: int, default: str | None) -> JsonObject:
    """A group of `TIME_PATTERN`, within `if_time`."""
    return {"$ifNull": [{"$arrayElemAt": [f"{VALUE}.captures", index]}, default]}


def if_time(then: Json) -> JsonObject:
    found = {"$regexFind": {"input": VALUE, "regex": whole(TIME_PATTERN)}}
    return by_type((("string",), let(found, {"$cond": [VALUE, then, ABSENT]})))


_IS_LEAP = {"$eq": [captured(2, ""), "60"]}
_SECOND = {"$cond": [_IS_LEAP, "59", captured(2, "00")]}
_TEXT = {"$concat": [captured(0, ""), "T", captured(1, "00:00"), ":", _SECOND, captured(4, "Z")]}
WHOLE_SECOND = {"$dateFromString": {"dateString": _TEXT}}
"""Within `if_time`, the time as a BSON date."""
_FRACTION = {"$toLong": {"$substrBytes": [{"$concat": [captured(3, ""), "000000"]}, 0, 6]}}
_MICROSECONDS = {
    "$add": [{"$multiply": [{"$toLong": WHOLE_SECOND}, 1000]}, {"$cond": [_IS_LEAP, 999_999, _FRACTION]}]
}
_IS_NUMBER = {"$regexMatch": {"input": VALUE, "regex": whole(_NUMBER_PATTERN)}}
_AS_NUMBER = {"$convert": {"input": VALUE, "to": "double", "onError": ABSENT}}

CASTS: dict[CastName, Cast] = {
    "text": Cast(_text, by_type((("string", "boolean", "number"), {"$toString": VALUE})), "a text value"),
    "number": Cast(
        _number,
        by_type((("number",), VALUE), (("string",), {"$cond": [_IS_NUMBER, _AS_NUMBER, ABSENT]})),
        "a number value",
        _itself_or_text,
    ),
    "boolean": Cast(
        _boolean,
        {"$cond": [{"$in": [VALUE, [True, False, *_BOOLEANS]]}, {"$in": [VALUE, [True, "true"]]}, ABSENT]},
        "a boolean value",
        _itself_or_text,
    ),
    "datetime": Cast(
        _instant,
        if_time(_MICROSECONDS),
        "an RFC3339 timestamp like 2025-03-01T10:00:00Z, or a date like 2025-03-01",
        _near_instants,
    ),
    "date": Cast(
        lambda value: MISSING if _instant(value) is MISSING else value[:_DAY_LENGTH],
        if_time(captured(0, "")),
        "a date as year-month-day, like 2025-03-01",
        _on_days,
        ("eq", "gt", "gte", "lt", "lte", "exists"),
    ),
    "size": Cast(
        lambda value: len(value) if isinstance(value, list) else MISSING,
        by_type((("array",), {"$size": VALUE})),
        "a number",
    ),
    "variant": Cast(  # of a row's key
        lambda key: key.partition("\0")[2],
        {"$substrBytes": [VALUE, {"$add": [{"$indexOfBytes": [VALUE, "\0"]}, 1]}, -1]},
        "a string",
    ),
}
