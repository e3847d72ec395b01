from dataclasses import replace
from functools import partial
from itertools import count

import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.format import times
from memorix_data.metadata import editions
from memorix_data.scope import Grant, Scope
from memorix_data.services.analytics import AnalyticsRun
from memorix_data.services.search import Executor
from tests.api.agents import call_tool
from tests.service import content_type, object_type, pack, record
from tests.services.search.asking import abstract, relationship

ROUTE = "/api/data/analytics"
COUNT = {"measures": [{"key": "n"}]}
BY_TEAM = {"scope": {"property": "team"}, **COUNT}
_FIELDS = [{"path": "data.cost", "valueType": "number"}, {"path": "data.due", "valueType": "datetime"}]
_NAMES = count()
thing = partial(record, route="things/facts")


@pytest.fixture(scope="module")
async def api(module_api):
    things = object_type("things", content_type("facts", "logical"), fields=_FIELDS)
    await module_api.ensure(pack(things, object_type("teams", content_type(buckets=True))))
    rows = [
        {"team": "red", "cost": 1, "due": "2025-01-01T02:00:00+02:00", "tags": ["x"]},
        {"team": "red", "cost": "dear", "due": "2025-01-01T00:00:00Z"},
        {"team": "blue", "cost": 4, "due": "soon"},
    ]
    await module_api.batch([*map(thing, "abc", rows), record("red", route="teams/snapshots")])
    return module_api


async def declare(api, name=None, **parts):
    """The rollup's route, and the warnings of its ensure."""
    name = name or f"r{next(_NAMES)}"
    declared = pack(agent="rollups", analytics=[{"id": name, "abstractType": "things", **parts}])
    ensured = await api.ensure(declared | {"objectTypes": []})
    return f"{ROUTE}/{name}", ensured["warnings"]


def places(issues):
    return sorted((each["path"], each["code"]) for each in issues)


async def test_every_misspelt_property_is_named_at_its_place(api):
    parts = {
        "measures": [
            {"key": "a", "op": "sum", "property": "cots"},
            {"key": "b", "where": [{"property": "tema", "equals": "red"}]},
            {"key": "c", "windows": ["7d"], "timeProperty": "deu"},
        ],
        "groups": [
            {"key": "d", "property": "team", "split": {"key": "e", "property": "cots", "buckets": [1]}}
        ],
        "unwinds": [{"key": "f", "property": "tgas"}],
        "coverage": [{"key": "g", "property": "cots"}],
        "leaders": [
            {"key": "h", "sort": {"property": "cots"}},
            {"key": "i", "countOf": {"abstractType": "things", "property": "tema"}},
        ],
        "transitions": [{"key": "j", "property": "tema", "over": "7d"}],
    }
    warnings = (await api.get((await declare(api, **parts))[0]))["warnings"]
    holders = ["measures/0", "measures/1/where/0", "groups/0/split", "unwinds/0", "coverage/0"]
    holders += ["leaders/0/sort", "leaders/1/countOf", "transitions/0"]
    wanted = ["/measures/2/timeProperty", *(f"/{each}/property" for each in holders)]
    assert places(warnings) == sorted((each, "PATH_UNKNOWN") for each in wanted)
    for parts, at in [
        ({"where": {"tema": {"$eq": "red"}}}, "/where/tema"),
        ({"scope": {"property": "tema"}}, "/scope/property"),
    ]:
        [warning] = (await api.get((await declare(api, **COUNT, **parts))[0]))["warnings"]
        assert warning["path"] == at and "team" in warning["message"]


async def test_values_that_are_no_numbers_are_told_of(api):
    measures = [
        {"key": "a/b", "op": "sum", "property": "cost"},
        {"key": "last", "op": "max", "property": "team"},
    ]
    derived = [{"key": "odd", "op": "sum", "of": ["a/b", "last"]}]
    reply = await api.get((await declare(api, measures=measures, derived=derived))[0])
    assert reply["items"] == [{"scope": None, "values": {"a/b": 5, "last": "red", "odd": None}}]
    assert places(reply["warnings"]) == [
        ("/derived/0", "TYPE_MISMATCH"),
        ("/measures/0/property", "TYPE_MISMATCH"),
    ]


