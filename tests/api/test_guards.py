"""What a request says beside its content is honoured, refused or warned of, and never dropped."""

import json

import pytest

from tests.api.agents import Refused, call_tool, tool_call
from tests.service import CONTENT, address, content_type, object_type, pack, record
from tests.shared import shipped_pack

ENSURE, RAW, BATCH = "/api/metadata/ensure", "/api/metadata/raw", f"{CONTENT}/batch"
LONG = "0.1234567890123456789012345"
PACK = pack(object_type("things", content_type(deletion="logical")))
DELETED = {"_system": {"state": "deleted"}}


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure([PACK, shipped_pack("risks"), shipped_pack("projects")])
    return module_api


@pytest.fixture
async def thing(api, request):
    """A record at revision 2."""
    name = request.node.name
    await api.batch([record(name, {"n": 1}), record(name, {"n": 2})])
    return record(name, {"n": 3})


def risk(name):
    return record(name, {"severity": 1, "status": "open"}, "risks/snapshots")


def with_decimal(body):
    """The body, with a decimal of 25 digits for each `...`."""
    return json.dumps(body, default=lambda _: "DECIMAL").replace('"DECIMAL"', LONG).encode()


def warned(reply, code):
    return [each["path"] for each in reply["warnings"] if each["code"] == code]


MUTATIONS = {
    "write": lambda thing: ("POST", CONTENT, thing, {}),
    "write that deletes": lambda thing: ("POST", CONTENT, thing | DELETED, {}),
    "patch": lambda thing: ("PATCH", CONTENT, address(thing) | {"set": {"data.n": 3}}, {}),
    "delete": lambda thing: ("DELETE", CONTENT, None, address(thing)),
    "restore": lambda thing: ("POST", f"{CONTENT}/restore", address(thing) | {"revision": 1}, {}),
}


@pytest.mark.parametrize("mutation", MUTATIONS)
async def test_if_match_stands_for_the_expected_revision(api, thing, mutation):
    method, path, body, query = MUTATIONS[mutation](thing)
    stale = await api.refused(method, path, body, {"if-match": '"1"'}, **query)
    assert (stale["code"], stale["currentRevision"]) == ("REVISION_CONFLICT", 2)
    tag = (await api.send("GET", f"{CONTENT}/one", **address(thing))).headers["etag"]
    guarded = (body and body | {"expectedRevision": 1}, query and query | {"expectedRevision": 1})
    disagreeing = await api.refused(method, path, guarded[0], {"if-match": tag}, **guarded[1])
    assert (disagreeing["status"], disagreeing["issues"][0]["path"]) == (400, "/expectedRevision")
    assert not (await api.ok(method, path, body, {"if-match": tag}, **query)).get("warnings")
    assert (await api.history(thing))[0]["revision"] == 3


async def test_if_match_guards_a_write_through(api):
    await api.write(risk("through"))
    body = {"objectType": "risks", "recordId": "s/k/through", "set": {"status": "closed"}}
    refusal = await api.refused("PATCH", "/api/data/abstracts/RISK", body, {"if-match": '"7"'})
    assert refusal["code"] == "REVISION_CONFLICT"


async def test_if_none_match_lets_a_write_only_create(api):
    responses = [await api.send("POST", CONTENT, record("once"), {"if-none-match": "*"}) for _ in range(2)]
    assert [each.status_code for each in responses] == [201, 409]
    both = {"if-none-match": "*", "if-match": '"1"'}
    assert (await api.refused("POST", CONTENT, record("once"), both))["status"] == 400


async def test_any_other_condition_is_warned_of(api, thing):
    forms = [{"if-match": tag} for tag in ("*", 'W/"1"', "1", '"1", "2"', '"abc"')] + [
        {"if-none-match": '"2"'}
    ]
    for headers in forms:
        assert warned(await api.ok("POST", CONTENT, thing, headers), "HEADER_IGNORED") == [""]
    for path, body in ((BATCH, {"items": [thing]}), ("/mcp", tool_call("writeRecord", thing))):
        assert "If-Match was ignored" in (await api.send("POST", path, body, {"if-match": '"1"'})).text


async def test_if_none_match_keeps_an_installed_pack(api):
    fresh, absent = (
        PACK | {"agentId": "new", "agents": [{"id": "new", "name": "New"}]},
        {"if-none-match": "*"},
    )
    for body in (PACK, [fresh, PACK]):
        assert (await api.refused("POST", ENSURE, body, absent))["status"] == 412
    assert (await api.ok("POST", ENSURE, fresh, absent))["revision"] == 1
    assert (await api.refused("DELETE", RAW, None, absent, agentId="new"))["status"] == 412


