"""The indexes are caches: whatever happens to the records, every worker finds what a new one would."""

import asyncio
import threading
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memorix_api.app import create_app
from memorix_data.format import times
from memorix_data.services.keywords import index, indexes
from memorix_data.settings import Settings
from memorix_data.storage import changes
from memorix_data.storage.layout import Tenant, database_name
from memorix_data.storage.writing.org_locks import OrgLock
from tests.service import CONTENT, Api, address, content_type, object_type, pack, record
from tests.services.keywords.searching import answer, found, logical, names

WORDS = ("ant", "bee", "cow")
ERASED = object_type("erased", content_type("drafts", deletion="untracked"))
ROUTES = ("kept/snapshots", "erased/drafts")


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(pack(logical("things"), logical("kept"), ERASED))
    return module_api


@pytest.fixture(scope="module")
def worker(mongo_url, api):
    """Starts another worker in this process, which has no index yet."""

    @asynccontextmanager
    async def start(**more):
        app = create_app(Settings(mongo_url=mongo_url, log_level="error", **more))
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http,
        ):
            yield replace(api, http=http), app.state.runtime

    return start


def searching(text, **query):
    return "POST", "/v1/query", {"search": {"text": text}, **query}


STEPS = st.tuples(
    st.sampled_from(["write", "write", "write", "delete", "purge", "restore", "search", "restart"]),
    st.sampled_from([0, 1]),
    st.sampled_from(ROUTES),
    st.sampled_from(["a", "b"]),
    st.sets(st.sampled_from(WORDS), min_size=1),
)


async def test_after_any_writes_deletes_and_restarts_two_workers_match_what_a_fresh_index_does(
    api, runtime, worker
):
    async def matches(asked):
        replies = {word: await answer(asked, word) for word in WORDS}
        return {
            (word, each["objectType"], each["recordId"])
            for word in WORDS
            for each in replies[word]["records"]
        }

    async def stored():
        replies = [await api.post("/v1/query", {"find": name}) for name in ("kept", "erased")]
        records = [each for reply in replies for each in reply["records"]]
        return {
            (word, each["objectType"], each["recordId"]) for each in records for word in each["data"]["words"]
        }

    async def play(steps):
        for action, which, route, key, words in steps:
            asked, its_runtime = pair[which]
            written = record(key, {"words": sorted(words)}, route)
            if action == "write":
                await asked.write(written)
            elif action == "restore":
                await asked.send("POST", f"{CONTENT}/restore", address(written))
            elif action == "restart":
                await its_runtime.indexes.close()
            elif action == "search":
                assert await matches(asked) == await stored()
            else:
                await asked.send("DELETE", CONTENT, **address(written), purge=action == "purge")
        await fresh_runtime.indexes.close()
        assert (
            await matches(pair[0][0]) == await matches(pair[1][0]) == await matches(fresh) == await stored()
        )
        seen.update(await stored())

    @settings(max_examples=8)
    @given(st.lists(STEPS, min_size=6, max_size=12))
    def check(steps):
        asyncio.run_coroutine_threadsafe(play(steps), loop).result()

    loop, seen = asyncio.get_running_loop(), set()
    async with worker() as other, worker() as (fresh, fresh_runtime):
        pair = (api, runtime), other
        await asyncio.to_thread(check)
    assert len(seen) > 6


async def test_the_last_change_is_told_even_if_the_oplog_has_gone_on(api, runtime):
    tenant = Tenant(runtime.client, api.org)
    before = await changes.mark(tenant)
    await api.write(record("last"))
    after = await changes.mark(tenant)
    await runtime.check_ready()
    changed = await changes.rows_changed(tenant, before, after)
    assert (list(changed.keys.values()), changed.reached) == ([{"s/k/last\0"}], after)


async def test_words_that_are_gone_take_no_place_in_the_limit(api):
    best, other = record("best", {"text": "otter otter"}), record("other", {"text": "an otter and much else"})
    await api.batch([best, other])
    assert await found(api, "otter", limit=1) == ["best"]
    await api.delete(best)
    assert await found(api, "otter", limit=1) == ["other"]


