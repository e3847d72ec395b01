import json
import re
from collections import Counter

import pytest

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


@pytest.fixture(scope="module")
async def bundle(module_api):
    await module_api.ensure(shipped_pack("attack"))
    assert (await module_api.land("attack-objects", attack("18.1")))["counts"]["failed"] == 0
    return module_api


def pairs(kind, source="", target=""):
    """The ends of the bundle's relationships of one kind, between objects of these types."""
    found = (each for each in attack("18.1") if each.get("relationship_type") == kind)
    ends = {(each["source_ref"], each["target_ref"]) for each in found}
    return {(a, b) for a, b in ends if a.startswith(source) and b.startswith(target)}


async def test_landing_a_bundle_gives_an_edge_for_each_of_its_relationships(bundle):
    listed = [each for each in await bundle.pages("/api/data/relationships", limit=1000) if "via" in each]
    found = [
        (each["relationshipDefinitionId"], *(each[key]["recordId"] for key in ("via", "from", "to")))
        for each in listed
    ]
    wanted = [
        (
            each["relationship_type"],
            *(f"mitre/stix/{each[key]}" for key in ("id", "source_ref", "target_ref")),
        )
        for each in attack("18.1")
        if each["type"] == "relationship"
    ]
    assert (sorted(found), len(found)) == (sorted(wanted), 1373)


async def test_an_attack_id_finds_its_object(bundle):
    found = await bundle.get("/api/data/directory", value="G0034")
    assert [each["title"] for each in found["items"]] == ["Sandworm Team"]


async def test_techniques_that_a_group_uses_and_nothing_mitigates_as_relationships_are_revoked(bundle):
    by_a_group = {"type": "uses", "direction": "in", "where": {"type": {"$eq": "intrusion-set"}}}
    unmitigated = {"$not": {"$related": {"type": "mitigates", "direction": "in"}}}

    async def techniques(**where):
        pages = await pages_of(bundle, "stix-objects", where={"type": {"$eq": "attack-pattern"}, **where})
        return {each["id"] for each in data_on(pages)}

    used = {b for _, b in pairs("uses", "intrusion-set", "attack-pattern")}
    mitigated = {b for _, b in pairs("mitigates")}
    every = {each["id"] for each in attack("18.1") if each["type"] == "attack-pattern"}
    assert await techniques(**{"$related": by_a_group}) == used != set()
    assert await techniques(**unmitigated) == every - mitigated != set()
    asked = {"$related": by_a_group, **unmitigated}
    assert await techniques(**asked) == used - mitigated
    bare = min(used & mitigated)
    its = [
        r for r in attack("18.1") if (r.get("relationship_type"), r.get("target_ref")) == ("mitigates", bare)
    ]
    await bundle.land("attack-objects", [each | {"revoked": True} for each in its])
    assert await techniques(**asked) == used - mitigated | {bare}
    await bundle.land("attack-objects", its)


async def test_the_groups_that_use_the_most_techniques(bundle):
    wanted = Counter(a for a, _ in pairs("uses", "intrusion-set", "attack-pattern"))
    where = {
        "relationship_type": {"$eq": "uses"},
        "source_ref": {"$prefix": "intrusion-set--"},
        "target_ref": {"$prefix": "attack-pattern--"},
        "revoked": {"$ne": True},
    }
    measures, order = {"n": {"op": "distinct", "path": "target_ref"}}, [{"measure": "n", "order": "desc"}]
    reply = await ask(
        bundle, "stix-objects", where=where, groupBy=["source_ref"], measures=measures, sort=order
    )
    found = {each["key"][0]: each["measures"]["n"] for each in reply["groups"]}
    assert (found, list(found.values())) == (wanted, sorted(wanted.values(), reverse=True))
    many = {"type": "uses", "where": {"type": {"$eq": "attack-pattern"}}, "count": {"$gte": 3}}
    pages = await pages_of(bundle, "stix-objects", where={"type": {"$eq": "intrusion-set"}, "$related": many})
    assert {each["id"] for each in data_on(pages)} == {name for name in wanted if wanted[name] >= 3} != set()


async def test_sandworms_techniques_have_12_mitigations_and_39_through_its_tools(bundle):
    for depth, mitigations in [(1, 12), (2, 39)]:
        entry = {"type": "uses", "depth": depth, "then": [{"type": "mitigates", "direction": "in"}]}
        reply = await ask(bundle, "StixObject", where={"name": {"$eq": "Sandworm Team"}}, expand=[entry])
        found = reply["related"][0]["related"][0]["records"]
        assert [each["data"]["type"] for each in found] == ["course-of-action"] * mitigations


async def test_the_guides_examples_fit_the_demo(module_api):
    await module_api.ensure([shipped_pack(name) for name in ("projects", "risks", "market")])
    for path in sorted((ROOT / "packs" / "demo").glob("*.json")):
        step = json.loads(path.read_bytes())
        await module_api.acting(step["caller"]).ok(step["method"], step["path"], step["body"])
    guide = (ROOT / "docs" / "queries.md").read_text(encoding="utf-8")
    examples = [json.loads(block) for block in re.findall(r"(?s)```json\n(.*?)```", guide)]
    assert examples
    for example in examples:
        reply = await module_api.post("/v1/compare" if "query" in example else "/v1/query", example)
        assert not reply.get("warnings") and reply.get("groups") != [] and reply.get("added") != [], example
        related = reply.get("related")
        while related:
            assert related[0]["records"], example
            related = related[0].get("related")
