"""Whole writes: what is stored, what comes back, and what is refused."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memorix_data.format.envelope import validate_record
from memorix_data.format.values import same
from tests.service import CONTENT, Api, address, content_type, object_type, pack, record
from tests.shared import spec_examples

ANALYSIS = content_type(
    "analysis",
    discriminator={"path": "data.template", "defaultValue": "summary"},
    schema={"risk": {"type": "object", "required": ["score"]}},
    writer={"risk": "risk-skill"},
)
PACK = pack(
    object_type(
        "things",
        content_type(buckets=True),
        ANALYSIS,
        content_type("strict", discriminator={"path": "data.kind", "required": True}, writer="keeper"),
        content_type("steps", owner="step", writer={"": "runner"}, schema={"": {"maxProperties": 1}}),
        content_type("checked", schema={"": {"properties": {"text": {"pattern": r"^(\w+ ?)+$"}}}}),
        fields=[{"path": "data.status", "valueType": "string", "enum": ["open", "done"]}],
    ),
    object_type("alerts", content_type(buckets=True), category="event"),
)


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(PACK)
    return module_api


async def test_the_worked_example_is_accepted_as_printed(http, org, mongo):
    api = Api(http, org)
    example_pack, example = spec_examples()
    await api.ensure(example_pack)
    response = await api.send("POST", CONTENT, example)
    assert response.status_code == 201
    [row] = mongo[f"{org}-memorix-entity"]["work-items-snapshots"].find()
    assert validate_record(row).ok
    assert (row["data"], row["insights"], row["revision"]) == (example["data"], example["insights"], 1)


def without(envelope, key):
    return {name: value for name, value in envelope.items() if name != key}


NO_ISSUER = {"title": "t", "identifiers": {"primary": {"kind": "k", "value": "v"}}}
DELETION = {"deletedAt": "2025-01-01T00:00:00Z", "by": "x", "via": "content"}


@pytest.mark.parametrize(
    ("envelope", "status", "code", "issue"),
    [
        (record("r", route="nothing/snapshots"), 400, "ROUTE_UNKNOWN_OBJECT_TYPE", None),
        (record("r", route="things/nothing"), 400, "ROUTE_UNKNOWN_CONTENT_TYPE", None),
        (record("r", route="Things/snapshots"), 400, "ROUTE_UNSAFE_OBJECT_TYPE", None),
        (record("r", route="things\n/snapshots"), 400, "ROUTE_UNSAFE_OBJECT_TYPE", None),
        (record("r", route="t" * 250 + "/snapshots"), 400, "ROUTE_UNSAFE_OBJECT_TYPE", None),
        (record("r", route="things/snap_shots"), 400, "ROUTE_UNSAFE_CONTENT_TYPE", None),
        (record("r", route="things/relationships"), 400, "ROUTE_RESERVED_RELATIONSHIPS", None),
        (record("r", dataCategory="event"), 400, "ROUTE_CATEGORY_MISMATCH", None),
        (without(record("r"), "objectType"), 400, "BAD_REQUEST", ("/objectType", "BAD_REQUEST")),
        ([], 400, "BAD_REQUEST", None),
        (record("r", expectedRevision="1"), 400, "BAD_REQUEST", ("/expectedRevision", "BAD_REQUEST")),
        (record("r", surprise=1), 422, "RECORD_INVALID", ("/surprise", "V2-UNKNOWN-ROOT")),
        (record("r", _id="x"), 422, "RECORD_INVALID", ("/_id", "V2-UNKNOWN-ROOT")),
        (record("r", format="memorix-record/1"), 422, "RECORD_INVALID", ("/format", "V2-FORMAT")),
        (without(record("r"), "data"), 422, "RECORD_INVALID", ("/data", "V2-REQUIRED")),
        (record("r", _system=[]), 422, "RECORD_INVALID", ("/_system", "V2-TYPE")),
        (record("r", _markdown="text"), 422, "RECORD_INVALID", ("/_markdown", "V2-TYPE")),
        (record("r", recordId=7), 422, "RECORD_INVALID", ("/recordId", "V2-TYPE")),
        (record("r", recordId="a\0b"), 422, "RECORD_INVALID", ("/recordId", "RECORD_INVALID")),
        (record("r", recordId="é" * 513), 413, "LIMIT_EXCEEDED", ("/recordId", "LIMIT_EXCEEDED")),
        (
            without(record("r", concept=NO_ISSUER), "recordId"),
            422,
            "RECORD_INVALID",
            ("/concept/identifiers/primary/issuer", "V2-REQUIRED"),
        ),
        (
            record("r", _metadata={"private": {}}),
            422,
            "RECORD_INVALID",
            ("/_metadata/private", "V2-METADATA"),
        ),
        (record("r", {"a": 1}, _metadata={"a": 1}), 422, "RECORD_INVALID", ("/_metadata/a", "V2-METADATA")),
        (
            record("r", {}, "things/analysis", insights={"a": 1}),
            422,
            "RECORD_INVALID",
            ("/insights", "V2-BUCKET"),
        ),
        (record("r", {}, "things/strict"), 422, "RECORD_INVALID", ("/data/kind", "V2-DISCRIMINATOR")),
        (
            record("r", {"template": 7}, "things/analysis"),
            422,
            "RECORD_INVALID",
            ("/data/template", "V2-DISCRIMINATOR"),
        ),
        (record("r", {"template": "v" * 257}, "things/analysis"), 413, "LIMIT_EXCEEDED", None),
        (record("r", {"kind": "a"}, "things/strict"), 409, "WRITER_NOT_OWNER", None),
        (record("r", {"template": "risk"}, "things/analysis"), 409, "WRITER_NOT_OWNER", None),
        (record("r", expectedRevision=3), 409, "REVISION_CONFLICT", None),
        (record("r", {"status": ""}), 422, "WRITE_ENUM_INVALID", ("/data/status", "WRITE_ENUM_INVALID")),
        (record("r", {"status": 1}), 422, "WRITE_ENUM_INVALID", ("/data/status", "WRITE_ENUM_INVALID")),
        (
            record("r", {"status": ["open", "x"]}),
            422,
            "WRITE_ENUM_INVALID",
            ("/data/status/1", "WRITE_ENUM_INVALID"),
        ),
        (
            record("r", {"text": "a" * 40 + "!"}, "things/checked"),
            422,
            "CONTENT_INVALID",
            ("/data/text", "CONTENT_INVALID"),
        ),
        (record("r", {"n": [2**63]}), 422, "RECORD_INVALID", ("/data/n/0", "V2-STORABLE")),
        (record("r", {"n": float("nan")}), 422, "RECORD_INVALID", ("/data/n", "V2-STORABLE")),
        (record("r", {"n": float("inf")}), 422, "RECORD_INVALID", ("/data/n", "V2-STORABLE")),
        (record("r", {"a\0": 1}), 422, "RECORD_INVALID", ("/data/a\0", "V2-STORABLE")),
        (record("r", {"\ud83d": 1}), 422, "RECORD_INVALID", ("/data/\\ud83d", "V2-STORABLE")),
        (
            record("r", concept=NO_ISSUER | {"title": "\ud83d"}),
            422,
            "RECORD_INVALID",
            ("/concept/title", "V2-STORABLE"),
        ),
        (record("r", reason="\ud83d"), 400, "BAD_REQUEST", ("/reason", "BAD_REQUEST")),
    ],
)
async def test_a_refused_write_names_its_cause_and_stores_nothing(api, envelope, status, code, issue):
    error = await api.refused("POST", CONTENT, envelope)
    assert (error["status"], error["code"]) == (status, code)
    assert issue is None or issue in [(each["path"], each["code"]) for each in error["issues"]]
    assert await api.get("/api/data/directory", recordId="s/k/r") == {"items": []}


async def test_checks_come_in_their_stated_order(api):
    runner = api.acting("runner")
    await runner.write(record("order", {}, "things/steps", stepId="first"))
    wrong = record(
        "order", {"status": "x", "b": 1}, "things/steps", surprise=1, stepId="other", expectedRevision=9
    )
    codes = [(await api.refused("POST", CONTENT, wrong))["code"]]
    del wrong["surprise"]
    codes.append((await api.refused("POST", CONTENT, wrong))["code"])
    for repair in ({}, {"stepId": "first"}, {"expectedRevision": 1}, {"data": {"a": 1, "b": 1}}):
        wrong |= repair
        codes.append((await runner.refused("POST", CONTENT, wrong))["code"])
    assert codes == [
        "RECORD_INVALID",
        "WRITER_NOT_OWNER",
        "ADDRESS_OWNED",
        "REVISION_CONFLICT",
        "WRITE_ENUM_INVALID",
        "CONTENT_INVALID",
    ]


async def test_an_owner_is_the_step_then_written_by_then_the_caller(api):
    runner, step = api.acting("runner"), record("owned", {}, "things/steps")
    await runner.write(step | {"_metadata": {"writtenBy": "w"}})
    assert (await runner.refused("POST", CONTENT, step))["code"] == "ADDRESS_OWNED"
    # The stored `_metadata` survives a patch, but is not the patch's own claim.
    assert (await runner.refused("PATCH", CONTENT, address(step) | {"set": {"data.a": 1}}))[
        "code"
    ] == "ADDRESS_OWNED"
    assert (await runner.patch(step, set={"data.a": 1}, stepId="w"))["status"] == "updated"
    assert (await runner.refused("POST", CONTENT, step | {"takeOver": True}))["code"] == "ADDRESS_OWNED"
    await runner.write(step | {"takeOver": True, "expectedRevision": 2})
    assert (await runner.refused("DELETE", CONTENT, **address(step), stepId="w"))["code"] == "ADDRESS_OWNED"
    assert (await runner.delete(step))["revision"] == 4


async def test_each_variant_is_a_row_of_its_own_with_its_own_rules(api):
    default = await api.write(record("v", {"text": "a"}, "things/analysis"))
    assert default["record"]["data"]["template"] == "summary"
    assert [each["code"] for each in default["warnings"]] == ["V2-DISCRIMINATOR-DEFAULT"]
    risk = record("v", {"template": "risk"}, "things/analysis")
    assert (await api.acting("risk-skill").refused("POST", CONTENT, risk))["code"] == "CONTENT_INVALID"
    risk["data"]["score"] = 3
    assert (await api.acting("risk-skill").write(risk))["status"] == "created"
    assert (await api.read(risk))["data"]["template"] == "summary"
    assert (await api.read(risk, variant="risk"))["data"]["score"] == 3


@pytest.mark.parametrize("status", [None, "open", ["open", None, "done"], []])
async def test_an_enum_passes_null_and_listed_elements(api, status):
    assert (await api.write(record("enum", {"status": status})))["record"]["data"] == {"status": status}


async def test_the_primary_identifier_gives_the_record_id(api):
    written = await api.write(without(record("a/b"), "recordId"))
    assert written["record"]["recordId"] == "s/k/a/b"


async def test_ids_that_look_alike_in_a_url_are_different_records(api):
    names = ["x/y", "x%2Fy", "é?#", "x y", "x+y"]
    for name in names:
        assert (await api.write(record(name, {"name": name})))["status"] == "created"
    assert [(await api.read(record(name)))["data"]["name"] for name in names] == names


@pytest.mark.parametrize(
    "data",
    [
        {"a.b": 1, "a": {"b": 2}, "$set": 3, "": {"": None}},
        {"link": {"$ref": "a", "$id": "b"}, "list": [{"z": 1, "$id": 2**40, "$ref": "c", "$db": 5}]},
        {"$ref": "a", "$id": "b"},
        {"big": 2**63 - 1, "small": -(2**63), "float": 1.0, "tiny": 5e-324, "zero": -0.0},
        {"_id": {"$oid": "x"}, "$date": 1, "text": "a\0b😀"},
    ],
)
async def test_any_json_comes_back_exactly(api, data):
    sent = record(f"exact-{len(json.dumps(data))}", data)
    await api.write(sent | {"data": {}})
    await api.write(sent)
    await api.patch(sent, set={"concept.title": "patched"})
    assert json.dumps((await api.read(sent))["data"]) == json.dumps(data)
    assert json.dumps((await api.history(sent))[1]["record"]["data"]) == json.dumps(data)


KEYS = st.sampled_from(["$ref", "$id", "$db", "a.b", "", "_id"]) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0")
)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12)


@settings(max_examples=60)
@given(value=VALUES)
async def test_random_json_comes_back_exactly_and_is_then_unchanged(api, value):
    await api.write(record("random", {"value": value}))
    stored = await api.read(record("random"))
    assert same(stored["data"], {"value": value})
    assert (await api.write(stored))["status"] == "unchanged"


ALIKE = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 0.0, -0.0, "1", "$_id"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["$id", "a.b", "a", "", "0"]), inner)
    ),
    max_leaves=8,
)


@settings(max_examples=40)
@given(values=st.lists(ALIKE, min_size=3, max_size=3))
async def test_rows_that_one_batch_changes_each_become_exactly_their_own(api, values):
    """MongoDB works out how each differs from the last example's. The third is too large to go with them."""
    datas = [
        {"value": value, "example": repr(values), "padding": "x" * size}
        for value, size in zip(values, (0, 2000, 40_000), strict=True)
    ]
    sent = [record(f"$alike-{number}", data) for number, data in enumerate(datas)]
    await api.batch(sent)
    assert json.dumps([(await api.read(each))["data"] for each in sent]) == json.dumps(datas)


