"""Random questions over arrays, joins and measures, now and in the past, compared with a plain evaluator."""

import random
from functools import partial

import pytest

from memorix_data.services.search import joins
from memorix_data.storage.queries import past
from tests.service import content_type, object_type, pack, record
from tests.services.search import model
from tests.services.search.asking import abstract, copying, field, link, names, pages_of, relationship

TEXTS = ["a", "A", "ab", "aB", "k", "\u212a", "É", "é", "ß", "ẞ", "ss", "Σς", "σσ", ".", "a\n", "$n", ""]
NUMBERS = [0, 1, 1.0, -1, -2.5, 0.3, 0.25, 7, 10, 99.5, 2**40]
SCALARS = [*TEXTS, *NUMBERS, True, False, None]
TIMES = [
    *("2025-03-30T00:30:00Z", "2025-03-30T03:30:00+02:00", "2025-10-26T00:30:00Z", "2025-10-26T01:30:00Z"),
    *(
        "2024-12-31T23:30:00-0100",
        "2025-01-01 00:30:00",
        "2024-12-30",
        "2025-04-01",
        "2025-04-01T00:00:00.000Z",
    ),
]
NOT_TIMES = ["2025-02-30", "1/2/2025", 20250101, None, ["2025-04-01"]]
PATHS = ["v", "n", "list", "lines", "when", "day"]
PROPERTIES = dict.fromkeys(PATHS, "unknown") | {"when": "datetime", "day": "date"}
JANUARY, FEBRUARY, MARCH = (f"2025-0{month}-01T00:00:00Z" for month in (1, 2, 3))
SUBJECTS = [str(n) for n in range(40)]


