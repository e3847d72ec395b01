"""Runs against bulk writes, what they cost another client, and what a run id and a unique field cost."""

import itertools
import json
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import httpx

from benchmarks import memorix
from benchmarks.load import Figures, Load, Turns
from benchmarks.memorix import Org
from benchmarks.processes import Server

RECORDS = 200_000
_USUAL_SECONDS = 15
_PAUSE_SECONDS = 0.02
_BESIDE = "Another client: p50 / p99 ms | Of its usual p99 | Service's MB a tenth in, and at most"
_UPDATE = {"find": "tickets", "map": {"data.region": {"op": "path", "path": "data.team"}}}
_MIGRATION = {
    "id": "rename",
    "objectType": "tickets",
    "contentType": "snapshots",
    "map": {"data.urgency": {"op": "path", "path": "data.priority"}},
}
_ENSURE = "/api/metadata/ensure"


@dataclass
class Beside:
    """What another client, and the service's memory, went through."""

    milliseconds: list[float] = field(default_factory=list)
    megabytes: list[float] = field(default_factory=list)

    @property
    def p99(self) -> float:
        return statistics.quantiles(self.milliseconds, n=100)[-1]

    def __str__(self) -> str:
        return f"{statistics.median(self.milliseconds):.0f} / {self.p99:.0f}"


@contextmanager
def _beside(server: Server, org: Org) -> Iterator[Beside]:
    """Meanwhile, one client creates a record of another type in the same org, pauses, and so on."""
    seen, done, create = Beside(), threading.Event(), org.create()
    body = create.body.replace('"tickets"', '"other-1"')

    def write() -> None:
        with httpx.Client(base_url=org.url, headers=org.headers, timeout=60) as client:
            for number in itertools.takewhile(lambda _: not done.wait(_PAUSE_SECONDS), itertools.count()):
                started = time.perf_counter()
                client.post(create.path, content=body.replace("@NEW@", str(started))).raise_for_status()
                seen.milliseconds.append((time.perf_counter() - started) * 1000)
                if number % 25 == 0:
                    seen.megabytes.append(server.all_megabytes())

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield seen
    finally:
        done.set()
        writer.join()


def carried(server: Server, org: Org, route: str, request: Any) -> tuple[float, Beside]:
    """The records a second of the run that the request starts, which has to update every stored one."""
    with _beside(server, org) as seen, httpx.Client(base_url=org.url, headers=org.headers) as client:
        started, path = time.perf_counter(), f"/api/runs/{org.post(route, request)['runId']}"
        while (run := client.get(path).raise_for_status().json())["state"] == "running":
            time.sleep(0.2)
        rate = org.stored / (time.perf_counter() - started)
    if (run["state"], run["counts"]["updated"]) != ("done", org.stored):
        sys.exit(f"The run did not update every record: {run}")
    return rate, seen


def _in_a_run(load: Load) -> Load:
    return replace(load, body=json.dumps(json.loads(load.body) | {"runId": "named"}))


def _pack(org: Org) -> dict[str, Any]:
    url = f"{org.url}/api/metadata/raw?agentId=bench"
    return dict(httpx.get(url, headers=org.headers).raise_for_status().json())


def costs(mongo_url: str, scratch: Path, turns: Turns) -> dict[str, Figures]:
    """Both orgs declare the field, and so index it."""
    with memorix.service(mongo_url, scratch) as server:
        plain, unique = (memorix.new_org(server, name) for name in ("plain", "unique"))
        for org in (plain, unique):
            pack = _pack(org)
            key = {"path": "data.key", "valueType": "string", "unique": org is unique}
            pack["objectTypes"][0]["fields"].append(key)
            org.post(_ENSURE, pack)
        figures: dict[str, Figures] = {}
        for work, load in {"Create": Org.create, "Bulk": Org.bulk}.items():
            named, keyed = _in_a_run(load(plain)), load(unique)
            figures |= turns.compare(
                {work: load(plain), f"{work}, in a run": named, f"{work}, unique": keyed}
            )
        return figures


def report(mongo_url: str, scratch: Path) -> None:
    with memorix.service(mongo_url, scratch) as server:
        org = memorix.new_org(server, "changed")
        with _beside(server, org):
            started = time.perf_counter()
            org = org.holding(RECORDS)
            bulk = RECORDS / (time.perf_counter() - started)
    print(f"Bulk writes stored {bulk:,.0f} records a second.\n")
    with memorix.service(mongo_url, scratch) as server:  # a worker that bulk writes have not made large
        org = replace(org, url=server.url)
        migrating = _pack(org) | {"extensions": {"migrations": [_MIGRATION]}}
        with _beside(server, org) as usual:
            time.sleep(_USUAL_SECONDS)
        starts = {
            "Update": ("/api/data/update", _UPDATE | {"maxRecords": RECORDS, "runId": "u"}),
            "Undo": ("/api/runs/u/undo", {}),
            "Migration": (f"{_ENSURE}?migrate=true", migrating),
        }
        print(f"| Run | Records a second | Of bulk | {_BESIDE} |\n{'|---' * 6}|")
        print(f"| None | | | {usual} | | {max(usual.megabytes):.0f} |")
        for name, start in starts.items():
            rate, seen = carried(server, org, *start)
            memory = f"{seen.megabytes[len(seen.megabytes) // 10]:.0f}, {max(seen.megabytes):.0f}"
            share, slowdown = rate / bulk, seen.p99 / usual.p99
            print(
                f"| {name} | {rate:,.0f} | {share:.2f}× | {seen} | {slowdown:.1f}× | {memory} |", flush=True
            )
    print()
