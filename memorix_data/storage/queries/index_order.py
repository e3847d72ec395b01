"""Sorting by one declared field along its `{path, _id}` index, so that late pages cost what early ones do."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from memorix_data.format.address import Address
from memorix_data.format.paths import field_at
from memorix_data.format.times import TIME_PATTERN
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.evaluation import value_of
from memorix_data.grammar.predicates import Comparison, Not, conjuncts
from memorix_data.operators.expressions import NEVER, every, some, whole
from memorix_data.planning.order import Position, Rank, rank_of, signed
from memorix_data.planning.plan import Source
from memorix_data.storage.queries.filters import outside_arrays, possible_arrays
from memorix_data.storage.queries.read import Batches, Pipeline, Read, reported
from memorix_data.storage.queries.rows import Wanted, delivered, matching, sorted_by_keys, sorting, tied_after

_LEAST = {Rank.NUMBER: float("-inf"), Rank.STRING: "", Rank.BOOLEAN: False}
_OBJECT = {"$type": "object"}
_BEFORE_EVERY_ADDRESS = Address("", "", "", "")


def in_sort_order(read: Read, source: Source, descending: Sequence[bool], wanted: Wanted) -> Batches:
    first, *others = source.keys
    is_indexed = first.path in source.content_type.indexed
    if is_indexed and read.moment.is_present and source.record_ids is None and not wanted.offset:
        if first.cast == "datetime":
            return _by_instants(read, source, descending, wanted)
        if first.cast is None and not others:
            return _Walk(read, source, descending[0], wanted.after, wanted.limit or 0).rows()
    return sorted_by_keys(read, source, descending, wanted)


async def _by_instants(read: Read, source: Source, descending: Sequence[bool], wanted: Wanted) -> Batches:
    """The rows that have a time, and then those that have none."""
    left = wanted.limit or 0
    if wanted.after is None or wanted.after.values[0] is not None:
        timed = await _around_page(read, source, descending[0], wanted)
        async with aclosing(sorted_by_keys(read, timed, descending, wanted)) as batches:
            async for batch in batches:
                left -= len(batch)
                yield batch
    needs_time = any(
        isinstance(each, Comparison) and each.term == source.keys[0] for each in conjuncts(source.where)
    )
    if left and not needs_time:
        pipeline = [*await _timeless(read, source), *sorting(source, descending, wanted.after)]
        pipeline = delivered(pipeline, source, Wanted(limit=left))
        async with aclosing(read.batches(read.tenant.rows(source.content_type), pipeline)) as batches:
            async for batch in batches:
                yield batch


async def _around_page(read: Read, source: Source, down: bool, wanted: Wanted) -> Source:
    """The index has times in the order of their texts, which is within a day of the order of their instants.

    So a page's worth of rows from there bounds the page, and only the rows within that bound need sorting.
    """
    term = source.keys[0]
    field = ".".join(term.path)
    onward = beyond = Comparison(term, "exists")
    if wanted.after:
        onward = Comparison(term, "lte" if down else "gte", wanted.after.values[0])
        beyond = replace(onward, operator="lt" if down else "gt")
    ordered = matching(read, source.filtered(beyond), order={field: -1 if down else 1})
    pipeline = delivered(ordered, source, Wanted(limit=wanted.limit, fields=(field,)))
    rows = await read.whole(read.tenant.rows(source.content_type), pipeline)
    source = source.filtered(onward)
    if len(rows) != wanted.limit:
        return source
    end = (min if down else max)(value_of(term, row) for row in rows)
    return source.filtered(Comparison(term, "gte" if down else "lte", end))


async def _timeless(read: Read, source: Source) -> Pipeline:
    """The stages that give the rows whose first sort key is no time."""
    term = source.keys[0]
    field = ".".join(term.path)
    stages = matching(read, source.filtered(Not(Comparison(term, "exists"))))
    has_arrays, _ = await _probe(read, source)
    if has_arrays:
        return stages
    # A text that is no time may lie anywhere in the index. Asked for alone, it is sought in the keys alone,
    # or among the rows that another index gives for the filter.
    malformed = {field: {"$regex": rf"\A(?!{whole(TIME_PATTERN)})"}}
    probe = [{"$match": malformed}, *stages, {"$limit": 1}, {"$project": {"_id": 1}}]
    found = await read.whole(read.tenant.rows(source.content_type), probe)
    others = (None, _OBJECT, {"$gte": _LEAST[Rank.NUMBER]}, {"$gte": _LEAST[Rank.BOOLEAN]})
    return [{"$match": some(*({field: each} for each in others), *([malformed] if found else []))}, *stages]


async def _probe(read: Read, source: Source) -> tuple[bool, bool]:
    """Whether the first key may hold arrays; if not, whether any row has an object there, null or nothing.

    An index holds an array's elements and not the array, so only its plan can tell that it has met one.
    """
    field = ".".join(source.keys[0].path)
    probe: Pipeline = [{"$match": some({field: _OBJECT}, {field: None})}, {"$limit": 1}]
    explanation = await read.explain(read.tenant.rows(source.content_type), probe)
    return set(reported(explanation, "isMultiKey")) != {False}, any(reported(explanation, "nReturned"))


@dataclass(slots=True)
class _Walk:
    read: Read
    source: Source
    descending: bool
    after: Position | None
    remaining: int

    @property
    def field(self) -> str:
        return ".".join(self.source.keys[0].path)

    async def rows(self) -> Batches:
        async with aclosing(self._segments()) as segments:
            async for segment in segments:
                async with aclosing(segment) as batches:
                    async for batch in batches:
                        self.remaining -= len(batch)
                        yield batch
                if not self.remaining:
                    return

    async def _segments(self) -> AsyncGenerator[Batches, None]:
        """Runs of rows that follow one another. Each is planned when the one before has fallen short."""
        after = self.after
        if after is None or rank_of(after.values[0]) < Rank.CONTAINER:
            value = after.values[0] if after else None
            ties = self._ties(after) if after else []
            if not self.descending:
                yield self._run([*ties, *self._beyond(value)], {self.field: 1, "_id": 1})
            else:
                if ties:
                    yield self._run(ties, {"_id": 1})
                # Read backwards, the index gives ties in falling order. So find the value on which the page
                # ends, sort the few rows before it, and read that value's own rows forwards.
                while (last := await self._value_at_end_of_page(value)) is not None:
                    if between := self._beyond(value, until=last):
                        yield self._run(between, {self.field: -1, "_id": 1})
                    yield self._run([{self.field: last}], {"_id": 1})
                    value = last
                yield self._run(self._beyond(value), {self.field: -1, "_id": 1})
            after = Position(([],), _BEFORE_EVERY_ADDRESS)
        has_arrays, has_more = await _probe(self.read, self.source)
        if has_arrays:
            yield sorted_by_keys(self.read, self.source, [self.descending], Wanted(after, self.remaining))
        elif has_more:
            tied = tied_after(self.source, after)
            if after.values[0] is not None:
                yield self._run([every({self.field: _OBJECT}, tied)], {"_id": 1})
                tied = {}
            yield self._run([every({self.field: None}, tied)], {"_id": 1})

    def _ties(self, after: Position) -> list[JsonObject]:
        tied = tied_after(self.source, after)
        return [] if tied == NEVER else [{self.field: after.values[0], **tied}]

    def _beyond(self, value: Json, until: Json = None) -> list[JsonObject]:
        """For each scalar type, the range after `value` and before `until`. None sets no bound."""
        past, short = ("$lt", "$gt") if self.descending else ("$gt", "$lt")
        ranges = []
        for rank, least in _LEAST.items():
            place, bounds = signed(rank, self.descending), {}
            if value is not None and place < signed(rank_of(value), self.descending):
                continue
            if until is not None and place > signed(rank_of(until), self.descending):
                continue
            if rank is rank_of(value):
                bounds[past] = value
            if rank is rank_of(until):
                bounds[short] = until
            ranges.append({self.field: bounds or {"$gte": least}})
        return ranges

    def _within(self, ranges: list[JsonObject], order: JsonObject) -> Pipeline:
        path = self.source.keys[0].path
        within = every(some(*ranges), outside_arrays(*possible_arrays(path), path))
        return [{"$match": within}, *matching(self.read, self.source, order=order)]

    def _run(self, ranges: list[JsonObject], order: JsonObject) -> Batches:
        pipeline = delivered(self._within(ranges, order), self.source, Wanted(limit=self.remaining))
        return self.read.batches(self.read.tenant.rows(self.source.content_type), pipeline)

    async def _value_at_end_of_page(self, value: Json) -> Json:
        last = Wanted(limit=1, offset=self.remaining - 1, fields=(self.field,))
        pipeline = delivered(self._within(self._beyond(value), {self.field: -1}), self.source, last)
        rows = await self.read.whole(self.read.tenant.rows(self.source.content_type), pipeline)
        return field_at(rows[0], self.source.keys[0].path) if rows else None
