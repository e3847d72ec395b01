"""`memorix runs`, and following a run that the service carries on."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.invocation import Invocation, command
from memorix_cli.progress import progress

if TYPE_CHECKING:
    from memorix_client import Client

_FAILURES_SHOWN = 10
_WATCH_SECONDS = 0.5
_INTERRUPTED = 130


@command
def runs(
    invocation: Invocation,
    run_id: Annotated[str | None, Argument(metavar="[RUN]", help="Show this one, with its failures.")] = None,
    watch: Annotated[bool, Option("--watch", help="Follow RUN until it ends.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Stop RUN. What it has changed stays.")] = False,
    kind: Annotated[str | None, Option(help="List only this kind, such as update or undo.")] = None,
    limit: Annotated[int, Option(min=1, help="How many to list.")] = 20,
) -> None:
    """List runs, newest first; or show, watch or cancel one."""
    client = invocation.client
    if run_id is None:
        if watch or cancel:
            raise CommandError("--watch and --cancel need a run's id.", "`memorix runs` lists them.")
        listed = list(islice(client.runs(kind=kind, page_size=min(limit, 100)), limit))
        invocation.show({"items": listed}, lambda _: _show_list(listed))
        return
    run = client.cancel_run(run_id) if cancel else client.run(run_id)
    if watch:
        follow(invocation, run_id, run.get("matched"))
    else:
        invocation.show(run, lambda _: _show_run(run, len(run["failures"])))


def follow(invocation: Invocation, run_id: str, total: int | None) -> None:
    """Show a run's progress through `total` records, then its result. Exits with 1 unless all went well."""
    try:
        with progress("Done", total) as advance:
            while (run := invocation.client.wait_for_run(run_id, timeout=_WATCH_SECONDS))[
                "state"
            ] == "running":
                advance(done := sum(run["counts"].values()), done)
    except BaseException as error:
        output.note(f"The run {run_id} goes on in the service.", "yellow")
        output.note(f"Run `memorix runs {run_id} --watch`, or to stop it `memorix runs {run_id} --cancel`.")
        if isinstance(error, KeyboardInterrupt):
            raise typer.Exit(_INTERRUPTED) from None
        raise
    invocation.show(run, _show_run)
    if run["state"] != "done" or run["counts"]["failed"]:
        raise typer.Exit(1)


@contextmanager
def named_run(client: "Client", kind: str, *, dry_run: bool) -> Iterator[str | None]:
    """An id for one command's mutations, whose run is done unless the block raises. A dry run has none."""
    from memorix_client import ServiceError

    def finish(state: Literal["done", "failed"], error: dict[str, Any] | None = None) -> None:
        with suppress(ServiceError):  # without the `read` scope, the run is left to end by its silence
            if run_id:
                client.finish_run(run_id, state, error=error)

    run_id = None if dry_run else f"{kind}-{secrets.token_hex(6)}"
    try:
        yield run_id
    except (CommandError, ServiceError) as error:
        if (code := error.body["code"]) not in ("UNREACHABLE", "STORAGE_UNAVAILABLE"):
            finish("failed", {"code": code})  # its message may quote a payload, which a run does not keep
        raise
    except BaseException as error:
        finish("failed", {"code": "STOPPED" if isinstance(error, KeyboardInterrupt) else "RUNNER_FAILED"})
        raise
    finish("done")


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count) or "no records"


def show_failures(found: Mapping[str, Any], most: int = _FAILURES_SHOWN) -> None:
    """Of a run, or of a dry run."""
    for failure in found["failures"][:most]:
        named = failure.get("recordId") or failure.get("relationshipId") or "an item"
        variant = f" ({failure['variant']})" if failure.get("variant") else ""
        paths = ", ".join(dict.fromkeys(each["path"] for each in failure["error"]["issues"] if each["path"]))
        output.note(f"{named}{variant}: {failure['error']['code']}{paths and ' at '}{paths}", "red")
    if more := found["counts"]["failed"] - len(found["failures"][:most]):
        output.note(f"and {output.counted(more, 'more failure')}", "red")


def _state(run: Mapping[str, Any]) -> str:
    return "undone" if "undoneBy" in run else str(run["state"])


def _show_run(run: Mapping[str, Any], most: int = _FAILURES_SHOWN) -> None:
    output.line(f"Run {run['runId']} {_state(run)}: {counts_text(run['counts'])}")
    show_failures(run, most)
    if "error" in run:
        output.note(f"Error: {output.printable(run['error'])}", "red")


def _show_list(listed: list[dict[str, Any]]) -> None:
    rows = (
        (run["runId"], run["kind"], run["caller"], _state(run), run["startedAt"], counts_text(run["counts"]))
        for run in listed
    )
    output.table(("run", "kind", "caller", "state", "started", "records"), rows)
