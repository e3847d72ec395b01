"""Every way of ranking gives what brute force gives."""

import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memorix_data.scope import EVERY_GRANT, Scope
from memorix_data.services.vectors import ranking
from memorix_data.services.vectors.matrices import Matrices
from memorix_data.services.vectors.matrix import Matrix
from memorix_data.storage import vectors as storage
from memorix_data.storage.queries.read import Read
from tests.service import content_type, object_type, pack, record
from tests.services.search.asking import (
    abstract,
    ask,
    copying,
    field,
    link,
    names,
    pages_of,
    relationship,
    store,
)
from tests.services.vectors.storing import item, nearest, put, scored, send

SIZE, DIMENSIONS = 900, 6
OWNERS = ("others", "things")
ROOMY, TIGHT = 2**20, 130_000
PACK = pack(
    object_type("others", content_type(deletion="logical")),
    object_type("things", content_type(deletion="logical"), fields=[field("n", "number")]),
    abstractTypes=[
        abstract("Any", {"things": {"n": "data.n"}, "others": {"n": {"mappingId": "copy"}}}, n="number")
    ],
    mappings=[copying("copy", "Any", "others", n="data.n")],
    relationshipDefinitions=[relationship("LIKES", "Any", "Any")],
)


@pytest.fixture(scope="module")
async def live(module_api):
    """The vector of each live record that has one. Small integers make many ties."""
    await module_api.ensure(PACK)
    vectors = np.random.default_rng(0).integers(-2, 3, (SIZE, DIMENSIONS))
    vectors[:, 0] = abs(vectors[:, 0]) + 1
    vectors[100:300:3] = vectors[100]
    routes = [f"{OWNERS[n % 2]}/snapshots" for n in range(SIZE)]
    records = [record(f"{n:03}", {"n": n}, routes[n]) for n in range(SIZE)]
    await module_api.batch(records)
    await send(module_api, *(item(f"{n:03}", vectors[n].tolist(), routes[n]) for n in range(SIZE) if n % 11))
    await nearest(module_api, [1] * DIMENSIONS, "Any")
    addresses = (
        {key: each[key] for key in ("objectType", "contentType", "recordId")} for each in records[::7]
    )
    await module_api.batch([each | {"op": "delete", "purge": n % 3 == 0} for n, each in enumerate(addresses)])
    return {n: vectors[n] for n in range(SIZE) if n % 11 and n % 7}


def warned(reply):
    return [(each["code"], each["path"]) for each in reply["warnings"]]


def brute_force(live, find, near, below, least, k):
    scores = {
        n: round(max(vector @ near / np.linalg.norm(vector) / np.linalg.norm(near), 0), 12)
        for n, vector in live.items()
        if n < below and find in ("Any", OWNERS[n % 2])
    }
    order = sorted((n for n in scores if scores[n] >= least), key=lambda n: (-scores[n], n % 2, n))
    return [(f"{n:03}", pytest.approx(scores[n], abs=1e-11)) for n in order[:k]]


