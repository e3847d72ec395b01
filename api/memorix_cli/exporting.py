"""`memorix query --format`: a whole answer as a table, in memory that does not grow with it."""

import csv
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import orjson

from memorix_cli import output
from memorix_cli.errors import CommandError, needs_extra
from memorix_cli.progress import progress
from memorix_client.tables import Columns, cell_text, marked

if TYPE_CHECKING:
    from memorix_client import QueryPage

Batches: TypeAlias = Iterator[list[dict[str, Any]]]

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_SHEET_DIGITS = 15
_ROW_GROUP_BYTES = 32 * 1024 * 1024
_LIBRARIES = {"xlsx": "xlsxwriter", "parquet": "pyarrow.parquet"}


def checked_format(named: str | None, to: Path | None, *, yes: bool) -> str:
    """Refuses what cannot be written, before anything is fetched."""
    kind = named or (to.suffix.lower()[1:] if to else "")
    if kind not in _WRITERS:
        raise CommandError(f"The name {to} gives no format.", f"Pass --format: {', '.join(_WRITERS)}.")
    if kind in _LIBRARIES:
        with needs_extra(f"--format {kind}"):
            import_module(_LIBRARIES[kind])
        if to is None and sys.stdout.isatty():
            raise CommandError(f"A terminal cannot show {kind}.", "Name a file with -o.")
    if to and (not to.parent.is_dir() or (to.exists() and not to.is_file())):
        raise CommandError(f"{to} cannot be written as a file.", "To stream the table, leave -o out.")
    if to and to.exists():
        output.confirm(f"Overwrite {to}?", yes=yes)
    return kind


def write_table(pages: Iterator["QueryPage"], query: dict[str, Any], kind: str, to: Path | None) -> int:
    """Returns the number of rows. Only the last page settles the columns, so the rows wait on disk."""
    first = next(pages)  # the service judges the query before it is read here
    columns, count = Columns(query), 0
    with TemporaryFile(dir=to and to.parent) as waiting:
        with progress("Fetched", None) as advance:
            for page in chain([first], pages):
                rows = list(columns.rows(page))
                waiting.write(orjson.dumps(rows, option=orjson.OPT_APPEND_NEWLINE))
                advance(count := count + len(rows), count)
        if kind == "xlsx" and (count >= _SHEET_ROWS or len(columns.types) > _SHEET_COLUMNS):
            message = f"A sheet cannot hold {count:,} rows of {len(columns.types):,} columns."
            raise CommandError(message, "Use --format csv or parquet.", "LIMIT_EXCEEDED")
        waiting.seek(0)
        with _sink(to) as sink:
            _WRITERS[kind](_batches(waiting, count if to else None), columns, sink)
    return count


def _batches(waiting: IO[bytes], total: int | None) -> Batches:
    """With no `total` the rows may be going to the terminal, where a bar would get among them."""
    if total is None:
        yield from map(orjson.loads, waiting)
        return
    with progress("Wrote", total) as advance:
        count = 0
        for rows in map(orjson.loads, waiting):
            yield rows
            advance(count := count + len(rows), count)


@contextmanager
def _sink(to: Path | None) -> Iterator[IO[bytes]]:
    """A file appears only once it is complete."""
    if to is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with TemporaryDirectory(dir=to.parent, prefix=".memorix-table-") as folder:
        with (partial := Path(folder, to.name)).open("wb") as sink:
            yield sink
        partial.replace(to)


def _csv(batches: Batches, columns: Columns, sink: IO[bytes]) -> None:
    def write(rows: Iterable[Iterable[Any]]) -> None:
        csv.writer(text := io.StringIO()).writerows(rows)
        sink.write(text.getvalue().encode())

    def cell(value: Any) -> str:
        return marked(value) if type(value) is str else "" if value is None else cell_text(value)

    write([map(marked, columns.types)])
    for rows in batches:
        write(map(cell, map(row.get, columns.types)) for row in rows)


def _jsonl(batches: Batches, _: Columns, sink: IO[bytes]) -> None:
    for rows in batches:
        sink.write(b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows))


def _xlsx(batches: Batches, columns: Columns, sink: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    with TemporaryDirectory() as folder:
        book = Workbook(sink, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        as_text = book.add_format({"num_format": "@"})  # so that editing a cell does not run or retype it
        sheet.freeze_panes(1, 1)
        for place, name in enumerate(columns.types):
            sheet.write_string(0, place, name, bold)
        for number, row in enumerate((row for rows in batches for row in rows), start=1):
            for place, name in enumerate(columns.types):
                if type(value := row.get(name)) is bool:
                    sheet.write_boolean(number, place, value)
                elif type(value) is float or (type(value) is int and abs(value) < 10**_SHEET_DIGITS):
                    sheet.write_number(number, place, value)
                elif value is not None and (text := cell_text(value)):
                    if len(text) > _CELL_CHARACTERS:
                        message = f"{name} of row {number + 1} is longer than a sheet's cell can be."
                        raise CommandError(message, "Use --format csv, or --select.", "LIMIT_EXCEEDED")
                    if text.startswith("<r>") and text.endswith("</r>"):  # the library takes that for markup
                        sheet.write_rich_string(number, place, text[:1], text[1:2], text[2:], as_text)
                    else:
                        sheet.write_string(number, place, text, as_text)
        book.close()


def _parquet(batches: Batches, columns: Columns, sink: IO[bytes]) -> None:
    from pyarrow import concat_tables
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(sink, columns.arrow([]).schema) as writer:
        group, size = [], 0
        for table in map(columns.arrow, batches):
            group.append(table)
            if (size := size + table.nbytes) > _ROW_GROUP_BYTES:
                writer.write_table(concat_tables(group))
                group, size = [], 0
        if group:
            writer.write_table(concat_tables(group))


_WRITERS: dict[str, Callable[[Batches, Columns, IO[bytes]], None]] = {
    "csv": _csv,
    "jsonl": _jsonl,
    "xlsx": _xlsx,
    "parquet": _parquet,
}
