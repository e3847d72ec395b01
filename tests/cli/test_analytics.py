import json
import re

from memorix_api.demo import load_demo
from memorix_client import AsyncClient
from memorix_data.settings import Settings
from tests.shared import ROOT, shipped_pack


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


async def test_the_demos_rollups_are_listed_shown_and_written(app, api, server, memorix):
    await load_demo(app, Settings(admin_key=None), api.org)
    listed = [each["id"] for each in memorix.json("analytics")]
    assert sorted(listed) == ["busiest-teams", "portfolio", "risk-overview", "team-risks"]
    for name in listed:
        assert name in memorix("analytics").stdout
        assert memorix("analytics", name).stderr == ""
    overview = rows(memorix("analytics", "risk-overview"))
    assert ["open", "5"] in overview and ["bucket", "risks", "incidents"] in overview
    assert ["risks", "0"] in rows(memorix("analytics", "risk-overview", "--at", "2020-01-01T00:00:00Z"))
    [platform] = memorix.json("analytics", "team-risks", "--scope", "platform")["items"]
    assert platform["values"]["risks"] == 3
    assert ["platform", *map(str, platform["values"].values())] in rows(memorix("analytics", "team-risks"))
    async with AsyncClient(server.url, org=api.org) as client:
        items = (await client.analytics("team-risks", page_size=1))["items"]
        assert platform in items and len(items) > 1
        assert memorix("analytics", "team-risks", "--run").stdout == f"{len(items)} updated\n"
        assert (await client.run_analytics("team-risks"))["counts"]["unchanged"] == len(items)
    assert "NOT_RUNNABLE" in memorix("analytics", "portfolio", "--run", status=1).stderr


def test_the_manuals_example_is_the_demos():
    [example] = re.findall(r"(?s)```json\n(.*?)```", (ROOT / "docs/analytics.md").read_text("utf-8"))
    assert json.loads(example) in shipped_pack("risks")["analytics"]