async def test_a_row_that_is_nested_as_deep_as_allowed_can_change(api):
    for leaf in (1, 1.0):
        data = json.loads('{"a":' * 63 + json.dumps(leaf) + "}" * 63)
        await api.write(record("deep", data))
        assert json.dumps((await api.read(record("deep")))["data"]) == json.dumps(data)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
async def test_a_body_as_windows_saves_it_is_read_like_any_other(api, encoding):
    body = json.dumps(record(encoding, {"word": "café"}), ensure_ascii=False, indent=1).replace("\n", "\r\n")
    response = await api.send("POST", CONTENT, body.encode(encoding), {"content-type": "text/plain"})
    assert response.json()["record"]["data"] == {"word": "café"}


async def test_a_body_that_is_not_json_is_refused_with_its_place(api):
    error = await api.refused("POST", CONTENT, b'{\n  "a": 1,\n  oops}')
    assert (error["code"], error["line"], error["column"]) == ("BAD_JSON", 3, 3)


async def test_a_record_far_larger_as_bson_is_refused_alone(api):
    reply = await api.batch([record("before"), record("wide", {"n": [0] * 1_300_000}), record("after")])
    assert [each["status"] for each in reply["results"]] == ["created", "failed", "created"]
    assert reply["results"][1]["error"]["code"] == "LIMIT_EXCEEDED"