def random_value(rng, depth=0):
    match rng.randrange(8 if depth < 2 else 1):
        case 6:
            return [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
        case 7:
            return {key: random_value(rng, depth + 1) for key in rng.sample("xy", rng.randrange(3))}
    return rng.choice(SCALARS)


def random_data(rng):
    def line():
        parts = {"x": rng.choice(SCALARS), "y": rng.sample(NUMBERS, rng.randrange(3))}
        return parts if rng.random() < 0.8 else random_value(rng, 1)

    data = {
        "v": random_value(rng),
        "n": rng.choice([*NUMBERS, *NUMBERS, "7", None, [1]]),
        "list": [random_value(rng, 1) for _ in range(rng.randrange(4))] if rng.random() < 0.9 else "a",
        "lines": [line() for _ in range(rng.randrange(4))] if rng.random() < 0.9 else line(),
        "when": rng.choice(TIMES * 2 + NOT_TIMES),
        "day": rng.choice(TIMES * 2 + NOT_TIMES),
        "boss": rng.choice([rng.choice(SUBJECTS), int(rng.choice(SUBJECTS)), ["s/k/1", "2", "1"], "nobody"]),
    }
    return {key: value for key, value in data.items() if rng.random() < 0.9}


def random_operators(rng, depth=0):
    order = rng.choice(["$gt", "$gte", "$lt", "$lte"])
    choices = [
        {rng.choice(["$eq", "$ne", "$contains"]): random_value(rng, 1)},
        {rng.choice(["$in", "$nin"]): rng.sample(SCALARS, rng.choice([0, 2, 8, 20]))},
        {order: rng.choice([*TEXTS, *NUMBERS, *NUMBERS, True])},
        {"$exists": rng.random() < 0.5},
        {"$prefix": rng.choice(TEXTS)[:1]},
        {rng.choice(["$eq", "$ne", "$contains", "$prefix"]): rng.choice(TEXTS), "$ignoreCase": True},
        {rng.choice(["$in", "$nin"]): rng.sample(SCALARS, 4), "$ignoreCase": True},
        {"$size": {rng.choice([order, "$eq", "$ne"]): rng.randrange(3)}},
    ]
    if depth < 2 and rng.random() < (0.6, 0.25)[depth]:
        inner = random_operators(rng, depth + 1)
        element = rng.choice([inner, inner, {rng.choice("xy"): inner}, {"$not": {"x": inner}}])
        return {rng.choice(["$any", "$any", "$all"]): element}
    return rng.choice(choices)


def random_where(rng, depth=0, hops=None):
    """`hops` is how many more levels of joins it may have."""
    chance = rng.random()
    if depth < 2 and chance < 0.2:
        return {rng.choice(["$and", "$or"]): [random_where(rng, depth + 1, hops) for _ in range(2)]}
    if depth < 2 and chance < 0.3:
        return {"$not": random_where(rng, depth + 1, hops)}
    if hops and chance < 0.8:
        inner = {"where": random_where(rng, 2, hops - 1)} if rng.random() < 0.7 else {}
        if rng.random() < 0.3:
            inner = {"where": random_where(rng, 2)} if inner else {}
            return {"$has": {"contentType": "notes", **rng.choice([{}, {"variant": "a"}]), **inner}}
        way = rng.choice(
            [
                {"type": "KNOWS", "direction": rng.choice(["out", "in", "both"])},
                {"field": "boss"},
                {"field": {"objectType": "things", "path": "boss"}},
            ]
        )
        count = rng.choice([{}, {"count": {rng.choice(["$eq", "$lt", "$gte"]): rng.randrange(3)}}])
        return {"$related": way | inner | count}
    path = rng.choice([*PATHS, "list", "lines"])
    if path in model.TIMES:
        operator = rng.choice(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in"])
        return {path: {operator: rng.sample(TIMES, 2) if operator == "$in" else rng.choice(TIMES)}}
    return {path: random_operators(rng, 0 if path in ("list", "lines") else 1)}


class World:
    """What held at one moment."""

    def __init__(self, things, notes, links):
        self.things, self.notes, self.links = things, notes, links

    def bosses(self, name):
        held = self.things[name].get("boss")
        return {str(each).removeprefix("s/k/") for each in (held if isinstance(held, list) else [held])}

    def neighbours(self, name, way):
        if "field" in way:
            inward = {each for each in self.things if name in self.bosses(each)}
            found = self.bosses(name) if way["field"] == "boss" else inward
        else:
            found = {b for a, b in self.links if a == name and way["direction"] != "in"}
            found |= {a for a, b in self.links if b == name and way["direction"] != "out"}
        return found & self.things.keys()

    def joined(self, name, key, clause):
        where = clause.get("where", {})
        if key == "$has":
            notes = (
                data
                for (of, kind), data in self.notes.items()
                if of == name and kind == clause.get("variant", kind)
            )
            return any(self.passes(name, where, data) for data in notes)
        count = sum(self.passes(each, where, self.things[each]) for each in self.neighbours(name, clause))
        return model.holds(count, clause.get("count", {"$gt": 0}))

    def passes(self, name, where, data):
        return model.matches(where, lambda path: model.dig(data, path.split(".")), partial(self.joined, name))

    def matching(self, where):
        return sorted(name for name, data in self.things.items() if self.passes(name, where, data))


@pytest.fixture(scope="module")
async def worlds(module_api):
    """By `atValidTime`. `Mapped` computes in the service what MongoDB reads of `things`."""
    fields = [field("list"), field("when", "datetime"), field("day", "date")]
    fields.append(field("boss") | {"refersTo": {"objectType": "things"}})
    routes = (
        content_type(deletion="logical"),
        content_type("notes", deletion="logical", discriminator={"path": "data.kind", "required": True}),
    )
    paths = {name: f"data.{name}" for name in PATHS}
    await module_api.ensure(
        pack(
            object_type("things", *routes, fields=fields),
            abstractTypes=[
                abstract("Direct", {"things": paths}, **PROPERTIES),
                abstract("Mapped", {"things": {name: {"mappingId": "copy"} for name in PATHS}}, **PROPERTIES),
            ],
            mappings=[copying("copy", "Mapped", "things", **paths)],
            relationshipDefinitions=[relationship("KNOWS", "Direct", "Mapped")],
        )
    )
    rng, things, notes, links, found = random.Random(8), {}, {}, set(), {}
    for observed, share in ((JANUARY, 30), (MARCH, 20)):
        fresh = {name: random_data(rng) for name in rng.sample(SUBJECTS, share)}
        noted = {
            (name, kind): random_data(rng) | {"kind": kind}
            for kind in "ab"
            for name in rng.sample(SUBJECTS, 9)
        }
        time = {"_system": {"observedAt": observed}}
        items = [record(name, data, **time) for name, data in fresh.items()]
        items += [record(name, data, "things/notes", **time) for (name, _), data in noted.items()]
        assert (await module_api.batch(items))["counts"]["failed"] == 0
        things, notes = things | fresh, notes | noted
        pairs = {tuple(rng.choices(sorted(things), k=2)) for _ in range(25)}
        await link(module_api, "KNOWS", *sorted(pairs), observedAt=observed)
        links = links | pairs
        found[observed] = World(things, notes, links)
    for name in rng.sample(sorted(things.keys() - {name for name, _ in notes}), 3):
        await module_api.delete(record(name))
        del things[name]
    return {FEBRUARY: found[JANUARY], None: found[MARCH]}


EVERY_WAY = pytest.mark.parametrize(
    ("find", "moment"), [("things", None), ("things", FEBRUARY), ("Mapped", None), ("Mapped", FEBRUARY)]
)


async def check_filters(api, world, find, moment, wheres):
    selective = 0
    for where in wheres:
        wanted = world.matching(where)
        [page] = await pages_of(api, find, where=where, atValidTime=moment, count=True, select=["recordId"])
        assert (names(page["records"]), page["total"]) == (wanted, len(wanted)), where
        selective += 0 < len(wanted) < len(world.things)
    assert selective > len(wheres) // 3


@EVERY_WAY
async def test_arrays_negation_case_and_days_match_what_the_model_matches(module_api, worlds, find, moment):
    rng = random.Random(f"{find}{moment}")
    await check_filters(module_api, worlds[moment], find, moment, [random_where(rng) for _ in range(70)])


@pytest.mark.parametrize("moment", [None, FEBRUARY])
@pytest.mark.parametrize("most", [1000, 2], ids=["at once", "batch by batch"])
async def test_joins_match_what_the_model_matches(module_api, worlds, monkeypatch, moment, most):
    monkeypatch.setattr(joins, "MOST_SUBJECTS", most)
    monkeypatch.setattr(joins, "MOST_NEIGHBOURS", most)
    rng = random.Random(f"{most}{moment}")
    await check_filters(
        module_api, worlds[moment], "things", moment, [random_where(rng, 1, 2) for _ in range(20)]
    )


def random_grouping(rng):
    unwind = rng.choice([[], [], ["list"], ["lines"], ["lines", "lines.y"], ["list", "lines"]])
    paths = ["v", "n", *unwind[-1:], *(["lines.x"] if "lines" in unwind else [])]
    zone = rng.choice(
        [{}, {"timeZone": "Europe/Oslo"}, {"timeZone": "Asia/Kolkata"}, {"timeZone": "America/Adak"}]
    )
    keys = [
        *paths,
        {"path": rng.choice(paths), "width": rng.choice([0.1, 2, 2.5, 10])},
        *(
            {"path": path, "by": rng.choice(["hour", "day", "week", "month", "quarter", "year"]), **zone}
            for path in model.TIMES
        ),
    ]
    measures = {
        "rows": {"op": "count", "where": random_where(rng, 2, 1) if not unwind else {"n": {"$gt": 0}}}
    }
    for op in ("count", "distinct", "sum", "avg", "min", "max"):
        where = {"where": {rng.choice(paths): random_operators(rng, 2)}} if rng.random() < 0.3 else {}
        measures[op] = {"op": op, "path": rng.choice([*paths, *model.TIMES]), **where}
    return {"unwind": unwind, "groupBy": rng.sample(keys, rng.randrange(3)) or None, "measures": measures}


def with_element(data, path, element):
    return {**data, path[0]: with_element(data[path[0]], path[1:], element)} if path else element


def rows_by_key(world, where, grouping):
    rows = [(name, world.things[name]) for name in world.matching(where)]
    for path in (each.split(".") for each in grouping["unwind"]):
        arrays = ((name, data, model.dig(data, path)) for name, data in rows)
        rows = [
            (name, with_element(data, path, each))
            for name, data, array in arrays
            if isinstance(array, list)
            for each in array
        ]
    groups = [] if grouping["groupBy"] else [([], [])]
    for name, data in rows:
        key = [
            model.dig(data, each.split("."))
            if isinstance(each, str)
            else model.bucket(model.dig(data, each["path"].split(".")), each)
            for each in grouping["groupBy"] or ()
        ]
        key = [None if each is model.ABSENT else each for each in key]
        if not any(model.equal(key, other) for other, _ in groups):
            groups.append((key, []))
        next(members for other, members in groups if model.equal(key, other)).append((name, data))
    return groups


@EVERY_WAY
async def test_groups_and_measures_are_the_models(module_api, worlds, monkeypatch, find, moment):
    monkeypatch.setattr(past, "LARGEST_WINDOW", 12)
    rng, world = random.Random(f"groups{find}{moment}"), worlds[moment]
    for _ in range(30):
        where, grouping = random_where(rng) if rng.random() < 0.4 else {}, random_grouping(rng)
        [page] = await pages_of(module_api, find, where=where, atValidTime=moment, **grouping)
        wanted = rows_by_key(world, where, grouping)
        assert len(page["groups"]) == len(wanted), grouping
        for key, members in wanted:
            [group] = [each for each in page["groups"] if model.equal(each["key"], key)]
            assert group["count"] == len(members), grouping
            for name, measure in grouping["measures"].items():
                path = measure.get("path")
                passing = (data for of, data in members if world.passes(of, measure.get("where", {}), data))
                values = [model.dig(data, path.split(".")) if path else 1 for data in passing]
                expected = model.measured(measure["op"], values, model.TIMES.get(path))
                given = group["measures"][name]
                is_close = (
                    name in ("sum", "avg")
                    and expected
                    and given == pytest.approx(expected, rel=1e-12, abs=1e-3)
                )
                assert is_close or model.equal(given, expected), (measure, given, expected)
