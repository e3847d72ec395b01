"""Pruning: what goes, and that every answer from then on stays."""

import asyncio
import itertools
import random

import pytest

from memorix_data.format import times
from memorix_data.storage.writing import pruning
from tests.service import address, collections_holding, content_type, object_type, pack, record
from tests.shared import shipped_pack

PRUNE = "/api/data/prune"
LINKS = "/api/data/relationships"
FUTURE = ["2101-01-01T00:00:00Z", "2102-01-01T00:00:00Z"]
PAST = ["2001-01-01T00:00:00Z", "2002-01-01T00:00:00Z"]
TEAMS = [record(name, route="teams/snapshots") for name in ("red", "green", "blue")]


async def moment():
    """A time after every write so far, and before the next."""
    await asyncio.sleep(0.003)
    now = times.timestamp(times.now())
    await asyncio.sleep(0.003)
    return now


async def prune(api, object_type, before, **more):
    return (await api.post(PRUNE, {"objectType": object_type, "before": before, **more}))["counts"]


async def revisions(api, one):
    return [each["revision"] for each in await api.history(one)]


def risk(name, owner, **more):
    return record(name, {"severity": 1, "status": "open", "owner": owner}, "risks/snapshots", **more)


def link(source, target, **more):
    ends = {"from": {"recordId": f"s/k/{source}"}, "to": {"recordId": f"s/k/{target}"}}
    return {"relationshipDefinitionId": "OWNED_BY", **ends, **more}


async def churn(api, chance, steps):
    """Writes, deletes and links, a third of them valid only in the future."""
    for step in range(steps):
        name, team = chance.choice("ab"), chance.choice(["red", "green", "blue"])
        observed = chance.choice([None, None, *PAST, *FUTURE])
        dated = {"observedAt": observed} if observed else {}
        kind = chance.random()
        if kind < 0.5:
            await api.write(risk(name, team, _system=dated))
        elif kind < 0.6:
            await api.batch([{"op": "delete", **address(risk(name, team)), **dated}])
        else:
            item = link(name, "red", op=chance.choice(["link", "link", "unlink"]), data={"step": step})
            await api.post(LINKS, {"items": [item], **dated})


async def answers(api, transaction_times, valid_times):
    query = {"find": "risks", "expand": [{"type": "OWNED_BY"}]}
    return [
        await api.post(
            "/v1/query", query | {k: v for k, v in [("atTxTime", tx), ("atValidTime", valid)] if v}
        )
        for tx, valid in itertools.product([None, *transaction_times], [None, *valid_times])
    ]


@pytest.mark.parametrize("seed", range(2))
async def test_every_answer_from_that_time_on_stays(api, seed, monkeypatch):
    monkeypatch.setattr(pruning, "STEP", 4)
    chance = random.Random(seed)
    await api.ensure(shipped_pack("risks"))
    await api.batch(TEAMS)
    await churn(api, chance, 30)
    before = await moment()
    await churn(api, chance, 6)
    later = [before, await moment()]
    expected = await answers(api, later, [*later, *FUTURE])
    foreseen = await prune(api, "risks", before, dryRun=True)
    assert await prune(api, "risks", before) == foreseen
    assert foreseen["revisions"] > 0 and foreseen["edges"] > 0
    assert await answers(api, later, [*later, *FUTURE]) == expected
    assert await prune(api, "risks", before) == {"revisions": 0, "edges": 0}


async def test_an_earlier_time_is_gone_and_numbering_goes_on(api, mongo):
    await api.ensure(shipped_pack("risks"))
    old = risk("a", "marker-owner")
    old["concept"]["identifiers"]["alternates"] = [{"kind": "code", "value": "marker-code"}]
    await api.batch([*TEAMS, old])
    await api.post(
        LINKS, {"items": [link("a", "red", data={"why": "marker"}), link("a", "red", op="unlink")]}
    )
    early = await moment()
    await api.write(risk("a", "red"))
    assert (await prune(api, "risks", FUTURE[0], dryRun=True)) == {"revisions": 1, "edges": 2}
    assert (await api.post("/v1/query", {"find": "risks", "atTxTime": early}))["records"]

    await prune(api, "risks", FUTURE[0])
    assert collections_holding(mongo, api.org, "marker") == set()
    for axis in ("atTxTime", "atValidTime"):
        assert (await api.refused("POST", "/v1/query", {"find": "risks", axis: early}))["status"] == 410
    assert len((await api.post("/v1/snapshot", {"find": "risks"}))["records"]) == 1
    assert len((await api.post("/v1/query", {"find": "teams", "atTxTime": early}))["records"]) == 3
    assert (await api.write(risk("a", "blue")))["record"]["revision"] == 3
    assert (await api.post(LINKS, {"items": [link("a", "red")]}))["counts"]["created"] == 1


async def test_an_edge_stays_while_the_revision_that_ended_it_is_not_yet_valid(api):
    await api.ensure(shipped_pack("risks"))
    await api.batch([*TEAMS, risk("a", "red"), risk("a", "blue", _system={"observedAt": FUTURE[0]})])
    before = await moment()
    assert await prune(api, "risks", before) == {"revisions": 0, "edges": 0}
    query = {"find": "risks", "expand": [{"type": "OWNED_BY"}], "atValidTime": before}
    [related] = (await api.post("/v1/query", query))["related"]
    assert [each["recordId"] for each in related["records"]] == ["s/k/red"]


async def test_a_deleted_record_is_still_restored_as_it_was(api):
    await api.ensure(pack(object_type("things", content_type(deletion="logical"))))
    active, archived = record("active"), record("archived", _system={"state": "archived"})
    for each in (active, archived):
        await api.write(each)
        await api.patch(each, set={"data.n": 1})
        await api.delete(each)
    await prune(api, "things", await moment())
    assert [await revisions(api, each) for each in (active, archived)] == [[3], [3, 2]]
    restored = [(await api.restore(each))["record"] for each in (active, archived)]
    assert [(each["data"], each["_system"]["state"]) for each in restored] == [
        ({"n": 1}, "active"),
        ({"n": 1}, "archived"),
    ]


async def test_links_stay_until_every_content_type_is_pruned(api):
    declared = shipped_pack("risks")
    risks = next(each for each in declared["objectTypes"] if each["id"] == "risks")
    risks["contentTypes"] = [*risks["contentTypes"], content_type("drafts")]
    await api.ensure(declared)
    await api.batch([*TEAMS, risk("a", "red")])
    await api.post(LINKS, {"items": [link("a", "red"), link("a", "red", op="unlink")]})
    before = await moment()
    assert (await prune(api, "risks", before, contentType="drafts"))["edges"] == 0
    assert (await prune(api, "risks", before, contentType="snapshots"))["edges"] == 1
    refusal = await api.refused("POST", PRUNE, {"objectType": "risks", "contentType": "x", "before": before})
    assert refusal["code"] == "ROUTE_UNKNOWN_CONTENT_TYPE"
