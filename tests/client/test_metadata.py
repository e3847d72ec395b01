import copy

import pytest

from memorix_client import Client, ServiceError
from tests.shared import shipped_pack


def test_metadata_reads_back(client):
    assert client.raw_pack("market").pack == shipped_pack("market")
    assert {"projects", "market"} <= {agent["agentId"] for agent in client.agents()}
    assert "competitor" in [each["id"] for each in client.effective()["objectTypes"]]
    assert "HAS_MILESTONE" in [edge["via"] for edge in client.topology()["edges"]]
    assert "HAS" in client.topology_mermaid()


def test_the_agent_list_narrows_what_is_seen(server, org_name, client):
    with Client(server.url, org=org_name, agent_ids=["market"]) as narrow:
        assert [each["id"] for each in narrow.effective()["objectTypes"]] == ["competitor"]


def test_an_edit_runs_again_on_a_pack_that_changed_meanwhile(client):
    client.ensure({"format": "memorix-metadata/1", "agentId": "edited", "sources": []})
    seen = []

    def add_mine(pack):
        if not seen:
            client.ensure(pack | {"sources": [{"id": "theirs"}]})
        seen.append(copy.deepcopy(pack["sources"]))
        pack["sources"].append({"id": "mine"})

    assert client.edit_pack("edited", add_mine)["revision"] == 3
    assert seen == [[], [{"id": "theirs"}]]
    assert client.raw_pack("edited").pack["sources"] == [{"id": "theirs"}, {"id": "mine"}]
    assert client.raw_pack("edited", revision=1).pack["sources"] == []
    assert len(client.pack_history("edited")) == 3


def test_an_edit_that_always_loses_gives_up(client):
    client.ensure({"format": "memorix-metadata/1", "agentId": "contested", "version": "v"})

    def lose(pack):
        client.ensure(pack | {"version": pack["version"] + "+"})
        return pack | {"version": "mine"}

    with pytest.raises(ServiceError, match="CATALOG_STALE"):
        client.edit_pack("contested", lose, attempts=2)
    assert client.raw_pack("contested").pack["version"] == "v++"


def test_a_dry_run_installs_nothing_and_uninstall_removes(client):
    pack = {"format": "memorix-metadata/1", "agentId": "passing"}
    assert client.ensure(pack, dry_run=True)["impact"] == []
    assert not client.ensure(pack)["noop"]
    client.uninstall("passing")
    with pytest.raises(ServiceError, match="AGENT_NOT_FOUND"):
        client.raw_pack("passing")
