"""Deletion policies, purge and restore."""

import pytest

from memorix_data.format.envelope import validate_record
from tests.service import CONTENT, address, collections_holding, content_type, object_type, pack, record

POLICIES = {
    "logical": "logical",
    "tracked": None,
    "kept": {"mode": "tracked", "keepBody": True},
    "untracked": "untracked",
}
PACK = pack(object_type("things", *(content_type(name, policy) for name, policy in POLICIES.items())))


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(PACK)
    return module_api


async def marked(api, name, policy):
    """A record at revision 2, with a marker in its title, identifiers and data."""
    marker, one = f"marker-{name}-{policy}", record(name, route=f"things/{policy}")
    one["concept"]["title"] = marker
    one["concept"]["identifiers"]["alternates"] = [{"kind": "alias", "value": marker}]
    await api.batch([one | {"data": {"text": marker}}, one | {"data": {"text": marker, "n": 2}}])
    return one, marker


async def ledger(api, one):
    return await api.pages("/api/data/deletions", **address(one), limit=1)


async def test_a_logical_delete_hides_the_row_and_keeps_its_past(api):
    one, _ = await marked(api, "hide", "logical")
    assert await api.acting("janitor").delete(one, reason="done") == {
        "status": "deleted",
        "warnings": [],
        "mode": "logical",
        "revision": 3,
        "recordId": "s/k/hide",
        "variant": "",
    }
    assert await api.read(one) is None
    hidden = await api.read(one, includeDeleted=True)
    assert validate_record(hidden).ok
    modified = hidden["_system"]["modifiedAt"]
    assert hidden["_system"]["deletion"] == {
        "deletedAt": modified,
        "by": "janitor",
        "via": "content",
        "reason": "done",
    }
    assert [each["action"] for each in await api.history(one)] == ["delete", "update", "create"]
    assert await ledger(api, one) == []
    assert await api.get("/api/data/directory", recordId=one["recordId"]) == {"items": []}
    assert (await api.refused("DELETE", CONTENT, **address(one)))["code"] == "RECORD_NOT_FOUND"


@pytest.mark.parametrize(
    ("policy", "purge", "holders", "entries"),
    [
        ("tracked", False, set(), 1),
        ("kept", False, {"deletions"}, 1),
        ("untracked", False, set(), 0),
        ("logical", True, set(), 1),
        ("kept", True, set(), 1),
        ("untracked", True, set(), 0),
    ],
)
async def test_an_erasing_delete_leaves_the_content_nowhere(api, mongo, policy, purge, holders, entries):
    one, marker = await marked(api, f"erase{purge}", policy)
    assert collections_holding(mongo, api.org, marker) == {
        f"things-{policy}",
        "revisions",
        "record-directory",
    }
    await api.delete(one, purge=purge)
    assert collections_holding(mongo, api.org, marker) == holders
    assert await api.history(one) == []
    assert [entry.get("purge", False) for entry in await ledger(api, one)] == [purge] * entries


@pytest.mark.parametrize("policy", ["logical", "kept"])
async def test_a_deleted_record_can_still_be_purged(api, mongo, policy):
    one, marker = await marked(api, "twice", policy)
    await api.delete(one)
    assert (await api.delete(one, purge=True))["revision"] == 4
    assert collections_holding(mongo, api.org, marker) == set()
    assert (await api.refused("POST", f"{CONTENT}/restore", address(one)))["code"] == "RECORD_NOT_FOUND"


async def test_a_patch_or_a_write_of_the_deleted_state_is_a_delete(api):
    one, _ = await marked(api, "via", "tracked")
    reply = await api.acting("editor").patch(
        one, set={"_system.state": "deleted"}, patchId="p1", reason="why"
    )
    assert (reply["status"], reply["mode"], reply["revision"]) == ("deleted", "tracked", 3)
    await api.write(one)
    assert (await api.write(one | {"_system": {"state": "deleted"}}))["revision"] == 5
    first, second = await ledger(api, one)
    assert first == {
        "format": "memorix-deletion/1",
        "id": first["id"],
        **address(one),
        "variant": "",
        "revision": 3,
        "deletedAt": first["deletedAt"],
        "by": "editor",
        "via": "patch",
        "patchId": "p1",
        "reason": "why",
    }
    assert second["via"] == "content"
    assert await api.pages("/api/data/deletions", **address(one), since=second["deletedAt"]) == [second]


@pytest.mark.parametrize(("policy", "revision"), [("logical", 4), ("tracked", 4), ("untracked", 1)])
async def test_a_write_after_a_delete_goes_on_counting(api, policy, revision):
    one, _ = await marked(api, "count", policy)
    await api.delete(one)
    error = await api.refused("POST", CONTENT, one | {"expectedRevision": 2})
    assert (error["code"], error["currentRevision"]) == ("REVISION_CONFLICT", 0)
    written = await api.write(one | {"expectedRevision": 0})
    assert (written["status"], written["record"]["revision"]) == ("created", revision)


@pytest.mark.parametrize("policy", ["logical", "kept"])
async def test_restore_brings_back_the_record_as_it_was(api, policy):
    one = record("back", {"n": 1}, f"things/{policy}", _system={"state": "archived"})
    await api.write(one)
    await api.delete(one)
    restored = (await api.restore(one))["record"]
    assert (restored["revision"], restored["data"], restored["_system"]["state"]) == (3, {"n": 1}, "archived")
    assert (await api.history(one))[0]["action"] == "restore"
    assert (await api.restore(one))["status"] == "unchanged"


async def test_restoring_an_old_revision_is_a_checked_write(api):
    one = record("old", {"n": "text"}, "things/logical")
    await api.batch([one, one | {"data": {"n": 2}}, one | {"data": {"n": 3}}])
    assert (await api.restore(one, revision=2))["record"]["data"] == {"n": 2}
    strict = object_type(
        "things", content_type("logical", "logical", schema={"": {"properties": {"n": {"type": "integer"}}}})
    )
    await api.ensure(pack(strict, agent="strict"))
    assert (await api.refused("POST", f"{CONTENT}/restore", address(one) | {"revision": 1}))[
        "code"
    ] == "CONTENT_INVALID"
    assert (await api.refused("POST", f"{CONTENT}/restore", address(one) | {"revision": 9}))["status"] == 404


@pytest.mark.parametrize("way", ["write", "patch", "delete"])
async def test_every_way_of_deleting_is_valid_from_a_new_observation(api, way):
    seen, later = "2025-01-01T00:00:00.000Z", "2025-02-01T00:00:00.000Z"
    for sent in (later, seen):
        one = record(f"{way}{sent}", route="things/logical", _system={"observedAt": seen})
        await api.write(one)
        if way == "write":
            await api.write(one | {"_system": {"state": "deleted", "observedAt": sent}})
        elif way == "patch":
            await api.patch(one, set={"_system.state": "deleted", "_system.observedAt": sent})
        else:
            await api.delete(one, observedAt=sent)
        last = (await api.history(one))[0]
        assert last["validFrom"] == (later if sent == later else last["writtenAt"])


async def test_one_batchs_deletions_of_a_record_are_listed_in_order(api):
    one = record("churn", route="things/tracked")
    await api.batch([one, {"op": "delete", **address(one)}] * 6)
    assert [entry["revision"] for entry in await ledger(api, one)] == [2, 4, 6, 8, 10, 12]
