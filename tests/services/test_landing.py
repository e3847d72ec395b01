"""Land, sweep and complete, and writing through an abstract."""

import pytest

from tests.service import CONTENT, content_type, object_type, pack, record
from tests.shared import shipped_pack, spec_examples

JANUARY, MAY, AUGUST = (f"2025-{month}-01T00:00:00Z" for month in ("01", "05", "08"))


def path(text):
    return {"op": "path", "path": text}


def mapping(name, purpose, route, outputs):
    source = {"sourceId": "crm"} if purpose == "source" else {}
    return {
        "id": name,
        "purpose": purpose,
        "objectType": route,
        "contentType": "snapshots",
        "map": outputs,
        **source,
    }


FIELDS = {"data.name": {"expr": path("name"), "required": True}, "data.tier": path("tier")}
PACK = pack(
    object_type("things", content_type(deletion="logical")),
    object_type("tracked", content_type(deletion="logical"), category="event"),
    sources=[{"id": "crm"}],
    mappings=[
        mapping("fields", "source", "things", FIELDS),
        mapping("events", "source", "tracked", FIELDS),
        mapping("ids", "source", "things", {"recordId": path("id"), "data": path("$")}),
        mapping(
            "fill",
            "completion",
            "things",
            {"data.slug": path("data.name"), "data.tier": {"op": "constant", "value": "basic"}},
        ),
    ],
)


@pytest.fixture
async def crm(api):
    await api.ensure(PACK)
    return api


async def land(api, *payloads, mapping_id="fields", **options):
    return await api.land(mapping_id, list(payloads), identityPath="key.id", **options)


def payload(number, name="A", **more):
    return {"key": {"id": number}, "name": name, **more}


def landed(number):
    return record("", recordId=f"crm/id/{number}")


async def test_landing_replaces_the_mapped_paths_and_keeps_the_rest(crm):
    await land(crm, payload(7, tier="gold"))
    stored = await crm.read(landed(7))
    assert stored["concept"] == {
        "title": "7",
        "identifiers": {"primary": {"kind": "id", "value": "7", "issuer": "crm"}},
    }
    assert stored["_system"]["provenance"]["mappingId"] == "fields"
    assert [stored["_system"]["_datasource"][key] for key in ("origin", "ingress", "basis")] == [
        "crm",
        "land",
        "declared",
    ]
    await crm.patch(landed(7), set={"data.note": "mine"})
    assert (await land(crm, payload(7, tier="gold")))["counts"]["unchanged"] == 1
    await land(crm, payload(7, "B"), titlePath="name")
    stored = await crm.read(landed(7))
    assert (stored["data"], stored["concept"]["title"]) == ({"name": "B", "note": "mine"}, "B")


async def test_a_bad_payload_fails_alone_with_its_index_and_output_path(crm):
    payloads = [payload(n) for n in range(600)] + [
        {"key": {"id": 1}},
        {"name": "no id"},
        payload(1, 2**70),
        None,
    ]
    reply = await land(crm, *payloads)
    assert (reply["counts"]["created"], reply["counts"]["failed"]) == (600, 4)
    failures = [
        (each["index"], each["error"]["code"], each["error"].get("outputPath"))
        for each in reply["results"][600:]
    ]
    assert failures == [
        (600, "MAPPING_FAILED", "data.name"),
        (601, "MAPPING_FAILED", "recordId"),
        (602, "RECORD_INVALID", None),
        (603, "MAPPING_FAILED", "data.name"),
    ]


async def test_a_mapped_record_id_is_the_identity(crm):
    await crm.land("ids", [{"id": "crm/account/1", "a": 1, "b": 2}])
    assert (await crm.land("ids", [{"b": 2, "a": 1, "id": "crm/account/1"}]))["counts"]["unchanged"] == 1
    [result] = (await crm.land("ids", [{"b": 2, "a": True, "id": "crm/account/1"}]))["results"]
    assert (result["recordId"], result["revision"]) == ("crm/account/1", 2)
    assert (await crm.refused("POST", "/api/data/land", {"mappingId": "fill", "payloads": []}))[
        "code"
    ] == "BAD_REQUEST"
    assert (await crm.refused("POST", "/api/data/land", {"mappingId": "none", "payloads": []}))[
        "code"
    ] == "NOT_FOUND"


