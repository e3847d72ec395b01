"""The options that say how files are read, which `land`, `load` and `pack infer` share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from memorix_cli import output
from memorix_cli.errors import CommandError

Files = Annotated[
    list[Path],
    Argument(
        help="CSV, TSV, XLSX, Parquet, YAML, JSON or JSON Lines; .gz; folders; - for standard input.",
        show_default=False,
    ),
]
Format = Literal["csv", "tsv", "xlsx", "parquet", "yaml", "json", "jsonl"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    identity_path: Annotated[str | None, Option(metavar="PATH", help="A payload's id.")] = None
    identity_paths: Annotated[str | None, Option(metavar="A,B", help="The parts of a payload's id.")] = None
    identity_hash: Annotated[bool, Option("--identity-hash", help="Name a payload by its content.")] = False
    title_path: Annotated[str | None, Option(metavar="PATH", help="A payload's title.")] = None
    format: Annotated[Format | None, Option(help="What the files are.", show_default="by name")] = None
    items: Annotated[str | None, Option(metavar="PATH", help="The dotted path of the payloads.")] = None
    lines: Annotated[bool, Option("--lines", help="Read JSON Lines, whatever the file's name.")] = False
    keyed: Annotated[
        bool | None,
        Option("--keyed/--whole", help="An object holds payloads by id, or is one.", show_default="inferred"),
    ] = None
    sheet: Annotated[str | None, Option(help="A workbook's sheet, by name or number.")] = None
    encoding: Annotated[str | None, Option(help="Such as cp1252.", show_default="UTF-8 or UTF-16")] = None
    delimiter: Annotated[str | None, Option(help="Between cells: a character, or tab.")] = None
    header_row: Annotated[int | None, Option(min=0, help="The header's line; 0 if there is none.")] = None
    headers: Annotated[str | None, Option(metavar="A,B", help="The columns' names, in its place.")] = None
    ragged: Annotated[bool, Option("--ragged", help="Accept rows with too few or too many cells.")] = False
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2025.", show_default=False)
    ] = None
    decimal_comma: Annotated[
        bool | None, Option("--decimal-comma/--decimal-point", help="How to read 1,234.", show_default=False)
    ] = None
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let an exported table put back what has changed or been deleted.")
    ] = False
    samples: Annotated[int, Option(min=1, help="How many payloads decide the types.")] = 10_000
    max_unpacked: Annotated[
        int | None, Option(min=1, metavar="MIB", help="The most that a packed file may hold.")
    ] = None
    noted: set[str] = field(default_factory=set, compare=False)
    """No option, but what `note` has said. Copies share it."""

    def __post_init__(self) -> None:
        if (self.identity_path is not None) + (self.identity_paths is not None) + self.identity_hash > 1:
            raise CommandError("Give only one of --identity-path, --identity-paths and --identity-hash.")
        if self.header_row == 0 and not self.headers:
            raise CommandError("With --header-row 0, the columns have no names.", "Pass --headers a,b,c.")

    @property
    def key_paths(self) -> list[str]:
        if self.identity_paths is not None:
            return [each.strip() for each in self.identity_paths.split(",")]
        return [] if self.identity_path is None else [self.identity_path]

    def note(self, text: str, color: str | None = None) -> None:
        """Say something of a file once, though a command opens it to sample it and again to land it."""
        if text not in self.noted:
            self.noted.add(text)
            output.note(text, color)


def reads_files(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options as its argument `reading`."""
    options = {name: each for name, each in inspect.signature(Reading).parameters.items() if name != "noted"}
    own = [each for each in inspect.signature(function).parameters.values() if each.name != "reading"]

    @wraps(function)
    def run(invocation: Any, **arguments: Any) -> None:
        reading = Reading(**{name: arguments.pop(name) for name in options})
        function(invocation, reading=reading, **arguments)

    run.__signature__ = inspect.Signature([*own, *options.values()])  # type: ignore[attr-defined]
    return run
