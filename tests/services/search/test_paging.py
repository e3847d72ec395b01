import random

import pytest

from memorix_data.services.search import reading
from memorix_data.storage.queries import read
from tests.service import CONTENT, Api, content_type, object_type, pack, record
from tests.services.search.asking import abstract, ask, copying, field, found, names, pages_of, store

MIB = 2**20


@pytest.fixture(scope="module")
async def api(module_api):
    notes = content_type("notes", "logical", discriminator={"path": "data.kind", "defaultValue": "plain"})
    view = {"id": "top", "abstractType": "Valued", "filter": {"v": {"$exists": True}}, "limit": 2}
    await module_api.ensure(
        pack(
            *(object_type(name, fields=[field("v")]) for name in ("things", "long", "moving")),
            object_type("large", category="knowledge"),
            object_type("cases", content_type(), notes),
            abstractTypes=[
                abstract(
                    "Valued", {"things": {"v": {"mappingId": "v"}, "w": "data.w"}}, v="unknown", w="unknown"
                )
            ],
            mappings=[copying("v", "Valued", "things", v="data.v")],
            views=[
                view | {"properties": ["v"], "sort": [{"path": "v", "order": "desc"}]},
                view | {"id": "broken", "filter": {"v": 7}},
            ],
        )
    )
    values = {"a": 7, "b": 7, "c": 7, "d": None, "f": "7"}
    await store(module_api, e={}, **{name: {"v": value, "w": value} for name, value in values.items()})
    return module_api


@pytest.mark.parametrize("path", ["v", "w"], ids=["indexed", "unindexed"])
@pytest.mark.parametrize(("order", "wanted"), [("asc", "abcfde"), ("desc", "fabcde")])
async def test_ties_null_and_mixed_types_each_appear_once(api, path, order, wanted):
    assert await found(api, sort=[{"path": path, "order": order}], limit=1) == list(wanted)


