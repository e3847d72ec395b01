"""Unique fields: one live holder of a value, whatever writes, and on any worker."""

import asyncio
import random

import pytest

from memorix_data.format.address import Address
from memorix_data.rules.expiring import Expire
from memorix_data.scope import Scope
from memorix_data.storage.writing.unique import UniqueGuard
from tests.service import CONTENT, Api, address, collections_holding, content_type, object_type, pack, record
from tests.services.runs.running import UPDATE, counted, ended, failed, undo
from tests.services.test_landing import mapping, path

BATCH = f"{CONTENT}/batch"


def field(name, value_type="unknown", **more):
    return {"path": f"data.{name}", "valueType": value_type, "unique": True, **more}


PACK = pack(
    object_type(
        "things",
        content_type(
            deletion={"mode": "tracked", "keepBody": True}, schema={"": {"not": {"required": ["bad"]}}}
        ),
        content_type("notes", {"mode": "tracked", "keepBody": True}, discriminator={"path": "data.kind"}),
        content_type("hidden", "logical", expires={"path": "data.until"}),
        fields=[field("v"), field("at", "datetime"), field("day", "date"), field("a\\.b.$c"), field("in.v")],
    ),
    mappings=[mapping("feed", "source", "things", {"data.v": path("v")})],
)


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(PACK)
    return module_api


def setting(name, value, route="things/snapshots"):
    return {"op": "patch", **address(record(name, route=route)), "set": {"data.v": value}}


def outcomes(reply):
    return [each.get("error", {}).get("code", each["status"]) for each in reply["results"]]


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        ({"v": "ada"}, {"v": "ada"}, True),
        ({"v": "bo"}, {"v": "Bo"}, False),
        ({"v": 7}, {"v": 7.0}, True),
        ({"v": 0}, {"v": -0.0}, True),
        ({"v": 2**53 + 1}, {"v": float(2**53)}, False),
        ({"v": 1}, {"v": True}, False),
        ({"v": False}, {"v": False}, True),
        ({"v": 8}, {"v": "8"}, False),
        ({"v": ""}, {"v": ""}, True),
        ({"v": "$x\0"}, {"v": "$x\0"}, True),
        ({"v": None}, {"v": None}, False),
        ({"v": [9]}, {"v": 9}, False),
        ({"v": [10]}, {"v": [10]}, False),
        ({"v": {"a": 1}}, {"v": {"a": 1}}, False),
        ({"in": [{"v": 1}]}, {"in": {"v": 1}}, False),
        ({"a.b": {"$c": 1}}, {"a.b": {"$c": 1}}, True),
        ({"at": "2025-03-01T01:00:00+02:00"}, {"at": "2025-02-28T23:00:00.000Z"}, True),
        ({"at": "2025-04-01T01:00:00Z"}, {"at": "2025-04-01T01:00:01Z"}, False),
        ({"at": "soon"}, {"at": "soon"}, True),
        ({"at": "1970-01-01T00:00:00Z"}, {"at": 0}, False),
        ({"day": "2025-03-01"}, {"day": "2025-03-01T10:00:00Z"}, True),
    ],
)
async def test_values_compare_as_eq_does(api, request, first, second, equal):
    one, other = (record(f"{request.node.name}-{n}", data) for n, data in enumerate((first, second)))
    expected = "UNIQUE_CONFLICT" if equal else "created"
    assert outcomes(await api.batch([one, other])) == ["created", expected]
    if not equal:
        await api.delete(other)
    assert outcomes(await api.batch([other])) == [expected]


async def test_a_refusal_names_the_holder_and_comes_after_the_schema(api):
    await api.write(record("holder", {"v": "held"}))
    error = await api.refused("POST", CONTENT, record("late", {"v": "held"}))
    assert (error["status"], error["code"], error["issues"][0]["path"]) == (409, "UNIQUE_CONFLICT", "/data/v")
    assert error["holder"] == address(record("holder")) | {"variant": ""}
    assert "s/k/holder" in error["message"]
    assert (await api.refused("POST", CONTENT, record("late", {"v": "held", "bad": 1})))["status"] == 422
    assert await api.read(record("late")) is None
    assert (await api.patch(record("holder"), set={"data.more": 1}))["status"] == "updated"


