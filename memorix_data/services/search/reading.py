"""One caller's reads at one moment: a plan's rows, with what only this process can compute."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from memorix_data.errors import Issue
from memorix_data.format.address import Address
from memorix_data.format.values import JsonObject
from memorix_data.grammar.evaluation import matcher, mismatch_finder, value_of
from memorix_data.grammar.predicates import PROPERTIES, Predicate, joins
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.planning.order import Position, order_key, sortable
from memorix_data.planning.plan import Plan, Projection, Source
from memorix_data.planning.projection import presented, properties_of
from memorix_data.services.search.joins import Joins
from memorix_data.services.search.pages import PAGE_BYTES, Hit, Page, size_of
from memorix_data.storage import histories
from memorix_data.storage.failures import too_expensive
from memorix_data.storage.histories import HISTORY
from memorix_data.storage.layout import row_key, split_row_key
from memorix_data.storage.queries import rows
from memorix_data.storage.queries.index_order import in_sort_order
from memorix_data.storage.queries.read import Batches, Read
from memorix_data.storage.queries.rows import ALL, Wanted
from memorix_data.storage.queries.subjects import Subjects

_FILLED_AT_ONCE = 16
SCAN_LIMIT = 100_000
"""The rows whose computed properties one pass may filter, sort or group."""


@dataclass(slots=True)
class Reading:
    read: Read
    visible: Visible
    caller: str
    rejected: int = 0
    """The rows that a filter on computed properties has turned away, for a trace."""
    mismatched: int = 0
    approximate: bool = False
    """Whether a ranking may have missed a better record. The scores given are exact in any case."""
    warnings: dict[str, Issue] = field(default_factory=dict)
    joins: Joins = field(init=False)

    def __post_init__(self) -> None:
        self.joins = Joins(Subjects(self.read, self.visible), self.candidates)

    def warn(self, issue: Issue) -> None:
        """What a ranking has to tell the caller. The first of each code is enough."""
        self.warnings.setdefault(issue.code, issue)

    async def prepared(self, source: Source) -> Source:
        """The source as it is run: with the joins decided that can be, and aware of what revisions lack."""
        source = await self.joins.settled(source)
        return source if self.read.moment.is_present else source.computing(HISTORY)

    async def page(self, plan: Plan, after: Position | None = None, budget: int = PAGE_BYTES) -> Page:
        page = Page(plan.limit, plan.descending, budget)
        for source in plan.sources:
            if page.following and not plan.descending:
                break
            await self._fill(page, plan, await self.prepared(source), after)
        return page

    async def _fill(self, page: Page, plan: Plan, source: Source, after: Position | None) -> None:
        sorts_here = bool(plan.descending) and (source.has_computed_keys or source.filters_in_process)
        # A sort of the past gives the best rows of each window of keys, which the page merges.
        in_order = not plan.descending or (self.read.moment.is_present and not sorts_here)
        if sorts_here:
            batches = self.scan(source)
        elif source.filters_in_process:
            batches = self.scan(source, after)
        else:
            wanted = Wanted(after, plan.limit + 1, plan.offset)
            batches = self._with_properties(source, self._stored(source, plan.descending, wanted))
        appended = in_order and not (plan.descending and page.hits)
        start = order_key(after, plan.descending) if after and not in_order else None
        async with aclosing(batches):
            async for batch in batches:
                hits = [self._hit(source, row) for row in batch]
                if start:
                    hits = [hit for hit in hits if start < order_key(hit.position, plan.descending)]
                page.add(hits, appended=appended)
                if in_order and hits and page.is_closed_to(hits[-1]):
                    return

    def _stored(self, source: Source, descending: tuple[bool, ...], wanted: Wanted) -> Batches:
        if descending:
            return in_sort_order(self.read, source, descending, wanted)
        return rows.in_address_order(self.read, source, wanted)

    def _hit(self, source: Source, row: JsonObject) -> Hit:
        values = tuple(sortable(value_of(term, row)) for term in source.keys) if source.keys else ()
        return Hit(presented(source, row, self.caller), row["_id"], values)

    async def scan(self, source: Source, after: Position | None = None) -> Batches:
        """Every row that passes the whole filter, with its properties, in address order."""
        scanned, source = 0, await self.prepared(source)
        is_joined = bool(joins(source.residual))
        passing = self._sieve(source.residual) if source.filters_in_process and not is_joined else None
        stored = rows.in_address_order(self.read, source, Wanted(after))
        async with aclosing(self._with_properties(source, stored)) as batches:
            async for batch in batches:
                scanned += len(batch)
                if scanned > SCAN_LIMIT:
                    raise too_expensive(
                        f"scan limit of {SCAN_LIMIT:,} rows with computed properties, $has or $related"
                    )
                if is_joined:
                    passing = self._sieve(
                        await self.joins.decided(source.residual, (row["recordId"] for row in batch))
                    )
                # Up to 256 conditions on megabytes of rows would hold up every other request.
                yield await asyncio.to_thread(passing, batch) if passing else batch

    def _sieve(self, residual: Predicate) -> Callable[[list[JsonObject]], list[JsonObject]]:
        passes, is_mismatched = matcher(residual, self.read.milliseconds_left), mismatch_finder(residual)

        def passing(batch: list[JsonObject]) -> list[JsonObject]:
            passed = []
            for row in batch:
                if passes(row):
                    passed.append(row)
                else:
                    self.rejected += 1
                    self.mismatched += is_mismatched(row)
            return passed

        return passing

    def _with_properties(self, source: Source, stored: Batches) -> Batches:
        stored = self._whole(source, stored)
        return self._projected(source, source.projection, stored) if source.projection else stored

    def _whole(self, source: Source, stored: Batches) -> Batches:
        return stored if self.read.moment.is_present else self._with_histories(source.content_type, stored)

    async def _with_histories(self, route: ContentType, stored: Batches) -> Batches:
        async with aclosing(stored):
            async for batch in stored:
                # Whole, the rows may be far larger than the batch that they came in.
                step = _FILLED_AT_ONCE if any(map(histories.is_shortened, batch)) else len(batch)
                for start in range(0, len(batch), step or 1):
                    await histories.fill_in(self.read.tenant, route, batch[start : start + step])
                    yield batch[start : start + step]

    async def _projected(self, source: Source, projection: Projection, stored: Batches) -> Batches:
        async with aclosing(stored):
            async for whole in stored:
                waiting = [whole]
                while waiting:
                    batch = waiting.pop()
                    elsewhere = await self._properties_elsewhere(projection, batch)
                    if elsewhere is None:
                        waiting += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
                        continue
                    own = (properties_of(projection, source.content_type, row) for row in batch)
                    yield [
                        row | {PROPERTIES: found | elsewhere[row["recordId"]]}
                        for row, found in zip(batch, own, strict=True)
                    ]

    async def _properties_elsewhere(
        self, projection: Projection, batch: list[JsonObject]
    ) -> dict[str, JsonObject] | None:
        """What the subjects' other content types give, by record id; None if that is too much to hold."""
        found: dict[str, JsonObject] = {row["recordId"]: {} for row in batch}
        size = 0
        for route in projection.others:
            other = Source(route, route.default_variant, frozenset(found), projection=projection)
            async with aclosing(self._whole(other, rows.in_address_order(self.read, other, ALL))) as batches:
                async for others in batches:
                    for row in others:
                        properties = properties_of(projection, route, row)
                        found[row["recordId"]] |= properties
                        size += size_of(properties)
                    if size > PAGE_BYTES and len(batch) > 1:
                        return None
        return found

    async def total(self, plan: Plan) -> int:
        total = 0
        for planned in plan.sources:
            source = await self.prepared(planned)
            if source.filters_in_process:
                total += sum([len(batch) async for batch in self.scan(source)])
            else:
                total += await rows.count(self.read, source)
        return total

    async def candidates(
        self, sources: Iterable[Source], after: Address | None = None
    ) -> AsyncGenerator[dict[Address, int], None]:
        """The revision of every record that passes the filter, in address order, a batch at a time."""
        start = Position((), after) if after else None
        for planned in sources:
            source, route = await self.prepared(planned), planned.content_type
            if source.filters_in_process:
                batches = self.scan(source, start)
            else:
                batches = rows.in_address_order(self.read, source, Wanted(start, fields=("revision",)))
            async with aclosing(batches):
                async for batch in batches:
                    yield {
                        Address(route.object_type, route.id, *split_row_key(row["_id"])): row["revision"]
                        for row in batch
                    }

    async def chosen(self, sources: Iterable[Source], addresses: Sequence[Address], budget: int) -> Page:
        """The records at up to 1,000 addresses, in the order given, less those that fail the filter."""
        places: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for place, address in enumerate(addresses):
            places[address.object_type, address.content_type][row_key(*address[2:])] = place
        page = Page(len(addresses), (False,), budget)
        for source in sources:
            if keys := places.get((source.content_type.object_type, source.content_type.id)):
                record_ids = frozenset(split_row_key(key)[0] for key in keys)
                async for batch in self.scan(source.among(record_ids)):
                    page.add(
                        Hit(presented(source, row, self.caller), row["_id"], (keys[row["_id"]],))
                        for row in batch
                        if row["_id"] in keys
                    )
        return page
