"""Times and arrays are read from their indexes, by MongoDB's own count of the documents examined."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from memorix_data.storage.writing.provision import field_index_name
from tests.service import content_type, object_type, pack
from tests.services.search.asking import ask, field, found, names, pages_of, store

DAYS = [f"{number:03}" for number in range(200)]
NO_TIMES = {"u": {}, "v": {"at": None}, "w": {"at": 7}, "x": {"at": True}, "y": {"at": {}}}


def noon(number):
    zone = timezone(timedelta(hours=(0, 14, -13)[number % 3]))
    time = datetime(2025, 1, 1, 12, tzinfo=UTC) + timedelta(days=number)
    return time.astimezone(zone).isoformat().replace("+00:00", "Z")


@pytest.fixture(scope="module")
async def api(module_api):
    fields = [field("at", "datetime"), field("tags", "array")]
    await module_api.ensure(
        pack(*(object_type(name, content_type(), fields=fields) for name in ("things", "odd")))
    )
    days = {name: {"at": noon(n), "tags": ["all", f"t{n % 40}"]} for n, name in enumerate(DAYS)}
    await store(module_api, **days, **NO_TIMES)
    return module_api


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"at": {"$gte": noon(100), "$lt": noon(105)}}, DAYS[100:105]),
        ({"at": {"$gt": noon(194)}}, DAYS[195:]),
        ({"tags": {"$any": {"$eq": "t7"}}}, DAYS[7::40]),
    ],
)
@pytest.mark.parametrize("sort", [[], [{"path": "at"}]], ids=["by address", "by time"])
async def test_a_filter_reads_about_the_rows_that_pass(api, where, wanted, sort):
    reply = await ask(api, where=where, sort=sort, trace=True)
    assert names(reply["records"]) == wanted
    assert reply["stats"]["rowsScanned"] <= 25


@pytest.mark.parametrize(("order", "days"), [("asc", DAYS), ("desc", DAYS[::-1])])
async def test_a_sort_by_time_reads_about_a_page_from_the_first_to_the_last(api, order, days):
    pages = await pages_of(api, sort=[{"path": "at", "order": order}], limit=17, trace=True)
    assert [name for page in pages for name in names(page["records"])] == [*days, *NO_TIMES]
    assert max(page["stats"]["rowsScanned"] for page in pages) <= 60


async def test_a_sort_by_time_does_not_search_its_whole_index_where_the_filter_has_one(api):
    reply = await ask(api, where={"tags": {"$any": {"$eq": "t7"}}}, sort=[{"path": "at"}], trace=True)
    assert reply["stats"]["indexes"] == [field_index_name(("data", "tags"))]


async def test_texts_and_arrays_that_are_no_times_come_last(api):
    await store(api, "odd/snapshots", a={"at": "2025-01-02T25:00:00Z"}, b={"at": noon(3)}, c={"at": noon(0)})
    query = {"sort": [{"path": "at"}], "limit": 1}
    assert await found(api, "odd", **query) == list("cba")
    assert await found(api, "odd", **query, where={"recordId": {"$ne": "s/k/b"}}) == list("ca")
    await store(api, "odd/snapshots", d={"at": [noon(1)]})
    assert await found(api, "odd", **query) == list("cbad")
