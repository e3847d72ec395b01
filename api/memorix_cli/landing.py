"""`memorix land`."""

import io
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.files import STANDARD_INPUT, open_text
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.keyed import takes_entries
from memorix_cli.payloads import ItemsPath, Keyed, Lines, Payload, PayloadFile, Payloads
from memorix_cli.warnings import Warnings, warnings_of

if TYPE_CHECKING:
    from memorix_client import BatchReply, Client, LandedPart

_STATUSES = ("created", "updated", "unchanged", "deleted", "failed")
_FAILURES_SHOWN = 5
_NO_MAXIMUM = 2**31 - 1
_IN_PAYLOAD = re.compile(r"/payloads/(\d+)(.*)", re.DOTALL)


@command
def land(
    invocation: Invocation,
    file: PayloadFile,
    mapping: Annotated[
        str | None,
        Option("--mapping", "-m", help="The source mapping.", show_default="the only one, or the file's own"),
    ] = None,
    items: ItemsPath = None,
    lines: Lines = False,
    keyed: Keyed = None,
    identity_path: Annotated[str | None, Option(help="A payload's id, if the mapping gives none.")] = None,
    title_path: Annotated[str | None, Option(help="A payload's title, if the mapping gives none.")] = None,
    observed_at: Annotated[str | None, Option(help="When the source was like this (RFC 3339).")] = None,
    sync: Annotated[bool, Option("--sync", help="Then delete what the file no longer has.")] = False,
    max_deletes: Annotated[int | None, Option(min=0, help="Refuse a sync that would delete more.")] = None,
    failed: Annotated[
        Path | None, Option(help="Where to save failed payloads.", show_default="NAME.failed.jsonl")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report what would happen; change nothing.")] = False,
    yes: Yes = False,
) -> None:
    """Land a file's payloads through a source mapping."""
    if failed and failed.exists() and file.exists() and failed.samefile(file):
        raise CommandError("--failed names the file that is being landed.")
    stem = "stdin" if file == STANDARD_INPUT else file.stem
    run = _Run(
        dry_run, failed or (None if dry_run else Path(f"{stem}.failed.jsonl")), set() if sync else None
    )
    client = invocation.client
    try:
        with open_text(file) as text:
            mapping, by_key = _source_mapping(client, mapping, file, items)
            source = Payloads(text, file, items, lines=lines, keyed=by_key if keyed is None else keyed)
            parts = client.land_in_parts(
                mapping,
                run.readable(source),
                part_size=10_000,  # the service settles a repeated id only within one request
                identity_path=identity_path,
                title_path=title_path,
                observed_at=observed_at,
                dry_run=dry_run,
            )
            for part in _with_progress(parts, text, file):
                run.add(part)
        run.warnings.add(source.gaps())
        if run.keep is not None and _may_sweep(run, source, max_deletes):
            sweep = partial(client.sweep, mapping, run.keep, observed_at=observed_at)
            _sync(sweep, source, run, max_deletes, dated=bool(observed_at), file=file, yes=yes)
    except BaseException:
        if run.counts.total():
            invocation.show(run.finish(), _show_summary)
        raise
    else:
        invocation.show(run.finish(), _show_summary)
    finally:
        run.warnings.show()
    if run.counts["failed"]:
        raise typer.Exit(1)


@dataclass
class _Run:
    """The tally of one landing. Only the record ids for a sync grow with the file."""

    dry_run: bool
    failed_path: Path | None
    keep: set[str] | None
    counts: Counter[str] = field(default_factory=Counter)
    stale: int = 0
    failures: list[dict[str, Any]] = field(default_factory=list)
    coverage: dict[str, Counter[str]] = field(default_factory=dict)
    warnings: Warnings = field(default_factory=Warnings)
    _lines_in_flight: deque[int] = field(default_factory=deque)
    _saved: IO[bytes] | None = None

    def readable(self, payloads: Iterable[Payload]) -> Iterator[Any]:
        for payload in payloads:
            if payload.fault:
                self._fail({"line": payload.line, "error": payload.fault.body, "text": payload.value})
            else:
                self.warnings.add(payload.warnings, f"line {payload.line}")
                self._lines_in_flight.append(payload.line)
                yield payload.value

    def add(self, part: "LandedPart") -> None:
        lines = {part.start + index: self._lines_in_flight.popleft() for index in range(len(part.payloads))}
        for warning in warnings_of(part.reply):
            if (inside := _IN_PAYLOAD.fullmatch(warning["path"])) and int(inside[1]) in lines:
                self.warnings.add([warning | {"path": inside[2]}], f"line {lines[int(inside[1])]}")
            else:
                self.warnings.add([warning])
        for line, payload, result in zip(lines.values(), part.payloads, part.reply["results"], strict=True):
            self.warnings.add(warnings_of(result), f"line {line}")
            if result["status"] == "failed":
                self._fail({"line": line, "error": result["error"], "payload": payload})
                continue
            self.counts[result["status"]] += 1
            self.stale += result.get("stale", False)
            if self.keep is not None:
                self.keep.add(result["recordId"])
        for name, counts in part.reply.get("coverage", {}).items():
            self.coverage.setdefault(name, Counter()).update(counts)

    def add_sweep(self, reply: "BatchReply") -> None:
        self.counts.update({status: reply["counts"][status] for status in ("deleted", "failed")})
        self.failures += [{"error": each["error"]} for each in reply["results"] if "error" in each][:1]
        self.warnings.add(warnings_of(reply))
        for result in reply["results"]:
            self.warnings.add(warnings_of(result), result.get("recordId"))

    def _fail(self, failure: dict[str, Any]) -> None:
        self.counts["failed"] += 1
        if len(self.failures) < _FAILURES_SHOWN:
            self.failures.append({"line": failure["line"], "error": failure["error"]})
        if self.failed_path:
            self._saved = self._saved or self.failed_path.open("wb")
            self._saved.write(output.as_json(failure, indent=None))

    def finish(self) -> dict[str, Any]:
        if self._saved:
            self._saved.close()
        return {
            "dryRun": self.dry_run,
            "counts": {status: self.counts[status] for status in _STATUSES},
            "stale": self.stale,
            "warnings": self.warnings.to_json(),
            "failures": self.failures,
            "failedFile": self._saved and str(self.failed_path),
            "coverage": self.coverage,
        }


def _source_mapping(client: "Client", named: str | None, file: Path, items: str | None) -> tuple[str, bool]:
    """Its id, and whether it takes an object's entries."""
    from memorix_cli.pipelines.companions import companions
    from memorix_client import ServiceError

    try:
        effective = client.effective()
        aside = set() if named or items == "$" else companions(effective)
        mappings = (each for each in effective["mappings"] if each["id"] not in aside)
        sources = {each["id"]: each for each in mappings if each["purpose"] == "source"}
    except ServiceError as error:
        if not named or error.code != "FORBIDDEN":
            raise
        sources = {}  # a key that may only write can still land
    chosen = named or _default_mapping(list(sources), file, items)
    return chosen, chosen in sources and takes_entries(sources[chosen])


def _default_mapping(sources: list[str], file: Path, items: str | None) -> str:
    """The org's only one, or else the one that `pack infer` names after this file."""
    from memorix_cli.naming import mappings_for

    if not sources:
        raise CommandError("This org has no source mapping.", "Run `memorix pack infer`, then `pack ensure`.")
    if len(sources) == 1:
        return sources[0]
    inferred = next((each for each in mappings_for(file, items) if each in sources), None)
    if inferred is None:
        raise CommandError("This org has several source mappings.", f"Pass --mapping: {', '.join(sources)}.")
    output.note(f"Landing through the mapping {inferred}.")
    return inferred


def _with_progress(
    parts: Iterator["LandedPart"], text: io.TextIOWrapper, file: Path
) -> Iterator["LandedPart"]:
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = output.console(stderr=True)
    size = file.stat().st_size if file.is_file() else None
    columns = TextColumn("Landed {task.fields[landed]:,}"), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=size, landed=0)
        for part in parts:
            yield part
            progress.update(
                task,
                completed=size and os.lseek(text.fileno(), 0, os.SEEK_CUR),
                landed=part.start + len(part.payloads),
            )


