import asyncio
import random

import pytest

from memorix_data.format.times import parse_instant, timestamp
from memorix_data.storage.queries import past
from tests.service import content_type, object_type, pack, record
from tests.services.search.asking import ask, field, names, pages_of, store

DAY = 86_400_000_000


@pytest.fixture(scope="module")
async def api(module_api):
    logical = content_type(deletion="logical")
    owners = [
        object_type(name, logical, fields=[field("v")]) for name in ("things", "pinned", "compared", "pruned")
    ]
    await module_api.ensure(pack(*owners, object_type("tracked", content_type("raw"))))
    return module_api


@pytest.fixture(scope="module")
async def histories(api):
    """By name: `(written, valid, value)` for each revision, where None is a delete."""
    rng, revisions = random.Random(1), {}
    days = rng.sample(range(1, 1000), 200)
    for _ in range(10):
        items = {}
        for name in rng.sample("abcdefghijkl", 7):
            last = revisions.get(name, [(0, 0, None)])[-1][2]
            valid = days.pop() * DAY if rng.random() < 0.8 else None
            sent = {"observedAt": timestamp(valid)} if valid else {}
            if last is not None and rng.random() < 0.3:
                address = {"objectType": "things", "contentType": "snapshots", "recordId": f"s/k/{name}"}
                items[name] = ({"op": "delete", **address, **sent}, valid, None)
            else:
                value = rng.choice([each for each in range(6) if each != last])
                items[name] = (record(name, {"v": value}, _system=sent), valid, value)
        assert (await api.batch([item for item, _, _ in items.values()]))["counts"]["failed"] == 0
        for name, (_, valid, value) in items.items():
            written = parse_instant((await api.history(record(name)))[0]["writtenAt"])
            revisions.setdefault(name, []).append((written, valid or written, value))
    return revisions


def random_moment(rng, histories):
    written, valid, _ = zip(*(each for revisions in histories.values() for each in revisions), strict=True)
    moment = {"atTxTime": rng.choice(written), "atValidTime": rng.choice(valid)}
    return {key: instant + rng.choice([-1, 0]) for key, instant in moment.items() if rng.random() < 0.7}


def state_at(histories, moment, least):
    states = {}
    for name, revisions in sorted(histories.items()):
        for written, valid, value in revisions:
            if written <= moment.get("atTxTime", written) and valid <= moment.get("atValidTime", valid):
                states[name] = value
    return {name: value for name, value in states.items() if value is not None and value >= least}


@pytest.mark.parametrize("window", [2, past.LARGEST_WINDOW])
async def test_random_histories_at_random_moments_agree_with_a_replay(api, histories, monkeypatch, window):
    monkeypatch.setattr(past, "LARGEST_WINDOW", window)
    rng, sizes = random.Random(window), set()
    for _ in range(40):
        moment, least = random_moment(rng, histories), rng.randrange(4)
        wanted = list(state_at(histories, moment, least).items())
        sort = [{"path": "v", "order": "desc"}] if rng.random() < 0.3 else []
        wanted.sort(key=lambda each: -each[1] if sort else 0)
        pages = await pages_of(api, where={"v": {"$gte": least}}, sort=sort, limit=3, count=True, **moment)
        got = [(each["recordId"][4:], each["data"]["v"]) for page in pages for each in page["records"]]
        assert (got, pages[0]["total"]) == (wanted, len(wanted)), moment
        sizes.add(len(wanted))
    assert len(sizes) > 5


async def test_windows_that_are_read_together_read_each_revision_once(api, histories, monkeypatch):
    monkeypatch.setattr(past, "LARGEST_WINDOW", 2)
    moment = {"atTxTime": "2999-01-01T00:00:00Z"}
    reply = await ask(api, measures={"sum": {"op": "sum", "path": "v"}}, trace=True, **moment)
    assert reply["groups"][0]["measures"]["sum"] == sum(state_at(histories, {}, 0).values())
    assert reply["stats"]["rowsScanned"] == sum(map(len, histories.values()))


async def compared(api, query, earlier, later):
    pages, cursor = [], None
    while not pages or (cursor := pages[-1]["nextCursor"]):
        pages.append(
            await api.post("/v1/compare", {"query": query | {"cursor": cursor}, "from": earlier, "to": later})
        )
    kinds = "added", "removed", "changed"
    assert all(sum(len(page[kind]) for kind in kinds) == query["limit"] for page in pages[:-1])
    return [[each for page in pages for each in page[kind]] for kind in kinds]


