import pytest

from memorix_data.services.search import Ranked, expansion
from memorix_data.storage.queries import edges
from tests.service import content_type, object_type, pack, record
from tests.services.search.asking import abstract, ask, link, names, pages_of, relationship, store

EDGES = "/api/data/relationships"
TEAMS = "teams/snapshots"


def at(month):
    return f"2025-{month:02}-01T00:00:00Z"


@pytest.fixture(scope="module")
async def api(module_api):
    logical = content_type(deletion="logical")
    await module_api.ensure(
        [
            pack(
                object_type("things", logical),
                abstractTypes=[
                    abstract("Thing", {"things": {"weight": "data.w"}}, weight="number"),
                    abstract("Team", {"teams": {}}),
                ],
                relationshipDefinitions=[
                    relationship("NEXT", "Thing", "Thing"),
                    relationship("NEAR", "Thing", "Thing", directed=False),
                    relationship("OWNED_BY", "Thing", "Team", sourcePath="owner"),
                    relationship("WATCHED_BY", "Thing", "Team", sourcePath="watches", sourceEndpoint="to"),
                ],
            ),
            pack(object_type("teams", logical, category="knowledge"), agent="people"),
        ]
    )
    return module_api


async def walk(api, start, entry, find="things", **query):
    where = {"recordId": {"$in": [f"s/k/{name}" for name in start.split()]}}
    [group] = (await ask(api, find, where=where, expand=[entry], **query))["related"]
    return group


async def reached(api, start, entry, find="things", **query):
    return names((await walk(api, start, entry, find, **query))["records"])


async def listed(api, name, **params):
    items = await api.pages(EDGES, recordId=f"s/k/{name}", limit=1, **params)
    return sorted((each["from"]["recordId"][4:], each["to"]["recordId"][4:]) for each in items)


@pytest.fixture(scope="module")
async def ring(api):
    await store(api, **{name: {"w": weight} for weight, name in enumerate("abcd")})
    await link(api, "NEXT", "ab", "bc", "ca", "cd", data={"why": "next"})
    await link(api, "NEAR", "ad")


@pytest.mark.parametrize(
    ("start", "entry", "wanted"),
    [
        ("a", "NEXT", "b"),
        ("a", {"type": "NEXT", "direction": "in"}, "c"),
        ("a", {"type": "NEXT", "depth": 2}, "bc"),
        ("a", {"type": "NEXT", "depth": 3}, "abcd"),
        ("d", {"type": "NEXT", "direction": "both", "depth": 2}, "abc"),
        ("a b", {"type": "NEXT", "direction": "both"}, "abc"),
        ("c", {"type": "NEXT", "where": {"weight": {"$gt": 0}}}, "d"),
        ("a", {"type": "NEXT", "depth": 3, "where": {"w": {"$ne": 2}}}, "b"),
        ("d", "NEAR", "a"),
        ("a", {"type": "NEAR", "direction": "in"}, "d"),
        ("nobody", "NEXT", ""),
    ],
)
async def test_a_walk_reaches(api, ring, start, entry, wanted):
    group = await walk(api, start, entry)
    assert (names(group["records"]), group["truncated"]) == (list(wanted), False)
    assert len({each["relationshipId"] for each in group["edges"]}) == len(group["edges"]) >= len(wanted) - 1


async def test_then_walks_on_from_the_neighbours(api, ring):
    group = await walk(api, "d", {"type": "NEAR", "then": ["NEXT"]})
    [onward] = group["related"]
    [edge] = onward["edges"]
    assert (onward["type"], onward["direction"]) == ("NEXT", "out")
    assert [each["properties"] for each in onward["records"]] == [{"weight": 1}]
    assert (edge["from"], edge["data"]) == ({"objectType": "things", "recordId": "s/k/a"}, {"why": "next"})


async def test_edges_are_listed_by_definition_and_direction(api, ring):
    assert await listed(api, "a") == [("a", "b"), ("a", "d"), ("c", "a")]
    assert await listed(api, "a", direction="in") == [("a", "d"), ("c", "a")]
    assert await listed(api, "a", direction="out", relationshipDefinitionId="NEXT") == [("a", "b")]
    assert await listed(api, "a", objectType="teams") == []
    assert len(await api.pages(EDGES, relationshipDefinitionId="NEAR")) == 1