async def test_the_same_content_is_unchanged_and_another_type_is_not(api):
    await api.write(record("same", {"a": 1, "b": 2}))
    again = await api.acting("other").write(
        record("same", {"b": 2, "a": 1}, _system={"provenance": {"run": 2}})
    )
    assert (again["status"], again["record"]["revision"]) == ("unchanged", 1)
    for revision, value in enumerate([True, 1.0], 2):
        assert (await api.write(record("same", {"a": value, "b": 2})))["record"]["revision"] == revision
    based = record("same", {"a": 1.0, "b": 2}, _system={"provenance": {"basedOn": {"raw": 1}}})
    assert (await api.write(based))["status"] == "updated"
    assert len(await api.history(based)) == 4


async def test_the_service_ignores_what_it_owns(api):
    system = {
        "createdAt": "1999-01-01T00:00:00Z",
        "deletion": DELETION,
        "provenance": {"caller": "impostor", "run": 7},
        "_datasource": {"service": "other", "origin": "crm"},
    }
    sent = record("owns", revision=40, score=0.5, properties={"a": 1}, _system=system, context={})
    stored = (await api.acting("lander").write(sent))["record"]
    assert stored["revision"] == 1
    assert not {"score", "properties", "context"} & set(stored)
    assert stored["_system"]["createdAt"] == stored["_system"]["writtenAt"] != system["createdAt"]
    assert stored["_system"]["provenance"] == {"caller": "lander", "run": 7}
    assert without(stored["_system"]["_datasource"], "recordedAt") == {
        "service": "memorix-data",
        "ingress": "content",
        "basis": "declared",
        "origin": "crm",
    }
    assert (await api.write(await api.read(sent, markdown=True)))["status"] == "unchanged"


