"""Updating by filter."""

import json

import pytest

from tests.service import collections_holding
from tests.services.runs.running import TIMES_100, UPDATE, Some, counted, failed, fresh

LARGE = {"data.n": {"$gte": 2}}


async def test_an_update_changes_what_matches_as_ordinary_patches(some, mongo):
    await some.write({"a": 1, "b": 2, "c": 20_000})
    run = await some.update(LARGE, map=TIMES_100, reason="cents", runId=(name := fresh()))
    assert (run["runId"], run["kind"], run["matched"]) == (name, "update", 2)
    assert (counted(run), failed(run)) == ({"updated": 1, "failed": 1}, {"c": "CONTENT_INVALID"})
    assert await some.present() == {"a": 1, "b": 200, "c": 20_000}
    latest = (await some.api.history(some.row("b")))[0]
    assert (latest["action"], latest["reason"], latest["runId"]) == ("patch", "cents", name)
    assert (await some.api.refused("POST", UPDATE, some.request(delete=True, runId=name)))[
        "code"
    ] == "RUN_EXISTS"
    await some.update({"data.n": {"$eq": "only-in-the-request"}}, set={"data.x": 1})
    assert collections_holding(mongo, some.api.org, "only-in-the-request") == set()
    assert counted(await some.update(LARGE, set={"data.x": 1}, remove=["data.n"])) == {"updated": 2}
    assert (await some.api.read(some.row("b")))["data"] == {"x": 1}


async def test_a_dry_run_tells_what_the_run_does_and_changes_nothing(some):
    await some.write({"a": 0, "b": 2, "c": 20_000})
    tried = await some.update(map=TIMES_100, dryRun=True, runId=(name := fresh()))
    assert await some.present() == {"a": 0, "b": 2, "c": 20_000}
    [example] = tried["examples"]
    assert (example["before"]["data"], example["after"]["data"]) == ({"n": 2}, {"n": 200})
    run = await some.update(map=TIMES_100, runId=name)
    assert [tried[key] for key in ("matched", "counts", "failures")] == [3, run["counts"], run["failures"]]


@pytest.mark.parametrize(
    ("request_", "code", "path"),
    [
        ({}, "BAD_REQUEST", ""),
        ({"set": {"data.n": 1}, "delete": True}, "BAD_REQUEST", ""),
        ({"set": {"recordId": "x"}}, "RECORD_INVALID", "/set/recordId"),
        ({"set": {"data.n": 2**70}}, "RECORD_INVALID", "/set/data.n"),
        ({"map": {"revision": {"op": "constant", "value": 1}}}, "RECORD_INVALID", "/map/revision"),
        ({"map": {"data.n": {"op": "pth"}}}, "BAD_REQUEST", "/map/data.n/op"),
        ({"map": {"data.m": {"expr": {"op": "path", "path": "n"}}}}, "BAD_REQUEST", "/map/data.m/expr/path"),
        ({"delete": True, "where": {"data.n": 1}}, "QUERY_INVALID", "/where/data.n"),
        ({"delete": True, "find": "nothing"}, "QUERY_INVALID", "/find"),
        ({"delete": True, "find": "Record"}, "QUERY_INVALID", "/find"),
        ({"delete": True, "maxRecords": None}, "BAD_REQUEST", "/maxRecords"),
    ],
)
async def test_a_bad_update_is_refused_at_its_place(some, request_, code, path):
    error = await some.api.refused("POST", UPDATE, some.request() | request_)
    assert (error["code"], error["issues"][0]["path"]) == (code, path)


async def test_a_misspelt_path_is_warned_of_even_where_it_makes_every_record_match(some):
    await some.write({"a": 1})
    tried = await some.update({"data.nn": {"$ne": 1}}, delete=True, dryRun=True)
    assert (tried["matched"], [each["code"] for each in tried["warnings"]]) == (1, ["PATH_UNKNOWN"])
    assert (await some.update({"data.n": {"$ne": 2}}, delete=True, dryRun=True))["warnings"] == []


async def test_too_many_matches_change_nothing(some):
    await some.write({"a": 1, "b": 2})
    error = await some.api.refused("POST", UPDATE, some.request(delete=True, maxRecords=1, runId=some.prefix))
    assert (error["status"], error["code"], error["matched"]) == (409, "UPDATE_TOO_LARGE", 2)
    await some.api.refused("GET", f"/api/runs/{some.prefix}")


@pytest.mark.parametrize(
    "edit",
    [
        {"delete": True},
        {"set": {"_system.state": "deleted"}},
        {"map": {"_system.state": {"op": "constant", "value": "deleted"}}},
    ],
)
async def test_a_delete_for_good_has_to_be_allowed_however_it_is_spelt(shared, edit):
    some = Some(shared, "tracked")
    await some.write({"a": 1, "b": 2})
    assert (await some.update(LARGE, **edit, dryRun=True))["irreversible"] == 1
    error = await shared.refused("POST", UPDATE, some.request(LARGE, **edit))
    assert (error["status"], error["code"], await some.present()) == (409, "IRREVERSIBLE", {"a": 1, "b": 2})
    assert counted(await some.update(LARGE, **edit, allowErase=True)) == {"deleted": 1}
    assert await some.present() == {"a": 1}


async def test_an_update_obeys_writer_and_owner(shared):
    guarded, owned = Some(shared.acting("keeper"), "guarded"), Some(shared, "owned")
    await guarded.write({"a": 1})
    stranger = Some(shared, "guarded", guarded.prefix)
    assert failed(await stranger.update(map=TIMES_100, takeOver=True)) == {"a": "WRITER_NOT_OWNER"}
    await shared.batch([owned.row("a", 1) | {"stepId": "one"}, owned.row("b", 2) | {"stepId": "two"}])
    assert failed(await owned.update(map=TIMES_100, stepId="one")) == {"b": "ADDRESS_OWNED"}
    assert counted(await owned.update(map=TIMES_100, takeOver=True)) == {"updated": 2}
    assert await owned.present() == {"a": 10_000, "b": 200}


async def test_an_update_neither_reads_nor_shows_anothers_private_metadata(some):
    await some.api.acting("first").write(some.row("a", 1, _metadata={"note": "secret"}))
    copy = {"data.copy": {"op": "path", "path": "_metadata"}, **TIMES_100}
    tried = await some.update(map=copy, dryRun=True)
    assert len(tried["examples"]) == 1 and "secret" not in json.dumps(tried)
    await some.update(map=copy)
    kept = await some.api.acting("first").read(some.row("a"))
    assert (kept["data"], kept["_metadata"]) == ({"n": 100}, {"note": "secret"})
