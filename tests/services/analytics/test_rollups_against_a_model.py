"""Every part of a rollup, against plain Python over a seeded history."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.service import address, content_type, object_type, pack, record

START = datetime(2025, 1, 1, tzinfo=UTC)
STATES = ["open", "shut", "held"]
VALUES = {
    "team": ["a", "b", "$c.d", 7, True, None],
    "state": [*STATES, "odd", None],
    "cost": [0, 1, 2, 2.5, 40, -3, None],
    "tags": [[], ["x"], ["x", "y", "x"], ["z", 1], "x"],
    "seen": ["2025-01-20", "2025-02-10T23:00:00-02:00", "2025-02-27T00:00:00Z", "never"],
    "parent": ["s/k/1", "1", "2", 3, ["s/k/2", "2", "4"], "nobody"],
}
OPEN = {"property": "state", "equals": "open"}
PARTS = {
    "where": [{"cost": {"$ne": 0}}, {"property": "skip", "exists": False}],
    "measures": [
        {"key": "all", "windows": ["7d", "30d"]},
        {"key": "seen", "windows": ["30d"], "timeProperty": "seen"},
        {"key": "spent", "op": "sum", "property": "cost", "where": OPEN, "windows": ["30d"]},
        {"key": "top", "op": "max", "property": "cost", "where": {"property": "state", "in": STATES}},
    ],
    "groups": [
        {
            "key": "state",
            "property": "state",
            "buckets": STATES,
            "split": {"key": "both", "property": "team", "buckets": ["a", 7], "missing": "unknown"},
        },
        {"key": "costs", "property": "cost"},
    ],
    "splits": [{"key": "rest", "property": "state", "buckets": ["open"], "missing": "none"}],
    "unwinds": [{"key": "tags", "property": "tags", "limit": 2}],
    "ratios": [{"key": "share", "numerator": "state.open", "denominator": "state.shut"}],
    "derived": [{"key": "net", "op": "difference", "of": ["all", "share", "all_7d"]}],
    "leaders": [
        {"key": "cheap", "limit": 3, "sort": {"property": "cost", "order": "asc"}},
        {
            "key": "named",
            "limit": 2,
            "countOf": {"abstractType": "things", "property": "parent", "where": OPEN},
        },
    ],
    "coverage": [{"key": "costed", "property": "cost"}, {"key": "noted", "contentType": "notes"}],
    "deltas": [{"key": "gain", "of": "spent", "over": "10d"}],
    "transitions": [{"key": "moves", "property": "state", "over": "20d"}],
    "trends": [{"key": "nets", "of": "net", "every": "week", "points": 3}],
}
SEEN_ON = {"2025-01-20": 19, "2025-02-10T23:00:00-02:00": 41.04, "2025-02-27T00:00:00Z": 57}
NOTED = {"s/k/1", "s/k/5", "s/k/12"}


def stamp(day):
    return (START + timedelta(days=day)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def mapped_abstract():
    """Its properties are computed in the service, where the object type's are read by MongoDB."""
    route = {"objectType": "things", "contentType": "snapshots"}
    abstract = {
        "id": "Thing",
        "name": "Thing",
        "meaning": "A thing",
        "category": "entity",
        "members": [route],
    }
    abstract["properties"] = [{"id": name, "valueType": "unknown"} for name in VALUES]
    mapping = {"id": "as-thing", "purpose": "abstract", "abstractType": "Thing", **route}
    mapping["map"] = {name: {"op": "path", "path": f"data.{name}"} for name in VALUES}
    return {"abstractTypes": [abstract], "mappings": [mapping]}


@pytest.fixture(scope="module")
async def history(module_api):
    """Each record's revisions as (day, data), not all in the order of their days. A delete has no data."""
    rollups = [
        {"id": f"{find}{suffix}", "abstractType": find, **PARTS, **scope}
        for find in ("things", "Thing")
        for suffix, scope in (("", {}), ("-by-team", {"scope": {"property": "team"}}))
    ]
    things = object_type("things", content_type(deletion="logical"), content_type("notes"))
    assert (await module_api.ensure(pack(things, analytics=rollups, **mapped_abstract())))["warnings"] == []
    draw, revisions, items = random.Random(9), {}, []
    for name in range(60):
        days = draw.sample(range(70), draw.randint(1, 4))
        for turn, day in enumerate(days if name % 4 == 0 else sorted(days)):
            data = {key: draw.choice(values) for key, values in VALUES.items() if draw.random() < 0.9}
            data |= {"turn": turn} | ({"skip": None} if draw.random() < 0.1 else {})
            items.append(record(name, data, _system={"observedAt": stamp(day)}))
            revisions.setdefault(f"s/k/{name}", []).append((day, data))
        if name % 9 == 8:
            items.append({"op": "delete", **address(record(name)), "observedAt": stamp(max(days) + 1)})
            revisions[f"s/k/{name}"].append((max(days) + 1, None))
    items += [record(each[4:], route="things/notes", _system={"observedAt": stamp(0)}) for each in NOTED]
    assert (await module_api.batch(items))["counts"]["failed"] == 0
    return revisions


