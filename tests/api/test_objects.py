"""The object store means the same over GraphQL and over MCP, and the same as the records behind it."""

import asyncio
import json
import uuid
from dataclasses import replace

import httpx
import pytest

from memorix_api.app import create_app
from memorix_data.settings import Settings
from tests.api.agents import OverGraphql, OverMcp, call_tool, refusal
from tests.service import CONTENT, Api, collections_holding, content_type, object_type, pack, record
from tests.shared import shipped_pack

KIND = {"path": "kind", "defaultValue": "plain"}
PACKS = [
    pack(
        object_type(
            "things",
            content_type(deletion="logical"),
            fields=[
                {"path": "data.seen", "valueType": "datetime"},
                {"path": "data.colour", "valueType": "enum", "enum": ["red", "blue"]},
            ],
        ),
        object_type("kept", content_type("kept", deletion={"mode": "tracked", "keepBody": True})),
        object_type("tracked", content_type("tracked", deletion="tracked")),
        object_type("untracked", content_type("untracked", deletion="untracked")),
        object_type("guarded", content_type(deletion="logical", writer="kim")),
        object_type("owned", content_type("owned", owner="record", privateMetadata=["note"])),
        object_type("varied", content_type("notes", discriminator=KIND)),
    ),
    pack(object_type("things", content_type("remarks", deletion="logical")), agent="skill"),
    shipped_pack("market"),
]


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(PACKS)
    return module_api


@pytest.fixture(params=[OverGraphql, OverMcp])
def store(request, api):
    return request.param(api, f"{api.org}::main")


@pytest.fixture
def market(store):
    return replace(store, memory=f"{store.api.org}::market")


@pytest.fixture
def key():
    return uuid.uuid4().hex


def row(key, route="things/snapshots"):
    return record("any", route=route) | {"recordId": key}


async def test_an_object_is_the_record_that_rest_reads_and_writes(store, api, key):
    made = await store.create("things", {"a": 1}, key=key, name="A title")
    assert made == {"id": f"{api.org}:things:{key}", "type": "things", "a": 1}
    stored = await api.read(row(key))
    assert stored["data"] == {"a": 1}
    assert stored["concept"] == {
        "title": "A title",
        "identifiers": {"primary": {"kind": "key", "value": key}},
    }
    assert stored["_system"]["_datasource"]["ingress"] == "object"
    await api.patch(stored, set={"data.b": 2})
    assert await store.get(made["id"]) == made | {"b": 2} == await store.get(f"{store.memory}::things:{key}")


async def test_a_key_and_a_title_are_derived_when_omitted(store, api):
    named, bare = await store.create("things", {"name": "Ada"}), await store.create("things", {"name": 7})
    keys = [each["id"].rpartition(":")[2] for each in (named, bare)]
    assert [(await api.read(row(key)))["concept"]["title"] for key in keys] == ["Ada", keys[1]]


async def test_any_record_id_has_an_object_id_that_finds_it(store, api, key):
    written = row(f"{key}/a::b::c:d%2F?#é\n") | {"data": {"mark": key}}
    await api.write(written)
    [found] = (await store.find("things", match={"mark": key}))["objects"]
    await store.update(found["id"], {"n": 1})
    assert (await api.read(written))["data"] == {"mark": key, "n": 1}


async def test_a_records_own_id_and_type_are_hidden_and_survive_merges(store, api, key):
    await api.write(row(key) | {"data": {"id": "own", "type": "own", "a": 1}})
    ref = f"{api.org}:things:{key}"
    assert await store.update(ref, {"b": 2}) == {"id": ref, "type": "things", "a": 1, "b": 2}
    assert (await api.read(row(key)))["data"] == {"id": "own", "type": "own", "a": 1, "b": 2}
    for name in ("id", "type"):
        assert (await refusal(store.update(ref, {name: "x"}))).paths == [f"/fields/{name}"]
        assert (await refusal(store.create("things", {name: "x"}))).paths == [f"/fields/{name}"]
        assert (await refusal(store.find("things", match={name: "own"}))).paths == [f"/match/{name}"]
        assert (await refusal(store.find("things", sort={name: "asc"}))).paths == [f"/sort/{name}"]


