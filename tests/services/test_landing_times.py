"""Whatever the order in which releases arrive, the newest is the present."""

import asyncio
import random
from dataclasses import replace

import pytest

from memorix_data.format import times
from memorix_data.storage.writing.writes import Writes
from tests.service import Api, content_type, object_type, pack
from tests.services.landers import (
    APRIL,
    FEBRUARY,
    FUTURE,
    JANUARY,
    MARCH,
    POLICIES,
    Source,
    landers,
    statuses,
    warned,
)


@pytest.fixture(scope="module")
async def fresh(module_api):
    """Gives a source that no test has used. Its name would not do as a MongoDB key."""
    unused = {
        policy: [Source(module_api, f"${policy}.{n}", policy) for n in range(70)] for policy in POLICIES
    }
    await module_api.ensure(landers(*(each.declared() for sources in unused.values() for each in sources)))
    return lambda policy="logical": unused[policy].pop()


async def test_an_unchanged_landing_is_an_observation_that_leaves_the_row_alone(fresh):
    source = fresh()
    await source.land({1: "a", 2: "b"}, JANUARY)
    before, feed = await source.api.read(source.row(1)), await source.api.get("/api/data/changes")
    assert await source.land({1: "a", 2: "b"}, MARCH) == ["unchanged"] * 2
    assert await source.land({1: "changed"}, FEBRUARY) == ["stale"]
    assert statuses(await source.sweep([1], FEBRUARY, maxDeletes=0)) == ["stale"]
    assert await source.api.read(source.row(1)) == before
    assert (await source.api.get("/api/data/changes", cursor=feed["nextCursor"]))["items"] == []


async def test_landing_again_at_no_later_time_writes_nothing(fresh, mongo):
    source = fresh()
    directory = mongo[f"{source.api.org}-memorix-operational"]["record-directory"]
    for at in (JANUARY, MARCH):
        await source.land({1: "a"}, at)
        before = list(directory.find())
        await source.land({1: "a"}, at)
        await source.land({1: "a"})
        assert list(directory.find()) == before


async def test_a_dry_run_a_failure_and_a_refused_sweep_leave_no_time(fresh):
    source = fresh()
    await source.land({1: "a"}, JANUARY)
    await source.land({1: "a"}, MARCH, dryRun=True)
    await source.land({1: "bad"}, MARCH)
    await source.sweep([1], MARCH, dryRun=True)
    sweep = {"mappingId": source.name, "keep": [], "maxDeletes": 0, "observedAt": MARCH}
    assert (await source.api.refused("POST", "/api/data/sweep", sweep))["code"] == "SWEEP_TOO_LARGE"
    assert await source.land({1: "b", 2: "b"}, FEBRUARY) == ["updated", "created"]


@pytest.mark.parametrize("policy", POLICIES)
async def test_a_landing_from_before_a_sweep_creates_and_revives_nothing(fresh, policy):
    source, other = fresh(policy), fresh(policy)
    await source.land({1: "a", 2: "a"}, JANUARY)
    await source.sweep([1], JANUARY)
    await source.sweep([1], MARCH)
    assert await source.land({1: "b", 2: "b", 3: "b"}, FEBRUARY) == ["updated", "stale", "stale"]
    assert await other.land({3: "b"}, FEBRUARY) == ["created"]
    assert statuses(await source.send([{"id": 4, "v": "a", "at": JANUARY}], APRIL)) == ["created"]
    assert statuses(await source.sweep([], FEBRUARY)) == ["stale", "stale"]
    assert await source.land({5: "c"}, MARCH) + await source.land({6: "c"}) == ["created"] * 2


async def test_a_strangers_sweep_makes_nothing_stale(fresh, module_api):
    source = Source(module_api.acting("lander"), "guarded", "guarded")
    guarded = object_type("guarded", content_type("guarded", writer="lander"))
    await module_api.ensure(pack(guarded, agent="guard", mappings=[source.declared()]))
    await replace(source, api=module_api).sweep([], MARCH)
    assert await source.land({1: "a"}, JANUARY) == ["created"]
    await source.sweep([1], MARCH)
    assert await source.land({2: "a"}, JANUARY) == ["stale"]


