"""Records that are edges."""

import asyncio
from itertools import permutations

import pytest

from memorix_data.errors import MemorixError
from memorix_data.format import times
from memorix_data.metadata.editions import EDITION
from memorix_data.metadata.merge import build_catalog
from memorix_data.metadata.validation import validate_pack
from tests.service import Api, collections_holding, content_type, object_type, pack, record
from tests.services.search.asking import abstract, ask, relationship

EDGES = "/api/data/relationships"
RULE = {"objectType": "seats", "fromPath": "who", "toPath": "team", "where": {"active": {"$ne": False}}}
ENDS = [
    object_type("people", content_type(deletion="logical")),
    object_type("teams", content_type(deletion="logical")),
]


def graph(agent="main", **changed):
    return pack(
        *ENDS,
        agent=agent,
        abstractTypes=[abstract("Person", {"people": {}}), abstract("Team", {"teams": {}})],
        relationshipDefinitions=[relationship("IN", "Person", "Team", **RULE | changed)],
    )


SEATS = pack(
    object_type(
        "seats",
        content_type(deletion="logical", privateMetadata=["secret"]),
        category="event",
        fields=[{"path": "since", "valueType": "datetime"}],
    ),
    agent="seats",
)


@pytest.fixture
async def club(module_api):
    await module_api.ensure([graph(), SEATS])
    return module_api


def person(name):
    return record(name, route="people/snapshots")


def team(name):
    return record(name, route="teams/snapshots")


def seat(name, who, where, more=None, **data):
    return record(name, {"who": who, "team": where, **data}, "seats/snapshots", **more or {})


def short(edges):
    return sorted(tuple(each[key]["recordId"][4:] for key in ("from", "via", "to")) for each in edges)


async def listed(api, name, **params):
    return short(await api.pages(EDGES, recordId=f"s/k/{name}", **params))


async def expanded(api, name, **moment):
    where = {"recordId": {"$eq": f"s/k/{name}"}}
    reply = await ask(api, "people", where=where, expand=["IN"], **moment)
    related = await ask(api, "people", where=where | {"$related": {"type": "IN"}}, **moment)
    assert bool(related["records"]) == bool(reply["related"][0]["edges"])
    return short(reply["related"][0]["edges"])


async def moment():
    await asyncio.sleep(0.003)
    now = times.now()
    await asyncio.sleep(0.003)
    return now


async def discover(api):
    return (await api.post(f"{EDGES}/discover", {"relationshipDefinitionId": "IN"}))["edges"]


async def test_the_edge_shows_once_all_three_have_landed_in_any_order(club):
    for n, order in enumerate(permutations(range(3))):
        three = [person(f"p{n}"), team(f"t{n}"), seat(f"s{n}", f"p{n}", f"s/k/t{n}")]
        for index in order:
            assert await listed(club, f"p{n}") == []
            await club.write(three[index])
        wanted = [(f"p{n}", f"s{n}", f"t{n}")]
        assert await listed(club, f"t{n}", direction="in") == await expanded(club, f"p{n}") == wanted
        assert await listed(club, f"t{n}", direction="out") == await listed(club, f"s{n}") == []
    [edge] = await club.pages(EDGES, recordId="s/k/p0")
    assert (edge["via"], edge["ruleId"]) == ({"objectType": "seats", "recordId": "s/k/s0"}, "rule")


async def test_arrays_give_every_pair_and_pages_give_each_once(club):
    people, teams = [f"many{n}" for n in range(12)], list(range(900, 920))
    await club.batch([*map(person, people), *map(team, teams), seat("all", people, [*teams, None, "many0"])])
    found = short(await club.pages(EDGES, relationshipDefinitionId="IN", limit=70))
    assert [each for each in found if each[1] == "all"] == sorted(
        (one, "all", str(other)) for one in people for other in teams
    )
    error = await club.refused("POST", "/api/data/content", seat("huge", list(range(101)), list(range(100))))
    assert error["code"] == "LIMIT_EXCEEDED"


async def test_the_edge_lasts_while_its_record_passes_and_the_past_remembers(club):
    held = seat("job", "ann", "red")
    await club.batch([person("ann"), team("red"), team("blue")])
    steps = [
        (lambda: club.write(held), "red"),
        (lambda: club.patch(held, set={"data.active": False}), None),
        (lambda: club.patch(held, set={"data.active": True, "data.team": "blue"}), "blue"),
        (lambda: club.delete(held), None),
        (lambda: club.restore(held), "blue"),
        (lambda: club.delete(team("blue")), None),
        (lambda: club.write(held), "red"),
    ]
    past = [(await moment(), [])]
    for step, target in steps:
        await step()
        past.append((await moment(), [("ann", "job", target)] if target else []))
        assert await listed(club, "ann") == await expanded(club, "ann") == past[-1][1]
    for at, wanted in past:
        assert await expanded(club, "ann", atTxTime=at) == wanted
        assert await expanded(club, "ann", atValidTime=at) == wanted


async def test_a_caller_who_does_not_see_the_record_does_not_see_its_edge(club):
    await club.batch([person("bo"), team("green"), seat("hidden", "bo", "green")])
    for agents, wanted in [("main", []), ("main,seats", [("bo", "hidden", "green")])]:
        caller = club.acting(agents=agents)
        assert await listed(caller, "bo") == await expanded(caller, "bo") == wanted


async def test_erasing_the_record_leaves_nothing_of_its_edges(club, mongo):
    await club.write(seat("erased", "marker", "marker"))
    assert "relationships" in collections_holding(mongo, club.org, "marker")
    await club.ok("DELETE", "/api/data/subject", objectType="seats", recordId="s/k/erased")
    assert collections_holding(mongo, club.org, "marker") == set()