async def test_each_content_type_and_variant_has_its_own_values(api):
    notes = [record(name, {"v": "own", "kind": kind}, "things/notes") for name, kind in ("ax", "by", "cx")]
    reply = await api.batch([record("own", {"v": "own"}), *notes])
    assert outcomes(reply) == ["created", "created", "created", "UNIQUE_CONFLICT"]
    assert outcomes(await api.batch([record("d", {"v": "own", "kind": "z"}, "things/notes")])) == ["created"]


async def test_an_atomic_batch_is_judged_on_what_it_leaves(api):
    await api.batch([record("left", {"v": "L"}), record("right", {"v": "R"})])
    swap = [setting("left", "R"), setting("right", "L")]
    assert outcomes(await api.batch(swap)) == ["UNIQUE_CONFLICT"] * 2
    spoilt = await api.refused("POST", BATCH, {"items": [*swap, {"op": "other"}], "atomic": True})
    assert [each["path"] for each in spoilt["issues"]] == ["/items/2/op"]
    assert outcomes(await api.batch(swap, atomic=True)) == ["updated"] * 2
    taking = [setting("left", "L"), {**setting("right", "L"), "set": {"data.n": 1}}]
    error = await api.refused("POST", BATCH, {"items": taking, "atomic": True})
    assert [(each["path"], each["code"]) for each in error["issues"]] == [
        ("/items/0/data/v", "UNIQUE_CONFLICT")
    ]
    assert (await api.read(record("right")))["data"] == {"v": "L"}
    handing_over = [record("heir", {"v": "L"}), {"op": "delete", **address(record("right"))}]
    assert outcomes(await api.batch(handing_over, atomic=True)) == ["created", "deleted"]


@pytest.mark.parametrize("route", ["things/snapshots", "things/hidden"])
async def test_a_delete_frees_the_value_and_a_restore_has_to_take_it_again(api, route):
    old, new = record("old", {"v": "passed on"}, route), record("new", {"v": "passed on"}, route)
    await api.write(old)
    await api.delete(old)
    await api.write(new)
    assert (await api.refused("POST", f"{CONTENT}/restore", address(old)))["code"] == "UNIQUE_CONFLICT"
    await api.patch(new, remove=["data.v"])
    await api.restore(old)
    back = await api.refused("POST", f"{CONTENT}/restore", address(new) | {"revision": 1})
    assert back["holder"]["recordId"] == old["recordId"]


async def test_expiry_and_erasure_free_the_value_and_leave_nothing_of_it(api, runtime, mongo):
    brief = record("brief", {"v": "fleeting", "until": "2020-01-01T00:00:00Z"}, "things/hidden")
    await api.write(brief)
    at = Address("things", "hidden", brief["recordId"], "")
    await runtime.writer.run(Scope(api.org), lambda visible: Expire(visible.route("things", "hidden"), at))
    await api.write(record("after", {"v": "fleeting"}, "things/hidden"))
    for name in ("brief", "after"):
        await api.ok("DELETE", "/api/data/subject", objectType="things", recordId=f"s/k/{name}")
    assert not collections_holding(mongo, api.org, "fleeting")
    assert not mongo[f"{api.org}-memorix-operational"]["unique-locks"].count_documents({})
    await api.write(record("third", {"v": "fleeting"}, "things/hidden"))


