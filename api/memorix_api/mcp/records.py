"""The tools that read whole records: the catalog, queries, subjects, histories and pending work."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import Field

from memorix_api.mcp.fitting import Answer, Listing, fitted
from memorix_api.mcp.tools import Effect, tool
from memorix_api.mcp.warnings import for_a_model
from memorix_data.errors import Code, MemorixError
from memorix_data.format.shapes import PageSize, Shape, Text, parse
from memorix_data.format.values import JsonObject
from memorix_data.grammar.predicates import invalid
from memorix_data.grammar.query import Ceilings
from memorix_data.grammar.shapes import MOST_ROWS, QueryDocument
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.feeds import PendingRequest
from memorix_data.services.search import PathsRequest
from memorix_data.services.search.replies import HeldPaths

FIND_CEILINGS = Ceilings(rows=MOST_ROWS, depth=2)
SEARCH_CEILINGS = Ceilings(rows=100, depth=2)
_MOST_HELD_PATHS = 100


class _CatalogRequest(Shape):
    object_type: Text | None = None
    content_type: Text | None = Field(None, description="Whose paths to list; the leading one by default.")


class _Query(QueryDocument):
    """The tools' own descriptions explain these two."""

    find: Text | None = None
    expand: list[Any] | None = None


class Subject(Shape):
    """Describes the two ways to name one, which the service checks itself."""

    ref: str | None = None
    object_type: str | None = None
    record_id: str | None = None


class _History(Subject):
    content_type: str | None = None
    variant: str | None = None
    limit: PageSize = 100
    cursor: str | None = None


