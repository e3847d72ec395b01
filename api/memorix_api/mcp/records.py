"""The tools for whole records: the catalog, queries, subjects, writing and pending work."""

from typing import NotRequired

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from memorix_api.mcp.tools import Effect, Result, fitted, tool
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

FIND_CEILINGS = Ceilings(rows=MOST_ROWS, depth=2)
SEARCH_CEILINGS = Ceilings(rows=100, depth=2)


class _CatalogRequest(Shape):
    object_type: Text | None = Field(None, description="Describe this one type in full.")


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
    by variant, and its declared fields. Read it before you write that type. The flat object tools use the
    leading content type.
    """
    return await runtime.metadata.outline(scope, parse(_CatalogRequest, arguments).object_type)


@tool("findRecords", _Query, Effect.READS)
async def find(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Query whole records. Returns {records, related, truncated}, and `total` if `count` is true.

    `find` is an object type, "objectType/contentType" or an abstract type. `where` maps each path to an
    operator object, never to a bare value: {"severity": {"$gte": 7}, "$or": [{...}, {...}]}. The operators
    are $eq $ne $gt $gte $lt $lte $in $nin $exists $contains $prefix. A single name is a field of `data`,
    except recordId; envelope paths such as concept.title work too.

    `sort` is [{"path": "severity", "order": "desc"}]. `select` lists the paths to return, and keeps the
    result small. `groupBy` returns counts by value. `expand` lists relationship ids, or
    {"type": id, "direction": "out" | "in" | "both", "depth": 1 or 2}. `atValidTime` and `atTxTime` read a
    past state. `limit` is 100 by default and 1000 at most. There is no paging: if `truncated` is true,
    narrow the query.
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
    reply: JsonObject = {**await runtime.search.query(scope, document, ceilings)}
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
