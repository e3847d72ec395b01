import io
from datetime import UTC, datetime

import pytest

from memorix_client import AsyncClient, ServiceError


def land(client, key, name):
    client.land("tracker-projects", [{"key": key, "name": name, "phase": "DOING"}])
    return f"tracker/project/{key}"


def test_health_and_readiness(client):
    assert client.health()
    assert client.is_ready()
    assert "memorix_" in client.metrics()


def test_a_subject_is_purged(client):
    record_id = land(client, "purged", "Secret")
    client.purge_subject("projects", record_id, dry_run=True)
    assert client.get("projects", "snapshots", record_id)["revision"] == 1
    client.purge_subject("projects", record_id)
    with pytest.raises(ServiceError, match="RECORD_NOT_FOUND"):
        client.get("projects", "snapshots", record_id, include_deleted=True)


def test_old_revisions_are_pruned(client):
    for name in ("One", "Two"):
        record_id = land(client, "pruned", name)
    client.prune("projects", before=datetime.now(UTC))
    assert [entry["revision"] for entry in client.history("projects", "snapshots", record_id)] == [2]


async def test_an_org_is_exported_imported_and_removed(server, org_name, client, new_org):
    record_id, copy, export = land(client, "exported", "Kept"), new_org(), io.BytesIO()
    async with AsyncClient(server.url, org=copy) as waiting:
        await waiting.export_org(org_name, export)
        export.seek(0)
        await waiting.import_org(copy, export)
        address = ("projects", "snapshots", record_id)
        assert await waiting.get(*address) == client.get(*address)
        assert copy in [each["id"] for each in await waiting.orgs()]
        await waiting.remove_org(copy, confirm=copy)
        assert await waiting.agents() == []