async def test_create_never_overwrites_a_live_key_and_revives_a_deleted_one(store, api, key):
    made = await store.create("things", {"old": 1}, key=key)
    assert (await refusal(store.create("things", {"new": 1}, key=key))).code == "OBJECT_EXISTS"
    assert await store.get(made["id"]) == made
    assert await store.delete(made["id"]) is True
    assert await store.create("things", {"new": 1}, key=key) == {"id": made["id"], "type": "things", "new": 1}
    assert (await api.read(row(key)))["revision"] == 3


async def test_a_merge_is_shallow_stores_null_and_records_its_reason(store, api, key):
    made = await store.create("things", {"keep": 1, "gone": 2, "deep": {"a": 1, "b": 2}}, key=key)
    changes = {"gone": None, "deep": {"c": 3}, "deep.a": 4}
    assert await store.update(made["id"], changes, reason="why") == made | changes
    assert await store.update(made["id"], changes) == await store.update(made["id"], {}) == made | changes
    assert [(each["revision"], each["reason"]) for each in await api.history(row(key))] == [
        (2, "why"),
        (1, None),
    ]


@pytest.mark.parametrize("kind", ["things", "kept"])
async def test_a_soft_delete_hides_the_object_and_keeps_its_body(store, api, key, kind):
    made = await store.create(kind, {"mark": key}, key=key)
    await store.delete(made["id"])
    assert await store.get(made["id"]) is None
    assert await store.find(kind, match={"mark": key}) == {"objects": [], "total": 0}
    assert (await refusal(store.update(made["id"], {"a": 1}))).code == "RECORD_NOT_FOUND"
    assert (await refusal(store.delete(made["id"]))).code == "RECORD_NOT_FOUND"
    await api.restore(row(key, "kept/kept") if kind == "kept" else row(key))
    assert await store.get(made["id"]) == made


@pytest.mark.parametrize("kind", ["tracked", "untracked"])
async def test_a_delete_that_would_lose_the_body_needs_hard(store, kind):
    made = await store.create(kind, {})
    assert (await refusal(store.delete(made["id"], hard=False))).code == "DELETE_NEEDS_HARD"
    assert await store.get(made["id"]) == made
    await store.delete(made["id"], hard=True)
    assert await store.get(made["id"]) is None