async def test_openapi_lists_the_conditions_where_they_hold(api):
    paths = (await api.get("/openapi.json"))["paths"]
    guarded = {
        f"{method} {path}"
        for path, operations in paths.items()
        for method, operation in operations.items()
        if {"If-Match", "If-None-Match"} <= {each["name"] for each in operation["parameters"]}
    }
    on_records = {f"{method} {CONTENT}" for method in ("post", "patch", "delete")}
    others = {f"post {CONTENT}/restore", "patch /api/data/abstracts/{id}", f"post {ENSURE}", f"delete {RAW}"}
    assert guarded == on_records | others
    assert "ETag" in paths[f"{CONTENT}/one"]["get"]["responses"]["200"]["headers"]


async def test_a_misspelt_guard_stops_a_delete_and_is_told_its_name(api, thing):
    typo, deleting = {"expected_revision": 99}, {"_system.state": "deleted"}
    ordinary, deletion = [await api.refused("POST", CONTENT, thing | typo | more) for more in ({}, DELETED)]
    assert (deletion["status"], deletion["issues"]) == (422, ordinary["issues"])
    with pytest.raises(Refused, match="did you mean 'expectedRevision'"):
        await call_tool(api, "writeRecord", **thing, **typo, **DELETED)
    items = [
        thing | DELETED | typo,
        {"op": "delete", **address(thing), **typo},
        {"op": "patch", **address(thing), "set": deleting, **typo},
        {"op": "patch", **address(thing), "set": deleting | typo},
    ]
    for result in (await api.batch(items))["results"]:
        assert "did you mean 'expectedRevision'" in result["error"]["message"]
    assert (await api.read(thing))["revision"] == 2


async def test_a_time_or_a_variant_that_cannot_be_read_stops_a_delete(api, thing):
    items = [
        thing | {"_system": {"state": "deleted", "observedAt": "banana"}},
        {"op": "patch", **address(thing), "set": {"_system.state": "deleted", "_system.observedAt": 5}},
        thing | DELETED | {"variant": 7},
    ]
    paths = [each["error"]["issues"][0]["path"] for each in (await api.batch(items))["results"]]
    assert paths == ["/items/0/_system/observedAt", "/items/1/_system/observedAt", "/items/2/variant"]
    assert (await api.write(await api.read(thing) | DELETED))["status"] == "deleted"


async def test_a_rounded_decimal_is_named_on_every_route_that_stores_one(api, thing):
    await api.batch([risk("one"), risk("other")])
    ends = {"from": {"recordId": "s/k/one"}, "to": {"recordId": "s/k/other"}}
    link = {"relationshipDefinitionId": "RELATED_TO", **ends, "data": {"x": ...}}
    for method, path, body, place in [
        ("POST", CONTENT, thing | {"data": {"x": [1.5, ...]}}, "/data/x/1"),
        ("PATCH", CONTENT, address(thing) | {"set": {"data.y": ...}}, "/set/data.y"),
        ("POST", BATCH, {"items": [record("decimal", {"x": ...})]}, "/items/0/data/x"),
        ("POST", "/api/data/land", {"mappingId": "tracker-raw", "payloads": [{"x": ...}]}, "/payloads/0/x"),
        ("POST", "/api/data/relationships", {"items": [link]}, "/items/0/data/x"),
        ("POST", ENSURE, [PACK | {"x": ...}], "/0/x"),
    ]:
        assert warned(await api.ok(method, path, with_decimal(body)), "NUMBER_ROUNDED") == [place]
    assert (await api.read(thing))["data"] == {"x": [1.5, float(LONG)], "y": float(LONG)}


async def test_a_rounded_decimal_is_named_over_mcp(api):
    written = await api.post("/mcp", with_decimal(tool_call("writeRecord", record("mcp", {"x": ...}))))
    assert warned(written["result"]["structuredContent"], "NUMBER_ROUNDED") == ["/data/x"]
    arguments = {"memoryUrn": "main", "type": "things", "fields": {"warnings": ...}}
    result = (await api.post("/mcp", with_decimal(tool_call("hadron_create_object", arguments))))["result"]
    assert result["structuredContent"]["warnings"] == float(LONG)
    assert warned(json.loads(result["content"][1]["text"]), "NUMBER_ROUNDED") == ["/fields/warnings"]


async def test_a_rounded_decimal_is_named_over_graphql(api):
    fields = f"{{a: $v, b: {LONG}}}"
    query = f'mutation ($v: JSON) {{ createObject(memoryRef: "main", type: "things", fields: {fields}) }}'
    reply = await api.post("/graphql", with_decimal({"query": query, "variables": {"v": ...}}))
    assert reply["data"]["createObject"]["b"] == float(LONG)
    assert warned(reply["extensions"], "NUMBER_ROUNDED") == ["/variables/v", "/query"]
