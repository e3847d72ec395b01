"""The MCP endpoint, and the tools beyond the object store's."""

import json

import jsonschema
import pytest
from mcp import Client, MCPError

from memorix_data.services.objects import Objects
from tests.api.agents import as_text, call_tool, printed, printed_object, refusal, tool_call
from tests.service import Api, content_type, drop_org, object_type, pack, record
from tests.shared import shipped_pack

PAGED = ("listPending", "readHistory", "runAnalytics")
SCHEMA = {"type": "object", "required": ["verdict"]}
NAMED = {"name": "A name", "meaning": "A meaning"}
PACK = pack(
    object_type("things", content_type(), content_type("reviews", schema={"": SCHEMA})),
    object_type("steps", fields=[{"path": "data.n", "valueType": "number"}]),
    object_type("pages"),
    abstractTypes=[
        {"id": "Step", **NAMED, "category": "entity", "properties": [], "members": [{"objectType": "steps"}]}
    ],
    relationshipDefinitions=[
        {
            "id": "NEXT",
            **NAMED,
            "directionality": "directed",
            "from": {"abstractType": "Step", "path": "next"},
            "to": {"abstractType": "Step", "path": "previous"},
            "discoveryRules": [{"id": "linked", "kind": "explicit"}],
        }
    ],
)


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure([PACK, shipped_pack("market")])
    steps = [record(f"{n:04}", {"n": n}, "steps/snapshots") for n in range(1001)]
    await module_api.batch(steps[:1000])
    await module_api.write(steps[1000])
    ends = [{"recordId": each["recordId"]} for each in steps[:4]]
    links = [{"relationshipDefinitionId": "NEXT", "from": ends[n], "to": ends[n + 1]} for n in range(3)]
    await module_api.post("/api/data/relationships", {"items": links})
    return module_api


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_specifications_examples_run_as_printed_through_the_official_client(
    server, http, mongo, mode
):
    create, find = map(json.loads, printed(r'\{\n  "tool"'))
    letta = {"id": "acme.com:competitor:letta", **printed_object()}
    drop_org(mongo, "acme.com")
    try:
        await Api(http, "acme.com").ensure(shipped_pack("market"))
        async with Client(f"{server.url}/mcp", mode=mode) as client:
            schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
            for example, expected in ((create, letta), (find, {"objects": [letta], "total": 1})):
                name = example.pop("tool")
                jsonschema.validate(as_text(example), schemas[name])
                assert (await client.call_tool(name, example)).structured_content == expected

            fields = {"float": 1.0, "none": None, "ref": {"$ref": "a", "$id": None}, "big": 2**63 - 1}
            merged = await client.call_tool("hadron_update_object", {"ref": letta["id"], "fields": fields})
            assert json.dumps(merged.structured_content) == json.dumps(letta | fields)
            again = await client.call_tool("hadron_create_object", create)
            assert again.is_error and "hadron_update_object" in again.structured_content["next"]
            await client.call_tool("hadron_delete_object", {"ref": letta["id"]})
            gone = await client.call_tool("hadron_get_object", {"ref": letta["id"]})
            assert (gone.is_error, gone.content[0].text) == (False, "Object not found.")
            with pytest.raises(MCPError, match="did you mean 'findRecords'"):
                await client.call_tool("find_records", {})
    finally:
        drop_org(mongo, "acme.com")
    assert "Letta" not in server.log.read_text()


async def test_tools_say_whether_they_read_or_may_destroy(api):
    reply = await api.ok("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    tools = reply["result"]["tools"]
    hints = {tool["name"]: tool["annotations"] for tool in tools}
    destructive = {
        "hadron_update_object",
        "hadron_delete_object",
        "writeRecord",
        "writeRecords",
        "link",
        "remember",
    }
    assert {name for name, hint in hints.items() if hint["destructiveHint"]} == destructive
    twins = {name for name, hint in hints.items() if not hint["idempotentHint"]}
    assert twins == {"hadron_create_object", "remember"}
    assert {name for name, hint in hints.items() if not hint["readOnlyHint"]} == {
        "hadron_create_object",
        "declareType",
        "runFunction",
        *destructive,
    }
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool["inputSchema"])
        assert "cursor" not in tool["inputSchema"]["properties"] or tool["name"] in PAGED


