import asyncio

import pytest

from memorix_data.storage.layout import database_name
from memorix_data.storage.writing import commit
from tests.service import Api, collections_holding, content_type, object_type, pack, record
from tests.services.search.asking import ask, store
from tests.services.vectors.storing import VECTORS, item, nearest, put, send

PACK = [
    pack(object_type("things", content_type(deletion="untracked"))),
    pack(object_type("hidden", content_type(deletion="logical")), agent="hider"),
    pack(object_type("guarded", content_type(writer="keeper")), agent="keeper"),
]


@pytest.fixture(scope="module")
async def things(module_api):
    await module_api.ensure(PACK)
    await store(module_api, a={}, b={})
    await put(module_api, a=[1, 0])
    return module_api


async def test_a_vector_is_created_updated_or_unchanged_and_its_row_stays_as_it_is(things):
    reply = await send(things, item("b", [1, 2]), item("b", [1.0, 2.0]), item("b", [2, 1]), model="other")
    assert [each["status"] for each in reply["results"]] == ["created", "unchanged", "updated"]
    assert (await things.read(record("b")))["revision"] == 1


@pytest.mark.parametrize(
    ("bad", "code", "at"),
    [
        (item("b", [0, 0.0]), "BAD_REQUEST", "/vector"),
        (item("b", [1e-60, 0]), "BAD_REQUEST", "/vector"),
        (item("b", []), "BAD_REQUEST", "/vector"),
        (item("b", [1, 2, 3]), "BAD_REQUEST", "/vector"),
        (item("b", [1] * 8193), "BAD_REQUEST", "/vector"),
        (item("b", [1, 1e39]), "BAD_REQUEST", "/vector/1"),
        (item("b", [1, 10**400]), "BAD_REQUEST", "/vector/1"),
        (item("b", [float("nan"), 1]), "BAD_REQUEST", "/vector/0"),
        (item("b", [1, float("inf")]), "BAD_REQUEST", "/vector/1"),
        (item("b", [True, 1]), "BAD_REQUEST", "/vector/0"),
        (item("b", ["1", 1]), "BAD_REQUEST", "/vector/0"),
        (item("b\0", [1, 1]), "BAD_REQUEST", "/recordId"),
        (item("b", [1, 1], expectedRevision=2), "REVISION_CONFLICT", ""),
        (item("absent", [1, 1]), "RECORD_NOT_FOUND", ""),
        (item("b", [1, 1], variant="x"), "RECORD_NOT_FOUND", ""),
        (item("b", [1, 1], "nothing/snapshots"), "ROUTE_UNKNOWN_OBJECT_TYPE", ""),
        (7, "BAD_REQUEST", ""),
    ],
)
async def test_a_bad_item_fails_alone_at_its_pointer(things, bad, code, at):
    good, failed = (await send(things, item("a", [1, 0]), bad))["results"]
    assert good["status"] == "unchanged"
    assert (failed["error"]["code"], failed["error"]["issues"][0]["path"]) == (code, f"/items/1{at}")
    assert await nearest(things, [1, 1]) == ["a"]


@pytest.mark.parametrize(
    ("body", "status", "at"),
    [
        ({"model": "a\0b", "items": []}, 400, "/model"),
        ({"model": "m" * 5000, "items": []}, 400, "/model"),
        ({"items": []}, 400, "/model"),
        ({"model": "m", "items": [{}] * 1001}, 413, "/items"),
    ],
)
async def test_a_bad_request_is_refused_whole(things, body, status, at):
    error = await things.refused("PUT", VECTORS, body)
    assert (error["status"], error["issues"][0]["path"]) == (status, at)


@pytest.mark.parametrize(
    ("vector", "at", "says"),
    [
        ({"near": [0, 0], "model": "m"}, "/vector/near", "no direction"),
        ({"near": [1, 2, 3], "model": "m"}, "/vector/near", "have 2 dimensions, and this has 3"),
        ({"near": [1, -1e300], "model": "m"}, "/vector/near/1", "too large"),
        ({"near": [1, float("nan")], "model": "m"}, "/vector/near/1", "finite"),
        ({"near": [1, 0], "model": "nope"}, "/vector/model", "'m'"),
        ({"near": [1, 0], "model": "a\0b"}, "/vector/model", "unknown model"),
    ],
)
async def test_a_bad_clause_is_refused_at_its_pointer(things, vector, at, says):
    error = await things.refused("POST", "/v1/query", {"find": "things", "vector": vector})
    assert (error["code"], error["issues"][0]["path"]) == ("QUERY_INVALID", at)
    assert says in error["message"]


async def test_text_says_what_to_install_or_enable(things, runtime, monkeypatch):
    query = {"find": "things", "vector": {"text": "a", "model": "m"}}
    for installed, advice in ((False, ".[embeddings]"), (True, "MEMORIX_EMBEDDING_MODELS")):
        monkeypatch.setattr(runtime.models, "installed", installed)
        error = await things.refused("POST", "/v1/query", query)
        assert error["code"] == "EMBEDDINGS_UNAVAILABLE" and advice in error["message"]


