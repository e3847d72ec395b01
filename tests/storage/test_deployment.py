import socket

import pytest
import structlog
from pymongo import MongoClient
from structlog.testing import capture_logs

from faults.processes import Node, until
from memorix_data.errors import StartupError
from memorix_data.settings import Settings
from memorix_data.storage.deployment import check_deployment
from memorix_data.storage.embedded import find_mongod


def refusal(url):
    with pytest.raises(StartupError) as caught:
        check_deployment(url)
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.fixture
def start_mongod(tmp_path, request):
    def start(*options):
        node = Node([find_mongod(Settings().mongod), f"--dbpath={tmp_path}", *options], tmp_path / "log")
        request.addfinalizer(node.kill)
        until("mongod", lambda: node.command("ping"))
        return f"mongodb://{node.address}/?serverSelectionTimeoutMS=1000"

    return start


@pytest.fixture
def silent_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_a_standalone_server_is_refused_with_the_way_to_a_replica_set(start_mongod):
    url = start_mongod()
    assert "standalone server" in refusal(url)
    assert "--replSet rs0 and running rs.initiate()" in refusal(url)
    assert "check replicaSet" in refusal(f"{url}&replicaSet=rs0")


def test_a_replica_set_that_was_never_initiated_is_named(start_mongod):
    url = start_mongod("--replSet=rs0")
    assert "not initiated" in refusal(url)
    assert "not initiated" in refusal(f"{url}&directConnection=true")


def test_an_unreachable_server_is_named_without_the_credentials(silent_address):
    url = f"mongodb://user:hunter2@{silent_address}/?serverSelectionTimeoutMS=50"
    assert f"does not answer at {silent_address}:" in refusal(url)


@pytest.mark.parametrize(
    "url",
    [
        "user:hunter2@{}",
        "postgres://user:hunter2@{}",
        "mongodb://",
        "mongodb://user:hunter2@x@{}",
        "mongodb://user:hunter2/x@{}",
        "mongodb://user:hunter2@{}x",
        "mongodb://user:x?hunter2=1@{}",
        "mongodb://user:x/?tlsCAFile=hunter2@{}",
        "mongodb://{}/?tlsCertificateKeyFilePassword=x@?y&hunter2=1",
    ],
)
def test_a_bad_url_is_refused_without_being_printed(url, silent_address):
    assert "not a valid MongoDB URL" in refusal(url.format(silent_address))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            "tlsCAFile=/absent/ca.pem",
            "tlsCAFile in --mongo-url, '/absent/ca.pem', cannot be read (No such file",
        ),
        (
            "w=1&tlsCertificateKeyFile=%2F",
            "tlsCertificateKeyFile in --mongo-url, '/', cannot be read (Is a dir",
        ),
        (f"tlsCAFile={__file__}", "A TLS file in --mongo-url cannot be loaded"),
        ("tls=true&replicaSett=hunter2", "'replicaSett' in --mongo-url is unknown"),
        ("w=1;replicaSett=rs0", "'replicaSett' in --mongo-url is unknown"),
        ("password:hunter2", "'password' in --mongo-url is unknown, or lacks its =value"),
        ("tls=hunter2", "'tls' in --mongo-url has a wrong value"),
        ("tls=true&ssl=false", "'ssl' in --mongo-url has a wrong value, or repeats or contradicts"),
        ("tlsCertificateKeyFilePassword=x&hunter2=y", "Option 2 in --mongo-url is unknown"),
    ],
)
def test_a_bad_option_is_named_and_no_secret_is(options, expected, silent_address):
    assert expected in refusal(f"mongodb://user:hunter2@{silent_address}/?{options}")


def test_a_deployment_that_refuses_to_end_sessions_is_warned_of_and_used(start_mongod):
    structlog.reset_defaults()  # an earlier test's service may log only errors
    url = start_mongod("--replSet=rs0", "--setParameter=enableTestCommands=1") + "&directConnection=true"
    with MongoClient(url) as client, capture_logs() as logged:
        client.admin.command("replSetInitiate")
        until("a primary", lambda: client.admin.command("hello")["isWritablePrimary"])
        check_deployment(url)
        assert logged == []
        as_atlas = {"failCommands": ["killSessions"], "errorCode": 8000}
        client.admin.command("configureFailPoint", "failCommand", mode="alwaysOn", data=as_atlas)
        check_deployment(url)
    assert ["Atlas's free and Flex clusters" in each["event"] for each in logged] == [True]