async def test_a_write_replaces_the_record_but_for_what_carries_over(api):
    lifecycle = [{"process": "import", "processedAt": "2025-01-01T00:00:00Z"}]
    system = {"state": "archived", "observedAt": "2025-01-02T00:00:00Z", "lifecycle": lifecycle}
    markdown = {"content": "# As written", "source": "ai"}
    await api.write(
        record("carry", {"a": 1}, context={"c": 1}, _history=[], _markdown=markdown, _system=system)
    )
    await api.write(record("carry", {"a": 2}))
    stored = await api.read(record("carry"), markdown=True)
    assert {key: stored["_system"][key] for key in system} == system
    assert (stored["_history"], stored["_markdown"], "context" in stored) == ([], markdown, False)


async def test_rendered_markdown_follows_the_data_and_is_left_out_unless_asked_for(api):
    await api.write(record("md", {"word": "first"}, _markdown={"content": "ignored", "source": "json"}))
    await api.patch(record("md"), set={"data.word": "second"})
    markdown = (await api.read(record("md"), markdown=True))["_markdown"]
    assert (markdown["source"], "second" in markdown["content"], "first" in markdown["content"]) == (
        "json",
        True,
        False,
    )
    assert "_markdown" not in await api.read(record("md"))


async def test_observed_at_is_content_only_on_events(api):
    later = {"_system": {"observedAt": "2030-01-01T00:00:00Z"}}
    event = (await api.write(record("seen", route="alerts/snapshots")))["record"]
    assert event["_system"]["observedAt"] == event["_system"]["writtenAt"]
    assert (await api.write(record("seen", route="alerts/snapshots")))["status"] == "unchanged"
    assert (await api.write(record("seen", route="alerts/snapshots", **later)))["status"] == "updated"
    await api.write(record("seen"))
    assert (await api.write(record("seen", **later)))["status"] == "unchanged"


