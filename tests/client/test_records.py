import pickle
from datetime import UTC, datetime

import pytest

from memorix_client import AsyncClient, Client, ServiceError
from memorix_data.format.values import same


def project(record_id, content_type="snapshots", **data):
    return {
        "objectType": "projects",
        "contentType": content_type,
        "recordId": record_id,
        "concept": {"title": "A project", "identifiers": {"primary": {"kind": "key", "value": record_id}}},
        "data": {"status": "active", **data},
    }


def test_a_record_is_written_patched_deleted_and_restored(client):
    address = ("projects", "snapshots", "s/k/é?#%2F &=+")
    assert client.write(project(address[2]), expected_revision=0)["status"] == "created"
    patched = client.patch(*address, set={"data.team": "ops"}, reason="staffed")
    assert patched["record"]["_system"]["provenance"]["caller"] == "kim"
    assert client.delete(*address, expected_revision=2)["mode"] == "logical"
    assert client.get(*address, include_deleted=True)["_system"]["state"] == "deleted"
    assert client.restore(*address)["record"]["data"] == {"status": "active", "team": "ops"}
    assert client.get(*address, revision=1)["data"] == {"status": "active"}
    assert "ops" in client.get(*address, markdown=True)["_markdown"]["content"]
    history = list(client.history(*address, page_size=1))
    assert [entry["revision"] for entry in history] == [4, 3, 2, 1]
    assert history[2]["reason"] == "staffed"


def test_any_json_comes_back_exactly(client):
    record = project("exact", n=[1.0, 2**63 - 1, None], ref={"$ref": "a", "$id": "b"}, **{"a.b": "😀"})
    client.write(record)
    assert same(client.get("projects", "snapshots", "exact")["data"], record["data"])


@pytest.mark.parametrize("value", [2**70, float("nan"), "cut \ud83d"], ids=["big", "nan", "surrogate"])
def test_what_cannot_be_stored_reaches_the_service_unaltered_and_is_refused(client, value):
    with pytest.raises(ServiceError) as raised:
        client.write(project("unstorable", n=value))
    assert [issue.path for issue in raised.value.issues] == ["/data/n"]


def test_an_error_carries_all_that_the_service_said(client):
    client.write(project("conflict"))
    with pytest.raises(ServiceError) as raised:
        client.write(project("conflict", team="b"), expected_revision=7)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.code, error.body["currentRevision"]) == (409, "REVISION_CONFLICT", 1)
    assert error.request_id
    assert error.next


def test_a_batch_fails_by_item_unless_it_is_atomic(client):
    items = [project("batch-1"), project("batch-2", status="nonsense")]
    with pytest.raises(ServiceError, match="BATCH_ABORTED"):
        client.batch(items, atomic=True)
    assert [result["status"] for result in client.batch(iter(items))["results"]] == ["created", "failed"]


def test_iterators_page_by_themselves(client):
    about = {"subject": {"objectType": "competitor", "recordId": "acme"}}
    client.batch(project(f"page-{n}", "raw") | about for n in range(5))
    found = client.records("projects", "raw", subject_id="acme", page_size=2)
    assert [record["recordId"] for record in found] == [f"page-{n}" for n in range(5)]


def test_a_subject_is_found_and_its_work_is_listed(client):
    client.write(project("whole"))
    assert list(client.subject("projects", "whole")["contents"]["snapshots"]) != []
    assert [each["recordId"] for each in client.directory(value="whole", kind="key")] == ["whole"]
    pending = client.pending("projects", "analysis", source="snapshots", variant="budget", page_size=2)
    assert {"recordId": "whole", "sourceRevision": 1, "reason": "missing"} in list(pending)


def test_a_tracked_delete_of_a_variant_is_in_the_ledger(client):
    client.write(project("decided", "decisions", decisionType="scope"))
    client.delete("projects", "decisions", "decided", variant="scope", reason="withdrawn")
    (entry,) = client.deletions("projects", record_id="decided", since=datetime(2020, 1, 1, tzinfo=UTC))
    assert (entry["variant"], entry["reason"]) == ("scope", "withdrawn")


def test_the_change_feed_resumes_from_a_cursor(client):
    cursor = client.changes()["nextCursor"]
    client.write(project("watched"))
    assert "watched" in [each["recordId"] for each in client.changes(cursor, wait=10)["items"]]


def test_a_caller_s_name_may_be_in_any_script(server, org_name, client):
    with Client(server.url, org=org_name, caller="Zoë 山田") as zoe:
        assert zoe.write(project("named"))["record"]["_system"]["provenance"]["caller"] == "Zoë 山田"


async def test_the_async_client_calls_pages_and_raises_alike(server, org_name, client):
    async with AsyncClient(server.url, org=org_name) as waiting:
        for team in "abc":
            await waiting.write(project("async", team=team))
        history = waiting.history("projects", "snapshots", "async", page_size=2)
        assert [entry["revision"] async for entry in history] == [3, 2, 1]
        with pytest.raises(ServiceError, match="RECORD_NOT_FOUND"):
            await waiting.get("projects", "snapshots", "absent")
