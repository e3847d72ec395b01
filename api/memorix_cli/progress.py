"""A count and a bar on a terminal's standard error, while long work goes on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from memorix_cli import output


@contextmanager
def progress(verb: str, total: int | None) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes the count to show, and how much of `total` is done."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = output.console(stderr=True)
    columns = TextColumn(verb + " {task.fields[count]:,}"), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=total, count=0)
        yield lambda count, done: bar.update(task, completed=done, count=count)
