"""Claims, leases, attempts and parking."""

import asyncio
import random
from dataclasses import replace

from memorix_data.services.work import review, service
from memorix_data.storage import records
from memorix_data.storage.work import tasks
from tests.service import CONTENT, Api, collections_holding, record
from tests.services.work.queues import QUEUE, Skill, names, things

CLAIM = "/api/work/claim"


async def test_a_task_is_leased_once_and_done_when_its_target_is_written(api, skill):
    assert await api.get("/api/work") == {"items": []}
    await api.batch(things("a", "b", "c", n=1))
    first, second = await skill.claim(limit=2)
    assert (first["reason"], first["attempt"], first["basedOn"]) == ("missing", 1, {"snapshots": 1})
    assert first["inputs"] == [await api.read(record("a"))]
    assert await skill.counts() == (1, 2, 0)
    assert names(await skill.claim()) == ["c"]
    assert await skill.claim() == []

    await skill.finish(first)
    await api.write({key: value for key, value in second["draft"].items() if key != "lease"})
    assert await skill.counts() == (0, 1, 0)
    await api.batch(things("a", "d", n=2))
    assert [(each["reason"], each["attempt"]) for each in await skill.claim()] == [
        ("stale", 1),
        ("missing", 1),
    ]


async def test_a_target_that_is_deleted_or_rewritten_is_work_again_at_once(api, skill):
    await api.batch(things("a", "b"))
    a, b = await skill.claim()
    await skill.finish(a, b)
    await api.delete(a["draft"])
    await api.write(record("b", {"template": "size"}, "things/analysis"))
    assert [(each["reason"], each["attempt"]) for each in await skill.claim()] == [
        ("missing", 1),
        ("stale", 1),
    ]


async def test_a_source_that_changes_under_a_lease_is_done_again(api, skill):
    await api.batch(things("a", n=1))
    [task] = await skill.claim()
    await api.batch(things("a", n=2))
    assert await skill.claim() == []
    await skill.finish(task)
    [again] = await skill.claim()
    assert (again["reason"], again["attempt"], again["inputs"][0]["data"]) == ("stale", 1, {"n": 2})
    await skill.finish(again)
    assert await skill.counts() == (0, 0, 0)


async def test_a_lease_that_runs_out_is_a_failure_and_is_lost_only_to_another(api, skill):
    await api.batch(things("a"))
    [first] = await skill.claim(leaseSeconds=0.001)
    await asyncio.sleep(0.01)
    assert [each["error"] for each in (await skill.status())["errors"]] == ["The lease ran out."]
    await api.post("/api/work/extend", {"lease": first["lease"]})
    assert await skill.claim() == []
    await api.post("/api/work/extend", {"lease": first["lease"], "leaseSeconds": 0.2})

    [second] = await skill.claim(wait=20)
    assert second["attempt"] == 2
    for path, body in [
        ("/api/work/extend", {"lease": first["lease"]}),
        ("/api/work/extend", {"lease": "no lease at all"}),
        ("/api/work/fail", {"lease": first["lease"], "error": "late"}),
        (CONTENT, first["draft"]),
        (CONTENT, record("b", lease=second["lease"])),
    ]:
        refusal = await api.refused("POST", path, body)
        assert (refusal["status"], refusal["code"]) == (409, "LEASE_LOST")
    assert await api.read(first["draft"]) is None
    await skill.finish(second)


async def test_pauses_grow_and_the_fifth_failure_parks_until_a_retry_or_a_change(api, skill, short_pauses):
    await api.batch(things("bad", "good"))
    await skill.finish(*await skill.claim(where={"recordId": {"$eq": "s/k/good"}}))
    told = []
    for attempt in range(1, 6):
        [task] = await skill.claim(wait=20)
        assert task["attempt"] == attempt
        told.append((await skill.fail(task, f"$failure {attempt}"))["retryIn"])
    assert told == [0.001, 0.002, 0.004, 0.008, None]
    assert await api.post(CLAIM, skill.wanted) == {"items": [], "nextIn": None, "warnings": []}
    assert await skill.counts() == (0, 0, 1)
    errors = [{"recordId": "s/k/bad", "attempts": 5, "parked": True, "error": "$failure 5"}]
    assert (await skill.status())["errors"] == errors

    assert await api.post("/api/work/retry", QUEUE | {"recordIds": ["s/k/good"]}) == {"retried": 0}
    assert await api.post("/api/work/retry", QUEUE) == {"retried": 1}
    for attempt in range(1, 6):
        assert [each["attempt"] for each in await skill.claim(wait=20, leaseSeconds=0.001)] == [attempt]
    await asyncio.sleep(0.01)
    assert (await skill.claim(), await skill.counts()) == ([], (0, 0, 1))
    await api.batch(things("bad", mended=True))
    assert [each["attempt"] for each in await skill.claim()] == [1]
    assert (await skill.status())["errors"] == []


