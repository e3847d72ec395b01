"""An export in storage format 1, of the demo's data. Every later release has to open it as it is.

Never regenerate the file: a new storage format gets a new one beside it.
"""

import pytest

from tests.service import CONTENT
from tests.shared import ROOT

EXPORT = ROOT / "tests" / "fixtures" / "format-1.jsonl"
BILLING = {"objectType": "projects", "contentType": "snapshots", "recordId": "tracker/project/P-1"}


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.post(f"/api/orgs/{module_api.org}/import", EXPORT.read_bytes())
    return module_api


async def ask(api, find, record_id, **more):
    return await api.post("/v1/query", {"find": find, "where": {"recordId": {"$eq": record_id}}, **more})


async def test_its_packs_records_and_history_are_there(api):
    agents = (await api.get("/api/metadata/agents"))["items"]
    assert [each["agentId"] for each in agents] == ["projects", "risks", "market"]
    assert len(await api.pages(CONTENT, objectType="risks")) == 6
    history = [(each["revision"], each["record"]["data"]["budgetUsd"]) for each in await api.history(BILLING)]
    assert history == [(3, 275_000), (2, 275_000), (1, 240_000)]
    [then] = (await ask(api, "projects", BILLING["recordId"], atValidTime="2025-04-01T00:00:00Z"))["records"]
    assert then["revision"] == 1


async def test_its_links_discovered_edges_and_vectors_answer(api):
    for find, record_id, definition, neighbour in [
        ("projects", BILLING["recordId"], "DEPENDS_ON", "tracker/project/P-4"),
        ("risks", "register/risk/R-1", "OWNED_BY", "directory/team/logistics"),
    ]:
        [related] = (await ask(api, find, record_id, expand=[definition]))["related"]
        assert [each["recordId"] for each in related["records"]] == [neighbour]
    near = await api.post(
        "/v1/query", {"find": "risks", "vector": {"near": [0, 1, 0], "model": "toy", "k": 1}}
    )
    [nearest] = near["records"]
    assert (nearest["recordId"], nearest["score"]) == ("register/risk/R-2", pytest.approx(0.8))


async def test_its_private_metadata_is_still_its_writers_alone(api):
    analysis = BILLING | {"contentType": "analysis", "variant": "schedule"}
    assert "freeze calendar" in (await api.acting("schedule-skill").read(analysis))["_metadata"]["scratch"]
    assert "freeze calendar" not in str(await api.read(analysis))


async def test_its_deleted_records_can_be_restored(api):
    decision = {"objectType": "projects", "contentType": "decisions", "recordId": "tracker/project/P-4"}
    [entry] = await api.pages("/api/data/deletions", **decision)
    assert entry["reason"] == "Entered twice."
    restored = (await api.restore(decision, stepId="review-step"))["record"]
    assert (restored["revision"], restored["data"]["outcome"]) == (3, "approved")
    hidden = {"objectType": "competitor", "contentType": "snapshots", "recordId": "quillvolt"}
    assert await api.read(hidden) is None
    assert (await api.restore(hidden))["record"]["data"]["name"] == "Quillvolt"
