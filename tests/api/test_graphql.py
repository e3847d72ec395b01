"""What is particular to GraphQL: literals, limits, and the shape of errors."""

import json
import re
import subprocess
import sys

import pytest
from graphql import build_client_schema, get_introspection_query

from memorix_data.services.objects import Objects
from tests.api.agents import graphql, printed, printed_object
from tests.service import Api, drop_org, pack, record
from tests.shared import ROOT, shipped_pack


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(pack())
    return module_api


def creating(fields):
    return f'createObject(memoryRef: "main", type: "things", fields: {fields})'


def codes(reply):
    return [error["extensions"]["code"] for error in reply["errors"]]


async def test_the_specifications_examples_run_as_printed(http, mongo):
    [create], [find] = printed(r"mutation \{"), printed(r"query \{")
    drop_org(mongo, "acme.com")
    try:
        await Api(http, "acme.com").ensure(shipped_pack("market"))
        made, found = [(await http.post("/graphql", json={"query": each})).json() for each in (create, find)]
    finally:
        drop_org(mongo, "acme.com")
    letta = {"id": "acme.com:competitor:letta", **printed_object()}
    assert made == {"data": {"createObject": letta}}
    assert found == {"data": {"findObjects": {"objects": [letta], "total": 1}}}


async def test_introspection_shows_the_specifications_signatures(api):
    schema = build_client_schema((await graphql(api, get_introspection_query()))["data"])
    served = {
        name: f"{name}({''.join(f'{key}:{each.type}' for key, each in field.args.items())}):{field.type}"
        for name, field in (schema.query_type.fields | schema.mutation_type.fields).items()
    }
    signatures = [
        "".join("".join(line.partition("#")[0].replace(",", "").split()) for line in block.splitlines())
        for block in printed(r"\w+\((\n|ref)")
    ]
    assert sorted(served.values()) == sorted(signatures)


async def test_a_literal_is_exact_and_may_hold_variables(api):
    fields = "{big: 9223372036854775807, f: 1.0, word: number, none: null, a: $a, b: $b, list: [$a, $b]}"
    reply = await graphql(api, f"mutation ($a: JSON, $b: JSON) {{ {creating(fields)} }}", {"a": {"$ref": 1}})
    made = reply["data"]["createObject"]
    expected = {"big": 2**63 - 1, "f": 1.0, "word": "number", "none": None, "a": {"$ref": 1}}
    expected = {"id": made["id"], "type": "things", **expected, "list": [{"$ref": 1}, None]}
    assert json.dumps(made) == json.dumps(expected)


@pytest.mark.parametrize("number", ["9223372036854775808", "1e999", "9" * 5000], ids=len)
async def test_a_literal_that_cannot_be_stored_is_named(api, number):
    reply = await graphql(api, f"mutation {{ {creating(f'{{n: {number}}}')} }}")
    assert codes(reply) == ["RECORD_INVALID"]
    assert reply["errors"][0]["message"].startswith("/fields/n: ")


FIND = 'findObjects(memoryRef: "main", type: "things")'
DOUBLING = " ".join(f"fragment f{n} on Query {{ ...f{n + 1} ...f{n + 1} }}" for n in range(15))
FAULTY = {
    "empty": ("", "BAD_REQUEST"),
    "unclosed": ("{ object(", "BAD_REQUEST"),
    "half a surrogate": ('{ object(ref: "\ud83d") }', "BAD_REQUEST"),
    "unknown field": ("{ objekt }", "BAD_REQUEST"),
    "missing argument": ("{ object }", "BAD_REQUEST"),
    "missing variable": ("query ($r: ID!) { object(ref: $r) }", "BAD_REQUEST"),
    "two operations": ("query a { __typename } query b { __typename }", "BAD_REQUEST"),
    "subscription": ("subscription { object }", "BAD_REQUEST"),
    "type definition": ("type A { a: Int }", "BAD_REQUEST"),
    "long": (f'{{ object(ref: "{"x" * 2**20}") }}', "LIMIT_EXCEEDED"),
    "many tokens": (f"mutation {{ {creating('[' + '1 ' * 10_000 + ']')} }}", "LIMIT_EXCEEDED"),
    "long integer": (f"{{ {FIND[:-1]}, limit: {'9' * 5000}) {{ total }} }}", "BAD_REQUEST"),
    "many comments": ("#\n" * 10_000 + "{ __typename }", "LIMIT_EXCEEDED"),
    "deep literal": (f"mutation {{ {creating('[' * 4000 + ']' * 4000)} }}", "LIMIT_EXCEEDED"),
    "deep selection": ("{ a " * 30 + "}" * 30, "LIMIT_EXCEEDED"),
    "many aliases": ("{" + " ".join(f"a{n}: {FIND} {{ total }}" for n in range(51)) + "}", "LIMIT_EXCEEDED"),
    "many repeats": ("{" + f"{FIND} {{ total }} " * 9 + "}", "LIMIT_EXCEEDED"),
    "fragment cycle": ("{ ...f } fragment f on Query { ...f }", "LIMIT_EXCEEDED"),
    "doubling fragments": (f"{{ ...f0 }} {DOUBLING}", "LIMIT_EXCEEDED"),
}


