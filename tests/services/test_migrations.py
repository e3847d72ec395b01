"""Migrations: old content takes each one once, by a run or by the first mutation that starts from it."""

import asyncio
import random
from contextlib import ExitStack

import httpx
import psutil
import pymongo
import pytest

from memorix_data.errors import MemorixError
from memorix_data.scope import EVERY_GRANT, Grant, Scope
from memorix_data.services import installer
from memorix_data.services.objects import ObjectUpdate
from memorix_data.settings import Settings
from memorix_data.storage.embedded import embedded_mongodb
from tests.service import CONTENT, Api, address, content_type, object_type, pack, record, running_service

ENSURE = "/api/metadata/ensure"
READ_N = {"op": "path", "path": "data.n"}
TIMES_100 = {
    "op": "cast",
    "to": "number",
    "expr": {"op": "template", "template": "{{n}}00", "vars": {"n": READ_N}},
}
MAPPINGS = [
    {"id": "land", "purpose": "source", "sourceId": "s", "map": {"data.m": {"op": "path", "path": "m"}}},
    {"id": "fill", "purpose": "completion", "map": {"data.copy": READ_N}},
]


def migration(name="cents", route="things/snapshots", **body):
    owner, content = route.split("/")
    return {
        "id": name,
        "objectType": owner,
        "contentType": content,
        **(body or {"map": {"data.n": TIMES_100}}),
    }


def shop(*migrations, fields=(), **rules):
    kept = content_type(
        "kept", {"mode": "tracked", "keepBody": True}, discriminator={"path": "data.kind"}, **rules
    )
    return pack(
        object_type("things", content_type(deletion="logical", **rules), kept, fields=list(fields)),
        sources=[{"id": "s"}],
        mappings=[each | {"objectType": "things", "contentType": "snapshots"} for each in MAPPINGS],
        extensions={"migrations": list(migrations)},
    )


async def ended(api, reply):
    async with asyncio.timeout(120):
        while (run := await api.get(f"/api/runs/{reply['runId']}"))["state"] == "running":
            await asyncio.sleep(0.05)
    return run


async def migrate(api, new_pack):
    run = await ended(api, await api.ensure(new_pack, migrate=True))
    assert run["state"] == "done", run
    return run


async def stored(api, content="snapshots"):
    rows = await api.pages(CONTENT, objectType="things", contentType=content, limit=1000)
    return {each["recordId"].removeprefix("s/k/"): each["data"] for each in rows}


def failures(run):
    return [(each["recordId"].removeprefix("s/k/"), each["error"]["code"]) for each in run["failures"]]


def codes(reply):
    return [each["code"] for each in reply["warnings"]]


async def test_a_record_takes_all_that_it_lacks_in_one_revision_and_once(api):
    await api.ensure(shop())
    await api.batch([record("a", {"n": 1}), record("b", {"n": 2, "old": "x"}), record("c", {})])
    renaming = {"map": {"data.new": {"op": "path", "path": "data.old"}}, "remove": ["data.old"]}
    both = shop(migration(), migration("rename", where={"n": {"$gt": 100}}, **renaming))
    waiting = await api.ensure(both)
    assert (codes(waiting), "runId" in waiting) == (["META-MIGRATION-DUE"] * 2, False)
    assert (await api.patch(record("a"), set={"data.m": 0}, runId="m"))["record"]["data"]["n"] == 1

    run = await migrate(api, both)
    assert (run["kind"], run["counts"]["updated"], run["failures"]) == ("migration", 2, [])
    assert await stored(api) == {"a": {"n": 100, "m": 0}, "b": {"n": 200, "new": "x"}, "c": {}}
    assert [each.get("runId") for each in await api.history(record("b"))] == [run["runId"], None]
    again = await api.ensure(both, migrate=True)
    assert (again["noop"], again["warnings"], "runId" in again) == (True, [], False)
    assert failures(await api.post("/api/runs/m/undo", {"dryRun": True})) == [("a", "REVISION_CONFLICT")]
    undoing = await api.post(f"/api/runs/{run['runId']}/undo", {})
    assert (codes(undoing), (await ended(api, undoing))["counts"]["unchanged"]) == (["MIGRATION_STAYS"], 2)
    await ended(api, await api.post("/api/runs/m/undo", {}))
    assert await stored(api) == {"a": {"n": 100}, "b": {"n": 200, "new": "x"}, "c": {}}


