"""A table that `memorix query` wrote, landed again. What a spreadsheet does to a cell is no edit.

That covers a date respelt, `TRUE`, and a fraction cut to 15 digits. With a warning, it also covers `1234` for
the text `01234`, a long integer cut, and in CSV a number rounded to 11 characters or more.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from itertools import islice, pairwise
from typing import Any, TypeAlias

from memorix_cli.errors import CommandError
from memorix_cli.payloads import Payload
from memorix_cli.sources.cells import TIMES, CellError, Column, plain, text_of
from memorix_cli.sources.dates import read_date
from memorix_cli.sources.figures import read_figure
from memorix_cli.sources.grid import Broken, Grid, Row
from memorix_cli.sources.tables import Table
from memorix_client.tables import cell_text, unmarked
from memorix_data.format.paths import field_at, without_values
from memorix_data.format.times import read_time
from memorix_data.format.values import MISSING, is_number, same, type_name

Stored: TypeAlias = Callable[[list[str]], dict[str, list[dict[str, Any]]]]
"""The `data` of each variant of the records that have these ids."""
Earlier: TypeAlias = Callable[[str], Iterable[dict[str, Any]]]
"""The revisions, newest first, of one of those records, if it has changed or is deleted."""

_FETCHED = 500
_KEPT_DIGITS = 15
_SHOWN_DIGITS = 10
"""With the decimal mark, the 11 characters of a cell that has no format."""


def edited_rows(table: Table, stored: Stored, earlier: Earlier) -> Iterator[Payload]:
    """Each as `{recordId, data}`, where `data` is the stored one with the row's edits."""
    if others := [each.name for each in table.columns[1:] if not each.steps]:
        table.reading.note(f"Only data is landed, so edits to {', '.join(others)} are passed over.", "yellow")
    rows = table.rows()
    while batch := list(islice(rows, _FETCHED)):
        ids = [_id_in(table, row) for row in batch]
        found = stored(list(filter(None, ids)))
        for row, record_id in zip(batch, ids, strict=True):
            if isinstance(row, Payload):
                yield row
                continue
            payload = _edited(table, row, record_id, variants := found.get(record_id, []))
            if record_id and not (payload.is_stored or payload.fault):
                if undone := _undone(table, row[1], payload.value["data"], variants, earlier(record_id)):
                    message = f"{table.grid.at(row[0])} may be older than {record_id}: {undone}."
                    payload.fault = CommandError(
                        message, "Export again, or if you mean it, pass --overwrite."
                    )
                table.take_warnings()
            yield payload


def _undone(
    table: Table,
    cells: list[Any],
    data: dict[str, Any],
    variants: list[dict[str, Any]],
    revisions: Iterable[dict[str, Any]],
) -> str | None:
    """A table does not say when it was exported, so any edit back to an earlier value may be none."""
    if not variants:
        return next((f"that was deleted at {each['writtenAt']}" for each in revisions), None)
    edits = [
        (column, cell, value)
        for column, cell in zip(table.columns, cells, strict=True)
        if column.steps
        and not _are_alike(value := field_at(data, column.steps), field_at(variants[0], column.steps))
    ]
    for newer, older in pairwise(revisions):
        for column, cell, value in edits:
            held = field_at((older.get("record") or {}).get("data") or {}, column.steps)
            if _are_alike(value, held) or (cell != "" and _is_unedited(column, cell, held, table.grid)):
                return f"its {column.name!r} is as it was before {newer['writtenAt']}"
    return None


def _are_alike(one: Any, other: Any) -> bool:
    """As cells, where nothing, null and `""` are all empty."""
    return all(each in (MISSING, None, "") for each in (one, other)) or same(one, other)


def _id_in(table: Table, row: Row | Payload) -> str:
    with suppress(CellError):
        if not isinstance(row, Payload):
            text: str = table.columns[0].read(row[1][0])
            return unmarked(text) if table.grid.delimiter else text
    return ""


