"""Queries, snapshots and comparisons."""

from dataclasses import dataclass, replace

from memorix_data.errors import Code, MemorixError
from memorix_data.format import times
from memorix_data.format.address import Address
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import invalid
from memorix_data.grammar.query import SERVER_CEILINGS, Ceilings, parse_compare, parse_query
from memorix_data.planning.planner import plan_query
from memorix_data.scope import Scope
from memorix_data.services.search.comparison import compare
from memorix_data.services.search.executor import Executor, check_kept
from memorix_data.services.search.replies import Answer, Comparison, Snapshot
from memorix_data.services.search.warnings import explained


@dataclass(frozen=True, slots=True)
class Search:
    executor: Executor

    async def query(self, scope: Scope, document: Json, ceilings: Ceilings = SERVER_CEILINGS) -> Answer:
        visible = await self.executor.visible(scope)
        query = parse_query(document, ceilings)
        plan = plan_query(visible, query)
        binding = self.executor.binding(scope, plan, "query", _without(document, "cursor"))
        after = None if query.cursor is None else self.executor.cursors.open(query.cursor, binding)
        reply, resume_at = await self.executor.run(scope, visible, plan, after)
        return {**reply, "nextCursor": self.executor.sealed(resume_at, binding)}

    async def snapshot(self, scope: Scope, document: Json) -> Snapshot:
        """A query whose pages all read one `atTxTime`, after which no write can be dated by it."""
        visible = await self.executor.visible(scope)
        query = parse_query(document)
        if query.search:
            raise invalid("/search", "a snapshot's answer never changes, and a search's may; use /v1/query")
        plan = plan_query(visible, query)
        binding = self.executor.binding(scope, plan, "snapshot", _without(document, "cursor", "atTxTime"))
        asked = query.moment.at_tx_time
        if query.cursor is None:
            pinned, after = await self.executor.pin(scope, asked), None
        else:
            pinned, after = self.executor.cursors.open(query.cursor, binding)
            if asked not in (None, pinned):
                raise MemorixError.at(Code.BAD_CURSOR, "/cursor", "the cursor belongs to another atTxTime")
        plan = replace(plan, moment=query.moment.model_copy(update={"at_tx_time": pinned}), pinned=True)
        reply, resume_at = await self.executor.run(scope, visible, plan, after)
        cursor = self.executor.sealed(None if resume_at is None else [pinned, resume_at], binding)
        return {**reply, "nextCursor": cursor, "atTxTime": times.timestamp(pinned)}

    async def compare(self, scope: Scope, document: Json) -> Comparison:
        visible = await self.executor.visible(scope)
        query, *moments = parse_compare(document)
        try:
            plan = plan_query(visible, query)
        except MemorixError as error:
            raise error.under("/query") from None
        asked = [_without(document["query"], "cursor"), document["from"], document["to"]]
        binding = self.executor.binding(scope, plan, "compare", asked)
        after = None if query.cursor is None else Address(*self.executor.cursors.open(query.cursor, binding))
        earlier, later = [self.executor.reading(scope, visible, moment) for moment in moments]
        page = await compare(plan, earlier, later, after)
        for reading in (earlier, later):
            await check_kept(reading, plan)
        cursor = self.executor.sealed(page.resume_at and list(page.resume_at), binding)
        warnings = list(plan.warnings)
        if after is None and not (page.added or page.removed or page.changed):
            found = await explained(later.read.tenant, plan.mentions, ["/where", "/select"])
            warnings += (each.under("/query") for each in found)
        return {
            "added": page.added,
            "removed": page.removed,
            "changed": page.changed,
            "nextCursor": cursor,
            "warnings": [each.to_json() for each in warnings],
        }


def _without(document: JsonObject, *keys: str) -> JsonObject:
    return {key: value for key, value in document.items() if key not in keys and value is not None}
