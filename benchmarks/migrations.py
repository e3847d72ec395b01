"""A migration against bulk writes, another client's wait meanwhile, and what a unique field costs."""

import itertools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx

from benchmarks import memorix
from benchmarks.load import Figures, Turns

_ENSURE = "/api/metadata/ensure"
_MIGRATION = {
    "id": "rename",
    "objectType": "tickets",
    "contentType": "snapshots",
    "map": {"data.urgency": {"op": "path", "path": "data.priority"}},
}


def _pack(org: memorix.Org) -> dict[str, Any]:
    url = f"{org.url}/api/metadata/raw?agentId=bench"
    return dict(httpx.get(url, headers=org.headers).raise_for_status().json())


def unique(mongo_url: str, scratch: Path, turns: Turns) -> dict[str, Figures]:
    """Both orgs declare the field, and so index it."""
    with memorix.service(mongo_url, scratch) as server:
        orgs = {label: memorix.new_org(server, label) for label in ("plain", "unique")}
        for label, org in orgs.items():
            pack = _pack(org)
            key = {"path": "data.key", "valueType": "string", "unique": label == "unique"}
            pack["objectTypes"][0]["fields"].append(key)
            org.post(_ENSURE, pack)
        figures = turns.compare({f"Create, {label}": org.create() for label, org in orgs.items()})
        return figures | turns.compare({f"Bulk, {label}": org.bulk() for label, org in orgs.items()})


def _p99(org: memorix.Org, goes_on: Callable[[], bool]) -> float:
    """Of one client's single creates, twenty a second, in milliseconds."""
    create, waits = org.create(), []
    with httpx.Client(base_url=org.url, headers=org.headers) as client:
        for number in itertools.count():
            if number % 20 == 0 and number and not goes_on():
                break
            began = time.perf_counter()
            client.post(
                create.path, content=create.body.replace("@NEW@", str(time.time_ns()))
            ).raise_for_status()
            waits.append(time.perf_counter() - began)
            time.sleep(max(0, 0.05 - waits[-1]))
    return statistics.quantiles(waits, n=100, method="inclusive")[98] * 1000


def migration(mongo_url: str, scratch: Path, size: int) -> list[str]:
    with memorix.service(mongo_url, scratch) as server:
        began = time.perf_counter()
        org = memorix.new_org(server, "migrated").holding(size)
        bulk = size / (time.perf_counter() - began)
        until = time.monotonic() + 20
        usual = _p99(org, lambda: time.monotonic() < until)
        memory, run = [server.worker_megabytes()], {}
        began = time.perf_counter()
        pack = _pack(org) | {"extensions": {"migrations": [_MIGRATION]}}
        url = f"{org.url}/api/runs/{org.post(f'{_ENSURE}?migrate=true', pack)['runId']}"

        def is_running() -> bool:
            memory.append(server.worker_megabytes())
            run.update(httpx.get(url, headers=org.headers).raise_for_status().json())
            return bool(run["state"] == "running")

        meanwhile = _p99(org, is_running)
        rate = run["counts"]["updated"] / (time.perf_counter() - began)
    if run["state"] != "done" or run["counts"]["updated"] < size or run["failures"]:
        sys.exit(f"The migration did not change every record: {run}")
    return [
        f"{rate:,.0f}",
        f"{bulk:,.0f}",
        f"{rate / bulk:.2f}×",
        f"{memory[0]:.0f} to {max(memory):.0f} MB",
        f"{meanwhile:.0f} against {usual:.0f} ms",
    ]