def _edited(table: Table, row: Row, record_id: str, variants: list[dict[str, Any]]) -> Payload:
    (line, cells), before = row, variants[0] if variants else {}
    values, emptied, fault = {}, [], None
    if variants[1:]:
        fault = CommandError(
            f"{table.grid.at(line)}: {record_id} has variants, which a row cannot tell apart."
        )
    for column, cell in zip(table.columns, cells, strict=True):
        held = field_at(before, column.steps)
        try:
            if type(cell) is Broken:
                raise CellError(cell.cause)
            if not column.steps or (cell != "" and _is_unedited(column, cell, held, table.grid)):
                continue
            cell = unmarked(cell) if table.grid.delimiter else cell
            if cell != "" and (value := _read(column, cell, held)) is not None:
                values[column.steps] = value
            elif held not in (None, "") and not (isinstance(held, dict) and _is_spread(table, column)):
                emptied.append(column.steps)
        except CellError as error:
            values[column.steps or (column.name,)] = cell.text if type(cell) is Broken else str(cell)
            fault = fault or table.fault(line, column, error)
    data, fault = table.nested(line, without_values(before, emptied), values, fault)
    payload = Payload(line, {"recordId": record_id or None, "data": data}, fault, table.take_warnings())
    payload.is_row, payload.is_stored = True, bool(variants) and same(data, before)
    return payload


def _is_spread(table: Table, column: Column) -> bool:
    """Whether other columns hold what is inside it."""
    return any(
        each.steps[: len(column.steps)] == column.steps for each in table.columns if each is not column
    )


def _read(column: Column, cell: Any, held: Any) -> Any:
    """Where no pack says, an edited cell keeps its stored type if it can."""
    if column.exact and held not in (None, MISSING) and (type(held) is not str or not column.kinds & TIMES):
        column = replace(column, kinds=frozenset({type_name(held), "string"}))
    return column.read(cell)


def _is_unedited(column: Column, cell: Any, held: Any, grid: Grid) -> bool:
    if held is MISSING or held is None:
        return False
    text, written = text_of(plain(cell, as_day=True)), cell_text(held)
    if _one_line_end(written) in (_one_line_end(text), _one_line_end(unmarked(text))):
        return True
    if written.lower() in ("true", "false"):
        return text == written.upper() or (type(cell) is bool and text == written.lower())
    if type(held) is str and (moment := read_time(held)) is not None:
        orders = (True, False) if column.day_first is None else (column.day_first,)
        return any(read_time(read_date(text, order) or "") == moment for order in orders)
    number = held if is_number(held) else read_figure(held, ".") if type(held) is str else None
    if number is None:
        return False
    marks = "." if type(cell) is not str else column.mark or ".,"
    read = [each for mark in marks if (each := read_figure(text, mark)) is not None]
    if type(held) is float and {float(f"{held:.15g}"), float(f"{held:.16g}"), held}.intersection(read):
        return True
    if number in read and type(held) is not str:
        return True
    if type(cell) is str and not grid.delimiter:  # a workbook leaves its text alone
        return False
    cuts = _cuts_of(Decimal(str(number)), text if grid.delimiter else None)
    if not any(each == number or Decimal(str(each)) in cuts for each in read):
        return False
    column.warn("CELL_REFORMATTED", f"{text!r} is how a spreadsheet shows the stored {held!r}, which stays")
    return True


def _cuts_of(number: Decimal, shown: str | None) -> set[Decimal]:
    """A spreadsheet keeps 15 digits, and saves to CSV only those that it has `shown`."""
    counts = [_KEPT_DIGITS]
    if shown and "E" in shown:
        counts.append(sum(map(str.isdigit, shown.partition("E")[0])))
    elif shown:
        whole = number.adjusted() + 1  # below 1, the zeros before its first digit take room
        counts += range(max(_SHOWN_DIGITS + (whole - 1 if whole < 1 else 0), whole), _KEPT_DIGITS)
    rounded = {Context(count, ROUND_HALF_UP).plus(number) for count in counts if count > 0}
    return rounded | {Context(_KEPT_DIGITS, ROUND_DOWN).plus(number)}


def _one_line_end(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