@pytest.mark.parametrize("mode", ["logical", "tracked"])
async def test_an_old_run_cannot_undo_a_newer_write_or_delete(api, mode):
    await api.ensure(
        PACK
        | {"objectTypes": [object_type(name, content_type(deletion=mode)) for name in ("things", "tracked")]}
    )
    await land(api, payload(1, "May"), payload(2), observedAt=MAY)
    await api.delete(landed(2), observedAt=AUGUST)
    old = await land(api, payload(1, "January"), observedAt=JANUARY)
    resumed = await land(api, payload(2), observedAt="2025-07-01T00:00:00Z")
    assert [(each["status"], each["stale"]) for each in old["results"] + resumed["results"]] == [
        ("unchanged", True)
    ] * 2
    assert (await land(api, payload(2), observedAt="2025-09-01T00:00:00Z"))["results"][0]["revision"] == 3


async def test_a_lands_own_observation_is_not_content_even_on_events(crm):
    await land(crm, payload(1), mapping_id="events", observedAt=JANUARY)
    assert (await land(crm, payload(1), mapping_id="events", observedAt=MAY))["counts"]["unchanged"] == 1


async def test_a_dry_run_returns_records_and_coverage_and_stores_nothing(crm):
    reply = await land(crm, payload(1, tier="gold"), payload(2), dryRun=True)
    assert [each["data"] for each in reply["records"]] == [{"name": "A", "tier": "gold"}, {"name": "A"}]
    assert reply["coverage"]["data.tier"] == {"present": 1, "missing": 1, "failed": 0}
    assert (reply["counts"]["created"], await crm.read(landed(1))) == (2, None)


async def test_a_sweep_deletes_only_what_its_mapping_landed_and_the_source_lost(crm):
    await land(crm, payload(1), payload(2), payload(3), observedAt=JANUARY)
    await land(crm, payload(4), observedAt=AUGUST)
    await crm.write(record("by-hand"))
    sweep = {"mappingId": "fields", "keep": ["crm/id/1"], "observedAt": MAY, "maxDeletes": 1}
    assert (await crm.refused("POST", "/api/data/sweep", sweep))["code"] == "SWEEP_TOO_LARGE"
    for dry_run in (True, False):
        assert await crm.read(landed(2))
        reply = await crm.post("/api/data/sweep", sweep | {"maxDeletes": 3, "dryRun": dry_run})
        assert [each["status"] for each in reply["results"]] == ["deleted", "deleted", "unchanged"]
    assert [each["recordId"] for each in await crm.pages(CONTENT, objectType="things")] == [
        "crm/id/1",
        "crm/id/4",
        "s/k/by-hand",
    ]
    assert (await crm.history(landed(2)))[0]["validFrom"] == "2025-05-01T00:00:00.000Z"


async def test_completion_fills_missing_paths_and_overwrites_nothing(crm):
    await crm.batch([record("a", {"name": "A", "tier": None}), record("b", {"slug": "kept"})])
    named = await crm.post("/api/data/complete", {"mappingId": "fill", "recordIds": ["s/k/a", "s/k/absent"]})
    assert [each["status"] for each in named["results"]] == ["updated", "failed"]
    every = await crm.post("/api/data/complete", {"mappingId": "fill"})
    assert [each["status"] for each in every["results"]] == ["unchanged", "updated"]
    assert (await crm.read(record("a")))["data"] == {"name": "A", "tier": None, "slug": "A"}
    assert (await crm.read(record("b")))["data"] == {"slug": "kept", "tier": "basic"}


