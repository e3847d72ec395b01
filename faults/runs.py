"""Updates and undos, one after another, in an org of their own. None is idempotent."""

import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from faults.client import CONTENT, request_for
from faults.connection import Connection
from faults.journal import OBJECT_TYPE, ORG, PACK, Operation
from faults.processes import until
from faults.stored import history_of
from memorix_data.services.runs.carrier import RUN_STEP

RUNS_ORG = f"{ORG}-runs"
_KEYS = [("logical", str(number)) for number in range(RUN_STEP + 20)]
_PAUSE_SECONDS = 2

Trail = tuple[str, str]
"""A run, and the `data.trail` that it has to leave in every record."""


@dataclass
class Runs:
    ports: Sequence[int]
    trails: list[Trail] = field(default_factory=lambda: [("fill", "")])
    ended: list[dict[str, Any]] = field(default_factory=list)
    _stopping: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def running(self) -> Iterator[None]:
        with closing(Connection(self.ports[0], RUNS_ORG)) as api:
            api.insist("POST", "/api/metadata/ensure", PACK)
            items = [
                request_for(Operation("fill", "write", key, {"written": "fill", "trail": ""}))
                for key in _KEYS
            ]
            api.insist("POST", f"{CONTENT}/batch", {"items": items, "runId": "fill"})
        with ThreadPoolExecutor(1) as thread:
            client = thread.submit(self._client)
            try:
                yield
            finally:
                self._stopping.set()
            client.result()

    def violations(self) -> list[str]:
        with closing(Connection(self.ports[0], RUNS_ORG)) as api:
            histories = {
                key[1]: [(each["runId"], each["record"]["data"]["trail"]) for each in history_of(api, key)]
                for key in _KEYS
            }
        return list(wrong_runs(self.trails, self.ended, histories))

    def _client(self) -> None:
        """Two updates that each add to the trail, then an undo of the second."""
        for number, port in enumerate(itertools.cycle(self.ports)):
            run_id, (last, trail) = f"run-{number}", self.trails[-1]
            if number % 3 == 2:
                path, request, trail = f"/api/runs/{last}/undo", {}, self.trails[-2][1]
            else:
                path, request, trail = "/api/data/update", _adding(number), f"{trail}{number},"
            self.trails.append((run_id, trail))
            try:
                self.ended.append(_run(port, path, request | {"runId": run_id}))
            except (RuntimeError, TimeoutError) as error:
                self.ended.append({"runId": run_id, "state": str(error)})
                return
            if self._stopping.wait(_PAUSE_SECONDS):
                return


def wrong_runs(
    trails: list[Trail], ended: Sequence[dict[str, Any]], histories: Mapping[str, list[Trail]]
) -> Iterator[str]:
    """Each run has to change and count each record once."""
    for run in ended:
        if run["state"] != "done" or not run["counts"]["updated"] == sum(run["counts"].values()) == len(
            histories
        ):
            yield f"{run['runId']} did not count each record as updated once: {run}"
    for record_id, history in histories.items():
        if history != trails:
            found, wanted = next(
                pair for pair in itertools.zip_longest(history, trails) if pair[0] != pair[1]
            )
            yield f"the runs' record {record_id} has the revision {found}, not {wanted}"


def _run(port: int, path: str, request: dict[str, Any]) -> dict[str, Any]:
    def ended() -> dict[str, Any] | None:
        run = api.insist("GET", f"/api/runs/{request['runId']}")
        return None if run["state"] == "running" else dict(run)

    with closing(Connection(port, RUNS_ORG)) as api:
        api.insist("POST", path, request)
        return until(f"{request['runId']} to end", ended)


def _adding(number: int) -> dict[str, Any]:
    trail = {"trail": {"op": "path", "path": "data.trail"}}
    longer = {"op": "template", "template": f"{{trail}}{number},", "vars": trail}
    return {"find": OBJECT_TYPE, "map": {"data.trail": longer}, "maxRecords": len(_KEYS)}