async def test_a_revision_is_valid_from_a_new_observation_else_from_its_write(api):
    observed = {"observedAt": "2025-03-01T01:00:00+02:00"}
    await api.write(record("valid", {"n": 1}, _system=observed, reason="first"))
    await api.write(record("valid", {"n": 2}, _system=observed))
    second, first = await api.history(record("valid"), limit=1)
    assert (first["validFrom"], first["reason"], first["action"]) == (
        "2025-02-28T23:00:00.000Z",
        "first",
        "create",
    )
    assert (second["validFrom"], second["action"]) == (second["writtenAt"], "update")
    assert (await api.read(record("valid"), revision=1))["data"] == {"n": 1}
    assert await api.read(record("valid"), revision=3) is None


async def test_expected_revision_zero_means_that_the_record_must_not_exist(api):
    await api.write(record("zero", expectedRevision=0))
    error = await api.refused("POST", CONTENT, record("zero", expectedRevision=0))
    assert (error["code"], error["currentRevision"]) == ("REVISION_CONFLICT", 1)


@pytest.mark.parametrize("org", ["Acme", "a" * 44, "-a", "a/b", "a~b", ""])
async def test_an_unsafe_org_is_refused(http, org):
    assert (await Api(http, org).refused("POST", "/api/metadata/ensure", pack()))[
        "code"
    ] == "ROUTE_UNSAFE_ORG"


async def test_orgs_share_nothing(http, new_org, mongo):
    dotted = new_org(".b" + "c" * 28)
    one, other = Api(http, dotted), Api(http, new_org())
    await one.ensure(pack())
    await one.write(record("mine"))
    assert f"{dotted.replace('.', '~')}-memorix-entity" in mongo.list_database_names()
    assert (await other.refused("POST", CONTENT, record("mine")))["code"] == "ROUTE_UNKNOWN_OBJECT_TYPE"
    await other.ensure(pack())
    assert await other.read(record("mine")) is None
