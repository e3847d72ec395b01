"""Rows as they stood at a past moment, resolved a window of keys at a time so that only large ones spill."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator

from memorix_data.format.values import Json, JsonObject
from memorix_data.operators.expressions import every, some
from memorix_data.planning.plan import FIRST_VALID, Source
from memorix_data.storage.layout import under
from memorix_data.storage.queries.read import Batches, Pipeline, Read

FIRST_WINDOW = 256
LARGEST_WINDOW = 8192
_AT_ONCE = 4
# A revision's key without its number. Grouping by `record._id` would unpack every record, at twice the cost.
_ADDRESS = {"$substrBytes": ["$_id", 0, {"$subtract": [{"$strLenBytes": "$_id"}, 12]}]}


def states(read: Read, source: Source, keys: JsonObject) -> Pipeline:
    """Each row as it stood: its highest revision that was written and valid by the moment."""
    route = source.content_type.object_type, source.content_type.id
    bounds = under(*route)
    prefix = bounds["$gte"]
    # A row's revisions have its key and then NUL, so they all lie below its key and then \1.
    if "$gt" in keys:
        bounds["$gte"] = f"{prefix}{keys['$gt']}\1"
    if "$lte" in keys:
        bounds["$lt"] = f"{prefix}{keys['$lte']}\1"
    named = {} if source.record_ids is None else some(*({"_id": under(*route, n)} for n in source.record_ids))
    group: JsonObject = {"_id": _ADDRESS, "record": {"$last": "$record"}}
    row: Json = "$record"
    if source.reads_first_valid:
        group["since"] = {"$min": "$validFrom"}
        row = {"$mergeObjects": [row, {FIRST_VALID.path[0]: "$since"}]}
    return [
        {"$match": every(named or {"_id": bounds}, read.at_moment())},
        {"$sort": {"_id": 1}},
        {"$group": group},
        {"$replaceWith": row},
        *([{"$match": {"_id": keys}}] if named and keys else []),
    ]


async def windows(
    read: Read, source: Source, keys: JsonObject, first: int | None
) -> AsyncGenerator[JsonObject, None]:
    """Ranges that make up `keys`, growing from `first` rows, or all of the largest size.

    Every address that has revisions has a row, so the rows' index measures the ranges out.
    """
    size = min(first or LARGEST_WINDOW, LARGEST_WINDOW)
    while source.record_ids is None:
        measure: Pipeline = [
            {"$match": {"_id": keys or {"$gte": ""}}},
            {"$sort": {"_id": 1}},
            {"$project": {"_id": 1}},
            {"$limit": size},
            {"$skip": size - 1},
        ]
        last = await read.whole(read.tenant.rows(source.content_type), measure)
        if not last:
            break
        yield keys | {"$lte": last[0]["_id"]}
        keys, size = {"$gt": last[0]["_id"]}, min(max(4 * size, FIRST_WINDOW), LARGEST_WINDOW)
    yield keys


async def overlapped(runs: AsyncGenerator[Batches, None], alone: int = 0) -> Batches:
    """The runs' batches, in order. After the first `alone`, several start at once, as each gets one core."""
    started: deque[tuple[asyncio.Future[list[JsonObject] | None], Batches]] = deque()
    try:
        while True:
            while len(started) < (1 if alone > 0 else _AT_ONCE) and (run := await anext(runs, None)):
                started.append((asyncio.ensure_future(anext(run, None)), run))
            if not started:
                return
            first, rest = started[0]
            if batch := await first:
                yield batch
            async for batch in rest:
                yield batch
            started.popleft()
            alone -= 1
    finally:
        for first, _ in started:
            first.cancel()
        await asyncio.gather(*(first for first, _ in started), return_exceptions=True)
        for each in (runs, *(rest for _, rest in started)):
            await each.aclose()
