"""An agent that starts from nothing: notes, types of its own, links, and results that fit its context."""

import asyncio
import json
from dataclasses import replace

import pytest

from benchmarks.tools import recall_chars
from memorix_api.mcp.server import TOOLS
from memorix_api.mcp.tools import Effect
from memorix_data.errors import Code, MemorixError
from memorix_data.format import times
from memorix_data.metadata.declaring import TypeDeclaration
from memorix_data.scope import Grant, Scope
from memorix_data.services.notes import NewNote, Question
from tests.api.agents import call_tool, refusal
from tests.service import content_type, object_type, pack, record
from tests.shared import shipped_pack

NAME = [{"path": "name", "valueType": "string"}]
SIZES = {"id": "sizes", "abstractType": "things", "scope": {"property": "n"}, "measures": [{"key": "all"}]}


@pytest.fixture(scope="module")
async def shared(module_api):
    await module_api.ensure(
        pack(object_type("things", content_type(), content_type("reviews")), analytics=[SIZES])
    )
    await module_api.batch([record(f"{n:02}", {"n": n, "text": "é" * 100}) for n in range(30)])
    return module_api


async def recalled(api, text, **more):
    return [each["text"] for each in (await call_tool(api, "recall", text=text, **more))["items"]]


async def raw(api, agent):
    return await api.get("/api/metadata/raw", agentId=agent)


async def test_the_first_notes_install_their_pack_once_with_write_alone(api, runtime):
    reader, writer = (Scope(api.org, grants=frozenset({each})) for each in (Grant.READ, Grant.WRITE))
    assert await runtime.notes.recall(reader, Question(text="tea")) == {"items": []}
    assert (await api.get("/api/metadata/agents"))["items"] == []
    writer = replace(writer, own_agents=frozenset({"other"}))
    await asyncio.gather(*(runtime.notes.remember(writer, NewNote(text=f"tea {n}")) for n in range(3)))
    assert len((await runtime.notes.recall(reader, Question(text="tea")))["items"]) == 3
    assert await raw(api, "memorix.memory") == shipped_pack("memory")
    [notes] = (await runtime.catalogs.current(api.org)).content_types()
    assert notes.expiry.path == ("data", "expiresAt")
    assert len((await api.get("/api/metadata/history", agentId="memorix.memory"))["items"]) == 1
    assert await recall_chars(runtime, replace(writer, grants=reader.grants | writer.grants)) < 4000


async def test_a_key_replaces_a_note_with_history_and_a_delete_forgets_it(shared):
    first = await call_tool(shared, "remember", text="Ada drinks coffee", key="ada:drink", about=["s/k/01"])
    assert await call_tool(shared, "remember", text="Ada drinks tea\nsince May", key="ada:drink") == first
    [item] = (await call_tool(shared, "recall", text="what does Ada drink?"))["items"]
    assert item.pop("score") > 0 and times.is_rfc_3339(item.pop("updatedAt"))
    assert item == {"id": first["id"], "title": "Ada drinks tea", "text": "Ada drinks tea\nsince May"}
    _, older = (await call_tool(shared, "readHistory", ref=first["id"]))["items"]
    assert older["record"]["data"] == {"text": "Ada drinks coffee", "memory": "default", "about": ["s/k/01"]}
    await call_tool(shared, "hadron_update_object", ref=first["id"], fields={"text": "Ada drinks milk"})
    [item] = (await call_tool(shared, "recall", text="Ada"))["items"]
    assert item["title"] == item["text"] == "Ada drinks milk"
    await call_tool(shared, "hadron_delete_object", ref=first["id"])
    assert await recalled(shared, "Ada") == []


async def test_recall_keeps_to_its_memory_its_tags_and_the_present(shared, monkeypatch):
    await call_tool(shared, "remember", text="plum one", memory="a/b", key="c", tags=["x", "y"])
    await call_tool(shared, "remember", text="plum two", memory="a", key="b/c", tags=["x"])
    await call_tool(shared, "remember", text="plum three", memory="a", tags=["xy"], expiresIn="2h")
    assert await call_tool(shared, "recall", text="plum") == {"items": []}
    assert await recalled(shared, "plum", memory="a/b", tags=["y", "x"]) == ["plum one"]
    assert await recalled(shared, "plum", memory="a", tags=["x"]) == ["plum two"]
    assert sorted(await recalled(shared, "plum", memory="a")) == ["plum three", "plum two"]
    await shared.write(record("01", {"verdict": "plum", "tags": "xy"}, "things/reviews"))
    assert await recalled(shared, "plum", types=["things"], tags=["x"]) == []
    later = times.now() + times.DAY
    monkeypatch.setattr("memorix_data.services.notes.now", lambda: later)
    assert await recalled(shared, "plum", memory="a") == ["plum two"]


