"""CSV and TSV."""

import csv
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import TextIOWrapper
from itertools import chain, pairwise
from pathlib import Path

from memorix_cli.errors import CommandError
from memorix_cli.sources.grid import Broken, Grid, Row
from memorix_cli.sources.options import Reading
from memorix_cli.sources.unpacking import MIB

_LONGEST_LINE = 8 * MIB
_SNIFFED = 16 * 1024
_DELIMITERS = [",", ";", "\t", "|"]


def delimited_grid(
    text: TextIOWrapper, path: Path, reading: Reading, *, tabs: bool, doubt: Callable[[str], None]
) -> Grid:
    text.reconfigure(newline="")
    csv.field_size_limit(_LONGEST_LINE)
    lines = iter(partial(text.readline, _LONGEST_LINE), "")
    top, size = [], 0
    while size < _SNIFFED and (line := next(lines, "")):
        top.append(line)
        size += len(line)
    named = "\t" if reading.delimiter in ("tab", "\\t") else reading.delimiter
    sample = top[max((reading.header_row or 1) - 1, 0) :]
    delimiter = named or ("\t" if tabs and any("\t" in each for each in sample) else _sniffed(sample, path))
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise CommandError(f"--delimiter is {delimiter!r}.", "It takes one character, or the word tab.")
    spaced = bool(sample) and sample[0].count(f"{delimiter} ") == sample[0].count(delimiter) > 0
    rows = _rows(chain(top, lines), path, delimiter, spaced, doubt)
    return Grid(str(path), rows, delimiter=delimiter)


def _sniffed(lines: list[str], path: Path) -> str:
    from clevercsv import Detector

    # It weighs all lines alike, and would split at a character that only the cells hold. So it chooses
    # among those of the header: the first line to share one with the next.
    held = list(filter(None, (set(_DELIMITERS).intersection(line) for line in lines)))
    shared = next(filter(None, (one & other for one, other in pairwise(held))), held[0] if held else {","})
    choices = [each for each in _DELIMITERS if each in shared]
    if len(even := [each for each in choices if _splits_evenly(lines, each)]) > 1:
        either = " and ".join(map(repr, even))
        raise CommandError(f"{path} splits into columns at both {either}.", "Name one with --delimiter.")
    sample = "".join(lines)[: 2 * _SNIFFED].replace("\0", "")
    dialect = Detector().detect(sample, delimiters=choices) if choices[1:] else None
    return (dialect and dialect.delimiter) or choices[0]


def _splits_evenly(lines: list[str], delimiter: str) -> bool:
    widths = {len(row) for row in csv.reader(lines, delimiter=delimiter) if row}
    return len(widths) == 1 and widths != {1}


def _rows(
    lines: Iterable[str], path: Path, delimiter: str, spaced: bool, doubt: Callable[[str], None]
) -> Iterator[Row]:
    held: list[str] = []
    ended = False

    def holding() -> Iterator[str]:
        nonlocal ended
        line = "\n"
        for number, line in enumerate(lines, start=1):
            if len(line) == _LONGEST_LINE or "\0" in line[:2]:
                raise CommandError(f"{path}, line {number} is not text, or is longer than 8 MiB.")
            held.append(line)
            yield line
        ended = True
        if line[-1] not in "\r\n":
            doubt(f"the last line of {path} has no line end, as if it were cut")

    reader = csv.reader(holding(), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while True:
        start = reader.line_num + 1
        held.clear()
        try:
            yield start, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if ended or sum(map(len, held)) > _LONGEST_LINE:
                message = f"{path}, line {start} opens a quote that is never closed."
                raise CommandError(
                    message, "The file may be cut. Inside quotes, a quote is doubled."
                ) from None
            yield start, [Broken("".join(held).rstrip("\r\n"), f"its quotes do not pair up ({error})")]