async def test_the_worked_example_lands_and_its_abstract_writes_through(api):
    example_pack, example = spec_examples()
    await api.ensure(example_pack)
    reply = await api.land(
        "opx-source-work-items-to-raw", [{"workItemId": "WI-100"}], identityPath="workItemId"
    )
    assert reply["results"][0]["recordId"] == example["recordId"]
    await api.write(example)
    target = {"objectType": "work-items", "recordId": example["recordId"]}
    await api.ok("PATCH", "/api/data/abstracts/WorkItem", target | {"set": {"status": "done"}})
    for values, code in (
        ({"status": "open", "title": "x"}, "PROPERTY_READ_ONLY"),
        ({"status": "x"}, "WRITE_ENUM_INVALID"),
        ({"x": 1}, "BAD_REQUEST"),
    ):
        assert (await api.refused("PATCH", "/api/data/abstracts/WorkItem", target | {"set": values}))[
            "code"
        ] == code
    [item] = await api.pages("/api/data/abstracts/WorkItem")
    assert item["properties"] == {"title": example["concept"]["title"], "status": "done"}
    assert (await api.read(example))["_system"]["_datasource"]["ingress"] == "abstract"


async def test_writing_through_runs_the_reverse_mapping(api):
    await api.ensure(shipped_pack("risks"))
    incident = record("i", {"impact": 3, "state": "active"}, "incidents/snapshots")
    await api.write(incident)
    request = {"objectType": "incidents", "recordId": "s/k/i", "set": {"status": "closed", "severity": 1}}
    await api.ok("PATCH", "/api/data/abstracts/RISK", request)
    assert (await api.read(incident))["data"] == {"impact": 1, "state": "resolved"}


async def test_writing_through_to_several_records_is_all_or_none(api):
    bindings = [
        {
            "abstractProperty": name,
            "contentType": content,
            "propertyPath": "data.n",
            "reverse": {"propertyPath": "data.n"},
        }
        for name, content in (("first", "snapshots"), ("second", "raw"))
    ]
    abstract = {"id": "Both", "name": "Both", "meaning": "Two rows", "category": "entity"}
    abstract["properties"] = [{"id": name, "valueType": "number"} for name in ("first", "second")]
    abstract["members"] = [{"objectType": "things", "contentType": "snapshots", "properties": bindings}]
    small = content_type("raw", schema={"": {"properties": {"n": {"maximum": 9}}}})
    await api.ensure(pack(object_type("things", content_type(), small), abstractTypes=[abstract]))
    await api.batch([record("a"), record("a", route="things/raw")])
    request = {"objectType": "things", "recordId": "s/k/a", "set": {"first": 1, "second": 10}}
    assert (await api.refused("PATCH", "/api/data/abstracts/Both", request))["code"] == "CONTENT_INVALID"
    assert (await api.read(record("a")))["data"] == {}
    await api.ok("PATCH", "/api/data/abstracts/Both", request | {"set": {"first": 1, "second": 2}})
    assert (await api.pages("/api/data/abstracts/Both"))[0]["properties"] == {"first": 1, "second": 2}


async def test_landing_the_same_payload_again_still_meets_todays_rules(crm):
    await land(crm, payload(1))
    for rule, code in (
        ({"schema": {"": {"required": ["tier"]}}}, "CONTENT_INVALID"),
        ({"writer": "other"}, "WRITER_NOT_OWNER"),
    ):
        stricter = object_type("things", content_type(deletion="logical", **rule))
        await crm.ensure(PACK | {"objectTypes": [stricter, PACK["objectTypes"][1]]})
        assert (await land(crm, payload(1)))["results"][0]["error"]["code"] == code


async def test_a_mapping_that_multiplies_its_input_cannot_fill_the_memory(api):
    wide = {"op": "template", "template": "{name}" * 200, "vars": {"name": path("name")}}
    await api.ensure(PACK | {"mappings": [mapping("fields", "source", "things", {"data.name": wide})]})
    results = (await land(api, *(payload(n, "x" * 50_000) for n in range(20))))["results"]
    assert [
        "record limit" in results[0]["error"]["message"],
        "mapped output" in results[-1]["error"]["message"],
    ] == [True, True]


async def test_landing_the_same_payload_again_meets_a_descriptor_that_no_longer_allows_buckets(api):
    generous = [
        object_type(name, content_type(deletion="logical", buckets=True)) for name in ("things", "tracked")
    ]
    await api.ensure(PACK | {"objectTypes": generous})
    await land(api, payload(1))
    await api.patch(landed(1), set={"insights.score": 1})
    await api.ensure(PACK)
    assert (await land(api, payload(1)))["results"][0]["error"]["issues"][0]["code"] == "V2-BUCKET"
