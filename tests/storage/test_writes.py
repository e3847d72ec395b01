"""Writes on a server that has no `bulkWrite` command, as MongoDB 7 has none."""

from memorix_data.storage import driver
from tests.service import collections_holding, record
from tests.shared import shipped_pack


async def test_every_kind_of_operation_can_be_sent_a_collection_at_a_time(api, mongo, monkeypatch):
    async def older(_client):
        return driver.Deployment(sharded=False, has_bulk_write=False)

    monkeypatch.setattr(driver, "describe", older)
    await api.ensure(shipped_pack("risks"))
    data = {"severity": 1, "status": "open", "link": {"$ref": "marker", "$id": 1.0}}
    risk = record("risk", data, "risks/snapshots")
    await api.batch([risk, record("team", route="teams/snapshots")])
    await api.patch(risk, set={"data.owner": "team", "concept.title": "Renamed"})
    assert (await api.read(risk))["data"] == data | {"owner": "team"}
    assert (await api.get("/api/data/directory", value="risk"))["items"][0]["title"] == "Renamed"
    assert len(await api.pages("/api/data/relationships", recordId="s/k/team")) == 1
    await api.delete(risk, purge=True)
    assert collections_holding(mongo, api.org, "marker") == set()
