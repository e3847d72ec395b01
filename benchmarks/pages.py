"""What four requests at once for the largest pages cost a worker: its memory, and its longest stall."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psutil

from benchmarks import memorix
from benchmarks.processes import Server

T = TypeVar("T")

_AT_ONCE = 4
_CONTENT = "/api/data/content"
_MARKDOWN = {"source": "content", "content": "Given, since rendered markdown would pass the stored limit."}
_Request = tuple[str, dict[str, Any]]
"""A path, and its query or its body."""


@dataclass(frozen=True)
class Shape:
    data: Callable[[], dict[str, Any]]
    count: int
    """The records that make 31 MiB of JSON."""
    stored: int
    """Those that fit 32 MiB of BSON, which is how history, the ledger and a subject are weighed."""


SHAPES = {
    "text": Shape(lambda: {"text": "x" * 4_060_000}, 8, 8),
    "objects": Shape(lambda: {"values": [{"a": n % 10} for n in range(368_000)]}, 11, 4),
    "keys": Shape(lambda: {f"k{n:05}": n % 10 for n in range(46_000)}, 64, 60),
}


def _pack() -> dict[str, Any]:
    profile = {"allowSnapshotBuckets": False, "deletion": {"mode": "tracked", "keepBody": True}}
    content_types = {
        "listed": {"profile": profile},
        "varied": {"profile": profile, "discriminator": {"path": "data.kind", "required": True}},
        "deleted": {"profile": profile},
    }
    object_types = [
        {"id": name, "name": name, "dataCategory": "entity", "contentTypes": [{"id": "snapshots", **more}]}
        for name, more in content_types.items()
    ]
    return {"format": "memorix-metadata/1", "agentId": "bench", "objectTypes": object_types}


def _at(object_type: str, number: int) -> dict[str, str]:
    return {"objectType": object_type, "contentType": "snapshots", "recordId": str(number)}


def _client(server: Server, org: str) -> httpx.Client:
    headers = memorix.ADMIN | {"x-memorix-org-id": org}
    unlimited = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    return httpx.Client(base_url=server.url, headers=headers, timeout=600, limits=unlimited)


def fill(server: Server, org: str, shape: Shape) -> tuple[str, str]:
    """Returns two moments, between which every listed record changed."""
    data, moments = shape.data(), []
    with _client(server, org) as client:

        def write(object_type: str, number: int, kind: int) -> None:
            primary = {"issuer": "bench", "kind": "key", "value": str(number)}
            concept = {"title": str(number), "identifiers": {"primary": primary}}
            record = _at(object_type, number) | {"concept": concept, "data": data | {"kind": str(kind)}}
            record["_markdown"] = _MARKDOWN
            client.post(_CONTENT, json=record).raise_for_status()

        client.post("/api/metadata/ensure", json=_pack()).raise_for_status()
        for kind in range(2):
            for number in range(shape.count):
                write("listed", number, kind)
            moments.append(datetime.now(UTC).isoformat())
        for number in range(shape.stored):
            write("listed", 0, number + 2)
            write("varied", 0, number)
            write("deleted", number, 0)
            client.delete(_CONTENT, params=_at("deleted", number)).raise_for_status()
    return moments[0], moments[1]


def _cases(shape: Shape, moments: tuple[str, str]) -> dict[str, list[_Request]]:
    def tool(name: str, **arguments: Any) -> _Request:
        call = {"name": name, "arguments": arguments}
        return "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}

    listed = {"find": "listed", "limit": 100}
    earlier, later = ({"atTxTime": each} for each in moments)
    objects = '{ findObjects(memoryRef: "bench", type: "listed", limit: 100) { objects } }'
    pages: dict[str, _Request] = {
        "List": (_CONTENT, {"objectType": "listed"}),
        "Sorted query": ("/v1/query", listed | {"sort": [{"path": "kind", "order": "desc"}]}),
        "History": (f"{_CONTENT}/history", _at("listed", 0)),
        "Ledger": ("/api/data/deletions", {"objectType": "deleted"}),
        "Subject": ("/api/data/subject", {"objectType": "varied", "recordId": "0"}),
        "Compare": ("/v1/compare", {"query": listed, "from": earlier, "to": later}),
        "GraphQL": ("/graphql", {"query": objects}),
        "MCP": tool("findRecords", **listed),
    }
    points: list[_Request] = [(f"{_CONTENT}/one", _at("listed", number)) for number in range(shape.count)]
    return {name: [each] * _AT_ONCE for name, each in pages.items()} | {"Point reads": points * _AT_ONCE}


def _megabytes(client: httpx.Client, request: _Request) -> float:
    path, given = request
    sent = client.get(path, params=given) if path.startswith("/api") else client.post(path, json=given)
    if sent.is_error or b'"request_id"' in sent.content[-2000:]:
        raise SystemExit(f"{path} was refused: {sent.text[:500]}")
    return len(sent.content) / 1e6


def _watched(server: Server, client: httpx.Client, requests: list[_Request]) -> str:
    """`/health`, asked again and again on new connections, waits out every stall of the event loop.

    Its wait is also given in the worker's processor time, which a busy machine does not stretch.
    """
    worker = max(psutil.Process(server.pid).children(), key=lambda each: each.memory_info().rss)
    done = threading.Event()

    def sampled(sample: Callable[[], T], every: float) -> list[T]:
        samples = [sample()]
        while not done.wait(every):
            samples.append(sample())
        return samples

    def timed(work: Callable[[], object]) -> tuple[float, float]:
        started, used = time.perf_counter(), sum(worker.cpu_times()[:2])
        work()
        return time.perf_counter() - started, sum(worker.cpu_times()[:2]) - used

    def health() -> None:
        with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
            connection.request("GET", "/health")
            connection.getresponse().read()

    sizes: list[float] = []
    with ThreadPoolExecutor(len(requests) + 2) as pool:
        memory = pool.submit(sampled, lambda: worker.memory_info().rss, 0.01)
        waits = pool.submit(sampled, lambda: timed(health), 0.02)
        try:
            whole = timed(lambda: sizes.extend(pool.map(partial(_megabytes, client), requests)))
        finally:
            done.set()
    stall = map(max, zip(*waits.result(), strict=True))
    times = " | ".join("{:.2f} s ({:.2f})".format(*each) for each in (whole, stall))
    return f"{sum(sizes):.0f} MB | {max(memory.result()) / 1e6:.0f} MB | {times}"


def measure(server: Server, org: str, shape: Shape, moments: tuple[str, str]) -> None:
    with _client(server, org) as client:
        client.get("/ready").raise_for_status()  # the port is open before the worker has started
        for name, requests in _cases(shape, moments).items():
            print(f"| {org} | {name} | {_watched(server, client, requests)} |", flush=True)


def report(mongo_url: str, scratch: Path) -> None:
    print("| Records | Four of | Sent | Peak resident | All (CPU) | Slowest `/health` (CPU) |")
    print("|---|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        with memorix.service(mongo_url, scratch) as server:
            moments = fill(server, name, shape)
        with memorix.service(mongo_url, scratch) as server:  # one that has not grown by writing them
            measure(server, name, shape, moments)
    print()