async def test_with_no_rows_it_counts_as_applied_and_its_id_keeps_its_body(api):
    first = await api.ensure(shop(migration()))
    assert (first["warnings"], "runId" in first) == ([], False)
    await api.write(record("a", {"n": 1}))
    assert "runId" not in await api.ensure(shop(migration() | {"notes": "cents"}), migrate=True)
    await api.ensure(shop())
    for other in (migration(remove=["data.n"]), migration(route="things/kept"), {"id": "cents"}):
        for asked in ({}, {"migrate": True}, {"dryRun": True}):
            error = await api.refused("POST", ENSURE, shop(other), **asked)
            assert (error["code"], error["issues"][0]["path"]) == (
                "CATALOG_CONFLICT",
                "/extensions/migrations/0",
            )
    for misfit in ({"id": "sql", "up": "DROP"}, migration("typo", "things/snapshot")):
        assert (await api.refused("POST", ENSURE, shop(misfit), migrate=True))["code"] == "NOT_RUNNABLE"
        assert codes(await api.ensure(shop(misfit))) == ["META-NOT-RUN"]
    assert (await api.patch(record("a"), set={"data.m": 0}))["record"]["data"]["n"] == 1


async def test_a_first_record_that_comes_during_the_ensure_is_not_passed_over(api, monkeypatch):
    await api.ensure(shop())
    provision = installer.provision

    async def overtaken(*arguments):
        await api.write(record("a", {"n": 1}))
        await provision(*arguments)

    monkeypatch.setattr(installer, "provision", overtaken)
    assert codes(await api.ensure(shop(migration()))) == ["META-MIGRATION-DUE"]


@pytest.fixture(scope="module")
async def keeper(module_api):
    """An org's one writer. Another caller applied the migration, so its run changed nothing."""
    keeper = module_api.acting("keeper")
    await keeper.ensure(shop(writer="keeper"))
    names = (
        "patch",
        "same",
        "merge",
        "land",
        "relanded",
        "complete",
        "update",
        "whole",
        "back",
        "early",
        "late",
    )
    await keeper.batch([record(name, {"n": 5}) for name in (*names, "undo", "copied")])
    await keeper.write(record("broken", {"n": {}}))
    await keeper.batch([record("body", {"n": 5, "kind": kind}, "things/kept") for kind in "xy"])
    await keeper.land("land", [{"k": "relanded", "m": 1}], identityPath="k")
    await keeper.patch(record("back"), set={"data.n": 6})
    await keeper.patch(record("undo"), set={"data.n": 6}, runId="old")
    await keeper.delete(record("early"))
    of_x = migration("x", "things/kept", where={"$.variant": {"$eq": "x"}}, map={"data.n": TIMES_100})
    run = await migrate(module_api, shop(migration(), of_x, writer="keeper"))
    assert {code for _, code in failures(run)} == {"WRITER_NOT_OWNER", "MAPPING_FAILED"}
    await keeper.ensure(shop(writer="keeper"))  # the org keeps what the pack drops
    return keeper


async def test_every_mutation_that_starts_from_old_content_applies_it(keeper, runtime):
    for m in (1, 2):
        await keeper.patch(record("patch"), set={"data.m": m})
    await keeper.land("land", [{"k": "land", "m": 1}, {"k": "relanded", "m": 1}], identityPath="k")
    await keeper.post("/api/data/complete", {"mappingId": "fill", "recordIds": ["s/k/complete"]})
    merge = ObjectUpdate.model_validate({"ref": f"{keeper.org}:things:s/k/merge", "fields": {"m": 1}})
    await runtime.objects.update(Scope(keeper.org, "keeper", grants=EVERY_GRANT), merge)
    update = {"find": "things", "where": {"recordId": {"$eq": "s/k/update"}}, "maxRecords": 1}
    await ended(keeper, await keeper.post("/api/data/update", update | {"map": {"data.copy": READ_N}}))
    await ended(keeper, await keeper.post("/api/runs/old/undo", {}))
    expected = {
        "patch": {"n": 500, "m": 2},
        **{name: {"n": 500, "m": 1} for name in ("land", "relanded", "merge")},
        **{name: {"n": 500, "copy": 500} for name in ("complete", "update")},
        "undo": {"n": 500},
    }
    now = await stored(keeper)
    assert {name: now[name] for name in expected} == expected


