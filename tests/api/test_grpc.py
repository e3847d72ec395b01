import importlib
import json
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from importlib.resources import files
from types import SimpleNamespace

import grpc
import httpx
import psutil
import pytest
from grpc import StatusCode
from grpc_tools import protoc

from memorix_client import Client
from memorix_data.format.limits import MIB, Limit
from memorix_data.storage.embedded.folder import free_port
from tests.service import drop_org, pack, record, running_service

ADMIN = "an-admin-key-that-is-long-enough-for-tests"
UNBOUNDED = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
THINGS = {"find": "things", "select": ["n"]}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    assert protoc.main(["protoc", f"-I{files('memorix_api.grpc')}", *outputs, "memorix.proto"]) == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        stub = importlib.import_module("memorix_pb2_grpc").MemorixStub
        return SimpleNamespace(stub=stub, request=importlib.import_module("memorix_pb2").QueryRequest)


@pytest.fixture(scope="module")
def served(mongo_url, mongo, generated, tmp_path_factory):
    port, org = free_port(), f"t{uuid.uuid4().hex[:12]}"
    folder = tmp_path_factory.mktemp("grpc")
    with (
        running_service(mongo_url, folder, grpc_port=port, workers=2, admin_key=ADMIN) as service,
        Client(service.url, org=org, key=ADMIN) as rest,
    ):
        rest.ensure(pack())
        for n in range(3):
            rest.write(record(n, {"n": n, "text": "é" * MIB}))
        key = rest.create_key(org, "zoë", ["read"])["key"]

        def ask(query, method="Query", key=key, **metadata):
            """On a connection of its own, so that either worker may answer."""
            sent = {"authorization": f"Bearer {key}"} | {k.replace("_", "-"): v for k, v in metadata.items()}
            request = generated.request(
                json=query if isinstance(query, bytes) else json.dumps(query).encode()
            )
            with grpc.insecure_channel(f"127.0.0.1:{port}", UNBOUNDED) as channel:
                call = getattr(generated.stub(channel), method)
                return json.loads(call(request, metadata=list(sent.items()), timeout=60).json)

        yield SimpleNamespace(ask=ask, rest=rest, service=service, port=port, org=org, key=key)
    drop_org(mongo, org)


def test_a_generated_client_gets_what_rest_gives(served):
    for query in (
        THINGS,
        {"find": "things", "where": {"m": {"$eq": 1}}},
        {"find": "things", "groupBy": ["n"]},
    ):
        assert served.ask(query) == served.rest.query_page(query)
    assert len(served.ask(THINGS, key=ADMIN, x_memorix_org_id=served.org)["records"]) == 3
    assert len(served.ask(THINGS, x_memorix_caller_bin="zoë".encode())["records"]) == 3


def test_a_snapshot_pages_at_one_moment(served):
    first = served.ask(THINGS | {"limit": 2}, "Snapshot")
    second = served.ask(THINGS | {"limit": 2, "cursor": first["nextCursor"]}, "Snapshot")
    assert (second["atTxTime"], [each["data"] for each in second["records"]]) == (
        first["atTxTime"],
        [{"n": 2}],
    )


def test_messages_may_be_as_large_as_on_rest(served):
    records = served.ask(b'{"find": "things"}'.ljust(Limit.BODY.most))["records"]
    assert [len(each["data"]["text"]) for each in records] == [MIB] * 3


@pytest.mark.parametrize(
    ("query", "options", "status", "code"),
    [
        (THINGS, {"key": "wrong"}, StatusCode.UNAUTHENTICATED, "UNAUTHENTICATED"),
        (THINGS, {"x_memorix_org_id": "other"}, StatusCode.PERMISSION_DENIED, "FORBIDDEN"),
        (THINGS, {"x_memorix_caller": "other"}, StatusCode.PERMISSION_DENIED, "FORBIDDEN"),
        (THINGS, {"x_memorix_agent_ids": "nobody"}, StatusCode.NOT_FOUND, "AGENT_NOT_FOUND"),
        (b"", {}, StatusCode.INVALID_ARGUMENT, "BAD_JSON"),
        ({"find": "things", "where": {"😀" * 5000: 1}}, {}, StatusCode.INVALID_ARGUMENT, "QUERY_INVALID"),
        (None, {}, StatusCode.RESOURCE_EXHAUSTED, "LIMIT_EXCEEDED"),
    ],
)
def test_a_refusal_has_its_status_and_the_error_as_details(served, query, options, status, code):
    with pytest.raises(grpc.RpcError) as raised:
        served.ask(b" " * (Limit.BODY.most + 1) if query is None else query, **options)
    error = json.loads(raised.value.details())
    assert (raised.value.code(), error["code"]) == (status, code)
    assert error["request_id"] == dict(raised.value.trailing_metadata())["x-request-id"]


def test_a_call_is_logged_and_counted(served):
    served.ask(THINGS, x_request_id="mine")
    lines = served.service.log_with('"mine"').splitlines()
    [line] = [json.loads(each) for each in lines if '"mine"' in each]
    assert (line["route"], line["status"], line["org"]) == ("/memorix.v1.Memorix/Query", 200, served.org)
    metrics = httpx.get(f"{served.service.url}/metrics", headers={"authorization": f"Bearer {ADMIN}"}).text
    assert 'route="/memorix.v1.Memorix/Query",status="200"' in metrics


def start(setup, **options):
    code = f"import sys; {setup}; from memorix_api.server import main; sys.exit(main(**{options!r}))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    [sentence] = done.stderr.splitlines()
    assert done.returncode == 1
    return sentence


def test_a_taken_port_or_a_missing_extra_gets_one_sentence(served, mongo_url):
    options = {"port": free_port(), "grpc_port": served.port, "mongo_url": mongo_url}
    assert start("pass", **options).endswith("pass another --grpc-port.")
    assert ".[grpc]" in start("sys.modules['grpc'] = None", **options)


def test_an_open_service_answers_a_call_under_way_before_it_stops(mongo_url, tmp_path, generated):
    port, stopped = free_port(), threading.Event()

    def late_request():
        stopped.wait(60)
        yield generated.request(json=b'{"find": "Entity"}').SerializeToString()

    with (
        running_service(mongo_url, tmp_path, grpc_port=port) as service,
        grpc.insecure_channel(f"127.0.0.1:{port}") as channel,
    ):
        workers = psutil.Process(service.process.pid).children()
        listening = {c.laddr.ip for each in workers for c in each.net_connections() if c.laddr.port == port}
        assert {each.removeprefix("::ffff:") for each in listening} == {"127.0.0.1"}
        metadata = [("x-memorix-org-id", "nothing-here")]
        call = channel.stream_unary("/memorix.v1.Memorix/Query").future(late_request(), metadata=metadata)
        generated.stub(channel).Query(generated.request(json=b'{"find": "Entity"}'), metadata=metadata)
        service.process.terminate()
        with suppress(OSError):
            for _ in range(200):
                socket.create_connection(("127.0.0.1", port)).close()
                time.sleep(0.05)
        stopped.set()
        assert b'"records":[]' in call.result(60)
        assert service.process.wait(60) == 0
    assert '"level":"error"' not in service.log.read_text()
