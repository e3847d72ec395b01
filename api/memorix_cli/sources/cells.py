"""One column's cells as the values that its types allow."""

import base64
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from memorix_cli.numbers import read_number, rounded
from memorix_cli.sources.dates import is_date, read_date
from memorix_cli.sources.declared import Kinds, Steps
from memorix_cli.sources.figures import are_versions, marks_for, read_figure
from memorix_cli.sources.grid import Broken
from memorix_data.format.values import type_name

TIMES = frozenset({"date", "datetime"})
_TRUTHS = {"true": True, "false": False}
_ANSWERS = _TRUTHS | {"yes": True, "no": False, "y": True, "n": False, "1": True, "0": False}
_NOUNS = {
    "number": "a number",
    "boolean": "true or false",
    "array": "a JSON array",
    "object": "a JSON object",
}
_MIDNIGHT = "T00:00:00"


class CellError(Exception):
    """It reads after the cell's place."""

    hint: str | None = None


class AmbiguousCellError(CellError):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


@dataclass(slots=True)
class Column:
    name: str
    steps: Steps
    kinds: Kinds
    """With none, a cell keeps the type that its format gives it."""
    exact: bool = False
    """Whether a number or a boolean must lose nothing, since no pack asked for one."""
    mark: str | None = None
    """The decimal mark, if known."""
    usually_a_point: bool = True
    day_first: bool | None = None
    warnings: list[dict[str, str]] = field(default_factory=list)
    """Those of the current row, which all its columns share."""

    def reader(self) -> Callable[[str], Any] | None:
        """A quicker `read` for text that is not empty, or None if that stays as it is."""
        if self.kinds <= {"string"}:
            return None
        return self._quick_number if self.kinds == {"number"} else self.read

    def _quick_number(self, text: str) -> Any:
        if len(text) <= 15 and text.isascii() and text[0] != "0":
            if text.isdigit():
                return int(text)
            if self.mark == "." and text[-1] != "." and text.replace(".", "", 1).isdigit():
                return float(text)
        return self.read(text)

    def read(self, cell: Any) -> Any:
        """None for a cell that holds nothing."""
        if type(cell) is not str:
            return self._native(cell)
        kinds, word = self.kinds, cell.strip()
        exact = self.exact or "string" in kinds
        if not kinds:
            return cell
        if "number" in kinds and (number := self._number(word, exact)) is not None:
            return number
        if "boolean" in kinds and (truth := (_TRUTHS if exact else _ANSWERS).get(word.lower())) is not None:
            return truth
        if kinds & TIMES and (moment := self.date_in(word)):
            return moment
        if (opened := {"[": "array", "{": "object"}.get(word[:1])) in kinds:
            try:
                value, warnings = rounded(json.loads(word, parse_float=read_number))
                self.warnings += warnings
                return value
            except (ValueError, RecursionError) as error:
                if "string" not in kinds:
                    raise CellError(f"{word[:60]!r} is not {_NOUNS[opened]}: {error}") from None
        if "string" in kinds:
            return cell
        if not word:
            return None
        wanted = " or ".join(sorted({_NOUNS.get(each, "a date") for each in kinds}))
        why = "the rows that were sampled have (see --samples)" if self.exact else "the pack declares"
        raise CellError(f"{word[:60]!r} is not {wanted}, which {why}")

    def _number(self, text: str, exact: bool) -> Any:
        mark = self.mark or ("." if self.usually_a_point and "," not in text else None)
        numbers = [each for by in mark or ".," if (each := read_figure(text, by, exact=exact)) is not None]
        if not numbers:
            return None
        if numbers[0] != numbers[-1]:
            message = f"{text!r} could be {numbers[0]} or {numbers[1]}"
            raise AmbiguousCellError(message, "Pass --decimal-point or --decimal-comma.")
        number = numbers[0]
        if type(number) is Decimal:
            self.warn("NUMBER_ROUNDED", f"{text[:60]} is rounded to {(number := float(number))!r}")
        elif text[0] == "0" and text[1:2].isdigit():
            self.warn("ZEROS_DROPPED", f"{text[:60]!r} becomes {number}, as the pack declares a number")
        return number

    def date_in(self, text: str) -> str | None:
        if self.day_first is not None:
            moment = read_date(text, self.day_first)
        else:
            moment, other = read_date(text, True), read_date(text, False)
            if moment and other and moment != other:
                message = f"{text!r} could be {moment[:10]} or {other[:10]}"
                raise AmbiguousCellError(message, "Pass --day-first or --month-first.")
            moment = moment or other
        return moment.removesuffix(_MIDNIGHT) if moment and "datetime" not in self.kinds else moment

    def _native(self, cell: Any) -> Any:
        if type(cell) is Broken:
            raise CellError(cell.cause)
        value = plain(cell, as_day="datetime" not in self.kinds)
        if not self.kinds or (type(value) is not str and type_name(value) in self.kinds):
            return value
        if type(cell) is Decimal and self.kinds == {"number"}:
            self.warn("NUMBER_ROUNDED", f"{cell} is rounded to {float(cell)!r}")
            return float(cell)
        return self.read(text_of(cell if type(cell) is Decimal else value))

    def warn(self, code: str, message: str) -> None:
        self.warnings.append({"path": self.name, "code": code, "message": message})


def plain(cell: Any, *, as_day: bool = False) -> Any:
    """A spreadsheet's or Parquet's value as JSON. A spreadsheet's day is a time at midnight."""
    if isinstance(cell, float) and not math.isfinite(cell):
        raise CellError(f"{cell} is no number that JSON has")
    if isinstance(cell, str | int | float | None):
        return cell
    if isinstance(cell, dict):
        return {str(key): plain(each) for key, each in cell.items()}
    if isinstance(cell, list):
        return list(map(plain, cell))
    if isinstance(cell, date | time):
        text = cell.isoformat().replace("+00:00", "Z")
        return text.removesuffix(_MIDNIGHT) if as_day else text
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell), timedelta(minutes=1))
        return f"{'-' * (cell.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{str(seconds)[5:]}"
    if isinstance(cell, Decimal):
        number = read_figure(f"{cell:f}", ".", exact=True)
        return f"{cell:f}" if number is None else number
    return base64.b64encode(cell).decode() if isinstance(cell, bytes) else str(cell)


def text_of(value: Any) -> str:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if type(value) is Decimal:
        return f"{value:f}"
    return value if type(value) is str else json.dumps(value, ensure_ascii=False)


def kinds_for(cells: Iterable[Any], name: str) -> set[str]:
    """The types that all of these cells could have with nothing lost."""
    kinds, texts = {"number", "boolean", "date", "datetime"}, set()
    for cell in cells:
        if type(cell) is str:
            texts.add(cell.strip())
        elif isinstance(cell, date):
            kinds &= {"datetime"} if isinstance(cell, datetime) and cell.time() != time() else TIMES
        elif type(cell) is not Broken:
            kinds &= {type_name(plain(cell) if type(cell) is Decimal else cell)}
    if "number" in kinds and (not marks_for(texts, exact=True) or are_versions(texts, name)):
        kinds.remove("number")
    if not all(each.lower() in _TRUTHS for each in texts):
        kinds.discard("boolean")
    if kinds & TIMES and not all(map(is_date, texts)):
        kinds -= TIMES
    if any(":" in each for each in texts):
        kinds.discard("date")
    return kinds
