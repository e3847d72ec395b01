"""CISA's catalog and MITRE's ATT&CK, as a lander and a skill would handle them."""

from itertools import permutations

import httpx
import pytest

from tests.service import CONTENT, Api, content_type, object_type, pack, record, running_service
from tests.shared import KEV_DATES, attack, kev, shipped_pack

KEV_COUNTS = [(1252, 0), (90, 42), (62, 10)]


async def in_batches(api, items):
    replies = [await api.batch(items[start : start + 1000]) for start in range(0, len(items), 1000)]
    return {key: sum(each["counts"][key] for each in replies) for key in replies[0]["counts"]}


async def land_kev(api, date):
    release = kev(date)
    return (await api.land("kev-entries", release["vulnerabilities"], observedAt=release["dateReleased"]))[
        "counts"
    ]


async def test_kev_written_in_batches_reads_back_equal_in_a_new_process(api, mongo_url, tmp_path):
    await api.ensure(shipped_pack("kev"))
    for date, expected in zip(KEV_DATES, KEV_COUNTS, strict=True):
        items = [
            record(each["cveID"], each, "vulnerabilities/snapshots") for each in kev(date)["vulnerabilities"]
        ]
        counts = await in_batches(api, items)
        assert (counts["created"], counts["updated"], counts["failed"]) == (*expected, 0)
    assert (await in_batches(api, items))["unchanged"] == 1404
    with running_service(mongo_url, tmp_path) as service:
        async with httpx.AsyncClient(base_url=service.url, timeout=60) as client:
            stored = await Api(client, api.org).pages(CONTENT, objectType="vulnerabilities", limit=500)
    assert {each["recordId"]: each["data"] for each in stored} == {
        each["recordId"]: each["data"] for each in items
    }


async def test_kev_landed_in_order_tells_a_skill_what_is_pending(api):
    await api.ensure([shipped_pack("kev"), shipped_pack("kev-triage")])
    skill, counts = api.acting("kev-triage"), [await land_kev(api, KEV_DATES[0])]
    work = {"objectType": "vulnerabilities", "contentType": "analysis", "source": "snapshots"}
    analyses = [
        record("x", {"priority": "low"}, "vulnerabilities/analysis", recordId=each["recordId"])
        | {"_system": {"provenance": {"basedOn": {"snapshots": each["sourceRevision"]}}}}
        for each in await skill.pages("/api/data/pending", **work, limit=400)
    ]
    assert (await in_batches(skill, analyses))["created"] == 1252
    assert await skill.pages("/api/data/pending", **work) == []

    counts.append(await land_kev(api, KEV_DATES[1]))
    reasons = [each["reason"] for each in await skill.pages("/api/data/pending", **work, limit=50)]
    assert (reasons.count("missing"), reasons.count("stale"), len(reasons)) == (90, 42, 132)
    counts.append(await land_kev(api, KEV_DATES[2]))
    assert [(each["created"], each["updated"]) for each in counts] == KEV_COUNTS
    assert (await land_kev(api, KEV_DATES[0]))["unchanged"] == 1252


def kev_releases():
    return [(each["dateReleased"], each["vulnerabilities"]) for each in map(kev, KEV_DATES)]


def attack_releases():
    return [("2025-05-06T00:00:00Z", attack("17.1")), ("2025-11-13T00:00:00Z", attack("18.1"))]


@pytest.mark.parametrize(
    ("name", "read", "key"), [("kev", kev_releases, "cveID"), ("attack", attack_releases, "id")]
)
async def test_releases_synced_in_any_order_come_to_the_newest(module_api, name, read, key):
    releases, lander = read(), shipped_pack(name)["mappings"][0]
    orders = {f"{name}-{n}": order for n, order in enumerate(permutations(releases))}
    types = [object_type(each, content_type(deletion="logical")) for each in orders]
    mappings = [lander | {"id": each, "objectType": each} for each in orders]
    await module_api.ensure(pack(*types, agent=name, mappings=mappings))
    for own, order in orders.items():
        for date, payloads in order:
            landed = await module_api.land(own, payloads, observedAt=date)
            keep = [each["recordId"] for each in landed["results"]]
            sweep = {"mappingId": own, "keep": keep, "maxDeletes": 500, "observedAt": date}
            await module_api.post("/api/data/sweep", sweep)
        present = [each["data"] for each in await module_api.pages(CONTENT, objectType=own, limit=1000)]
        assert present == sorted(releases[-1][1], key=lambda each: each[key]), [date for date, _ in order]


async def test_a_sweep_takes_attack_from_one_release_to_the_next(api):
    await api.ensure(shipped_pack("attack"))
    assert (await api.land("attack-objects", attack("17.1")))["counts"]["created"] == 1651
    landed = await api.land("attack-objects", attack("18.1"))
    keep = [each["recordId"] for each in landed["results"]]
    swept = await api.post(
        "/api/data/sweep", {"mappingId": "attack-objects", "keep": keep, "maxDeletes": 300}
    )
    assert (landed["counts"]["created"], landed["counts"]["updated"], swept["counts"]["deleted"]) == (
        413,
        147,
        238,
    )
