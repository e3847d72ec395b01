"""The tools' schemas, through each vendor's own converter. Nothing here uses the network.

The SDKs take seconds to import, so only the test that needs one pays for it.
"""

import json
from functools import cache
from unittest.mock import Mock

import httpx
import jsonschema
import pytest
from mcp import types

from benchmarks.tools import definition_chars
from tests.api.agents import call_tool
from tests.service import pack


@pytest.fixture(scope="module")
async def tools(module_api):
    listed = await module_api.post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    return [types.Tool.model_validate(each) for each in listed["result"]["tools"]]


def places(schema, at=()):
    """The path of every argument and of every key inside one."""
    for form in schema.get("anyOf") or schema.get("any_of") or [schema]:
        assert "OBJECT" not in str(form.get("type")).upper() or form["properties"], f"{at} can hold nothing"
        for name, part in form.get("properties", {}).items():
            yield (*at, name)
            yield from places(part, (*at, name))
        if "items" in form:
            yield from places(form["items"], at)


def strict(tool):
    from agents.mcp.util import MCPUtil

    server = Mock(tool_input_guardrails=None, tool_output_guardrails=None)
    server.name = "memorix"
    converted = MCPUtil.to_function_tool(tool, server, convert_schemas_to_strict=True)
    assert converted.strict_json_schema, f"{tool.name} fell back"
    return converted.params_json_schema


def for_anthropic(tool):
    from anthropic import transform_schema

    return transform_schema(tool.input_schema)


def for_gemini(tool):
    """Its converter has no public name, so this reads the request that the SDK hands to a mock."""
    client, sent = gemini()
    client.models.generate_content(model="any", contents="hello", config={"tools": [tool]})
    [declared] = json.loads(sent.pop().content)["tools"][0]["functionDeclarations"]
    return declared["parameters"]


@cache
def gemini():
    from google import genai

    sent = []
    mock = httpx.MockTransport(lambda request: sent.append(request) or httpx.Response(200, json={}))
    options = {"base_url": "http://127.0.0.1", "httpx_client": httpx.Client(transport=mock)}
    return genai.Client(vertexai=False, api_key="none", http_options=options), sent


@pytest.mark.parametrize("convert", [strict, for_anthropic, for_gemini])
def test_each_sdk_converts_every_tool_and_loses_no_argument(tools, convert):
    for tool in tools:
        assert list(places(convert(tool))) == list(places(tool.input_schema))


def test_all_definitions_together_stay_small():
    assert definition_chars() < 20_000


def filled(schema, value):
    """The value as a model in strict mode sends it: every key, with null for those that it does not want."""
    if isinstance(value, list):
        return [filled(schema["items"], each) for each in value]
    if isinstance(value, dict):
        return {name: filled(part, value.get(name)) for name, part in schema["properties"].items()}
    return value


async def test_calls_in_strict_mode_mean_what_they_say(api, tools):
    await api.ensure(pack())
    schemas = {tool.name: strict(tool) for tool in tools}

    async def call(name, /, **arguments):
        sent = filled(schemas[name], arguments)
        jsonschema.validate(sent, schemas[name])
        return await call_tool(api, name, **sent)

    things = {"memoryUrn": "main", "type": "things"}
    made = await call("hadron_create_object", **things, key="a", fields='{"n": 1.0, "none": null, "t": "{}"}')
    assert made == {"id": f"{api.org}:things:a", "type": "things", "n": 1.0, "none": None, "t": "{}"}
    assert (await call("hadron_find_objects", **things, match='{"n": 1}'))["objects"] == [made]
    concept = {"title": "B", "identifiers": {"primary": {"kind": "key", "value": "b"}}}
    written = await call("writeRecord", ref=f"{api.org}:things:b", concept=concept, data='{"n": 2}')
    assert (written["record"]["concept"], written["record"]["data"]) == (concept, {"n": 2})
    query = {"where": '{"n": {"$gt": 0}}', "sort": [{"path": "n", "order": "desc"}, {"path": "t"}]}
    found = await call("findRecords", find="things", **query)
    assert [each["recordId"] for each in found["records"]] == ["b", "a"]
    query = {"groupBy": ['{"path": "n", "width": 10}'], "measures": '{"all": {"op": "sum", "path": "n"}}'}
    [group] = (await call("findRecords", find="things", **query))["groups"]
    assert (group["key"], group["measures"]) == ([0], {"all": 3})
    [hit] = (await call("semanticSearch", search={"text": "B"}))["records"]
    assert hit["recordId"] == "b"
    assert len((await call("readHistory", ref=made["id"]))["items"]) == 1

    rounded = await call("writeRecord", ref=made["id"], concept=concept, data='{"n": 0.12345678901234567891}')
    assert [(each["path"], each["code"]) for each in rounded["warnings"]] == [("/data/n", "NUMBER_ROUNDED")]
