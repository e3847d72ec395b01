"""Taking a run back."""

import asyncio
import json
import random

import pytest

from memorix_data.format import times
from tests.service import CONTENT, Api, address, collections_holding
from tests.services.landers import APRIL, FEBRUARY, JANUARY, MARCH, Source, landers, statuses
from tests.services.runs.running import TIMES_100, Some, counted, failed, fresh, undo
from tests.services.test_linking import INCIDENT, LINKS, PACK, RISK, TEAM, edges, link
from tests.shared import KEV_DATES, kev, shipped_pack


@pytest.mark.parametrize("policy", ["logical", "kept"])
async def test_an_undo_puts_records_back_and_can_be_undone(shared, policy):
    some, run = Some(shared, policy), fresh()
    await some.write({"changed": 1, "deleted": 2, "revived": 3, "same": 4})
    await shared.delete(some.row("revived"))
    before = await some.present()
    await some.write({"changed": 5, "revived": 6, "same": 4, "created": 7}, runId=run)
    await shared.patch(some.row("changed"), remove=["data.n"], runId=run)
    await shared.delete(some.row("deleted"), runId=run)
    after, [*_, taken_back, _] = await some.present(), await shared.history(some.row("changed"))

    tried = await undo(shared, run, dryRun=True)
    assert (tried["matched"], tried["irreversible"], await some.present()) == (4, 0, after)
    undone = await undo(shared, run)
    assert counted(undone) == counted(tried) == {"created": 1, "updated": 1, "deleted": 2}
    assert await some.present() == before
    latest = (await shared.history(some.row("changed")))[0]
    assert (latest["runId"], latest["validFrom"]) == (undone["runId"], taken_back["validFrom"])
    assert "_history" not in latest["record"]
    assert counted(await undo(shared, run)) == {"unchanged": 4}
    assert not failed(await undo(shared, undone["runId"]))
    assert await some.present() == after


async def test_what_another_has_changed_since_or_between_is_left(some):
    run = fresh()
    await some.write({"since": 1, "between": 1, "gone": 1, "alone": 1})
    await some.write({"since": 2, "between": 2, "gone": 2, "alone": 2, "new": 2}, runId=run)
    await some.write({"since": 3, "between": 3, "new": 3})
    await some.write({"between": 4}, runId=run)
    await some.api.delete(some.row("gone"))
    conflicts = dict.fromkeys(("since", "between", "gone", "new"), "REVISION_CONFLICT")
    assert failed(await undo(some.api, run)) == conflicts
    assert await some.present() == {"since": 3, "between": 4, "alone": 1, "new": 3}


async def test_runs_are_undone_newest_first_to_any_depth(some):
    rng, states, runs = random.Random(14), [], [fresh() for _ in range(5)]
    for run in runs:
        states.append(await some.present())
        items = [
            some.row(key, rng.randrange(10**6))
            if rng.random() < 0.7
            else {"op": "delete", **address(some.row(key))}
            for key in rng.choices("abcdefgh", k=12)
        ]
        await some.api.batch(items, runId=run)
    for run, state in zip(runs[::-1], states[::-1], strict=True):
        assert not failed(await undo(some.api, run))
        assert await some.present() == state


@pytest.mark.parametrize("policy", ["tracked", "untracked"])
async def test_an_undo_deletes_for_good_only_if_allowed_and_revives_nothing_erased(shared, policy):
    some, run = Some(shared, policy), fresh()
    await some.write({"deleted": 1, "reborn": 1})
    await some.write({"created": 2, "reborn": 2}, runId=run)
    await shared.delete(some.row("deleted"), runId=run)
    await shared.delete(some.row("reborn"))
    for n in (8, 9):  # an untracked one is then at the very revision that the run left
        await some.write({"reborn": n})
    assert (await undo(shared, run, dryRun=True))["irreversible"] == 1
    error = await shared.refused("POST", f"/api/runs/{run}/undo", {})
    assert (error["status"], error["code"], error["irreversible"]) == (409, "IRREVERSIBLE", 1)
    undone = await undo(shared, run, allowErase=True)
    assert failed(undone) == {"deleted": "RECORD_NOT_FOUND", "reborn": "RECORD_NOT_FOUND"}
    assert await some.present() == {"reborn": 9}


