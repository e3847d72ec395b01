"""Whatever is within the stated limits is stored, however it swells as BSON or as markdown."""

import json

import orjson
import pytest

from memorix_data.format.limits import MIB, Limit
from memorix_data.storage import driver
from memorix_data.storage.writing import commit
from tests.api.agents import OverGraphql, OverMcp
from tests.service import CONTENT, address, content_type, object_type, pack, record

BATCH = f"{CONTENT}/batch"
KEPT = {"mode": "tracked", "keepBody": True}
MAPPING = {
    "id": "texts",
    "purpose": "source",
    "sourceId": "s",
    "objectType": "things",
    "contentType": "snapshots",
    "map": {"data.text": {"op": "path", "path": "text"}},
}


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(
        pack(
            object_type("things", content_type(deletion="logical")),
            object_type("kept", content_type("raw", KEPT)),
            sources=[{"id": "s"}],
            mappings=[MAPPING],
        )
    )
    return module_api


@pytest.fixture
def lower(monkeypatch):
    """Sets a limit, so that the test of its edge is quick."""
    return lambda limit, most: monkeypatch.setattr(limit, "most", most)


def sized(name, size, route="things/snapshots", fill="x"):
    """An envelope of exactly `size` bytes."""
    spare = size - len(orjson.dumps(record(name, {"text": ""}, route)))
    return record(name, {"text": fill * (spare // len(fill)) + "x" * (spare % len(fill))}, route)


def touch(envelope):
    return {"op": "patch", **address(envelope), "set": {"data.n": 1}}


@pytest.mark.parametrize("version", [7, 8])
async def test_an_atomic_batch_may_pass_the_size_of_one_database_command(api, monkeypatch, version):
    async def older(_client):
        return driver.Deployment(sharded=False, has_bulk_write=False)

    if version == 7:
        monkeypatch.setattr(driver, "describe", older)
    items = [sized(f"{version}-{n}", 10_000) for n in range(500)]
    assert (await api.batch(items, atomic=True))["counts"]["created"] == 500
    assert (await api.read(items[-1]))["data"] == items[-1]["data"]


async def test_a_record_at_the_limit_goes_through_every_change(api, lower):
    lower(Limit.RECORD, 100_000)
    for route in ("things/snapshots", "kept/raw"):
        refusal = await api.refused("POST", CONTENT, sized("edge", Limit.RECORD.most + 1, route))
        assert (refusal["status"], refusal["message"]) == (413, "the record limit is 100,000 bytes")
        largest = sized("edge", Limit.RECORD.most, route, "<p>some words of text</p>")
        written = await api.write(largest)
        assert (await api.write(written["record"]))["status"] == "unchanged"
        await api.patch(largest, set={"concept.title": "EDGE"})
        await api.delete(largest, reason="r" * 4096)
        assert (await api.restore(largest))["record"]["data"] == largest["data"]


async def test_four_megabytes_of_markup_are_stored(api):
    stars = sized("stars", Limit.RECORD.most, fill="*")
    assert (await api.write(stars))["record"]["data"] == stars["data"]


@pytest.mark.parametrize("transport", [OverGraphql, OverMcp])
async def test_a_large_object_is_stored_and_read(api, transport):
    objects, fields = transport(api, "main"), {"text": "x" * (4 * MIB - 1000)}
    created = await objects.create("things", fields)
    assert (await objects.get(created["id"]))["text"] == fields["text"]


async def test_rendered_markdown_gives_way_to_the_record_which_can_then_be_deleted(api, lower):
    lower(Limit.STORED_RECORD, 50_000)
    swelling = record("zeros", {"zeros": [0] * 4000})
    await api.write(swelling)
    stored = await api.read(swelling, markdown=True)
    assert stored["data"] == swelling["data"]
    assert stored["_markdown"]["content"].endswith("  - 0\n  - 0\n\n*(cut short)*")
    await api.delete(swelling, reason="r" * 4096)
    assert (await api.restore(swelling))["record"]["data"] == swelling["data"]


async def test_a_record_that_mongodb_cannot_hold_fails_alone(api, lower):
    lower(Limit.STORED_RECORD, 50_000)
    reply = await api.batch([record("before"), record("many", {"zeros": [0] * 6000}), record("after")])
    assert [each["status"] for each in reply["results"]] == ["created", "failed", "created"]
    assert "stored record (as BSON) limit" in reply["results"][1]["error"]["message"]


async def test_an_atomic_batch_counts_its_rows_as_json_without_their_markdown(api, lower):
    rows = [record(f"row-{n}", {"zeros": [0] * 2000}) for n in range(10)]
    await api.batch(rows)
    size = 0
    for each in rows:
        size += len(json.dumps(await api.read(each), separators=(",", ":")))
    lower(Limit.PAGE, 100_000)
    lower(Limit.ATOMIC_BATCH, size - 1)
    batch = {"items": [{"op": "patch", **address(each), "set": {"data.zeros.0": 1}} for each in rows]}
    assert (await api.refused("POST", BATCH, batch | {"atomic": True}))["status"] == 413
    lower(Limit.ATOMIC_BATCH, size)
    assert (await api.batch(batch["items"], atomic=True))["counts"]["updated"] == 10


async def test_a_batch_that_is_not_atomic_commits_in_parts_and_in_order(api, lower, monkeypatch):
    monkeypatch.setattr(commit, "_ENOUGH_BYTES", 3000)
    lower(Limit.ATOMIC_BATCH, 10_000)
    rows = [sized(f"part-{n}", 1000) for n in range(20)]
    await api.batch(rows)
    reply = await api.batch([*map(touch, rows), *rows])
    assert [each["revision"] for each in reply["results"]] == [2] * 20 + [3] * 20


async def test_a_record_with_very_many_identifiers_can_be_renamed(api):
    known = record("known")
    known["concept"]["identifiers"]["alternates"] = [{"kind": "k", "value": f"${n}"} for n in range(30_000)]
    await api.write(known)
    await api.patch(known, set={"concept.title": "$title"})
    [entry] = (await api.get("/api/data/directory", value="$29999"))["items"]
    assert entry["title"] == "$title"


async def test_a_dry_run_has_no_limit_that_the_real_run_lacks(api, lower):
    lower(Limit.ATOMIC_BATCH, 5000)
    payloads = [{"id": n % 10, "text": "x" * 1000} for n in range(11)]
    dry = await api.land("texts", payloads, identityPath="id", dryRun=True)
    assert dry["counts"] == (await api.land("texts", payloads, identityPath="id"))["counts"]
    assert dry["counts"]["created"] == 10
