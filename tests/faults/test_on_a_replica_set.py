"""On three real members, the harness catches a weakened write concern, and the service a stale primary."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from faults.client import CONTENT, address_of, request_for
from faults.connection import Connection
from faults.deployments import replicated
from faults.journal import PACK, Operation
from faults.processes import until
from faults.run import run
from faults.scenarios import Dose
from memorix_data.settings import Settings
from memorix_data.storage.embedded import find_mongod


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with replicated(tmp_path_factory.mktemp("faults"), find_mongod(Settings().mongod)) as started:
        yield started


def test_a_write_concern_of_one_member_loses_writes_and_the_checker_says_so(deployment):
    """The proxy changes `w: "majority"` to a mode of the same length that any one member fulfils."""
    primary = deployment.primary()
    config = primary.command("replSetGetConfig")["config"]
    config["version"] += 1
    config["settings"]["getLastErrorModes"] = {"minority": {"member": 1}}
    for member in config["members"]:
        member["tags"] = {"member": member["host"]}
    primary.command("replSetReconfig", config)
    workers = {service.workers()[0].pid for service in deployment.services}

    def weaken(link, _, chunk):
        if deployment.network.caller(link) not in workers:
            return chunk
        return chunk.replace(b"w\0\x09\0\0\0majority", b"w\0\x09\0\0\0minority")

    def cut_primary(strike):
        with deployment.network.tapped(weaken):
            known = len(operations := strike.journal.operations)
            until("the commits under way", lambda: sum(each.acknowledged for each in operations[known:]) > 20)
            strike.cut_primary()

    found = "\n".join(run(deployment, [Dose(cut_primary, 1)], seed=1).violations)
    assert "is lost" in found
    assert "is not linearizable" in found


def test_a_read_through_a_replaced_primary_misses_no_acknowledged_write(deployment):
    key = ("logical", "a")
    first, second = (request_for(Operation(each, "write", key, {"written": each})) for each in "12")
    stranded, other = deployment.services
    with (
        closing(Connection(stranded.port, "stale")) as reader,
        closing(Connection(other.port, "stale")) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        reader.insist("POST", "/api/metadata/ensure", PACK)
        reader.insist("POST", CONTENT, first)
        with deployment.two_primaries(stranded.pids()):
            writer.insist("POST", CONTENT, second)
            read = thread.submit(reader.insist, "GET", f"{CONTENT}/one", **address_of(key))
            wait([read], timeout=0.5)
        assert read.result()["data"] == {"written": "2"}
