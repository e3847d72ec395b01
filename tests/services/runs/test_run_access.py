"""Whose a run is, and what becomes of it with its key and its org."""

from tests.api.test_access import admin, holder, keyed
from tests.service import CONTENT, Api, content_type, object_type, pack, record
from tests.services.runs.running import TIMES_100, UPDATE, counted, ended, undo
from tests.services.test_orgs import collections, exported, imported

__all__ = ["admin", "keyed"]
PACK = pack(object_type("things", content_type(deletion="logical")))
EVERY_RECORD = {"find": "things", "map": TIMES_100, "maxRecords": 9}


async def test_only_its_caller_or_the_admin_touches_a_run_and_only_with_both_scopes(admin):
    await admin.ensure(PACK)
    owner, stranger = await holder(admin), await holder(admin, caller="stranger")
    await owner.write(record("a", {"n": 1}) | {"runId": "r"})
    assert (await stranger.refused("POST", CONTENT, record("b") | {"runId": "r"}))["status"] == 403
    assert (await stranger.refused("PUT", "/api/runs/r", {"kind": "k"}))["code"] == "RUN_EXISTS"
    changes = [("undo", {}), ("undo", {"dryRun": True}), ("cancel", None), ("finish", {"state": "done"})]
    halves = [await holder(admin, [scope]) for scope in ("read", "write")]
    for api in (stranger, *halves):
        for action, body in changes:
            assert (await api.refused("POST", f"/api/runs/r/{action}", body))["status"] == 403
    for api in halves:
        assert (await api.refused("POST", UPDATE, EVERY_RECORD))["status"] == 403
    await admin.write(record("b") | {"runId": "r"})
    assert counted(await stranger.get("/api/runs/r")) == {"created": 2}
    run = await ended(owner, await owner.post(UPDATE, EVERY_RECORD | {"where": {"data.n": {"$eq": 1}}}))
    assert (run["caller"], (await admin.history(record("a")))[0]["caller"]) == ("holder", "holder")
    assert counted(await undo(admin, run["runId"])) == {"updated": 1}


async def test_revoking_a_key_cancels_its_running_runs_alone(admin):
    await admin.ensure(PACK)
    owner, other = await holder(admin), await holder(admin, caller="other")
    await owner.write(record("a") | {"runId": "unopened"})
    for api, name in ((owner, "opened"), (owner, "finished"), (other, "others")):
        await api.ok("PUT", f"/api/runs/{name}", {"kind": "k"})
    await owner.post("/api/runs/finished/finish", {"state": "done"})
    [key] = [
        each
        for each in (await admin.get("/api/keys", orgId=admin.org))["items"]
        if each["caller"] == "holder"
    ]
    await admin.ok("DELETE", f"/api/keys/{key['id']}")
    states = {each["runId"]: each["state"] for each in await admin.pages("/api/runs")}
    assert states == {"unopened": "cancelled", "opened": "cancelled", "finished": "done", "others": "running"}


async def test_an_export_carries_runs_and_marks_and_they_can_be_undone_in_the_copy(api, http, new_org, mongo):
    await api.ensure(PACK)
    await api.write(record("a", {"n": 1}))
    await api.ok("PUT", "/api/runs/p", {"kind": "pipeline", "pipelineId": "nightly"})
    await api.post("/api/runs/p/finish", {"state": "done", "marks": {"since": 7}})
    run = await ended(api, await api.post(UPDATE, EVERY_RECORD))
    copy = Api(http, new_org())
    assert (await imported(copy, await exported(api))).is_success
    assert collections(mongo, copy.org) == collections(mongo, api.org)
    for path in ("/api/runs", "/api/pipelines/nightly"):
        assert await copy.get(path) == await api.get(path)
    await undo(copy, run["runId"])
    assert [(await each.read(record("a")))["data"]["n"] for each in (copy, api)] == [1, 100]
