"""Patches and batches."""

import pytest

from tests.service import CONTENT, address, content_type, object_type, pack, record

PACK = pack(
    object_type(
        "things",
        content_type(schema={"": {"properties": {"n": {"type": "integer"}}}}),
        content_type("analysis", discriminator={"path": "data.template", "defaultValue": "summary"}),
    )
)


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(PACK)
    await module_api.batch([record("fixed", {"text": "a"}), record("fixed", route="things/analysis")])
    return module_api


async def test_a_patch_sets_and_removes_paths_and_notes_what_it_removed(api):
    await api.write(record("p", {"a.b": 1, "a": {"b": 2}, "$set": 3, "list": [0, 1, 2, 3]}))
    changes = {r"data.a\.b": 10, "data.new.deep": None, "data.$set": {"$inc": 1}}
    removals = ["data.a.b", "data.list.0", "data.list.2", "data.absent"]
    patched = (await api.acting("editor").patch(record("p"), set=changes, remove=removals))["record"]
    assert patched["data"] == {"a.b": 10, "a": {}, "$set": {"$inc": 1}, "list": [1, 3], "new": {"deep": None}}
    modified = patched["_system"]["modifiedAt"]
    assert patched["_history"] == [
        {"action": "patch", "caller": "editor", "modifiedAt": modified, "removed": removals[:3]}
    ]
    assert patched["_system"]["_datasource"]["ingress"] == "patch"
    assert (await api.patch(record("p"), set=changes, remove=["data.absent"]))["status"] == "unchanged"


async def test_a_patch_of_very_many_paths_is_applied(api):
    await api.write(record("many", {f"old{n}": n for n in range(30_000)}))
    request = {
        "set": {f"data.new{n}": n for n in range(30_000)},
        "remove": [f"data.old{n}" for n in range(30_000)],
    }
    assert list((await api.patch(record("many"), **request))["record"]["data"].values()) == list(
        range(30_000)
    )


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"set": {"recordId": "x"}}, "RECORD_INVALID"),
        ({"set": {"revision": 9}}, "RECORD_INVALID"),
        ({"set": {"_system": {}}}, "RECORD_INVALID"),
        ({"set": {"_system.createdAt": "2020-01-01T00:00:00Z"}}, "RECORD_INVALID"),
        ({"set": {"_system.provenance.caller": "x"}}, "RECORD_INVALID"),
        ({"set": {"_metadata.private.x": 1}}, "RECORD_INVALID"),
        ({"set": {"_metadata": {"private": {"x": {"k": 1}}}}}, "RECORD_INVALID"),
        ({"remove": ["objectType"]}, "RECORD_INVALID"),
        ({"remove": ["concept.title"]}, "RECORD_INVALID"),
        ({"set": {"data.text.inside": 1}}, "RECORD_INVALID"),
        ({"set": {"data.big": 2**63}}, "RECORD_INVALID"),
        ({"set": {"data.a\0": 1}}, "RECORD_INVALID"),
        ({"set": {"surprise": 1}}, "RECORD_INVALID"),
        ({"set": {"data.template": "other"}, "contentType": "analysis"}, "RECORD_INVALID"),
        ({"set": {"data.n": "x"}}, "CONTENT_INVALID"),
        ({"set": {"data" + ".a" * 2000: 1}}, "LIMIT_EXCEEDED"),
        ({"set": {"data.a": 1}, "recordId": "s/k/absent"}, "RECORD_NOT_FOUND"),
        ({"set": {"data.a": 1}, "expectedRevision": 2}, "REVISION_CONFLICT"),
        ({"sett": {}}, "BAD_REQUEST"),
    ],
)
async def test_a_refused_patch_changes_nothing(api, request_, code):
    assert (await api.refused("PATCH", CONTENT, address(record("fixed")) | request_))["code"] == code
    assert (await api.read(record("fixed")))["revision"] == 1


async def test_an_invalid_item_fails_alone(api):
    reply = await api.batch(
        [record("b1"), record("b2", {"n": "x"}), 7, record("b3", {"n": 2**70}), record("b4")]
    )
    assert [each["status"] for each in reply["results"]] == [
        "created",
        "failed",
        "failed",
        "failed",
        "created",
    ]
    assert reply["counts"] == {"created": 2, "updated": 0, "unchanged": 0, "deleted": 0, "failed": 3}
    assert reply["results"][0] == {"status": "created", "recordId": "s/k/b1", "variant": "", "revision": 1}
    assert reply["results"][1]["error"]["issues"][0]["path"] == "/items/1/data/n"
    assert [bool(await api.read(record(f"b{n}"))) for n in (1, 2, 3, 4)] == [True, False, False, True]


async def test_items_on_one_address_run_in_order(api):
    one = record("again", {"n": 1})
    items = [one, one | {"data": {"n": 2}}, {"op": "patch", **address(one), "set": {"data.n": 3}}]
    items += [{"op": "delete", **address(one)}, {"op": "delete", **address(one)}, {"op": "write", **one}, one]
    results = (await api.batch(items))["results"]
    assert [(each["status"], each.get("revision")) for each in results] == [
        ("created", 1),
        ("updated", 2),
        ("updated", 3),
        ("deleted", 4),
        ("failed", None),
        ("created", 5),
        ("unchanged", 5),
    ]
    assert [each["revision"] for each in await api.history(one)] == [5]


async def test_an_atomic_batch_reports_every_fault_and_stores_nothing(api):
    deletion = {"op": "delete", **address(record("fixed"))}
    items = [record("a1"), deletion, record("a2", {"n": "x"}), record("a3", route="things/nothing")]
    error = await api.refused("POST", f"{CONTENT}/batch", {"items": items, "atomic": True})
    assert (error["status"], error["code"]) == (409, "BATCH_ABORTED")
    assert [(each["path"], each["code"]) for each in error["issues"]] == [
        ("/items/2/data/n", "CONTENT_INVALID"),
        ("/items/3", "ROUTE_UNKNOWN_CONTENT_TYPE"),
    ]
    assert (await api.refused("POST", f"{CONTENT}/batch", {"items": items[:3], "atomic": True}))[
        "status"
    ] == 409
    assert await api.read(record("a1")) is None
    assert await api.read(record("fixed"))
    assert (await api.batch([record("a1"), record("a2")], atomic=True))["counts"]["created"] == 2


async def test_small_patches_of_large_rows_are_split_unless_atomic(api):
    names = [f"large{n}" for n in range(10)]
    markdown = {"content": "short", "source": "ai"}
    for name in names:
        await api.batch([record(name, {"text": "x" * 3_600_000}, _markdown=markdown)])
    items = [{"op": "patch", **address(record(name)), "set": {"data.n": 1}} for name in names]
    error = await api.refused("POST", f"{CONTENT}/batch", {"items": items, "atomic": True})
    assert (error["status"], "atomic batch" in error["message"]) == (413, True)
    assert (await api.batch(items))["counts"]["updated"] == 10
