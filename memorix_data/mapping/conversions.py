"""Casts and dates. Each conversion is exact, or fails."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from memorix_data.format.times import timestamp
from memorix_data.format.values import Json, is_number, type_name
from memorix_data.mapping.budget import Budget, EvaluationError

LONGEST_DATE = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INTEGER = re.compile(r"[+-]?[0-9]+")
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_DIRECTIVE = re.compile(r"%(.?)", re.DOTALL)
_DIRECTIVE_LETTERS = frozenset("aAbBdfHIjmMpSUwWyYzZ")
_ZONE_NAME = re.compile(r"(?<![A-Z])[A-Z]{3,5}(?!.*[A-Z]{3})")
"""The last word in capitals."""
_LONGEST_NUMBER = 400
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


def shown(value: Json) -> str:
    """A value as a message names it."""
    if isinstance(value, dict | list):
        return f"an {type_name(value)}"
    return repr(value[:60]) if isinstance(value, str) else json.dumps(value)[:60]


def to_string(value: Json) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        raise EvaluationError(f"{shown(value)} cannot be used as text")
    return json.dumps(value)


def is_whole_decimal(value: Json) -> bool:
    """Whether it is a number like `101.0`, and small enough to stand for just one integer."""
    return type(value) is float and value.is_integer() and abs(value) < 2**53


def spelt(value: Json, budget: Budget) -> str:
    """`to_string`, for text that may become part of an id."""
    if type(value) is str:
        return value
    if is_whole_decimal(value):
        budget.spelt_a_whole_decimal = True
        if budget.whole_decimals_as_integers:
            return str(int(value))
    return to_string(value)


def to_number(value: Json) -> int | float:
    if isinstance(value, int | float):
        return int(value) if isinstance(value, bool) else value
    if isinstance(value, str) and len(text := value.strip()) <= _LONGEST_NUMBER:
        if _INTEGER.fullmatch(text):
            return int(text)
        if _DECIMAL.fullmatch(text) and math.isfinite(number := float(text)):
            return number
    raise EvaluationError(f"{shown(value)} is not a number")


def to_boolean(value: Json) -> bool:
    if isinstance(value, int | float) and value in (0, 1):
        return bool(value)
    if isinstance(value, str) and (word := value.strip().lower()) in _BOOLEANS:
        return _BOOLEANS[word]
    raise EvaluationError(f"{shown(value)} is not true, false, 1 or 0")


CASTS: dict[str, Callable[[Json, Budget], Json]] = {
    "string": spelt,
    "number": lambda value, _: to_number(value),
    "boolean": lambda value, _: to_boolean(value),
}


def _from_iso(value: Json) -> datetime:
    # `fromisoformat` takes any character before the time, so it would read some epoch times as dates.
    if is_number(value) or (value[8:9].isdigit() and value[:8].isdigit()):
        raise ValueError(value)
    return datetime.fromisoformat(value.upper())


_NAMED_FORMATS: dict[str, Callable[[Json], datetime]] = {
    "iso": _from_iso,
    "epoch-seconds": lambda value: _EPOCH + timedelta(seconds=to_number(value)),
    "epoch-millis": lambda value: _EPOCH + timedelta(milliseconds=to_number(value)),
}


def _from_pattern(text: str, pattern: str) -> datetime:
    """`strptime` lets `%Z` be a name of the server's own zone, and then ignores it.

    Here it is UTC or GMT, since a name like CST or IST has several meanings; or any name, beside an offset.
    """
    letters = _DIRECTIVE.findall(pattern)
    if "Z" not in letters:
        return datetime.strptime(text, pattern)
    names = ["UTC", "GMT", *(_ZONE_NAME.findall(text) if "z" in letters else ())]
    for name in names:
        with suppress(ValueError):
            return datetime.strptime(
                text, "%%".join(part.replace("%Z", name) for part in pattern.split("%%"))
            )
    raise ValueError(text)


def _moment(value: Json, date_format: str) -> datetime:
    named = _NAMED_FORMATS.get(date_format)
    moment = named(value) if named else _from_pattern(to_string(value), date_format)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def to_date(value: Json, formats: list[str]) -> str:
    """UTC text, by the first format that fits. A time with no zone is taken as UTC."""
    if is_number(value) or (isinstance(value, str) and len(value) <= LONGEST_DATE):
        for date_format in formats:
            try:
                return timestamp((_moment(value, date_format) - _EPOCH) // timedelta(microseconds=1))
            except (ValueError, OverflowError, EvaluationError):
                continue
    raise EvaluationError(f"{shown(value)} is not a date in the accepted formats ({', '.join(formats)})")


def checked_date_format(date_format: str) -> str:
    """A named format, or a `strptime` pattern that gives a year. Compiling it to find out is slow."""
    letters = [letter for letter in _DIRECTIVE.findall(date_format) if letter != "%"]
    used = set(letters)
    usable = used <= _DIRECTIVE_LETTERS and len(used) == len(letters) and not used.isdisjoint("Yy")
    if usable or date_format in _NAMED_FORMATS:
        return date_format
    raise ValueError(
        f"expected {', '.join(_NAMED_FORMATS)} or a strptime pattern like '%d/%m/%Y %H:%M': it needs a year, "
        f"and may use each of %{' %'.join(sorted(_DIRECTIVE_LETTERS))} once"
    )
