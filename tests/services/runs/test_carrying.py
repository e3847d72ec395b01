"""The runner: each record once, whatever happens between its steps."""

import asyncio

import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.runtime import Duties
from memorix_data.services.runs import Carrier
from memorix_data.storage import runs
from memorix_data.storage.layout import Tenant
from tests.service import CONTENT, Api, content_type, object_type, pack, record
from tests.services.runs.running import TIMES_100, UPDATE, Some, counted, ended, undo

MANY = {f"{n:03d}": n + 1 for n in range(250)}


@pytest.fixture
def carry(runtime, monkeypatch):
    """Starts an update, and carries it on here. `around` is given each step's number, and what sends it."""
    insert = runs.insert
    [carrier] = [each for each in runtime.duties[Duties.WRITING] if isinstance(each, Carrier)]

    async def hidden(tenant, run, session=None):
        """The workers look for `carried: true`."""
        await insert(tenant, run | {"carried": "here"} if run["kind"] == "update" else run, session)

    async def carry(api, request, around, workers=1):
        numbers = iter(range(10**6))

        class Intercepting:
            def submit(self, *arguments, **options):
                return around(next(numbers), lambda: runtime.writer.submit(*arguments, **options))

        monkeypatch.setattr(runs, "insert", hidden)
        started = await api.post(UPDATE, request)
        own = Carrier(runtime.client, carrier.catalogs, Intercepting(), carrier.kinds)
        while (run := await api.get(f"/api/runs/{started['runId']}"))["state"] == "running":
            await asyncio.gather(
                *(own.carry(Tenant(runtime.client, api.org), run["runId"]) for _ in range(workers))
            )
        return run

    monkeypatch.setattr("memorix_data.services.runs.updating.RUN_STEP", 100)
    monkeypatch.setattr("memorix_data.services.runs.carrier._RETRY_SECONDS", 0)
    return carry


@pytest.fixture
async def many(some):
    await some.write(MANY)
    return some


async def test_steps_that_commit_unheard_or_on_two_workers_at_once_change_each_record_once(many, carry):
    async def around(number, send):
        await send()
        if number in (1, 4):
            raise MemorixError(Code.STORAGE_UNAVAILABLE, "The answer was lost.")

    run = await carry(many.api, many.request(map=TIMES_100), around, workers=2)
    assert (run["state"], counted(run)) == ("done", {"updated": 250})
    assert await many.present() == {key: n * 100 for key, n in MANY.items()}


async def test_what_stopped_matching_or_was_created_meanwhile_is_left_alone(many, carry, workers):
    other = Some(Api(workers[1], many.api.org), prefix=many.prefix)

    async def around(number, send):
        if number == 0:
            await other.write({"000": -1, "001": 7, "new": 5})
            await other.api.delete(other.row("002"))
        await send()

    run = await carry(many.api, many.request({"data.n": {"$gt": 0}}, map=TIMES_100), around)
    assert counted(run) == {"updated": 248, "unchanged": 2}
    found = await many.present()
    assert [found.get(key) for key in ("000", "001", "002", "003", "new")] == [-1, 700, None, 400, 5]


async def test_max_records_holds_when_more_come_to_match(some, carry):
    await some.write({"a": 1, "b": 0})

    async def around(number, send):
        await some.write({"b": 1})
        await send()
        if number == 0:
            raise MemorixError(Code.BUSY, "Again, from the start.")

    run = await carry(some.api, some.request({"data.n": {"$gt": 0}}, set={"data.n": 2}, maxRecords=1), around)
    assert (run["state"], run["error"]["code"]) == ("failed", "UPDATE_TOO_LARGE")
    assert await some.present() == {"a": 2, "b": 1}


async def test_a_cancelled_update_stops_between_commits_and_can_be_undone(many, carry):
    first = asyncio.Event()

    async def around(number, send):
        if number:
            await first.wait()
            error = await many.api.refused("POST", CONTENT, many.row("x") | {"runId": many.prefix})
            assert error["code"] == "RUN_EXISTS"
            await many.api.ok("POST", f"/api/runs/{many.prefix}/cancel")
        await send()
        first.set()

    run = await carry(many.api, many.request(map=TIMES_100, runId=many.prefix), around)
    assert (run["state"], counted(run)) == ("cancelled", {"updated": 100})
    assert sum(n != MANY[key] for key, n in (await many.present()).items()) == 100
    await undo(many.api, many.prefix)
    assert await many.present() == MANY


async def test_a_run_deletes_nothing_for_good_when_the_policy_changes_under_it(api, carry):
    await api.ensure(pack(object_type("things", content_type(deletion="logical"))))
    await api.write(record("a"))

    async def around(_, send):
        await api.ensure(pack(object_type("things", content_type(deletion="untracked"))))
        await send()

    run = await carry(api, {"find": "things", "delete": True, "maxRecords": 1}, around)
    assert [each["error"]["code"] for each in run["failures"]] == ["IRREVERSIBLE"]
    assert await api.read(record("a"))


async def test_an_update_follows_a_join_and_reaches_every_variant(api):
    rated = content_type("analysis", "logical", discriminator={"path": "data.kind"})
    await api.ensure(pack(object_type("things", content_type(deletion="logical"), rated)))
    analyses = [record(name, {"kind": kind, "n": 1}, "things/analysis") for name in "ab" for kind in "xy"]
    await api.batch([record("a", {"open": True}), record("b", {"open": False}), *analyses])
    where = {"$has": {"contentType": "snapshots", "where": {"data.open": {"$eq": True}}}}
    request = {"find": "things/analysis", "where": where, "map": TIMES_100, "maxRecords": 2}
    assert (await ended(api, await api.post(UPDATE, request)))["state"] == "done"
    stored = await api.pages(CONTENT, objectType="things", contentType="analysis")
    assert [each["data"]["n"] for each in stored] == [100, 100, 1, 1]
