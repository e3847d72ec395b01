"""What a text finds by its words, in one org that no test changes."""

import pytest

from tests.api.agents import call_tool
from tests.service import content_type, object_type, pack, record
from tests.services.keywords.searching import answer, found, names
from tests.services.search.asking import link, relationship

FILLER = "The committee met and talked of other matters. " * 40
NOTES = {
    "runner": "She was running to the station",
    "cafe": "Un CAFÉ crème à Zürich, Straße 5, Łódź",
    "tokyo": "明日は東京タワーに行きます",
    "kyoto": "京都の寺を見た",
    "beijing": "我们在北京大学学习Python编程",
    "thai": "ฉันชอบกินข้าวผัดมาก",
    "bangkok": "กรุงเทพมหานครเป็นเมืองหลวง",
    "seoul": "서울에서 만나요",
    "hindi": "मुझे हिन्दी पसंद है",
    "hamlet": "To be or not to be, that is the question",
    "red-fox": "the quick red fox",
    "fox-red": "a fox, red and quick",
    "rocket": "shipped it 🚀",
    "long": f"{FILLER}The zeppelin landed at noon. {FILLER}",
    "CVE-2021-44228": "A flaw in a logging library",
    "cve-2021-44228": "The same, in lower case",
    "CVE-2021-45046": "The fix of CVE-2021-44228 was incomplete: see CVE-2021-44228 and CVE-2021-44228",
}
TITLED = {
    "id": "titled",
    "name": "titled",
    "meaning": "Has text.",
    "category": "entity",
    "properties": [{"id": "text", "valueType": "string"}],
}
SEARCH = [
    {"id": "n", "objectType": "narrow", "contentType": "snapshots", "paths": ["kept"], "language": "french"}
]


@pytest.fixture(scope="module")
async def api(module_api):
    members = [
        {"objectType": name, "properties": [{"abstractProperty": "text", "propertyPath": "data.text"}]}
        for name in ("things", "crowd")
    ]
    things = object_type("things", content_type(privateMetadata=["mine"]), content_type("remarks"))
    types = things, object_type("crowd"), object_type("narrow")
    declared = {
        "abstractTypes": [TITLED | {"members": members}],
        "relationshipDefinitions": [relationship("CHASES", "titled", "titled")],
    }
    await module_api.ensure(pack(*types, **declared, extensions={"search": SEARCH}))
    await module_api.ensure(pack(object_type("others"), agent="other"))
    crowd = [
        record(f"c{n}", {"text": "walrus " + "pad " * (n // 25), "n": n}, "crowd/snapshots")
        for n in range(1200)
    ]
    for records in (
        [record(name, {"text": text}) for name, text in NOTES.items()],
        crowd[:600],
        crowd[600:],
        [
            record("nested", {"a": [{"b": "deep heron"}, "blue"], "c": ["green", "lake"]}),
            record("secret", {"text": "plain"}, _metadata={"mine": "aardvark"}),
            record("runner", {"text": "a walrus remark"}, "things/remarks"),
            record("horses", {"kept": "les chevaux", "left": "ignored"}, "narrow/snapshots"),
            record("elsewhere", {"text": "a walrus and a heron"}, "others/snapshots"),
        ],
    ):
        assert not any("error" in each for each in (await module_api.batch(records))["results"])
    await link(module_api, "CHASES", ("red-fox", "runner"))
    return module_api


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RUNS", ["runner"]),
        ("creme", ["cafe"]),
        ("zu\u0308rich", ["cafe"]),
        ("STRASSE", ["cafe"]),
        ("lodz", ["cafe"]),
        ("東京", ["tokyo"]),
        ("ﾀﾜｰ", ["tokyo"]),
        ("寺", ["kyoto"]),
        ("北京大学在哪里", ["beijing"]),
        ("python", ["beijing"]),
        ("ข้าวผัด", ["thai"]),
        ("กรุงเทพ", ["bangkok"]),
        ("서울", ["seoul"]),
        ("हिन्दी", ["hindi"]),
        ("🚀", ["rocket"]),
        ("heron", ["nested"]),
        ("where is the station", ["runner"]),
        ("to be or not", ["hamlet", "runner"]),
        ('"not to be"', ["hamlet"]),
        ('"red fox"', ["red-fox"]),
        ("“red fox” station", ["red-fox"]),
        ('"green lake"', []),
        ('"station', ["runner"]),
        ("-station AND NOT (text:zzz*)^2 ~ \\ \0", ["runner"]),
        ('*  ""', []),
        ("aardvark", []),
    ],
)
async def test_a_text_finds_the_records_that_have_its_words(api, text, expected):
    assert await found(api, text, find="things") == expected


async def test_an_identifier_ranks_its_record_first(api):
    ranked = ["CVE-2021-44228", "cve-2021-44228", "CVE-2021-45046"]
    assert await found(api, "CVE-2021-44228") == ranked
    assert await found(api, ' "CVE-2021-44228" ', limit=1) == ranked[:1]
    assert await found(api, "cve-2021-44228", limit=1) == ranked[1:2]
    assert await found(api, "s/k/horses", limit=1) == ["horses"]


async def test_a_passage_is_the_part_that_matched_whatever_is_selected(api):
    [long] = (await answer(api, "zeppelins", select=["recordId"]))["records"]
    [passage] = long["passages"]
    assert passage["path"] == "data.text" and long["data"] == {}
    assert "The zeppelin landed at noon." in passage["text"] and len(passage["text"]) < 400
    [nested] = (await answer(api, "heron", find="things"))["records"]
    assert nested["passages"] == [{"path": "data.a.0.b", "text": "deep heron"}]


@pytest.mark.parametrize("least", [0, 100, 500, 1190])
async def test_the_filter_applies_before_the_limit(api, least):
    reply = await answer(api, "walrus", find="crowd", where={"n": {"$gte": least}}, limit=5)
    assert [each["data"]["n"] // 25 for each in reply["records"]] == [least // 25] * 5
    assert all(each["data"]["n"] >= least for each in reply["records"]) and reply["nextCursor"] is None


@pytest.mark.parametrize("find", ["things", None])
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"$has": {"contentType": "remarks"}}, {"runner"}),
        ({"$not": {"$has": {"contentType": "remarks"}}}, {"red-fox", "fox-red", "nested"}),
        ({"$related": {"type": "CHASES"}}, {"red-fox"}),
        (
            {"$related": {"type": "CHASES", "direction": "in", "where": {"text": {"$prefix": "the"}}}},
            {"runner"},
        ),
        ({"c": {"$any": {"$eq": "LAKE", "$ignoreCase": True}, "$size": {"$eq": 2}}}, {"nested"}),
        ({"recordId": {"$in": ["s/k/fox-red", "s/k/tokyo"]}}, {"fox-red"}),
    ],
)
async def test_any_filter_narrows_a_search(api, find, where, expected):
    reply = await answer(api, "fox station lake", find=find, where=where, count=True)
    assert (set(names(reply)), reply["total"]) == (expected, len(expected))


