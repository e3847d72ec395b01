import pytest

from memorix_data.grammar.objects import parse_find_objects
from memorix_data.planning.planner import plan_objects
from memorix_data.scope import EVERY_GRANT, Scope
from tests.service import Api, content_type, object_type, pack, record
from tests.services.search.asking import abstract, ask, copying, field, found, names, store

FIELDS = [field("size", "number"), field("label", "string"), field("when", "datetime")]


@pytest.fixture(scope="module")
async def things(module_api):
    snapshots = content_type(deletion="logical", privateMetadata=["secret"])
    exposed = abstract("Exposed", {"things": {"all": {"mappingId": "all"}}}, all="unknown")
    await module_api.ensure(
        pack(
            object_type("things", snapshots, fields=FIELDS),
            object_type("boxes", snapshots, fields=[field("size", "string"), field("label", "string")]),
            abstractTypes=[exposed],
            mappings=[copying("all", "Exposed", "things", all="_metadata")],
        )
    )
    await store(
        module_api,
        a={"size": 1, "n": [1, 9], "when": "2025-03-01T01:00:00+02:00", "cast": "12", "o": {"$gt": 0}},
        b={"size": 2, "n": [5, 9], "when": "2025-02-28T23:30:00Z", "cast": 12.0, "o": 1},
        c={"size": "3", "n": 5, "when": "2025-02-28T23:00:00Z", "cast": "true", "label": "c"},
        d={"size": 4, "n": "5", "cast": True},
        gone={"size": 5, "n": 5},
    )
    await module_api.delete(record("gone"))
    envelope = record("p", {"cast": 2.5}, _metadata={"secret": "s3", "open": 1})
    await module_api.acting("kim").write(envelope | {"_system": {"_datasource": {"origin": "hr"}}})
    return module_api


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"n": {"$gt": 3, "$lt": 6}}, ["c"]),
        ({"n": {"$eq": 5}}, ["c"]),
        ({"n": {"$contains": 5}}, ["b"]),
        ({"n": {"$ne": 5}}, ["a", "b", "d", "p"]),
        ({"n": {"$eq": None}}, []),
        ({"o": {"$eq": {"$gt": 0}}}, ["a"]),
        ({"when": {"$lt": "2025-02-28T23:30:00Z"}}, ["a", "c"]),
        ({"_system.state": {"$eq": "deleted"}}, []),
        ({"recordId": {"$in": ["s/k/gone", "s/k/a"]}}, ["a"]),
        ({"_system.createdAt": {"$gt": "2020-01-01T00:00:00+14:00"}, "size": {"$lt": 2}}, ["a"]),
        ({"@datasource": {"$eq": "hr"}}, ["p"]),
        ({"_metadata.open": {"$eq": 1}}, ["p"]),
        ({"_markdown.content": {"$contains": "2.5"}}, ["p"]),
    ],
)
async def test_a_filter_matches(things, where, wanted):
    reply = await ask(things, where=where, count=True)
    assert (names(reply["records"]), reply["total"]) == (wanted, len(wanted))


@pytest.mark.parametrize(
    ("query", "at"),
    [
        ({"where": {"size": {"$gte": "7"}}}, "/where/size/$gte"),
        ({"where": {"label": {"$in": ["a", 1]}}}, "/where/label/$in/1"),
        ({"where": {"label": {"$nin": ["a", None, "b", True, 1, True]}}}, "/where/label/$nin/3"),
        ({"expand": [{"type": "KNOWS", "where": {"n": {"$eq": "x" * 2**19}}}] * 2}, "/expand"),
        ({"find": "Entity/snapshots"}, "/find"),
        ({"where": {"when": {"$lt": "soon"}}}, "/where/when/$lt"),
        ({"where": {"n": {"$eq": 2**63}}}, "/where/n/$eq"),
        ({"where": {"n": {"$gt": float("nan")}}}, "/where/n/$gt"),
        ({"where": {"_metadata.private.kim.secret": {"$eq": "s3"}}}, "/where/_metadata.private.kim.secret"),
        ({"sort": [{"path": "_metadata.private"}]}, "/sort/0/path"),
        ({"groupBy": ["_metadata.private.kim"]}, "/groupBy/0"),
        ({"find": "Entity", "where": {"label": {"$eq": 1}}}, "/where/label/$eq"),
        ({"find": "Entity", "where": {"title": {"$eq": 1}}}, "/where/title/$eq"),
        ({"find": "thing"}, "/find"),
        ({"find": "things/raw"}, "/find"),
        ({"expand": ["KNOWS"]}, "/expand/0"),
    ],
)
async def test_a_query_is_refused_at_its_pointer(things, query, at):
    error = await things.refused("POST", "/v1/query", {"find": "things"} | query)
    assert (error["status"], error["code"]) == (400, "QUERY_INVALID")
    assert error["message"].startswith(at + ": ")


async def test_an_operand_has_to_fit_the_field_of_only_one_member(things):
    assert await found(things, "Entity", where={"size": {"$eq": 4}}) == ["d"]


async def test_the_deepest_path_and_operand_reach_mongodb(things):
    operand = 1
    for _ in range(16):
        operand = [operand]
    where = {".".join(["data", *["$"] * 63]): {"$nin": [operand], "$contains": operand}}
    for _ in range(8):
        where = {"$or": [where, {"size": {"$eq": 1}}]}
    path = ".".join(["data", *["$"] * 63])
    assert await found(things, where=where, sort=[{"path": path}] * 8, trace=True) == ["a"]
    assert await found(things, sort=[{"path": path}] * 8, limit=3) == ["a", "b", "c", "d", "p"]


