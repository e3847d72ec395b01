"""Limits, and back-pressure."""

import asyncio
import itertools
import json
import threading

import httpx
import pytest
from pymongo.collection import Collection

from memorix_data.format.limits import MIB, Limit
from memorix_data.services import group_commit
from memorix_data.storage import read_limits
from tests.service import CONTENT, address, content_type, object_type, pack, record
from tests.shared import shipped_pack

BATCH, ENSURE, QUERY = f"{CONTENT}/batch", "/api/metadata/ensure", "/v1/query"
VARIED = content_type("varied", discriminator={"path": "data.kind", "required": True})
PACK = pack(object_type("things", content_type(), VARIED), object_type("large"))
LARGE = [record(n, {"text": "x" * 3 * MIB}, "large/snapshots") for n in range(12)]


def nested(levels):
    return json.loads('{"a":' * levels + "1" + "}" * levels)


def with_id(record_id):
    return record("id", recordId=record_id)


def varied(variant):
    return record("varied", {"kind": variant}, "things/varied")


def landing(count):
    return {"mappingId": "tracker-raw", "payloads": [{}] * count, "dryRun": True}


# For each limit: its route, and a body of a given size. A record's envelope is one level of its nesting.
SIZED = {
    Limit.NESTING: (CONTENT, lambda most: record("deep", nested(most - 1))),
    Limit.RECORD_ID: (CONTENT, lambda most: with_id("é" * (most // 2) + "x" * (most % 2))),
    Limit.VARIANT: (CONTENT, lambda most: varied("v" * most)),
    Limit.BATCH: (BATCH, lambda most: {"items": [{}] * most}),
    Limit.LAND: ("/api/data/land", landing),
    Limit.BODY: (CONTENT, lambda most: json.dumps(record("padded")).encode().ljust(most)),
}
TOO_LARGE = {
    Limit.RECORD: (CONTENT, lambda: record("large", {"text": "x" * 4 * MIB})),
    Limit.PACK: (ENSURE, lambda: pack(notes="x" * 4 * MIB)),
    Limit.CONTENT_TYPES: (ENSURE, lambda: pack(*(object_type(f"t{n}") for n in range(999)), agent="many")),
    Limit.DISCOVERED: (
        CONTENT,
        lambda: record("r", {"severity": 1, "status": "open", "owner": [*range(10_001)]}, "risks/snapshots"),
    ),
}


@pytest.fixture(scope="module")
async def stocked(module_api):
    risks = shipped_pack("risks")
    for each in risks["objectTypes"]:
        each["contentTypes"][0].pop("schema", None)
    await module_api.ensure([PACK, risks, shipped_pack("projects")])
    return module_api


def assert_names(refusal, limit):
    assert (refusal["status"], refusal["code"]) == (413, "LIMIT_EXCEEDED"), refusal
    assert f"{limit.label} limit is {limit.most:,}" in refusal["message"]


@pytest.mark.parametrize("limit", SIZED, ids=lambda limit: limit.label)
async def test_a_request_at_a_limit_passes_and_one_past_it_is_told_which(stocked, limit):
    path, body = SIZED[limit]
    await stocked.post(path, body(limit.most))
    assert_names(await stocked.refused("POST", path, body(limit.most + 1)), limit)


@pytest.mark.parametrize("limit", TOO_LARGE, ids=lambda limit: limit.label)
async def test_something_too_large_is_told_its_limit(stocked, limit):
    path, body = TOO_LARGE[limit]
    assert_names(await stocked.refused("POST", path, body()), limit)


async def test_large_rows_end_a_page_early_and_bound_an_atomic_batch(stocked):
    for each in LARGE:
        await stocked.write(each)
    page = await stocked.send("GET", CONTENT, objectType="large")
    first = page.json()
    rest = await stocked.get(CONTENT, objectType="large", cursor=first["nextCursor"])
    assert len(page.content) <= Limit.PAGE.most and len(first["items"]) + len(rest["items"]) == len(LARGE)
    patches = [{"op": "patch", **address(each), "set": {"data.n": 1}} for each in LARGE]
    assert_names(await stocked.refused("POST", BATCH, {"items": patches, "atomic": True}), Limit.ATOMIC_BATCH)


@pytest.mark.parametrize("announced", [True, False], ids=["content-length", "chunked"])
async def test_a_body_is_refused_before_it_ends(server, org, announced):
    reader, connection = await asyncio.open_connection("127.0.0.1", httpx.URL(server.url).port)
    framing = f"content-length: {2**40}" if announced else "transfer-encoding: chunked"
    connection.write(f"POST {CONTENT} HTTP/1.1\r\nhost: localhost\r\n{framing}\r\n\r\n".encode())
    for _ in range(0 if announced else 33):
        connection.write(b"100000\r\n" + b" " * MIB + b"\r\n")
    async with asyncio.timeout(60):
        reply = await reader.readuntil(b"}")
    connection.close()
    assert reply.startswith(b"HTTP/1.1 413") and b"the body limit" in reply


async def test_a_read_past_its_time_limit_gives_no_partial_answer(stocked, monkeypatch):
    monkeypatch.setattr("memorix_data.storage.queries.read.READ_SECONDS", 0)
    refusal = await stocked.refused("POST", QUERY, {"find": "things"})
    assert (refusal["status"], refusal["code"]) == (422, "QUERY_TOO_EXPENSIVE")


class Gate:
    """Holds back the calls that reach it."""

    def __init__(self):
        self.arrived, self.opened = 0, asyncio.Event()

    async def wait(self):
        self.arrived += 1
        await self.opened.wait()

    async def reached_by(self, count):
        async with asyncio.timeout(60):
            while self.arrived < count:
                await asyncio.sleep(0.005)


def assert_busy(response):
    assert (response.status_code, response.json()["code"]) == (429, "BUSY")
    assert int(response.headers["retry-after"]) > 0


async def test_a_full_queue_refuses_its_own_org_and_no_other(api, stocked, runtime, monkeypatch):
    await api.ensure(pack())
    gate, commit = Gate(), group_commit.commit

    async def slow(tenant, *arguments, **options):
        if tenant.org == api.org:
            await gate.wait()
        return await commit(tenant, *arguments, **options)

    monkeypatch.setattr(group_commit, "commit", slow)
    monkeypatch.setattr(runtime.writer, "_queue_size", 3)
    writes = [asyncio.create_task(api.send("POST", CONTENT, record(0)))]
    await gate.reached_by(1)
    writes += [asyncio.create_task(api.send("POST", CONTENT, record(n))) for n in range(1, 5)]
    [refused], waiting = await asyncio.wait(writes, return_when=asyncio.FIRST_COMPLETED)
    assert_busy(refused.result())
    assert (await stocked.write(record("meanwhile")))["status"] == "created"
    assert not any(each.done() for each in waiting)
    gate.opened.set()
    assert [each.status_code for each in await asyncio.gather(*waiting)] == [201] * 4
    assert len(await api.pages(CONTENT, objectType="things")) == 4


async def test_an_orgs_slow_queries_hold_up_only_its_other_queries(api, stocked, monkeypatch):
    await api.ensure(pack())
    await api.write(record("a"))
    loop, gate, opened, send = asyncio.get_running_loop(), Gate(), threading.Event(), Collection._aggregate

    def slow(collection, *arguments, **options):
        """Keeps one of the driver's threads, as a slow query does."""
        if collection.database.name.startswith(api.org):
            asyncio.run_coroutine_threadsafe(gate.wait(), loop)
            opened.wait(60)
        return send(collection, *arguments, **options)

    monkeypatch.setattr(Collection, "_aggregate", slow)
    monkeypatch.setattr(read_limits, "WAIT_SECONDS", 0.2)
    queries = [asyncio.create_task(api.send("POST", QUERY, {"find": "things"})) for _ in range(100)]
    try:
        await gate.reached_by(read_limits.AT_ONCE)
        await stocked.post(QUERY, {"find": "things"})
        assert (await api.write(record("b")))["status"] == "created" and await api.read(record("a"))
        for refusal in itertools.islice(asyncio.as_completed(queries), len(queries) - read_limits.AT_ONCE):
            assert_busy(await refusal)
        assert gate.arrived == read_limits.AT_ONCE
    finally:
        opened.set()
        gate.opened.set()
    assert sum(each.is_success for each in await asyncio.gather(*queries)) == read_limits.AT_ONCE


@pytest.mark.parametrize("budget", ["ORG", "WORKER"])
async def test_unfinished_bodies_are_bounded_and_leave_room_for_small_ones(api, stocked, monkeypatch, budget):
    monkeypatch.setattr(f"memorix_api.calls._BODY_BYTES_PER_{budget}", MIB)
    gate, small = Gate(), b'{"find": "things"}'
    large = small.ljust(100_000)

    async def trickle():
        yield b" " * MIB
        await gate.wait()

    held = asyncio.create_task(api.http.post(QUERY, content=trickle(), headers={"x-memorix-org-id": api.org}))
    await gate.reached_by(1)
    assert_busy(await api.send("POST", QUERY, large))
    assert (await stocked.send("POST", QUERY, large)).status_code == (200 if budget == "ORG" else 429)
    assert (await api.refused("POST", QUERY, small))["status"] == 400
    await stocked.post(QUERY, small)
    gate.opened.set()
    await held
    assert (await api.refused("POST", QUERY, large))["status"] == 400
    await stocked.post(QUERY, large)
