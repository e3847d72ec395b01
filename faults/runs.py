"""Updates and undos, one after another, in an org of their own. None is idempotent."""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from pymongo import MongoClient

from faults.connection import BROKEN, Connection
from faults.journal import OBJECT_TYPE, ORG, PACK

RUNS_ORG = f"{ORG}-runs"
RECORDS = 1000
_PATIENCE_SECONDS = 180
_PAUSE_SECONDS = 0.1


@dataclass
class Runs:
    port: int
    trails: dict[str, str] = field(default_factory=lambda: {"fill": ""})
    """By run, in order: the `data.trail` that it has to leave in every record."""
    violations: list[str] = field(default_factory=list)
    _stopping: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def running(self) -> Iterator[None]:
        with closing(Connection(self.port, RUNS_ORG)) as api, ThreadPoolExecutor(1) as thread:
            _insist(api, "POST", "/api/metadata/ensure", PACK)
            items = list(map(_record, range(RECORDS)))
            _insist(api, "POST", "/api/data/content/batch", {"items": items, "runId": "fill"})
            client = thread.submit(self._client, api)
            try:
                yield
            finally:
                self._stopping.set()
            client.result()

    def _client(self, api: Connection) -> None:
        """Two updates that each add to the trail, then an undo of the second."""
        for number in itertools.takewhile(lambda _: not self._stopping.is_set(), itertools.count()):
            run_id, earlier = f"run-{number}", list(self.trails.items())
            if number % 3 == 2:
                path, request, trail = f"/api/runs/{earlier[-1][0]}/undo", {}, earlier[-2][1]
            else:
                path, request, trail = "/api/data/update", _adding(number), f"{earlier[-1][1]}{number},"
            self.trails[run_id] = trail
            try:
                _insist(api, "POST", path, request | {"runId": run_id})
                run = _ended(api, run_id)
            except TimeoutError as error:
                self.violations.append(str(error))
                return
            if (
                run["state"] != "done"
                or not run["counts"]["updated"] == sum(run["counts"].values()) == RECORDS
            ):
                self.violations.append(f"{run_id} did not count each record as updated once: {run}")

    def inspect(self, mongo_url: str) -> list[str]:
        """Each record has to have one revision for each run, with that run's trail."""
        histories, wanted = defaultdict(list), list(self.trails.items())
        client: MongoClient[dict[str, Any]] = MongoClient(mongo_url, readConcernLevel="majority")
        with client:
            for each in client[f"{RUNS_ORG}-memorix-entity"]["revisions"].find(sort=[("_id", 1)]):
                histories[each["record"]["recordId"]].append(
                    (each.get("runId"), each["record"]["data"]["trail"])
                )
        return self.violations + [
            f"record {number} has the revisions {histories[str(number)]}, not {wanted}"
            for number in range(RECORDS)
            if histories[str(number)] != wanted
        ]


def _record(number: int) -> dict[str, Any]:
    concept = {"title": str(number), "identifiers": {"primary": {"kind": "id", "value": str(number)}}}
    address = {"objectType": OBJECT_TYPE, "contentType": "logical", "recordId": str(number)}
    return address | {"concept": concept, "data": {"trail": ""}}


def _adding(number: int) -> dict[str, Any]:
    trail = {"trail": {"op": "path", "path": "data.trail"}}
    longer = {"op": "template", "template": f"{{trail}}{number},", "vars": trail}
    return {"find": OBJECT_TYPE, "map": {"data.trail": longer}, "maxRecords": RECORDS}


def _insist(api: Connection, method: str, path: str, body: Any = None) -> Any:
    """Send until it is answered. A run that exists was started by a request whose answer was lost."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(*BROKEN):
            status, reply = api.send(method, path, body)
            if status < 300 or reply["code"] == "RUN_EXISTS":
                return reply
            if status not in (429, 503):
                raise RuntimeError(f"{method} {path} answered {status}: {reply}")
        time.sleep(_PAUSE_SECONDS)
    raise TimeoutError(f"{method} {path} went unanswered for {_PATIENCE_SECONDS} s.")


def _ended(api: Connection, run_id: str) -> Any:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (run := _insist(api, "GET", f"/api/runs/{run_id}"))["state"] == "running":
        if time.monotonic() > deadline:
            raise TimeoutError(f"{run_id} was still running after {_PATIENCE_SECONDS} s.")
        time.sleep(_PAUSE_SECONDS)
    return run