async def test_the_catalog_is_outlined_and_one_type_is_described_in_full(api):
    outline = await call_tool(api, "describeCatalog")
    main, market = outline["memories"]
    assert (main, market) == (f"{api.org}::main", f"{api.org}::market")
    types = {each["id"]: each for each in outline["objectTypes"]}
    assert types["competitor"]["memories"] == [market]
    assert types["steps"]["fields"] == {"data.n": "number"}
    assert {"id": "Step", "properties": [], "members": ["steps"]} in outline["abstractTypes"]
    assert [each["id"] for each in outline["relationshipDefinitions"]] == ["NEXT"]
    [things] = (await call_tool(api, "describeCatalog", objectType="things"))["objectTypes"]
    assert things["contentTypes"][1]["schema"] == {"": SCHEMA}
    narrow = await call_tool(api, "describeCatalog", memoryUrn=market)
    assert [each["id"] for each in narrow["objectTypes"]] == ["competitor"]
    assert (
        "did you mean 'things'"
        in (await refusal(call_tool(api, "describeCatalog", objectType="thing"))).body["message"]
    )


async def test_find_records_answers_like_rest_without_a_cursor(api):
    query = {
        "find": "steps",
        "where": {"n": {"$lt": 3}},
        "sort": [{"path": "n", "order": "desc"}],
        "count": True,
    }
    by_rest = await api.post("/v1/query", query)
    assert by_rest.pop("nextCursor") is None and by_rest["total"] == 3
    assert await call_tool(api, "findRecords", **query, cursor="dropped") == by_rest | {"truncated": False}


async def test_find_records_clamps_limit_and_depth(api):
    found = await call_tool(api, "findRecords", find="steps", limit=5000, select=["n"])
    assert (len(found["records"]), found["truncated"]) == (1000, True)
    query = {"find": "steps", "where": {"n": {"$eq": 0}}, "expand": [{"type": "NEXT", "depth": 3}]}
    for reply, reached in (
        (await api.post("/v1/query", query), 3),
        (await call_tool(api, "findRecords", **query), 2),
    ):
        assert len(reply["related"][0]["records"]) == reached


async def test_semantic_search_ranks_the_filtered_records_within_its_ceiling(api):
    address = {"objectType": "steps", "contentType": "snapshots"}
    items = [address | {"recordId": f"s/k/{n:04}", "vector": [1, n / 100]} for n in range(120)]
    await api.ok("PUT", "/api/data/vectors", {"model": "own", "items": items})
    vector = {"near": [1, 0], "model": "own"}
    found = await call_tool(
        api, "semanticSearch", find="steps", vector=vector | {"k": 3}, where={"n": {"$gte": 50}}
    )
    assert [each["data"]["n"] for each in found["records"]] == [50, 51, 52]
    assert found["records"][0]["score"] == pytest.approx(1.25**-0.5)
    found = await call_tool(api, "semanticSearch", find="steps", vector=vector | {"k": 500}, limit=500)
    assert (len(found["records"]), found["truncated"]) == (100, True)


async def test_a_skill_works_through_its_pending_list(api):
    await api.write(record("todo", {"a": 1}))
    work = {"objectType": "things", "contentType": "reviews", "source": "snapshots"}
    [item] = (await call_tool(api, "listPending", **work))["items"]
    subject = await call_tool(api, "readSubject", objectType="things", recordId=item["recordId"])
    assert subject["contents"]["snapshots"][0]["data"] == {"a": 1}
    based_on = {"provenance": {"basedOn": {"snapshots": item["sourceRevision"]}}}
    review = record("todo", {"verdict": "fine"}, "things/reviews", _system=based_on)
    written = await call_tool(api.acting("reviewer"), "writeRecord", **review, memoryUrn=f"{api.org}::main")
    assert written["record"] == await api.read(review)
    assert written["record"]["_system"]["provenance"]["caller"] == "reviewer"
    assert (await call_tool(api, "listPending", **work))["items"] == []