@pytest.mark.parametrize(("document", "code"), FAULTY.values(), ids=FAULTY)
async def test_a_faulty_document_gets_a_code_and_runs_nothing(api, document, code):
    reply = await graphql(api, document)
    assert set(codes(reply)) == {code}
    assert "data" not in reply


async def test_fifty_aliases_and_a_named_operation_run(api):
    aliases = " ".join(f'a{n}: object(ref: "none")' for n in range(50))
    reply = await graphql(api, f"query one {{ __typename }} query many {{ {aliases} }}", operationName="many")
    assert reply == {"data": {f"a{n}": None for n in range(50)}}


@pytest.mark.parametrize("value", ["\ud83d", 2**70, float("nan"), [{}], "x" * 9999], ids=range(5))
async def test_a_variable_of_the_wrong_type_is_a_bad_request(api, value):
    document = 'query ($n: Int) { findObjects(memoryRef: "main", type: "things", limit: $n) { total } }'
    assert codes(await graphql(api, document, {"n": value})) == ["BAD_REQUEST"]


async def test_a_repeated_variable_cannot_outgrow_a_body(api):
    document = f"mutation ($v: JSON) {{ {creating('{list: [' + '$v ' * 100 + ']}')} }}"
    reply = await graphql(api, document, {"v": "x" * 2**20})
    assert reply["errors"][0]["message"].startswith("/variables: the body limit")
    assert (await graphql(api, document, {"v": 1}))["data"]["createObject"]["list"] == [1] * 100


async def test_aliases_cannot_multiply_a_reply_without_bound(api):
    await api.write(record("large", {"text": "x" * 3_000_000}))
    reads = " ".join(f'a{n}: object(ref: "{api.org}:things:s/k/large")' for n in range(15))
    assert codes(await graphql(api, f"{{ {reads} }}")) == ["LIMIT_EXCEEDED"] * 3
    copies = " ".join(f"a{n}: objects" for n in range(15))
    assert codes(await graphql(api, f"{{ {FIND} {{ {copies} }} }}")) == ["LIMIT_EXCEEDED"]


async def test_a_request_that_is_not_graphql_gets_the_services_own_error(api):
    bodies = {
        b"{": "BAD_JSON",
        b"[]": "BAD_REQUEST",
        b'{"query": 1}': "BAD_REQUEST",
        b"[" * 9999: "LIMIT_EXCEEDED",
    }
    for body, code in bodies.items():
        assert (await api.refused("POST", "/graphql", body))["code"] == code
    assert (await api.refused("GET", "/graphql"))["status"] == 405


async def test_a_bug_is_masked_and_logged_without_content(api, monkeypatch, capfd, caplog):
    async def broken(self, scope, new):
        raise KeyError(new.fields)

    await graphql(api, f"mutation {{ {creating('{id: confidential}')} }}")
    monkeypatch.setattr(Objects, "create", broken)
    reply = await graphql(api, f"mutation {{ {creating('{a: confidential}')} }}")
    logged = capfd.readouterr().err
    assert codes(reply) == ["INTERNAL"]
    assert "confidential" not in json.dumps(reply) + logged + caplog.text
    [line] = map(json.loads, logged.splitlines())
    assert line["request_id"] == reply["errors"][0]["extensions"]["request_id"]
    assert line["errors"][0]["type"] == "builtins.KeyError"


def test_the_application_loads_neither_protocol_library_until_it_is_asked():
    script = "import sys, memorix_api.app; print({'strawberry', 'graphql', 'mcp'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


async def test_a_refused_mutation_stops_the_rest_and_undoes_nothing(api):
    steps = ("{step: 1}", "{id: 2}", "{step: 3}")
    reply = await graphql(
        api, "mutation {" + " ".join(f"m{n}: {creating(each)}" for n, each in enumerate(steps)) + "}"
    )
    assert (reply["data"], reply["errors"][0]["path"]) == (None, ["m1"])
    stored = await api.post("/v1/query", {"find": "things", "where": {"step": {"$exists": True}}})
    assert [each["data"] for each in stored["records"]] == [{"step": 1}]


async def test_the_manuals_examples_run(http, org):
    api, manual = Api(http, org), (ROOT / "docs" / "agents.md").read_text(encoding="utf-8")
    await api.ensure(shipped_pack("market"))
    create, find = re.findall(r"(?s)```graphql\n(.*?)```", manual.replace("default::", f"{org}::"))
    made = (await graphql(api, create))["data"]["createObject"]
    assert (await graphql(api, find))["data"]["findObjects"] == {"objects": [made], "total": 1}


@pytest.mark.parametrize("nothing", ["", None, [], "{}", "null"])
async def test_an_empty_name_or_empty_variables_count_as_absent(api, nothing):
    body = {
        "query": "query A { __typename }",
        "operationName": "",
        "variables": nothing,
        "extensions": nothing,
    }
    for path in ("/graphql", "/graphql/"):
        assert await api.post(path, body) == {"data": {"__typename": "Query"}}


async def test_variables_may_be_json_text(api):
    query = "query ($shown: Boolean!) { __typename @include(if: $shown) }"
    assert await graphql(api, query, '{"shown": true}') == {"data": {"__typename": "Query"}}
    for text in ("{shown", "1"):
        refusal = await api.refused("POST", "/graphql", {"query": query, "variables": text})
        assert (refusal["code"], refusal["issues"][0]["path"]) == ("BAD_REQUEST", "/variables")
