"""Requests that take long, and those that nobody waits for any more."""

import asyncio
import itertools
import json
from contextlib import suppress

import pytest

from memorix_api import departure
from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.storage import driver, failures
from memorix_data.storage.writing import commit, transactions
from memorix_data.storage.writing.writes import Writes
from tests.api.agents import tool_call
from tests.service import CONTENT, Api, address, pack, record


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(pack())
    return module_api


@pytest.fixture
def before_sending(monkeypatch):
    """Takes a function to await in each flush, with its session, before its writes are sent."""
    send = Writes.send

    def install(step):
        async def stepped(writes, client, session):
            await step(session)
            await send(writes, client, session)

        monkeypatch.setattr(Writes, "send", stepped)

    return install


@pytest.fixture
def gate(before_sending):
    """Holds flushes as a silent database would. `reached` is set once one waits."""
    opened = asyncio.Event()
    opened.reached = asyncio.Event()

    async def wait(_session):
        opened.reached.set()
        await opened.wait()

    before_sending(wait)
    yield opened
    opened.set()


async def keep_moving(seconds):
    for _ in range(20):
        await asyncio.sleep(seconds / 20)


async def test_a_batch_outlasts_the_patience_for_a_silent_database(api, monkeypatch, before_sending):
    monkeypatch.setattr(failures, "PATIENCE_SECONDS", 0.7)
    before_sending(lambda _: keep_moving(1.2))
    slow = asyncio.create_task(api.batch([record(f"slow-{n}") for n in range(3)], atomic=True))
    behind = asyncio.create_task(api.write(record("behind")))
    assert ((await slow)["counts"]["created"], (await behind)["status"]) == (3, "created")