def _may_sweep(run: _Run, source: Payloads, max_deletes: int | None) -> bool:
    if run.counts["failed"]:
        # A failed payload has no known record id, so its record would look as if the source had lost it.
        output.note("The sync deleted nothing, because some payloads failed.", "yellow")
        return False
    if gaps := source.pages.gaps:
        message = f"The sync deleted nothing, because the page at line {gaps[0]} lacks its payloads."
        raise CommandError(message, "Fetch it again, or land without --sync.", "SOURCE_INCOMPLETE")
    if not run.keep and max_deletes is None:
        message = "The file has no payloads, so a sync would delete every record of this mapping."
        raise CommandError(message, "If you mean that, say how many with --max-deletes.")
    return True


def _sync(
    sweep: Callable[..., "BatchReply"],
    source: Payloads,
    run: _Run,
    max_deletes: int | None,
    *,
    dated: bool,
    file: Path,
    yes: bool,
) -> None:
    swept = sweep(max_deletes=_NO_MAXIMUM if max_deletes is None else max_deletes, dry_run=True)
    run.warnings.add(warnings_of(swept))
    count, doubt = swept["counts"]["deleted"], source.pages.doubt()
    if count and doubt:
        # A page's own words can mislead, so whoever has bounded the loss is only warned.
        message = f"The file may be only part of its source: {doubt}."
        if max_deletes is None:
            hint = "The sync deleted nothing. If the file is whole, say how many may go with --max-deletes."
            raise CommandError(message, hint, "SOURCE_INCOMPLETE")
        run.warnings.add([{"path": "", "code": "SOURCE_INCOMPLETE", "message": message}])
    if count and not run.dry_run:
        run.warnings.show()
        output.confirm(f"Delete {output.counted(count, 'record')} that {file} does not have?", yes=yes)
    # With nothing to delete, a dated sweep still tells the service that older files are stale.
    if not run.dry_run and (count or (dated and not doubt)):
        swept = sweep(max_deletes=count)
    run.add_sweep(swept)


def _show_summary(summary: dict[str, Any]) -> None:
    counts = ", ".join(f"{count:,} {status}" for status, count in summary["counts"].items() if count)
    output.line(f"{'Dry run: ' if summary['dryRun'] else ''}{counts or 'no payloads'}")
    if summary["stale"]:
        output.line(f"{summary['stale']:,} stale: observed before what is stored, and so left unchanged.")
    if summary["coverage"]:
        kinds = ("present", "missing", "failed")
        rows = [(name, *(each[kind] for kind in kinds)) for name, each in summary["coverage"].items()]
        output.table(("output", *kinds), rows)
    for failure in summary["failures"]:
        place = f"line {failure['line']}" if "line" in failure else "sync"
        output.note(f"{place}: {failure['error']['message']} [{failure['error']['code']}]", "red")
    if summary["failedFile"]:
        output.note(f"The failed payloads are in {summary['failedFile']}, each with its reason.")
