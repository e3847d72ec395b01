"""`memorix run` and `memorix scheduler`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.invocation import Invocation, command
from memorix_cli.warnings import warn

if TYPE_CHECKING:
    from memorix_cli.pipelines.allowance import Allowance

_GRACE_SECONDS = 30
Allow = Annotated[
    list[str] | None,
    Option(
        metavar="ORIGIN[=NAME,…]",
        envvar="MEMORIX_ALLOW",
        help="An origin that may be contacted, and the secrets that it may see. May be repeated.",
    ),
]


@command
def run(
    invocation: Invocation,
    pipeline: Annotated[str, Argument(help="A pipeline that a pack declares.", show_default=False)],
    allow: Allow = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Fetch, and show what would change.")] = False,
) -> None:
    """Run a pipeline now, as one run that can be watched and undone.

    It needs the scopes read and write, and is refused while the pipeline has another run. It uses no proxy or
    cookie; REQUESTS_CA_BUNDLE names other certificates to trust. A link to an allowed origin that does not
    list a secret is followed without it.

    An endpoint has no placeholders. Paging by offset or number stops at an empty page, unless it has
    totalPath or hasMorePath. A mark starts again if its step's URL or params change. Of several steps that
    land one mapping, the last syncs for all.
    """
    allowance = _allowance(allow)
    from memorix_cli.pipelines.running import PipelineRun

    pipeline_run = PipelineRun(invocation.client, pipeline, allowance)
    if dry_run:
        report = pipeline_run.preview()
    else:
        with _interrupted_by_sigterm():
            pipeline_run.open()
            if not invocation.json:
                output.note(f"Run {pipeline_run.run_id}")
            report = pipeline_run.carry_out()
    invocation.show(report, _show)
    if "error" in report:
        invocation.fail(report["error"])


@command
def scheduler(
    invocation: Invocation,
    agent: Annotated[
        list[str],
        Option(metavar="ID", envvar="MEMORIX_AGENTS", help="Whose schedules to keep. May be repeated."),
    ],
    allow: Allow = None,
) -> None:
    """Run these agents' pipelines on their schedules, until stopped.

    When the clocks change, a fixed time runs at the end of a skipped hour, and the first time round in a
    repeated one. It logs a line for each event.
    """
    allowance = _allowance(allow)
    from memorix_cli.pipelines.scheduling import Scheduler

    def log(event: dict[str, Any]) -> None:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        if invocation.json:
            typer.echo(output.as_json({"time": now} | event, indent=None), nl=False)
        else:
            output.line(f"{now} {event['message']}")

    keeper = Scheduler(invocation.client, agent, allowance, log)
    try:
        with suppress(KeyboardInterrupt), _interrupted_by_sigterm():
            keeper.keep(lambda: datetime.now(UTC))
    finally:
        keeper.stop.set()
        keeper.wait(_GRACE_SECONDS)


def _allowance(allowed: list[str] | None) -> "Allowance":
    from memorix_cli.pipelines.allowance import Allowance

    if find_spec("dlt") is None:
        raise CommandError(
            "This needs the extra pipelines.", "In the clone, run `pip install '.[pipelines]'`."
        )
    return Allowance(allowed or ())


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _show(report: dict[str, Any]) -> None:
    if report["dryRun"]:
        output.line("Dry run: nothing was changed.")
    for step in report["steps"]:
        verb, name = next(iter(step.items()))
        counts = dict(step["counts"])
        pages = f" from {output.counted(counts.pop('pages'), 'page')}" if "pages" in counts else ""
        done = ", ".join(f"{count:,} {status}" for status, count in counts.items()) or "nothing"
        output.line(f"{verb} {name}: {'not previewed' if step['skipped'] else done}{pages}")
        for status, ids in step["examples"].items() if report["dryRun"] else ():
            output.line(f"  {status}: {', '.join(ids)}{', …' if counts[status] > len(ids) else ''}")
        for failure in step["failures"]:
            output.note(f"  {failure['message']} [{failure['code']}]", "red")
        warn(
            each | {"message": f"{each['message']} (and {each['count'] - 1:,} more)"}
            if each["count"] > 1
            else each
            for each in step["warnings"]
        )