async def test_a_bucket_that_is_empty_by_its_spelling_is_told_of(api):
    split = {"key": "s", "property": "team", "buckets": ["BLUE"]}
    groups = [
        {"key": "a", "property": "team", "buckets": ["green", "Red"], "split": split},
        {"key": "b", "property": "due", "by": "month", "buckets": ["2025-01", "2025-02-01"]},
        {"key": "c", "property": "tags", "buckets": ["x"]},
        {"key": "d", "property": "team"},
    ]
    derived = [{"key": "e", "op": "sum", "of": ["d.green"]}, {"key": "f", "op": "sum", "of": ["d.Blue"]}]
    warnings = (await api.get((await declare(api, groups=groups, derived=derived))[0]))["warnings"]
    assert places(warnings) == [
        ("/derived/1", "BUCKET_UNKNOWN"),
        ("/groups/0/buckets/1", "BUCKET_UNKNOWN"),
        ("/groups/0/split/buckets/0", "BUCKET_UNKNOWN"),
        ("/groups/1/buckets/0", "BUCKET_UNKNOWN"),
        ("/groups/2/property", "TYPE_MISMATCH"),
    ]
    assert "did you mean 'red'?" in warnings[0]["message"]


async def test_a_leader_s_time_is_spelt_as_its_own_record_does(api):
    path, _ = await declare(api, leaders=[{"key": "last", "limit": 2, "sort": {"property": "due"}}])
    leaders = (await api.get(path))["items"][0]["values"]["last"]
    assert [each["value"] for each in leaders] == ["2025-01-01T02:00:00+02:00", "2025-01-01T00:00:00Z"]


async def test_a_bucket_counts_a_time_in_any_spelling(api):
    split = {"key": "by", "property": "due", "buckets": ["2024-12-31T19:00:00-05:00"]}
    groups = [{"key": "due", "property": "due", "buckets": ["2025-01-01T01:00:00+01:00"], "split": split}]
    path, _ = await declare(api, groups=groups, scope={"property": "team"})
    assert (await api.get(path, scope="red"))["items"][0]["values"] == {
        "due": {"2025-01-01T01:00:00+01:00": 2},
        "by": {"2025-01-01T01:00:00+01:00": {"2024-12-31T19:00:00-05:00": 2}},
    }


async def test_a_second_spelling_of_a_bucket_s_time_is_warned_of(api):
    buckets = ["2025-01-01T01:00:00+01:00", "2025-01-01T00:00:00Z"]
    path, _ = await declare(api, groups=[{"key": "due", "property": "due", "buckets": buckets}])
    assert any(buckets[0] in each["message"] for each in (await api.get(path))["warnings"])


async def test_a_whole_decimal_names_a_leader_as_its_integer_does(api):
    naming = [thing(f"of-{n}", {"of": each}) for n, each in enumerate([42.0, 42, 7, 7.0, [7.0], 7.5])]
    added = [*naming, thing("42"), thing("7")]
    await api.batch(added)
    leaders = [{"key": "most", "limit": 2, "countOf": {"abstractType": "things", "property": "of"}}]
    found = (await api.get((await declare(api, leaders=leaders))[0]))["items"][0]["values"]["most"]
    assert [(each["recordId"], each["value"]) for each in found] == [("s/k/7", 3), ("s/k/42", 2)]
    for each in added:
        await api.delete(each, purge=True)


async def test_two_scopes_with_one_target_fail_and_write_nothing(api):
    added = [thing("d", {"desk": 7}), thing("e", {"desk": "7"}), record("7", route="teams/snapshots")]
    await api.batch(added)
    target = {"objectType": "teams", "recordId": "s/k/{scope}"}
    path, _ = await declare(api, **COUNT, scope={"property": "desk"}, target=target)
    results = (await api.post(f"{path}/run", None))["results"]
    assert [each["error"]["code"] for each in results] == ["NOT_RUNNABLE"] * 2
    assert "analytics" not in await api.read(added[-1])
    for each in added:
        await api.delete(each, purge=True)