async def test_a_changed_rule_shows_no_edge_of_the_old_one_and_discover_catches_up(club):
    early, late = "2025-01-01T01:00:00+02:00", "2025-01-01T00:30:00Z"
    seats = [seat("early", "cy", "one", since=early), seat("late", "cy", "two", since=late, active=False)]
    await club.batch([person("cy"), team("one"), team("two"), *seats])
    assert await listed(club, "cy") == [("cy", "early", "one")]
    await club.ensure(graph(where={"since": {"$gte": "2025-01-01T00:00:00Z"}}))
    assert await listed(club, "cy") == await expanded(club, "cy", atTxTime=await moment()) == []
    assert (await discover(club), await listed(club, "cy")) == (1, [("cy", "late", "two")])
    await club.ensure(graph() | {"relationshipDefinitions": []})
    await club.delete(seats[1])
    await club.ensure(graph(where={"since": {"$gte": "2025-01-01T00:00:00Z"}}))
    assert await listed(club, "cy") == []
    await club.ensure(graph())
    await discover(club)
    assert await listed(club, "cy") == [("cy", "early", "one")]


async def test_a_filter_cannot_probe_private_metadata(club):
    await club.ensure(graph(where={"_metadata.secret": {"$exists": True}}))
    await club.batch([person("di"), team("spies"), seat("spy", "di", "spies", {"_metadata": {"secret": 1}})])
    assert await listed(club, "di") == []
    ensured = await club.ensure(graph(where={"_metadata.private.x": {"$exists": True}}))
    assert [each["code"] for each in ensured["warnings"]] == ["META-NOT-RUN"]
    error = await club.refused("POST", f"{EDGES}/discover", {"relationshipDefinitionId": "IN"})
    assert (error["status"], error["code"]) == (422, "NOT_RUNNABLE")
    assert "private metadata" in error["message"]


async def test_pruning_keeps_later_answers_and_an_import_has_them_too(club, new_org, mongo):
    future = "2101-01-01T00:00:00Z"
    await club.batch([person("ed"), team("old"), team("new"), seat("gone", "ed", "old")])
    early = await moment()
    await club.write(seat("gone", "ed", "old", active=False))
    await club.write(seat("stays", "ed", "new"))
    await club.write(seat("stays", "ed", "new", {"_system": {"observedAt": future}}, active=False))
    before = await moment()
    await club.post("/api/data/prune", {"objectType": "seats", "before": times.timestamp(before)})
    stored = mongo[f"{club.org}-memorix-event"].relationships.find({"from.recordId": "ed"})
    assert [each["to"]["recordId"] for each in stored] == ["new"]
    query = {"find": "people", "expand": ["IN"], "atTxTime": early}
    assert (await club.refused("POST", "/v1/query", query))["code"] == "HISTORY_PRUNED"
    await club.write(seat("last", "ed", "old"))
    copy = Api(club.http, new_org())
    exported = await club.send("GET", f"/api/orgs/{club.org}/export")
    await copy.post(f"/api/orgs/{copy.org}/import", exported.content)
    for api in (club, copy):
        assert await expanded(api, "ed", atValidTime=before) == [("ed", "stays", "new")]
        assert await listed(api, "ed") == [("ed", "last", "old")]


@pytest.mark.parametrize(
    ("changed", "at", "code"),
    [
        ({"toPath": None}, "/toPath", "META-NOT-RUN"),
        ({"fromPath": 1}, "/fromPath", "META-NOT-RUN"),
        ({"where": {"active": True}}, "/where/active", "META-NOT-RUN"),
        ({"where": {"$related": {"type": "IN"}}}, "/where/$related/type", "META-NOT-RUN"),
        ({"where": {"$._metadata": {"$exists": True}}}, "/where/$._metadata", "META-NOT-RUN"),
        ({"sourcePath": "team"}, "", "META-NOT-RUN"),
        ({"objectType": "seat"}, "/objectType", "META-REF-OBJECT"),
        ({"contentType": "raw"}, "/contentType", "META-REF-CONTENT"),
    ],
)
def test_a_rule_that_cannot_run_installs_with_a_warning(changed, at, code):
    validation = validate_pack(graph(**changed), [SEATS])
    assert validation.issues == []
    wanted = [(f"/relationshipDefinitions/0/discoveryRules/0{at}", code)]
    assert [(each.path, each.code) for each in validation.warnings] == wanted
    catalog = build_catalog([graph(**changed), SEATS], editions={"main": EDITION})
    assert catalog.object_types["seats"].content_types["snapshots"].discovery == ()


def test_rules_act_and_conflict_only_in_packs_ensured_since_they_have_a_meaning():
    packs = [graph(toPath="other"), graph("second"), SEATS]
    assert build_catalog(packs).rules_of(["IN"]) == []
    [(_, rule)] = build_catalog(packs, editions={"second": EDITION}).rules_of(["IN"])
    assert rule.paths == (("data", "who"), ("data", "team"))
    with pytest.raises(MemorixError, match="'main' and 'second' disagree on the edges"):
        build_catalog(packs, editions={"main": EDITION, "second": EDITION})


@pytest.mark.parametrize(
    ("declared", "read"),
    [(["notes", "raw", "snapshots"], ["raw", "snapshots"]), (["rows", "notes"], ["rows"])],
)
def test_a_rule_reads_raw_and_snapshots_or_else_the_leading_content_type(declared, read):
    seats = pack(object_type("seats", *map(content_type, declared)), agent="seats")
    placed = build_catalog([graph(), seats], editions={"main": EDITION}).rules_of(["IN"])
    assert [route.id for route, _ in placed] == read
