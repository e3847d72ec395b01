"""XLSX. A sheet is streamed, and a formula gives the value that was saved with it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from memorix_cli.errors import CommandError, needs_extra
from memorix_cli.sources.grid import Broken, Grid, Row
from memorix_cli.sources.options import Reading
from memorix_cli.sources.unpacking import check_unpacked


def sheet_grid(raw: BufferedReader, path: Path, reading: Reading) -> Grid:
    with needs_extra("XLSX"):
        from openpyxl import load_workbook

    with _readable(path):
        # The archive yields no more of a member than the size that it lists.
        check_unpacked(sum(each.file_size for each in ZipFile(raw).infolist()), path, reading)
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
            sheets: list[Any] = load_workbook(raw, read_only=True, data_only=True).worksheets
        for each in sheets:
            each.reset_dimensions()  # some programs state a wrong size
        sheet = _chosen(sheets, path, reading.sheet)
    return Grid(f"{path}, sheet {sheet.title!r}", _rows(sheet, path), "row", sheet.title)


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


def _rows(sheet: Any, path: Path) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    def value_of(cell: Any) -> Any:
        value = cell.value
        if cell.data_type == "e":
            return Broken(value, f"the cell {cell.coordinate} holds the error {value}")
        if type(value) is int and set(shown := cell.number_format) == {"0"} and len(shown) > 1:
            return str(value).zfill(len(shown))  # a postal code, kept as a number and shown with its zeros
        return "" if value is None else unescape(value) if type(value) is str else value

    with _readable(path):
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield number, list(map(value_of, cells))


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except CommandError:
        raise
    except Exception as error:  # a damaged workbook surfaces as any error of zip, zlib, XML or the reader
        message = f"{path} is not a whole XLSX workbook: {str(error)[:200]}."
        raise CommandError(message, "Save it again as XLSX, without a password.") from None
