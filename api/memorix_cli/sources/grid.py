"""Rows of cells as a library gives them, and which of them is the header."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median_low
from typing import Any, TypeAlias

from memorix_cli.errors import CommandError
from memorix_cli.sources.options import Reading

_ROWS_SEARCHED = 100
_NO_NAME = re.compile(r"[-+\d\s.,:/]*")


@dataclass(frozen=True, slots=True)
class Broken:
    """A cell, or all that there is of a row, that cannot be read."""

    text: str
    cause: str


Row: TypeAlias = tuple[int, list[Any]]
"""Its line or number, and its cells. An empty one is `""`."""


@dataclass
class Grid:
    name: str
    rows: Iterator[Row]
    unit: str = "line"
    sheet: str | None = None
    delimiter: str | None = None
    """Only where there is one does every row spell out all its cells."""
    names: list[str] | None = None
    """The columns of a format that names and types them itself."""

    def at(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


def extent(cells: list[Any]) -> int:
    """How many cells there are up to the last that is not blank."""
    size = len(cells)
    while size and is_blank(cells[size - 1]):
        size -= 1
    return size


def is_blank(cell: Any) -> bool:
    return type(cell) is str and not cell.strip()


def take_header(grid: Grid, reading: Reading) -> Row:
    """Leaves the grid with the rows below it."""
    line, cells = (0, grid.names) if grid.names is not None else _header(grid, reading)
    if reading.headers:
        given = next(csv.reader([reading.headers]))
        if len(given) < extent(cells):
            raise CommandError(f"--headers has {len(given)} names, and {grid.name} {extent(cells)} columns.")
        return line, given
    return line, cells


def _header(grid: Grid, reading: Reading) -> Row:
    if reading.header_row == 0:
        return 0, []
    if reading.header_row:
        row = next((each for each in grid.rows if each[0] >= reading.header_row), None)
        if row is None or row[0] != reading.header_row or not extent(row[1]):
            raise CommandError(f"{grid.at(reading.header_row)} holds no header.")
        return _whole(grid, row)
    top = list(islice((row for row in grid.rows if extent(row[1])), _ROWS_SEARCHED))
    if not top:
        raise CommandError(f"{grid.name} is empty: it has no header.")
    place = _below_titles(top)
    line, cells = _whole(grid, top[place])
    hint = "Name the header's line with --header-row; if there is none, pass --header-row 0 --headers a,b,c."
    if all(_NO_NAME.fullmatch(str(cell)) for cell in cells):
        raise CommandError(f"{grid.at(line)} holds values where a header would have names.", hint)
    below = [extent(each) for _, each in top[place + 1 :]]
    if len(below) > 1 and min(below) > extent(cells) and not (reading.headers or reading.ragged):
        message = f"{grid.at(line)} has {extent(cells)} names, and the rows below it have more cells."
        raise CommandError(message, hint)
    groups_names = below and any(map(is_blank, cells[: extent(cells)])) and _are_names(top[place + 1][1])
    if groups_names and not reading.headers:
        raise CommandError(
            f"{grid.at(line)} lacks some names, and the row below it could be the header.", hint
        )
    if place:
        reading.note(f"{grid.at(line)} is taken as the header. If it is not, pass --header-row.")
    grid.rows = chain(top[place + 1 :], grid.rows)
    return line, cells


def _below_titles(top: list[Row]) -> int:
    """A title is a lone cell above a wider table, or narrow rows that a blank one sets apart."""
    filled = [sum(not is_blank(cell) for cell in cells) for _, cells in top]
    wide = [extent(cells) for (_, cells), count in zip(top, filled, strict=True) if count > 1]
    if len(wide) < 2 or len(wide) * 4 < len(top):
        return 0
    first = next(place for place, count in enumerate(filled) if count > 1)
    full = next(place for place in range(first, len(top)) if extent(top[place][1]) >= median_low(wide))
    is_apart = full > first and top[full][0] > top[full - 1][0] + 1
    return full if is_apart and _are_names(top[full][1]) else first


def _are_names(cells: list[Any]) -> bool:
    return not any(_NO_NAME.fullmatch(str(cell)) for cell in cells[: extent(cells)])


def _whole(grid: Grid, row: Row) -> Row:
    for cell in row[1]:
        if isinstance(cell, Broken):
            raise CommandError(f"{grid.at(row[0])}: {cell.cause}.", "Is it the header? See --header-row.")
    return row
