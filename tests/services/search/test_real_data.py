import json
import re
from collections import defaultdict

import pytest

from tests.service import CONTENT
from tests.services.search.asking import ask, pages_of
from tests.shared import KEV_DATES, ROOT, attack, kev, shipped_pack

MARCH, JUNE = {"atValidTime": "2025-03-01T00:00:00Z"}, {"atValidTime": "2025-06-01T00:00:00Z"}


@pytest.fixture(scope="module")
async def catalog(module_api):
    releases = [kev(date) for date in KEV_DATES]
    await module_api.ensure(shipped_pack("kev"))
    for each in releases:
        await module_api.land("kev-entries", each["vulnerabilities"], observedAt=each["dateReleased"])
    return module_api


def entries(date):
    return {each["cveID"]: each for each in kev(date)["vulnerabilities"]}


def data_on(pages):
    return [each["data"] for page in pages for each in page["records"]]


@pytest.mark.parametrize(
    ("find", "where", "vendor"),
    [
        ("vulnerabilities", {"knownRansomwareCampaignUse": {"$eq": "Known"}}, "vendorProject"),
        ("Vulnerability", {"ransomware": {"$eq": True}}, "vendor"),
    ],
)
async def test_ransomware_entries_group_by_vendor(catalog, find, where, vendor):
    reply = await ask(catalog, find, where=where, groupBy=[vendor], count=True, limit=3)
    assert reply["total"] == (await ask(catalog, find, where=where, count=True))["total"] == 293
    top = [(*each["key"], each["count"]) for each in reply["groups"]]
    assert top == [("Microsoft", 99), ("Fortinet", 13), ("Adobe", 10)]


async def test_march_has_januarys_entries_with_their_values(catalog):
    found = data_on(await pages_of(catalog, "vulnerabilities", limit=500, **MARCH))
    assert len(found) == 1252
    assert {each["cveID"]: each for each in found} == entries(KEV_DATES[0])


async def test_march_to_june_adds_90_and_changes_42(catalog):
    query = {"find": "vulnerabilities", "limit": 1000}
    reply = await catalog.post("/v1/compare", {"query": query, "from": MARCH, "to": JUNE})
    assert [len(reply[kind]) for kind in ("added", "changed", "removed")] == [90, 42, 0]
    old, new = entries(KEV_DATES[0]), entries(KEV_DATES[1])
    for each in reply["changed"]:
        cve = each["after"]["data"]["cveID"]
        differing = sorted(f"data.{key}" for key in new[cve] if old[cve].get(key) != new[cve][key])
        assert [path for path in each["paths"] if path != "concept.title"] == differing


@pytest.mark.parametrize("order", ["asc", "desc"])
async def test_paging_by_a_date_on_which_287_tie_returns_each_once(catalog, order):
    pages = await pages_of(catalog, "vulnerabilities", sort=[{"path": "dateAdded", "order": order}])
    latest = entries(KEV_DATES[2])
    wanted = sorted(sorted(latest), key=lambda cve: latest[cve]["dateAdded"], reverse=order == "desc")
    assert [each["cveID"] for each in data_on(pages)] == wanted


async def test_sandworms_techniques_have_12_mitigations_and_39_through_its_tools(module_api):
    objects, links = [], defaultdict(list)
    for each in attack("18.1"):
        (links[each["relationship_type"]] if each["type"] == "relationship" else objects).append(each)
    await module_api.ensure(shipped_pack("attack"))
    await module_api.land("attack-objects", objects)
    for name, found in links.items():
        ends = [
            [{"recordId": f"mitre/stix/{each[key]}"} for key in ("source_ref", "target_ref")]
            for each in found
        ]
        items = [{"relationshipDefinitionId": name, "from": a, "to": b} for a, b in ends]
        await module_api.post("/api/data/relationships", {"items": items})
    listed = await module_api.pages("/api/data/relationships", limit=1000)
    assert sum("ruleId" not in each for each in listed) == 1373
    for depth, mitigations in [(1, 12), (2, 39)]:
        entry = {"type": "uses", "depth": depth, "then": [{"type": "mitigates", "direction": "in"}]}
        reply = await ask(module_api, "StixObject", where={"name": {"$eq": "Sandworm Team"}}, expand=[entry])
        found = reply["related"][0]["related"][0]["records"]
        assert [each["data"]["type"] for each in found] == ["course-of-action"] * mitigations


async def test_the_guides_examples_find_something_in_the_demo(module_api):
    await module_api.ensure(shipped_pack("risks"))
    for name in ("01-teams", "02-risks", "03-incidents"):
        demo = json.loads((ROOT / "packs" / "demo" / f"{name}.json").read_bytes())
        await module_api.post(f"{CONTENT}/batch", demo["body"])
    links = json.loads((ROOT / "packs" / "demo" / "13-links.json").read_bytes())
    await module_api.post(links["path"], links["body"])
    guide = (ROOT / "docs" / "queries.md").read_text(encoding="utf-8")
    owned, grouped, compared, walked = map(json.loads, re.findall(r"(?s)```json\n(.*?)```", guide))
    assert (await module_api.post("/v1/query", owned))["related"][0]["records"]
    assert (await module_api.post("/v1/query", grouped))["groups"][0]["key"] == ["open"]
    assert (await module_api.post("/v1/compare", compared))["added"]
    assert (await module_api.post("/v1/query", walked))["related"][0]["related"][0]["records"]
