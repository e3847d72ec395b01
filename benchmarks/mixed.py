"""Reads, writes, search and a run, each alone and then all at once, on the same records."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import httpx

from benchmarks import memorix
from benchmarks.load import Turns, measure
from benchmarks.memorix import Org
from benchmarks.records import STORED
from benchmarks.tables import table


def _progress(org: Org, run_id: str, seconds: float) -> float:
    """The records a second that a run updates over the next seconds."""

    def updated() -> int:
        run = httpx.get(f"{org.url}/api/runs/{run_id}", headers=org.headers).raise_for_status().json()
        if run["state"] != "running" or run["counts"]["failed"]:
            sys.exit(f"The run did not last through its turn: {run}")
        return int(run["counts"]["updated"])

    while not (before := updated()):
        time.sleep(0.1)
    started = time.perf_counter()
    time.sleep(seconds)
    return (updated() - before) / (time.perf_counter() - started)


def _start(org: Org, run_id: str) -> None:
    update = {"find": "tickets", "set": {"data.region": run_id}, "maxRecords": 10 * STORED, "runId": run_id}
    org.post("/api/data/update", update)


def report(mongo_url: str, scratch: Path, turns: Turns) -> None:
    with memorix.service(mongo_url, scratch) as server:
        org = memorix.new_org(server, "mixed").holding(STORED)
        query = {"find": "tickets", "search": {"text": "ticket @PICK@", "mode": "keyword"}, "limit": 10}
        numbers = list(map(str, range(0, STORED, 7)))
        expected = {"wanted": '"score"', "postponed": "INDEX_NOT_READY"}
        search = replace(org.list(), body=json.dumps(query), picks=numbers, **expected)
        loads = {
            "Get": (org.get(), 8),
            "Filtered list": (org.list(), 2),
            "Create": (org.create(), 8),
            "Keyword search": (search, 2),
        }
        while measure(search, 1, 1).postponed:
            time.sleep(1)
        seconds = 2 * turns.seconds
        alone = {name: measure(load, seconds, clients) for name, (load, clients) in reversed(loads.items())}
        _start(org, "mixed")
        with ThreadPoolExecutor(len(loads)) as pool:
            mixed = {name: pool.submit(measure, load, seconds, n) for name, (load, n) in loads.items()}
            run_mixed = _progress(org, "mixed", seconds)
        run_alone = _progress(org, "mixed", turns.seconds)
    table(
        ["Per second (p50 / p99 ms)", "Clients", "Alone", "All at once"],
        *([name, str(n), str(alone[name]), str(mixed[name].result())] for name, (_, n) in loads.items()),
        ["Update by filter (records)", "", f"{run_alone:,.0f}", f"{run_mixed:,.0f}"],
    )
