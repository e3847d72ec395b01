"""`expand`: walking relationships a level at a time."""

from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass, field

from memorix_data.format.address import Address, Subject
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Side
from memorix_data.planning.plan import Expansion, Plan, opposite
from memorix_data.services.search.joins import edges_along, stands_at
from memorix_data.services.search.pages import Hit, size_of
from memorix_data.services.search.reading import Reading
from memorix_data.services.search.warnings import unselected
from memorix_data.storage.queries.edges import Edge, EdgeKey
from memorix_data.storage.queries.subjects import by_object_type

MOST_NEIGHBOURS = 1000
MOST_EDGES = 10_000


@dataclass(slots=True)
class _Walk:
    """What one entry has gathered."""

    entry: Expansion
    records: dict[Address, Hit] = field(default_factory=dict)
    edges: dict[EdgeKey, JsonObject] = field(default_factory=dict)
    passing: dict[tuple[Side, Subject], list[Hit]] = field(default_factory=dict)
    """The records of each subject that has been asked about."""
    truncated: bool = False

    @property
    def subjects(self) -> set[Subject]:
        return {Subject(each.object_type, each.record_id) for each in self.records}


@dataclass(slots=True)
class Expander:
    reading: Reading
    budget: int
    """The bytes left for every entry together."""
    hits: list[Hit] = field(default_factory=list)
    """Every neighbour returned."""
    fruitless: list[str] = field(default_factory=list)
    """The pointers of the filters and selected paths that gave nothing."""

    async def related(self, entries: Collection[Expansion], start: Collection[Subject]) -> list[JsonObject]:
        return [await self._group(entry, start) for entry in entries]

    async def _group(self, entry: Expansion, start: Collection[Subject]) -> JsonObject:
        walk = _Walk(entry)
        frontier, visited = set(start), set(start)
        for _ in range(entry.depth):
            await self._level(walk, frontier)
            frontier = walk.subjects - visited
            visited |= frontier
            if walk.truncated or not frontier:
                break
        self.hits += walk.records.values()
        records = [walk.records[address].record for address in sorted(walk.records)]
        if records:
            self.fruitless += unselected(entry.step.sources, records, entry.at)
        elif start:
            self.fruitless.append(f"{entry.at}/where" if walk.passing else f"{entry.at}/field")
        group = {
            "type": entry.name,
            "direction": entry.direction,
            "records": records,
            "edges": list(walk.edges.values()),
            "truncated": walk.truncated,
        }
        return group | {"related": await self.related(entry.then, walk.subjects)} if entry.then else group

    async def _level(self, walk: _Walk, frontier: set[Subject]) -> None:
        step = walk.entry.step
        near = [opposite(side) for side in step.neighbours]
        async with aclosing(edges_along(self.reading.joins.known, step, near, frontier)) as batches:
            async for batch in batches:
                # An edge taken at an earlier level is not walked back along.
                arrivals = [
                    (edge, side)
                    for edge in batch
                    for side in step.neighbours
                    if edge.key not in walk.edges and edge.end(opposite(side)) in frontier
                ]
                for side in step.neighbours:
                    await self._gather(walk, side, {edge.end(far) for edge, far in arrivals if far == side})
                for edge, side in arrivals:
                    for hit in walk.passing[side, edge.end(side)]:
                        if stands_at(step, edge, side, hit.address):
                            walk.records.setdefault(hit.address, hit)
                            if edge.key not in walk.edges:
                                self._keep(walk, edge)
                if walk.truncated:
                    return

    async def _gather(self, walk: _Walk, side: Side, arrived: set[Subject]) -> None:
        """Read the records that pass the entry's filter, as far as there is room."""
        new = [each for each in arrived if (side, each) not in walk.passing]
        walk.passing |= {(side, each): [] for each in new}
        sources = walk.entry.step.neighbours[side]
        named = [sources[name].among(ids) for name, ids in by_object_type(new).items() if name in sources]
        read = {hit.address for hits in walk.passing.values() for hit in hits}
        room = MOST_NEIGHBOURS - len(read)
        again = {each for each in new if walk.passing.get((opposite(side), each))}
        page = await self.reading.page(Plan(tuple(named), max(room + len(again), 1)), budget=self.budget)
        hits = page.hits if page.size <= self.budget else []
        self.budget -= page.size if hits else 0
        for hit in hits:
            room -= hit.address not in read
            if room >= 0 or hit.address in read:
                walk.passing[side, Subject(hit.address.object_type, hit.address.record_id)].append(hit)
        if page.following or room < 0 or (page.hits and not hits):
            walk.truncated = True

    def _keep(self, walk: _Walk, edge: Edge) -> None:
        shown = edge.to_json()
        size = size_of(shown)
        if len(walk.edges) == MOST_EDGES or size > self.budget:
            walk.truncated = True
        else:
            walk.edges[edge.key] = shown
            self.budget -= size
