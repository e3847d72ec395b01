"""Running a plan, for every service that reads by one."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format import times
from memorix_data.format.address import Address, Subject
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import invalid
from memorix_data.grammar.shapes import Moment
from memorix_data.metadata.catalog import ContentType, Relationship
from memorix_data.metadata.visible import Visible
from memorix_data.planning.cursors import Cursors
from memorix_data.planning.order import Position
from memorix_data.planning.plan import Plan, Source
from memorix_data.scope import Grant, Scope
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.search.expansion import Expander
from memorix_data.services.search.groups import Groups
from memorix_data.services.search.pages import PAGE_BYTES, Hit, Page, size_of
from memorix_data.services.search.reading import Reading
from memorix_data.services.search.replies import Answer, Indexing
from memorix_data.services.search.siblings import attach_siblings, fruitless_siblings
from memorix_data.services.search.warnings import explained, unselected
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.queries import trace
from memorix_data.storage.queries.read import Read
from memorix_data.storage.routes import pruned_before
from memorix_data.storage.writing import fences


@dataclass(frozen=True, slots=True)
class Ranked:
    scores: Mapping[Address, float]
    hits: Mapping[Address, Hit]
    """The records that were read whole on the way, which a page need not read again."""


class Scorer(Protocol):
    """Runs a plan's vector clause. `reading.candidates(plan.sources)` gives the filtered records."""

    async def rank(self, reading: Reading, plan: Plan) -> Ranked:
        """The scores of the best `k` records, of those that pass the filter and reach `minScore`."""

    async def score(
        self, reading: Reading, plan: Plan, addresses: Sequence[Address]
    ) -> Mapping[Address, float]:
        """The scores of those of these related records that have a vector."""


class Finder(Protocol):
    async def find(self, reading: Reading, plan: Plan, budget: int) -> tuple[Page, Indexing]:
        """The one page of a plan's search clause."""

    async def total(self, reading: Reading, plan: Plan) -> int:
        """How many records pass the filter and match its words."""


@dataclass(slots=True)
class Executor:
    client: Client
    catalogs: Catalogs
    cursors: Cursors
    scorer: Scorer
    finder: Finder

    async def visible(self, scope: Scope) -> Visible:
        """Where every read begins, so it checks the grant."""
        scope.require(Grant.READ)
        return await self.catalogs.visible(scope)

    def binding(self, scope: Scope, plan: Plan | None, *request: Json) -> Json:
        """What a cursor is good for. A pack change that alters the order ends it too."""
        casts = {repr(source.keys) for source in plan.sources if source.keys} if plan else ()
        return [scope.org, scope.agent_ids and sorted(set(scope.agent_ids)), sorted(casts), *request]

    def sealed(self, position: Json, binding: Json) -> str | None:
        return None if position is None else self.cursors.seal(position, binding)

    def reading(self, scope: Scope, visible: Visible, moment: Moment) -> Reading:
        return Reading(Read(Tenant(self.client, scope.org), moment), visible, scope.caller)

    async def pin(self, scope: Scope, asked: times.Instant | None) -> times.Instant:
        tenant = Tenant(self.client, scope.org)
        if asked is None or asked <= times.now():
            return await fences.pin(tenant, asked)
        # The org's write clock may run a little ahead of this worker's.
        if asked > await fences.pin(tenant, None):
            raise invalid("/atTxTime", "a snapshot cannot be pinned in the future, which may still change")
        return asked

    async def run(
        self, scope: Scope, visible: Visible, plan: Plan, after: Json = None
    ) -> tuple[Answer, Json]:
        """A plan's reply, and the position to pass as `after` for its next page; None at the end."""
        started = time.perf_counter()
        reading = self.reading(scope, visible, plan.moment)
        reply: Answer = {"records": [], "related": [], "nextCursor": None, "warnings": []}
        page, warnings = Page(plan.limit), list(plan.warnings)
        if plan.grouping:
            groups, start = await Groups(plan.grouping).gather(reading, plan.sources), after or 0
            ordered = await asyncio.to_thread(groups.in_order)
            reply["groups"] = ordered[start : start + plan.limit]
            resume_at: Json = start + plan.limit if start + plan.limit < len(ordered) else None
            warnings += groups.warnings()
            fruitless = [*groups.fruitless(), *(() if groups.total else ("/where", "/unwind"))]
        else:
            page = await self._page(reading, plan, after and Position.from_json(after), reply)
            reply["records"], last = page.records, page.resume_at
            resume_at = last and last.to_json()
            fruitless = list(_fruitless(plan, page)) if after is None and plan.mentions else []
        traced = (
            replace(reading, read=replace(reading.read, runs=reading.read.runs[:])) if plan.trace else None
        )
        if plan.count and plan.search:
            reply["total"] = await self.finder.total(reading, plan)
        elif plan.count:
            reply["total"] = groups.total if plan.grouping else await reading.total(plan)
        if plan.expand:
            expander = Expander(reading, PAGE_BYTES - size_of(page.records))
            reply["related"] = await self._related(expander, plan, page)
            fruitless += expander.fruitless
        # Checked last, because a prune may begin while the pipelines run.
        await check_kept(reading, plan)
        if traced:
            duration = round((time.perf_counter() - started) * 1e6)
            returned = len(reply.get("groups", page.hits))
            reply["stats"] = await _stats(traced, plan) | {"rowsReturned": returned, "durationUs": duration}
        if fruitless:
            warnings += await explained(reading.read.tenant, plan.mentions, fruitless)
        if reading.approximate:
            reply["approximate"] = True
        reply["warnings"] = [each.to_json() for each in (*warnings, *reading.warnings.values())]
        return reply, resume_at

    async def _page(self, reading: Reading, plan: Plan, after: Position | None, reply: Answer) -> Page:
        budget = PAGE_BYTES // (1 + bool(plan.expand) + bool(plan.siblings))
        if plan.search:
            page, reply["indexing"] = await self.finder.find(reading, plan, budget)
        else:
            page = await (self._ranked if plan.vector else Reading.page)(reading, plan, after, budget)
        if plan.siblings:
            await attach_siblings(reading, plan.siblings, page, budget)
        return page

    async def _ranked(self, reading: Reading, plan: Plan, after: Position | None, budget: int) -> Page:
        best = await self.scorer.rank(reading, plan)
        scores = best.scores
        ranked = sorted((-score, address) for address, score in scores.items())
        addresses = [
            at for score, at in ranked if after is None or (score, at) > (-after.values[0], after.address)
        ]
        if best.hits.keys() >= set(addresses):
            found = Page(len(addresses), hits=[best.hits[at] for at in addresses])
        else:
            found = await reading.chosen(plan.sources, addresses, budget)
        page = Page(min(plan.limit, len(found.hits)), (True,), budget)
        scored = [(hit, scores[hit.address]) for hit in (*found.hits, found.following) if hit]
        page.add(hit._replace(record=hit.record | {"score": score}, values=(score,)) for hit, score in scored)
        return page

    async def _related(self, expander: Expander, plan: Plan, page: Page) -> list[JsonObject]:
        start = {Subject(hit.record["objectType"], hit.record["recordId"]) for hit in page.hits}
        related = await expander.related(plan.expand, start)
        if plan.vector and expander.hits:
            scores = await self.scorer.score(
                expander.reading, plan, sorted({hit.address for hit in expander.hits})
            )
            for hit in expander.hits:
                hit.record["score"] = scores.get(hit.address, 0.0)
        return related