async def test_a_failed_task_rests_for_its_pause(api, skill, monkeypatch):
    monkeypatch.setattr("memorix_data.rules.work.FIRST_PAUSE", 3600 * 10**6)
    await api.batch(things("a"))
    await skill.fail(*await skill.claim())
    reply = await api.post(CLAIM, skill.wanted)
    assert (reply["items"], round(reply["nextIn"], -2), await skill.counts()) == ([], 3600, (1, 0, 0))


async def test_the_first_source_gives_the_subjects_and_the_others_join_it(api, skill):
    both = replace(skill, wanted=QUEUE | {"source": ["snapshots", "raw"]})
    secret = record("a", {}, "things/raw", _metadata={"token": "hidden"})
    await api.acting("lander").batch([*things("a", "b"), secret, record("c", {}, "things/raw")])
    a, b = await both.claim()
    assert (a["basedOn"], b["basedOn"]) == ({"snapshots": 1, "raw": 1}, {"snapshots": 1})
    assert [each["contentType"] for each in a["inputs"]] == ["snapshots", "raw"]
    assert "hidden" not in str(a)
    await both.finish(a, b)
    await api.delete(secret)
    await api.write(record("b", {}, "things/raw"))
    again = await both.claim()
    assert [each["basedOn"] for each in again] == [{"snapshots": 1}, {"snapshots": 1, "raw": 1}]
    await both.finish(*again)
    # Other sources make another search of every subject.
    assert names(await skill.claim(source="raw")) == ["c"]


async def test_filters_share_a_queue_and_follow_the_records(api, skill, monkeypatch):
    await api.batch([record(n, {"n": n}) for n in range(40)])
    odd, small = {"n": {"$in": [1, 39]}}, {"n": {"$lt": 3}}
    assert names(await skill.claim(where=odd)) == ["1", "39"]
    assert names(await skill.claim(where=small)) == ["0", "2"]
    with monkeypatch.context() as patched:
        patched.delattr(review.Review, "_settle")  # what a filter has passed over, it does not read again
        assert await skill.claim(where=odd) == await skill.claim(where=small) == []
    await api.write(record(20, {"n": 1}))
    assert names(await skill.claim(where=odd)) == ["20"]

    with_raw = {"$has": {"contentType": "raw"}}
    assert await skill.claim(where=with_raw) == []
    await api.write(record(30, {}, "things/raw"))
    assert names(await skill.claim(where=with_raw)) == ["30"]
    assert len(await skill.claim(limit=100)) == 34


async def test_a_claim_that_cannot_be_worked_is_refused_and_opens_no_queue(api, skill):
    for change, code, path in [
        ({"variant": "guarded"}, "WRITER_NOT_OWNER", None),
        ({"variant": None}, "BAD_REQUEST", "/variant"),
        ({"contentType": "raw"}, "BAD_REQUEST", "/variant"),
        ({"contentType": None}, "BAD_REQUEST", "/contentType"),
        ({"source": None}, "BAD_REQUEST", "/source"),
        ({"source": []}, "BAD_REQUEST", "/source"),
        ({"source": "analysis"}, "BAD_REQUEST", "/source"),
        ({"source": "snapshot"}, "ROUTE_UNKNOWN_CONTENT_TYPE", None),
        ({"where": {"n": {"$nearly": 1}}}, "QUERY_INVALID", "/where/n/$nearly"),
        ({"agentId": "main"}, "BAD_REQUEST", "/functionId"),
    ]:
        refusal = await api.refused("POST", CLAIM, skill.wanted | change)
        assert (refusal["code"], refusal.get("issues", [{}])[0].get("path")) == (code, path), change
    assert (await api.refused("POST", "/api/work/retry", QUEUE))["code"] == "NOT_FOUND"
    assert await api.get("/api/work") == {"items": []}

    await api.batch(things("a"))
    [task] = await Skill(api.acting("guard"), skill.wanted).claim(variant="guarded")
    refusal = await api.refused("POST", "/api/work/fail", {"lease": task["lease"], "error": "mine"})
    assert refusal["code"] == "WRITER_NOT_OWNER"


async def test_of_the_claims_that_wait_only_one_looks_and_a_write_wakes_them(api, skill, monkeypatch):
    await skill.claim()
    looked, soonest = [], tasks.soonest

    async def counted(*arguments):
        looked.append(asyncio.current_task())
        return await soonest(*arguments)

    monkeypatch.setattr(tasks, "soonest", counted)
    waiting = [asyncio.create_task(skill.claim(wait=30, limit=1)) for _ in range(8)]
    while len(looked) < 8 + 3:
        await asyncio.sleep(0.02)
    assert sorted(map(looked.count, set(looked)))[:-1] == [1] * 7
    await api.batch(things(*range(8)))
    assert names(task for claimed in await asyncio.gather(*waiting) for task in claimed) == list("01234567")


