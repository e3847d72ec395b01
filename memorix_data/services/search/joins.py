"""`$has` and `$related`: which subjects pass a test of other records.

Where few records pass the inner filter, their subjects' ids take the join's place, and MongoDB runs the whole
query. Otherwise the outer rows are read, and the join is asked about each batch of them.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Collection, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from memorix_data.format.address import Address, Subject
from memorix_data.grammar.evaluation import matcher
from memorix_data.grammar.predicates import (
    EVERYTHING,
    RECORD_ID,
    Comparison,
    Join,
    Not,
    Predicate,
    joins,
    rewritten,
)
from memorix_data.metadata.catalog import Relationship, Side
from memorix_data.planning.plan import HasNeighbours, HasRows, Source, Step, opposite
from memorix_data.storage.layout import address_key
from memorix_data.storage.queries.edges import Edge, Steps, edges
from memorix_data.storage.queries.references import reference_edges
from memorix_data.storage.queries.subjects import Subjects, by_object_type

MOST_SUBJECTS = 20_000
"""A join that more subjects or edges pass is asked batch by batch."""
MOST_NEIGHBOURS = 2000
_AT_ONCE = 1000

Passing = Callable[[Iterable[Source]], AsyncGenerator[dict[Address, int], None]]


async def edges_along(
    known: Subjects, step: Step, near: Collection[Side], subjects: Collection[Subject]
) -> AsyncGenerator[list[Edge], None]:
    """The step's edges that have one of `subjects` at a `near` end."""
    if isinstance(step.along, Relationship):
        streams = [edges(known, Steps({step.along: near}, subjects))]
    else:
        streams = [reference_edges(known, each, side, subjects) for each in step.along for side in near]
    for stream in streams:
        async with aclosing(stream):
            async for batch in stream:
                yield batch


def stands_at(step: Step, edge: Edge, side: Side, address: Address) -> bool:
    """Whether this row of the subject at that end is the neighbour. Only the row that refers is one."""
    return (
        isinstance(step.along, Relationship) or side == "to" or edge.stored["address"] == address_key(address)
    )


@dataclass(slots=True)
class Joins:
    known: Subjects
    passing: Passing
    """Gives the records that pass the filters of some sources."""
    _decided: dict[Join, Predicate] = field(default_factory=dict)

    async def settled(self, source: Source) -> Source:
        """The source, with ids in the place of each join that can be decided for all its rows at once."""
        if not (waiting := source.joins):
            return source
        if source.record_ids is not None:
            decided = {join: await self._decide(join, source.record_ids) for join in waiting}
        else:
            for join in waiting:
                if join not in self._decided:
                    self._decided[join] = await self._decide(join, None)
            decided = self._decided
        if aggregation := source.aggregation:
            measures = tuple(replace(each, where=_with(decided, each.where)) for each in aggregation.measures)
            source = replace(source, aggregation=replace(aggregation, measures=measures))
        return replace(source, residual=EVERYTHING).filtered(_with(decided, source.residual))

    async def decided(self, predicate: Predicate, record_ids: Iterable[str]) -> Predicate:
        """A predicate with no joins, which gives the same answers for these subjects."""
        among = frozenset(record_ids)
        return _with({join: await self._decide(join, among) for join in joins(predicate)}, predicate)

    async def _decide(self, join: Join, among: frozenset[str] | None) -> Predicate:
        """The join itself, if it is asked about every subject and too many pass."""
        if isinstance(join, HasRows):
            source = join.source if among is None else join.source.among(among)
            rows = await self._rows([source], MOST_SUBJECTS if among is None else None)
            return join if rows is None else _one_of({each.record_id for each in rows})
        assert isinstance(join, HasNeighbours)
        found = await (self._from_neighbours(join) if among is None else self._from_subjects(join, among))
        if found is None:
            return join
        passes = matcher(join.count)
        exceptions = _one_of(
            {name for name, neighbours in found.items() if passes(len(neighbours)) != passes(0)}
        )
        return Not(exceptions) if passes(0) else exceptions

    async def _rows(self, sources: Iterable[Source], most: int | None = None) -> list[Address] | None:
        found: list[Address] = []
        async with aclosing(self.passing(sources)) as batches:
            async for batch in batches:
                found += batch
                if most is not None and len(found) > most:
                    return None
        return found

    async def _from_neighbours(self, join: HasNeighbours) -> dict[str, set[Subject]] | None:
        found: defaultdict[str, set[Subject]] = defaultdict(set)
        walked = 0
        for side, sources in join.step.neighbours.items():
            rows = await self._rows(sources.values(), MOST_NEIGHBOURS)
            if rows is None:
                return None
            by_subject = _by_subject(rows)
            async with aclosing(edges_along(self.known, join.step, [side], by_subject.keys())) as batches:
                async for batch in batches:
                    if (walked := walked + len(batch)) > MOST_SUBJECTS:
                        return None
                    _note(found, join, side, batch, by_subject)
        return found

    async def _from_subjects(self, join: HasNeighbours, among: frozenset[str]) -> dict[str, set[Subject]]:
        found: defaultdict[str, set[Subject]] = defaultdict(set)
        subjects = {Subject(join.object_type, each) for each in among}
        for side, sources in join.step.neighbours.items():
            async with aclosing(edges_along(self.known, join.step, [opposite(side)], subjects)) as batches:
                async for batch in batches:
                    for start in range(0, len(batch), _AT_ONCE):
                        some = batch[start : start + _AT_ONCE]
                        arrived = by_object_type(edge.end(side) for edge in some).items()
                        rows = await self._rows(
                            sources[name].among(ids) for name, ids in arrived if name in sources
                        )
                        _note(found, join, side, some, _by_subject(rows or ()))
        return found


def _by_subject(rows: Iterable[Address]) -> dict[Subject, list[Address]]:
    found = defaultdict(list)
    for row in rows:
        found[Subject(row.object_type, row.record_id)].append(row)
    return found


def _note(
    found: defaultdict[str, set[Subject]],
    join: HasNeighbours,
    side: Side,
    arrivals: Iterable[Edge],
    passing: dict[Subject, list[Address]],
) -> None:
    """Add to each subject's neighbours those at `side` that have a passing row."""
    for edge in arrivals:
        near, far = edge.end(opposite(side)), edge.end(side)
        rows = passing.get(far, ()) if near.object_type == join.object_type else ()
        if any(stands_at(join.step, edge, side, row) for row in rows):
            found[near.record_id].add(far)


def _one_of(record_ids: set[str]) -> Predicate:
    return Comparison(RECORD_ID, "in", list(record_ids))


def _with(decided: dict[Join, Predicate], predicate: Predicate) -> Predicate:
    return rewritten(predicate, lambda leaf: decided[leaf] if isinstance(leaf, Join) else leaf)