async def test_a_write_of_the_very_value_that_is_stored_counts_as_migrated(keeper):
    assert (await keeper.write(record("whole", {"n": 5})))["status"] == "updated"
    assert (await keeper.write(record("whole", {"n": 5})))["status"] == "unchanged"
    await keeper.patch(record("same"), set={"data.n": 5})
    for name in ("whole", "same"):
        assert (await keeper.patch(record(name), set={"data.m": 1}))["record"]["data"]["n"] == 5


async def test_a_restore_applies_what_its_revision_or_kept_body_lacks(keeper):
    async def restored(subject, **request):
        return (await keeper.restore(subject, **request))["record"]["data"]["n"]

    assert [await restored(record("back"), revision=n) for n in (1, 2, 3)] == [500, 600, 500]
    assert await restored(record("early")) == 500
    await keeper.delete(record("late"))
    assert await restored(record("late"), revision=2) == 500, "the delete gave old content a new time"
    await keeper.delete(record("late"))
    assert await restored(record("late"), revision=4) == 500
    for kind, expected in (("x", 500), ("y", 5), ("x", 500)):
        body = record("body", route="things/kept", variant=kind)
        await keeper.delete(body)
        assert await restored(body) == expected


async def test_a_record_that_the_map_fails_on_can_be_written_whole(keeper):
    error = await keeper.refused("PATCH", CONTENT, address(record("broken")) | {"set": {"data.m": 1}})
    assert (error["code"], error["migrationId"], error["issues"][0]["path"]) == (
        "MAPPING_FAILED",
        "cents",
        "/data/n",
    )
    assert (await keeper.write(record("broken", {"n": 1})))["record"]["data"] == {"n": 1}


async def test_an_import_knows_what_was_applied_and_which_content_lacks_it(keeper, new_org):
    await keeper.write(record("fresh", {"n": 5}))
    copy = Api(keeper.http, new_org()).acting("keeper")
    export = await keeper.send("GET", f"/api/orgs/{keeper.org}/export")
    await copy.post(f"/api/orgs/{copy.org}/import", export.content)
    changed = shop(migration(remove=["data.n"]), writer="keeper")
    assert (await copy.refused("POST", ENSURE, changed))["code"] == "CATALOG_CONFLICT"
    await migrate(copy, shop(migration(), writer="keeper"))  # its first run had failures
    now = await stored(copy)
    assert (now["copied"], now["fresh"]) == ({"n": 500}, {"n": 5})


async def test_a_dry_run_counts_what_would_still_fail_and_shows_no_other_callers_secrets(api):
    private = {"privateMetadata": ["note"]}
    await api.ensure(shop(**private))
    data = {"a": {"n": 1}, "b": {"n": 2}, "big": {"n": 50}, "none": {}}
    await api.acting("other").batch([record(*each, _metadata={"note": "secret"}) for each in data.items()])
    schema = {"": {"required": ["n"], "properties": {"n": {"minimum": 100, "maximum": 1000}}}}
    stricter = shop(migration(), schema=schema, **private)
    assert (await api.ensure(stricter, dryRun=True))["impact"][0]["failing"] == 4
    reply = await api.ensure(stricter, dryRun=True, migrate=True)
    [impact] = reply["impact"]
    assert ([each["recordId"] for each in impact["examples"]], impact["migrating"]) == (
        ["s/k/big", "s/k/none"],
        2,
    )
    assert [(each["before"]["data"]["n"], each["after"]["data"]["n"]) for each in impact["migrated"]] == [
        (1, 100),
        (2, 200),
    ]
    assert "secret" not in str(reply) and "runId" not in reply
    assert await stored(api) == data

    assert failures(await migrate(api, stricter)) == [("big", "CONTENT_INVALID")]
    assert await stored(api) == data | {"a": {"n": 100}, "b": {"n": 200}}
    assert (await api.acting("other").read(record("a")))["_metadata"] == {"note": "secret"}