async def test_random_comparisons_agree_with_a_replay(api, histories):
    rng, query = random.Random(3), {"find": "things", "where": {"v": {"$gte": 1}}, "limit": 4}
    for _ in range(20):
        moments = [random_moment(rng, histories) for _ in range(2)]
        old, new = (state_at(histories, each, 1) for each in moments)
        added, removed, changed = await compared(api, query, *moments)
        assert names(added) == sorted(new.keys() - old.keys())
        assert names(removed) == sorted(old.keys() - new.keys())
        assert [
            (c["recordId"][4:], c["paths"], c["before"]["data"], c["after"]["data"]) for c in changed
        ] == [
            (name, ["data.v"], {"v": old[name]}, {"v": new[name]})
            for name in sorted(old.keys() & new.keys())
            if old[name] != new[name]
        ]


async def test_a_comparison_names_nested_paths_within_its_selection(api):
    await store(api, "compared/snapshots", a={"o": {"a.b": 1, "same": 1}, "list": [1], "gone": 0}, b={"x": 1})
    earlier = {"atTxTime": (await ask(api, "compared", "/v1/snapshot"))["atTxTime"]}
    await store(api, "compared/snapshots", a={"o": {"a.b": True, "same": 1}, "list": [1, 2]}, b={"x": 2})
    query = {"find": "compared", "limit": 1}
    _, _, changed = await compared(api, query, earlier, {})
    assert [each["paths"] for each in changed] == [["data.gone", "data.list", r"data.o.a\.b"], ["data.x"]]
    _, _, changed = await compared(api, query | {"select": ["x"]}, earlier, {})
    assert names(changed) == ["b"]


async def test_a_snapshot_never_changes_while_writes_go_on(api):
    async def write(value):
        await store(api, "pinned/snapshots", **{name: {"v": value} for name in "abcd"})

    async def keep_writing():
        for value in range(1, 25):
            await write(value)

    await write(0)
    writing, snapshots = asyncio.create_task(keep_writing()), []
    while not writing.done():
        snapshots.append(await pages_of(api, "pinned", "/v1/snapshot", limit=3))
    await writing
    await api.delete(record("a", route="pinned/snapshots"))
    for pages in snapshots:
        [pinned] = {page["atTxTime"] for page in pages}
        again = await ask(api, "pinned", "/v1/snapshot", atTxTime=pinned)
        assert again["records"] == [each for page in pages for each in page["records"]]
        assert names(again["records"]) == list("abcd")


async def test_a_snapshot_refuses_the_future_and_another_times_cursor(api, histories):
    query = {"find": "things", "limit": 1}
    error = await api.refused("POST", "/v1/snapshot", query | {"atTxTime": "2999-01-01T00:00:00Z"})
    assert error["message"].startswith("/atTxTime")
    first = await api.post("/v1/snapshot", query)
    query["cursor"] = first["nextCursor"]
    assert (await api.post("/v1/snapshot", query | {"atTxTime": first["atTxTime"]}))["records"]
    assert (await api.refused("POST", "/v1/snapshot", query | {"atTxTime": 5}))["code"] == "BAD_CURSOR"


async def test_a_tracked_delete_erases_the_past_too(api):
    await store(api, "tracked/raw", a={}, b={})
    pinned = (await ask(api, "tracked", "/v1/snapshot"))["atTxTime"]
    await api.delete(record("a", route="tracked/raw"))
    assert names((await ask(api, "tracked", atTxTime=pinned))["records"]) == ["b"]


async def test_a_moment_before_a_prune_is_gone(api, mongo):
    routes = mongo[f"{api.org}-memorix-operational"].routes
    routes.update_one({"_id": "pruned\0snapshots"}, {"$set": {"prunedBefore": DAY}})
    assert (await ask(api, "pruned", atValidTime=DAY))["records"] == []
    for path, body in [
        ("/v1/query", {"find": "pruned", "atValidTime": DAY - 1}),
        ("/v1/snapshot", {"find": "Entity", "atTxTime": DAY - 1}),
        ("/v1/compare", {"query": {"find": "pruned"}, "from": {"atTxTime": 0}, "to": {}}),
    ]:
        error = await api.refused("POST", path, body)
        assert (error["status"], error["code"]) == (410, "HISTORY_PRUNED")