@pytest.mark.parametrize("text", ["fox heron", '"red fox"', "walrus", "s/k/tokyo", "unicorn", "*"])
async def test_count_gives_the_matches_whatever_the_limit(api, text):
    matching = await found(api, text, limit=1000, where={"$not": {"n": {"$gte": 30}}})
    reply = await answer(api, text, limit=1, count=True, where={"$not": {"n": {"$gte": 30}}})
    assert reply["total"] == len(matching)
    matching = await found(api, text, find="things")
    assert (await answer(api, text, find="things", limit=1, count=True))["total"] == len(matching)


@pytest.mark.parametrize("find", ["things", None])
async def test_what_is_found_comes_with_its_other_records_and_its_neighbours(api, find):
    more = {"with": [{"contentType": "remarks"}], "expand": [{"type": "CHASES", "direction": "in"}]}
    reply = await answer(api, "station", find=find, trace=True, **more)
    [runner] = reply["records"]
    assert runner["with"]["remarks"][0]["data"] == {"text": "a walrus remark"} and runner["passages"]
    assert [each["records"][0]["recordId"] for each in reply["related"]] == ["s/k/red-fox"]
    assert reply["stats"]["rowsReturned"] == 1


async def test_with_no_find_every_type_that_the_caller_sees_is_searched(api):
    assert set(await found(api, "heron")) == {"nested", "elsewhere"}
    assert await found(api.acting(agents="other"), "heron") == ["elsewhere"]
    assert await found(api, "remark") == ["runner"]
    assert await found(api, "walrus", where={"n": {"$eq": 7}}) == ["c7"]


async def test_a_word_is_as_rare_as_it_is_in_all_the_types_searched(api):
    """Among the others, of which there is one, no word is rare."""
    assert set(await found(api, "heron pad", limit=2)) == {"nested", "elsewhere"}


async def test_an_abstract_is_searched_with_its_properties(api):
    reply = await answer(api, "station walrus", find="titled", where={"text": {"$prefix": "She"}})
    assert [each["properties"] for each in reply["records"]] == [{"text": NOTES["runner"]}]


async def test_a_pack_narrows_the_paths_and_picks_the_stemmer(api):
    assert await found(api, "cheval") == ["horses"]
    assert await found(api, "ignored") == []


async def test_an_agents_tool_searches_as_rest_does(api):
    by_rest = await answer(api, "heron", "hybrid")
    by_tool = await call_tool(api, "findRecords", search={"text": "heron"})
    assert by_tool["records"] == by_rest["records"] != []


async def test_hybrid_is_keyword_where_nothing_is_embedded(api):
    hybrid = await answer(api, "quick fox station", "hybrid")
    assert hybrid == await answer(api, "quick fox station")
    assert len(names(hybrid)) == 3 and hybrid["indexing"] == {"pending": 0} and not hybrid["warnings"]


@pytest.mark.parametrize(
    ("route", "more", "code", "at"),
    [
        ("query", {"sort": [{"path": "n"}]}, "QUERY_INVALID", "/sort"),
        ("query", {"vector": {"near": [1.0]}}, "QUERY_INVALID", "/vector"),
        ("query", {"groupBy": ["n"]}, "QUERY_INVALID", "/search"),
        ("query", {"search": {"text": ""}}, "QUERY_INVALID", "/search/text"),
        ("query", {"search": {"text": "\ud800"}}, "QUERY_INVALID", "/search/text"),
        ("query", {"search": {"text": "a", "wait": -1}}, "QUERY_INVALID", "/search/wait"),
        ("query", {"search": {"text": " ".join(map(str, range(1100)))}}, "QUERY_INVALID", "/search/text"),
        ("query", {"search": None}, "QUERY_INVALID", "/find"),
        ("query", {"search": {"text": "a", "mode": "vector"}}, "EMBEDDINGS_UNAVAILABLE", "/search/mode"),
        ("snapshot", {}, "QUERY_INVALID", "/search"),
    ],
)
async def test_what_a_search_cannot_do_is_refused_at_its_pointer(api, route, more, code, at):
    error = await api.refused("POST", f"/v1/{route}", {"search": {"text": "fox"}} | more)
    assert (error["code"], error["issues"][0]["path"]) == (code, at)
