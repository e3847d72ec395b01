"""XLSX. A sheet is streamed, and a formula gives the value that was saved with it."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from memorix_cli.errors import CommandError, needs_extra
from memorix_cli.sources.grid import Broken, Grid, Row, extent
from memorix_cli.sources.options import Reading
from memorix_cli.sources.unpacking import MIB, check_unpacked

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")


def sheet_grid(raw: BufferedReader, path: Path, reading: Reading) -> Grid:
    with needs_extra("XLSX"):
        from openpyxl.reader.excel import ExcelReader

    def opened(*, values: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
            reader = ExcelReader(raw, read_only=True, data_only=values)
            reader.read()
        for each in reader.wb.worksheets:
            each.reset_dimensions()  # some programs state a wrong size
        return reader

    def formulas() -> Iterator[tuple[int, Any]]:
        yield from enumerate(opened(values=False).wb[sheet.title].iter_rows(), start=1)

    with _readable(path):
        # The archive yields no more of a member than the size that it lists.
        check_unpacked(sum(each.file_size for each in ZipFile(raw).infolist()), path, reading)
        book = opened(values=True)
        sheet = _chosen(book.wb.worksheets, path, reading.sheet)
        member = next(link.target for each, link in book.parser.find_sheets() if each.name == sheet.title)
        with book.archive.open(member) as xml:
            merged = _merged_down(xml)
    rows = _filled(_rows(sheet, formulas(), path), merged)
    return Grid(f"{path}, sheet {sheet.title!r}", rows, "row", sheet.title)


def _chosen(sheets: list[Any], path: Path, wanted: str | None) -> Any:
    if wanted is not None:
        named = [each for each in sheets if each.title.strip().casefold() == wanted.strip().casefold()]
        found = named or [each for number, each in enumerate(sheets, start=1) if str(number) == wanted]
    else:
        shown = (each for each in sheets if each.sheet_state == "visible")
        found = [each for each in shown if any(cell is not None for row in each.values for cell in row)]
    if len(found) == 1:
        return found[0]
    cause = f"no sheet {wanted!r}" if wanted is not None else "several sheets" if found else "nothing to see"
    names = ", ".join(repr(each.title) for each in found or sheets)
    raise CommandError(f"{path} has {cause}.", f"Pass --sheet with one of: {names}.")


def _rows(sheet: Any, formulas: Iterator[tuple[int, Any]], path: Path) -> Iterator[Row]:
    """`formulas` is the sheet again, which is read only as far as a cell may be one that has no value."""
    from openpyxl.cell.read_only import EMPTY_CELL
    from openpyxl.utils.escape import unescape

    def is_unsure(cell: Any) -> bool:
        return cell.value is None and cell is not EMPTY_CELL and cell.data_type == "n"

    def value_of(cell: Any, written: Any) -> Any:
        value = cell.value
        if cell.data_type == "e":
            return Broken(value, f"the cell {cell.coordinate} holds the error {value}")
        if written.data_type == "f" and is_unsure(cell):
            cause = f"the formula in {cell.coordinate} has no saved value; save the file from a spreadsheet"
            return Broken(str(written.value), cause)
        if type(value) is int and set(shown := cell.number_format) == {"0"} and len(shown) > 1:
            return str(value).zfill(len(shown))  # a postal code, kept as a number and shown with its zeros
        return "" if value is None else unescape(value) if type(value) is str else value

    with _readable(path):
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            again = (row for at, row in formulas if at == number)
            yield number, list(map(value_of, cells, next(again) if any(map(is_unsure, cells)) else cells))


def _merged_down(xml: IO[bytes]) -> dict[int, dict[int, int]]:
    """By first row and column, the last row. The library tells this only of a sheet that it holds whole."""
    from openpyxl.utils import column_index_from_string

    merged: dict[int, dict[int, int]] = {}
    text = b""
    while chunk := xml.read(MIB):
        for column, first, last in _MERGED.findall(text := text[-100:] + chunk):
            merged.setdefault(int(first), {})[column_index_from_string(column.decode()) - 1] = int(last)
    return merged


def _filled(rows: Iterator[Row], merged: dict[int, dict[int, int]]) -> Iterator[Row]:
    """A cell that is merged over several rows belongs to each of them that has cells of its own."""
    spans: dict[int, tuple[int, Any]] = {}
    for number, cells in rows:
        for place, (last, value) in spans.items() if extent(cells) else ():
            if number <= last:
                cells.extend([""] * (place + 1 - len(cells)))
                cells[place] = value
        spans |= {at: (last, cells[at]) for at, last in merged.get(number, {}).items() if at < len(cells)}
        yield number, cells


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except CommandError:
        raise
    except Exception as error:  # a damaged workbook surfaces as any error of zip, zlib, XML or the reader
        message = f"{path} is not a whole XLSX workbook: {str(error)[:200]}."
        raise CommandError(message, "Save it again as XLSX, without a password.") from None
