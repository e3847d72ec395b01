"""`expand`: walking relationships a level at a time."""

from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from memorix_data.format.address import Subject
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Side
from memorix_data.planning.plan import Expansion, Plan, opposite
from memorix_data.services.search.pages import Hit, size_of
from memorix_data.services.search.reading import Reading
from memorix_data.storage.queries.edges import Edge, EdgeKey, Steps, edges
from memorix_data.storage.queries.subjects import Subjects, by_object_type

MOST_NEIGHBOURS = 1000
MOST_EDGES = 10_000


@dataclass(slots=True)
class _Walk:
    """What one entry has gathered."""

    entry: Expansion
    records: dict[Subject, Hit] = field(default_factory=dict)
    edges: dict[EdgeKey, JsonObject] = field(default_factory=dict)
    asked: set[tuple[Side, Subject]] = field(default_factory=set)
    truncated: bool = False


@dataclass(slots=True)
class Expander:
    reading: Reading
    budget: int
    """The bytes left for every entry together."""
    hits: list[Hit] = field(default_factory=list)
    """Every neighbour returned."""
    _known: Subjects = field(init=False)

    def __post_init__(self) -> None:
        self._known = Subjects(self.reading.read, self.reading.visible)

    async def related(self, entries: Collection[Expansion], start: Collection[Subject]) -> list[JsonObject]:
        return [await self._group(entry, start) for entry in entries]

    async def _group(self, entry: Expansion, start: Collection[Subject]) -> JsonObject:
        walk = _Walk(entry)
        frontier, visited = set(start), set(start)
        for _ in range(entry.depth):
            await self._level(walk, frontier)
            frontier = walk.records.keys() - visited
            visited |= frontier
            if walk.truncated or not frontier:
                break
        self.hits += walk.records.values()
        group = {
            "type": entry.relationship.id,
            "direction": entry.direction,
            "records": [walk.records[subject].record for subject in sorted(walk.records)],
            "edges": list(walk.edges.values()),
            "truncated": walk.truncated,
        }
        return group | {"related": await self.related(entry.then, walk.records)} if entry.then else group

    async def _level(self, walk: _Walk, frontier: set[Subject]) -> None:
        far_sides = list(walk.entry.neighbours)
        steps = Steps({walk.entry.relationship: [opposite(side) for side in far_sides]}, frontier)
        async with aclosing(edges(self._known, steps)) as batches:
            async for batch in batches:
                # An edge taken at an earlier level is not walked back along.
                arrivals = [
                    (edge, side)
                    for edge in batch
                    for side in far_sides
                    if edge.key not in walk.edges and edge.end(opposite(side)) in frontier
                ]
                for side in far_sides:
                    await self._gather(walk, side, {edge.end(far) for edge, far in arrivals if far == side})
                for edge, side in arrivals:
                    if edge.end(side) in walk.records and edge.key not in walk.edges:
                        self._keep(walk, edge)
                if walk.truncated:
                    return

    async def _gather(self, walk: _Walk, side: Side, arrived: set[Subject]) -> None:
        """Add the subjects that pass the entry's filter, as far as there is room."""
        new = [each for each in arrived if each not in walk.records and (side, each) not in walk.asked]
        walk.asked.update((side, each) for each in new)
        sources = walk.entry.neighbours[side]
        named = [
            replace(sources[name], record_ids=ids)
            for name, ids in by_object_type(new).items()
            if name in sources
        ]
        room = MOST_NEIGHBOURS - len(walk.records)
        page = await self.reading.page(Plan(tuple(named), max(room, 1)), budget=self.budget)
        fits = room > 0 and page.size <= self.budget
        if fits:
            walk.records |= {
                Subject(hit.address.object_type, hit.address.record_id): hit for hit in page.hits
            }
            self.budget -= page.size
        if page.following or (page.hits and not fits):
            walk.truncated = True

    def _keep(self, walk: _Walk, edge: Edge) -> None:
        shown = edge.to_json()
        size = size_of(shown)
        if len(walk.edges) == MOST_EDGES or size > self.budget:
            walk.truncated = True
        else:
            walk.edges[edge.key] = shown
            self.budget -= size