@pytest.mark.parametrize("atomic", [False, True])
async def test_nothing_commits_once_a_batch_has_been_answered(api, runtime, monkeypatch, gate, atomic):
    monkeypatch.setattr(failures, "PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(commit, "_ENOUGH_BYTES", 1)
    items = [record(f"late-{n}") for n in range(3)]
    refusal = await api.refused("POST", f"{CONTENT}/batch", {"items": items, "atomic": atomic})
    assert (refusal["code"], gate.reached.is_set()) == ("STORAGE_UNAVAILABLE", True)
    monkeypatch.undo()
    gate.set()
    await runtime.writer.drain()
    assert [await api.read(each) for each in items] == [None] * 3


async def test_a_flush_goes_on_without_the_request_that_was_cancelled(api, runtime, before_sending):
    flushes, turns = asyncio.Queue(), asyncio.Semaphore(0)

    async def wait(_session):
        flushes.put_nowait(None)
        await turns.acquire()

    before_sending(wait)
    first = asyncio.create_task(api.write(record("first")))
    await flushes.get()
    gone, staying = (asyncio.create_task(api.write(record(name))) for name in ("gone", "staying"))
    while runtime.writer._queues[api.org].waiting < 2:
        await asyncio.sleep(0.005)
    turns.release()
    await flushes.get()
    gone.cancel()
    turns.release()
    turns.release()
    assert [each["status"] for each in await asyncio.gather(first, staying)] == ["created"] * 2
    assert await api.read(record("gone")) is None


@pytest.mark.parametrize(
    ("path", "body"), [(CONTENT, record("left")), ("/mcp", tool_call("writeRecord", record("left")))]
)
async def test_nothing_commits_once_the_client_has_gone(api, app, runtime, monkeypatch, gate, path, body):
    monkeypatch.setattr(departure, "_UNWATCHED_SECONDS", 0)
    unread, sent = [{"type": "http.request", "body": json.dumps(body).encode()}], asyncio.Queue()

    async def receive():
        if unread:
            return unread.pop()
        await gate.reached.wait()
        return {"type": "http.disconnect"}

    headers = [(b"host", b"localhost"), (b"x-memorix-org-id", api.org.encode())]
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": headers}
    await asyncio.wait_for(app(scope, receive, sent.put), 30)
    gate.set()
    await runtime.writer.drain()
    assert sent.empty() and await api.read(record("left")) is None


async def test_a_requests_own_transaction_lasts_while_it_moves_and_no_longer(api, runtime, monkeypatch):
    monkeypatch.setattr(failures, "PATIENCE_SECONDS", 0.7)
    rows, opened = runtime.client[f"{api.org}-memorix-entity"]["vectors"], asyncio.Event()

    def inserting(key, pause):
        async def work(session):
            await rows.insert_one({"_id": key}, session=session)
            await pause()

        return transactions.transact_patiently(runtime.client, work)

    moved, stalled = await asyncio.gather(
        inserting("moved", lambda: keep_moving(1.2)),
        inserting("stalled", opened.wait),
        return_exceptions=True,
    )
    assert moved is None and isinstance(stalled, MemorixError) and stalled.code is Code.STORAGE_UNAVAILABLE
    opened.set()
    await asyncio.gather(*transactions._UNDER_WAY)
    assert [each["_id"] async for each in rows.find()] == ["moved"]


async def test_slow_work_that_was_taken_for_abandoned_is_spared_when_it_runs_again(
    api, runtime, monkeypatch, before_sending
):
    for name, seconds in (("_ABANDONED_SECONDS", 0.1), ("_SUSPICIOUS_SECONDS", 0.1), ("RETRY_SECONDS", 0.1)):
        monkeypatch.setattr(transactions, name, seconds)
    attempts = []

    async def look_abandoned(session):
        attempts.append(session)
        await asyncio.sleep(0.3)
        await transactions.abort_abandoned(runtime.client)

    before_sending(look_abandoned)
    assert (await api.batch([record("spared")], atomic=True))["counts"]["created"] == 1
    assert len(attempts) == 2
    assert await runtime.client[driver.SYSTEM_DATABASE]["slow-transactions"].count_documents({}) == 0


async def test_work_that_outlives_its_transaction_is_halved_or_told_the_limit(
    api, runtime, monkeypatch, before_sending
):
    monkeypatch.setattr(Limit.TRANSACTION, "most", 0)
    monkeypatch.setattr(transactions, "_WASTED_SECONDS", 0)
    doomed = [True, True]

    async def expire(session):
        with suppress(IndexError):
            doomed.pop()
            await runtime.client.admin.command("killSessions", [session.session_id])

    before_sending(expire)
    items = [record(f"expiring-{n}") for n in range(2)]
    refusal = await api.refused("POST", f"{CONTENT}/batch", {"items": items, "atomic": True})
    assert refusal["status"] == 413 and "transaction limit" in refusal["message"]
    assert (await api.batch(items))["counts"]["created"] == 2


async def test_a_record_that_is_written_faster_than_a_batch_commits_does_not_keep_it_out(
    api, workers, monkeypatch
):
    items, load = [record(f"busy-{n}", {"n": n}) for n in range(16)], commit.load_state
    await api.batch(items)
    laps = itertools.count()

    async def overtaken(tenant, commands, *more):
        state = await load(tenant, commands, *more)
        if len(commands) > 2:
            await Api(workers[0], api.org).patch(items[9], set={"data.lap": next(laps)})
        return state

    monkeypatch.setattr(commit, "load_state", overtaken)
    monkeypatch.setattr(transactions, "_WASTED_SECONDS", 0.03)
    patches = [{"op": "patch", **address(each), "set": {"data.seen": True}} for each in items]
    assert (await api.batch(patches))["counts"]["updated"] == 16
    assert (await api.read(items[9]))["data"] == {"n": 9, "lap": next(laps) - 1, "seen": True}


async def test_a_dry_run_does_not_wait_for_a_record_that_is_being_written(api, runtime):
    await api.write(record("locked", {"locked": 1}))
    rows = runtime.client[f"{api.org}-memorix-entity"]["things-snapshots"]
    request = {"find": "things", "where": {"locked": {"$eq": 1}}, "set": {"data.n": 2}, "maxRecords": 1}
    async with await runtime.client.start_session() as writing, writing.start_transaction():
        await rows.update_one({"data.locked": 1}, {"$set": {"data.n": 1}}, session=writing)
        async with asyncio.timeout(transactions._ABANDONED_SECONDS):
            assert (await api.post("/api/data/update", request | {"dryRun": True}))["counts"]["updated"] == 1