async def test_recall_searches_other_types_and_shows_the_part_of_a_long_text_that_matched(shared):
    await call_tool(shared, "remember", text="filler " * 500 + "a quince here " + "filler " * 500)
    await call_tool(shared, "remember", text="quince elsewhere", memory="other")
    await shared.write(record("00", {"verdict": "quince jam"}, "things/reviews"))
    [part] = await recalled(shared, "quince")
    assert "a quince here" in part and part[0] == part[-1] == "…"
    [item] = (await call_tool(shared, "recall", text="quince", types=["things"]))["items"]
    assert (await call_tool(shared, "hadron_get_object", ref=item["id"]))["verdict"] == item["text"]
    assert set(await recalled(shared, "quince", types=["things", "memorix-notes"])) == {part, "quince jam"}


@pytest.mark.parametrize(
    ("name", "arguments", "path"),
    [
        ("remember", {"text": " \n"}, "/text"),
        ("remember", {"text": "a", "expiresIn": "soon"}, "/expiresIn"),
        ("remember", {"text": "a", "key": "k" * 2000}, "/key"),
        ("remember", {"text": "a", "memory": "記" * 200}, "/memory"),
        ("recall", {"text": " "}, "/text"),
        ("recall", {"text": "a", "types": ["things", "thing"]}, "/types/1"),
        ("declareType", {"agentId": "a", "objectType": "People", "fields": []}, "/objectType"),
        ("declareType", {"agentId": "a,b", "objectType": "a", "fields": []}, "/agentId"),
        ("declareType", {"agentId": "a", "objectType": "a", "fields": {"n": "int"}}, "/fields/0/valueType"),
        (
            "declareType",
            {"agentId": "a", "objectType": "a", "fields": [], "relationships": [{"id": "R", "to": "b"}]},
            "/relationships/0/to",
        ),
    ],
)
async def test_a_refusal_names_the_argument(shared, name, arguments, path):
    assert (await refusal(call_tool(shared, name, **arguments))).paths == [path]


async def test_a_client_that_is_confined_to_other_agents_has_no_notes(shared):
    for name in ("remember", "recall"):
        assert (
            await refusal(call_tool(shared.acting(agents="main"), name, text="a"))
        ).code == "AGENT_NOT_FOUND"


async def test_an_agent_declares_types_and_links_their_objects(shared):
    async def declare(name, **more):
        return await call_tool(shared, "declareType", agentId="crm", objectType=name, fields=NAME, **more)

    assert (await declare("firms", dryRun=True))["dryRun"]
    assert (await shared.refused("GET", "/api/metadata/raw", agentId="crm"))["code"] == "AGENT_NOT_FOUND"
    memory = (await declare("firms"))["memoryUrn"]
    await declare("people")
    acme, ada, bob = [
        (await call_tool(shared, "hadron_create_object", memoryUrn=memory, type=kind, key=key, fields=data))[
            "id"
        ]
        for kind, key, data in (
            ("firms", "acme", {}),
            ("people", "ada", {"firm": "acme"}),
            ("people", "bob", {}),
        )
    ]
    relationships = [{"id": "WORKS_AT", "to": "firms", "path": "firm"}, {"id": "KNOWS", "to": "people"}]
    assert (await declare("people", relationships=relationships))["warnings"] == []
    assert (await declare("people", relationships=relationships))["noop"]
    items = [
        {"relationshipDefinitionId": "KNOWS", "from": {"ref": ada}, "to": end}
        for end in ({"recordId": "bob"}, {"ref": acme}, {"recordId": bob})
    ]
    linked = await call_tool(shared, "link", items=items)
    assert [each["status"] for each in linked["results"]] == ["created", "failed", "failed"]
    query = {"where": {"recordId": {"$eq": "ada"}}, "expand": ["WORKS_AT", '{"type": "KNOWS"}']}
    related = (await call_tool(shared, "findRecords", find="people", **query))["related"]
    assert [[each["recordId"] for each in way["records"]] for way in related] == [["acme"], ["bob"]]


async def test_declaring_keeps_every_other_edit(shared):
    own = pack(object_type("kept", fields=NAME), agent="busy", notes="by hand")
    await shared.ensure(own)
    declaration = {"agentId": "busy", "objectType": "kept"}
    await asyncio.gather(
        *(call_tool(shared, "declareType", **declaration, fields={name: "number"}) for name in "abc")
    )
    stored = await raw(shared, "busy")
    first, *added = stored["objectTypes"][0]["fields"]
    assert sorted(each["path"] for each in added) == ["data.a", "data.b", "data.c"]
    assert stored | {"objectTypes": [stored["objectTypes"][0] | {"fields": [first]}]} == own
    refused = await refusal(call_tool(shared, "declareType", **declaration, fields={"data.name": "number"}))
    assert (refused.code, refused.paths) == ("CATALOG_CONFLICT", ["/fields/0"])
    assert await raw(shared, "busy") == stored


async def test_a_type_of_another_pack_gains_a_field_and_no_new_content_type(shared, runtime):
    declaration = TypeDeclaration.model_validate({"agentId": "extra", "objectType": "things", "fields": NAME})
    scope = Scope(shared.org, grants=frozenset({Grant.METADATA}), own_agents=frozenset({"main"}))
    with pytest.raises(MemorixError) as refused:
        await runtime.declaring.declare(scope, declaration)
    assert refused.value.code is Code.FORBIDDEN
    await runtime.declaring.declare(replace(scope, own_agents=frozenset({"extra"})), declaration)
    [things] = (await call_tool(shared, "describeCatalog", objectType="things"))["objectTypes"]
    assert [each["id"] for each in things["contentTypes"]] == ["snapshots", "reviews"]
    assert [each["path"] for each in things["fields"]] == ["data.name"]


