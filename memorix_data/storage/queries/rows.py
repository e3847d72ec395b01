"""A source's rows at the read's moment: in order, or counted."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import Term
from memorix_data.metadata.catalog import ContentType
from memorix_data.operators.expressions import ABSENT, NEVER, VALUE, by_type, every, let, some
from memorix_data.planning.order import Position, Rank, rank_of, signed
from memorix_data.planning.plan import Source
from memorix_data.storage.driver import Collection
from memorix_data.storage.layout import NUL, row_key, under
from memorix_data.storage.queries.filters import SCRATCH, filter_stages, value
from memorix_data.storage.queries.read import Batches, Pipeline, Read

_LIVE = {"_system.state": {"$ne": "deleted"}}
_DELETED = {"_system.state": "deleted"}
# A revision's key without its number. Grouping by `record._id` would unpack every record, at twice the cost.
_ADDRESS = {"$substrBytes": ["$_id", 0, {"$subtract": [{"$strLenBytes": "$_id"}, 12]}]}
_RANKS = {
    Rank.NUMBER: ("number",),
    Rank.STRING: ("string",),
    Rank.BOOLEAN: ("boolean",),
    Rank.CONTAINER: ("object", "array"),
}
_FIRST_WINDOW = 256
_LARGEST_WINDOW = 16_384


@dataclass(frozen=True, slots=True)
class Wanted:
    """Which of a source's rows to read, and how much of each."""

    after: Position | None = None
    limit: int | None = None
    offset: int = 0
    fields: tuple[str, ...] = ()
    """Dotted paths; none for whole rows."""


ALL = Wanted()


def collection_of(read: Read, source: Source) -> Collection:
    route = source.content_type
    return read.tenant.rows(route) if read.moment.is_present else read.tenant.revisions(route.category)


def matching(read: Read, source: Source, keys: JsonObject | None = None, order: Json = None) -> Pipeline:
    """The stages that give the rows which pass the filter, optionally within a range of keys and in order."""
    stages = [] if read.moment.is_present else _states(read, source, keys or {})
    conditions = [_DELETED if source.deleted else _LIVE, _variant(source)]
    if read.moment.is_present:
        conditions += [_row_keys(source), {"_id": keys} if keys else {}]
    stages.append({"$match": every(*conditions)})
    return [*stages, *([{"$sort": order}] if order else []), *filter_stages(source.where)]


def _variant(source: Source) -> JsonObject:
    if source.variant is None or (source.variant == "" and not source.content_type.discriminator):
        return {}
    return {"$expr": {"$eq": ["$_id", {"$concat": ["$recordId", {"$literal": NUL + source.variant}]}]}}


def _row_keys(source: Source) -> JsonObject:
    if source.record_ids is None:
        return {}
    if source.variant is not None or not source.content_type.discriminator:
        return {"_id": {"$in": [row_key(each, source.variant or "") for each in source.record_ids]}}
    return some(*({"_id": under(each)} for each in source.record_ids))


def _states(read: Read, source: Source, keys: JsonObject) -> Pipeline:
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
    return [
        {"$match": every(named or {"_id": bounds}, read.at_moment())},
        {"$sort": {"_id": -1}},
        {"$group": {"_id": _ADDRESS, "record": {"$first": "$record"}}},
        {"$replaceWith": "$record"},
        *([{"$match": {"_id": keys}}] if named and keys else []),
    ]


def delivered(ordered: Pipeline, source: Source, wanted: Wanted) -> Pipeline:
    """A pipeline of rows in order, cut to what is wanted."""
    stages: Pipeline = [] if wanted.limit is None else [{"$limit": wanted.offset + wanted.limit}]
    if wanted.offset:
        stages.append({"$skip": wanted.offset})
    unwanted = {SCRATCH: any("$set" in stage for stage in ordered), "_markdown": not source.reads_markdown}
    projection = dict.fromkeys(wanted.fields, 1) or {root: 0 for root in unwanted if unwanted[root]}
    return [*ordered, *stages, *([{"$project": projection}] if projection else [])]


