"""A grid's rows as payloads: its header gives the paths, and the pack or a sample the types."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice
from typing import Any, TypeAlias

from memorix_cli.errors import CommandError
from memorix_cli.payloads import Payload
from memorix_cli.sources.cells import TIMES, AmbiguousCellError, CellError, Column, kinds_for, plain, text_of
from memorix_cli.sources.dates import order_of
from memorix_cli.sources.declared import Declared, Kinds, Steps, folded
from memorix_cli.sources.figures import marks_for
from memorix_cli.sources.grid import Broken, Grid, Row, extent, is_blank, take_header
from memorix_cli.sources.margins import are_totals, are_units, says_total
from memorix_cli.sources.options import Reading
from memorix_client.tables import RECORD_ID, data_path, unmarked

Possible: TypeAlias = dict[Steps, set[str]]
"""The types that each undeclared column may still have, over all the files of a source."""

_PREFERRED = ("boolean", "number", "date", "datetime", "array")
_FEW = 3


class Table:
    """Making one reads its header and its sample."""

    def __init__(
        self, grid: Grid, reading: Reading, declared: Declared, data: Declared, possible: Possible
    ) -> None:
        self.grid, self.reading, self._possible = grid, reading, possible
        line, header = take_header(grid, reading)
        names = [text_of(plain(cell, as_day=True)) for cell in header[: extent(header)]]
        self.is_export = bool(names) and folded(names[0]) == folded(RECORD_ID)
        """Whether its rows are records' `data`, each under its `recordId`."""
        self._exported = {data_path(unmarked(each)) for each in names}
        self._declared = data if self.is_export else declared
        self._sample = list(islice((row for row in grid.rows if extent(row[1])), reading.samples))
        self._margins = self._take_margins() if grid.names is None else {}
        self._width = len(names)
        # Some programs end every row with a delimiter, but not the header.
        usual = Counter(len(cells) for _, cells in self._sample).most_common(1)
        self._longest = max(len(header), usual[0][0] if usual and usual[0][1] > 1 else 0)
        self.warnings: list[dict[str, str]] = []
        self.columns = [self._column(place, name) for place, name in enumerate(names)]
        self._check_names(line)
        for place, column in enumerate(self.columns):
            if not column.kinds and (cells := self._sampled(place)):
                # A format that has types has said which of its cells are text.
                says = grid.names is not None and any(type(each) is not Decimal for each in cells)
                found = set() if says else kinds_for(cells, column.name)
                if self.is_export and all(str(each)[0] + str(each)[-1] == "[]" for each in cells):
                    found = {"array"}
                possible[column.steps] = possible.get(column.steps, found) & found

    def _take_margins(self) -> dict[int, str]:
        """Out of the sample, before they make its columns text. Gives what each holds, by line."""
        sample, taken = self._sample, {}
        if 0 < len(sample) < self.reading.samples and are_totals(sample[-1][1], sample[:-1]):
            taken[sample.pop()[0]] = "totals"
        if sample and not self.is_export and are_units(sample[0][1], sample[1:]):
            taken[sample.pop(0)[0]] = "units"
        return taken

    def _column(self, place: int, name: str) -> Column:
        name = name if name.strip() else f"column{place + 1}"
        if not self.is_export:
            steps = self._declared.path_for(name)
        elif steps := data_path(name := unmarked(name)) if place else ():
            # A record may have keys that differ only in case, and then each has its own column.
            known = self._declared.known(name)
            steps = known if known and known not in self._exported else steps
        kinds = self._declared.kinds.get(steps, frozenset()) if steps else frozenset({"string"})
        return Column(name.strip(), steps, kinds, warnings=self.warnings)

    def _check_names(self, line: int) -> None:
        places: dict[Steps, int] = {}
        for place, column in enumerate(self.columns, start=1):
            if column.steps and (first := places.setdefault(column.steps, place)) != place:
                where = self.grid.at(line) if line else self.grid.name
                message = f"{where} repeats the header {column.name!r}, in columns {first} and {place}."
                raise CommandError(message, "Rename one, or give all the names with --headers a,b,c.")

    def _sampled(self, place: int) -> list[Any]:
        fitting = (cells for _, cells in self._sample if place < len(cells) and self._fits(cells))
        return [cells[place] for cells in fitting if not is_blank(cells[place])]

    def _fits(self, cells: list[Any]) -> bool:
        if len(cells) == self._width or self.reading.ragged:
            return True
        is_spelt = self.grid.delimiter is not None
        return extent(cells) <= self._width and (not is_spelt or self._width <= len(cells) <= self._longest)

    def settle(self) -> None:
        """Give each column its type, decimal mark and order of day and month."""
        reading, marks = self.reading, set[str]()
        for line, held in sorted(self._margins.items()):
            reading.note(f"{self.grid.at(line)} holds {held}, and is passed over.", "yellow")
        for place, column in enumerate(self.columns):
            if not column.kinds:
                column.kinds, column.exact = self._undeclared(column.steps), True
            texts = {each.strip() for each in self._sampled(place) if type(each) is str}
            if column.exact and column.kinds == {"string"} and not self.is_export:
                self._explain_text(column, texts)
            if "number" in column.kinds:
                shown = Counter(next(iter(found)) for each in texts if len(found := _marks(each)) == 1)
                column.mark = shown.most_common(1)[0][0] if len(shown) == 1 else None
                marks |= shown.keys()
            if column.kinds & TIMES:
                column.day_first = order_of(texts) if reading.day_first is None else reading.day_first
        for column in self.columns:
            column.usually_a_point = self.grid.delimiter != ";" and "," not in marks
            if reading.decimal_comma is not None:
                column.mark = "," if reading.decimal_comma else "."
            elif column.mark is None and len(marks) == 1:
                (column.mark,) = marks

    def _explain_text(self, column: Column, texts: set[str]) -> None:
        """A few words among numbers, such as `n/a`, are easily overlooked."""
        words = sorted(islice((each for each in texts if not marks_for({each}, exact=False)), _FEW + 1))
        if 0 < len(words) <= _FEW and len(words) * 2 < len(texts):
            named = ", ".join(repr(each[:40]) for each in words)
            self.reading.note(
                f"{self.grid.name}: {column.name!r} has numbers, but is text because of {named}.", "yellow"
            )

    def _undeclared(self, steps: Steps) -> Kinds:
        kind = next((each for each in _PREFERRED if each in self._possible.get(steps, ())), None)
        is_typed = self.grid.names is not None and any(
            type(cell) is not Decimal
            for place, column in enumerate(self.columns)
            if column.steps == steps
            for cell in self._sampled(place)[:1] or [None]
        )
        if kind == "array":
            return frozenset({kind, "string"})  # for text that only looks like one
        return frozenset(() if is_typed else [kind or "string"])

    def refuse_ambiguity(self) -> None:
        """Before anything lands, if the sample has a cell that only a flag can settle."""
        for place, column in enumerate(self.columns):
            is_open = ("number" in column.kinds and not column.mark) or (
                column.kinds & TIMES and column.day_first is None
            )
            for line, cells in self._sample if is_open else ():
                with suppress(CellError):
                    try:
                        if place < len(cells) and self._fits(cells):
                            column.read(cells[place])
                    except AmbiguousCellError as error:
                        raise self.fault(line, column, error) from None
        self.warnings.clear()

    def rows(self) -> Iterator[Row | Payload]:
        """Each row with a cell for each column, or else its failure."""
        sample, self._sample = self._sample, []
        for line, cells in chain(sample, self.grid.rows):
            if not extent(cells):
                continue
            if len(cells) == len(self.columns) and type(cells[0]) is not Broken:
                yield line, cells
            elif self.grid.delimiter and type(cells[0]) is Broken:
                yield Payload(line, cells[0].text, CommandError(f"{self.grid.at(line)}: {cells[0].cause}."))
            elif self._fits(cells):
                for place in range(len(self.columns), extent(cells)):
                    self.columns.append(self._column(place, ""))
                yield line, (cells + [""] * len(self.columns))[: len(self.columns)]
            else:
                count = len(cells) if self.grid.delimiter else extent(cells)
                message = f"{self.grid.at(line)} has {count} cells, and the header {self._width}."
                fault = CommandError(message, "Correct it or --delimiter, or accept such rows with --ragged.")
                yield Payload(line, (self.grid.delimiter or "\t").join(map(str, cells)), fault)

    def payloads(self) -> Iterator[Payload]:
        plan: list[tuple[Any, Any]] = []
        is_nested = any(column.steps[1:] for column in self.columns)
        for row in self.rows():
            if isinstance(row, Payload):
                yield row
                continue
            line, cells = row
            if len(plan) != len(cells):
                plan = [
                    (
                        each.steps if is_nested else each.steps[0],
                        each.reader() if self.grid.delimiter else each.read,
                    )
                    for each in self.columns
                ]
            value, fault = {}, None
            for (key, read), cell in zip(plan, cells, strict=True):
                if cell == "":
                    continue
                try:
                    if (typed := cell if read is None else read(cell)) is not None:
                        value[key] = typed
                except CellError as error:
                    value[key] = cell.text if type(cell) is Broken else str(cell)
                    fault = fault or self.fault(line, self.columns[plan.index((key, read))], error)
            if says_total(cells[0]):
                self.columns[0].warn("TOTALS_ROW", "this looks like a row of totals, and is read as a record")
            if is_nested:
                value, fault = self.nested(line, {}, value, fault)
            yield Payload(line, value, fault, self.take_warnings())

    def nested(
        self, line: int, data: dict[str, Any], values: dict[Steps, Any], fault: CommandError | None
    ) -> tuple[dict[str, Any], CommandError | None]:
        from memorix_data.format.paths import BlockedPathError, with_values

        try:
            return with_values(data, sorted(values.items(), key=lambda each: len(each[0]))), fault
        except BlockedPathError as error:
            flat = {".".join(steps): each for steps, each in values.items()}
            return flat, fault or CommandError(f"{self.grid.at(line)}: {error}.")

    def take_warnings(self) -> list[dict[str, str]]:
        taken = self.warnings.copy()
        self.warnings.clear()
        return taken

    def fault(self, line: int, column: Column, error: CellError) -> CommandError:
        return CommandError(f"{self.grid.at(line)}, column {column.name!r}: {error}.", error.hint)


def _marks(text: str) -> set[str]:
    return set() if text.isdigit() else marks_for({text}, exact=False)