@pytest.mark.parametrize(("budget", "widest"), [(ROOMY, 4096), (ROOMY, 16), (TIGHT, 4096), (0, 4096)])
async def test_filtered_results_equal_brute_force(module_api, runtime, live, monkeypatch, budget, widest):
    if budget != ROOMY:  # otherwise the cache is the one that was warmed before the deletes
        monkeypatch.setattr(runtime.vectors, "matrices", Matrices(budget))
    monkeypatch.setattr(ranking, "_WIDEST", widest)
    loop = asyncio.get_running_loop()
    axis = st.lists(st.integers(-3, 3), min_size=DIMENSIONS, max_size=DIMENSIONS).filter(any)

    @settings(max_examples=25)
    @given(
        st.sampled_from(["Any", *OWNERS]),
        axis | st.sampled_from([live[100].tolist(), [-1, 0, 0, 0, 0, 0]]),
        st.sampled_from([SIZE, SIZE, 600, 90, 5]),
        st.sampled_from([0, 0, 0.5, 1]),
        st.sampled_from([1, 7, 40, 1000]),
        st.sampled_from([1, 1, 3]),
    )
    def check(find, near, below, least, k, parts):
        vector = {"near": near, "model": "m", "k": k, "minScore": least}
        where = {"n": {"$lt": below}} if below < SIZE else None
        asking = pages_of(module_api, find, vector=vector, where=where, limit=-(-k // parts), select=["n"])
        pages = asyncio.run_coroutine_threadsafe(asking, loop).result()
        found = scored([each for page in pages for each in page["records"]])
        assert found == brute_force(live, find, np.array(near), below, least, k)
        assert budget == ROOMY or runtime.vectors.matrices.size <= budget

    await asyncio.to_thread(check)
    assert bool(runtime.vectors.matrices.size) == bool(budget)


async def test_an_unfiltered_query_reads_little_more_than_k_rows(module_api, live, monkeypatch):
    batches, delivered = Read.batches, []

    async def counted(*arguments):
        async for batch in batches(*arguments):
            delivered.extend(batch)
            yield batch

    monkeypatch.setattr(Read, "batches", counted)
    assert len(await nearest(module_api, [0.3, 1.1, -0.7, 0.2, 0.9, -0.4], k=5)) == 5
    assert 5 <= len(delivered) < 50


async def test_leaders_too_large_to_read_at_once_give_the_same_answer(module_api, live, monkeypatch):
    monkeypatch.setattr(ranking, "PAGE_BYTES", 2000)
    near = [3, 1, 0, -2, 1, 1]
    reply = await ask(module_api, vector={"near": near, "k": 20})
    assert scored(reply["records"]) == brute_force(live, "things", np.array(near), SIZE, 0, 20)


async def test_related_records_are_scored_and_the_trace_and_total_describe_the_filter(api):
    await api.ensure(PACK)
    await store(api, a={"n": 1}, b={"n": 2})
    await store(api, "others/snapshots", c={}, d={})
    await put(api, a=[1, 0], b=[-1, 0])
    await put(api, "others/snapshots", c=[3, 4])
    await link(api, "LIKES", "ab", "ac", "ad")
    reply = await ask(api, vector={"near": [2, 0], "k": 1}, expand=["LIKES"], count=True, trace=True)
    assert scored(reply["records"]) == [("a", 1)]
    assert scored(reply["related"][0]["records"]) == [("c", 0.6), ("d", 0), ("b", 0)]
    assert (reply["total"], reply["stats"]["rowsReturned"]) == (2, 1)


async def test_each_variant_has_its_own_vector(api):
    varied = content_type("analysis", discriminator={"path": "data.kind"})
    await api.ensure(pack(object_type("things", varied)))
    await api.batch([record("a", {"kind": kind}, "things/analysis") for kind in "xyz"])
    await send(api, *(item("a", [1, n], "things/analysis", variant=kind) for n, kind in enumerate("yx")))
    reply = await ask(api, vector={"near": [1, 0]})
    assert [each["data"]["kind"] for each in reply["records"]] == ["y", "x"]


async def test_a_snapshot_keeps_its_answer_or_says_that_it_cannot(api):
    await api.ensure(PACK)
    await store(api, a={}, b={}, c={})
    await put(api, a=[1, 1], b=[1, 2])
    query = {"find": "things", "vector": {"near": [1, 0], "k": 5}, "limit": 1}
    first = await api.post("/v1/snapshot", query)
    await put(api, c=[1, 1.5])
    await api.delete(record("b"))
    second = await api.post("/v1/snapshot", query | {"cursor": first["nextCursor"]})
    assert [name for page in (first, second) for name, _ in scored(page["records"])] == ["a", "b"]
    assert await nearest(api, [1, 0]) == ["a", "c"]
    await put(api, a=[1, 3])
    error = await api.refused("POST", "/v1/snapshot", query | {"atTxTime": first["atTxTime"]})
    assert (error["code"], error["issues"][0]["path"]) == ("QUERY_INVALID", "/atTxTime")
    reply = await api.post("/v1/query", query | {"atTxTime": first["atTxTime"], "limit": 5})
    assert (names(reply["records"]), warned(reply)) == (["b", "a"], [("RANKED_BY_PRESENT", "/atTxTime")])


async def test_a_past_state_is_ranked_by_a_later_vector_only_under_a_warning(api):
    await api.ensure(PACK)
    for n, year in enumerate((2020, 2022)):
        await api.write(record("a", {"n": n}, _system={"observedAt": f"{year}-01-01T00:00:00Z"}))
        if n == 0:
            await put(api, a=[1, 0])
    then = {"atValidTime": "2021-01-01T00:00:00Z", "where": {"n": {"$eq": 0}}}
    reply = await ask(api, vector={"near": [1, 0]}, **then)
    assert (scored(reply["records"]), reply["warnings"]) == ([("a", 1)], [])
    await put(api, a=[0, 1])
    query = {"find": "things", "vector": {"near": [0, 1]}, **then}
    reply = await api.post("/v1/query", query)
    assert (scored(reply["records"]), reply["records"][0]["data"]) == ([("a", 1)], {"n": 0})
    assert warned(reply) == [("RANKED_BY_PRESENT", "/atValidTime")]
    assert (await api.refused("POST", "/v1/snapshot", query))["issues"][0]["path"] == "/atValidTime"


async def test_only_a_set_that_does_not_fit_is_approximate_and_exact_forbids_it(api, runtime, monkeypatch):
    """The vectors crowd so closely that a byte a number cannot tell them apart."""
    random = np.random.default_rng(0)
    vectors = (random.standard_normal(64) + 0.01 * random.standard_normal((300, 64))).astype(np.float32)
    await api.ensure(PACK)
    await api.batch([record(f"{n:03}", {"n": n}) for n in range(300)])
    await send(api, *(item(f"{n:03}", each.tolist()) for n, each in enumerate(vectors)))
    live, near = dict(enumerate(vectors.astype(float))), vectors[0] + random.standard_normal(64, np.float32)
    expected = brute_force(live, "Any", near.astype(float), 300, 0, 300)
    for budget, exact, approximate in ((ROOMY, False, None), (50_000, False, True), (50_000, True, None)):
        monkeypatch.setattr(runtime.vectors, "matrices", Matrices(budget))
        for _ in range(3):  # cold, warm, and by the way that skips the head
            reply = await ask(api, vector={"near": near.tolist(), "k": 10, "exact": exact})
            assert reply.get("approximate") is approximate
            assert len(found := scored(reply["records"])) == 10 and all(each in expected for each in found)
            assert approximate or found == expected[:10]
        assert 0 < runtime.vectors.matrices.size <= budget


async def test_a_load_whose_request_ended_is_carried_on(module_api, runtime, live, monkeypatch):
    monkeypatch.setattr(runtime.vectors, "matrices", Matrices(ROOMY))
    monkeypatch.setattr(storage, "_STEP_BYTES", 50_000)
    put_now, taken, near = Matrix.put, [], [3, 1, 0, -2, 1, 1]

    async def interrupted(matrix, vectors):
        taken.extend(vectors)
        if len(taken) == 2 * len(vectors):
            del taken[-len(vectors) :]
            monkeypatch.setattr(Matrix, "put", lambda *given: taken.extend(given[1]) or put_now(*given))
            raise asyncio.CancelledError
        return await put_now(matrix, vectors)

    monkeypatch.setattr(Matrix, "put", interrupted)
    query = {"find": "things", "vector": {"near": near, "k": 20}}
    with pytest.raises(asyncio.CancelledError):
        await runtime.search.query(Scope(module_api.org, grants=EVERY_GRANT), query)
    reply = await module_api.post("/v1/query", query)
    assert scored(reply["records"]) == brute_force(live, "things", np.array(near), SIZE, 0, 20)
    assert len(taken) == len(set(taken)) > 300