@pytest.mark.parametrize("kind", ["things", "kept"])
async def test_a_hard_delete_erases_even_what_a_soft_one_kept(store, api, mongo, key, kind):
    made = await store.create(kind, {"secret": f"secret-{key}"})
    await store.delete(made["id"])
    assert collections_holding(mongo, api.org, f"secret-{key}")
    await store.delete(made["id"], hard=True)
    assert not collections_holding(mongo, api.org, f"secret-{key}")


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@pytest.mark.parametrize(
    ("kind", "fields", "code"),
    [
        ("competitor", {"stage": "seed"}, "CONTENT_INVALID"),
        ("competitor", {"name": "A", "fundingUsd": "much"}, "CONTENT_INVALID"),
        ("things", {"colour": "green"}, "WRITE_ENUM_INVALID"),
        ("guarded", {}, "WRITER_NOT_OWNER"),
        ("undeclared", {}, "ROUTE_UNKNOWN_OBJECT_TYPE"),
        ("things", {"n": [2**63]}, "RECORD_INVALID"),
        ("things", {"n": float("nan")}, "RECORD_INVALID"),
        ("things", {"cut": "\ud83d", "\ud83d": 1}, "RECORD_INVALID"),
        ("things", {"a\0": 1}, "RECORD_INVALID"),
        ("things", {"deep": nested(63)}, "LIMIT_EXCEEDED"),
        ("things", {"deep": nested(400)}, "LIMIT_EXCEEDED"),
        ("things", {"big": "x" * 2**22}, "LIMIT_EXCEEDED"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_rest_refuses_is_refused_alike(store, market, api, key, kind, fields, code):
    written = row(key, f"{kind}/snapshots") | {"data": fields}
    by_rest = await api.refused("POST", CONTENT, written)
    refused = await refusal((market if kind == "competitor" else store).create(kind, fields, key=key))
    assert refused.code == by_rest["code"] == code
    assert refused.paths == [each["path"].replace("/data", "/fields") for each in by_rest.get("issues", ())]


async def test_a_merge_and_a_delete_pass_the_types_rules(store, market, api):
    made = await market.create("competitor", {"name": "A"})
    refused = await refusal(market.update(made["id"], {"name": None, "other": 1}))
    assert (refused.code, refused.paths) == ("CONTENT_INVALID", ["/fields/name"])
    assert await market.get(made["id"]) == made
    guarded = await replace(store, api=api.acting("kim")).create("guarded", {})
    assert (await refusal(store.update(guarded["id"], {"a": 1}))).code == "WRITER_NOT_OWNER"
    assert (await refusal(store.delete(guarded["id"], hard=True))).code == "WRITER_NOT_OWNER"


async def test_a_merge_respects_the_owner_and_leaves_the_rest_of_the_record(store, api, key):
    kim, written = api.acting("kim"), row(key, "owned/owned") | {"_metadata": {"note": "mine"}}
    before, ref = (await kim.write(written))["record"], f"{api.org}:owned:{key}"
    assert (await refusal(store.update(ref, {"a": 1}))).code == "ADDRESS_OWNED"
    await replace(store, api=kim).update(ref, {"a": 1})
    after = await kim.read(written)
    assert (after["data"], after["concept"], after["_metadata"]) == (
        {"a": 1},
        before["concept"],
        {"note": "mine"},
    )
    assert "_metadata" not in await api.read(written)


async def test_any_json_comes_back_exactly(store, key):
    fields = {
        "mark": key,
        "numbers": [1.0, 1, True, -0.0, 1e300, 2**63 - 1, -(2**63)],
        "ref": {"$ref": "a", "$id": "b", "z": None},
        "a.b": 1,
        "$set": "\0 😀",
        "": None,
        "deep": nested(62),
    }
    made = await store.create("things", fields)
    [found] = (await store.find("things", match={"mark": key}))["objects"]
    for each in (made, found, await store.get(made["id"]), await store.update(made["id"], fields)):
        assert json.dumps(each) == json.dumps({"id": made["id"], "type": "things", **fields})


@pytest.mark.parametrize("bad", ["a:b", "", "a\0", "\ud83d", "x" * 1025], ids=range(5))
async def test_a_bad_key_is_named(store, bad):
    assert (await refusal(store.create("things", {}, key=bad))).paths == ["/key"]


async def test_text_that_cannot_be_stored_is_refused_in_every_argument(store, key):
    cut, ref = "\ud83d", (await store.create("things", {}))["id"]
    for call in (
        store.create(cut, {}),
        store.create("things", {}, name=cut),
        store.update(ref, {"a": 1}, reason=cut),
        store.update(ref + cut, {}),
        store.delete(cut + ref),
        store.find(cut),
        store.find("things", match={cut: 1}),
        replace(store, memory=f"{cut}::main").find("things"),
        replace(store, memory=store.memory + cut).find("things"),
    ):
        assert (await refusal(call)).code != "INTERNAL"


async def test_a_ref_that_names_nothing_reads_as_no_object(store, api, key):
    await store.create("things", {}, key=key)
    org = api.org
    refs = ["", key, f"{org}:things:other", f"{org}:nothing:{key}", f"{org}:things/remarks:{key}"]
    refs += [f"{org}::absent::things:{key}", f"{org}::market::things:{key}", f"Bad Org:things:{key}"]
    refs += [f"{org}x:things:{key}", f"{org}:kept:{key}", f"{org}:things:\0", f"{org}:things:{'x' * 2000}"]
    assert [await store.get(ref) for ref in refs] == [None] * len(refs)


async def test_a_memory_shows_only_its_agents_types(store, market, api):
    assert (await refusal(market.create("things", {}))).code == "ROUTE_UNKNOWN_OBJECT_TYPE"
    assert (await refusal(store.find("competitor"))).code == "ROUTE_UNKNOWN_OBJECT_TYPE"
    assert (
        await refusal(replace(store, memory=f"{api.org}::absent").find("things"))
    ).code == "AGENT_NOT_FOUND"
    made = await replace(store, memory="main").create("things", {})
    confined = replace(store, api=api.acting(agents="market"))
    assert (await refusal(confined.find("things"))).code == "AGENT_NOT_FOUND"
    assert await confined.get(made["id"]) is None
    assert await store.get(made["id"]) == made


async def test_a_skill_that_sees_only_its_own_content_type_gets_ids_of_its_own(store, api, key):
    skill = replace(store, memory=f"{api.org}::skill")
    whole, remark = await store.create("things", {"a": 1}, key=key), await skill.create("things", {}, key=key)
    assert remark["id"] == f"{api.org}:things/remarks:{key}"
    assert [await store.get(each["id"]) for each in (whole, remark)] == [whole, remark]
    assert await store.get(f"{skill.memory}::things:{key}") == remark
    assert await replace(store, api=api.acting(agents="skill")).get(whole["id"]) is None


async def test_a_path_from_the_envelope_filters_and_sorts_by_the_objects_record(store, key):
    first, second = [await store.create("things", {"mark": key, "$.odd": n}, name=f"{n}") for n in range(2)]
    first = await store.update(first["id"], {"changed": True})

    async def found(match=None, **more):
        return (await store.find("things", match={"mark": key, **(match or {})}, **more))["objects"]

    assert await found(sort={"$._system.createdAt": "desc"}) == [second, first]
    assert await found(sort={"$._system.modifiedAt": "desc"}) == [first, second]
    assert await found({"$.revision": 2}) == await found({"$.odd": 0}) == [first]
    assert await found(where={"path": ["$.concept", "title"], "eq": "1"}) == [second]
    assert await found(where={"path": ["$._system.modifiedAt"], "lt": "2020-01-01T00:00:00Z"}) == []
    for hidden in ("$.data.id", "$._metadata.private.note"):
        assert (await refusal(found({hidden: 1}))).code == "QUERY_INVALID"


async def test_objects_are_the_default_variant_alone(store, api, key):
    made = await store.create("varied", {"mark": key}, key=key)
    await api.write(row(key, "varied/notes") | {"data": {"mark": key, "kind": "other"}})
    assert await store.find("varied", match={"mark": key}) == {"objects": [made], "total": 1}
    assert (await refusal(store.update(made["id"], {"kind": "other"}))).paths == ["/fields/kind"]
    assert (await refusal(store.create("varied", {"kind": "other"}))).paths == ["/fields/kind"]


@pytest.fixture(scope="module")
async def searched(api):
    rows = {
        "a": {"n": 1, "seen": "2025-03-01T01:00:00+02:00", "tags": ["x"], "at": {"city": "Oslo"}},
        "b": {"n": 5, "seen": "2025-02-28T23:30:00Z", "on": True},
        "c": {"n": 9.5, "seen": "soon"},
        "d": {"n": "many"},
        "e": {},
    }
    await api.batch([record(name, data | {"set": "searched", "k": name}) for name, data in rows.items()])
    await api.batch([record(f"many{n:03}", {"set": "many", "n": n}) for n in range(205)])


def n(**operator):
    return {"path": ["n"], "as": "number", **operator}


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"where": n(between=[1, 5])}, "ab"),
        ({"where": n(gt=1)}, "bc"),
        ({"where": {"or": [n(lt=5), {"and": [n(gte=5), {"not": n(lte=5)}]}]}}, "ac"),
        ({"where": n(**{"in": [5, 9.5]})}, "bc"),
        ({"where": n(ne=5)}, "ace"),
        ({"where": {"path": ["n"], "exists": False}}, "e"),
        ({"where": {"path": ["tags"], "contains": "x"}}, "a"),
        ({"where": {"path": ["at", "city"], "as": "text", "eq": "Oslo"}}, "a"),
        ({"where": {"path": ["on"], "as": "boolean", "eq": True}}, "b"),
        ({"where": {"path": ["seen"], "as": "datetime", "lt": "2025-02-28T23:15:00Z"}}, "a"),
        ({"match": {"seen": "2025-02-28T23:00:00Z"}}, "a"),
        ({"match": {"n": 5}, "where": n(lt=5)}, ""),
        ({"sort": {"seen": "asc"}}, "abcde"),
        ({"sort": {"seen": "desc"}}, "bacde"),
    ],
)
async def test_find_filters_and_sorts(store, searched, filters, expected):
    found = await store.find("things", **filters | {"match": {"set": "searched", **filters.get("match", {})}})
    assert ("".join(each["k"] for each in found["objects"]), found["total"]) == (expected, len(expected))


