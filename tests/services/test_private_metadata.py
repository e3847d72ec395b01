"""Private metadata is shown to the caller who wrote it, and to nobody else."""

import json

import pytest

from tests.service import CONTENT, address, content_type, object_type, pack, record

KEPT = {"mode": "tracked", "keepBody": True}
ONE = record("one", {"n": 1})


def notes_pack(**private):
    return pack(object_type("things", content_type(deletion=KEPT, **private)))


@pytest.fixture
async def callers(api):
    await api.ensure(notes_pack(privateMetadata=["note"]))
    first, second = api.acting("$first.one"), api.acting("second")
    await first.write(ONE | {"_metadata": {"note": "secret-of-first", "open": 1}})
    return first, second


async def test_no_read_shows_it_to_another_caller(callers):
    first, second = callers
    reads = [
        lambda api: api.read(ONE),
        lambda api: api.read(ONE, revision=1),
        lambda api: api.history(ONE),
        lambda api: api.get(CONTENT, objectType="things"),
        lambda api: api.get("/api/data/subject", objectType="things", recordId=ONE["recordId"]),
        lambda api: api.patch(ONE),
    ]
    for read in reads:
        assert '"note": "secret-of-first"' in json.dumps(await read(first))
        seen = json.dumps(await read(second))
        assert "secret" not in seen and "private" not in seen
    await second.delete(ONE)
    for caller, metadata in ((first, {"open": 1, "note": "secret-of-first"}), (second, {"open": 1})):
        [entry] = await caller.pages("/api/data/deletions", objectType="things")
        assert entry["body"]["_metadata"] == metadata


async def test_another_callers_changes_neither_compare_nor_remove_it(callers):
    first, second = callers
    assert (await second.write(await second.read(ONE)))["status"] == "unchanged"
    assert (await second.patch(ONE, remove=["_metadata.note"]))["status"] == "unchanged"
    # Guessing the value right tells nothing: it is this caller's own new note.
    assert (await second.patch(ONE, set={"_metadata.note": "secret-of-first"}))["status"] == "updated"
    await second.write(ONE | {"data": {"note": "no clash"}})
    assert "_metadata" not in await second.read(ONE)
    await second.restore(ONE, revision=1)
    await second.delete(ONE)
    await second.restore(ONE)
    assert (await first.read(ONE))["_metadata"] == {"open": 1, "note": "secret-of-first"}
    assert (await second.read(ONE))["_metadata"] == {"open": 1}


async def test_it_stays_private_when_the_pack_stops_saying_so(callers):
    first, second = callers
    await first.ensure(notes_pack())
    assert (await first.write(await first.read(ONE)))["status"] == "unchanged"
    await first.patch(ONE, set={"data.n": 2})
    assert (await second.read(ONE))["_metadata"] == {"open": 1}
    await first.patch(ONE, remove=["_metadata.note"])
    assert "_history" not in await second.read(ONE)
    assert (await first.read(ONE))["_metadata"] == {"open": 1}


async def test_a_refusal_does_not_name_a_private_owner(api):
    await api.ensure(notes_pack(privateMetadata=["stepId"], owner="step"))
    await api.acting("first").write(ONE | {"stepId": "secret-step"})
    assert (await api.acting("first").patch(ONE, set={"data.n": 2}, stepId="secret-step"))[
        "status"
    ] == "updated"
    error = await api.acting("second").refused("DELETE", CONTENT, **address(ONE))
    assert (error["code"], "secret" in json.dumps(error)) == ("ADDRESS_OWNED", False)