def live(history, day):
    states = {name: [data for since, data in each if since <= day] for name, each in sorted(history.items())}
    return {name: each[-1] for name, each in states.items() if each and each[-1] is not None}


def chosen(history, day, scope):
    return {
        name: data
        for name, data in live(history, day).items()
        if data.get("cost") != 0 and "skip" not in data and scope in (None, data.get("team"))
    }


def figures(history, day, scope):
    rows = chosen(history, day, scope)
    age = {name: day - min(since for since, _ in history[name]) for name in rows}
    states = Counter(each.get("state") for each in rows.values())
    spending = {name: each.get("cost") or 0 for name, each in rows.items() if each.get("state") == "open"}
    share = states["open"] / states["shut"] if states["shut"] else None
    recent = sum(each < 7 for each in age.values())
    return {
        "all": len(rows),
        "all_7d": recent,
        "all_30d": sum(each < 30 for each in age.values()),
        "spent": sum(spending.values()),
        "spent_30d": sum(cost for name, cost in spending.items() if age[name] < 30),
        "state": {each: states[each] for each in STATES},
        "rest": {"open": states["open"], "none": len(rows) - states["open"]},
        "share": share,
        "net": None if share is None else len(rows) - (share + recent),
    }


def leading(ranked, limit):
    return [
        {"objectType": "things", "recordId": name, "title": name[4:], "value": value}
        for name, value in ranked[:limit]
    ]


def names(data):
    parent = data.get("parent")
    return set(map(str, parent if isinstance(parent, list) else [parent]))


def expected(history, day, scope):
    rows, now, before = chosen(history, day, scope), figures(history, day, scope), live(history, day - 20)
    costs = {name: each["cost"] for name, each in rows.items() if each.get("cost") is not None}
    tags = Counter(
        str(tag) for each in rows.values() if isinstance(each.get("tags"), list) for tag in each["tags"]
    )
    both = {state: {"a": 0, "7": 0, "unknown": 0} for state in STATES}
    for each in rows.values():
        if each.get("state") in STATES:
            both[each["state"]][{"a": "a", 7: "7"}.get(each.get("team"), "unknown")] += 1
    opened = [names(each) for each in live(history, day).values() if each.get("state") == "open"]
    named = [(name, sum(bool({name, name[4:]} & each) for each in opened)) for name in rows]
    moves = Counter(
        (before[name].get("state"), rows[name].get("state")) for name in rows.keys() & before.keys()
    )
    return now | {
        "seen": len(rows),
        "seen_30d": sum(day - 30 < SEEN_ON.get(each.get("seen"), -99) <= day for each in rows.values()),
        "top": max((cost for name, cost in costs.items() if rows[name].get("state") in STATES), default=None),
        "both": both,
        "costs": dict(Counter(str(costs.get(name, "none")) for name in rows)),
        "tags": dict(sorted(tags.items(), key=lambda each: (-each[1], each[0]))[:2]),
        "cheap": leading(sorted(costs.items(), key=lambda each: each[1]), 3),
        "named": leading(sorted(named, key=lambda each: -each[1]), 2),
        "costed": len(costs) / len(rows) if rows else None,
        "noted": len(NOTED & rows.keys()) / len(rows) if rows else None,
        "gain": now["spent"] - figures(history, day - 10, scope)["spent"],
        "moves": {pair: count for pair, count in moves.items() if pair[0] != pair[1]},
        "nets": [
            {"at": stamp(day - back), "value": figures(history, day - back, scope)["net"]}
            for back in (14, 7, 0)
        ],
    }


@pytest.mark.parametrize("day", [-1, 33, 66])
@pytest.mark.parametrize("name", ["things", "Thing", "things-by-team", "Thing-by-team"])
async def test_every_part_agrees_with_plain_python(module_api, history, name, day):
    items = await module_api.pages(f"/api/data/analytics/{name}", atValidTime=stamp(day), limit=4)
    teams = [each for each in (7, "$c.d", "a", "b", True) if chosen(history, day, each)]
    assert [each["scope"] for each in items] == (teams if name.endswith("team") else [None])
    for item in items:
        moves = {(each["from"], each["to"]): each["count"] for each in item["values"]["moves"]}
        assert list(moves.values()) == sorted(moves.values(), reverse=True)
        assert item["values"] | {"moves": moves} == expected(history, day, item["scope"])