async def test_an_undo_hands_values_back_in_circles_and_chains_but_never_to_two(api):
    before = {name: f"undo-{name}" for name in "abcdefghij"}
    # A swap, a circle, a chain, and a chain whose last record someone else goes on to change.
    moves = dict(zip("abcdefghij", "badecxfyhi", strict=True))
    await api.batch([record(f"undo-{name}", {"v": value}) for name, value in before.items()])
    items = [setting(f"undo-{name}", f"undo-{other}") for name, other in moves.items()]
    await api.batch(items, atomic=True, runId="moved")
    await api.patch(record("undo-j"), set={"data.other": 1})

    async def held():
        return "".join([(await api.read(record(f"undo-{name}")))["data"]["v"][-1] for name in before])

    tried, run = await undo(api, "moved", dryRun=True), await undo(api, "moved")
    assert counted(tried) == counted(run) == {"updated": 7, "failed": 3}
    assert [each["error"]["code"] for each in run["failures"]] == [
        *["UNIQUE_CONFLICT"] * 2,
        "REVISION_CONFLICT",
    ]
    assert await held() == "abcdefgyhi"
    await undo(api, run["runId"])
    assert await held() == "badecxfyhi"


async def test_a_chain_that_cannot_be_undone_is_not_decided_again_for_each_link(api, monkeypatch):
    names = [f"stuck-{n:02}" for n in range(40)]
    await api.batch([record(name, {"v": 5000 + n}) for n, name in enumerate(names)])
    await api.batch([setting(name, 5001 + n) for n, name in enumerate(names)][::-1], runId="stuck")
    await api.patch(record(names[0]), set={"data.other": 1})
    passes, overlooked = [], UniqueGuard.overlooked
    monkeypatch.setattr(UniqueGuard, "overlooked", lambda *both: passes.append(1) or overlooked(*both))
    assert counted(await undo(api, "stuck", dryRun=True)) == {"failed": 40}
    assert 1 < len(passes) <= 3


async def test_a_dry_undo_knows_that_it_first_deletes_the_record_that_took_the_value(api):
    await api.write(record("giver", {"v": "handed over"}))
    await api.batch([setting("giver", "instead"), record("taker", {"v": "handed over"})], runId="passed")
    tried, run = await undo(api, "passed", dryRun=True), await undo(api, "passed")
    assert counted(tried) == counted(run) == {"updated": 1, "deleted": 1}


async def test_a_dry_update_knows_what_its_earlier_steps_have_taken_and_freed(api, monkeypatch):
    monkeypatch.setattr("memorix_data.services.runs.updating.RUN_STEP", 1)
    moves = {"a": "new", "b": "a", "c": "new", "d": "d", "e": "d", "f": "a"}
    await api.batch([record(f"step-{n}", {"v": f"step-{n}", "to": f"step-{to}"}) for n, to in moves.items()])
    where, moved = {"to": {"$prefix": "step-"}}, {"op": "path", "path": "data.to"}
    request = {"find": "things/snapshots", "where": where, "maxRecords": 6}
    request["map"] = {"data.v": moved, "data.went": moved}
    tried = await api.post(UPDATE, request | {"dryRun": True})
    run = await ended(api, await api.post(UPDATE, request))
    assert failed(tried) == dict.fromkeys("cef", "UNIQUE_CONFLICT")
    assert counted(tried) == counted(run) == {"updated": 3, "failed": 3}


async def test_a_dry_landing_finds_a_value_that_two_of_its_steps_take(api, monkeypatch):
    monkeypatch.setattr("memorix_data.services.landing.STEP", 1)
    payloads = [{"id": n, "v": value} for n, value in enumerate(["landed", "other", "landed"])]
    tried, done = [await api.land("feed", payloads, identityPath="id", dryRun=dry) for dry in (True, False)]
    assert outcomes(tried) == outcomes(done) == ["created", "created", "UNIQUE_CONFLICT"]