async def test_find_pages_by_offset_with_an_exact_total(store, searched):
    async def page(**paging):
        found = await store.find("things", match={"set": "many"}, sort={"n": "desc"}, **paging)
        assert found["total"] == 205
        return [each["n"] for each in found["objects"]]

    assert await page() == list(range(204, 184, -1))
    assert await page(limit=200) + await page(limit=200, offset=200) == list(range(204, -1, -1))
    assert await page(offset=205) == []
    refused = await refusal(page(limit=201))
    assert (refused.code, refused.paths) == ("QUERY_INVALID", ["/limit"])
    assert (await refusal(store.find("things", where=n(eq=2**63)))).paths == ["/where/eq"]


async def test_concurrent_merges_and_creates_across_two_workers_lose_nothing(workers, api, key):
    stores = [
        over(Api(http, api.org), f"{api.org}::main") for over in (OverGraphql, OverMcp) for http in workers
    ]
    creates = (stores[n % 4].create("things", {"by": n}, key=key) for n in range(12))
    results = await asyncio.gather(*creates, return_exceptions=True)
    [made] = [each for each in results if isinstance(each, dict)]
    assert [each.code for each in results if each is not made] == ["OBJECT_EXISTS"] * 11
    await asyncio.gather(*(stores[n % 4].update(made["id"], {f"f{n}": n}) for n in range(50)))
    stored = await api.read(row(key))
    assert stored["data"] == {"by": made["by"]} | {f"f{n}": n for n in range(50)}
    assert stored["revision"] == 51


