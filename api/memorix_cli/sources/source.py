"""Files and folders of any format, as one stream of payloads."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from itertools import islice
from pathlib import Path

from memorix_cli.errors import CommandError
from memorix_cli.files import open_bytes
from memorix_cli.pages import Pages
from memorix_cli.payloads import Payload, Payloads, inside_of, place_of
from memorix_cli.sources.declared import Declared
from memorix_cli.sources.delimited import delimited_grid
from memorix_cli.sources.edits import Earlier, Stored, edited_rows
from memorix_cli.sources.finding import format_of
from memorix_cli.sources.options import Reading
from memorix_cli.sources.parquet import parquet_grid
from memorix_cli.sources.tables import Possible, Table
from memorix_cli.sources.unpacking import text_in
from memorix_cli.sources.workbooks import sheet_grid
from memorix_cli.sources.yaml import YamlPayloads
from memorix_data.format.paths import parse_path

_TABLES = ("csv", "tsv", "xlsx", "parquet")
_LEAST_FROM_A_FILE = 100


class Source:
    """`declared` types the payloads, and `data` the rows of an exported table.

    Among several files, one that cannot be read is one failed payload, and the rest go on.
    """

    def __init__(
        self,
        files: list[Path],
        reading: Reading,
        declared: Declared | None = None,
        data: Declared | None = None,
        stored: Stored = lambda _: {},
        earlier: Earlier = lambda _: (),
    ) -> None:
        self._files, self._reading, self._stored, self._earlier = files, reading, stored, earlier
        self._declared, self._data = declared or Declared(), data or Declared()
        self._possible: Possible = {}
        self._raw: BufferedReader | None = None
        self._done = 0
        self.pages = Pages(inside_of(reading.items))
        self.gaps: list[dict[str, str]] = []
        """Warnings of the pages, so far, that lack their payloads."""
        self.size = sum(each.stat().st_size for each in files if each.is_file())
        for text in filter(None, (*reading.key_paths, reading.title_path)):
            self._declared.know(parse_path(text.removeprefix("$.")))

    def __iter__(self) -> Iterator[Payload]:
        return self._payloads(None)

    def sample(self) -> list[Payload]:
        """From the start of each file. One more than is asked for shows whether the first is alone."""
        wanted = self._reading.samples
        return list(self._payloads(max(wanted // len(self._files), min(wanted, _LEAST_FROM_A_FILE)) + 1))

    def position(self) -> int:
        """How many bytes have been read."""
        with suppress(OSError, ValueError):
            return self._done + (os.lseek(self._raw.fileno(), 0, os.SEEK_CUR) if self._raw else 0)
        return self._done

    def _payloads(self, most: int | None) -> Iterator[Payload]:
        several = len(self._files) > 1
        for path in self._files if several else ():
            with suppress(CommandError, OSError):  # it is told when its turn comes
                if path.is_file() and format_of(path, self._reading) in _TABLES:
                    with self._opened(path, Pages("")):
                        pass  # its sample now counts towards each column's one type
        for path in self._files:
            origin, known = {"file": str(path)} if several else {}, len(self.pages.gaps)
            try:
                yield from islice(self._of_file(path, origin), most)
            except (CommandError, OSError) as error:
                if not several:
                    raise
                fault = (
                    error if isinstance(error, CommandError) else CommandError(f"{path}: {error.strerror}.")
                )
                yield Payload(0, None, fault, origin=origin)
            self._done += path.stat().st_size if path.is_file() else 0
            message = f"this page has no array or object at {inside_of(self._reading.items) or '$'!r}"
            issue = {"path": "", "code": "PAGE_WITHOUT_ITEMS", "message": message}
            self.gaps += [issue | {"place": place_of(origin, line)} for line in self.pages.gaps[known:]]

    def _of_file(self, path: Path, origin: dict[str, str]) -> Iterator[Payload]:
        with self._opened(path, self.pages) as opened:
            payloads, payload = iter(()) if isinstance(opened, Table) else iter(opened), None
            if isinstance(opened, Table):
                opened.settle()
                if not opened.is_export:  # there a cell may be what is stored, and need no reading
                    opened.refuse_ambiguity()
                origin = origin | ({"sheet": opened.grid.sheet} if opened.grid.sheet else {})
                self.pages.begin(1)
                self.pages.end()
                payloads = (
                    edited_rows(opened, self._stored, self._earlier)
                    if opened.is_export
                    else opened.payloads()
                )
            for payload in payloads:
                payload.origin = origin
                yield payload
            if payload is None and "file" in origin and not path.stat().st_size:
                self.pages.suspect(f"{path} is empty")

    @contextmanager
    def _opened(self, path: Path, pages: Pages) -> Iterator[Table | Payloads]:
        reading, kind = self._reading, format_of(path, self._reading)
        with ExitStack() as held:
            self._raw = raw = held.enter_context(open_bytes(path))
            if kind in ("xlsx", "parquet"):
                grid = (sheet_grid if kind == "xlsx" else parquet_grid)(raw, path, reading)
            else:
                text = held.enter_context(text_in(raw, path, reading))
                if kind == "yaml":
                    yield YamlPayloads(text, path, reading.items, reading.keyed, pages, self._declared)
                    return
                if kind not in _TABLES:
                    lines = kind == "jsonl"
                    yield Payloads(text, path, reading.items, lines=lines, keyed=reading.keyed, pages=pages)
                    return
                grid = delimited_grid(text, path, reading, tabs=kind == "tsv", doubt=pages.suspect)
            yield Table(grid, reading, self._declared, self._data, self._possible)
