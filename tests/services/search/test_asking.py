"""Siblings, references, sorted groups, envelope paths, and the warnings that stand for a silent zero."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from memorix_data.operators.table import folded
from memorix_data.services.search import executor
from tests.service import content_type, object_type, pack, record
from tests.services.search.asking import abstract, ask, field, found, names, pages_of, store

TEAM = {"objectType": "things", "path": "team"}


@pytest.fixture(scope="module")
async def api(module_api):
    fields = [field("day", "date"), field("when", "datetime"), field("empty", "string")]
    fields.append(field("team") | {"refersTo": {"objectType": "teams"}})
    notes = content_type(
        "notes", discriminator={"path": "data.kind", "required": True}, privateMetadata=["mine"]
    )
    members = {"things": {"n": "data.n", "rows": "data.lines"}, "teams": {"n": "data.size"}}
    await module_api.ensure(
        pack(
            object_type("things", content_type(), notes, fields=fields),
            object_type("teams"),
            object_type("moments", fields=[field("at", "datetime")]),
            abstractTypes=[abstract("Any", members, n="number", rows="array")],
        )
    )
    await store(module_api, "teams/snapshots", red={"size": 3}, blue={"size": 5})
    await store(
        module_api,
        a={
            "n": 1,
            "zip": "10115",
            "day": "2025-03-01",
            "when": "2025-03-01T10:00:00.000-0800",
            "team": "red",
        },
        b={
            "n": 5,
            "day": "2025-03-01T00:00:00.000Z",
            "when": "2025-03-01 10:00:00",
            "team": ["s/k/red", "blue"],
        },
        c={"n": "5", "day": "2025-10-02", "when": "2016-12-31T23:59:60Z", "subject": {"reference": "P/1"}},
        d={
            "lines": [
                {"sku": "x", "qty": 2},
                {"sku": "y", "qty": 1},
                {"sku": "x", "qty": 4, "lots": [{"id": 1}]},
            ],
            "team": "gone",
            "day": "2024-3-1",
        },
    )
    noted = [("a", "risk", "red"), ("a", "cost", "blue"), ("b", "risk", None)]
    items = [
        record(
            name,
            {"kind": kind, "team": team, "text": "x" * 500},
            "things/notes",
            _metadata={"mine": "secret"},
        )
        for name, kind, team in noted
    ]
    await module_api.acting("author").batch(items)
    return module_api


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"when": {"$eq": "2025-03-01T18:00:00Z"}}, ["a"]),
        ({"when": {"$eq": "2025-03-01T02:00:00-0800"}}, ["b"]),
        ({"when": {"$gt": "2016-12-31 23:59:59", "$lt": "2017-1-1"}}, ["c"]),
        ({"day": {"$eq": "2025-3-1"}}, ["a", "b"]),
        ({"day": {"$eq": "2024-3-1"}}, ["d"]),
        ({"day": {"$lte": "2025-03-01"}}, ["a", "b"]),
        ({"day": {"$gt": "2025-3-1"}}, ["c"]),
        ({"day": {"$in": ["2025-10-2", "2025-03-02"]}}, ["c"]),
        ({"$.revision": {"$eq": 1}, "$.objectType": {"$eq": "things"}, "$.data.n": {"$eq": 5}}, ["b"]),
        ({"$.variant": {"$eq": ""}, "lines": {"$any": {"sku": {"$eq": "y"}, "qty": {"$lt": 2}}}}, ["d"]),
        ({"lines": {"$any": {"sku": {"$eq": "y"}, "qty": {"$gt": 1}}}}, []),
    ],
)
async def test_times_days_and_envelope_paths_compare_as_what_they_are(api, where, wanted):
    reply = await ask(api, where=where)
    assert (names(reply["records"]), reply["warnings"]) == (wanted, [])


async def test_a_time_in_a_request_may_be_spelt_as_tools_do_and_is_stored_as_rfc_3339(api):
    sent = record("late", {}, "teams/snapshots", _system={"observedAt": "2025-03-01 10:00:00"})
    assert (await api.write(sent))["record"]["_system"]["observedAt"] == "2025-03-01T10:00:00.000Z"
    assert await found(api, "teams", atValidTime="2025-03-01T02:00:00-0800") == ["late"]
    await api.delete(sent, observedAt="2025-03-02 10:00")


async def test_the_variant_can_be_filtered_sorted_selected_and_grouped(api):
    query = {"sort": [{"path": "$.variant"}], "select": ["$.variant"], "limit": 1}
    pages = await pages_of(api, "things/notes", **query)
    assert [page["records"][0]["variant"] for page in pages] == ["cost", "risk", "risk"]
    groups = (await ask(api, "things/notes", groupBy=["$.variant"], where={"$.variant": {"$ne": "x"}}))[
        "groups"
    ]
    assert groups == [{"key": ["risk"], "count": 2}, {"key": ["cost"], "count": 1}]


async def test_a_variant_that_is_a_day_has_a_bucket_of_time(api):
    notes = [record("c", {"kind": day}, "things/notes") for day in ("2025-01-01", "2025-01-20")]
    await api.batch(notes)
    reply = await ask(api, "things/notes", groupBy=[{"path": "$.variant", "by": "month"}])
    assert reply["groups"] == [{"key": [None], "count": 3}, {"key": ["2025-01-01"], "count": 2}]
    for each in notes:
        await api.delete(each, variant=each["data"]["kind"])


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Etc/GMT+12", "Europe/Oslo"])
async def test_a_time_near_the_turn_of_a_month_counts_where_its_zone_has_it(api, zone):
    days = ["02-25", "02-26", "02-27", "02-28", "03-01", "03-02", "03-03", "03-04"]
    times = [f"2025-{day}T{hour}" for day in days for hour in ("00:00:00+23:59", "23:59:59-23:59")]
    await store(api, "moments/snapshots", **{f"t{number}": {"at": at} for number, at in enumerate(times)})
    query = {"find": "moments", "groupBy": [{"path": "at", "by": "month", "timeZone": zone}]}
    months = Counter(f"{datetime.fromisoformat(at).astimezone(ZoneInfo(zone)):%Y-%m}-01" for at in times)
    groups = (await api.post("/v1/query", query))["groups"]
    assert {each["key"][0]: each["count"] for each in groups} == months


async def test_mongodb_and_the_service_fold_case_alike(api):
    letters = [each for each in map(chr, range(0x2000)) if folded(each) != each] + ["\u212a", "İ", "ı", "ß"]
    assert len(letters) > 800
    await store(api, "teams/snapshots", case={"text": "".join(letters), "turkish": "İı"})
    assert await found(
        api, "teams", where={"text": {"$eq": folded("".join(letters)), "$ignoreCase": True}}
    ) == ["case"]
    assert await found(api, "teams", where={"turkish": {"$contains": "i", "$ignoreCase": True}}) == []
    await api.delete(record("case", route="teams/snapshots"))


async def test_groups_sort_by_a_measure_or_a_key_and_page(api):
    query = {
        "unwind": ["lines"],
        "groupBy": ["lines.sku"],
        "measures": {"qty": {"op": "sum", "path": "lines.qty"}},
    }
    for sort, wanted in [
        ({"measure": "qty"}, "yx"),
        ({"measure": "count", "order": "desc"}, "xy"),
        ({"path": "lines.sku", "order": "desc"}, "yx"),
    ]:
        pages = await pages_of(api, **query, sort=[sort], limit=1)
        assert [page["groups"][0]["key"][0] for page in pages] == list(wanted)
    through_a_property = {"unwind": ["rows"], "measures": {"qty": {"op": "sum", "path": "rows.qty"}}}
    assert (await ask(api, "Any", **through_a_property))["groups"] == [
        {"key": [], "count": 3, "measures": {"qty": 7}}
    ]


async def test_measures_add_up_over_members_and_warn_of_what_they_skip(api):
    measures = {op: {"op": op, "path": "n"} for op in ("sum", "avg", "distinct", "min")}
    reply = await ask(api, "Any", measures=measures)
    assert reply["groups"][0]["measures"] == {"sum": 14, "avg": 3.5, "distinct": 4, "min": 1}
    assert [(each["path"], each["code"]) for each in reply["warnings"]] == [
        ("/measures/sum/path", "TYPE_MISMATCH"),
        ("/measures/avg/path", "TYPE_MISMATCH"),
    ]
    nothing = await ask(api, "Any", measures=measures, where={"n": {"$gt": 100}})
    assert nothing["groups"] == [
        {"key": [], "count": 0, "measures": {"sum": 0, "avg": None, "distinct": 0, "min": None}}
    ]


async def test_with_adds_a_subjects_other_records_as_the_caller_sees_them(api):
    reply = await ask(api, "Any", **{"with": [{"contentType": "notes"}]})
    kinds = {
        each["recordId"][4:]: [one["data"]["kind"] for one in each["with"]["notes"]]
        for each in reply["records"]
    }
    assert kinds == {"blue": [], "red": [], "a": ["cost", "risk"], "b": ["risk"], "c": [], "d": []}
    assert "secret" not in str(reply)
    narrow = {"with": [{"contentType": "notes", "variant": "cost", "select": ["team", "_metadata.mine"]}]}
    [note] = (await ask(api.acting("author"), **narrow))["records"][0]["with"]["notes"]
    assert (note["data"], note["_metadata"]) == ({"kind": "cost", "team": "blue"}, {"mine": "secret"})


async def test_two_entries_of_with_that_reach_one_record_both_select(api):
    entries = [{"contentType": "notes", "select": ["team"]}]
    entries.append({"contentType": "notes", "variant": "cost", "select": ["text"]})
    notes = (await ask(api, **{"with": entries}))["records"][0]["with"]["notes"]
    assert [sorted(each["data"]) for each in notes] == [["kind", "team", "text"], ["kind", "team"]]


async def test_a_page_ends_early_to_hold_its_siblings_whole(api, monkeypatch):
    monkeypatch.setattr(executor, "PAGE_BYTES", 6000)
    pages = await pages_of(api, select=["n"], **{"with": [{"contentType": "notes"}]})
    assert [[len(each["with"]["notes"]) for each in page["records"]] for page in pages] == [[2], [1, 0, 0]]


async def test_expand_follows_a_field_out_and_back_in(api):
    back = {"field": TEAM, "select": ["n"]}
    reply = await ask(api, where={"recordId": {"$eq": "s/k/a"}}, expand=[{"field": "team", "then": [back]}])
    [teams] = reply["related"]
    assert (names(teams["records"]), teams["direction"]) == (["red"], "out")
    assert [(each["from"]["recordId"], each["to"]["recordId"]) for each in teams["edges"]] == [
        ("s/k/a", "s/k/red")
    ]
    assert [each["data"] for each in teams["related"][0]["records"]] == [{"n": 1}, {"n": 5}]


async def test_only_the_variant_that_refers_is_a_neighbour(api):
    entry = {"field": TEAM | {"contentType": "notes"}}
    [notes] = (await ask(api, "teams", where={"size": {"$eq": 5}}, expand=[entry]))["related"]
    assert [each["data"]["kind"] for each in notes["records"]] == ["cost"]
    assert await found(api, "teams", where={"$related": entry | {"where": {"kind": {"$eq": "risk"}}}}) == [
        "red"
    ]


@pytest.mark.parametrize(
    ("query", "at", "code", "says"),
    [
        ({"where": {"zipp": {"$eq": "10115"}}}, "/where/zipp", "PATH_UNKNOWN", "'data.zip'"),
        (
            {"where": {"subject.reference": {"$eq": "P/1"}}},
            "/where/subject.reference",
            "PATH_UNKNOWN",
            "'data.subject.reference'",
        ),
        ({"where": {"title": {"$eq": "a"}}}, "/where/title", "PATH_UNKNOWN", "'concept.title'"),
        ({"where": {"revision": {"$eq": 1}}}, "/where/revision", "PATH_UNKNOWN", "'$.revision'"),
        ({"where": {"lines.sku": {"$eq": "x"}}}, "/where/lines.sku", "PATH_UNKNOWN", "$any"),
        (
            {"where": {"lines": {"$any": {"skus": {"$eq": "x"}}}}},
            "/where/lines/$any/skus",
            "PATH_UNKNOWN",
            "data.lines[].sku",
        ),
        (
            {"where": {"data.lines[].sku": {"$eq": "x"}}},
            "/where/data.lines[].sku",
            "PATH_UNKNOWN",
            '{"data.lines": {"$any": {"sku": ...}}}',
        ),
        (
            {"where": {"lines": {"$any": {"lots.id": {"$eq": 1}}}}},
            "/where/lines/$any/lots.id",
            "PATH_UNKNOWN",
            'with {"lots": {"$any": {"id": ...}}}',
        ),
        (
            {"where": {"lines": {"$any": {"$.revision": {"$eq": 1}}}}},
            "/where/lines/$any/$.revision",
            "PATH_UNKNOWN",
            "/api/data/paths",
        ),
        (
            {"groupBy": ["lines[].lots[].id"]},
            "/groupBy/0",
            "PATH_UNKNOWN",
            '["data.lines", "data.lines.lots"]',
        ),
        ({"measures": {"m": {"op": "max", "path": "lines"}}}, "/measures/m/path", "TYPE_MISMATCH", "unwind"),
        ({"where": {"zip": {"$eq": 10115}}}, "/where/zip/$eq", "TYPE_MISMATCH", "'10115'"),
        ({"where": {"lines": {"$eq": "x"}}}, "/where/lines/$eq", "TYPE_MISMATCH", "$any"),
        ({"where": {"zip": {"$any": {"$eq": "10115"}}}}, "/where/zip", "TYPE_MISMATCH", "array"),
        (
            {"where": {"$has": {"contentType": "notes", "where": {"kinds": {"$eq": "risk"}}}}},
            "/where/$has/where/kinds",
            "PATH_UNKNOWN",
            "'data.kind'",
        ),
        ({"where": {"day": {"$lt": "2025-01-01"}}}, "/where/day/$lt", "TYPE_MISMATCH", "'2024-3-1'"),
        ({"sort": [{"path": "N"}]}, "/sort/0/path", "PATH_UNKNOWN", "'data.n'"),
        ({"select": ["n", "zap"]}, "/select/1", "PATH_UNKNOWN", "'data.zip'"),
        ({"groupBy": ["lines.sku"]}, "/groupBy/0", "PATH_UNKNOWN", "unwind"),
        ({"groupBy": [{"path": "zip", "by": "month"}]}, "/groupBy/0/path", "TYPE_MISMATCH", "2025-03-01"),
        ({"groupBy": [{"path": "zip", "width": 5}]}, "/groupBy/0/path", "TYPE_MISMATCH", "number"),
        ({"groupBy": ["zip"], "unwind": ["zip"]}, "/unwind/0", "TYPE_MISMATCH", "an array"),
        ({"measures": {"m": {"op": "sum", "path": "nn"}}}, "/measures/m/path", "PATH_UNKNOWN", "'data.n'"),
        (
            {"expand": [{"field": "team", "where": {"sise": {"$gt": 1}}}]},
            "/expand/0/where/sise",
            "PATH_UNKNOWN",
            "'data.size'",
        ),
        (
            {"with": [{"contentType": "notes", "select": ["txt"]}]},
            "/with/0/select/0",
            "PATH_UNKNOWN",
            "'data.text'",
        ),
        ({"atValidTime": 1750000000}, "/atValidTime", "TIME_UNIT", "1970"),
    ],
)
async def test_what_gives_nothing_says_why(api, query, at, code, says):
    [warning] = (await ask(api, **query))["warnings"]
    assert (warning["path"], warning["code"]) == (at, code)
    assert says in warning["message"]


@pytest.mark.parametrize(
    ("find", "query"),
    [
        ("things", {"where": {"zip": {"$eq": "99999"}}}),
        ("things", {"where": {"empty": {"$eq": "x"}}, "sort": [{"path": "empty"}]}),
        ("things", {"where": {"$or": [{"typo": {"$eq": 1}}, {"n": {"$eq": 1}}]}}),
        ("Any", {"where": {"size": {"$gt": 100}}}),
    ],
)
async def test_a_right_question_gets_no_warning(api, find, query):
    assert (await ask(api, find, **query))["warnings"] == []


@pytest.mark.parametrize(
    ("query", "at", "says"),
    [
        ({"where": {"day": {"$gte": "1/2/2025"}}}, "/where/day/$gte", "year-month-day"),
        ({"where": {"$.dta": {"$exists": True}}}, "/where/$.dta", "'data'"),
        ({"where": {"$._metadata": {"$exists": True}}}, "/where/$._metadata", "private"),
        ({"where": {"n": {"$gt": 1, "$ignoreCase": True}}}, "/where/n/$ignoreCase", "beside"),
        ({"where": {"n": {"$size": {"$eq": "2"}}}}, "/where/n/$size/$eq", "number"),
        ({"where": {"n": {"$any": "x"}}}, "/where/n/$any", "element"),
        ({"where": {"n": {"$any": {"$has": {}}}}}, "/where/n/$any/$has", "cannot stand"),
        ({"where": {"$has": {"contentType": "note"}}}, "/where/$has/contentType", "'notes'"),
        ({"where": {"$related": {"type": "NONE"}}}, "/where/$related/type", "NONE"),
        ({"where": {"$related": {"field": "n"}}}, "/where/$related/field", "refersTo"),
        ({"where": {"$related": {"field": TEAM}}}, "/where/$related/field", "refers to teams"),
        (
            {
                "where": {
                    "$related": {"type": "A", "where": {"$related": {"type": "A", "where": {"$related": {}}}}}
                }
            },
            "/where/$related/where/$related/where/$related",
            "2 levels",
        ),
        ({"groupBy": [{"path": "when", "by": "decade"}]}, "/groupBy/0/by", "quarter"),
        (
            {"groupBy": [{"path": "when", "by": "day", "timeZone": "Oslo"}]},
            "/groupBy/0/timeZone",
            "Europe/Oslo",
        ),
        ({"groupBy": [{"path": "n", "width": 0}]}, "/groupBy/0/width", "greater"),
        ({"groupBy": ["n"], "sort": [{"path": "zip"}]}, "/sort/0/path", "groupBy"),
        ({"groupBy": ["n"], "sort": [{"measure": "cnt"}]}, "/sort/0/measure", "'count'"),
        ({"groupBy": ["n"], "unwind": ["lines.a", "lines"]}, "/unwind/1", "before"),
        ({"measures": {"m": {"op": "sum"}}}, "/measures/m/path", "needs"),
        ({"measures": {"m": {"op": "distinct", "path": "_metadata.private"}}}, "/measures/m/path", "private"),
        ({"unwind": ["lines"]}, "/unwind", "$any"),
        ({"with": [{"contentType": "nope"}]}, "/with/0/contentType", "nope"),
    ],
)
async def test_a_wrong_question_is_refused_at_its_pointer(api, query, at, says):
    error = await api.refused("POST", "/v1/query", {"find": "things", **query})
    assert (error["code"], error["issues"][0]["path"]) == ("QUERY_INVALID", at)
    assert says in error["message"]


async def test_paths_lists_what_live_records_hold_and_nothing_private(api):
    reply = await api.get("/api/data/paths", objectType="things")
    items = {each.pop("path"): each for each in reply["items"]}
    assert reply["sampled"] == 4
    assert items["data.n"] == {
        "types": ["number", "string"],
        "share": 0.75,
        "declared": False,
        "examples": [1, 5, "5"],
    }
    assert items["data.lines[].sku"] == {
        "types": ["string"],
        "share": 0.25,
        "declared": False,
        "examples": ["x", "y"],
    }
    assert items["data.empty"] == {"types": [], "share": 0, "declared": True, "examples": []}
    notes = str(await api.acting("author").get("/api/data/paths", objectType="things", contentType="notes"))
    assert "data.kind" in notes and "secret" not in notes and "mine" not in notes


async def test_an_array_of_times_contains_one_in_any_spelling_and_a_field_in_an_array_is_not_followed(api):
    fields = [field("ats", "datetime[]"), field("days", "date[]")]
    fields.append(field("lines.team") | {"refersTo": {"objectType": "teams"}})
    await api.ensure(pack(object_type("trips", fields=fields), agent="travel"))
    trip = {"ats": ["2025-03-01T02:00:00+02:00", "soon"], "days": ["2025-03-01T10:00:00Z"]}
    await store(api, "trips/snapshots", a=trip | {"lines": [{"team": "red"}]}, b={"ats": [], "days": []})
    for path, held in [("ats", "2025-03-01T00:00:00Z"), ("ats", "soon"), ("days", "2025-03-01")]:
        assert await found(api, "trips", where={path: {"$contains": held}}) == ["a"]
    [warning] = (await ask(api, "trips", expand=[{"field": "lines.team"}]))["warnings"]
    assert (warning["path"], warning["code"]) == ("/expand/0/field", "PATH_UNKNOWN")
