"""Overload and outages, from a scripted transport: the real service cannot be made to give them on cue."""

import socket
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest

from memorix_client import AsyncClient, Client, ServiceError, UnreachableError

RECORD = {"objectType": "notes", "contentType": "snapshots", "data": {}}
DONE = httpx.Response(200, json={"status": "created", "results": [], "counts": {}})


def refusal(status, code):
    return httpx.Response(status, json={"code": code, "message": "Not now."}, headers={"retry-after": "2"})


BUSY, UNAVAILABLE = refusal(429, "BUSY"), refusal(503, "STORAGE_UNAVAILABLE")


def scripted(*answers, client=Client, **options):
    requests = []

    def answer(request):
        requests.append(request)
        scripted_answer = answers[len(requests) - 1]
        if isinstance(scripted_answer, Exception):
            raise scripted_answer
        status, headers = scripted_answer.status_code, scripted_answer.headers
        return httpx.Response(
            status, headers=headers, content=scripted_answer.content
        )  # a reply is read once

    return client(transport=httpx.MockTransport(answer), **options), requests


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    # Only the client's view of these modules: the driver's threads sleep too.
    monkeypatch.setattr("memorix_client.clients.time", SimpleNamespace(sleep=slept.append))
    monkeypatch.setattr("memorix_client.clients.asyncio", SimpleNamespace(sleep=sleep))
    return slept


REPEATABLE = {
    "get": lambda client: client.get("notes", "snapshots", "1"),
    "query": lambda client: client.query_page({"find": "notes"}),
    "write": lambda client: client.write(RECORD),
    "batch of writes": lambda client: client.batch([RECORD, RECORD]),
    "land": lambda client: client.land("notes", [{}]),
    "ensure": lambda client: client.ensure({}),
}
UNREPEATABLE = {
    "conditional write": lambda client: client.write(RECORD, expected_revision=0),
    "deleting write": lambda client: client.write(RECORD | {"_system": {"state": "deleted"}}),
    "patch": lambda client: client.patch("notes", "snapshots", "1", remove=["data.tags.0"]),
    "delete": lambda client: client.delete("notes", "snapshots", "1"),
    "batch with a patch": lambda client: client.batch([RECORD, {"op": "patch"}]),
    "conditional ensure": lambda client: client.ensure({}, if_match='"1"'),
    "key": lambda client: client.create_key("acme", "kim", ["read"]),
}


@pytest.mark.parametrize("name", REPEATABLE | UNREPEATABLE)
def test_anything_is_sent_again_after_429_once_retry_after_has_passed(name, pauses):
    client, requests = scripted(BUSY, BUSY, DONE)
    (REPEATABLE | UNREPEATABLE)[name](client)
    assert [request.content for request in requests] == [requests[0].content] * 3
    assert [2 < pause < 3 for pause in pauses] == [True, True]


@pytest.mark.parametrize("first", [UNAVAILABLE, httpx.ReadError("reset")], ids=["503", "reset"])
@pytest.mark.parametrize("name", REPEATABLE)
def test_what_is_safe_to_repeat_is_sent_again_when_its_fate_is_unknown(name, first):
    client, requests = scripted(first, DONE)
    REPEATABLE[name](client)
    assert len(requests) == 2


@pytest.mark.parametrize("first", [UNAVAILABLE, httpx.ReadError("reset")], ids=["503", "reset"])
@pytest.mark.parametrize("name", UNREPEATABLE)
def test_what_may_have_committed_is_not_done_twice(name, first):
    client, requests = scripted(first, DONE)
    with pytest.raises(ServiceError):
        UNREPEATABLE[name](client)
    assert len(requests) == 1


def test_a_spent_upload_is_not_sent_again():
    client, requests = scripted(BUSY, DONE)
    with pytest.raises(ServiceError, match="BUSY"):
        client.import_org("acme", iter([b"{}\n"]))
    assert len(requests) == 1


async def test_retries_end_with_the_service_s_error(pauses):
    client, requests = scripted(*[BUSY] * 9, client=AsyncClient, retries=2)
    with pytest.raises(ServiceError) as raised:
        await client.write(RECORD)
    assert (raised.value.status, raised.value.code, len(requests), len(pauses)) == (429, "BUSY", 3, 2)


def test_overload_inside_a_graphql_reply_is_retried():
    busy = httpx.Response(200, json={"errors": [{"message": "Not now.", "extensions": {"code": "BUSY"}}]})
    client, _ = scripted(busy, httpx.Response(200, json={"data": {"createObject": {"id": "1"}}}))
    assert client.create_object("acme::crm", "notes", {}) == {"id": "1"}


@pytest.mark.parametrize(
    "answer",
    [httpx.Response(502, text="<html>"), httpx.Response(200, text="<html>"), httpx.Response(404, json=[])],
)
def test_a_reply_from_something_else_is_an_error_that_says_so(answer):
    with pytest.raises(ServiceError, match="UNEXPECTED_REPLY"):
        scripted(answer)[0].effective()


def test_a_refused_connection_is_reported_at_once(pauses):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with Client(f"http://127.0.0.1:{unheard.getsockname()[1]}") as client:
            assert not client.is_ready()
            with pytest.raises(UnreachableError, match="No answer from http://127"):
                client.agents()
    assert pauses == []


def test_a_key_that_cannot_be_a_header_is_refused_without_being_quoted():
    with pytest.raises(ValueError, match="authorization") as raised:
        Client(key="hunter2\r")
    assert "hunter2" not in str(raised.value)


def test_importing_the_client_loads_neither_the_server_nor_a_driver():
    code = "import sys, memorix_client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "httpx" in loaded
    assert loaded.isdisjoint(
        {"fastapi", "starlette", "motor", "pymongo", "pydantic", "memorix_data", "langgraph"}
    )
