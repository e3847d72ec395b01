"""Writing explicit links, and keeping discovered edges in step with their records."""

import asyncio

import pytest

from tests.service import Api, collections_holding, record
from tests.shared import shipped_pack

LINKS = "/api/data/relationships"
PACK = shipped_pack("risks")
RISK = record("risk", {"severity": 1, "status": "open"}, "risks/snapshots")
INCIDENT = record("incident", {"impact": 1, "state": "active"}, "incidents/snapshots")
TEAM = record("team", route="teams/snapshots")


def link(source, target, definition="OWNED_BY", **more):
    ends = {"from": {"recordId": source["recordId"]}, "to": {"recordId": target["recordId"]}}
    return {"relationshipDefinitionId": definition, **ends, **more}


async def statuses(api, *items):
    results = (await api.post(LINKS, {"items": list(items)}))["results"]
    return [each["error"]["code"] if "error" in each else each["status"] for each in results]


async def edges(api, one):
    return await api.pages(LINKS, recordId=one["recordId"], direction="both")


@pytest.fixture
async def risks(api):
    await api.ensure(PACK)
    await api.batch([RISK, INCIDENT, TEAM])
    return api


async def test_linking_again_replaces_the_data(risks):
    owned = link(RISK, TEAM)
    steps = [owned, owned, owned | {"op": "unlink"}, owned | {"op": "unlink"}, owned]
    assert await statuses(risks, *steps) == ["created", "unchanged", "deleted", "unchanged", "created"]
    assert await statuses(risks, owned | {"data": {"$ref": "a", "$id": 1.0}}) == ["updated"]
    [edge] = await edges(risks, TEAM)
    assert (edge["from"]["recordId"], edge["data"]) == ("s/k/risk", {"$ref": "a", "$id": 1.0})


async def test_each_end_has_to_exist_and_be_a_member(risks):
    await risks.delete(INCIDENT)
    bad = [
        link(TEAM, RISK),
        link(RISK, record("absent")),
        link(INCIDENT, TEAM),
        link(RISK, TEAM, "NOTHING"),
        link(RISK, TEAM, data={"n": 2**63}),
    ]
    assert await statuses(risks, *bad, {"from": 1}) == ["RELATIONSHIP_INVALID"] * 5 + ["BAD_REQUEST"]


async def test_an_undirected_link_is_one_edge_from_either_end(risks):
    assert await statuses(risks, link(RISK, INCIDENT, "RELATED_TO")) == ["created"]
    back = link(INCIDENT, RISK, "RELATED_TO")
    assert await statuses(risks, back, back | {"op": "unlink"}) == ["unchanged", "deleted"]
    assert await edges(risks, RISK) == []


async def test_links_are_erased_with_the_subjects_last_row(risks, mongo):
    await statuses(risks, link(INCIDENT, TEAM, data={"note": "marker"}))
    await risks.delete(TEAM)
    assert await edges(risks, INCIDENT) == []
    await risks.restore(TEAM)
    assert len(await edges(risks, INCIDENT)) == 1
    await risks.delete(TEAM, purge=True)
    assert collections_holding(mongo, risks.org, "marker") == set()
    await risks.write(TEAM)
    assert await edges(risks, INCIDENT) == []


async def test_discovered_edges_follow_the_record_and_are_erased_with_it(risks, mongo):
    await risks.patch(RISK, set={"data.owner": "marker"})
    await risks.write(record("marker", route="teams/snapshots"))
    assert [(each["to"]["recordId"], each["ruleId"]) for each in await edges(risks, RISK)] == [
        ("s/k/marker", "owner-field")
    ]
    await risks.patch(RISK, set={"data.owner": "s/k/team"})
    assert [each["to"]["recordId"] for each in await edges(risks, RISK)] == ["s/k/team"]
    await risks.delete(RISK, purge=True)
    assert mongo[f"{risks.org}-memorix-entity"].relationships.count_documents({}) == 0


async def test_discover_catches_up_on_records_older_than_the_rule(api):
    await api.ensure(PACK | {"relationshipDefinitions": []})
    await api.batch([TEAM, RISK | {"data": RISK["data"] | {"owner": "team"}}, INCIDENT])
    await api.ensure(PACK)
    assert await edges(api, TEAM) == []
    for _ in range(2):
        reply = await api.post(f"{LINKS}/discover", {"relationshipDefinitionId": "OWNED_BY"})
        assert (reply["scanned"], reply["edges"], len(await edges(api, TEAM))) == (2, 1, 1)


async def test_a_link_racing_an_erasure_leaves_no_edge_behind(risks, workers, mongo):
    one, other = (Api(client, risks.org) for client in workers)
    for _ in range(15):
        await one.write(TEAM)
        await asyncio.gather(statuses(one, link(RISK, TEAM)), other.delete(TEAM, purge=True))
        assert mongo[f"{risks.org}-memorix-entity"].relationships.count_documents({}) == 0
