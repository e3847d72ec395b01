"""That a claim's cost does not grow with the finished work, and what waiting and marking cost."""

import asyncio
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import psutil
import pymongo

from benchmarks import memorix
from benchmarks.processes import Server
from benchmarks.records import fields, pack
from memorix_client import Client

SIZES = (100_000, 1_000_000)
ROUNDS = 30
WAITING = 100
IDLE_SECONDS = 10
QUEUE = {"object_type": "tickets", "content_type": "analysis", "source": "snapshots"}


def _ticket(key: str) -> dict[str, Any]:
    concept = {"title": key, "identifiers": {"primary": {"issuer": "desk", "kind": "key", "value": key}}}
    return {"objectType": "tickets", "contentType": "snapshots", "concept": concept, "data": fields(key, 1)}


def _org(server: Server, name: str) -> Client:
    client = Client(server.url, org=name, key=memorix.ADMIN["authorization"].split()[1])
    declared = pack(["tickets"], [])
    content_types = declared["objectTypes"][0]["contentTypes"]
    content_types.append(content_types[0] | {"id": "analysis"})
    client.ensure(declared)
    return client


def _fill(client: Client, rows: Any, size: int) -> None:
    """Copies of one small finished subject's two rows, put straight into MongoDB."""
    source = _ticket("first") | {"data": {}}
    target = source | {"contentType": "analysis", "_system": {"provenance": {"basedOn": {"snapshots": 1}}}}
    client.batch([source, target])

    def copies(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for number in range(1, size):
            yield row | {"_id": f"desk/key/{number:07d}\0", "recordId": f"desk/key/{number:07d}"}

    for name in ("tickets-snapshots", "tickets-analysis"):
        rows[name].insert_many(copies(rows[name].find_one()), ordered=False)


def _round(client: Client, size: int, number: int) -> float:
    """A hundred subjects arrive, scattered among the finished ones. Only their claim is timed."""
    client.batch(_ticket(f"{each:07d}-{number}") for each in range(number, size, size // 100))
    started = time.perf_counter()
    tasks = client.claim(**QUEUE, limit=100)["items"]
    seconds = time.perf_counter() - started
    assert client.batch(task["draft"] for task in tasks)["counts"]["created"] == 100
    return seconds


def _claims(server: Server, mongo: pymongo.MongoClient[Any]) -> None:
    orgs, searches = {size: _org(server, f"size-{size}") for size in SIZES}, {}
    for size, client in orgs.items():
        _fill(client, mongo[f"size-{size}-memorix-entity"], size)
        started = time.perf_counter()
        while client.claim(**QUEUE)["nextIn"] is not None:
            pass
        searches[size] = time.perf_counter() - started
    rounds = [[_round(client, size, number) for size, client in orgs.items()] for number in range(ROUNDS)]
    medians = [statistics.median(each) for each in zip(*rounds, strict=True)]
    print("| Finished subjects | Claiming 100 | Ratio | The first claim's search |\n|---|---|---|---|")
    for size, median in zip(SIZES, medians, strict=True):
        print(f"| {size:,} | {median * 1000:.1f} ms | {median / medians[0]:.2f}× | {searches[size]:.1f} s |")


def _marking(server: Server) -> None:
    plain, queued = _org(server, "plain"), _org(server, "queued")
    queued.claim(**QUEUE)
    seconds = dict.fromkeys((plain, queued), 0.0)
    for start in range(0, 10_000, 500):
        for client in seconds:
            started = time.perf_counter()
            client.batch(_ticket(str(each)) for each in range(start, start + 500))
            seconds[client] += time.perf_counter() - started
    print(f"\nBatches to a source with one queue run at {seconds[plain] / seconds[queued]:.2f}× the rate.\n")


async def _idle(server: Server, mongod: psutil.Process, claims: int) -> str:
    processes = [mongod, *psutil.Process(server.pid).children(recursive=True)]

    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    body = {"objectType": "tickets", "contentType": "analysis", "source": "snapshots", "wait": 60}
    headers, limits = memorix.ADMIN | {"x-memorix-org-id": "idle"}, httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(base_url=server.url, headers=headers, limits=limits, timeout=None) as http:
        waiting = [asyncio.create_task(http.post("/api/work/claim", json=body)) for _ in range(claims)]
        await asyncio.sleep(2)
        before = used()
        await asyncio.sleep(IDLE_SECONDS)
        share = (used() - before) / IDLE_SECONDS
        assert all(task.cancel() for task in waiting)
    return f"{share:.1%} of a core with {claims} waiting claims"


def report(mongo_url: str, scratch: Path) -> None:
    with memorix.service(mongo_url, scratch) as server, pymongo.MongoClient[Any](mongo_url) as mongo:
        _org(server, "idle").claim(**QUEUE)
        mongod = psutil.Process(mongo.admin.command("serverStatus")["pid"])
        shares = [asyncio.run(_idle(server, mongod, claims)) for claims in (0, WAITING)]
        print(f"Idle, the worker and MongoDB use {', and '.join(shares)}.")
        _marking(server)
        _claims(server, mongo)
    print()
