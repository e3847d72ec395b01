import socket

import pytest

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
        "mongodb://{}/?hunter2=1",
        "mongodb://{}/?tlsCAFile=/absent/hunter2",
    ],
)
def test_a_bad_url_is_refused_without_being_printed(url, silent_address):
    assert "not a valid MongoDB URL" in refusal(url.format(silent_address))
