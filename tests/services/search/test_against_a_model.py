"""Random filters, sorts, groups and pages over mixed types, compared with a plain evaluator."""

import random
from functools import partial

import pytest

from memorix_data.storage.queries import past
from tests.service import content_type, object_type, pack, record
from tests.services.search import model
from tests.services.search.asking import abstract, copying, field, pages_of

SCALARS = [
    *(0, 1, 1.0, -2.5, 7, 7, 2**53 + 1, float(2**53), 2**63 - 1, True, False, None),
    *("", "7", "a", "ab", "b", "$data.x", "a\0b", ".*", "é", "\ud7ff", "\uffff", "😀", "\U0010ffff"),
    *("z" * 300, "z" * 300 + "a", "z" * 300 + "b" * 300),
]
CONTAINERS = [
    *([], [7], [1, 9], [[7]], [None], ["a", True], [{"k": 7}], [{"k": 1, "j": 2}]),
    *({}, {"k": 7}, {"k": 1, "j": 2}, {"j": 2, "k": 1.0}, {"k": [7]}, {"k": None}, {"0": 7}, {"$gt": 0}),
    {"$ref": "a", "$id": "b"},
]
TIMES = [
    *(
        "2025-03-01T01:00:00+02:00",
        "2025-02-28T23:00:00Z",
        "2025-02-28T23:30:00Z",
        "2025-02-28T23:00:00.000001Z",
    ),
    *("2025-03-01 00:00:00", "2025-02-27T10:00:00.000-0800", "2025-03-02T23:00+23", "2024-02-29T08:00"),
    *("2025-03-01", "2025-02-28T19:00:00-05:00", "1969-12-31T23:59:59.5Z", "9999-12-31T23:59:59-05:00"),
    *("2025-03-01T00:00:00", "2025-02-28 23:30:00", "2025-02-28T15:00:00.000-0800"),
]
NOT_TIMES = ["2025-02-30T00:00:00Z", "2023-02-29", "2025-03-01T00:00:00Z\n", "soon", 7, None, []]
PATHS = {
    "scalar": ["scalar"],  # indexed, and never an array or an object
    "boxed": ["boxed"],  # indexed, and never an array
    "mixed": ["mixed"],  # indexed
    "mixed.k": ["mixed", "k"],  # indexed, below arrays
    "free": ["free"],
    "free.0": ["free", "0"],
    "when": ["when"],
    r"a\.b": ["a.b"],
    "data.$odd.k": ["$odd", "k"],
    "data.": [""],
}
PROPERTIES = {"scalar": "unknown", "mixed": "unknown", "free": "unknown", "when": "datetime"}
OWNERS = ["direct", "mapped", "partial"]


def random_data(rng):
    choices = {"scalar": SCALARS, "boxed": [1, None, {}, {"k": 7}, {"a": 0}], "when": TIMES + NOT_TIMES}
    keys = [
        key for key in ("scalar", "boxed", "mixed", "free", "when", "a.b", "$odd", "") if rng.random() < 0.85
    ]
    return {key: rng.choice(choices.get(key, SCALARS + CONTAINERS)) for key in keys}


def random_where(rng, depth=0):
    if depth < 2 and rng.random() < 0.35:
        return {rng.choice(["$and", "$or", "$or"]): [random_where(rng, depth + 1) for _ in range(2)]}
    path = rng.choice([*PATHS, "recordId"])
    ordered = {"when": TIMES, "recordId": ["s/k/1", "s/k/2", "s/k/23", "s/k/1\0", "t"]}.get(path)
    values = [*ordered, None] if ordered else SCALARS + CONTAINERS
    operands = {
        **dict.fromkeys(["$eq", "$ne", "$contains"], rng.choice(values)),
        **dict.fromkeys(["$in", "$nin"], rng.sample(values, rng.randrange(6))),
        **{
            operator: rng.choice(ordered or [each for each in SCALARS if each is not None])
            for operator in ("$gt", "$gte", "$lt", "$lte")
        },
        "$exists": rng.random() < 0.5,
        "$prefix": rng.choice([each for each in values if isinstance(each, str)])[: rng.choice([1, 2, 5])],
    }
    return {path: dict(rng.sample(list(operands.items()), rng.choice([1, 1, 1, 2])))}


def read(owner, name, data, is_abstract, path):
    if path == "recordId":
        return f"s/k/{name}"
    if is_abstract and owner == "partial" and path == "free":
        return model.ABSENT
    return model.dig(data, PATHS[path])