async def test_migrating_needs_the_scopes_of_a_write_and_examples_need_read(api, runtime):
    await api.ensure(shop())
    await api.write(record("a", {"n": 1}))
    for lacking in (Grant.READ, Grant.WRITE):
        scope = Scope(api.org, grants=frozenset({Grant.METADATA, Grant.READ, Grant.WRITE} - {lacking}))
        with pytest.raises(MemorixError, match=f"'{lacking}' scope"):
            await runtime.installer.ensure(scope, shop(migration()), migrate=True)
        [impact] = (await runtime.installer.ensure(scope, shop(migration()), migrate=True, dry_run=True))[
            "impact"
        ]
        assert (impact["migrating"], len(impact["migrated"])) == (1, lacking is Grant.WRITE)


async def test_a_backfill_lists_the_duplicates_which_then_have_to_give_their_value_up(api):
    await api.ensure(shop())
    await api.batch(
        [record(name, {"n": n}) for name, n in {"a": 1, "b": 2, "c": 1, "d": 1.0, "e": 2}.items()]
    )
    await api.delete(record("b"))
    unique = shop(fields=[{"path": "data.n", "valueType": "number", "unique": True}])
    [impact] = (await api.ensure(unique, dryRun=True))["impact"]
    assert [(each["recordId"], each["holder"]) for each in impact["examples"]] == [
        ("s/k/c", "s/k/a"),
        ("s/k/d", "s/k/a"),
    ]
    run = await ended(api, await api.ensure(unique))
    assert (run["kind"], failures(run)) == ("backfill", [("c", "UNIQUE_CONFLICT"), ("d", "UNIQUE_CONFLICT")])
    assert "runId" not in await api.ensure(unique)

    def patching(name, **values):
        return {
            "op": "patch",
            **address(record(name)),
            "set": {f"data.{key}": n for key, n in values.items()},
        }

    items = [
        patching("a", m=1),
        patching("c", m=1),
        patching("c", n=3),
        {"op": "delete", **address(record("a"))},
    ]
    reply = await api.batch([*items, record("f", {"n": 1})])
    assert [each["status"] for each in reply["results"]] == [
        "updated",
        "failed",
        "updated",
        "deleted",
        "failed",
    ]
    assert reply["results"][-1]["error"]["holder"]["recordId"] == "s/k/d"

    await api.patch(record("e"), set={"data.n": 9}, runId="moved")
    await api.write(record("g", {"n": 2}))
    assert failures(await ended(api, await api.post("/api/runs/moved/undo", {}))) == [
        ("e", "UNIQUE_CONFLICT")
    ]


async def test_a_record_takes_a_unique_value_that_the_migration_takes_from_another(api):
    await api.ensure(shop())
    await api.batch([record(name, {"n": n}) for name, n in {"a": 1, "b": 100, "c": 2, "d": 2}.items()])
    both = shop(migration(), fields=[{"path": "data.n", "valueType": "number", "unique": True}])
    assert (await api.ensure(both, dryRun=True, migrate=True))["impact"][0]["failing"] == 1
    assert failures(await migrate(api, both)) == [("d", "UNIQUE_CONFLICT")]
    assert [data["n"] for data in (await stored(api)).values()] == [100, 10_000, 200, 2]


UNIQUE_N = [{"path": "data.n", "valueType": "number", "unique": True}]
MOVE = migration(map={"data.n": {"op": "path", "path": "data.to"}})


async def planned_and_failed(api, moves):
    await api.ensure(shop(fields=UNIQUE_N))
    await api.batch([record(f"{n:02}", {"n": n, "to": to}) for n, to in enumerate(moves)])
    [impact] = (await api.ensure(shop(MOVE, fields=UNIQUE_N), dryRun=True, migrate=True))["impact"]
    run = await migrate(api, shop(MOVE, fields=UNIQUE_N))
    assert (impact["failing"], impact["migrating"]) == (run["counts"]["failed"], run["counts"]["updated"])
    refused = {each["recordId"] for each in run["failures"]}
    assert {each["recordId"] for each in impact["examples"]} == refused
    assert refused.isdisjoint(each["recordId"] for each in impact["migrated"])
    return [int(name) for name, _ in failures(run)]