@pytest.fixture(scope="module")
async def keyed(mongo_url, api):
    """Gives the service with keys on, under a public name, as the holder of a new key."""
    app = create_app(Settings(mongo_url=mongo_url, admin_key="an-admin-key-for-tests", log_level="warning"))
    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="https://memorix.example") as http,
    ):
        admin, made = Api(http, api.org).acting(key="an-admin-key-for-tests"), []

        async def holder(*scopes, org=api.org):
            made.append(await admin.post("/api/keys", {"orgId": org, "caller": "kim", "scopes": scopes}))
            return Api(http, org).acting(key=made[-1]["key"])

        yield holder
        for each in made:
            await admin.ok("DELETE", f"/api/keys/{each['id']}")


async def test_each_operation_needs_its_own_scope(store, keyed):
    reads, writes = [replace(store, api=await keyed(scope)) for scope in ("read", "write")]
    made = await writes.create("guarded", {})
    ref = made["id"]
    denied = [reads.create("things", {}), reads.update(ref, {"a": 1}), reads.delete(ref), writes.get(ref)]
    denied += [writes.find("things"), writes.delete(ref, hard=True)]
    assert [(await refusal(call)).code for call in denied] == ["FORBIDDEN"] * 6
    assert await reads.get(ref) == made
    assert await replace(store, api=await keyed("write", "purge")).delete(ref, hard=True)


async def test_a_key_cannot_name_another_org_but_the_admin_can(store, keyed, org, key):
    made = await store.create("things", {}, key=key)
    stranger = replace(store, api=await keyed("read", "write", "purge", org=org))
    denied = [stranger.create("things", {}), stranger.find("things")]
    for ref in (made["id"], f"{store.memory}::things:{key}", f"{made['id']}-absent"):
        denied += [stranger.get(ref), stranger.update(ref, {"a": 1}), stranger.delete(ref, hard=True)]
    assert [(await refusal(call)).code for call in denied] == ["FORBIDDEN"] * 11
    assert await replace(store, api=replace(store.api, org=org)).get(made["id"]) == made


async def test_the_record_tools_obey_keys_too(api, keyed, org):
    reads, writes, stranger = await keyed("read"), await keyed("write"), await keyed("read", "write", org=org)
    for name in (
        "describeCatalog",
        "findRecords",
        "semanticSearch",
        "readSubject",
        "listPending",
        "writeRecord",
    ):
        lacking = reads if name == "writeRecord" else writes
        assert (await refusal(call_tool(lacking, name))).code == "FORBIDDEN"
        assert (await refusal(call_tool(stranger, name, memoryUrn=f"{api.org}::main"))).code == "FORBIDDEN"
    for path in ("/graphql", "/mcp"):
        assert (await replace(reads, headers={}).refused("POST", path, {}))["code"] == "UNAUTHENTICATED"