async def test_a_run_keeps_nothing_of_an_erased_record_and_reports_a_pruned_past(some, mongo):
    api, run = some.api, fresh()
    await api.batch([some.row("purged") | {"data": {"erased-word": 1}}, some.row("pruned", 1)])
    await some.write({"purged": 2, "pruned": 2}, runId=run)
    await api.refused(
        "PATCH", CONTENT, address(some.row("purged")) | {"set": {"erased-word": 1}, "runId": run}
    )
    assert "erased-word" in json.dumps(await api.get(f"/api/runs/{run}"))
    await api.delete(some.row("purged"), purge=True)
    assert collections_holding(mongo, api.org, "erased-word") == set()
    await asyncio.sleep(0.01)
    await api.post("/api/data/prune", {"objectType": "logical", "before": times.timestamp(times.now())})
    assert failed(await undo(api, run)) == {"purged": "RECORD_NOT_FOUND", "pruned": "RECORD_NOT_FOUND"}


async def test_erasing_a_subject_that_no_ledger_names_leaves_no_run_with_its_id(shared, mongo):
    some, run = Some(shared, "untracked"), fresh()
    await shared.batch([some.row("deleted", 1), some.row("live", 1), some.row("refused", "bad")], runId=run)
    about = {"objectType": "untracked", "recordId": some.row("live")["recordId"]}
    assert (await shared.batch([some.row("about", 1, subject=about)], runId=run))["counts"]["created"]
    await shared.delete(some.row("deleted"))
    assert {"run-journal", "run-tallies"} <= collections_holding(mongo, shared.org, some.prefix)
    for key in ("deleted", "live", "refused"):
        subject = {"objectType": "untracked", "recordId": some.row(key)["recordId"]}
        await shared.ok("DELETE", "/api/data/subject", **subject, runId=run)
    assert collections_holding(mongo, shared.org, some.prefix) == set()


async def test_an_undo_obeys_writer_and_owner_and_puts_the_owner_back(shared):
    guarded, owned = Some(shared.acting("keeper"), "guarded"), Some(shared, "owned")
    await guarded.write({"a": 1}, runId=guarded.prefix)
    assert failed(await undo(shared, guarded.prefix, takeOver=True)) == {"a": "WRITER_NOT_OWNER"}
    await shared.write(owned.row("a", 1) | {"stepId": "one"})
    run = (await owned.update(map=TIMES_100, stepId="two", takeOver=True))["runId"]
    assert failed(await undo(shared, run)) == {"a": "ADDRESS_OWNED"}
    undone = await undo(shared, run, stepId="two")
    assert (await shared.read(owned.row("a")))["_metadata"] == {"stepId": "one"}
    await undo(shared, undone["runId"], takeOver=True)
    assert await owned.present() == {"a": 100}


async def test_an_undo_leaves_other_callers_private_metadata_unseen_and_in_place(shared):
    first, second = Some(shared.acting("first"), "kept"), shared.acting("second")
    await first.api.write(first.row("a", 1, _metadata={"note": "secret"}))
    await second.delete(first.row("a"), runId=first.prefix)
    tried = await undo(second, first.prefix, dryRun=True)
    assert len(tried["examples"]) == 1 and "secret" not in json.dumps(tried)
    await undo(second, first.prefix)
    assert (await first.api.read(first.row("a")))["_metadata"] == {"note": "secret"}


