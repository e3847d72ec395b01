"""Queries and listings."""

from typing import Annotated

from memorix_api.calls import Call
from memorix_api.routing import Described, Docs, Router
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.shapes import CompareDocument, QueryDocument
from memorix_data.scope import Grant
from memorix_data.services.replies import Page, Record, shaped_as
from memorix_data.services.search import EdgeListing, Listing, Paging, PathsRequest
from memorix_data.services.search.replies import (
    Answer,
    Comparison,
    Edge,
    HeldPaths,
    Member,
    Snapshot,
    ViewPage,
)

router = Router("Queries")

_QUERY = {"find": "RISK", "where": {"severity": {"$gte": 7}}, "expand": ["OWNED_BY"]}
_COMPARE = {"query": {"find": "RISK"}, "from": {"atValidTime": "2025-03-01T00:00:00Z"}, "to": {}}


@router.route("GET /api/data/content", Grant.READ, Docs(parameters={"objectType": "risks"}))
async def list_records(call: Call, query: Listing) -> Page[Record]:
    """List a content type's records in address order"""
    return await call.runtime.listings.content(call.scope, query)


@router.route("POST /v1/query", Grant.READ, Docs(_QUERY))
async def query(call: Call, body: Annotated[Json, Described(QueryDocument)]) -> Answer:
    """Filter, sort, group and expand records, now or at a past moment"""
    return await call.runtime.search.query(call.scope, body)


@router.route("POST /v1/snapshot", Grant.READ, Docs(_QUERY))
async def snapshot(call: Call, body: Annotated[Json, Described(QueryDocument)]) -> Snapshot:
    """Run a query whose pages all read one `atTxTime`, by default now"""
    return await call.runtime.search.snapshot(call.scope, body)


@router.route("POST /v1/compare", Grant.READ, Docs(_COMPARE))
async def compare(call: Call, body: Annotated[Json, Described(CompareDocument)]) -> Comparison:
    """Compare a query's answers at two moments"""
    return await call.runtime.search.compare(call.scope, body)


@router.route("GET /api/data/paths", Grant.READ, Docs(parameters={"objectType": "risks"}))
async def list_paths(call: Call, query: PathsRequest) -> HeldPaths:
    """List the paths that a sample of live records holds, with their types and examples"""
    return await call.runtime.paths.held(call.scope, query)


@router.route("GET /api/data/abstracts/{id:path}", Grant.READ, Docs(parameters={"id": "RISK"}))
async def list_members(call: Call, query: Paging) -> Page[Member]:
    """List an abstract or a platform interface over all its members"""
    return await call.runtime.listings.abstract(call.scope, call.path("id"), query)


@router.route("GET /api/data/views/{id:path}", Grant.READ, Docs(parameters={"id": "top-risks"}))
async def run_view(call: Call, query: Paging) -> ViewPage:
    """Run a view's remembered fetch"""
    return await call.runtime.listings.view(call.scope, call.path("id"), query)


@router.route("GET /api/data/relationships", Grant.READ, Docs(parameters={"recordId": "tracker/project/P-1"}))
async def list_edges(call: Call, query: EdgeListing) -> Page[Annotated[JsonObject, shaped_as(Edge)]]:
    """List edges, explicit and discovered"""
    return await call.runtime.listings.edges(call.scope, query)
