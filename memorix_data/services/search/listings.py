"""The routes that list: a content type, an abstract, a view, and edges."""

import re
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Subject, checked_key
from memorix_data.format.limits import Limit
from memorix_data.format.paths import Path, field_at
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.grammar.predicates import PROPERTIES, Comparison, Name, Term, all_of
from memorix_data.grammar.query import DEFAULT_LIMIT, Query, parse_query
from memorix_data.grammar.shapes import MOST_ROWS
from memorix_data.metadata.catalog import View
from memorix_data.metadata.visible import Visible
from memorix_data.packed import reshaped
from memorix_data.planning.plan import Plan, Source, far_sides, opposite
from memorix_data.planning.planner import plan_abstract
from memorix_data.scope import Scope
from memorix_data.services.replies import Page, Record, shaped_as
from memorix_data.services.search.executor import Executor
from memorix_data.services.search.pages import PAGE_BYTES, size_of
from memorix_data.services.search.replies import Answer, Edge, Member, ViewPage
from memorix_data.services.search.requests import EdgeListing, Listing, Paging
from memorix_data.storage.layout import Tenant
from memorix_data.storage.queries.edges import EdgeKey, Steps, edges
from memorix_data.storage.queries.read import Read
from memorix_data.storage.queries.subjects import Subjects

_PAGING = {"limit", "cursor"}
_IN_A_VIEW = {"/where": "/filter", "/select": "/properties"}


@dataclass(frozen=True, slots=True)
class Listings:
    """A listing's `limit` may change from page to page."""

    executor: Executor

    async def content(self, scope: Scope, request: Listing) -> Page[Record]:
        visible = await self.executor.visible(scope)
        route = visible.route(request.object_type, request.content_type)
        record_id, variant = request.record_id, request.variant
        equal = {("subject", "recordId"): request.subject_record_id, ("_system", "state"): request.state}
        source = Source(
            content_type=route,
            variant=variant and checked_key(variant, Limit.VARIANT, "/variant"),
            record_ids=frozenset([checked_key(record_id, Limit.RECORD_ID, "/recordId")])
            if record_id
            else None,
            deleted=request.state == "deleted",
            where=all_of(Comparison(Term(path), "eq", value) for path, value in equal.items() if value),
            markdown=request.markdown,
        )
        asked = [route.object_type, route.id, record_id, variant, *equal.values()]
        plan = Plan((source,), request.limit or DEFAULT_LIMIT)
        reply = await self._page(scope, visible, plan, request, asked)
        return {"items": reply["records"], "nextCursor": reply["nextCursor"]}

    async def abstract(self, scope: Scope, name: str, paging: Paging) -> Page[Member]:
        visible = await self.executor.visible(scope)
        abstract = visible.abstract(name)
        select = (Name((PROPERTIES,), "", rooted=True),)
        plan = plan_abstract(
            visible, abstract, Query(name, select=select, limit=paging.limit or DEFAULT_LIMIT)
        )
        reply = await self._page(scope, visible, plan, paging, ["abstract", name])
        items = await reshaped(lambda record: _item(record, {}), reply["records"])
        return {"nextCursor": reply["nextCursor"], "items": items}

    async def view(self, scope: Scope, name: str, paging: Paging) -> ViewPage:
        visible = await self.executor.visible(scope)
        view = visible.view(name)
        document = _remembered(view)
        try:
            query = parse_query(document | {"limit": paging.limit or document["limit"]})
            plan = plan_abstract(visible, visible.abstract(query.find), query)
        except MemorixError as error:
            cause = error.message.replace("/where", "/filter", 1).replace("/find", "/abstractType", 1)
            raise MemorixError(Code.QUERY_INVALID, f"The view {name!r} cannot run. {cause}") from None
        reply = await self._page(scope, visible, plan, paging, ["view", document])
        labelled = (
            dict(zip(document["select"] or (), plan.sources[0].select, strict=True)) if plan.sources else {}
        )
        return {
            "nextCursor": reply["nextCursor"],
            "items": await reshaped(lambda record: _item(record, labelled), reply["records"]),
            "warnings": [{**each, "path": _in_view(each["path"])} for each in reply["warnings"]],
        }

    async def _page(self, scope: Scope, visible: Visible, plan: Plan, paging: Paging, asked: Json) -> Answer:
        binding = self.executor.binding(scope, plan, "list", asked)
        after = self.executor.cursors.open(paging.cursor, binding) if paging.cursor else None
        reply, resume_at = await self.executor.run(scope, visible, plan, after)
        return {**reply, "nextCursor": self.executor.sealed(resume_at, binding)}

    async def edges(self, scope: Scope, request: EdgeListing) -> Page[Annotated[JsonObject, shaped_as(Edge)]]:
        visible = await self.executor.visible(scope)
        binding = self.executor.binding(scope, None, "edges", request.model_dump(exclude=_PAGING))
        after = None
        if request.cursor:
            category, relationship_id, *ends = self.executor.cursors.open(request.cursor, binding)
            after = EdgeKey(category, relationship_id, Subject(*ends[:2]), Subject(*ends[2:]))
        known = Subjects(Read(Tenant(self.executor.client, scope.org)), visible)
        items: list[JsonObject] = []
        size, last = 0, None
        async with aclosing(edges(known, _steps(visible, request), after)) as batches:
            async for batch in batches:
                for edge in batch:
                    item = edge.to_json()
                    size += size_of(item)
                    if len(items) == (request.limit or DEFAULT_LIMIT) or size > PAGE_BYTES:
                        return {"items": items, "nextCursor": self.executor.sealed(last, binding)}
                    items.append(item)
                    last = [*edge.key[:2], *edge.key.source, *edge.key.target]
        return {"items": items, "nextCursor": None}