def _fruitless(plan: Plan, page: Page) -> Iterator[str]:
    """The pointers of what gave no value at all on a first page."""
    if not page.hits:
        yield from ("/where", "/match")
        return
    for index in range(len(plan.descending)):
        if all(hit.values[index] is None for hit in page.hits):
            yield pointer("sort", index)
    yield from unselected(plan.sources, page.records)
    yield from fruitless_siblings(plan.siblings, page)


async def _stats(reading: Reading, plan: Plan) -> JsonObject:
    stats = await trace.effort(reading.read, reading.read.runs[:])
    stats["rowsFilteredOut"] += reading.rejected
    sources = [await reading.prepared(source) for source in plan.sources]
    mismatches = [await trace.type_mismatches(reading.read, source) for source in sources]
    by_key = sources and all(source.record_ids is not None for source in sources)
    path = "IndexScan" if stats["indexes"] or by_key else "Scan"
    return {"path": path, **stats, "typeMismatches": sum(mismatches) + reading.mismatched}


async def check_kept(reading: Reading, plan: Plan) -> None:
    moment = reading.read.moment
    if moment.is_present:
        return
    earliest = min(each for each in (moment.at_valid_time, moment.at_tx_time) if each is not None)
    pruned = await pruned_before(reading.read.tenant)
    for route in routes_read(reading.visible, plan):
        if earliest < (before := pruned.get((route.object_type, route.id), earliest)):
            history = f"The history of {route.object_type}/{route.id} before {times.timestamp(before)}"
            raise MemorixError(Code.HISTORY_PRUNED, f"{history} was pruned.")


def routes_read(visible: Visible, plan: Plan) -> Iterator[ContentType]:
    """The content types of the records, of their properties, and of the rows that give rise to the edges."""
    for part in plan.parts():
        if isinstance(part, Source):
            yield part.content_type
            yield from part.projection.others if part.projection else ()
        elif isinstance(part.along, Relationship):
            for route in filter(visible.sees, visible.catalog.content_types()):
                if any(rule.definition_id == part.along.id for rule in route.discovery):
                    yield route
        else:
            yield from (each.holder for each in part.along)