@tool("describeCatalog", _CatalogRequest, Effect.READS)
async def describe(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """List the memories (`org::agent`), object types, abstract types, relationships and embeddings.

    With `objectType`: that type's content types, schemas and fields, and as `held` the paths that its
    records really have. Read it before you query or write the type. Objects use the leading content type.
    """
    request = parse(_CatalogRequest, arguments)
    outline = await runtime.metadata.outline(scope, request.object_type)
    if request.object_type is None:
        if request.content_type:
            raise MemorixError.at(
                Code.BAD_REQUEST, "/contentType", "this narrows objectType, which is missing"
            )
        return Listing(outline, list(outline), "name one objectType or memoryUrn")
    held = await runtime.paths.held(scope, PathsRequest.model_validate(request.model_dump(by_alias=True)))
    parts = ["objectTypes.*.contentTypes", "objectTypes.*.fields", "held.paths", "objectTypes.*.functions"]
    return Listing(outline | {"held": _in_brief(held)}, parts, "name one memoryUrn")


def _in_brief(held: HeldPaths) -> JsonObject:
    """A line for each of the commonest paths. The service's own bookkeeping is alike in every type."""
    own = [each for each in held["items"] if not each["path"].startswith("_")]
    kept = sorted(own, key=lambda each: -each["share"])[:_MOST_HELD_PATHS]
    lines = {
        each["path"]: f"{'|'.join(each['types']) or 'absent'} in {each['share'] * 100:.3g}%"
        + "".join(f", like {example!r:.60}" for example in each["examples"][:1])
        for each in own
        if each in kept
    }
    return {
        "sampled": held["sampled"],
        "paths": lines,
        "truncated": held["truncated"] or len(own) > len(kept),
    }


@tool("findRecords", _Query, Effect.READS, untold=["cursor"])
async def find(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """Query records. Returns {records or groups, related, truncated, warnings}; `count` adds `total`.
    Read `warnings` before you trust an empty answer.

    `find` is an object type, "objectType/contentType" or an abstract type. A single name is a field of
    `data`, except recordId; envelope paths such as concept.title work too.

    `where` maps paths to operator objects, never bare values: {"severity": {"$gte": 7}}. Operators: $eq $ne
    $gt $gte $lt $lte $in $nin $exists $contains $prefix, and "$ignoreCase": true. A path does not enter
    arrays: {"lines": {"$any": {"qty": {"$gt": 1}}}, "tags": {"$all": {"$ne": "x"}, "$size": {"$gt": 0}}}.
    Beside paths: $and, $or, $not, $has: {contentType, variant?, where?} for the subject's other records,
    and $related: {type, direction?, where?, count?: {"$gte": 2}} for its neighbours.

    Let it count and add: "groupBy": ["status", {"path": "at", "by": "month"}], "measures": {"usd":
    {"op": "sum", "path": "usd"}}, "sort": [{"measure": "usd", "order": "desc"}]. `unwind` makes each
    element of an array a row.

    `search` ranks by words and meaning, in every type if `find` is left out.

    `select` keeps the result small. `with` adds the subject's other records. `expand` lists relationship
    ids, or {type, direction: out|in|both, depth: 1|2, where, select}; `field` in place of `type` follows a
    refersTo field. `atValidTime` and `atTxTime` read the past. `limit` is 100 by default. There is no
    paging: if `truncated`, narrow the query.
    """
    return await _query(runtime, scope, arguments, FIND_CEILINGS)


@tool("semanticSearch", _Query, Effect.READS, untold=["cursor", "with", "measures", "unwind"])
async def search(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """Find up to 100 records, best first, each with a `score`. Give `search` or `vector`.

    `search` needs no model, and adds `passages`; a "quoted phrase" must appear. `vector` ranks by meaning
    alone: its `text` needs an embedding that describeCatalog lists, or send your own `near` and `model`.
    The other arguments are findRecords', and `where` applies first.
    """
    if not arguments.keys() & {"vector", "search"}:
        raise invalid("/vector", 'this key is required, or else search, like {"text": "what to look for"}')
    return await _query(runtime, scope, arguments, SEARCH_CEILINGS)


async def _query(runtime: Runtime, scope: Scope, arguments: JsonObject, ceilings: Ceilings) -> Listing:
    document = {key: value for key, value in arguments.items() if key != "cursor"}
    if type(document.get("limit")) is int:
        document["limit"] = min(document["limit"], ceilings.rows)
    reply: JsonObject = for_a_model(await runtime.search.query(scope, document, ceilings))
    reply["truncated"] = reply.pop("nextCursor") is not None
    key = "groups" if "groups" in reply else "records"
    parts = [key, "related.*.records", "related.*.edges", "related.*.related"]
    narrower = "narrow where, lower limit, select fewer paths, or let count or groupBy do the adding"
    # Unasked, cutting records would leave their neighbours unexplained.
    return Listing(reply, parts, narrower, uncut=reply if reply["related"] else fitted(reply, key))


@tool("readSubject", Subject, Effect.READS)
async def read_subject(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """Read one thing's records of every content type. Give `ref`, or objectType and recordId."""
    return Listing(
        await runtime.refs.subject(scope, arguments), ["contents.*"], "use findRecords with select"
    )


@tool("readHistory", _History, Effect.READS)
async def read_history(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """List a record's revisions, newest first: who changed what, when and why. Give `ref`, or its address."""
    return await paged(lambda asked: runtime.refs.history(scope, asked), arguments)


@tool(
    "listPending",
    PendingRequest,
    Effect.READS,
    untold=["orphans"],
    bare=["cursor", "contentType", "source", "variant"],
)
async def list_pending(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """List the subjects that have a `source` record, and a `contentType` record that is missing or stale.

    For each, call readSubject and then writeRecord. Go on until `nextCursor` is null.
    """
    return await paged(lambda asked: runtime.feeds.pending(scope, parse(PendingRequest, asked)), arguments)


async def paged(read: Callable[[JsonObject], Awaitable[Answer]], arguments: JsonObject) -> Listing:
    """A page of `items`, which `read` gives for the arguments `limit` and `cursor`."""
    narrower = "go on from nextCursor, if there is one"
    return Listing(
        await read(arguments), ["items"], narrower, shorter=lambda n: read(arguments | {"limit": n})
    )


TOOLS = (describe, find, search, read_subject, read_history, list_pending)