@pytest.mark.parametrize(
    ("parts", "at"),
    [
        ({"measures": {"busy": "calls / day"}}, "/measures"),
        ({"measures": [{"key": "n", "op": "sum"}]}, "/measures/0/property"),
        ({"measures": [{"key": "n", "wher": {}}]}, "/measures/0/wher"),
        ({"measures": [{"key": "n", "windows": ["7d"]}, {"key": "n_7d"}]}, "/measures/1/key"),
        ({"where": {"property": "team"}}, "/where"),
        ({"where": [{"property": "team", "in": "red"}]}, "/where/0/in"),
        ({"derived": [{"key": "n", "op": "sum", "of": ["n"]}]}, "/derived/0/of/0"),
        ({**COUNT, "trends": [{"key": "t", "of": "n", "every": "day", "points": 61}]}, "/trends/0/points"),
        ({**BY_TEAM, "target": {"objectType": "teams", "recordId": "one"}}, "/target/recordId"),
    ],
)
async def test_a_rollup_of_another_shape_installs_with_a_warning_and_does_not_run(api, parts, at):
    path, warnings = await declare(api, **parts)
    assert places(warnings) == [(f"/analytics/0{at}", "META-NOT-RUN")]
    for error in (await api.refused("GET", path), await api.refused("POST", f"{path}/run")):
        assert (error["status"], places(error["issues"])) == (422, [(at, "NOT_RUNNABLE")])


@pytest.mark.parametrize(
    ("parts", "at"),
    [
        ({"abstractType": "thigns"}, "/abstractType"),
        ({"where": {"property": "cost", "equals": "dear"}}, "/where/equals"),
        ({"coverage": [{"key": "c", "contentType": "notes"}]}, "/coverage/0/contentType"),
        ({"groups": [{"key": "g", "property": "_metadata.private.kim"}]}, "/groups/0/property"),
    ],
)
async def test_a_rollup_that_does_not_fit_the_catalog_does_not_run(api, parts, at):
    error = await api.refused("GET", (await declare(api, **COUNT | parts))[0])
    assert places(error["issues"]) == [(at, "NOT_RUNNABLE")]


