"""The change feed."""

import asyncio
import subprocess
import time

import pymongo
import pytest
from motor.motor_asyncio import AsyncIOMotorChangeStream

from memorix_data.errors import Code, MemorixError
from memorix_data.runtime import Runtime
from memorix_data.scope import EVERY_GRANT, Scope
from memorix_data.services import wakeups
from memorix_data.services.feeds import ChangesRequest
from memorix_data.settings import Settings
from memorix_data.storage import driver
from memorix_data.storage.embedded import find_mongod
from memorix_data.storage.embedded.folder import free_port
from tests.service import content_type, object_type, pack, record

CHANGES = "/api/data/changes"
PACK = pack(
    object_type("work-items", content_type("raw-data"), content_type(deletion="logical")),
    object_type("alerts", content_type("lines", "untracked"), category="event"),
)
RAW, SNAPSHOT, LINE = (
    record("a", route=each) for each in ("work-items/raw-data", "work-items/snapshots", "alerts/lines")
)


async def test_the_feed_starts_now_and_gives_every_change_without_its_body(api):
    await api.ensure(PACK)
    await api.write(RAW)
    start = await api.get(CHANGES)
    assert start["items"] == []
    await api.batch([RAW, RAW | {"data": {"n": 2}}, RAW | {"data": {"n": 3}}])
    for one in (SNAPSHOT, LINE):
        await api.write(one)
    for one in (RAW, SNAPSHOT, LINE):
        await api.delete(one)
    items = (await api.get(CHANGES, cursor=start["nextCursor"]))["items"]
    assert items[0] == {
        "action": "write",
        "objectType": "work-items",
        "contentType": "raw-data",
        "recordId": "s/k/a",
        "variant": "",
        "revision": 2,
    }
    assert [(each["action"], each["contentType"], each.get("revision")) for each in items[1:]] == [
        ("write", "raw-data", 3),
        ("write", "snapshots", 1),
        ("write", "lines", 1),
        ("delete", "raw-data", None),
        ("delete", "snapshots", 2),
        ("delete", "lines", None),
    ]
    assert len((await api.get(CHANGES, cursor=start["nextCursor"], objectType="alerts"))["items"]) == 2


async def test_a_waiting_reader_is_woken_by_a_change(api):
    await api.ensure(PACK)
    cursor = (await api.get(CHANGES))["nextCursor"]
    page, _ = await asyncio.gather(api.get(CHANGES, cursor=cursor, wait=30), api.write(LINE))
    assert [each["objectType"] for each in page["items"]] == ["alerts"]


async def test_waiting_requests_look_again_only_when_their_own_org_commits(
    api, runtime, new_org, monkeypatch
):
    monkeypatch.setattr(wakeups, "_FIRST_PAUSE_SECONDS", 3600)
    await api.ensure(PACK)
    other, looks = new_org(), {}

    def waiter(org):
        async def look():
            looks[org] = looks.get(org, 0) + 1
            return await api.read(LINE)

        return asyncio.create_task(waits.until(org, 3600, look))

    waits = wakeups.Wakeups(runtime.client)
    own, idle = waiter(api.org), waiter(other)
    async with asyncio.timeout(30):
        while looks.get(api.org, 0) < 2:  # once at the start, and once when the stream has opened
            await asyncio.sleep(0.01)
        await api.write(RAW)
        await api.write(LINE)
        assert (await own)["recordId"] == LINE["recordId"]
    assert looks[other] <= 2 and not idle.done()
    idle.cancel()
    await waits.close()


async def test_a_lost_wake_up_only_delays_a_change(api, monkeypatch):
    monkeypatch.setattr(wakeups.Wakeups, "_wake", lambda *_: None)
    await api.ensure(PACK)
    cursor = (await api.get(CHANGES))["nextCursor"]
    waiting = asyncio.create_task(api.get(CHANGES, cursor=cursor, wait=30))
    await asyncio.sleep(0.2)
    await api.write(LINE)
    assert [each["objectType"] for each in (await waiting)["items"]] == ["alerts"]


@pytest.fixture
def forgetful_mongo(tmp_path):
    """The URL of a replica set whose oplog holds one megabyte."""
    port = free_port()
    options = [
        "--replSet",
        "small",
        "--oplogSize",
        "1",
        "--syncdelay",
        "1",
        "--port",
        str(port),
        "--dbpath",
        tmp_path,
    ]
    with subprocess.Popen([find_mongod(Settings().mongod), *options], stdout=subprocess.DEVNULL) as process:
        try:
            url = f"mongodb://127.0.0.1:{port}/?directConnection=true"
            with pymongo.MongoClient(url) as client:
                client.admin.command("replSetInitiate")
                while not client.admin.command("hello")["isWritablePrimary"]:
                    time.sleep(0.1)
            yield url
        finally:
            process.kill()


async def test_a_cursor_past_the_oplog_has_expired(forgetful_mongo):
    async with Runtime.open(Settings(mongo_url=forgetful_mongo)) as runtime:
        request = ChangesRequest(
            cursor=(await runtime.feeds.changes(Scope(grants=EVERY_GRANT), ChangesRequest()))["nextCursor"]
        )
        with pytest.raises(MemorixError) as raised:
            for _ in range(600):
                await runtime.client.scratch.filler.insert_one({"text": "x" * 200_000})
                await runtime.feeds.changes(Scope(grants=EVERY_GRANT), request)
                await asyncio.sleep(0.1)
    assert raised.value.code is Code.CURSOR_EXPIRED


async def test_a_feed_that_starts_late_as_across_shards_is_waited_for(api, monkeypatch):
    await api.ensure(PACK)
    start = await api.get(CHANGES)
    await api.write(RAW)
    silences, try_next = [None] * 3, AsyncIOMotorChangeStream.try_next

    async def late(stream):
        await stream.__aenter__()
        return silences.pop() if silences else await try_next(stream)

    async def sharded(_):
        return driver.Deployment(sharded=True, has_bulk_write=True)

    monkeypatch.setattr(AsyncIOMotorChangeStream, "try_next", late)
    monkeypatch.setattr(driver, "describe", sharded)
    page = await api.get(CHANGES, cursor=start["nextCursor"])
    assert [each["revision"] for each in page["items"]] == [1]
