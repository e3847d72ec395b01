"""Casts and dates. Each conversion is exact, or fails."""

import json
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from memorix_data.format.times import timestamp
from memorix_data.format.values import Json, is_number, type_name
from memorix_data.mapping.budget import EvaluationError

LONGEST_DATE = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INTEGER = re.compile(r"[+-]?[0-9]+")
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_DIRECTIVE = re.compile(r"%(.?)", re.DOTALL)
_DIRECTIVE_LETTERS = frozenset("aAbBdfHIjmMpSUwWyYzZ")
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


CASTS: dict[str, Callable[[Json], Json]] = {"string": to_string, "number": to_number, "boolean": to_boolean}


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


def _moment(value: Json, date_format: str) -> datetime:
    named = _NAMED_FORMATS.get(date_format)
    moment = named(value) if named else datetime.strptime(to_string(value), date_format)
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
