"""Runs that clients name, open, renew and end."""

import asyncio

import pytest

from memorix_data.format import times
from memorix_data.rules.runs import SILENCE
from tests.service import CONTENT, Api, address
from tests.services.runs.running import counted, failed, fresh, undo


def opening(api, run_id, **request):
    return api.send("PUT", f"/api/runs/{run_id}", {"kind": "pipeline", **request})


async def test_every_way_of_writing_is_counted_in_its_run_and_shows_in_history(some):
    api, run, one = some.api.acting("me"), fresh(), some.row("a", 1)
    await api.write(one | {"runId": run})
    await api.patch(one, set={"data.n": 2}, runId=run)
    await api.delete(one, runId=run)
    await api.restore(one, runId=run)
    await api.patch(one, set={"data.n": 3})
    items = [
        {"op": "delete", **address(one)},
        {"op": "restore", **address(one)},
        some.row("b", "not a number"),
        {"objectType": "nothing"},
        some.row("c", 1) | {"runId": f"{run}.other"},
    ]
    results = (await api.batch(items, runId=run))["results"]
    assert [each["status"] for each in results] == ["deleted", "created", "failed", "failed", "created"]
    assert results[3]["error"]["issues"][0]["path"] == "/items/3/contentType"
    assert [each["runId"] for each in await api.history(one)] == [run, run, None, run, run, run, run]
    found = await api.get(f"/api/runs/{run}")
    assert (found["caller"], found["state"]) == ("me", "running")
    assert counted(found) == {"created": 3, "updated": 1, "deleted": 2, "failed": 2}
    error = {"code": "CONTENT_INVALID", "issues": [{"path": "/data/n", "code": "CONTENT_INVALID"}]}
    assert found["failures"][0] == address(some.row("b")) | {"variant": "", "error": error}
    assert counted(await api.get(f"/api/runs/{run}.other")) == {"created": 1}


async def test_objects_and_vectors_take_a_run(some):
    api, run = some.api, fresh()
    ref = f"{api.org}:logical:{run}"
    document = f"""mutation {{
        createObject(memoryRef: "main", type: "logical", key: "{run}", fields: {{n: 1}})
        updateObject(ref: "{ref}", fields: {{n: 2}})
        deleteObject(ref: "{ref}") }}"""
    assert "errors" not in await api.post("/graphql", {"query": document, "extensions": {"runId": run}})
    await some.write({"a": 1})
    vector = address(some.row("a")) | {"vector": [1]}
    await api.ok("PUT", "/api/data/vectors", {"model": "m", "items": [vector], "runId": run})
    assert counted(await api.get(f"/api/runs/{run}")) == {"created": 2, "updated": 1, "deleted": 1}


@pytest.mark.parametrize("run_id", ["", "a b", "é", "a" * 65, "a\n", 7])
async def test_a_bad_run_id_is_refused(some, run_id):
    error = await some.api.refused("POST", CONTENT, some.row("a") | {"runId": run_id})
    assert (error["status"], error["issues"][0]["path"]) == (400, "/runId")


async def test_what_is_rolled_back_leaves_no_run(some):
    run, items = fresh(), [some.row("a", 1), some.row("b", "bad")]
    await some.api.refused("POST", f"{CONTENT}/batch", {"items": items, "atomic": True, "runId": run})
    assert (await some.api.refused("GET", f"/api/runs/{run}"))["status"] == 404


async def test_two_workers_add_to_one_run_and_it_keeps_a_hundred_failures(some, workers):
    run, apis = fresh(), [Api(client, some.api.org) for client in workers]
    parts = [[some.row(f"{part}x{n}", "bad" if n % 2 else n) for n in range(40)] for part in range(6)]
    await asyncio.gather(*(apis[n % 2].batch(items, runId=run) for n, items in enumerate(parts)))
    found = await some.api.get(f"/api/runs/{run}")
    assert counted(found) == {"created": 120, "failed": 120}
    assert len(failed(found)) == 100


async def test_a_run_never_opened_is_done_after_a_minute_of_silence(some, monkeypatch):
    await some.write({"a": 1}, runId=(run := fresh()))
    later = times.now() + SILENCE + 1_000_000
    monkeypatch.setattr("memorix_data.services.runs.service.times", type("Later", (), {"now": lambda: later}))
    assert (await some.api.get(f"/api/runs/{run}"))["state"] == "done"