@pytest.mark.parametrize(
    ("name", "arguments", "code", "said"),
    [
        (
            "hadron_create_object",
            {"type": "things", "fields": {}},
            "BAD_REQUEST",
            "/memoryUrn: this key is required",
        ),
        (
            "hadron_create_object",
            {"memoryUrn": "main", "type": "things", "fields": "[]"},
            "BAD_REQUEST",
            "/fields: expected an object",
        ),
        ("findRecords", {"find": "steps", "where": "{n: 1}"}, "BAD_REQUEST", "/where: expected an object or"),
        ("findRecords", {"find": "steps", "where": "[" * 10**5}, "LIMIT_EXCEEDED", "est"),
        ("findRecords", {"find": "steps", "maxChars": 0}, "BAD_REQUEST", "/maxChars: "),
        ("writeRecord", record("a", '{"n": "\ud83d"}'), "RECORD_INVALID", "/data/n: "),
        ("writeRecord", record("a", '{"n": NaN}'), "RECORD_INVALID", "/data/n: "),
        ("writeRecords", {"items": ["{}", "{"]}, "BAD_REQUEST", "/items/1: "),
        ("readSubject", {"ref": 5}, "BAD_REQUEST", "/ref: "),
        ("readHistory", {"ref": "letta"}, "RECORD_NOT_FOUND", "like org:type:key"),
        ("hadron_find_objects", {"memoryUrn": "main"}, "BAD_REQUEST", "/type: this key is required"),
        (
            "hadron_find_objects",
            {"memoryUrn": "main", "type": "things", "limt": 1},
            "QUERY_INVALID",
            "did you mean 'limit'",
        ),
        ("hadron_update_object", {"ref": "letta", "fields": {}}, "RECORD_NOT_FOUND", "like org:type:key"),
        ("hadron_delete_object", {"ref": "a:b:c", "hard": "false"}, "BAD_REQUEST", "/hard: "),
        (
            "findRecords",
            {"find": "steps", "where": {"n": 5}},
            "QUERY_INVALID",
            "/where/n: expected an operator",
        ),
        ("findRecords", {"find": "steps", "memoryUrn": 5}, "BAD_REQUEST", "/memoryUrn: "),
        ("findRecords", {"find": "steps", "limit": 0}, "QUERY_INVALID", "/limit: "),
        ("semanticSearch", {"find": "steps", "text": "a"}, "QUERY_INVALID", "/vector: this key is required"),
        ("writeRecord", record("a", {}, "things/reviews"), "CONTENT_INVALID", "verdict"),
        ("writeRecord", record("a", {"n": 2**63}), "RECORD_INVALID", "/data/n: "),
        ("readSubject", {"objectType": "things", "\ud83d": 1}, "BAD_REQUEST", "surrogate"),
    ],
)
async def test_a_refusal_tells_a_model_what_to_correct(api, name, arguments, code, said):
    refused = await refusal(call_tool(api, name, **arguments))
    assert refused.code == code
    assert said in refused.body["message"]
    assert "/api/" not in refused.body["next"] and "/docs" not in refused.body["next"]


async def test_large_results_are_cut_or_refused(api):
    await api.batch([record(n, {"text": "x" * 400_000}, "pages/snapshots") for n in range(3)])
    records = await call_tool(api, "findRecords", find="pages")
    objects = await call_tool(api, "hadron_find_objects", memoryUrn="main", type="pages")
    assert (len(records["records"]), records["truncated"]) == (2, True)
    assert (len(objects["objects"]), objects["truncated"], objects["total"]) == (2, True, 3)
    data = {"verdict": "x" * 3_000_000}
    await api.write(record("huge", data))
    await api.write(
        record("huge", data, "things/reviews", _system={"provenance": {"basedOn": {"snapshots": 1}}})
    )
    refused = await refusal(call_tool(api, "readSubject", objectType="things", recordId="s/k/huge"))
    assert refused.code == "LIMIT_EXCEEDED" and "select" in refused.body["message"]


async def test_the_endpoint_is_guarded_like_any_route(api):
    message = tool_call("describeCatalog", {})
    for foreign in ({"host": "memorix.example"}, {"origin": "https://memorix.example"}):
        assert (await api.refused("POST", "/mcp", message, foreign))["code"] == "FORBIDDEN"
    assert (await api.refused("POST", "/mcp", b"{"))["code"] == "BAD_JSON"
    assert (await api.refused("POST", "/mcp", message | {"id": "\ud83d"}))["code"] == "BAD_REQUEST"
    assert (await api.refused("POST", "/mcp", message | {"id": "x" * 2**20}))["code"] == "LIMIT_EXCEEDED"
    assert (await api.refused("GET", "/mcp"))["status"] == 405
    response = await api.send("POST", "/mcp", json.dumps(message).encode("utf-16"))
    assert response.json()["result"]["isError"] is False
    assert response.headers["x-request-id"] and "mcp-session-id" not in response.headers


@pytest.mark.parametrize(
    "message", [None, [], {}, tool_call("findRecords", []), tool_call(5, {})], ids=range(5)
)
async def test_a_message_that_breaks_the_protocol_gets_its_error(api, message):
    response = await api.send("POST", "/mcp", json.dumps(message).encode())
    assert response.status_code < 500
    assert response.json()["error"]["code"] in (-32600, -32602)


async def test_a_bug_is_masked_and_logged_without_content(api, monkeypatch, capfd, caplog):
    async def broken(self, scope, new):
        raise KeyError(new.fields)

    monkeypatch.setattr(Objects, "create", broken)
    arguments = {"memoryUrn": "main", "type": "things", "fields": {"a": "confidential"}}
    refused = await refusal(call_tool(api, "hadron_create_object", **arguments))
    logged = capfd.readouterr().err
    assert refused.code == "INTERNAL"
    assert "confidential" not in json.dumps(refused.body) + logged + caplog.text
    [line] = map(json.loads, logged.splitlines())
    assert (line["event"], line["request_id"]) == ("failure", refused.body["request_id"])
