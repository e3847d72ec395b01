"""Runs: changing records in bulk, watching, and taking back."""

import time
from collections.abc import Mapping
from typing import Literal, TypedDict, Unpack
from urllib.parse import quote

from memorix_client.connection import Connection, wire
from memorix_client.replies import Json, JsonObject
from memorix_client.steps import Items, Pause, Steps, call, iterator

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class Bulk(TypedDict, total=False):
    """What an update and an undo both take."""

    dry_run: bool | None
    allow_erase: bool | None
    """Allows deletes that cannot be undone."""
    take_over: bool | None
    step_id: str | None
    reason: str | None
    run_id: str | None
    """The new run's. By default the service makes one."""


class Edit(Bulk, total=False):
    """An update takes one of: `set` and `remove`, `map`, `delete`."""

    set: Mapping[str, Json] | None
    remove: list[str] | None
    map: Mapping[str, Json] | None
    delete: bool | None


def _segment(name: str) -> str:
    """A URL would lose a segment that is only dots."""
    return quote(name, safe="") if name.strip(".") else name.replace(".", "%2E")


def _path(run_id: str) -> str:
    return f"/api/runs/{_segment(run_id)}"


class Runs(Connection):
    @call
    def update_where(
        self, find: str, where: Mapping[str, Json] | None = None, *, max_records: int, **edit: Unpack[Edit]
    ) -> Steps[JsonObject]:
        """Start a run over the records that match: `{runId}`. A dry run gives counts and examples instead."""
        body = wire(find=find, where=where, max_records=max_records, **edit)
        return self._send("POST", "/api/data/update", body, repeatable=bool(edit.get("dry_run")))

    @call
    def undo(self, run: str, **options: Unpack[Bulk]) -> Steps[JsonObject]:
        """Start a run that takes back the run with the id `run`. It replies as `update_where` does."""
        return self._send(
            "POST", f"{_path(run)}/undo", wire(**options), repeatable=bool(options.get("dry_run"))
        )

    @call
    def run(self, run_id: str) -> Steps[JsonObject]:
        """`{runId, kind, caller, state, startedAt, updatedAt, counts, failures}`."""
        return self._get(_path(run_id))

    @iterator
    def runs(
        self, *, kind: str | None = None, pipeline_id: str | None = None, page_size: int | None = None
    ) -> Items[JsonObject]:
        """Newest first."""
        return self._listing("/api/runs", kind=kind, pipeline_id=pipeline_id, limit=page_size)

    @call
    def wait_for_run(self, run_id: str, *, timeout: float | None = None) -> Steps[JsonObject]:
        """The run once it has ended, however it did. Or as it is after `timeout` seconds."""
        deadline, pause = time.monotonic() + (float("inf") if timeout is None else timeout), _FIRST_PAUSE
        while True:
            run: JsonObject = yield from self._get(_path(run_id))
            if run["state"] != "running" or (left := deadline - time.monotonic()) <= 0:
                return run
            yield Pause(min(pause, left))
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    @call
    def cancel_run(self, run_id: str) -> Steps[JsonObject]:
        """Stop a run. What it has changed stays, and can be undone."""
        return self._send("POST", f"{_path(run_id)}/cancel", {}, repeatable=True)

    @call
    def open_run(
        self,
        run_id: str,
        kind: str,
        *,
        pipeline_id: str | None = None,
        tick: str | int | None = None,
        lease_seconds: float | None = None,
    ) -> Steps[JsonObject]:
        """Open a run of your own, or renew its lease. Raises `RUN_CLOSED` once it has ended."""
        body = wire(kind=kind, pipeline_id=pipeline_id, tick=tick, lease_seconds=lease_seconds)
        return self._send("PUT", _path(run_id), body, repeatable=True)

    @call
    def finish_run(
        self,
        run_id: str,
        state: Literal["done", "failed", "cancelled"] = "done",
        *,
        error: Json = None,
        marks: Mapping[str, Json] | None = None,
    ) -> Steps[JsonObject]:
        """End a run of your own. `marks` replace those of its pipeline."""
        body = wire(state=state, error=error, marks=marks)
        return self._send("POST", f"{_path(run_id)}/finish", body, repeatable=True)

    @call
    def pipeline(self, pipeline_id: str) -> Steps[JsonObject]:
        """`{pipelineId, marks, lastRun}`."""
        return self._get(f"/api/pipelines/{_segment(pipeline_id)}")
