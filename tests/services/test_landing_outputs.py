"""What a source mapping can say beyond plain values, and what a landing says of itself."""

from memorix_data.format.limits import Limit
from tests.service import content_type, object_type, pack, record
from tests.services.test_landing import AUGUST, JANUARY, MAY, landed, mapping, path

SWEEP = "/api/data/sweep"


async def lander(api, outputs, **rules):
    """Installs the mapping `m`, and gives a function that lands payloads with it."""
    things = object_type("things", content_type(deletion="logical", **rules))
    await api.ensure(pack(things, mappings=[mapping("m", "source", "things", outputs)]))
    return lambda *payloads, **options: api.land("m", list(payloads), identityPath="id", **options)


def statuses(reply):
    return [each["status"] for each in reply["results"]]


async def test_numbered_outputs_build_an_array(api):
    outputs = {
        "concept.identifiers.alternates.0.kind": {"op": "constant", "value": "email"},
        "concept.identifiers.alternates.0.value": path("email"),
        "data.tags.1": path("b"),
        "data.tags.0": path("a"),
        "data.grid.0.0": path("a"),
        "data.years.2025": path("b"),
    }
    land = await lander(api, outputs)
    whole = {"id": 1, "email": "x@example.com", "a": "A", "b": "B"}
    assert statuses(await land(whole, whole)) == ["created", "unchanged"]
    assert (await api.read(landed(1)))["data"] == {
        "tags": ["A", "B"],
        "grid": [["A"]],
        "years": {"2025": "B"},
    }
    [found] = (await api.get("/api/data/directory", value="x@example.com"))["items"]
    assert found["recordId"] == "crm/id/1"
    await land({"id": 1, "email": "x@example.com", "b": "B"})
    assert (await api.read(landed(1)))["data"] == {"tags": ["B"], "years": {"2025": "B"}}


async def test_a_mapped_identifier_needs_only_its_value(api):
    land = await lander(api, {"concept.identifiers.primary.value": path("key")})
    assert (await land({"key": 7}))["results"][0]["recordId"] == "crm/id/7"


async def test_a_payload_that_maps_to_the_deleted_state_is_a_delete(api):
    land = await lander(api, {"_system.state": path("state")})
    gone = {"id": 1, "state": "deleted"}
    assert statuses(await land(gone, {"id": 1}, observedAt=MAY)) == ["unchanged", "created"]
    assert (await land(gone, observedAt=JANUARY))["results"][0]["stale"]
    assert statuses(await land(gone, gone, observedAt=AUGUST)) == ["deleted", "unchanged"]
    assert await api.read(landed(1)) is None


async def test_a_step_can_land_and_sweep_the_rows_that_it_owns(api):
    land = await lander(api, {"data": path("$")}, owner="step")
    await land({"id": 1}, stepId="sync", reason="nightly")
    assert (await land({"id": 1}, stepId="other"))["results"][0]["error"]["code"] == "ADDRESS_OWNED"
    assert statuses(await land({"id": 1}, stepId="sync")) == ["unchanged"]
    sweep = {"mappingId": "m", "keep": [], "maxDeletes": 1}
    assert statuses(await api.post(SWEEP, sweep)) == ["failed"]
    assert statuses(await api.post(SWEEP, sweep | {"stepId": "sync", "reason": "gone"})) == ["deleted"]
    assert [each["reason"] for each in await api.history(landed(1))] == ["gone", "nightly"]


async def test_the_records_that_a_sweep_spares_do_not_count_against_it(api):
    land = await lander(api, {"data": path("$")})
    await land({"id": 1}, observedAt=JANUARY)
    await land({"id": 2}, observedAt=AUGUST)
    sweep = {"mappingId": "m", "keep": [], "maxDeletes": 1, "observedAt": MAY}
    assert statuses(await api.post(SWEEP, sweep)) == ["deleted", "unchanged"]


async def test_a_dry_runs_records_stop_at_the_page_limit(api, monkeypatch):
    land = await lander(api, {"data.text": {"op": "constant", "value": "x" * 10_000}})
    monkeypatch.setattr(Limit.PAGE, "most", 25_000)
    reply = await land(*({"id": n} for n in range(4)), dryRun=True)
    assert (len(reply["records"]), reply["truncated"], reply["counts"]["created"]) == (2, True, 4)


async def test_writing_the_deleted_state_through_an_abstract_is_a_delete(api):
    bound = {"propertyPath": "_system.state"}
    abstract = {"id": "Any", "name": "Any", "meaning": "Any", "category": "entity"}
    abstract["properties"] = [{"id": "state", "valueType": "string"}]
    binding = {"abstractProperty": "state", **bound, "reverse": bound}
    abstract["members"] = [{"objectType": "things", "properties": [binding]}]
    await api.ensure(pack(abstractTypes=[abstract]))
    await api.write(record("a"))
    request = {"objectType": "things", "recordId": "s/k/a", "set": {"state": "deleted"}}
    assert (await api.ok("PATCH", "/api/data/abstracts/Any", request))["status"] == "deleted"
    assert [each["via"] for each in await api.pages("/api/data/deletions", objectType="things")] == ["patch"]
