"""A source's rows at the read's moment: in order, or counted."""

from collections.abc import Callable, Sequence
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
from memorix_data.storage.queries import past
from memorix_data.storage.queries.filters import SCRATCH, filter_stages, value
from memorix_data.storage.queries.read import Batches, Pipeline, Read

_LIVE = {"_system.state": {"$ne": "deleted"}}
_DELETED = {"_system.state": "deleted"}
_RANKS = {
    Rank.NUMBER: ("number",),
    Rank.STRING: ("string",),
    Rank.BOOLEAN: ("boolean",),
    Rank.CONTAINER: ("object", "array"),
}
_GROWING_WINDOWS = 4
"""A page in address order mostly ends within these, so none is read ahead of need."""


@dataclass(frozen=True, slots=True)
class Wanted:
    """Which of a source's rows to read, and how much of each."""

    after: Position | None = None
    limit: int | None = None
    offset: int = 0
    """Only at the present."""
    fields: tuple[str, ...] = ()
    """Dotted paths; none for whole rows."""


ALL = Wanted()


def collection_of(read: Read, source: Source) -> Collection:
    route = source.content_type
    return read.tenant.rows(route) if read.moment.is_present else read.tenant.revisions(route.category)


def matching(read: Read, source: Source, keys: JsonObject | None = None, order: Json = None) -> Pipeline:
    """The stages that give the rows which pass the filter, optionally within a range of keys and in order."""
    stages = [] if read.moment.is_present else past.states(read, source, keys or {})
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


def by_windows(read: Read, source: Source, stages: Pipeline) -> Batches:
    """What `stages` make of the rows that pass the filter: of all at once, or in the past of each window."""
    return _windowed(read, source, lambda keys: [*matching(read, source, keys), *stages], {})


def _windowed(
    read: Read,
    source: Source,
    pipeline: Callable[[JsonObject], Pipeline],
    keys: JsonObject,
    first: int | None = None,
) -> Batches:
    collection = collection_of(read, source)
    if read.moment.is_present:
        return read.batches(collection, pipeline(keys))
    runs = (
        read.batches(collection, pipeline(each)) async for each in past.windows(read, source, keys, first)
    )
    return past.overlapped(runs, _GROWING_WINDOWS if first else 0)


async def in_address_order(read: Read, source: Source, wanted: Wanted = ALL) -> Batches:
    after = tied_after(source, wanted.after) if wanted.after else {}
    if after == NEVER:
        return
    left = wanted.limit

    def pipeline(keys: JsonObject) -> Pipeline:
        return delivered(matching(read, source, keys, {"_id": 1}), source, replace(wanted, limit=left))

    found = _windowed(read, source, pipeline, after.get("_id", {}), left or past.FIRST_WINDOW)
    async with aclosing(found) as batches:
        async for batch in batches:
            yield batch[:left]
            if left is not None and (left := left - len(batch)) <= 0:
                return


def sorted_by_keys(read: Read, source: Source, descending: Sequence[bool], wanted: Wanted) -> Batches:
    """Any order, by keeping the best rows of a scan. In the past, each window gives its own best in turn."""
    return by_windows(read, source, delivered(sorting(source, descending, wanted.after), source, wanted))


def sorting(source: Source, descending: Sequence[bool], after: Position | None) -> Pipeline:
    fields = [f"{SCRATCH}.k{index}" for index in range(len(descending))]
    order: JsonObject = {}
    for field, down in zip(fields, descending, strict=True):
        order |= {f"{field}.rank": 1, f"{field}.value": -1 if down else 1}
    return [
        {"$set": dict(zip(fields, map(_sort_key, source.keys, descending), strict=True))},
        *([{"$match": _beyond(source, fields, descending, after)}] if after else []),
        {"$sort": order | {"_id": 1}},
    ]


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


async def count(read: Read, source: Source, *stages: JsonObject) -> int:
    counts = by_windows(read, source, [*stages, {"$count": "count"}])
    return sum([each["count"] async for batch in counts for each in batch])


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