async def test_a_rollup_of_an_earlier_edition_runs_once_it_is_ensured_again(api, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(editions, "EDITION", 0)
        path, _ = await declare(api, "old", **COUNT)
    assert (await api.refused("GET", path))["code"] == "NOT_RUNNABLE"
    await declare(api, "old", **COUNT)
    assert (await api.get(path))["items"][0]["values"] == {"n": 3}
    assert (await api.acting(agents="main").refused("GET", path))["code"] == "NOT_FOUND"


async def test_a_scope_is_picked_by_its_text_and_an_instant_is_one_scope(api):
    path, _ = await declare(api, **BY_TEAM)
    assert (await api.get(path, scope="red"))["items"] == [{"scope": "red", "values": {"n": 2}}]
    assert (await call_tool(api, "runAnalytics", id=path.rpartition("/")[2], scope="blue"))["items"] == [
        {"scope": "blue", "values": {"n": 1}}
    ]
    reply = await api.get(path, scope="rde")
    assert (reply["items"], places(reply["warnings"])) == ([], [("/scope", "SCOPE_UNKNOWN")])
    path, _ = await declare(api, **COUNT, scope={"property": "due"})
    assert [each["values"]["n"] for each in await api.pages(path, limit=1)] == [2, 1]
    path, _ = await declare(api, **COUNT, scope={"property": "cost"})
    assert [each["scope"] for each in await api.pages(path)] == [1, 4, "dear"]


async def test_all_queries_and_pages_read_one_snapshot_and_scopes_add_no_queries(api, monkeypatch):
    path, _ = await declare(api, **BY_TEAM, groups=[{"key": "g", "property": "cost"}])
    run, late = Executor.run, []

    async def run_beside_a_writer(*arguments):
        late.append(thing(f"late{len(late)}", {"team": "red"}))
        await api.write(late[-1])
        return await run(*arguments)

    monkeypatch.setattr(Executor, "run", run_beside_a_writer)
    items = await api.pages(path, limit=1)
    assert items[1] == {"scope": "red", "values": {"n": 2, "g": {"1": 1, "dear": 1}}}
    assert len(late) == 7  # the first query met the write, and was run again on the revisions
    assert len((await api.get(path))["items"]) == 2 and len(late) == 11
    for each in late:
        await api.delete(each, purge=True)


async def test_a_run_patches_each_target_and_a_missing_one_fails_alone(api):
    path, _ = await declare(
        api, "per/team.v1", **BY_TEAM, target={"objectType": "teams", "recordId": "s/k/{scope}"}
    )
    for status in ("updated", "unchanged"):
        blue, red = (await api.post(f"{path}/run", None))["results"]
        assert (blue["scope"], blue["error"]["code"], red["status"]) == ("blue", "RECORD_NOT_FOUND", status)
    assert (await api.read(record("red", route="teams/snapshots")))["analytics"] == {"per/team.v1": {"n": 2}}
    assert (await api.refused("POST", f"{path}/run", {"scope": "red"}))["code"] == "BAD_REQUEST"
    untargeted = await api.refused("POST", f"{(await declare(api, **COUNT))[0]}/run")
    assert places(untargeted["issues"]) == [("/target", "NOT_RUNNABLE")]


@pytest.mark.parametrize("grant", [Grant.READ, Grant.WRITE])
async def test_a_run_needs_both_read_and_write(api, runtime, grant):
    with pytest.raises(MemorixError) as refusal:
        await runtime.analytics.run(replace(Scope(), grants=frozenset([grant])), "any", AnalyticsRun())
    assert refusal.value.code is Code.FORBIDDEN


async def test_a_past_that_may_be_erased_is_warned_of_and_a_pruned_one_refused(api):
    looking_back = {
        "/deltas/0": {"deltas": [{"key": "d", "of": "n", "over": "7d"}]},
        "/trends/0": {"trends": [{"key": "d", "of": "n", "every": "month", "points": 2}]},
        "/transitions/0": {"transitions": [{"key": "d", "property": "concept.title", "over": "7d"}]},
    }
    for at, part in looking_back.items():
        path, _ = await declare(api, abstractType="teams", **COUNT, **part)
        assert places((await api.get(path))["warnings"]) == [(at, "HISTORY_INCOMPLETE")]
        assert (await api.get(path, atValidTime="0001-01-02T00:00:00Z"))["items"][0]["values"]["n"] == 0
    await api.post(
        "/api/data/prune", {"objectType": "teams", "before": times.timestamp(times.now() - 2 * times.DAY)}
    )
    looking_back["/measures/0/windows"] = {"measures": [{"key": "n", "windows": ["24h", "7d"]}]}
    for at, part in looking_back.items():
        error = await api.refused("GET", (await declare(api, abstractType="teams", **COUNT | part))[0])
        assert (error["status"], places(error["issues"])) == (410, [(at, "HISTORY_PRUNED")])
    path, _ = await declare(api, abstractType="teams", measures=[{"key": "n", "windows": ["24h"]}])
    assert (await api.get(path, atValidTime=times.now()))["items"][0]["values"] == {"n": 1, "n_24h": 1}


async def test_a_past_whose_edges_may_be_erased_is_warned_of(api):
    rule = {"kind": "record", "objectType": "pairs", "fromPath": "a", "toPath": "b"}
    member = {"objectType": "people", "contentType": "facts", "properties": []}
    linked = {"key": "n", "where": {"$related": {"type": "KNOWS"}}}
    rollup = {"measures": [linked], "deltas": [{"key": "d", "of": "n", "over": "7d"}]}
    declared = pack(
        object_type("people", content_type("facts", "logical")),
        object_type("pairs"),
        agent="graph",
        abstractTypes=[abstract("Person", {}) | {"members": [member]}],
        relationshipDefinitions=[relationship("KNOWS", "Person", "Person", **rule)],
        analytics=[{"id": "linked", "abstractType": "people", **rollup}],
    )
    await api.ensure(declared)
    [warning] = (await api.get(f"{ROUTE}/linked"))["warnings"]
    assert warning["code"] == "HISTORY_INCOMPLETE" and "pairs/snapshots" in warning["message"]
