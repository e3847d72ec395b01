"""Installing, replacing and removing packs."""

import asyncio
import json

import pytest

from memorix_data.services import impact
from tests.service import CONTENT, address, collections_holding, content_type, object_type, pack, record

ENSURE, RAW = "/api/metadata/ensure", "/api/metadata/raw"


def things(*content_types, **more):
    return pack(object_type("things", *content_types, **more))


async def test_a_pack_is_kept_as_sent_and_the_same_pack_again_is_a_noop(api):
    sent = things(content_type(schema={"": {"const": {"$ref": "a", "$id": "b", "n": 1.0}}})) | {
        "objectType": []
    }
    first = await api.acting("installer").ensure(sent)
    assert (first["noop"], first["revision"]) == (False, 1)
    assert "objectTypes" in first["warnings"][0]["message"]
    assert json.dumps(await api.get(RAW, agentId="main")) == json.dumps(sent)
    again = await api.ensure(dict(reversed(sent.items())))
    assert (again["noop"], again["revision"], again["checksum"], again["changes"]) == (
        True,
        1,
        first["checksum"],
        [],
    )
    [agent] = (await api.get("/api/metadata/agents"))["items"]
    assert (agent["agentId"], agent["caller"]) == ("main", "installer")


async def test_an_invalid_pack_changes_nothing_and_creates_nothing(api, mongo):
    broken = pack(
        object_type("a", {"id": "raw"}),
        object_type("b", content_type(leading=True), content_type("raw", leading=True)),
        agent="other",
    )
    error = await api.refused("POST", ENSURE, [pack(), broken])
    assert (error["status"], error["code"]) == (422, "PACK_INVALID")
    assert {each["code"] for each in error["issues"]} >= {"META-REQUIRED", "META-LEADING"}
    assert all(each["path"].startswith("/1/objectTypes/") for each in error["issues"])
    assert not [name for name in mongo.list_database_names() if name.startswith(api.org)]


async def test_dropped_types_keep_their_records_and_come_back(api, mongo):
    both = things(content_type(), content_type("raw"))
    await api.ensure(both)
    await api.batch([record("a", route="things/raw"), record("b", {"text": "marker"}, "things/raw")])
    [change] = (await api.ensure(things()))["changes"]
    assert (change["kind"], change["breaking"]) == ("removed", True)
    dropped = address(record("b", route="things/raw"))
    for method, path in (("GET", f"{CONTENT}/one"), ("DELETE", CONTENT)):
        assert (await api.refused(method, path, **dropped))["code"] == "ROUTE_UNKNOWN_CONTENT_TYPE"
    await api.ok("DELETE", RAW, agentId="main")
    assert (await api.refused("GET", RAW, agentId="main"))["code"] == "AGENT_NOT_FOUND"
    await api.delete(dropped, purge=True)
    assert collections_holding(mongo, api.org, "marker") == set()
    assert (await api.ensure(both))["revision"] == 4
    assert await api.read(record("a", route="things/raw"))
    history = (await api.get("/api/metadata/history", agentId="main"))["items"]
    assert [(each["revision"], each["action"]) for each in history] == [
        (4, "ensure"),
        (3, "uninstall"),
        (2, "ensure"),
        (1, "ensure"),
    ]
    assert await api.get(RAW, agentId="main", revision=2) == things()


async def test_if_match_lets_one_of_two_editors_win(api):
    await api.ensure(things())
    tag = {"if-match": (await api.send("GET", RAW, agentId="main")).headers["etag"]}
    edits = [things(content_type(), content_type(name)) for name in ("first", "second")]
    responses = await asyncio.gather(*(api.send("POST", ENSURE, each, tag) for each in edits))
    assert sorted(each.status_code for each in responses) == [200, 412]
    assert await api.get(RAW, agentId="main") == edits[responses[1].is_success]