async def test_a_search_that_is_cut_short_says_so_and_goes_on(api, skill, monkeypatch):
    await api.batch(things(*range(7)))
    monkeypatch.setattr(records, "_WALK_STEP", 2)
    with monkeypatch.context() as patched:
        patched.setattr(service, "REVIEW_SECONDS", 0)
        assert await api.post(CLAIM, skill.wanted) == {"items": [], "nextIn": 0, "warnings": []}
        assert (await skill.status())["counting"]
    assert len(await skill.claim(limit=3)) == 3
    assert (await skill.counts(), (await skill.status())["counting"]) == ((4, 3, 0), False)


async def test_a_reply_holds_only_the_tasks_that_fit(api, skill, monkeypatch):
    await api.batch([*things("a", "b", text="x" * 20_000), *things("huge", text="x" * 60_000)])
    monkeypatch.setattr("memorix_data.services.work.recipes.PAGE_BYTES", 50_000)
    monkeypatch.setattr(review, "PAGE_BYTES", 50_000)
    assert [names(await skill.claim()) for _ in range(3)] == [["a"], ["b"], []]
    [parked] = (await skill.status())["errors"]
    assert (parked["recordId"], parked["parked"]) == ("s/k/huge", True)


async def test_an_error_is_erased_with_its_source_and_a_task_with_its_subject(api, skill, mongo):
    await api.batch([*things("ada", "bob"), record("bob", {}, "things/raw")])
    ada, bob = await skill.claim()
    await skill.fail(ada, "marker-1")
    await skill.fail(bob, "marker-2")
    assert collections_holding(mongo, api.org, "marker-") == {"tasks"}
    await api.ok("DELETE", "/api/data/subject", objectType="things", recordId="s/k/ada")
    await api.delete(record("bob"), purge=True)
    assert collections_holding(mongo, api.org, "marker-") == set()
    assert collections_holding(mongo, api.org, "s/k/ada") == {"deletions"}

    await api.batch(things("bob"))
    [held] = await skill.claim()
    await api.delete(record("bob"), purge=True)
    assert (await api.refused("POST", CONTENT, held["draft"]))["code"] == "LEASE_LOST"


async def test_a_queue_survives_export_and_import(api, skill, new_org, short_pauses):
    await api.batch(things("parked"))
    await skill.park("kept")
    await api.batch(things("waiting"))
    export = (await api.send("GET", f"/api/orgs/{api.org}/export")).content
    copy = Skill(Api(api.http, new_org()), skill.wanted)
    await copy.api.post(f"/api/orgs/{copy.api.org}/import", export)
    await copy.api.batch(things("new"))
    assert names(await copy.claim()) == ["new", "waiting"]
    assert (await copy.status())["errors"] == (await skill.status())["errors"] != []


async def test_orphans_are_the_targets_whose_source_is_gone(api, skill, monkeypatch):
    monkeypatch.setattr(records, "_WALK_STEP", 3)
    targets = [record(n, {"template": each}, "things/analysis") for n in range(6) for each in ("a", "size")]
    await api.batch([*things(0, 1, 4), *targets])
    await api.delete(record(1))
    for limit in (1, 100):
        orphans = await api.pages("/api/data/pending", **skill.wanted, orphans=True, limit=limit)
        assert (names(orphans), {each["reason"] for each in orphans}) == (list("1235"), {"orphaned"})


async def test_whatever_happens_a_queue_holds_what_the_pending_feed_lists(api, skill, short_pauses):
    draw, held = random.Random(7), await skill.claim()

    async def act(name):
        match draw.choice(["write", "write", "delete", "untarget", "claim", "claim", "finish", "finish"]):
            case "write":
                await api.write(record(name, {"n": draw.random()}))
            case "delete":
                await api.send(
                    "DELETE", CONTENT, recordId=f"s/k/{name}", objectType="things", contentType="snapshots"
                )
            case "untarget":
                await api.send("DELETE", CONTENT, recordId=f"s/k/{name}", **QUEUE, purge=draw.random() < 0.5)
            case "claim":
                held.extend(await skill.claim(limit=2))
            case "finish" if held:
                await api.send("POST", CONTENT, held.pop(0)["draft"])

    for _ in range(25):
        await asyncio.gather(*(act(draw.randrange(5)) for _ in range(5)))
        assert sum(await skill.counts()) == len(await api.pages("/api/data/pending", **skill.wanted))