@pytest.mark.parametrize(
    ("moves", "failing"),
    [
        ([9, 9, 1], [1, 2]),
        ([1, 9, 9], [2]),
        ([1, 2, 3, 3], [0, 1, 2]),
        ([9, 2, 3, 9], [1, 2, 3]),
        ([1, 2, 0], []),
    ],
)
async def test_a_record_that_fails_keeps_its_value_from_others_and_the_plan_knows(api, moves, failing):
    assert await planned_and_failed(api, moves) == failing


@pytest.mark.parametrize("seed", range(3))
async def test_the_plan_names_the_records_that_random_moves_of_unique_values_fail(api, seed):
    rng = random.Random(seed)
    assert await planned_and_failed(api, [rng.randrange(30) for _ in range(20)])


async def test_a_record_that_keeps_one_unique_value_from_another_can_still_swap_a_second(api):
    fields = [*UNIQUE_N, {"path": "data.k", "valueType": "number", "unique": True}]
    moves = migration(map=MOVE["map"] | {"data.k": {"op": "path", "path": "data.tk"}})
    await api.ensure(shop(fields=fields))
    targets = enumerate([(0, 1), (2, 1), (1, 2)])
    await api.batch([record(str(n), {"n": n, "k": n, "to": to, "tk": tk}) for n, (to, tk) in targets])
    assert failures(await migrate(api, shop(moves, fields=fields))) == [("0", "UNIQUE_CONFLICT")]
    assert [(each["n"], each["k"]) for each in (await stored(api)).values()] == [(0, 0), (2, 1), (1, 2)]


@pytest.mark.parametrize(
    ("value_type", "holds"),
    [
        ("datetime[]", {"$contains": "2025-01-01T00:00:00Z"}),
        ("datetime[]", {"$any": {"$eq": "2025-01-01T00:00:00Z"}}),
        ("date[]", {"$contains": "2025-1-1"}),
    ],
)
async def test_a_migration_s_filter_reads_an_array_of_times_as_a_query_does(api, value_type, holds):
    fields, kept = [{"path": "data.ats", "valueType": value_type}], {"ats": ["2025-01-01T02:00:00+02:00"]}
    await api.ensure(shop(fields=fields))
    await api.batch([record("a", kept), record("b", {"ats": ["2026-01-01T00:00:00Z"]})])
    await migrate(api, shop(migration(where={"$not": {"ats": holds}}, remove=["data.ats"]), fields=fields))
    assert await stored(api) == {"a": kept, "b": {}}


@pytest.mark.parametrize("edit", [{"set": {"data.m": 0}}, {"delete": True}])
async def test_an_update_fails_a_record_that_passes_its_filter_only_unmigrated(api, edit):
    renaming = shop(migration(map={"data.m": READ_N}, remove=["data.n"]), writer="keeper")
    keeper = api.acting("keeper")
    await api.ensure(shop(writer="keeper"))
    await keeper.batch([record("had", {"n": 1}), record("lacked", {})])
    assert failures(await migrate(api, renaming)) == [("had", "WRITER_NOT_OWNER")]
    assert codes(await api.ensure(renaming)) == ["META-MIGRATION-DUE"]
    request = {"find": "things/snapshots", "where": {"m": {"$exists": False}}, "maxRecords": 2, **edit}
    run = await ended(keeper, await keeper.post("/api/data/update", request))
    assert failures(run) == [("had", "REVISION_CONFLICT")]
    assert run["failures"][0]["error"]["issues"] == [{"path": "/where", "code": "META-MIGRATION-DUE"}]
    assert await stored(api) == {"had": {"n": 1}} | ({"lacked": {"m": 0}} if "set" in edit else {})
    await migrate(keeper, renaming)
    assert codes(await api.ensure(renaming)) == []


async def test_an_update_can_pick_a_variant(api):
    await api.ensure(shop())
    await api.batch([record("a", {"kind": kind}, "things/kept") for kind in "xy"])
    request = {"find": "things/kept", "where": {"$.variant": {"$eq": "y"}}, "maxRecords": 2, "delete": True}
    assert (await ended(api, await api.post("/api/data/update", request)))["state"] == "done"
    assert await stored(api, "kept") == {"a": {"kind": "x"}}


