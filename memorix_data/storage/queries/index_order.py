"""Sorting by one declared field along its `{path, _id}` index, so that late pages cost what early ones do."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from memorix_data.format.address import Address
from memorix_data.format.paths import field_at
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.evaluation import value_of
from memorix_data.grammar.predicates import Comparison, all_of
from memorix_data.operators.expressions import NEVER, every, some
from memorix_data.planning.order import Position, Rank, rank_of, signed
from memorix_data.planning.plan import Source
from memorix_data.storage.queries.filters import outside_arrays, possible_arrays
from memorix_data.storage.queries.read import Batches, Pipeline, Read, reported
from memorix_data.storage.queries.rows import Wanted, delivered, matching, sorted_by_keys, tied_after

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
    """The index has times in the order of their texts, which is within a day of the order of their instants.

    So a page's worth of rows from there bounds the page, and only the rows within that bound are sorted.
    """
    term, down = source.keys[0], descending[0]
    start = wanted.after.values[0] if wanted.after else None
    if wanted.after is None or start is not None:
        field = ".".join(term.path)
        beyond = (
            Comparison(term, "exists") if start is None else Comparison(term, "lt" if down else "gt", start)
        )
        ordered = matching(read, source.filtered(beyond), order={field: -1 if down else 1})
        pipeline = delivered(ordered, source, Wanted(limit=wanted.limit, fields=(field,)))
        instants = [
            value_of(term, row) for row in await read.whole(read.tenant.rows(source.content_type), pipeline)
        ]
        if len(instants) == wanted.limit:
            least, greatest = (min(instants), start) if down else (start, max(instants))
            bounds = (("gte", least), ("lte", greatest))
            source = source.filtered(
                all_of(Comparison(term, *each) for each in bounds if each[1] is not None)
            )
    async with aclosing(sorted_by_keys(read, source, descending, wanted)) as batches:
        async for batch in batches:
            yield batch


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
        has_arrays, has_more = await self._probe()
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

    async def _probe(self) -> tuple[bool, bool]:
        """Whether the field may hold arrays; if not, whether any row has an object there, null or nothing.

        An index holds an array's elements and not the array, so only its plan can tell that it has met one.
        """
        probe: Pipeline = [{"$match": some({self.field: _OBJECT}, {self.field: None})}, {"$limit": 1}]
        explanation = await self.read.explain(self.read.tenant.rows(self.source.content_type), probe)
        return set(reported(explanation, "isMultiKey")) != {False}, any(reported(explanation, "nReturned"))