async def test_the_times_go_along_with_an_export(fresh, new_org):
    source = fresh()
    for at in (JANUARY, MARCH):
        await source.land({1: "a"}, at)
    await source.sweep([1], MARCH)
    export = await source.api.send("GET", f"/api/orgs/{source.api.org}/export")
    copy = replace(source, api=Api(source.api.http, new_org()))
    await copy.api.post(f"/api/orgs/{copy.api.org}/import", export.content)
    assert await copy.land({1: "b", 2: "b"}, FEBRUARY) == ["stale"] * 2


async def test_a_corrected_release_holds_from_the_time_of_the_first(fresh):
    source = fresh()
    await source.land({1: "wrong", 2: "wrong", 3: "wrong"}, JANUARY)
    await source.send([{"id": 1, "v": "right"}, {"id": 3, "state": "deleted"}], JANUARY)
    await source.sweep([1], JANUARY)
    assert await source.present(atValidTime=JANUARY) == {"1": "right"}
    assert await source.land({2: "back", 3: "back"}, FEBRUARY) == ["created"] * 2


@pytest.mark.parametrize("policy", POLICIES)
async def test_a_time_in_the_future_is_a_warning_and_makes_nothing_stale(fresh, policy):
    source = fresh(policy)
    await source.land({1: "a", 2: "a", 3: "a"}, FEBRUARY)
    landed = await source.send([{"id": 1, "v": "b"}, {"id": 2, "v": "a"}], FUTURE)
    assert (
        warned(landed)
        == warned(await source.sweep([1, 2], FUTURE))
        == [("OBSERVED_IN_FUTURE", "/observedAt")]
    )
    assert await source.land({1: "c"}, JANUARY) == ["stale"]
    assert await source.land(dict.fromkeys((1, 2, 3, 4), "c"), MARCH) == ["updated"] * 2 + ["created"] * 2


async def test_a_future_time_in_a_record_makes_nothing_stale_even_once_it_has_passed(fresh, monkeypatch):
    source, now = fresh(), times.now()
    soon = times.timestamp(now + 100_000)
    monkeypatch.setattr(times, "now", lambda: now)
    landed = await source.send([{"id": 1, "v": "a", "at": FUTURE}, {"id": 2, "v": "a", "at": FUTURE}])
    assert warned(landed) == [("OBSERVED_IN_FUTURE", "/payloads/0/_system/observedAt")]
    patched = await source.api.patch(source.row(1), set={"data.v": "b", "_system.observedAt": soon})
    assert warned(patched) == [("OBSERVED_IN_FUTURE", "/_system/observedAt")]
    monkeypatch.setattr(times, "now", lambda: now + 200_000)
    await source.api.patch(source.row(1), set={"data.v": "c"})
    assert await source.land({1: "d", 2: "d"}, MARCH) == ["updated"] * 2


@pytest.mark.parametrize(
    ("at", "status"), [("2020-01-01T00:00:00", "stale"), ("banana", "failed"), ("", "failed"), (5, "failed")]
)
async def test_a_delete_with_an_old_or_unreadable_time_deletes_nothing(fresh, at, status):
    source = fresh()
    await source.land({1: "a"}, JANUARY)
    assert statuses(await source.send([{"id": 1, "state": "deleted", "at": at}], MARCH)) == [status]
    assert await source.present() == {"1": "a"}


async def test_a_repeated_delete_is_an_observation_too(fresh):
    source = fresh()
    await source.land({1: "a"}, JANUARY)
    for at in (FEBRUARY, APRIL):
        await source.send([{"id": 1, "state": "deleted"}], at)
    assert (await source.land({1: "b"}, MARCH), await source.revision(1)) == (["stale"], 2)