@pytest.mark.parametrize("closing", ["cancel", "undo"])
async def test_a_closed_run_takes_nothing_more(some, closing):
    api, run = some.api, fresh()
    await some.write({"a": 1}, runId=run)
    await api.ok("POST", f"/api/runs/{run}/{closing}")
    for path, body in ((CONTENT, some.row("b")), (f"{CONTENT}/batch", {"items": [some.row("b")]})):
        error = await api.refused("POST", path, body | {"runId": run})
        assert (error["status"], error["code"]) == (409, "RUN_CLOSED")
    results = (await api.batch([some.row("b") | {"runId": run}, some.row("c")]))["results"]
    assert (results[0]["error"]["code"], results[1]["status"]) == ("RUN_CLOSED", "created")
    assert counted(await api.get(f"/api/runs/{run}")) == {"created": 1}


async def test_runs_are_listed_newest_first(shared):
    kind, names = fresh(), [f"{fresh()}" for _ in range(5)]
    for name in names:
        await opening(shared, name, kind=kind)
        await asyncio.sleep(0.002)
    assert [each["runId"] for each in await shared.pages("/api/runs", kind=kind, limit=2)] == names[::-1]


async def test_of_schedulers_that_race_for_a_tick_one_wins_and_the_tick_stays_taken(shared, workers):
    name, apis = fresh(), [Api(client, shared.org) for client in workers]
    replies = await asyncio.gather(
        *(opening(apis[n % 2], fresh(), pipelineId=name, tick=1) for n in range(8))
    )
    [won] = [each.json()["runId"] for each in replies if each.is_success]
    assert {each.json()["code"] for each in replies if each.is_error} == {"RUN_EXISTS"}
    assert (await opening(shared, won, pipelineId=name, tick=1)).is_success
    assert (await opening(shared.acting("other"), won, pipelineId=name, tick=1)).json()[
        "code"
    ] == "RUN_EXISTS"
    assert (await opening(shared, fresh(), pipelineId=name, tick=2)).json()["code"] == "RUN_EXISTS"
    await shared.post(f"/api/runs/{won}/finish", {"state": "done"})
    assert (await opening(shared, won, pipelineId=name, tick=1)).json()["code"] == "RUN_CLOSED"
    assert (await opening(shared, fresh(), pipelineId=name, tick=1)).json()["code"] == "RUN_EXISTS"
    assert (await opening(shared, fresh(), pipelineId=name, tick=2)).is_success


async def test_a_lapsed_lease_fails_the_run_frees_its_pipeline_and_moves_no_marks(shared):
    name, run = fresh(), fresh()
    await opening(shared, run, pipelineId=name, leaseSeconds=0.01)
    await asyncio.sleep(0.02)
    assert (await shared.get(f"/api/runs/{run}"))["state"] == "failed"
    error = await shared.refused("POST", f"/api/runs/{run}/finish", {"state": "done", "marks": {"a": 1}})
    assert error["code"] == "RUN_CLOSED"
    assert (await opening(shared, fresh(), pipelineId=name)).is_success
    assert (await shared.get(f"/api/pipelines/{name}"))["marks"] == {}


async def test_marks_are_kept_and_an_undo_puts_them_back(shared):
    name = f"a/{fresh()}"
    history = [{"$a.b": 1.0}, {"$a.b": "later", "c": None}]

    async def marks():
        return (await shared.get(f"/api/pipelines/{name}"))["marks"]

    assert await shared.get(f"/api/pipelines/{name}") == {"pipelineId": name, "marks": {}, "lastRun": None}
    for each in history:
        await opening(shared, run := fresh(), pipelineId=name)
        for _ in range(2):
            await shared.post(f"/api/runs/{run}/finish", {"state": "done", "marks": each})
    await opening(shared, broken := fresh(), pipelineId=name)
    await shared.post(f"/api/runs/{broken}/finish", {"state": "failed", "error": "The source is down."})
    last = (await shared.get(f"/api/pipelines/{name}"))["lastRun"]
    assert (last["state"], last["error"], await marks()) == ("failed", "The source is down.", history[1])
    undone = await undo(shared, run)
    assert await marks() == history[0]
    await undo(shared, undone["runId"])
    assert await marks() == history[1]