async def test_links_are_put_back(api):
    await api.ensure(PACK)
    await api.batch([RISK, INCIDENT, TEAM])
    owned, related, other = link(RISK, TEAM), link(RISK, INCIDENT, "RELATED_TO"), link(INCIDENT, TEAM)
    await api.post(LINKS, {"items": [owned | {"data": {"share": 1}}, related]})
    before = await edges(api, RISK)
    changes = [owned | {"data": {"share": 2}}, owned, related | {"op": "unlink"}, other]
    await api.post(LINKS, {"items": changes, "runId": "r"})
    await api.delete(INCIDENT, runId="r")
    undone = await undo(api, "r")
    assert counted(undone) == {"created": 2, "updated": 1, "deleted": 1}
    assert (await edges(api, RISK), len(await edges(api, TEAM))) == (before, 1)
    await api.post(LINKS, {"items": [owned | {"data": {"share": 3}}]})
    [failure] = (await undo(api, undone["runId"]))["failures"]
    assert (failure["error"]["code"], len(failure["relationshipId"]) > 0) == ("REVISION_CONFLICT", True)


@pytest.mark.parametrize("policy", ["logical", "tracked"])
async def test_neither_a_run_nor_its_undo_makes_a_later_landing_stale(api, policy):
    source = Source(api, "feed", policy)
    declared = landers(source.declared())
    declared["objectTypes"][1]["contentTypes"][0]["profile"]["deletion"]["keepBody"] = True
    await api.ensure(declared)
    await source.land({"same": 1, "changed": 1, "swept": 1}, JANUARY)
    await source.land({"same": 1, "changed": 1, "swept": 1}, FEBRUARY)
    await source.sweep(["same", "changed", "swept"], FEBRUARY)
    await source.land({"same": 1, "changed": 2, "created": 2}, APRIL, runId="r")
    assert (await source.sweep(["same", "changed", "created"], APRIL, dryRun=True))["irreversible"] == 0
    await source.sweep(["same", "changed", "created"], APRIL, runId="r")
    assert not failed(await undo(api, "r"))
    assert await source.present() == {"same": 1, "changed": 1, "swept": 1}
    everyone = dict.fromkeys(("same", "changed", "swept", "created", "other"), 3)
    assert set(await source.land(everyone, JANUARY)) == {"stale"}
    assert await source.land(everyone, MARCH) == ["updated"] * 3 + ["created"] * 2


async def test_an_undo_puts_back_the_time_of_a_release_whose_payloads_have_their_own(api):
    source = Source(api, "feed", "untracked")
    await api.ensure(landers(source.declared()))
    for at, run in ((FEBRUARY, None), (APRIL, "r")):
        await source.send([{"id": "a", "v": 1, "at": JANUARY}], at, runId=run)
    assert (await source.sweep([], APRIL, dryRun=True))["irreversible"] == 1
    await undo(api, "r")
    assert statuses(await source.send([{"id": "a", "v": 2, "at": JANUARY}], MARCH)) == ["updated"]


async def test_one_undo_takes_back_a_damaged_kev_release_and_the_true_one_lands(workers, org):
    api, other = (Api(client, org) for client in workers)
    first, second, third = map(kev, KEV_DATES)

    async def sync(api, entries, at, **options):
        landed = await api.land("kev-entries", entries, observedAt=at, **options)
        keep = [each["recordId"] for each in landed["results"]]
        request = {"mappingId": "kev-entries", "keep": keep, "maxDeletes": 999, "observedAt": at, **options}
        return landed["counts"], (await api.post("/api/data/sweep", request))["counts"]["deleted"]

    async def contents():
        found = await api.pages(CONTENT, objectType="vulnerabilities", limit=1000)
        return {
            each["recordId"]: (each["concept"], each["data"], each["_system"]["observedAt"]) for each in found
        }

    await api.ensure(shipped_pack("kev"))
    for release in (first, second):
        await sync(api, release["vulnerabilities"], release["dateReleased"])
    before = await contents()
    damaged = [
        each | {"product": "?"} if n % 3 else each for n, each in enumerate(third["vulnerabilities"][:-300])
    ]
    assert (await sync(other, damaged, "2025-12-01T00:00:00Z", runId="damaged"))[1] == 300
    assert not failed(await undo(api, "damaged"))
    assert await contents() == before
    counts, deleted = await sync(other, third["vulnerabilities"], third["dateReleased"])
    assert (counts["created"], counts["updated"], deleted) == (62, 10, 0)