async def test_a_dry_landing_gives_a_value_to_the_payload_that_would_get_it(api):
    payloads = [
        {"id": key, "v": value} for key, value in [("A", "at first"), ("B", "wanted"), ("A", "wanted")]
    ]
    tried, done = [await api.land("feed", payloads, identityPath="id", dryRun=dry) for dry in (True, False)]
    assert outcomes(tried)[1:] == outcomes(done)[1:] == ["created", "UNIQUE_CONFLICT"]


async def test_a_step_of_a_run_can_take_the_value_that_the_step_before_it_frees(api):
    names = [f"chain-{n:03}" for n in range(540)]
    await api.batch([record(name, {"v": 1000 + n, "down": 999 + n}) for n, name in enumerate(names)])
    await api.batch([setting(name, 1001 + n) for n, name in enumerate(names)][::-1], runId="up")
    assert counted(await undo(api, "up")) == {"updated": 540}
    request = {"find": "things/snapshots", "where": {"down": {"$gte": 0}}, "maxRecords": 540}
    started = await api.post(UPDATE, request | {"map": {"data.v": path("data.down")}})
    assert counted(await ended(api, started)) == {"updated": 540}


async def test_the_rule_holds_in_an_imported_org(api, new_org):
    await api.write(record("exported", {"v": "carried"}))
    copy = Api(api.http, new_org())
    await copy.post(
        f"/api/orgs/{copy.org}/import", (await api.send("GET", f"/api/orgs/{api.org}/export")).content
    )
    reply = await copy.batch([record("copy", {"v": "carried"}), record("fresh", {"v": "not carried"})])
    assert outcomes(reply) == ["UNIQUE_CONFLICT", "created"]


async def test_of_twenty_clients_on_two_workers_one_gets_the_value(api, workers):
    clients = [Api(workers[n % 2], api.org) for n in range(20)]
    for lap in range(8):
        sent = [record(f"racer-{lap}-{n}", {"v": f"prize-{lap}"}) for n in range(20)]
        requests = [
            (BATCH, {"items": [each], "atomic": True}) if lap % 2 else (CONTENT, each) for each in sent
        ]
        racing = (client.send("POST", *request) for client, request in zip(clients, requests, strict=True))
        statuses = sorted(each.status_code for each in await asyncio.gather(*racing))
        assert statuses == [200 if lap % 2 else 201] + [409] * 19


async def test_a_holder_that_commits_after_the_snapshot_was_taken_is_met(api, workers, monkeypatch):
    looked, rivals = UniqueGuard.overlooked, [record("quick", {"v": "contested"})]

    async def overtaken(self, state):
        found = await looked(self, state)
        while rivals:
            await Api(workers[0], api.org).write(rivals.pop())
        return found

    monkeypatch.setattr(UniqueGuard, "overlooked", overtaken)
    error = await api.refused("POST", CONTENT, record("slow", {"v": "contested"}))
    assert error["holder"]["recordId"] == "s/k/quick"


async def test_any_batch_gives_what_its_items_would_one_by_one(api):
    chance, held = random.Random(14), {}
    for _ in range(60):
        atomic, items, expected, trial = chance.random() < 0.4, [], [], dict(held)
        for _ in range(chance.randint(1, 6)):
            name, value = f"any-{chance.randrange(5)}", f"any-{chance.randrange(5)}"
            if name in trial and chance.random() < 0.25:
                items.append({"op": "delete", **address(record(name))})
                expected.append("deleted")
                del trial[name]
                continue
            items.append(setting(name, value) if name in trial else record(name, {"v": value}))
            if not atomic and trial.get(name) != value and value in trial.values():
                expected.append("UNIQUE_CONFLICT")
                continue
            expected.append({None: "created", value: "unchanged"}.get(trial.get(name), "updated"))
            trial[name] = value
        response = await api.send("POST", BATCH, {"items": items, "atomic": atomic})
        if len(set(trial.values())) < len(trial):
            assert {each["code"] for each in response.json()["issues"]} == {"UNIQUE_CONFLICT"}
        else:
            assert outcomes(response.json()) == expected
            held = trial
