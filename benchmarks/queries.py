"""How the cost of a page of 100 varies with the collection's size, the page's depth and the moment read.

Run it as `python -m benchmarks.queries`. It calls the service in this process and encodes each reply, so no
HTTP cost evens the ratios out. The cases take turns, and each figure is a median.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import orjson
import pymongo

from memorix_data.format.address import Address
from memorix_data.format.times import timestamp
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.settings import Settings
from memorix_data.storage.embedded import embedded_mongodb
from memorix_data.storage.layout import database_name, database_names, revision_key, row_key

DAY = 86_400_000_000
REVISIONS = 10
PAGES = {
    "address order": {},
    "indexed filter": {"where": {"team": {"$eq": "team-3"}}},
    "indexed sort, asc": {"sort": [{"path": "score"}]},
    "indexed sort, desc": {"sort": [{"path": "score", "order": "desc"}]},
}
PACK = {
    "format": "memorix-metadata/1",
    "agentId": "bench",
    "agents": [{"id": "bench", "name": "Benchmark"}],
    "objectTypes": [
        {
            "id": name,
            "name": name,
            "dataCategory": "entity",
            "contentTypes": [{"id": "snapshots", "profile": {"allowSnapshotBuckets": False}}],
            "fields": [
                {"path": "data.team", "valueType": "string"},
                {"path": "data.score", "valueType": "number"},
            ],
        }
        for name in ("small", "large")
    ],
}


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


async def report(runtime: Runtime, scope: Scope, size: int, rounds: int) -> None:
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


async def run(url: str, size: int, rounds: int) -> None:
    scope = Scope(f"bench-{uuid.uuid4().hex[:8]}")
    with pymongo.MongoClient(url) as mongo:
        try:
            async with Runtime.open(Settings(mongo_url=url)) as runtime:
                await runtime.installer.ensure(scope, PACK)
                load(mongo[database_name(scope.org, "entity")], size)
                await report(runtime, scope, size, rounds)
        finally:
            for name in database_names(scope.org):
                mongo.drop_database(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mongo-url", help="a replica set to use in place of an embedded MongoDB")
    parser.add_argument("--thousands", type=int, default=50, help="records in the small collection")
    parser.add_argument("--rounds", type=int, default=200)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = arguments.mongo_url
        if url is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="memorix-bench-"))
            url = stack.enter_context(embedded_mongodb(Path(folder), Settings().mongod))
        asyncio.run(run(url, 1000 * arguments.thousands, arguments.rounds))


if __name__ == "__main__":
    main()