def _item(record: JsonObject, labelled: dict[str, Path]) -> Member:
    """The values at the labelled paths; with none, every property."""
    values = {label: field_at(record, path) for label, path in labelled.items()} or record[PROPERTIES]
    properties = {label: value for label, value in values.items() if value is not MISSING}
    return {"objectType": record["objectType"], "recordId": record["recordId"], "properties": properties}


def _in_view(at: str) -> str:
    """A pointer into a view's query, as one into its declaration."""
    return re.sub("^/[a-z]+", lambda key: _IN_A_VIEW.get(key[0], key[0]), at)


def _remembered(view: View) -> JsonObject:
    """A view's fetch as a query."""
    declared = view.declaration
    return {
        "find": declared.get("abstractType"),
        "where": declared.get("filter"),
        "sort": declared.get("sort"),
        "select": declared.get("properties") or None,
        "limit": min(declared.get("limit") or DEFAULT_LIMIT, MOST_ROWS),
    }


def _steps(visible: Visible, request: EdgeListing) -> Steps:
    name = request.relationship_definition_id
    seen = visible.only(visible.catalog.relationships).values()
    definitions = list(seen) if name is None else [visible.relationship(name)]
    near = {each: [opposite(side) for side in far_sides(each, request.direction)] for each in definitions}
    expected = max(request.limit or 0, DEFAULT_LIMIT) + 2  # the page, and an edge at each end of it
    if request.record_id is None:
        if request.object_type is not None:
            raise MemorixError.at(
                Code.BAD_REQUEST, "/objectType", "objectType narrows recordId, which is missing"
            )
        return Steps(near, None, expected)
    record_id = checked_key(request.record_id, Limit.RECORD_ID, "/recordId")
    object_types = {name for each, sides in near.items() for side in sides for name in each.ends[side]}
    if request.object_type is not None:
        object_types &= {visible.object_type(request.object_type).id}
    return Steps(near, [Subject(object_type, record_id) for object_type in object_types], expected)
