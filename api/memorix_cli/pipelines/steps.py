"""Carrying out a pipeline's steps, in order, until one fails."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from memorix_cli.errors import CommandError
from memorix_cli.pipelines.allowance import Allowance
from memorix_cli.pipelines.fetching import Fetch, Page
from memorix_cli.pipelines.marks import Mark
from memorix_cli.pipelines.paging import path_in
from memorix_cli.warnings import Warnings, warnings_of
from memorix_client import Client
from memorix_data.format.paths import value_at
from memorix_data.format.times import read_time, timestamp
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.pipelines import shapes

_EXAMPLES = 5
_PART = 10_000  # the service settles a repeated id only within one request


@dataclass
class Tally:
    """What one step has done, or in a dry run would do."""

    verb: str
    name: str
    skipped: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    failures: list[JsonObject] = field(default_factory=list)
    warnings: Warnings = field(default_factory=Warnings)

    def add(self, reply: Mapping[str, Any]) -> None:
        self.counts.update(reply["counts"])
        self.warnings.add(warnings_of(reply))
        for result in reply["results"]:
            self.counts["stale"] += result.get("stale", False)
            if "error" in result:
                self.failures += [result["error"]][: _EXAMPLES - len(self.failures)]
            elif result["status"] != "unchanged":
                shown = self.examples.setdefault(result["status"], [])
                shown += [result["recordId"]][: _EXAMPLES - len(shown)]

    def require_no_failures(self) -> None:
        if count := self.counts["failed"]:
            # The service's own message may quote a payload, which a run does not keep.
            first = f", the first with {self.failures[0]['code']}" if self.failures else ""
            raise CommandError(f"{count:,} of its records failed{first}.", None, "RECORDS_FAILED")

    def to_json(self) -> JsonObject:
        return {
            self.verb: self.name,
            "skipped": self.skipped,
            "counts": {status: count for status, count in self.counts.items() if count},
            "examples": self.examples,
            "failures": self.failures,
            "warnings": self.warnings.to_json(),
        }


@dataclass
class Steps:
    """With no `run_id`, it is a dry run. `check` raises if the run has to stop."""

    client: Client
    plan: JsonObject
    allowance: Allowance
    run_id: str | None = None
    check: Callable[[], None] = lambda: None
    renew: Callable[[], None] = lambda: None
    index: int = 0
    """Of the step that is being checked or carried out."""
    tallies: list[Tally] = field(default_factory=list)
    _kept: dict[str, set[str]] = field(default_factory=dict)

    def carry_out(self) -> JsonObject:
        """Gives the pipeline's new marks. Nothing is fetched unless every step's origin and secrets pass."""
        prepared = []
        for index, declared in enumerate(self.plan["steps"]):
            self.index = index
            verb = shapes.verb_of(declared) or ""
            step = shapes.STEPS[verb].model_validate(declared)
            prepared.append((step, self._fetch(step), Tally(verb, declared[verb])))
        stored = self.client.pipeline(self.plan["pipelineId"])["marks"]
        marks: JsonObject = {}
        for index, (step, fetch, tally) in enumerate(prepared):
            self.index = index
            self.check()
            self.tallies.append(tally)
            if isinstance(step, shapes.Land) and fetch:
                mark = Mark(step, step.incremental, fetch.url, stored) if step.incremental else None
                self._land(step, fetch, mark, tally)
                marks |= {mark.key: mark.value} if mark and mark.value is not None else {}
            elif self.run_id is None:
                tally.skipped = True
            elif isinstance(step, shapes.Discover):
                found = self.client.discover(tally.name, run_id=self.run_id)
                tally.counts.update({key: found[key] for key in ("scanned", "edges")})
                tally.add({"counts": {"failed": len(found["failed"])}, "results": found["failed"]})
            elif isinstance(step, shapes.Complete):
                tally.add(self.client.complete(tally.name, run_id=self.run_id))
            else:
                tally.add(self.client.run_analytics(tally.name, run_id=self.run_id))
            tally.require_no_failures()
        return marks

    def _fetch(self, step: shapes.Step) -> Fetch | None:
        if not isinstance(step, shapes.Land):
            return None
        mapping = self.plan["mappings"][step.land]
        source = shapes.Source.model_validate(self.plan["sources"][mapping["sourceId"]])
        return Fetch(step, mapping, source, self.allowance)

    def _land(self, step: shapes.Land, fetch: Fetch, mark: Mark | None, tally: Tally) -> None:
        pages = fetch.pages(step.params | (mark.params if mark else {}))
        first = next(pages)
        options: dict[str, Any] = {
            "observed_at": _observed_at(first, step.observed_at_path),
            "dry_run": self.run_id is None,
            "run_id": self.run_id,
        }
        breaks: list[CommandError] = []

        def payloads() -> Iterator[Json]:
            """What came before a break is landed."""
            try:
                for page in chain([first], pages):
                    tally.counts["pages"] += 1
                    tally.warnings.add(page.warnings, f"page {page.number}")
                    if mark:
                        mark.see(page.payloads)
                    yield from page.payloads
                    self.check()
            except CommandError as error:
                breaks.append(error)

        syncs = any(each.get("land") == step.land and each.get("sync") for each in self.plan["steps"])
        kept = self._kept.setdefault(step.land, set())
        paths: dict[str, Any] = {"identity_path": step.identity_path, "title_path": step.title_path}
        for part in self.client.land_in_parts(step.land, payloads(), part_size=_PART, **paths, **options):
            tally.add(part.reply)
            if syncs:
                kept.update(each["recordId"] for each in part.reply["results"] if "error" not in each)
        if breaks:
            raise breaks[0]
        # A failed payload has no known record id, so its record would look as if the source had lost it.
        tally.require_no_failures()
        if step.sync:
            self.check()
            self.renew()  # after a lapse, another run may have landed records that this one never saw
            tally.add(self.client.sweep(step.land, kept, max_deletes=step.sync.max_deletes, **options))


def _observed_at(page: Page, path: str | None) -> str | None:
    if path is None:
        return None
    value = value_at(page.document, path_in(path))
    if (instant := read_time(value) if isinstance(value, str) else None) is None:
        message = f"The first page has no ISO date or time at {path!r}, the observedAtPath."
        raise CommandError(message, None, "SOURCE_INCOMPLETE")
    return timestamp(instant)