async def test_landing_again_with_the_right_date_repairs_one_in_the_future(fresh):
    source = fresh()
    await source.land({1: "a"}, JANUARY)
    await source.land({1: "b"}, FUTURE)
    assert [await source.land({1: "b"}, MARCH) for _ in range(2)] == [["updated"], ["unchanged"]]
    assert await source.present(atValidTime=APRIL) == {"1": "b"}


@pytest.mark.parametrize("policy", ["logical", "tracked"])
async def test_a_backdated_delete_keeps_the_last_observation(fresh, policy):
    source = fresh(policy)
    for at in (JANUARY, APRIL):
        await source.land({1: "a"}, at)
    await source.api.patch(source.row(1), set={"_system.state": "deleted", "_system.observedAt": FEBRUARY})
    assert await source.land({1: "b"}, MARCH) == ["stale"]


async def test_a_payload_from_before_its_own_delete_is_stale_in_any_release(fresh):
    source = fresh("tracked")
    await source.send(
        [{"id": 1, "v": "a", "at": JANUARY}, {"id": 1, "state": "deleted", "at": FEBRUARY}], MARCH
    )
    await source.sweep([1], MARCH)
    assert statuses(await source.send([{"id": 1, "v": "a", "at": JANUARY}], APRIL)) == ["stale"]


async def overtaken(monkeypatch, slow, quick):
    """Runs `quick` while the flush of `slow` has read and decided, but not yet written."""
    send, started = Writes.send, []

    async def late(*arguments):
        if not started:
            started.append(asyncio.create_task(quick))
            await asyncio.wait(started, timeout=1)  # it may rightly be waiting for this flush
        await send(*arguments)

    monkeypatch.setattr(Writes, "send", late)
    await slow
    await started[0]


async def test_an_unchanged_landing_on_another_worker_is_not_overwritten(fresh, workers, monkeypatch):
    source = fresh()
    other = replace(source, api=Api(workers[0], source.api.org))
    await source.land({1: "a"}, JANUARY)
    await overtaken(monkeypatch, source.land({1: "b"}, JANUARY), other.land({1: "a"}, MARCH))
    assert await source.present() == {"1": "a"}


async def test_an_old_landing_under_way_does_not_escape_another_workers_sweep(fresh, workers, monkeypatch):
    source = fresh()
    other = replace(source, api=Api(workers[0], source.api.org))
    await overtaken(monkeypatch, source.land({1: "a"}, JANUARY), other.sweep([], MARCH))
    assert await source.present() == {}


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("at_once", [False, True], ids=["in turn", "at once on two workers"])
async def test_any_releases_in_any_order_any_number_of_times_leave_the_newest(
    fresh, workers, policy, at_once
):
    async def trial(source, seed):
        chance = random.Random(f"{policy}{at_once}{seed}")
        dates = chance.sample([JANUARY, FEBRUARY, MARCH, APRIL], chance.randint(2, 4))
        releases = {
            at: {key: chance.choice("ab") for key in "123456" if chance.random() < 0.6} for at in dates
        }

        async def land(source, release, at):
            """Every other trial's payloads say when they last changed: here, before any release."""
            own = {"at": "2024-01-01T00:00:00Z"} if seed % 2 else {}
            await source.send([{"id": key, "v": v, **own} for key, v in release.items()], at)

        acts = [(Source.sweep, release, at) for at, release in releases.items()]
        for at, release in releases.items():  # in two requests, so that others can come between them
            acts += [(land, dict(list(release.items())[half::2]), at) for half in (0, 1)]
        acts += chance.choices(acts, k=chance.randint(0, 4))
        chance.shuffle(acts)
        if at_once:
            both = [replace(source, api=Api(worker, source.api.org)) for worker in workers]
            await asyncio.gather(*(act(chance.choice(both), release, at) for act, release, at in acts))
        else:
            for act, release, at in acts:
                await act(source, release, at)
        assert await source.present() == releases[max(dates)], acts

    await asyncio.gather(*(trial(fresh(policy), seed) for seed in range(4 if at_once else 16)))
