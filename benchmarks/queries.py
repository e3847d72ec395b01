"""How the cost of a page of 100 varies with the collection's size, the page's depth and the moment read.

It calls the service in this process and encodes each reply, so no HTTP cost evens the ratios out. The cases
take turns, and each figure is a median.
"""

import statistics
import time
from collections.abc import Iterator
from itertools import islice

import orjson
import pymongo

from benchmarks.records import pack
from memorix_data.format.address import Address
from memorix_data.format.times import timestamp
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.storage.layout import database_name, revision_key, row_key

DAY = 86_400_000_000
REVISIONS = 10
PAGES = {
    "address order": {},
    "indexed filter": {"where": {"team": {"$eq": "team-3"}}},
    "indexed sort, asc": {"sort": [{"path": "score"}]},
    "indexed sort, desc": {"sort": [{"path": "score", "order": "desc"}]},
}
PACK = pack(
    ["small", "large"],
    [{"path": "data.team", "valueType": "string"}, {"path": "data.score", "valueType": "number"}],
)


def row(object_type: str, number: int, revision: int) -> dict:
    """About 1 KB. A tenth of the rows share each team, and a thousandth each score."""
    value, now = f"{number:07}", timestamp(revision * DAY)
    return {
        "_id": row_key(f"bench/n/{value}", ""),
        "format": "memorix-record/2",
        "recordId": f"bench/n/{value}",
        "revision": revision,
        "objectType": object_type,
        "contentType": "snapshots",
        "dataCategory": "entity",
        "concept": {
            "title": value,
            "identifiers": {"primary": {"issuer": "bench", "kind": "n", "value": value}},
        },
        "data": {"team": f"team-{number % 10}", "score": number * 7919 % 1000, "note": f"{revision} " * 250},
        "_system": {"state": "active", "createdAt": now, "modifiedAt": now, "writtenAt": now},
    }


def history(size: int) -> Iterator[dict]:
    """In the order in which ten landings of the whole set would write it."""
    for revision in range(1, REVISIONS + 1):
        for number in range(size):
            record = row("small", number, revision)
            key = revision_key(Address("small", "snapshots", record["recordId"], ""), revision)
            times = {"writtenAt": revision * DAY, "validFrom": revision * DAY}
            yield {"_id": key, "action": "update", "caller": "bench", **times, "record": record}


def load(database: pymongo.database.Database, size: int) -> None:
    """Straight into the storage format. Only the small collection has its revisions."""
    for name, documents in {
        "small-snapshots": (row("small", number, REVISIONS) for number in range(size)),
        "large-snapshots": (row("large", number, REVISIONS) for number in range(10 * size)),
        "revisions": history(size),
    }.items():
        while batch := list(islice(documents, 10_000)):
            database[name].insert_many(batch)


async def last_page(runtime: Runtime, scope: Scope, query: dict) -> dict:
    """Pages to the end, and checks on the way that each record comes once."""
    seen, cursor = [], None
    while True:
        page = await runtime.search.query(scope, query | {"cursor": cursor})
        seen += [each["recordId"] for each in page["records"]]
        if page["nextCursor"] is None:
            total = (await runtime.search.query(scope, query | {"count": True}))["total"]
            assert len(seen) == len(set(seen)) == total, query
            return query | {"cursor": cursor}
        cursor = page["nextCursor"]


async def medians(runtime: Runtime, scope: Scope, queries: list[dict], rounds: int) -> list[float]:
    """Milliseconds for each query."""
    samples: list[list[float]] = [[] for _ in queries]
    for _ in range(rounds):
        for query, taken in zip(queries, samples, strict=True):
            started = time.perf_counter()
            reply = await runtime.search.query(scope, query)
            orjson.dumps(reply)
            taken.append(1000 * (time.perf_counter() - started))
            assert len(reply["records"]) == 100, query
    return [statistics.median(each) for each in samples]


async def report(runtime: Runtime, scope: Scope, size: int = 50_000, rounds: int = 200) -> None:
    await runtime.installer.ensure(scope, PACK)
    load(runtime.client.delegate[database_name(scope.org, "entity")], size)
    large = f"{10 * size:,}"
    print(f"| Page of 100, ms | First of {size:,} | First of {large} | Ratio | Last of {large} | Ratio |")
    print("|---|---|---|---|---|---|")
    for name, clauses in PAGES.items():
        queries = [{"find": "small", **clauses}, {"find": "large", **clauses}]
        queries.append(await last_page(runtime, scope, queries[1]))
        small, first, last = await medians(runtime, scope, queries, rounds)
        print(
            f"| {name} | {small:.2f} | {first:.2f} | {first / small:.2f} | {last:.2f} | {last / first:.2f} |"
        )
    print(f"\n| Page of 100 in address order, {REVISIONS} revisions a record, ms | Present | Past | Ratio |")
    print("|---|---|---|---|")
    for revision in (1, REVISIONS // 2, REVISIONS):
        queries = [{"find": "small"}, {"find": "small", "atValidTime": revision * DAY}]
        present, past = await medians(runtime, scope, queries, rounds)
        print(f"| As of revision {revision} | {present:.2f} | {past:.2f} | {past / present:.2f} |")