async def test_only_the_writer_stores_vectors_and_the_only_model_needs_no_name(things):
    keeper, query = things.acting("keeper"), {"find": "guarded", "vector": {"near": [1]}}
    await store(keeper, "guarded/snapshots", a={})
    refused = await send(things, item("a", [1], "guarded/snapshots"))
    assert refused["results"][0]["error"]["code"] == "WRITER_NOT_OWNER"
    assert "have no vectors" in (await things.refused("POST", "/v1/query", query))["message"]
    await put(keeper, "guarded/snapshots", a=[3e38])
    assert (await ask(things, **query))["records"][0]["score"] == 1
    await put(keeper, "guarded/snapshots", "second", a=[1])
    assert "'m', 'second'" in (await things.refused("POST", "/v1/query", query))["message"]


async def test_the_next_query_sees_what_another_worker_did(workers, org, mongo):
    one, other = (Api(each, org) for each in workers)
    await one.ensure(PACK)
    for find in ("things", "hidden"):
        route = f"{find}/snapshots"
        await store(one, route, gone={}, b={}, c={})
        await put(one, route, gone=[1, 0], b=[1, 1])
        assert await nearest(other, [1, 0], find) == ["gone", "b"]
        await put(one, route, b=[1, 9], c=[1, 2])
        assert await nearest(other, [1, 0], find, k=2) == ["gone", "c"]
        await one.delete(record("gone", route=route))
        assert await nearest(other, [1, 0], find, k=1) == ["c"]
        assert (await send(one, item("gone", [1, 0], route)))["counts"]["failed"] == 1
    await one.restore(record("gone", route="hidden/snapshots"))
    assert await nearest(other, [1, 0], "hidden", k=1) == ["gone"]
    await one.delete(record("gone", route="hidden/snapshots"), purge=True)
    assert "vectors" not in collections_holding(mongo, org, "s/k/gone")
    for find in ("things", "hidden"):
        await store(one, f"{find}/snapshots", gone={})
        assert await nearest(other, [1, 0], find) == ["c", "b"]
        await put(one, f"{find}/snapshots", gone=[2, 0])
        assert await nearest(other, [1, 0], find, k=1) == ["gone"]


async def test_workers_that_store_at_once_lose_nothing_from_a_warm_cache(workers, org):
    apis = [Api(each, org) for each in workers]
    await apis[0].ensure(pack())
    await store(apis[0], **{str(n): {} for n in range(40)})

    async def store_and_find(n):
        await put(apis[n % 2], **{str(n): [1, n / 50]})
        assert await nearest(apis[1 - n % 2], [1, n / 50], k=1) == [str(n)]

    for start in range(0, 40, 20):
        await asyncio.gather(*map(store_and_find, range(start, start + 20)))


async def test_a_vector_does_not_outlive_an_erase_that_commits_first(api, workers, mongo, monkeypatch):
    await api.ensure(PACK)
    await store(api, a={})
    load_state, erased = commit.load_state, []

    async def then_erase(*arguments):
        state = await load_state(*arguments)
        if not erased:
            erased.append(await Api(workers[0], api.org).delete(record("a")))
        return state

    monkeypatch.setattr(commit, "load_state", then_erase)
    reply = await send(api, item("a", [1]))
    assert reply["results"][0]["error"]["code"] == "RECORD_NOT_FOUND"
    assert mongo[database_name(api.org, "entity")].vectors.count_documents({}) == 0


async def test_an_import_under_the_same_name_is_not_answered_from_the_old_cache(api):
    await api.ensure(pack())
    await store(api, **{str(n): {} for n in range(20)})
    await put(api, **{str(n): [1, n] for n in range(20)})
    exported = (await api.send("GET", f"/api/orgs/{api.org}/export")).content
    await put(api, **{"0": [-1, 0]})
    assert await nearest(api, [1, 0], k=1) == ["1"]
    await api.ok("DELETE", f"/api/orgs/{api.org}", confirm=api.org)
    await api.post(f"/api/orgs/{api.org}/import", exported)
    assert await nearest(api, [1, 0], k=1) == ["0"]


async def test_a_cache_that_has_been_quiet_still_notices_a_new_vector_and_an_erased_one(api):
    await api.ensure(pack())
    await store(api, a={}, b={})
    await put(api, a=[1, 1])
    assert [await nearest(api, [1, 0]) for _ in range(3)] == [["a"]] * 3
    await put(api, b=[1, 0])
    assert [await nearest(api, [1, 0]) for _ in range(3)] == [["b", "a"]] * 3
    await api.delete(record("b"))
    await store(api, b={})
    assert await nearest(api, [1, 0]) == ["a"]