async def test_a_deleted_end_hides_its_edges_until_it_is_restored(api):
    await store(api, e={}, f={}, g={})
    await link(api, "NEXT", "ef", "fg")
    before = (await ask(api, route="/v1/snapshot"))["atTxTime"]
    await api.delete(record("f"))
    for where in ({}, {"_system.state": {"$eq": "deleted"}}):
        group = await walk(api, "e", {"type": "NEXT", "depth": 2, "where": where})
        assert group["records"] == group["edges"] == []
    assert await listed(api, "e") == await listed(api, "f") == []
    assert await reached(api, "e", {"type": "NEXT", "depth": 2}, atTxTime=before) == ["f", "g"]
    await api.restore(record("f"))
    assert await listed(api, "e") == [("e", "f")]


async def test_a_discovered_value_resolves_by_id_or_identifier_whichever_lands_first(api):
    await store(api, h={"owner": ["red", "s/k/blue", "nobody"]})
    assert await reached(api, "h", "OWNED_BY") == []
    await store(api, TEAMS, red={}, blue={"watches": "h"})
    assert await reached(api, "h", "OWNED_BY") == ["blue", "red"]
    assert await reached(api, "red blue", {"type": "OWNED_BY", "direction": "in"}, "teams") == ["h"]
    assert await reached(api, "h", "WATCHED_BY") == ["blue"]
    assert await listed(api, "blue") == [("h", "blue")] * 2
    assert {each["ruleId"] for each in await api.pages(EDGES, recordId="s/k/h")} == {"rule"}
    blind = api.acting(agents="main")
    assert (await listed(blind, "h"), (await walk(blind, "h", "OWNED_BY"))["edges"]) == ([], [])
    await store(api, h={"owner": "red"})
    assert await listed(api, "h", relationshipDefinitionId="OWNED_BY") == [("h", "red")]


async def test_a_past_walk_follows_that_moments_links(api):
    await api.batch([record(name, _system={"observedAt": at(1)}) for name in "ij"])
    await link(api, "NEXT", "ij", observedAt=at(3), data={"n": 1})
    await link(api, "NEXT", "ij", observedAt=at(5), data={"n": 2})
    known = (await ask(api, route="/v1/snapshot"))["atTxTime"]
    await link(api, "NEXT", "ij", op="unlink", observedAt=at(7))

    async def data_at(**moment):
        return [each["data"]["n"] for each in (await walk(api, "i", "NEXT", **moment))["edges"]]

    assert [await data_at(atValidTime=at(month)) for month in (2, 4, 6, 8)] == [[], [1], [2], []]
    assert (await data_at(atValidTime=at(8), atTxTime=known), await data_at()) == ([2], [])


async def test_a_past_walk_follows_that_moments_values_and_identifiers(api):
    def team(name, alias, month):
        envelope = record(name, route=TEAMS, _system={"observedAt": at(month)})
        envelope["concept"]["identifiers"]["alternates"] = [{"kind": "alias", "value": alias}]
        return envelope

    await api.batch([team("one", "first", 1), team("two", "second", 1), team("two", "renamed", 7)])
    await api.batch(
        [record("k", {"owner": o}, _system={"observedAt": at(m)}) for o, m in [("first", 3), ("second", 5)]]
    )
    back = {"type": "OWNED_BY", "direction": "in"}
    for month, owners in {2: [], 4: ["one"], 6: ["two"], 8: []}.items():
        assert await reached(api, "k", "OWNED_BY", atValidTime=at(month)) == owners
        assert await reached(api, "two", back, "teams", atValidTime=at(month)) == ["k"] * (owners == ["two"])
    assert await listed(api, "k") == []


@pytest.mark.parametrize(("most", "truncated"), [(5, False), (4, True)])
async def test_an_entry_is_truncated_only_past_its_limit_of_matching_records(
    api, monkeypatch, most, truncated
):
    monkeypatch.setattr(expansion, "MOST_NEIGHBOURS", most)
    await store(api, TEAMS, hub={})
    await store(api, **{f"spoke{n}": {"owner": "hub", "w": n} for n in range(9)})
    group = await walk(
        api, "hub", {"type": "OWNED_BY", "direction": "in", "where": {"w": {"$gt": 3}}}, "teams"
    )
    assert (len(group["records"]), len(group["edges"]), group["truncated"]) == (most, most, truncated)