@pytest.mark.parametrize("order", ["asc", "desc"])
async def test_an_indexed_sort_reads_about_a_page_at_any_depth_and_survives_changes(api, order):
    route, query = "moving/snapshots", {"sort": [{"path": "v", "order": order}], "limit": 10, "trace": True}
    await store(api, route, **{f"{n:03}": {"v": n // 4 if n % 2 else 30} for n in range(240)})
    seen, cursor = [], None
    while True:
        page = await ask(api, "moving", **query, cursor=cursor)
        assert page["stats"]["rowsScanned"] <= 35
        seen += names(page["records"])
        if not (cursor := page["nextCursor"]):
            break
        await api.delete(page["records"][-1])
    assert sorted(seen) == [f"{n:03}" for n in range(240)]


@pytest.mark.parametrize("order", ["asc", "desc"])
async def test_a_huge_sort_value_does_not_make_a_huge_cursor(api, order):
    rng = random.Random(0)
    texts = {str(n): rng.randbytes(100_000).hex() for n in range(4)}
    await store(api, "long/snapshots", **{name: {"v": text} for name, text in texts.items()})
    pages = await pages_of(api, "long", sort=[{"path": "v", "order": order}], limit=1)
    assert [names(page["records"])[0] for page in pages] == sorted(
        texts, key=texts.get, reverse=order == "desc"
    )
    assert max(len(page["nextCursor"] or "") for page in pages) < 200


async def test_a_page_that_would_pass_32_mib_ends_early(api):
    tiny = {"source": "ai", "content": "x"}
    for n in range(9):
        await api.write(record(n, {"text": "x" * (4 * MIB - 2000)}, "large/snapshots", _markdown=tiny))
    response = await api.send("GET", CONTENT, objectType="large")
    first = response.json()
    rest = await api.get(CONTENT, objectType="large", cursor=first["nextCursor"])
    assert 24 * MIB < len(response.content) <= 32 * MIB
    assert names(first["items"] + rest["items"]) == list("012345678")
    assert len((await ask(api, "large", select=["concept.title"]))["records"]) == 9


@pytest.mark.parametrize(
    ("route", "change", "agents"),
    [
        ("/v1/query", {"limit": 3}, None),
        ("/v1/query", {"where": {"v": {"$eq": 7}}}, None),
        ("/v1/query", {}, "main"),
        ("/v1/query", {"cursor": ""}, None),
        ("/v1/snapshot", {}, None),
    ],
)
async def test_a_cursor_resumes_only_its_own_query(api, route, change, agents):
    query = {"find": "things", "limit": 2, "cursor": (await ask(api, limit=2))["nextCursor"]}
    error = await api.acting(agents=agents).refused("POST", route, query | change)
    assert (error["status"], error["code"], error["message"][:8]) == (400, "BAD_CURSOR", "/cursor:")


async def test_a_cursor_works_in_another_process(api, workers):
    cursor = (await ask(api, limit=2))["nextCursor"]
    assert names((await ask(Api(workers[0], api.org), limit=2, cursor=cursor))["records"]) == ["c", "d"]


async def test_the_list_filters_by_address_subject_and_state(api):
    about = {"subject": {"objectType": "things", "recordId": "s/k/a"}}
    rows = [("a", "plain"), ("a", "risk"), ("a!", "plain"), ("b", "risk"), ("c", "plain")]
    await api.batch(
        [record(name, {"kind": kind}, "cases/notes", **about if name == "b" else {}) for name, kind in rows]
    )
    await api.patch(record("a!", route="cases/notes"), set={"_system.state": "archived"})
    await api.delete(record("c", route="cases/notes"))

    async def listed(**params):
        items = await api.pages(CONTENT, objectType="cases", contentType="notes", limit=1, **params)
        return [(each["recordId"][4:], each["data"]["kind"]) for each in items]

    assert await listed() == rows[:4]
    assert await listed(recordId="s/k/a") == rows[:2]
    assert await listed(variant="risk") == [rows[1], rows[3]]
    assert await listed(variant="") == []
    assert await listed(**{"subject.recordId": "s/k/a"}) == [rows[3]]
    assert await listed(state="archived") == [rows[2]]
    assert await listed(state="deleted") == [rows[4]]
    assert await api.pages(CONTENT, objectType="cases") == []
    past = {"where": {"recordId": {"$eq": "s/k/a"}}, "atTxTime": "2999-01-01T00:00:00Z", "limit": 1}
    assert await found(api, "cases/notes", **past) == ["a", "a"]
    selected = (await ask(api, "cases/notes", select=["concept.title"], limit=2))["records"]
    assert [each["data"] for each in selected] == [{"kind": "plain"}, {"kind": "risk"}]


@pytest.mark.parametrize(
    ("path", "params", "code"),
    [
        (CONTENT, {}, "BAD_REQUEST"),
        (CONTENT, {"objectType": "things", "limit": 0}, "BAD_REQUEST"),
        (CONTENT, {"objectType": "things", "recordId": "a\0"}, "BAD_REQUEST"),
        (CONTENT, {"objectType": "things", "cursor": "x"}, "BAD_CURSOR"),
        (CONTENT, {"objectType": "nothing"}, "ROUTE_UNKNOWN_OBJECT_TYPE"),
        ("/api/data/abstracts/Nothing", {}, "NOT_FOUND"),
        ("/api/data/views/nothing", {}, "NOT_FOUND"),
        ("/api/data/views/broken", {}, "QUERY_INVALID"),
    ],
)
async def test_a_listing_refuses_bad_parameters(api, path, params, code):
    assert (await api.refused("GET", path, **params))["code"] == code


async def test_abstracts_interfaces_and_views_list_their_properties(api):
    members = await api.pages("/api/data/abstracts/Valued", limit=4)
    assert members[0] == {"objectType": "things", "recordId": "s/k/a", "properties": {"v": 7, "w": 7}}
    assert members[4]["properties"] == {}
    entities = await api.pages("/api/data/abstracts/Entity")
    assert [each["properties"]["title"] for each in entities if each["objectType"] == "things"] == list(
        "abcdef"
    )
    top = await api.get("/api/data/views/top")
    assert [each["properties"] for each in top["items"]] == [{"v": "7"}, {"v": 7}]
    assert names(await api.pages("/api/data/views/top")) == list("fabcd")


async def test_a_read_past_its_scan_or_time_limit_gives_no_partial_answer(api, monkeypatch):
    query = {"find": "Valued", "where": {"v": {"$eq": "7"}}}
    monkeypatch.setattr(reading, "SCAN_LIMIT", 5)
    assert (await api.refused("POST", "/v1/query", query))["code"] == "QUERY_TOO_EXPENSIVE"
    assert await found(api, "Valued", where={"w": {"$eq": "7"}}) == ["f"]
    monkeypatch.setattr(read, "READ_SECONDS", 0)
    assert (await api.refused("POST", "/v1/query", {"find": "things"}))["code"] == "QUERY_TOO_EXPENSIVE"
