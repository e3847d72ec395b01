import pytest

from memorix_client import AsyncClient, ServiceError, ServiceWarning

JANUARY, MAY = "2025-01-01T00:00:00Z", "2025-05-01T00:00:00Z"
IDS = [f"tracker/project/{n}" for n in range(5)]


@pytest.fixture(scope="module", autouse=True)
def projects(client):
    for observed_at, budget in ((JANUARY, 1), (MAY, 10)):
        payloads = [
            {"key": str(n), "name": f"P{n}", "phase": "DOING", "budget": n * budget} for n in range(5)
        ]
        client.land("tracker-projects", payloads, observed_at=observed_at)


def test_a_query_pages_by_itself(client):
    query = {"find": "projects", "where": {"budgetUsd": {"$gte": 10}}, "limit": 3}
    assert [record["recordId"] for record in client.query(query)] == IDS[1:]
    assert [len(page["records"]) for page in client.query_pages(query)] == [3, 1]
    assert client.query_page(query | {"count": True})["total"] == 4
    with pytest.raises(ValueError, match="query_pages"):
        client.query(query | {"groupBy": ["status"]})


def test_a_snapshot_s_pages_share_one_moment(client):
    pages = list(client.snapshot({"find": "projects", "limit": 2}))
    assert (len(pages), len({page["atTxTime"] for page in pages})) == (3, 1)


def test_a_comparison_pages_by_itself(client):
    times = {"atValidTime": JANUARY}, {"atValidTime": MAY}
    pages = client.compare({"find": "projects", "limit": 2}, *times)
    assert [each["recordId"] for page in pages for each in page["changed"]] == IDS[1:]


def test_an_abstract_is_listed_viewed_and_written_through(client):
    view = {"id": "paused", "abstractType": "Project", "filter": {"status": {"$eq": "paused"}}}
    client.edit_pack("projects", lambda pack: pack | {"views": [view]})
    client.patch_abstract("Project", "projects", IDS[0], {"status": "paused"})
    statuses = [item["properties"]["status"] for item in client.abstract("Project", page_size=2)]
    assert statuses == ["paused"] + ["active"] * 4
    assert [item["recordId"] for item in client.view("paused", page_size=1)] == [IDS[0]]
    with pytest.raises(ServiceError, match="REVISION_CONFLICT"):
        client.patch_abstract("Project", "projects", IDS[0], {"status": "active"}, expected_revision=1)
    client.patch_abstract("Project", "projects", IDS[0], {"status": "active"})


def test_relationships_are_linked_and_listed(client):
    links = [
        {"relationshipDefinitionId": "DEPENDS_ON", "from": {"recordId": IDS[0]}, "to": {"recordId": to}}
        for to in IDS[1:4]
    ]
    assert client.relate(links)["counts"]["created"] == 3
    edges = client.relationships(IDS[0], definition_id="DEPENDS_ON", direction="out", page_size=2)
    assert sorted(edge["to"]["recordId"] for edge in edges) == IDS[1:4]
    assert list(client.relationships(IDS[0], object_type="milestones")) == []
    assert client.discover("HAS_MILESTONE")["relationshipDefinitionId"] == "HAS_MILESTONE"


def test_vectors_are_stored_and_searched(client):
    route = {"objectType": "projects", "contentType": "snapshots"}
    client.put_vectors("mine", [route | {"recordId": IDS[n], "vector": [n, 1]} for n in range(3)])
    nearest = client.query({"find": "projects", "vector": {"near": [1, 0], "model": "mine", "k": 2}})
    assert [record["recordId"] for record in nearest] == [IDS[2], IDS[1]]


def test_objects_go_through_graphql(client, org_name):
    memory = f"{org_name}::market"
    created = client.create_object(memory, "competitor", {"name": "Acme", "fundingUsd": 1.0}, key="acme")
    updated = client.update_object(created["id"], {"stage": "seed"}, reason="raised")
    assert updated == created | {"stage": "seed"} == client.get_object(created["id"])
    found = client.find_objects(memory, "competitor", match={"stage": "seed"}, sort={"name": "asc"}, limit=5)
    assert found == {"objects": [updated], "total": 1}
    with pytest.raises(ServiceError) as raised:
        client.update_object(created["id"], {"stage": "nonsense"})
    assert (raised.value.code, len(raised.value.issues)) == ("CONTENT_INVALID", 1)
    assert client.delete_object(created["id"])
    assert client.get_object(created["id"]) is None


def test_groups_page_by_themselves(client):
    query = {"find": "projects", "measures": {"usd": {"op": "sum", "path": "budgetUsd"}}, "limit": 1}
    assert list(client.groups(query)) == [{"key": [], "count": 5, "measures": {"usd": 100}}]
    groups = client.groups(query | {"groupBy": [{"path": "budgetUsd", "width": 20}]})
    assert [(each["key"], each["measures"]["usd"]) for each in groups] == [([0], 10), ([20], 50), ([40], 40)]
    with pytest.raises(ValueError, match="use groups"):
        client.query(query)
    with pytest.raises(ValueError, match="use query"):
        client.groups({"find": "projects"})


async def test_iterating_issues_each_warning_once_at_the_caller_s_line(client, server, org_name):
    typo = {"budget": {"$gt": 1}}
    view = {"id": "typo", "abstractType": "Project", "filter": typo}
    client.edit_pack("projects", lambda pack: pack | {"views": [view]})
    with pytest.warns(ServiceWarning, match="did you mean 'data.budgetUsd'") as told:
        assert list(client.query({"find": "projects", "where": typo})) == []
        assert (
            len(list(client.groups({"find": "projects", "groupBy": ["recordId", "budget"], "limit": 2}))) == 5
        )
        assert list(client.view("typo")) == []
        async with AsyncClient(server.url, org=org_name) as awaiting:
            assert [each async for each in awaiting.query({"find": "projects", "where": typo})] == []
    assert [each.message.path for each in told] == [
        "/where/budget",
        "/groupBy/1",
        "/filter/budget",
        "/where/budget",
    ]
    assert {(each.filename, each.message.code) for each in told} == {(__file__, "PATH_UNKNOWN")}


def test_paths_say_what_records_hold(client):
    held = client.paths("projects")
    budget = next(each for each in held["items"] if each["path"] == "data.budgetUsd")
    assert (held["sampled"], budget["types"], budget["declared"]) == (5, ["number"], True)
    assert client.paths("projects", "raw")["sampled"] == 0