async def test_agents_that_install_at_once_all_arrive(api):
    packs = [pack(object_type("things", content_type(f"c{n}")), agent=f"a{n}") for n in range(4)]
    await asyncio.gather(*map(api.ensure, packs))
    [merged] = (await api.get("/api/metadata/effective"))["objectTypes"]
    assert sorted(each["id"] for each in merged["contentTypes"]) == ["c0", "c1", "c2", "c3"]


async def test_effective_metadata_is_tagged_and_topology_is_served(api):
    await api.ensure(things())
    tag = {"if-none-match": (await api.send("GET", "/api/metadata/effective")).headers["etag"]}
    assert (await api.send("GET", "/api/metadata/effective", headers=tag)).status_code == 304
    await api.ensure(pack(object_type("others"), agent="other"))
    assert (await api.send("GET", "/api/metadata/effective", headers=tag)).json()["agentIds"] == [
        "main",
        "other",
    ]
    assert [each["id"] for each in (await api.get("/api/metadata/topology"))["nodes"]] == ["things", "others"]
    assert "things" in (await api.send("GET", "/api/metadata/topology", format="mermaid")).text


async def test_rules_come_from_the_whole_org_whatever_agents_the_caller_lists(api):
    await api.ensure([things(), pack(object_type("things", content_type(writer="keeper")), agent="guard")])
    assert (await api.acting(agents="main").refused("POST", CONTENT, record("a")))[
        "code"
    ] == "WRITER_NOT_OWNER"
    error = await api.refused("POST", ENSURE, things(content_type(writer="other")))
    assert (error["code"], "main" in error["message"], "guard" in error["message"]) == (
        "CATALOG_CONFLICT",
        True,
        True,
    )


SPLIT = content_type("raw", discriminator={"path": "data.kind", "defaultValue": "a"})
BEFORE = pack(object_type("work-items", content_type("raw")))


@pytest.mark.parametrize(
    "after",
    [
        pack(object_type("work-items", content_type("raw"), category="event")),
        pack(object_type("work-items", content_type("other"), category="event")),
        pack(object_type("work-items", SPLIT)),
        pack(object_type("work", content_type("items-raw"))),
    ],
)
async def test_a_change_that_would_strand_records_waits_until_they_are_gone(api, after):
    one = record("a", route="work-items/raw")
    await api.ensure(BEFORE)
    await api.write(one)
    assert (await api.refused("POST", ENSURE, after))["code"] == "CATALOG_CONFLICT"
    await api.ok("DELETE", RAW, agentId="main")
    assert (await api.refused("POST", ENSURE, after, dryRun=True))["code"] == "CATALOG_CONFLICT"
    await api.delete(one, purge=True)
    await api.ensure(after)
    await api.ensure(BEFORE)
    assert (await api.write(one))["record"]["revision"] == 3


async def test_declared_fields_have_indexes_while_they_are_declared(api, mongo):
    def indexed():
        indexes = mongo[f"{api.org}-memorix-entity"]["things-snapshots"].index_information().values()
        return {each["key"][0][0] for each in indexes} - {"_id", "subject.recordId"}

    await api.ensure(things(fields=[{"path": f"data.{name}", "valueType": "string"} for name in "ab"]))
    assert indexed() == {"data.a", "data.b"}
    await api.ensure(things(fields=[{"path": f"data.{name}", "valueType": "string"} for name in "bc"]))
    assert indexed() == {"data.b", "data.c"}
    await api.ok("DELETE", RAW, agentId="main")
    await api.ensure(things(fields=[{"path": "data.d", "valueType": "string"}]))
    assert indexed() == {"data.d"}


async def test_a_stored_pack_without_a_descriptor_refuses_writes(api, mongo):
    await api.ensure(things())
    operational = mongo[f"{api.org}-memorix-operational"]
    operational.packs.update_one(
        {}, {"$set": {"checksum": "edited", "pack": json.dumps(things({"id": "snapshots"}))}}
    )
    operational.fences.update_many({}, {"$set": {"catalog": "edited"}})
    error = await api.refused("POST", CONTENT, record("a"))
    assert (error["status"], error["code"]) == (400, "METADATA_DESCRIPTOR_MISSING")
    assert "/api/metadata/ensure" in error["next"]
    await api.ensure(things())
    assert (await api.write(record("a")))["status"] == "created"