async def test_the_past_has_its_own_records_and_warns_once_their_text_has_changed(api):
    def owl(name, text, n=1):
        return record(name, {"text": text, "n": n, "kind": "bird"})

    await api.batch([owl("same", "owl"), owl("gone", "owl"), owl("reworded", "owl")])
    pinned = (await api.post("/v1/snapshot", {"find": "things"}))["atTxTime"]
    then = {"atTxTime": pinned, "where": {"n": {"$eq": 1}}}
    await api.batch([owl("same", "owl", 2), owl("later", "owl")])
    await api.delete(owl("gone", ""))
    reply = await answer(api, "owl", count=True, **then)
    assert (set(names(reply)), reply["total"], reply["warnings"]) == ({"same", "gone", "reworded"}, 3, [])
    assert set(await found(api, "owl")) == {"same", "reworded", "later"}

    await api.write(owl("reworded", "hawk"))
    reply = await answer(api, "owl", **then)
    assert set(names(reply)) == {"same", "gone"}
    assert [each["code"] for each in reply["warnings"]] == ["RANKED_BY_PRESENT"]
    [reworded] = (await answer(api, "hawk", **then))["records"]
    assert reworded["data"]["text"] == "owl" and "hawk" not in str(reworded)

    await api.delete(owl("gone", ""), purge=True)
    assert await found(api, "owl", atValidTime=times.now()) == ["later", "same"]


async def test_a_slow_build_holds_up_nothing_but_its_own_searches(api, worker, monkeypatch):
    released, commit = threading.Event(), index.WordIndex.commit
    monkeypatch.setattr(index.WordIndex, "commit", lambda self: released.wait(60) and commit(self))
    monkeypatch.setattr(indexes, "PATIENCE_SECONDS", 0.3)
    async with worker() as (new, _):
        try:
            response = await new.send(*searching("lynx", find="things"))
            assert (response.status_code, response.json()["code"]) == (503, "INDEX_NOT_READY")
            assert response.headers["retry-after"] == "1"
            await new.write(record("meanwhile", {"text": "lynx"}))
            assert await new.read(record("meanwhile"))
        finally:
            released.set()
        assert await found(new, "lynx", find="things") == ["meanwhile"]


async def test_indexes_stay_within_the_setting(api, worker):
    text = "yak " * 150_000
    await api.batch([record("big", {"text": text, "words": []}, route) for route in ROUTES])
    async with worker(keyword_cache_mib=1) as (small, its_runtime):
        for name in ("kept", "erased", "kept"):
            assert await found(small, "yak", find=name, select=["recordId"]) == ["big"]
            assert 600_000 < its_runtime.indexes.size <= 2**20
        error = await small.refused(*searching("yak"))
        assert error["code"] == "QUERY_TOO_EXPENSIVE" and "MEMORIX_KEYWORD_CACHE_MIB" in error["message"]


async def test_an_index_follows_its_org_and_no_other(api, http, new_org, mongo, runtime, monkeypatch):
    one = Api(http, new_org())
    assert await found(one, "emu") == []
    await one.ensure(pack())
    await one.batch([record("a", {"x": "emu gnu", "y": "ibis"}), record("b", {"x": "emu"})])
    before = await answer(one, "emu gnu")
    await api.batch([record(f"g{n}", {"text": "gnu"}) for n in range(50)])
    assert len(await found(api, "gnu")) == 50 and await answer(one, "emu gnu") == before

    export = (await one.send("GET", f"/api/orgs/{one.org}/export")).content
    await one.write(record("c", {"x": "emu"}))
    await one.delete(record("b"))
    assert set(await found(one, "emu")) == {"a", "c"}
    drop = OrgLock.clear

    async def dropping(lock):
        """The index's upkeep may look at any point of a removal."""
        await runtime.indexes.searchers(one.org, [])
        await drop(lock)
        await runtime.indexes.searchers(one.org, [])

    monkeypatch.setattr(OrgLock, "clear", dropping)
    await one.ok("DELETE", f"/api/orgs/{one.org}", confirm=one.org)
    await one.post(f"/api/orgs/{one.org}/import", export)
    assert await answer(one, "emu gnu") == before

    entry = {"id": "s", "objectType": "things", "contentType": "snapshots", "paths": ["data.x"]}
    narrowed = pack(extensions={"search": [entry, {"id": "foreign", "language": 47}]})
    warnings = (await one.ensure(narrowed))["warnings"]
    assert {each["path"].split("/")[3] for each in warnings if each["code"] == "META-NOT-RUN"} == {"1"}
    assert await found(one, "ibis") == []

    # As a release that did not know the key would have stored the pack.
    mongo[database_name(one.org, "operational")]["packs"].update_many({}, {"$unset": {"edition": 1}})
    await one.ensure(pack(object_type("others"), agent="other"))
    assert await found(one, "ibis") == ["a"]