async def test_a_scorer_orders_the_pages_and_scores_the_neighbours(api, ring, runtime, monkeypatch):
    scores = {"s/k/a": 0.25, "s/k/b": 0.5, "s/k/c": 0.25, "s/k/d": 1.0}

    class Fixed:
        async def rank(self, reading, plan):
            addresses = [at async for batch in reading.candidates(plan.sources) for at in batch]
            return Ranked(await self.score(reading, plan, addresses), {})

        async def score(self, reading, plan, addresses):
            return {at: scores[at.record_id] for at in addresses if at.record_id in scores}

    monkeypatch.setattr(runtime.search.executor, "scorer", Fixed())
    pages = await pages_of(api, where={"w": {"$lt": 3}}, vector={"near": [1]}, limit=1, expand=["NEXT"])
    assert [(*names(page["records"]), page["records"][0]["score"]) for page in pages] == [
        ("b", 0.5),
        ("a", 0.25),
        ("c", 0.25),
    ]
    assert [each["score"] for each in pages[2]["related"][0]["records"]] == [0.25, 1.0]


async def test_a_value_that_several_subjects_share_names_them_all_up_to_a_limit(api, monkeypatch):
    teams = [record(f"twin{n}", route=TEAMS) for n in range(3)]
    for each in teams:
        each["concept"]["identifiers"]["alternates"] = [{"kind": "alias", "value": "twin"}]
    await api.batch([*teams, record("m", {"owner": "twin"})])
    assert await listed(api, "m") == [("m", f"twin{n}") for n in range(3)]
    assert await listed(api, "twin1") == [("m", "twin1")]
    monkeypatch.setattr(edges, "MOST_RESOLVED", 2)
    assert (await api.refused("GET", EDGES, recordId="s/k/m"))["code"] == "QUERY_TOO_EXPENSIVE"


async def test_a_walk_is_refused_at_a_moment_whose_edges_were_pruned(api):
    sites = object_type("sites", content_type(), content_type("raw", deletion="logical"))
    declared = {
        "abstractTypes": [abstract("Site", {"sites": {}})],
        "relationshipDefinitions": [
            relationship("FEEDS", "Site", "Site", sourcePath="feeds", contentType="raw"),
            relationship("FACES", "Site", "Site"),
        ],
    }
    await api.ensure(pack(sites, agent="sites", **declared))
    await store(api, "sites/snapshots", up={}, down={})
    await store(api, "sites/raw", up={"feeds": "down"})
    then = (await ask(api, "sites", "/v1/snapshot"))["atTxTime"]
    await store(api, "sites/raw", up={})
    assert await reached(api, "up", "FEEDS", "sites", atTxTime=then) == ["down"]
    now = (await ask(api, "sites", "/v1/snapshot"))["atTxTime"]
    await api.post("/api/data/prune", {"objectType": "sites", "contentType": "raw", "before": now})
    error = await api.refused("POST", "/v1/query", {"find": "sites", "expand": ["FEEDS"], "atTxTime": then})
    assert error["code"] == "HISTORY_PRUNED"
    assert await reached(api, "up", "FACES", "sites", atTxTime=then) == []


@pytest.mark.parametrize(
    ("find", "way", "hint"),
    [
        ("teams", {"type": "OWNED_BY"}, "direction 'in'"),
        ("things", {"type": "OWNED_BY", "direction": "in"}, "direction 'out'"),
        ("teams", {"type": "NEAR"}, "neither end"),
        ("teams", {"type": "OWNED_BY", "direction": "both"}, None),
        ("Entity", {"type": "OWNED_BY"}, None),
    ],
)
async def test_a_way_that_cannot_start_at_any_of_the_records_is_warned_of(api, find, way, hint):
    where = {"$not": {"$related": way}}
    replies = [await ask(api, find, where=where), await ask(api, find, expand=[way])]
    if find.islower():
        update = {"find": find, "where": where, "delete": True, "maxRecords": 10**5, "dryRun": True}
        replies.append(await api.post("/api/data/update", update))
    for reply in replies:
        assert [hint in each["message"] for each in reply["warnings"]] == ([True] if hint else [])
