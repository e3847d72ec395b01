"""The shipped rollups over three releases of CISA's catalog, against counts made from the files."""

from collections import Counter

import pytest

from tests.shared import KEV_DATES, kev, shipped_pack

END_OF_AUGUST = {"atValidTime": "2025-08-31T00:00:00Z"}
RANSOMWARE = "knownRansomwareCampaignUse"


def entries(release):
    return {each["cveID"]: each for each in kev(KEV_DATES[release])["vulnerabilities"]}


@pytest.fixture(scope="module")
async def overview(module_api):
    releases = [kev(date) for date in KEV_DATES]
    await module_api.ensure(shipped_pack("kev"))
    for each in releases:
        await module_api.land("kev-entries", each["vulnerabilities"], observedAt=each["dateReleased"])
    reply = await module_api.get("/api/data/analytics/kev-overview", **END_OF_AUGUST)
    assert reply["warnings"] == []
    return reply["items"][0]["values"]


def test_additions_per_month(overview):
    months = Counter(f"{each['dateAdded'][:7]}-01" for each in entries(2).values())
    assert list(overview["addedPerMonth"].items()) == sorted(months.items())
    assert overview["entries_30d"] == sum(each["dateAdded"] > "2025-08-01" for each in entries(2).values())


def test_the_ten_most_common_weaknesses(overview):
    weaknesses = Counter(cwe for each in entries(2).values() for cwe in each["cwes"])
    assert (
        list(overview["weaknesses"].items()) == sorted(weaknesses.items(), key=lambda e: (-e[1], e[0]))[:10]
    )


def test_the_trend_steps_up_with_each_release(overview):
    january, may, august = (len(entries(each)) for each in range(3))
    assert [each["value"] for each in overview["size"]] == [january] * 4 + [may] * 3 + [august]
    assert [each["at"][5:10] for each in overview["size"][:4]] == ["01-31", "02-28", "03-31", "04-30"]
    assert overview["growth"] == august - may


def test_entries_that_became_known_to_ransomware(overview):
    old, new = entries(0), entries(2)
    moves = Counter((old[cve][RANSOMWARE], new[cve][RANSOMWARE]) for cve in old.keys() & new.keys())
    assert overview["ransomwareChanges"][0] == {
        "from": "Unknown",
        "to": "Known",
        "count": moves["Unknown", "Known"],
    }
    assert sum(each["count"] for each in overview["ransomwareChanges"]) == sum(
        count for (before, after), count in moves.items() if before != after
    )


async def test_each_vendor_has_its_own_item(module_api, overview):
    items = await module_api.pages("/api/data/analytics/kev-vendors", **END_OF_AUGUST)
    vendors = Counter(each["vendorProject"] for each in entries(2).values())
    assert [(each["scope"], each["values"]["entries"]) for each in items] == sorted(vendors.items())