@pytest.fixture(scope="module")
async def stored(module_api):
    """One abstract's members: bound directly, through a mapping, and partly to another content type."""
    fields = [field("scalar"), field("boxed"), field("mixed"), field("mixed.k"), field("when", "datetime")]
    direct = {name: f"data.{name}" for name in PROPERTIES}
    members = {
        "direct": direct,
        "mapped": {name: {"mappingId": "copy"} for name in PROPERTIES},
        "partial": {"scalar": "data.scalar", "when": "data.when"}
        | {"mixed": {"contentType": "raw", "propertyPath": "data.elsewhere"}},
    }
    routes = content_type(deletion="logical"), content_type("raw")
    await module_api.ensure(
        pack(
            *(object_type(owner, *routes, fields=fields) for owner in OWNERS),
            abstractTypes=[abstract("Any", members, **PROPERTIES)],
            mappings=[copying("copy", "Any", "mapped", **direct)],
        )
    )
    rng = random.Random(0)
    rows = {
        (owner, str(n)): random_data(rng) for owner in OWNERS for n in range(90 if owner == "direct" else 25)
    }
    items = [record(name, data, f"{owner}/snapshots") for (owner, name), data in rows.items()]
    items += [
        record(name, {"elsewhere": data["mixed"]}, "partial/raw")
        for (owner, name), data in rows.items()
        if owner == "partial" and "mixed" in data
    ]
    assert (await module_api.batch(items))["counts"]["created"] == len(items)
    for owner, name in rng.sample(sorted(rows), 10):
        await module_api.delete(record(name, route=f"{owner}/snapshots"))
        del rows[owner, name]
    return rows


def expected(stored, find, where):
    readers = {
        (owner, name): partial(read, owner, name, data, find == "Any")
        for (owner, name), data in stored.items()
        if find in ("Any", owner)
    }
    return {address: reader for address, reader in readers.items() if model.matches(where, reader)}


def addresses(pages):
    return [(each["objectType"], each["recordId"][4:]) for page in pages for each in page["records"]]


@pytest.mark.parametrize("find", ["direct", "Any"])
async def test_random_filters_match_what_the_model_matches(module_api, stored, find):
    rng, selective = random.Random(find), 0
    for _ in range(300 if find == "direct" else 120):
        where = random_where(rng)
        wanted = sorted(expected(stored, find, where))
        pages = await pages_of(module_api, find, where=where, limit=1000)
        assert addresses(pages) == wanted, where
        selective += 0 < len(wanted) < len(expected(stored, find, {}))
    assert selective > 60


@pytest.mark.parametrize("find", ["direct", "Any"])
@pytest.mark.parametrize(
    "moment", [{}, {"atValidTime": "2999-01-01T00:00:00Z"}], ids=["present", "revisions"]
)
async def test_random_sorts_page_in_the_models_order(module_api, stored, monkeypatch, find, moment):
    monkeypatch.setattr(past, "LARGEST_WINDOW", 40)
    rng = random.Random(f"{find}{moment}")
    for _ in range(14):
        where = random_where(rng) if rng.random() < 0.5 else {}
        paths = rng.sample([*PATHS, "recordId"], rng.randrange(4))
        sort = [{"path": path, "order": rng.choice(["asc", "desc"])} for path in paths]
        query = {"where": where, "sort": sort, "limit": rng.choice([7, 19, 40]), "count": True, **moment}
        wanted = model.in_order(expected(stored, find, where), sort)
        pages = await pages_of(module_api, find, **query)
        assert addresses(pages) == wanted, query
        assert {page["total"] for page in pages} == {len(wanted)}
        assert all(len(page["records"]) == query["limit"] for page in pages[:-1])


@pytest.mark.parametrize("path", ["scalar", "boxed", "mixed", "mixed.k", "when"])
@pytest.mark.parametrize("order", ["asc", "desc"])
async def test_an_indexed_sort_pages_in_the_models_order(module_api, stored, path, order):
    rng, sort = random.Random(path + order), [{"path": path, "order": order}]
    for find, limit, where in [("direct", 2, {}), ("direct", 11, random_where(rng)), ("Any", 9, {})]:
        pages = await pages_of(module_api, find, where=where, sort=sort, limit=limit)
        assert addresses(pages) == model.in_order(expected(stored, find, where), sort), (find, where)


@pytest.mark.parametrize("find", ["direct", "Any"])
async def test_random_groups_count_what_the_model_counts(module_api, stored, find):
    rng = random.Random(find)
    for _ in range(15):
        where, paths = (
            random_where(rng),
            rng.sample([each for each in PATHS if each != "when"], rng.choice([1, 2])),
        )
        keys = [
            [None if value is model.ABSENT else value for value in map(reader, paths)]
            for reader in expected(stored, find, where).values()
        ]
        pages = await pages_of(module_api, find, where=where, groupBy=paths, limit=30)
        groups = [group for page in pages for group in page["groups"]]
        counts = [group["count"] for group in groups]
        assert counts == [sum(model.equal(key, group["key"]) for key in keys) for group in groups]
        assert counts == sorted(counts, reverse=True)
        assert sum(counts) == len(keys)
