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
    """Filter, sort, group and expand records, now or at a past moment

    docs/queries.md teaches the language. These are its finer points.

    **Filters and order**

    - An operand is data: `{"$eq": {"$gt": 1}}` matches a stored `{"$gt": 1}`, whatever its key order. `$all`
      holds on an empty array. On an abstract, an operand of the wrong type is refused only if it fits no
      member.
    - `_system`'s timestamps and `datetime` fields compare to the microsecond. The `T` may be a space, and the
      seconds and the offset's colon may be missing. A date alone is its start in UTC, and a leap second the
      end of its day. A `date` operand may be `2025-3-1`, but a stored value needs its zeros.
    - In a sort, objects and arrays follow booleans in both directions, and ties are in address order.
      `select` always keeps the address and `revision`.
    - An index serves up to 1,000 record ids, and `$any` with an equality or a range. For a `datetime` it
      reads the days around the page; unless the filter bounds the field, a sort's last pages also search the
      whole index for texts that are no times. `$related` is resolved to ids only within 20,000 edges.

    **Groups and expansions**

    - `limit` is 1,000 groups by default. Measures without `groupBy` give one group, keyed `[]`. An absent
      value, or one that fits no bucket, has the key `null`, and an array is one value.
    - A bucket's key is its start, and weeks start on Monday. A time zone never moves a plain date to another
      day.
    - `sum` and `avg` leave out what is not a number, with a warning. Over nothing, counts and sums are 0, and
      the others null. One group's distinct values may take 16 MiB.
    - `where` picks records before they are unwound, so filter elements in a measure's own `where`. A later
      path of `unwind` may lead through an earlier one, or repeat it for an array of arrays.
    - Each neighbour appears once, so cycles end, and an undirected edge matches any direction. At a past
      moment, a walk follows that moment's edges. With `expand`, the page's own records take at most half of
      its 32 MiB.

    **`trace`** runs the page's reads again under MongoDB's `explain`, so it costs more than the query. In
    `stats`, `path` is `IndexScan` or `Scan`; `rowsScanned` counts the documents read, and `rowsFilteredOut`
    those that were no candidates; `typeMismatches` counts the records, on any page, that the filter rejects
    for a value of another type.
    """
    return await call.runtime.search.query(call.scope, body)


@router.route("POST /v1/snapshot", Grant.READ, Docs(_QUERY))
async def snapshot(call: Call, body: Annotated[Json, Described(QueryDocument)]) -> Snapshot:
    """Run a query whose pages all read one `atTxTime`, by default now

    No later write is dated at or before that time, so the answer never changes, unless records are erased or
    packs change. A time in the future is refused, and so is `search`.
    """
    return await call.runtime.search.snapshot(call.scope, body)


@router.route("POST /v1/compare", Grant.READ, Docs(_COMPARE))
async def compare(call: Call, body: Annotated[Json, Described(CompareDocument)]) -> Comparison:
    """Compare a query's answers at two moments

    The query may have `find`, `where`, `select`, `markdown`, `limit` and `cursor`. A record that stopped
    matching is `removed`. `paths` names the content that differs, within `select`; a record that changed and
    changed back is not listed.
    """
    return await call.runtime.search.compare(call.scope, body)


@router.route("GET /api/data/paths", Grant.READ, Docs(parameters={"objectType": "risks"}))
async def list_paths(call: Call, query: PathsRequest) -> HeldPaths:
    """List the paths that a sample of live records holds, with their types and examples

    The sample has up to about 1,000 records. `[]` marks an array's elements.
    """
    return await call.runtime.paths.held(call.scope, query)


@router.route("GET /api/data/abstracts/{id:path}", Grant.READ, Docs(parameters={"id": "RISK"}))
async def list_members(call: Call, query: Paging) -> Page[Member]:
    """List an abstract or a platform interface over all its members

    A property whose mapping fails is absent.
    """
    return await call.runtime.listings.abstract(call.scope, call.path("id"), query)


@router.route("GET /api/data/views/{id:path}", Grant.READ, Docs(parameters={"id": "top-risks"}))
async def run_view(call: Call, query: Paging) -> ViewPage:
    """Run a view's remembered fetch"""
    return await call.runtime.listings.view(call.scope, call.path("id"), query)


@router.route("GET /api/data/relationships", Grant.READ, Docs(parameters={"recordId": "tracker/project/P-1"}))
async def list_edges(call: Call, query: EdgeListing) -> Page[Annotated[JsonObject, shaped_as(Edge)]]:
    """List edges, explicit and discovered

    An edge shows while both its subjects have a record that the caller sees. A rule that reads both `raw` and
    `snapshots` gives an edge for each row that holds the value.
    """
    return await call.runtime.listings.edges(call.scope, query)