def tied_after(source: Source, position: Position) -> JsonObject:
    """Matches the source's rows whose address is after the position's."""
    route = source.content_type.object_type, source.content_type.id
    address = position.address
    if route != address[:2]:
        return {} if route > address[:2] else NEVER
    return {"_id": {"$gt": row_key(address.record_id, address.variant)}}


async def in_address_order(read: Read, source: Source, wanted: Wanted = ALL) -> Batches:
    after = tied_after(source, wanted.after) if wanted.after else {}
    if after == NEVER:
        return
    async for keys in _windows(read, source, after.get("_id", {}), wanted):
        pipeline = delivered(matching(read, source, keys, {"_id": 1}), source, wanted)
        async with aclosing(read.batches(collection_of(read, source), pipeline)) as batches:
            async for batch in batches:
                yield batch
                if wanted.limit is not None:
                    wanted = replace(wanted, limit=wanted.limit - len(batch))
        if wanted.limit == 0:
            return


async def _windows(
    read: Read, source: Source, keys: JsonObject, wanted: Wanted
) -> AsyncGenerator[JsonObject, None]:
    """Growing ranges of keys, so that a page of the past does not resolve the whole collection.

    Every address that has revisions has a row, so the rows' index measures the ranges out.
    """
    size = wanted.limit or _FIRST_WINDOW
    while not read.moment.is_present and source.record_ids is None and not wanted.offset:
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
        keys, size = {"$gt": last[0]["_id"]}, min(max(4 * size, _FIRST_WINDOW), _LARGEST_WINDOW)
    yield keys


def sorted_by_keys(read: Read, source: Source, descending: Sequence[bool], wanted: Wanted) -> Batches:
    """Any order, by keeping the best rows of a scan."""
    fields = [f"{SCRATCH}.k{index}" for index in range(len(descending))]
    order: JsonObject = {}
    for field, down in zip(fields, descending, strict=True):
        order |= {f"{field}.rank": 1, f"{field}.value": -1 if down else 1}
    pipeline = [
        *matching(read, source),
        {"$set": dict(zip(fields, map(_sort_key, source.keys, descending), strict=True))},
        *([{"$match": _beyond(source, fields, descending, wanted.after)}] if wanted.after else []),
        {"$sort": order | {"_id": 1}},
    ]
    return read.batches(collection_of(read, source), delivered(pipeline, source, wanted))


def _sort_key(term: Term, descending: bool) -> JsonObject:
    """`rank` ascends. `value` orders within a rank, and is absent for the ranks whose values all tie."""
    cases = (
        (
            types,
            {
                "rank": {"$literal": signed(rank, descending)},
                "value": ABSENT if rank is Rank.CONTAINER else VALUE,
            },
        )
        for rank, types in _RANKS.items()
    )
    return let(value(term), by_type(*cases, default={"rank": {"$literal": int(Rank.NULL)}}))


def _beyond(source: Source, fields: list[str], descending: Sequence[bool], position: Position) -> JsonObject:
    later = tied_after(source, position)
    for field, down, last in reversed(list(zip(fields, descending, position.values, strict=True))):
        rank = rank_of(last)
        if rank < Rank.CONTAINER:
            past, tied = {f"{field}.value": {"$lt" if down else "$gt": last}}, {f"{field}.value": last}
            later = some(past, every(tied, later))
        place = signed(rank, down)
        later = some({f"{field}.rank": {"$gt": place}}, every({f"{field}.rank": place}, later))
    return later


async def count(read: Read, source: Source) -> int:
    return await read.count(collection_of(read, source), matching(read, source))


async def at_random(read: Read, route: ContentType, size: int) -> Batches:
    """Some live rows. Keys are drawn first, because MongoDB sorts a small collection to draw from it."""
    collection = read.tenant.rows(route)
    drawn = await read.whole(collection, [{"$sample": {"size": size}}, {"$project": {"_id": 1}}])
    pipeline = delivered(
        matching(read, Source(route), {"$in": [each["_id"] for each in drawn]}), Source(route), ALL
    )
    async with aclosing(read.batches(collection, pipeline)) as batches:
        async for batch in batches:
            yield batch
