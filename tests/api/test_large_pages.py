"""A large page is held as text, and says what a small one would."""

import asyncio

import pytest

from memorix_data.services.search import pages
from memorix_data.storage import driver
from tests.api.agents import tool_call
from tests.service import CONTENT, address, content_type, object_type, pack, record

KEPT = {"mode": "tracked", "keepBody": True}
VARIED = content_type("varied", discriminator={"path": "data.kind", "required": True})
BINDING = {"abstractProperty": "values", "contentType": "snapshots", "propertyPath": "data.values"}
ABSTRACT = {
    "id": "Thing",
    "name": "A name",
    "meaning": "A meaning",
    "category": "entity",
    "properties": [{"id": "values", "valueType": "array"}],
    "members": [{"objectType": "things", "properties": [BINDING]}],
}
PACK = pack(object_type("things", content_type(deletion=KEPT), VARIED), abstractTypes=[ABSTRACT])
OBJECTS = '{ findObjects(memoryRef: "main", type: "things") { objects } object(ref: "main::things:s/k/0") }'


def thing(name, n):
    return record(name, {"n": n, "values": [n, 1.0, 2**62, {"$ref": "a", "$id": "é"}, None]})


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(PACK)
    await module_api.batch([thing(name, name) for name in range(6)])
    await module_api.batch([record(0, {"kind": kind}, "things/varied") for kind in "ab"])
    return module_api


async def test_every_read_gives_the_same_bytes_when_its_page_counts_as_large(api, monkeypatch):
    before = (await api.post("/v1/snapshot", {"find": "things"}))["atTxTime"]
    for n in (10, 11, 12):
        await api.write(thing(0, n))
    for name in (4, 5):
        await api.delete(thing(name, name))
    after = (await api.post("/v1/snapshot", {"find": "things"}))["atTxTime"]
    query, subject = {"find": "things", "limit": 3}, {"objectType": "things", "recordId": "s/k/0"}
    posts = [
        ("/v1/query", query | {"sort": [{"path": "n", "order": "desc"}]}),
        ("/v1/compare", {"query": query, "from": {"atTxTime": before}, "to": {"atTxTime": after}}),
        ("/graphql", {"query": OBJECTS}),
        ("/mcp", tool_call("findRecords", query)),
        ("/mcp", tool_call("readSubject", subject)),
        ("/mcp", tool_call("hadron_find_objects", {"memoryUrn": "main", "type": "things"})),
    ]
    gets = [
        (CONTENT, {"objectType": "things", "limit": 2}),
        ("/api/data/abstracts/Thing", {}),
        (f"{CONTENT}/history", address(thing(0, 0)) | {"limit": 2}),
        ("/api/data/deletions", {"objectType": "things", "limit": 1}),
        ("/api/data/subject", subject),
        *((f"{CONTENT}/one", address(thing(name, name))) for name in (0, 1, 1, 2, 3)),
    ]

    async def replies():
        sent = [api.send("POST", *each) for each in posts]
        sent += [api.send("GET", path, **parameters) for path, parameters in gets]
        return [response.text for response in await asyncio.gather(*sent)]

    small = await replies()
    assert [text for text in small if str(2**62) not in text] == []
    monkeypatch.setattr(pages, "LARGE_BYTES", 0)
    monkeypatch.setattr(driver, "LARGE_BYTES", 0)
    monkeypatch.setattr(driver, "_BATCH_BYTES", 1)
    assert await replies() == small
    found = await asyncio.gather(*(api.read(thing(name, name)) for name in (3, 4, 1)))
    assert [each and each["data"]["n"] for each in found] == [3, None, 1]
