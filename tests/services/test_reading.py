"""Subjects, the directory, and what every route has in common."""

import pytest

from tests.service import CONTENT, Api, address, content_type, object_type, pack, record

THINGS = object_type(
    "things",
    content_type("raw"),
    content_type(leading=True),
    content_type("review", required=True, requiredReason="Everything is reviewed."),
)
SKILL = object_type(
    "things", content_type("analysis", discriminator={"path": "data.template", "required": True})
)


def titled(envelope, title, *alternates):
    envelope["concept"]["title"] = title
    envelope["concept"]["identifiers"]["alternates"] = list(alternates)
    return envelope


@pytest.fixture(scope="module")
async def api(module_api):
    await module_api.ensure(
        [pack(THINGS, object_type("facts", category="knowledge")), pack(SKILL, agent="skill")]
    )
    alias = {"kind": "serial", "value": "AB-1", "normalizedValue": "ab1", "issuer": "maker"}
    await module_api.batch(
        [
            titled(record("a", route="things/raw"), "Raw title", alias),
            titled(record("a"), "Leading title"),
            record("a", {"template": "two"}, "things/analysis"),
            record("a", {"template": "one"}, "things/analysis"),
            record("a", route="facts/snapshots"),
            record("ab"),
        ]
    )
    return module_api


async def test_a_subject_gathers_its_content_types_and_variants(api):
    subject = await api.get("/api/data/subject", objectType="things", recordId="s/k/a")
    assert (subject["title"], subject["missingRequired"]) == ("Leading title", ["review"])
    assert list(subject["contents"]) == ["raw", "snapshots", "analysis"]
    assert [each["data"]["template"] for each in subject["contents"]["analysis"]] == ["one", "two"]
    assert (await api.refused("GET", "/api/data/subject", objectType="things", recordId="s/k"))[
        "status"
    ] == 404


async def test_the_agent_list_decides_which_types_a_caller_sees(api):
    skill = api.acting(agents="skill")
    assert list(
        (await skill.get("/api/data/subject", objectType="things", recordId="s/k/a"))["contents"]
    ) == ["analysis"]
    [entry] = (await skill.get("/api/data/directory", recordId="s/k/a"))["items"]
    assert entry["contentTypes"] == ["analysis"]
    assert (await skill.refused("POST", CONTENT, record("a")))["code"] == "ROUTE_UNKNOWN_CONTENT_TYPE"
    assert await api.acting(agents="skill, main").read(record("a"))
    assert (await api.acting(agents="nobody").refused("POST", CONTENT, record("a")))[
        "code"
    ] == "AGENT_NOT_FOUND"


async def test_the_directory_finds_a_record_id_in_every_object_type(api):
    facts, things = (await api.get("/api/data/directory", recordId="s/k/a"))["items"]
    assert (facts["objectType"], facts["dataCategory"]) == ("facts", "knowledge")
    assert things == {
        "objectType": "things",
        "recordId": "s/k/a",
        "dataCategory": "entity",
        "title": "Leading title",
        "contentTypes": ["analysis", "raw", "snapshots"],
    }


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"value": "AB-1"}, 1),
        ({"value": "ab1", "kind": "serial", "issuer": "maker"}, 1),
        ({"value": "AB-1", "kind": "k"}, 0),
        ({"value": "AB-1", "issuer": "s"}, 0),
        ({"value": "a"}, 2),
    ],
)
async def test_the_directory_finds_subjects_by_identifier(api, query, found):
    assert len((await api.get("/api/data/directory", **query))["items"]) == found


async def test_the_directory_follows_titles_and_identifiers(api):
    await api.write(titled(record("moves"), "Old", {"kind": "serial", "value": "old"}))
    await api.write(titled(record("moves"), "New", {"kind": "serial", "value": "new"}))
    assert (await api.get("/api/data/directory", value="old"))["items"] == []
    assert [each["title"] for each in (await api.get("/api/data/directory", value="new"))["items"]] == ["New"]


ONE = f"{CONTENT}/one?objectType=things&contentType=snapshots"


@pytest.mark.parametrize(
    ("method", "url", "status", "code"),
    [
        ("GET", "/api/nothing", 404, "NOT_FOUND"),
        ("PUT", CONTENT, 405, "METHOD_NOT_ALLOWED"),
        ("GET", ONE, 400, "BAD_REQUEST"),
        ("GET", f"{ONE}&recordId=a&recordId=b", 400, "BAD_REQUEST"),
        ("GET", f"{ONE}&recordId=a&markdwon=true", 400, "BAD_REQUEST"),
        ("GET", f"{ONE}&recordId=a&markdown=maybe", 400, "BAD_REQUEST"),
        ("GET", f"{ONE}&recordId=a%00", 400, "BAD_REQUEST"),
        ("GET", f"{ONE}&recordId=%ff", 400, "BAD_REQUEST"),
        ("GET", "/api/metadata/agents?surprise=1", 400, "BAD_REQUEST"),
        ("GET", "/api/data/directory", 400, "BAD_REQUEST"),
        ("GET", "/api/data/deletions?objectType=things&limit=0", 400, "BAD_REQUEST"),
        ("GET", "/api/data/deletions?objectType=things&since=yesterday", 400, "BAD_REQUEST"),
        ("GET", "/api/data/deletions?objectType=things&cursor=abc", 400, "BAD_CURSOR"),
    ],
)
async def test_every_refusal_has_the_one_shape(api, method, url, status, code):
    error = await api.refused(method, url)
    assert (error["status"], error["code"], bool(error["next"])) == (status, code, True)


async def test_a_history_cursor_serves_only_its_own_record(api):
    await api.batch([record("paged", {"n": n}) for n in range(3)])
    page = await api.get(f"{CONTENT}/history", **address(record("paged")), limit=2)
    assert [each["revision"] for each in page["items"]] == [3, 2]
    error = await api.refused("GET", f"{CONTENT}/history", **address(record("a")), cursor=page["nextCursor"])
    assert error["code"] == "BAD_CURSOR"


async def test_history_names_the_paths_that_each_revision_changed_across_its_pages(http, org):
    api = Api(http, org)
    await api.ensure(pack(object_type("things", content_type(deletion="logical", privateMetadata=["note"]))))
    await api.write(record("a", {"n": 1, "a.b": {"x": 1, "y": 2}}))
    await api.write(record("a", {"a.b": {"y": 2, "x": 1}, "n": 1.0}))
    await api.patch(record("a"), set={"data.a\\.b.x": True, "_system.state": "archived"})
    await api.acting("other").patch(record("a"), set={"_metadata.note": "mine"})
    await api.patch(record("a"), set={"_markdown": {"source": "ai", "content": "Text"}})
    expected = [
        ["_markdown.content", "_markdown.source"],
        [],
        ["_system.state", "data.a\\.b.x"],
        ["data.n"],
        None,
    ]
    for limit in (1, 2, 100):
        assert [each["paths"] for each in await api.history(record("a"), limit=limit)] == expected