async def test_a_dry_run_names_the_records_that_would_be_refused_or_hidden(api, monkeypatch):
    await api.ensure(things(content_type(), content_type("raw"), content_type("same")))
    await api.batch(
        [
            record("bad", {"port": "x"}),
            record("good", {"port": 1}),
            record("r", route="things/raw"),
            record("s", route="things/same"),
        ]
    )
    stricter = things(
        content_type(schema={"": {"properties": {"port": {"type": "integer"}}}}), content_type("same")
    )
    reply = await api.ensure(stricter, dryRun=True)
    assert [each["breaking"] for each in reply["changes"]] == [True, True]
    assert [
        (each["contentType"], each["scanned"], each["failing"], each["complete"]) for each in reply["impact"]
    ] == [
        ("snapshots", 2, 1, True),
        ("raw", 1, 1, True),
    ]
    assert [(each["examples"][0]["recordId"], each["examples"][0]["code"]) for each in reply["impact"]] == [
        ("s/k/bad", "CONTENT_INVALID"),
        ("s/k/r", "ROUTE_UNKNOWN_CONTENT_TYPE"),
    ]
    assert (await api.get("/api/metadata/agents"))["items"][0]["revision"] == 1

    await api.batch([record(n, {"port": n}) for n in range(1000)])
    monkeypatch.setattr(impact, "MOST_ROWS", 1000)
    bounded = (await api.ensure(stricter, dryRun=True))["impact"][0]
    assert (bounded["scanned"], bounded["complete"]) == (1000, False)
    await api.ensure(stricter)
    assert (await api.read(record("bad")))["data"] == {"port": "x"}


async def test_a_pack_of_an_array_may_name_what_another_declares(api):
    fill = {"id": "fill", "purpose": "completion", "objectType": "things", "contentType": "snapshots"}
    fill["map"] = {"data.n": {"op": "constant", "value": 1}}
    skill = pack(object_type("things", content_type("analysis")), agent="skill", mappings=[fill])
    assert (await api.refused("POST", ENSURE, skill))["code"] == "PACK_INVALID"
    assert (await api.refused("POST", ENSURE, [things(), things()]))["issues"][0]["path"] == "/1/agentId"
    assert [each["agentId"] for each in (await api.ensure([skill, things()]))["results"]] == ["skill", "main"]


async def test_packs_of_an_array_may_add_a_property_and_bind_it_together(api):
    def declaring(*names):
        abstract = {"id": "Thing", "name": "Thing", "meaning": "Any", "category": "entity"}
        abstract["properties"] = [{"id": name, "valueType": "string"} for name in names]
        return things() | {"abstractTypes": [abstract]}

    member = {"abstractType": "Thing", "objectType": "things"}
    member["properties"] = [{"abstractProperty": "new", "propertyPath": "data.new"}]
    binder = pack(agent="binder", abstractBindings=[member])
    await api.ensure(declaring("old"))
    error = await api.refused("POST", ENSURE, [declaring("old"), binder])
    assert [each["code"] for each in error["issues"]] == ["META-BIND-PROP"]
    assert (await api.ensure([declaring("old", "new"), binder]))["ok"]


async def test_a_dry_run_names_the_records_that_a_new_default_variant_leaves_behind(api):
    await api.ensure(things(content_type(discriminator={"path": "data.kind"})))
    await api.batch([record("bare"), record("named", {"kind": "b"})])
    defaulted = things(content_type(discriminator={"path": "data.kind", "defaultValue": "a"}))
    [entry] = (await api.ensure(defaulted, dryRun=True))["impact"]
    assert [(each["recordId"], each["path"]) for each in entry["examples"]] == [("s/k/bare", "/data/kind")]