async def test_a_ref_stands_for_an_address_and_a_record_id_is_literal(shared, new_org):
    ref = f"{shared.org}:things:s/k/29"
    by_address = await call_tool(shared, "readSubject", objectType="things", recordId="s/k/29")
    assert await call_tool(shared, "readSubject", ref=ref) == by_address
    assert (
        await refusal(call_tool(shared, "readSubject", objectType="things", recordId=ref))
    ).code == "RECORD_NOT_FOUND"
    assert (await refusal(call_tool(shared, "readSubject", ref=ref, recordId="other"))).paths == ["/recordId"]
    review = {"ref": ref, "contentType": "reviews", "concept": record("29")["concept"], "data": {"stars": 1}}
    patch = {"op": "patch", "ref": ref, "contentType": "reviews", "set": {"data.stars": 2}}
    written = await call_tool(shared, "writeRecords", items=[review, json.dumps(patch), {}])
    assert [each["status"] for each in written["results"]] == ["created", "updated", "failed"]
    history = await call_tool(shared, "readHistory", ref=f"{shared.org}:things/reviews:s/k/29")
    assert [each["record"]["data"]["stars"] for each in history["items"]] == [2, 1]
    foreign = {"op": "delete", "ref": f"{new_org()}:things:s/k/29"}
    assert (await refusal(call_tool(shared, "writeRecords", items=[patch, foreign]))).paths == [
        "/items/1/ref"
    ]


def chars(reply):
    return len(json.dumps(reply, ensure_ascii=False, separators=(",", ":")))


async def test_every_reading_tool_keeps_within_max_chars_and_says_what_it_left_out(shared):
    wide = record("wide", {f"field{n}": "x" * 50 for n in range(20)})
    await shared.batch([wide, wide | {"data": wide["data"] | {"more": 1}}])
    for n in range(5):
        await call_tool(shared, "remember", text=f"pear {n} " * 20)
    ref = {"ref": f"{shared.org}:things:s/k/wide"}
    calls = [
        ("recall", {"text": "pear"}),
        ("hadron_get_object", ref),
        ("hadron_find_objects", {"memoryUrn": "main", "type": "things"}),
        ("describeCatalog", {}),
        ("describeCatalog", {"objectType": "things"}),
        ("findRecords", {"find": "things"}),
        ("findRecords", {"find": "things", "groupBy": ["n", "text"]}),
        ("semanticSearch", {"search": {"text": "pear"}}),
        ("readSubject", ref),
        ("readHistory", ref),
        ("listPending", {"objectType": "things", "contentType": "reviews", "source": "snapshots"}),
        ("runAnalytics", {"id": "sizes"}),
    ]
    assert dict(calls).keys() == {name for name, tool in TOOLS.items() if tool.effect is Effect.READS}
    for name, arguments in calls:
        whole = await call_tool(shared, name, **arguments)
        assert "leftOut" not in await call_tool(shared, name, **arguments, maxChars=chars(whole))
        for most in (chars(whole) - 1, max(chars(whole) // 2, 600)):
            cut = await call_tool(shared, name, **arguments, maxChars=most)
            assert chars(cut) <= most, name
            assert cut["truncated"] and min(cut["leftOut"].values()) > 0 and "maxChars" in cut["next"], name


async def test_the_header_sets_the_default_and_items_stay_whole(shared):
    whole = (await call_tool(shared, "findRecords", find="things"))["records"]
    small = replace(shared, headers={"x-memorix-max-chars": "5000"})
    cut = await call_tool(small, "findRecords", find="things")
    kept = len(cut["records"])
    assert (cut["records"], cut["leftOut"]) == (whole[:kept], {"records": len(whole) - kept})
    assert chars(cut) <= 5000 < chars(cut) + chars(whole[kept]) + 10
    assert (await call_tool(small, "findRecords", find="things", maxChars=10**6))["records"] == whole
    broken = replace(shared, headers={"x-memorix-max-chars": "lots"})
    assert "x-memorix-max-chars" in (await refusal(call_tool(broken, "recall", text="a"))).body["message"]


async def test_the_cursor_of_a_page_that_was_cut_skips_nothing(shared):
    work = {"objectType": "things", "contentType": "reviews", "source": "snapshots"}
    items, page = [], {"nextCursor": None}
    while not items or page["nextCursor"]:
        page = await call_tool(shared, "listPending", **work, cursor=page["nextCursor"], maxChars=700)
        assert 0 < len(page["items"]) < 15
        items += page["items"]
    assert items == (await call_tool(shared, "listPending", **work))["items"]
    nothing = await call_tool(shared, "listPending", **work, maxChars=1)
    assert (nothing["items"], nothing["leftOut"]) == (
        [],
        {"items": len(items)},
    ) and "nextCursor" not in nothing
