"""The tools for whole records: the catalog, queries, subjects, writing and pending work."""

from typing import NotRequired

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from memorix_api.mcp.tools import Effect, Result, fitted, tool
from memorix_api.mcp.warnings import for_a_model
from memorix_data.errors import Code, MemorixError
from memorix_data.format.shapes import Shape, Text, parse
from memorix_data.format.values import JsonObject
from memorix_data.grammar.predicates import invalid
from memorix_data.grammar.query import Ceilings
from memorix_data.grammar.shapes import MOST_ROWS, QueryDocument, Vector
from memorix_data.rules.requests import WriteRequest
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.feeds import PendingRequest
from memorix_data.services.reader import SubjectRequest
from memorix_data.services.search import PathsRequest
from memorix_data.services.search.replies import HeldPaths

FIND_CEILINGS = Ceilings(rows=MOST_ROWS, depth=2)
SEARCH_CEILINGS = Ceilings(rows=100, depth=2)
_MOST_HELD_PATHS = 100


class _CatalogRequest(Shape):
    object_type: Text | None = Field(None, description="Describe this one type in full.")
    content_type: Text | None = Field(None, description="Whose paths to list; the leading one by default.")


class _Query(QueryDocument):
    cursor: SkipJsonSchema[None] = None


class _SemanticQuery(_Query):
    vector: Vector


class _Envelope(WriteRequest):
    _system: NotRequired[JsonObject]


@tool("describeCatalog", _CatalogRequest, Effect.READS)
async def describe(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """List the memories (`org::agent`), object types, abstract types, relationships and embeddings.

    With `objectType`, return that type's whole declaration instead: its content types, their JSON Schemas
    by variant, and its declared fields; and as `held`, the paths that its records really have. Read it
    before you query or write that type. The flat object tools use the leading content type.
    """
    request = parse(_CatalogRequest, arguments)
    outline = await runtime.metadata.outline(scope, request.object_type)
    if request.object_type is None:
        if request.content_type:
            raise MemorixError.at(
                Code.BAD_REQUEST, "/contentType", "this narrows objectType, which is missing"
            )
        return outline
    held = await runtime.paths.held(scope, PathsRequest.model_validate(request.model_dump(by_alias=True)))
    return outline | {"held": _in_brief(held)}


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


@tool("findRecords", _Query, Effect.READS)
async def find(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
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

    `select` keeps the result small. `with` adds the subject's other records. `expand` lists relationship
    ids, or {type, direction: out|in|both, depth: 1|2, where, select}; `field` in place of `type` follows a
    refersTo field. `atValidTime` and `atTxTime` read the past. `limit` is 100 by default. There is no
    paging: if `truncated`, narrow the query.
    """
    return await _query(runtime, scope, arguments, FIND_CEILINGS)


@tool("semanticSearch", _SemanticQuery, Effect.READS)
async def search(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Find the records nearest in meaning, best first, each with a `score` from 0 to 1.

    Example: {"find": "vulnerabilities", "vector": {"text": "remote code execution in a logger", "k": 5}}.
    `text` needs an embedding that describeCatalog lists for the type; or send your own vector as `near`,
    with its `model`. `minScore` drops weak matches, and an `alpha` below 1 mixes in a keyword score.
    `where`, `select` and `expand` are as in findRecords, and `where` applies before the best `k` are taken.
    Returns {records, related, truncated}, with at most 100 records.
    """
    if arguments.get("vector") is None:
        raise invalid("/vector", 'this key is required, like {"text": "what to look for", "k": 5}')
    return await _query(runtime, scope, arguments, SEARCH_CEILINGS)


async def _query(runtime: Runtime, scope: Scope, arguments: JsonObject, ceilings: Ceilings) -> Result:
    document = {key: value for key, value in arguments.items() if key != "cursor"}
    if type(document.get("limit")) is int:
        document["limit"] = min(document["limit"], ceilings.rows)
    reply: JsonObject = for_a_model(await runtime.search.query(scope, document, ceilings))
    reply["truncated"] = reply.pop("nextCursor") is not None
    # Cutting records would leave their neighbours unexplained.
    return reply if reply["related"] else fitted(reply, "groups" if "groups" in reply else "records")


@tool("readSubject", SubjectRequest, Effect.READS)
async def read_subject(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Read everything known about one thing: its records of every content type and variant.

    Returns {objectType, recordId, title, contents: {contentType: [records]}, missingRequired}. A flat
    object's `recordId` is its key.
    """
    return await runtime.reader.subject(scope, parse(SubjectRequest, arguments))


@tool("writeRecord", _Envelope, Effect.OVERWRITES)
async def write(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Create a record, or replace it whole, from its envelope. Returns {status, record, warnings}.

    `data` must fit the content type's schema, which describeCatalog shows. To add a content type to a
    subject, copy `recordId` and `concept` from one of its records. With no `recordId`, the primary
    identifier needs its `issuer`. `expectedRevision` refuses the write if the record has changed since you
    read it; 0 means that it must not exist. For an item of listPending, add
    "_system": {"provenance": {"basedOn": {"<source>": <sourceRevision>}}}, which takes it off the list.
    """
    return await runtime.content.write(scope, arguments)


@tool("listPending", PendingRequest, Effect.READS)
async def list_pending(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """List the subjects that have a `source` record, and a `contentType` record that is missing or stale.

    Returns {items: [{recordId, sourceRevision, reason}], nextCursor}. For each item, call readSubject and
    then writeRecord. More may follow until `nextCursor` is null.
    """
    return await runtime.feeds.pending(scope, parse(PendingRequest, arguments))


TOOLS = (describe, find, search, read_subject, write, list_pending)
