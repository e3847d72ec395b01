"""`groupBy` and `measures`: the groups of a plan's sources, added up."""

import asyncio
from collections.abc import AsyncGenerator, Hashable, Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from memorix_data.errors import Issue, pointer
from memorix_data.format.paths import field_at
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.grammar.evaluation import matcher, value_of
from memorix_data.grammar.grouping import COUNT, Grouping
from memorix_data.grammar.predicates import Term
from memorix_data.operators.buckets import TimeBucket
from memorix_data.operators.casts import cast_to
from memorix_data.operators.measures import TALLIES, Distinct, Sum, Tally, sameness
from memorix_data.planning.order import value_key
from memorix_data.planning.plan import Aggregation, Source, element_root, time_cast
from memorix_data.services.search.pages import PAGE_BYTES, size_of
from memorix_data.services.search.reading import Reading
from memorix_data.storage.failures import too_expensive
from memorix_data.storage.queries.groups import Part, parts

MOST_GROUPS = 100_000
MOST_DISTINCT = 1_000_000


@dataclass(slots=True)
class _Group:
    key: list[Json]
    ordered: list[Json]
    """The key as it sorts: a time as its instant."""
    tallies: list[Tally]
    count: int = 0


@dataclass(slots=True)
class Groups:
    grouping: Grouping
    _found: dict[Hashable, _Group] = field(default_factory=dict)
    _size: int = 0
    _distinct: int = 0

    async def gather(self, reading: Reading, sources: Iterable[Source]) -> "Groups":
        if not self.grouping.keys:
            self._group((), [], [])
        for planned in sources:
            source = await reading.prepared(planned)
            assert source.aggregation is not None
            if source.filters_in_process or source.has_computed_keys or source.joins:
                batches = _in_process(reading, source, source.aggregation)
            else:
                batches = parts(reading.read, source, source.aggregation)
            async with aclosing(batches):
                async for batch in batches:
                    await asyncio.to_thread(self._add, source.aggregation, batch, reading)
        return self

    def _group(self, same: Hashable, key: list[Json], ordered: list[Json]) -> _Group:
        if same not in self._found:
            tallies = [TALLIES[each.op]() for each in self.grouping.measures.values()]
            self._found[same] = _Group(key, ordered, tallies)
            self._size += size_of(key) + 20 + sum(len(name) + 24 for name in self.grouping.measures)
            if len(self._found) > MOST_GROUPS or self._size > PAGE_BYTES:
                raise too_expensive(f"limit of {MOST_GROUPS:,} groups, or of 32 MiB of them")
        return self._found[same]

    def _add(self, aggregation: Aggregation, batch: Iterable[Part], reading: Reading) -> None:
        casts = [
            "datetime" if isinstance(bucket, TimeBucket) else time_cast(term)
            for term, bucket in aggregation.keys
        ]
        measured = [time_cast(each.term) for each in aggregation.measures]
        for part in batch:
            reading.read.milliseconds_left()
            key = [
                bucket.start(value) if bucket and value is not None else value
                for value, (_, bucket) in zip(part.key, aggregation.keys, strict=True)
            ]
            group = self._group(tuple(map(sameness, casts, key)), key, list(map(cast_to, casts, key)))
            group.count += part.rows
            group.key = min(group.key, key, key=orjson.dumps)
            for tally, gathered, cast in zip(group.tallies, part.gathered, measured, strict=True):
                if gathered is not None:
                    before = tally.seen
                    tally.add(gathered, cast)
                    self._distinct += tally.seen - before if isinstance(tally, Distinct) else 0
            if self._distinct > MOST_DISTINCT:
                raise too_expensive(f"limit of {MOST_DISTINCT:,} distinct values")

    def in_order(self) -> list[JsonObject]:
        """As the query sorts them, then the largest first, then by key."""
        return [self._shown(group) for group in sorted(self._found.values(), key=self._place)]

    def _shown(self, group: _Group) -> JsonObject:
        shown = {"key": group.key, "count": group.count}
        results = (each.result for each in group.tallies)
        return (
            shown | {"measures": dict(zip(self.grouping.measures, results, strict=True))}
            if group.tallies
            else shown
        )

    def _place(self, group: _Group) -> tuple[Any, ...]:
        values: dict[str | int, Json] = {COUNT: group.count}
        if self.grouping.order:
            values |= enumerate(None if each is MISSING else each for each in group.ordered)
            values |= zip(self.grouping.measures, (each.ordered for each in group.tallies), strict=True)
        return (
            *(value_key(values[each.by], each.descending) for each in self.grouping.order),
            -group.count,
            *map(value_key, group.key),
            orjson.dumps(group.key, option=orjson.OPT_SORT_KEYS),
        )

    def _by_measure(self) -> Iterator[tuple[str, list[Tally]]]:
        for index, name in enumerate(self.grouping.measures):
            yield pointer("measures", name), [group.tallies[index] for group in self._found.values()]

    @property
    def total(self) -> int:
        return sum(group.count for group in self._found.values())

    def fruitless(self) -> Iterator[str]:
        """The pointers of the keys and measures that gave no value at all."""
        for index in range(len(self.grouping.keys)):
            if all(group.key[index] is None for group in self._found.values()):
                yield pointer("groupBy", index)
        yield from (at for at, tallies in self._by_measure() if not any(each.seen for each in tallies))

    def warnings(self) -> Iterator[Issue]:
        for at, tallies in self._by_measure():
            if skipped := sum(each.skipped for each in tallies):
                what = (
                    "1 value is not a number, and was"
                    if skipped == 1
                    else f"{skipped:,} values are not numbers, and were"
                )
                yield Issue(f"{at}/path", "TYPE_MISMATCH", f"{what} left out")
            if any(isinstance(each, Sum) and each.seen and each.result is None for each in tallies):
                yield Issue(at, "NUMBER_OVERFLOW", "a sum passes the largest number, and is given as null")


async def _in_process(
    reading: Reading, source: Source, aggregation: Aggregation
) -> AsyncGenerator[Iterable[Part], None]:
    """Each row as a part of its own. They are made as they are added, since unwinding multiplies them."""
    async with aclosing(reading.scan(source)) as batches:
        async for rows in batches:
            record_ids = [row["recordId"] for row in rows]
            measures = [
                replace(each, where=await reading.joins.decided(each.where, record_ids))
                for each in aggregation.measures
            ]
            yield _parts(replace(aggregation, measures=tuple(measures)), rows)


def _parts(aggregation: Aggregation, rows: Iterable[JsonObject]) -> Iterator[Part]:
    measures = [(each.term, matcher(each.where), TALLIES[each.op]()) for each in aggregation.measures]
    for index, path in enumerate(aggregation.unwind):
        rows = _unwound(rows, path, element_root(index))
    for row in rows:
        key = (
            bucket.read(value_of(term, row)) if bucket else _shown(term, row)
            for term, bucket in aggregation.keys
        )
        values = (
            (_shown(term, row) if passes(row) else None, term, tally) for term, passes, tally in measures
        )
        yield Part(
            [None if each is MISSING else each for each in key],
            1,
            [
                None if value is None else tally.gathered(value, time_cast(term))
                for value, term, tally in values
            ],
        )


def _shown(term: Term, row: JsonObject) -> Json:
    value = value_of(Term(term.path) if time_cast(term) else term, row)
    return None if value is MISSING else value


def _unwound(rows: Iterable[JsonObject], path: tuple[str, ...], root: str) -> Iterator[JsonObject]:
    for row in rows:
        if isinstance(array := field_at(row, path), list):
            yield from (row | {root: element} for element in array)
