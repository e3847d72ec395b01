"""The rows of a table that are no records: units below the header, and totals at the end."""

import math
import re
from collections.abc import Iterator
from typing import Any

from memorix_cli.sources.figures import read_figure
from memorix_cli.sources.grid import Row, is_blank

_TOTALS = re.compile(
    r"\s*((grand |sub-?)?tota(l|ls|le|al)|sum|summe|summa|suma|somme|gesamt(summe)?|итого|合計|合计)[\s:]*",
    re.IGNORECASE,
)


def says_total(cell: Any) -> bool:
    return type(cell) is str and _TOTALS.fullmatch(cell) is not None


def are_totals(cells: list[Any], above: list[Row]) -> bool:
    """It has to say so and to add up, since a firm may be called Total."""
    if len(above) < 2 or not says_total(next(cell for cell in cells if not is_blank(cell))):
        return False
    for mark in ".,":
        for place, cell in enumerate(cells):
            if total := _number(cell, mark):
                added = sum(_number(each, mark) or 0 for each in _column(above, place))
                if math.isclose(added, total, abs_tol=0.005):
                    return True
    return False


def are_units(cells: list[Any], below: list[Row]) -> bool:
    """It starts with no name or id, and has words only where the rows below have nothing but numbers."""

    def is_number(cell: Any) -> bool:
        return any(_number(cell, mark) is not None for mark in ".,")

    def has_numbers(place: int) -> bool:
        column = list(_column(below, place))
        return len(column) > 1 and all(map(is_number, column))

    if any(type(cell) is not str or is_number(cell) for cell in cells):
        return False
    worded = [place for place, cell in enumerate(cells) if cell.strip(" -[]()")]
    filled = (place for place, cell in enumerate(cells) if not is_blank(cell))
    return 0 not in worded and all(map(has_numbers, worded)) and any(map(has_numbers, filled))


def _column(rows: list[Row], place: int) -> Iterator[Any]:
    return (cells[place] for _, cells in rows if place < len(cells) and not is_blank(cells[place]))


def _number(cell: Any, mark: str) -> float | None:
    number = read_figure(str(cell), mark if type(cell) is str else ".")
    return None if number is None else float(str(number))