async def test_a_migration_that_reads_a_field_without_its_root_is_refused_but_an_item_has_none(api):
    bare = {"op": "path", "path": "n"}
    await api.ensure(shop())
    await api.write(record("a", {"n": [{"n": 1}]}))
    slip = migration(map={"data.m": {"op": "coalesce", "exprs": [bare]}}, remove=["data.n"])
    [issue] = (await api.refused("POST", ENSURE, shop(slip), migrate=True))["issues"]
    assert issue["path"].endswith("/map/data.m/exprs/0/path") and "'data.n'" in issue["message"]
    await migrate(api, shop(migration(map={"data.n": {"op": "array.map", "expr": READ_N, "item": bare}})))
    assert await stored(api) == {"a": {"n": [1]}}


async def test_the_markdown_that_an_undo_leaves_is_that_of_the_data_that_it_leaves(api):
    await api.ensure(shop())
    await api.batch([record("old", {"n": 1}), record("other", {"n": 2}, route="things/kept")])
    items = [record("old", {"n": 3}), record("other", {"n": 4}, route="things/kept")]
    await api.batch(items, runId="changed")
    await migrate(api, shop(migration(where={"n": {"$eq": 1}}, map={"data.n": TIMES_100})))
    assert failures(await ended(api, await api.post("/api/runs/changed/undo", {}))) == []
    found = [(await api.read(each, markdown=True))["_markdown"]["content"] for each in items]
    assert found == ["- **n**: 100", "- **n**: 2"]


async def test_a_step_of_a_migration_can_take_the_value_that_the_step_before_it_frees(api):
    fields = [{"path": "data.n", "valueType": "number", "unique": True}]
    await api.ensure(shop(fields=fields))
    await api.batch([record(f"{n:03}", {"n": n + 1, "down": n}) for n in range(540)])
    down = migration(map={"data.n": {"op": "path", "path": "data.down"}})
    assert failures(await migrate(api, shop(down, fields=fields))) == []
    assert [data["n"] for data in (await stored(api)).values()] == list(range(540))


async def test_a_run_whose_worker_is_killed_amid_other_writes_changes_each_old_record_once(tmp_path):
    """On a MongoDB of its own, where the first service to start is the one that carries runs on."""
    expected = {str(n): n * 100 for n in range(1, 3001)}

    async def meddle(api, seed, stop):
        chance, own = random.Random(seed), [str(n) for n in range(seed, 3001, 4)]
        while not stop.is_set():
            name, kind = chance.choice(own), chance.randrange(5)
            if kind == 0:
                await api.patch(record(name), set={"data.m": chance.random()})
            elif kind == 1:
                await api.restore(record(name), revision=1)
                expected[name] = int(name) * 100
            elif kind == 2:
                await api.delete(record(name))
                await api.restore(record(name))
            else:
                written = name if kind == 3 else f"{name}-new"
                await api.write(record(written, {"n": int(name)}))
                expected[written] = int(name)

    with ExitStack() as running:
        url = running.enter_context(embedded_mongodb(tmp_path / "data", Settings().mongod))
        leases = running.enter_context(pymongo.MongoClient(url))["memorix-system"]["leases"]
        doomed, survivor = (running.enter_context(running_service(url, tmp_path)) for _ in range(2))
        async with httpx.AsyncClient(base_url=survivor.url, timeout=60) as http:
            api, stop = Api(http, "shop"), asyncio.Event()
            await api.ensure(shop())
            for start in (1, 1001, 2001):
                await api.batch([record(n, {"n": n}) for n in range(start, start + 1000)])
            reply, path = await api.ensure(shop(migration()), migrate=True), "/api/runs/{runId}"
            meddling = asyncio.gather(*(meddle(api, seed, stop) for seed in (1, 2, 3, 4)))
            while (await api.get(path.format(**reply)))["counts"]["updated"] < 200:
                await asyncio.sleep(0.01)
            for process in [doomed.process, *psutil.Process(doomed.process.pid).children()]:
                process.kill()
            doomed.process.wait()
            assert (await api.get(path.format(**reply)))["state"] == "running"
            lease = leases.find_one_and_delete({"_id": "runs"})  # spares the wait for it to lapse
            run = await ended(api, reply)
            assert leases.find_one({"_id": "runs"})["holder"] != lease["holder"]
            stop.set()
            await meddling
            assert (run["state"], run["failures"]) == ("done", [])
            assert {name: data["n"] for name, data in (await stored(api)).items()} == expected
