"""Queries and listings."""

from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from memorix_api.calls import Call
from memorix_api.routing import Described, Docs, Router
from memorix_api.shapes import Page
from memorix_data.format.envelope import Envelope, SubjectReference
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.shapes import CompareDocument, QueryDocument
from memorix_data.scope import Grant
from memorix_data.services.search import EdgeListing, Listing, Paging

router = Router("Queries")

_QUERY = {"find": "RISK", "where": {"severity": {"$gte": 7}}, "expand": ["OWNED_BY"]}
_COMPARE = {"query": {"find": "RISK"}, "from": {"atValidTime": "2025-03-01T00:00:00Z"}, "to": {}}


class Found(TypedDict):
    """A record's envelope, or the paths of it that `select` names."""

    objectType: str
    contentType: str
    recordId: str
    revision: int
    data: dict[str, Any]
    properties: NotRequired[dict[str, Any]]
    score: NotRequired[float]


class Edge(TypedDict("_From", {"from": SubjectReference})):
    to: SubjectReference
    relationshipId: str
    relationshipDefinitionId: str
    data: NotRequired[dict[str, Any]]
    ruleId: NotRequired[str]


class Related(TypedDict):
    type: str
    direction: Literal["out", "in", "both"]
    records: list[Found]
    edges: list[Edge]
    truncated: bool
    related: NotRequired[list["Related"]]


class Group(TypedDict):
    key: list[Any]
    count: int


class Stats(TypedDict):
    path: Literal["IndexScan", "Scan"]
    indexes: list[str]
    rowsScanned: int
    rowsFilteredOut: int
    typeMismatches: int
    rowsReturned: int
    durationUs: int


class Answer(TypedDict):
    records: list[Found]
    related: list[Related]
    nextCursor: str | None
    total: NotRequired[int]
    groups: NotRequired[list[Group]]
    stats: NotRequired[Stats]


class Snapshot(Answer):
    atTxTime: str


class ChangedRecord(TypedDict):
    objectType: str
    contentType: str
    recordId: str
    variant: str
    paths: list[str]
    before: Found
    after: Found


class Comparison(TypedDict):
    added: list[Found]
    removed: list[Found]
    changed: list[ChangedRecord]
    nextCursor: str | None


class Member(TypedDict):
    objectType: str
    recordId: str
    properties: dict[str, Any]


@router.route("GET /api/data/content", Grant.READ, Docs(Page[Envelope]))
async def list_records(call: Call, query: Listing) -> JsonObject:
    """List a content type's records in address order"""
    return await call.runtime.listings.content(call.scope, query)


@router.route("POST /v1/query", Grant.READ, Docs(Answer, _QUERY))
async def query(call: Call, body: Annotated[Json, Described(QueryDocument)]) -> JsonObject:
    """Filter, sort, group and expand records, now or at a past moment"""
    return await call.runtime.search.query(call.scope, body)


@router.route("POST /v1/snapshot", Grant.READ, Docs(Snapshot, _QUERY))
async def snapshot(call: Call, body: Annotated[Json, Described(QueryDocument)]) -> JsonObject:
    """Run a query whose pages all read one `atTxTime`, by default now"""
    return await call.runtime.search.snapshot(call.scope, body)


@router.route("POST /v1/compare", Grant.READ, Docs(Comparison, _COMPARE))
async def compare(call: Call, body: Annotated[Json, Described(CompareDocument)]) -> JsonObject:
    """Compare a query's answers at two moments"""
    return await call.runtime.search.compare(call.scope, body)


@router.route("GET /api/data/abstracts/{id:path}", Grant.READ, Docs(Page[Member]))
async def list_members(call: Call, query: Paging) -> JsonObject:
    """List an abstract or a platform interface over all its members"""
    return await call.runtime.listings.abstract(call.scope, call.path("id"), query)


@router.route("GET /api/data/views/{id:path}", Grant.READ, Docs(Page[Member]))
async def run_view(call: Call, query: Paging) -> JsonObject:
    """Run a view's remembered fetch"""
    return await call.runtime.listings.view(call.scope, call.path("id"), query)


@router.route("GET /api/data/relationships", Grant.READ, Docs(Page[Edge]))
async def list_edges(call: Call, query: EdgeListing) -> JsonObject:
    """List edges, explicit and discovered"""
    return await call.runtime.listings.edges(call.scope, query)
