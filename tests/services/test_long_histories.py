"""A long `_history` is stored once, and every revision still reads as it was written."""

import random

import bson
import pytest

from memorix_data.storage.layout import database_name
from tests.service import address, content_type, object_type, pack, record


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(pack(object_type("things", content_type(deletion="logical"))))
    return module_api


def removals(thing, numbers):
    return [
        {"op": "patch", **address(thing), "set": {f"data.k{n + 1}": 1}, "remove": [f"data.k{n}"]}
        for n in numbers
    ]


async def test_patches_that_remove_fields_take_storage_in_proportion(api, mongo):
    thing, revisions = record("grown", {"k0": 1}), mongo[database_name(api.org, "entity")]["revisions"]
    await api.write(thing)
    sizes = []
    for start in (0, 100):
        await api.batch(removals(thing, range(start, start + 100)))
        sizes.append(
            sum(len(bson.encode(each)) for each in revisions.find({"record.recordId": thing["recordId"]}))
        )
    assert sizes[1] < 2.05 * sizes[0]
    assert len((await api.read(thing, revision=150))["_history"]) == 149


async def test_every_revision_reads_as_it_was_written_whatever_replaces_its_history(api):
    rng, thing = random.Random(2), record("mixed", {"k0": 1})
    written = [(await api.write(thing))["record"]]
    for n in range(60):
        entries = written[-1].get("_history", [])
        if n % 12 == 11:
            replaced = [[], entries[:-1], [{"n": 1.0}, *entries], [{"n": 1}, *entries[1:]], entries[1:]][
                n // 12
            ]
            reply = await api.write(record("mixed", {f"k{n + 1}": 1}, _history=replaced))
        elif n % 12 == 5:
            reply = await api.restore(thing, revision=rng.choice(written[:-1])["revision"])
        else:
            reply = await api.patch(
                thing, set={f"data.k{n + 1}": 1}, remove=[f"data.{key}" for key in written[-1]["data"]]
            )
        written.append(reply["record"])
    for each in written:
        each.pop("_markdown", None)
    assert sum(len(each.get("_history", ())) > 8 for each in written) > 10

    async def check(kept):
        for limit in (7, 100):
            assert [each["record"] for each in await api.history(thing, limit=limit)] == kept[::-1]
        for each in kept[::3]:
            assert await api.read(thing, revision=each["revision"]) == each
            length = {"$._history": {"$size": {"$eq": len(each["_history"])}}} if "_history" in each else {}
            query = {"where": {"recordId": {"$eq": thing["recordId"]}, **length}, "count": True}
            then = await api.post(
                "/v1/query", {"find": "things", "atTxTime": each["_system"]["writtenAt"], **query}
            )
            assert (then["records"], then["total"]) == ([each], 1)

    await check(written)
    await api.post("/api/data/prune", {"objectType": "things", "before": written[30]["_system"]["writtenAt"]})
    await check(written[30:])
