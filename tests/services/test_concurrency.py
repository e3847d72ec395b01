"""Races between two worker processes."""

import asyncio
import itertools

import pytest

from memorix_data.storage.writing import transactions
from tests.service import CONTENT, Api, address, content_type, object_type, pack, record


@pytest.fixture
async def both(workers, org):
    one, other = (Api(client, org) for client in workers)
    await one.ensure(pack())
    return one, other


async def test_twenty_first_writes_make_one_record_with_twenty_revisions(both):
    replies = await asyncio.gather(*(both[n % 2].write(record("hot", {"n": n})) for n in range(20)))
    assert sorted(each["record"]["revision"] for each in replies) == list(range(1, 21))
    assert [each["status"] for each in replies].count("created") == 1
    acknowledged = {each["record"]["revision"]: each["record"]["data"] for each in replies}
    assert {
        each["revision"]: each["record"]["data"] for each in await both[0].history(record("hot"))
    } == acknowledged


async def test_one_of_two_writes_that_expect_a_revision_wins(both):
    for name in range(10):
        await both[0].write(record(name))
        writes = (
            api.send("POST", CONTENT, record(name, {"by": n}, expectedRevision=1))
            for n, api in enumerate(both)
        )
        assert sorted(each.status_code for each in await asyncio.gather(*writes)) == [200, 409]


async def test_concurrent_patches_of_different_fields_all_survive(both):
    await both[0].write(record("shared"))
    await asyncio.gather(*(both[n % 2].patch(record("shared"), set={f"data.f{n}": n}) for n in range(50)))
    assert (await both[1].read(record("shared")))["data"] == {f"f{n}": n for n in range(50)}


async def test_a_tracked_delete_racing_a_write_matches_one_serial_order(both):
    one, other = both
    for name in range(15):
        await one.write(record(name))
        deleted, written = await asyncio.gather(one.delete(record(name)), other.write(record(name, {"n": 2})))
        row = await one.read(record(name))
        [entry] = await one.pages("/api/data/deletions", **address(record(name)))
        seen = (written["status"], written["record"]["revision"], entry["revision"], row and row["revision"])
        assert seen in (("updated", 2, 3, None), ("created", 3, 2, 3))
        assert deleted["revision"] == entry["revision"]
        assert len(await one.history(record(name))) == (1 if row else 0)


async def test_a_pack_change_holds_on_every_worker_at_once(both):
    one, other = both
    await other.write(record("a"))
    await one.ensure(
        pack(object_type("things", content_type(schema={"": {"required": ["x"]}}), content_type("raw")))
    )
    assert (await other.refused("POST", CONTENT, record("b")))["code"] == "CONTENT_INVALID"
    assert await other.read(record("a", route="things/raw")) is None
    await one.ensure(pack(object_type("things", content_type("raw"))))
    assert (await other.refused("GET", f"{CONTENT}/one", **address(record("a"))))["status"] == 400


async def test_no_write_commits_under_the_old_pack_once_ensure_has_answered(both, mongo):
    names, rows = itertools.count(), mongo[f"{both[0].org}-memorix-entity"]["things-snapshots"]

    async def write_until_refused(api):
        created = 0
        while (counts := (await api.batch([record(next(names)) for _ in range(20)]))["counts"])["created"]:
            created += counts["created"]
        return created

    writers = asyncio.gather(*(write_until_refused(both[n % 2]) for n in range(6)))
    while not rows.count_documents({}):
        await asyncio.sleep(0.01)
    await both[0].ensure(pack(object_type("things", content_type(schema={"": {"required": ["x"]}}))))
    stored = rows.count_documents({})
    assert sum(await writers) == stored == rows.count_documents({})


async def test_a_feed_reader_that_keeps_restarting_sees_every_change_once(both):
    cursor = (await both[0].get("/api/data/changes"))["nextCursor"]

    async def write(api, worker):
        return [(await api.write(record(n % 5, {"by": worker, "n": n})))["record"] for n in range(20)]

    writing = asyncio.gather(*(write(both[n % 2], n) for n in range(4)))
    seen = []
    for api in itertools.cycle(both):
        finished = writing.done()
        page = await api.get("/api/data/changes", cursor=cursor, limit=7, wait=0.2)
        seen += [(each["recordId"], each["revision"]) for each in page["items"]]
        cursor = page["nextCursor"]
        if finished and not page["items"]:
            break
    assert sorted(seen) == sorted(
        (each["recordId"], each["revision"]) for records in await writing for each in records
    )
    assert [revision for record_id, revision in seen if record_id == "s/k/0"] == list(range(1, 17))


async def test_a_transaction_that_a_dead_worker_left_open_is_aborted(api, runtime, monkeypatch):
    await api.ensure(pack())
    await api.write(record("held"))
    monkeypatch.setattr(transactions, "_ABANDONED_SECONDS", 1)
    async with await runtime.client.start_session() as abandoned:
        abandoned.start_transaction()
        await runtime.client[f"{api.org}-memorix-entity"]["things-snapshots"].delete_many(
            {}, session=abandoned
        )
        assert (await api.write(record("held", {"n": 2})))["record"]["revision"] == 2


async def test_large_batches_that_flush_side_by_side_lose_nothing_on_a_shared_record(api):
    await api.ensure(pack())

    def batch(number):
        shared = [record("shared", {"batch": number})] if number % 3 == 0 else []
        return api.batch([*(record(f"{number}-{n}") for n in range(600)), *shared])

    replies = await asyncio.gather(*map(batch, range(7)))
    assert sum(each["counts"]["created"] for each in replies) == 7 * 600 + 1
    assert sorted(each["record"]["data"]["batch"] for each in await api.history(record("shared"))) == [
        0,
        3,
        6,
    ]


async def test_a_process_keeps_to_the_fences_under_which_it_has_committed(api, mongo):
    await api.ensure(pack(object_type()))
    for number in range(40):
        await api.write(record(str(number)))
    flushes = [each.get("flushes", 0) for each in mongo[f"{api.org}-memorix-operational"]["fences"].find()]
    assert sum(flushes) == 40
    assert max(flushes) > 20  # a draw for each flush would give each fence about five
