"""What the user sees: results on standard output; notes, questions and errors on standard error."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import typer

from memorix_cli.errors import CommandError

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_LONGEST_CELL = 200
_NARROWEST_COLUMN = 16
_GAP = 3
_PIPE_WIDTH = 10_000


def printable(value: Any) -> str:
    """One line in which stored text cannot drive the terminal."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def line(text: str, color: str | None = None) -> None:
    typer.secho(printable(text), fg=color)


def note(text: str, color: str | None = None) -> None:
    typer.secho(printable(text), fg=color, err=True)


def as_json(value: Any, indent: int | None = 2) -> bytes:
    """UTF-8 whatever the locale, so that a redirected result reads back exactly."""
    return json.dumps(value, ensure_ascii=False, indent=indent).encode(errors="backslashreplace") + b"\n"


def document(value: Any) -> None:
    typer.echo(as_json(value), nl=False)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _PIPE_WIDTH  # one row stays one line, for grep
    return made


def table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], *, whole: int = 1, figures: int = 0
) -> None:
    """Long cells are shortened, except in the first `whole` columns, which hold what a user would copy.

    The last `figures` columns are aligned to the right.
    """
    from rich.box import SIMPLE_HEAD
    from rich.table import Table

    screen, names = console(), list(map(printable, headings))
    texts = ([printable(value) for value in row] for row in rows)
    body = [[*cells[:whole], *map(shortened, cells[whole:])] for cells in texts]
    first, *others = (max(map(len, column)) for column in zip(names, *body, strict=True))
    if (
        first + sum(min(width, _NARROWEST_COLUMN) + _GAP for width in others) > screen.width
        and screen.is_terminal
    ):
        _stacked(names, body)
        return
    grid = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(names):
        is_figure = index >= len(names) - figures
        grid.add_column(name, overflow="fold", no_wrap=index == 0, justify="right" if is_figure else "left")
    for cells in body:
        grid.add_row(*cells)
    screen.print(grid)


def _stacked(names: list[str], body: list[list[str]]) -> None:
    """For a terminal that would squeeze the columns past reading, or cut an id."""
    for first, *cells in body:
        line(first, "cyan")
        for name, cell in zip(names[1:], cells, strict=True):
            if cell:
                line(f"  {name}: {cell}")


def shortened(text: str, most: int = _LONGEST_CELL) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def dotted(pointer: str) -> str:
    """A JSON pointer as the path that a command would take."""
    from memorix_data.format.paths import path_text

    return path_text(tuple(each.replace("~1", "/").replace("~0", "~") for each in pointer.split("/")[1:]))


def issue_text(issue: Mapping[str, Any]) -> str:
    return f"{issue['path'] or '/'}: {issue['message']} [{issue['code']}]"


def error(body: Mapping[str, Any]) -> None:
    note(f"Error: {body['message']} [{body['code']}]", "red")
    issues = body.get("issues", ())
    if len(issues) > 1 or any(issue["code"] != body["code"] for issue in issues):
        for issue in issues:
            note(f"  {issue_text(issue)}")
    if hint := body.get("next"):
        note(hint)


def confirm(question: str, *, yes: bool, spared: str = "erased") -> None:
    """Return only if the user agrees, or did so in advance."""
    try:
        agreed = yes or typer.confirm(printable(question), err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise CommandError(
            f"Not confirmed, so nothing was {spared}.", "In a script, pass --yes.", "NOT_CONFIRMED"
        )
