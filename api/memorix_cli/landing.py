"""`memorix land`."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.files import STANDARD_INPUT, unpacked_name
from memorix_cli.invocation import Invocation, Yes, command
from memorix_cli.payloads import Payload, place_of
from memorix_cli.progress import progress
from memorix_cli.runs import named_run
from memorix_cli.sources.options import Files, Reading, reads_files
from memorix_cli.warnings import Warnings, warnings_of

if TYPE_CHECKING:
    from memorix_cli.sources.source import Source
    from memorix_client import BatchReply, LandedPart

_STATUSES = ("created", "updated", "unchanged", "deleted", "failed")
_FAILURES_SHOWN = 5
_NO_MAXIMUM = 2**31 - 1
_IN_PAYLOAD = re.compile(r"/payloads/(\d+)(.*)", re.DOTALL)

ObservedAt = Annotated[str | None, Option(help="When the source was like this (RFC 3339).")]
Sync = Annotated[bool, Option("--sync", help="Then delete what the files no longer have.")]
MaxDeletes = Annotated[int | None, Option(min=0, help="Refuse a sync that would delete more.")]
Failed = Annotated[
    Path | None, Option(help="Where to save failed payloads.", show_default="NAME.failed.jsonl")
]


@dataclass(frozen=True)
class Landing:
    mapping: str | None
    observed_at: str | None
    sync: bool
    max_deletes: int | None
    failed: Path | None
    dry_run: bool = False
    yes: bool = False


@command
@reads_files
def land(
    invocation: Invocation,
    files: Files,
    reading: Reading,
    mapping: Annotated[
        str | None,
        Option("--mapping", "-m", help="The source mapping.", show_default="the only one, or the file's own"),
    ] = None,
    observed_at: ObservedAt = None,
    sync: Sync = False,
    max_deletes: MaxDeletes = None,
    failed: Failed = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report what would happen; change nothing.")] = False,
    yes: Yes = False,
) -> None:
    """Land the payloads of files through a source mapping.

    The mapping is by default the org's only one, or the one that `pack infer` would name for this file. The
    ids of one --sync have to fit a request of 32 MiB.

    Each line of the failed file is {line, error, payload}, and the next landing that has failures replaces
    it. What could not be parsed has `text` in place of `payload`, and an exported table's row has `row`:
    correct those in their own file.

    A table whose first column is recordId is an export, and its rows replace their records' data. Paths with
    no column stay, and so does a stored null or "" under an empty cell. A record with several variants fails,
    and one that was erased is created again.
    """
    from memorix_cli.sources.finding import files_of

    landing = Landing(mapping, observed_at, sync, max_deletes, failed, dry_run, yes)
    land_files(invocation, files, files_of(files, reading), reading, landing)


def land_files(
    invocation: Invocation, named: list[Path], files: list[Path], reading: Reading, landing: Landing
) -> None:
    """`files` are those `named`, and those in the folders among them."""
    from memorix_cli.naming import namesake
    from memorix_cli.targets import Target

    client, file, dry_run = invocation.client, namesake(named), landing.dry_run
    stem = "stdin" if file == STANDARD_INPUT else unpacked_name(file).stem
    failed = landing.failed or (None if dry_run else Path(f"{stem}.failed.jsonl"))
    if failed and failed.exists() and any(each.exists() and failed.samefile(each) for each in files):
        raise CommandError("--failed names a file that is being landed.")
    run = _Run(dry_run, failed, set() if landing.sync else None)
    try:
        with named_run(client, "land", dry_run=dry_run) as run.id:
            target = Target.of(client, landing.mapping, file, reading.items)
            source, naming = target.source(files, reading), target.naming(reading)
            with progress("Landed", source.size or None) as advance:
                for are_rows, payloads in groupby(run.readable(source), lambda payload: payload.is_row):
                    for part in client.land_in_parts(
                        target.mapping_id,
                        run.sent(payloads),
                        part_size=10_000,  # the service settles a repeated id only within one request
                        rows=are_rows or None,
                        observed_at=landing.observed_at,
                        dry_run=dry_run,
                        run_id=run.id,
                        **naming,
                    ):
                        run.add(part, "row" if are_rows else "payload")
                        advance(run.counts.total(), source.position())
            run.warnings.add(source.gaps)
            if run.keep is not None and _may_sweep(run, source, landing.max_deletes):
                sweep = partial(
                    client.sweep, target.mapping_id, run.keep, observed_at=landing.observed_at, run_id=run.id
                )
                _sync(sweep, source, run, landing, str(named[0]) if len(named) == 1 else "the source")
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
    id: str | None = None
    counts: Counter[str] = field(default_factory=Counter)
    stale: int = 0
    failures: list[dict[str, Any]] = field(default_factory=list)
    coverage: dict[str, Counter[str]] = field(default_factory=dict)
    warnings: Warnings = field(default_factory=lambda: Warnings(output.dotted))
    _in_flight: deque[tuple[int, Mapping[str, str] | None]] = field(default_factory=deque)
    _saved: IO[bytes] | None = None

    def readable(self, payloads: Iterable[Payload]) -> Iterator[Payload]:
        """Those that have to be sent."""
        for payload in payloads:
            if payload.warnings:
                self.warnings.add(payload.warnings, place_of(payload.origin, payload.line))
            if payload.fault:
                held = "row" if payload.is_row else "payload" if isinstance(payload.value, dict) else "text"
                self._fail(payload.line, payload.origin, payload.fault.body, {held: payload.value})
            elif payload.is_stored:
                self.counts["unchanged"] += 1
                if self.keep is not None:
                    self.keep.add(payload.value["recordId"])
            else:
                yield payload

    def sent(self, payloads: Iterable[Payload]) -> Iterator[Any]:
        for payload in payloads:
            self._in_flight.append((payload.line, payload.origin))
            yield payload.value

    def add(self, part: "LandedPart", held: str) -> None:
        places = {part.start + index: self._in_flight.popleft() for index in range(len(part.payloads))}
        for warning in warnings_of(part.reply):
            if (inside := _IN_PAYLOAD.fullmatch(warning["path"])) and int(inside[1]) in places:
                line, origin = places[int(inside[1])]
                self.warnings.add([warning | {"path": inside[2]}], place_of(origin, line))
            else:
                self.warnings.add([warning])
        results = zip(places.values(), part.payloads, part.reply["results"], strict=True)
        for (line, origin), payload, result in results:
            if warnings := warnings_of(result):
                self.warnings.add(warnings, place_of(origin, line))
            if result["status"] == "failed":
                self._fail(line, origin, result["error"], {held: payload})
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

    def _fail(self, line: int, origin: Mapping[str, str] | None, error: Any, held: dict[str, Any]) -> None:
        self.counts["failed"] += 1
        failure = {**(origin or {}), "line": line, "error": error}
        if len(self.failures) < _FAILURES_SHOWN:
            self.failures.append(failure)
        if self.failed_path:
            self._saved = self._saved or self.failed_path.open("wb")
            self._saved.write(output.as_json(failure | held, indent=None))

    def finish(self) -> dict[str, Any]:
        if self._saved:
            self._saved.close()
        return {
            "dryRun": self.dry_run,
            "runId": self.id,
            "counts": {status: self.counts[status] for status in _STATUSES},
            "stale": self.stale,
            "warnings": self.warnings.to_json(),
            "failures": self.failures,
            "failedFile": self._saved and str(self.failed_path),
            "coverage": self.coverage,
        }


def _may_sweep(run: _Run, source: "Source", max_deletes: int | None) -> bool:
    if run.counts["failed"]:
        # A failed payload has no known record id, so its record would look as if the source had lost it.
        output.note("The sync deleted nothing, because some payloads failed.", "yellow")
        return False
    if gaps := source.gaps:
        message = f"The sync deleted nothing, because the page at {gaps[0]['place']} lacks its payloads."
        raise CommandError(message, "Fetch it again, or land without --sync.", "SOURCE_INCOMPLETE")
    if not run.keep and max_deletes is None:
        message = "The file has no payloads, so a sync would delete every record of this mapping."
        raise CommandError(message, "If you mean that, say how many with --max-deletes.")
    return True


def _sync(
    sweep: Callable[..., "BatchReply"], source: "Source", run: _Run, landing: Landing, name: str
) -> None:
    max_deletes = landing.max_deletes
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
        output.confirm(
            f"Delete {output.counted(count, 'record')} that {name} does not have?", yes=landing.yes
        )
    # With nothing to delete, a dated sweep still tells the service that older files are stale.
    if not run.dry_run and (count or (landing.observed_at and not doubt)):
        swept = sweep(max_deletes=count)
    run.add_sweep(swept)


def _show_summary(summary: dict[str, Any]) -> None:
    counts = ", ".join(f"{count:,} {status}" for status, count in summary["counts"].items() if count)
    output.line(f"{'Dry run: ' if summary['dryRun'] else ''}{counts or 'no payloads'}")
    if summary["runId"] and counts:
        output.note(f"To take this back: memorix undo {summary['runId']}")
    if summary["stale"]:
        output.line(f"{summary['stale']:,} stale: observed before what is stored, and so left unchanged.")
    if summary["coverage"]:
        kinds = ("present", "missing", "failed")
        rows = [(name, *(each[kind] for kind in kinds)) for name, each in summary["coverage"].items()]
        output.table(("output", *kinds), rows)
    for failure in summary["failures"]:
        error, place = failure["error"], place_of(failure, failure["line"]) if "line" in failure else "sync"
        is_placed = re.search(rf", (line|row) {failure.get('line')}\b", error["message"])
        path, message = _fault_of(error)
        where = ", ".join(filter(None, ("" if is_placed or failure.get("line") == 0 else place, path)))
        output.note(f"{where}{where and ': '}{message} [{error['code']}]", "red")
        if error["code"] in ("BAD_INPUT", "BAD_ENCODING", "EXTRA_MISSING") and "next" in error:
            output.note(f"  {error['next']}")
    if summary["failedFile"]:
        output.note(f"The failed payloads are in {summary['failedFile']}, each with its reason.")


def _fault_of(error: Mapping[str, Any]) -> tuple[str, str]:
    """The field at fault, if the message starts with its pointer into a request, and the rest of it."""
    for issue in error.get("issues", ())[:1]:
        inside = _IN_PAYLOAD.fullmatch(issue["path"])
        if inside and error["message"].startswith(lead := f"{issue['path']}: "):
            return output.dotted(inside[2]), error["message"].removeprefix(lead)
    return "", error["message"]