@pytest.mark.parametrize("caller", ["kim", "eve"])
async def test_private_metadata_is_shown_to_its_owner_and_probed_by_nobody(things, caller):
    api, where = things.acting(caller), {"recordId": {"$eq": "s/k/p"}}
    for moment in ({}, {"atTxTime": "2999-01-01T00:00:00Z"}):
        [shown] = (await ask(api, "Exposed", where=where, **moment))["records"]
        assert shown["_metadata"] == ({"open": 1, "secret": "s3"} if caller == "kim" else {"open": 1})
        assert shown["properties"] == {"all": {"open": 1}}
    assert await found(api, where={"_metadata.secret": {"$exists": True}}) == []
    assert (await ask(api, "Exposed", where=where, groupBy=["all"]))["groups"][0]["key"] == [{"open": 1}]
    assert "s3" not in str(await ask(api, select=["_metadata.private"]))


async def test_another_tenant_sees_none_of_it(things, http, org):
    other = Api(http, org)
    await other.ensure(pack())
    assert (await ask(other, count=True))["total"] == 0
    cursor = (await ask(things, limit=1))["nextCursor"]
    error = await other.refused("POST", "/v1/query", {"find": "things", "limit": 1, "cursor": cursor})
    assert error["code"] == "BAD_CURSOR"


async def test_select_keeps_the_address_and_the_paths_named(things):
    [shown] = (await ask(things, select=["size", "concept.title", "nothing.here"], limit=1))["records"]
    assert (shown["recordId"], shown["data"], shown["concept"]) == ("s/k/a", {"size": 1}, {"title": "a"})
    assert "_system" not in shown


async def test_markdown_comes_only_when_asked_for(things):
    by_markdown = [{"path": "_markdown.content"}]
    assert len(set(await found(things, sort=by_markdown, limit=2))) == 5
    assert "_markdown" not in (await ask(things, sort=by_markdown))["records"][0]
    assert (await ask(things, markdown=True))["records"][0]["_markdown"]["source"] == "json"


async def test_groups_merge_spellings_of_an_instant_and_put_absent_under_null(things):
    reply = await ask(things, groupBy=["when"], count=True)
    assert reply["groups"] == [
        {"key": ["2025-02-28T23:00:00Z"], "count": 2},
        {"key": [None], "count": 2},
        {"key": ["2025-02-28T23:30:00Z"], "count": 1},
    ]
    assert (reply["records"], reply["total"]) == ([], 5)


@pytest.mark.parametrize(
    ("query", "figures"),
    [
        ({"where": {"n": {"$gte": 5}}}, ("Scan", 6, 5, 3, 1)),
        ({"where": {"size": {"$gte": 4}}}, ("IndexScan", 2, 1, 1, 1)),
        ({"sort": [{"path": "n"}], "limit": 1}, ("Scan", 6, 1, 0, 1)),
        ({"limit": 2}, ("Scan", 3, 0, 0, 2)),
        ({"where": {"recordId": {"$eq": "s/k/b"}}}, ("IndexScan", 1, 0, 0, 1)),
        ({"groupBy": ["label"]}, ("Scan", 6, 1, 0, 2)),
        ({"where": {"size": {"$gte": 4}}, "atTxTime": "2999-01-01T00:00:00Z"}, ("Scan", 7, 6, 1, 1)),
    ],
)
async def test_a_trace_gives_true_figures(things, query, figures):
    stats = (await ask(things, trace=True, **query))["stats"]
    keys = "path", "rowsScanned", "rowsFilteredOut", "typeMismatches", "rowsReturned"
    assert tuple(stats[key] for key in keys) == figures
    assert stats["durationUs"] > 0


def leaf(cast, **operator):
    return {"where": {"path": ["cast"], "as": cast, **operator}}


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (leaf("number", gt=10), ["a", "b"]),
        (leaf("number", between=["2.5", 12]), ["a", "b", "p"]),
        (leaf("number", ne=12), ["p"]),
        (leaf("text", **{"in": ["12", "2.5"]}), ["a", "b", "p"]),
        (leaf("text", eq="true"), ["c", "d"]),
        (leaf("boolean", eq=True), ["c", "d"]),
        (leaf(None, eq=12), ["b"]),
        ({"where": {"not": leaf("number", gt=10)["where"]}}, ["c", "d", "p"]),
        ({"where": {"path": ["when"], "as": "datetime", "gt": "2025-02-28T23:00:00Z"}}, ["b"]),
        ({"match": {"size": 3}}, ["c"]),
        ({"match": {"size": "many"}}, []),
        ({"sort": {"size": "desc"}}, ["d", "c", "b", "a", "p"]),
    ],
)
async def test_the_object_stores_filters_cast_and_page_by_offset(things, runtime, arguments, wanted):
    scope = Scope(things.org, grants=EVERY_GRANT)
    visible = await runtime.search.executor.visible(scope)
    for offset in (0, 1):
        plan = plan_objects(visible, parse_find_objects("things", arguments | {"offset": offset, "limit": 3}))
        reply, _ = await runtime.search.executor.run(scope, visible, plan)
        assert (names(reply["records"]), reply["total"]) == (wanted[offset : offset + 3], len(wanted))
