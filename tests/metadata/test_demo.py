"""The demo's requests, replayed against the service."""

import json
from itertools import count

import pytest

from memorix_api.demo import DEMO_PACKS, load_demo
from memorix_data.settings import Settings
from tests.shared import ROOT, shipped_pack


async def test_the_demo_fills_an_empty_org_with_a_connected_story(api):
    effective = await api.get("/api/metadata/effective")
    assert [each["id"] for each in effective["abstractTypes"]] == ["Entity", "Event", "Knowledge"]
    await api.ensure([shipped_pack(name) for name in ("projects", "risks", "market")])
    for file in sorted((ROOT / "packs/demo").glob("*.json")):
        request = json.loads(file.read_bytes())
        reply = await api.acting(request["caller"]).ok(request["method"], request["path"], request["body"])
        assert {each["status"] for each in reply.get("results", [reply])} <= {"created", "updated", "deleted"}
    slipping = await api.get("/api/data/subject", objectType="projects", recordId="tracker/project/P-1")
    [snapshot] = slipping["contents"]["snapshots"]
    assert [each["_system"]["provenance"]["basedOn"] for each in slipping["contents"]["analysis"]] == [
        {"snapshots": snapshot["revision"]}
    ] * 2
    edges = await api.pages("/api/data/relationships", recordId="directory/team/platform")
    assert {edge["from"]["recordId"] for edge in edges} == {
        "register/risk/R-2",
        "register/risk/R-6",
        "pager/incident/I-2",
    }
    view = await api.get("/api/data/views/top-risks")
    assert [item["properties"]["severity"] for item in view["items"]] == [9, 9, 7, 7, 5]


class Killed(Exception):
    pass


@pytest.mark.parametrize("survived", [2, 9, 18], ids=["after its packs", "half way", "after its last record"])
async def test_a_load_that_was_cut_short_is_finished_by_the_next(app, api, survived):
    requests = count()

    async def dying(scope, receive, send):
        if next(requests) == survived:
            raise Killed
        await app(scope, receive, send)

    settings = Settings(admin_key=None)
    with pytest.raises(Killed):
        await load_demo(dying, settings, api.org)
    await load_demo(app, settings, api.org)
    assert len((await api.get("/api/metadata/agents"))["items"]) == len(DEMO_PACKS)
    view = await api.get("/api/data/views/top-risks")
    assert [item["properties"]["severity"] for item in view["items"]] == [9, 9, 7, 7, 5]
    slipping = await api.get("/api/data/subject", objectType="projects", recordId="tracker/project/P-1")
    assert [each["revision"] for each in slipping["contents"]["snapshots"]] == [3]
    rival = await api.get("/api/data/subject", objectType="competitor", recordId="marrowgrid")
    assert rival["contents"]["snapshots"][0]["data"]["stage"] == "series-a"
