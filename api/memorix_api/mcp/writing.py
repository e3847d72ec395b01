"""The tools that write whole records and links."""

from pydantic import Field

from memorix_api.mcp.records import Subject
from memorix_api.mcp.tools import Effect, Result, tool
from memorix_data.format.envelope import Concept
from memorix_data.format.shapes import Shape, parse
from memorix_data.format.values import JsonObject
from memorix_data.rules.requests import BatchRequest, LinkItem, LinksRequest
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope

# These shapes describe requests whose parts the service checks itself.


class _Envelope(Subject):
    content_type: str | None = None
    concept: Concept
    data: JsonObject
    expected_revision: int | None = None
    reason: str | None = None
    step_id: str | None = None
    take_over: bool | None = None
    system: JsonObject | None = Field(None, alias="_system")


class _Batch(Shape):
    items: list[JsonObject]
    atomic: bool = False


class _Link(LinkItem):
    source: Subject = Field(alias="from")  # type: ignore[assignment]
    to: Subject  # type: ignore[assignment]


class _Links(Shape):
    items: list[_Link]
    observed_at: str | None = None


@tool("writeRecord", _Envelope, Effect.OVERWRITES)
async def write(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Create a record, or replace it whole. Give objectType and contentType, or `ref`.

    `data` must fit the schema in describeCatalog. To add a content type to a subject, copy its `recordId`
    and `concept`. With no `recordId`, the primary identifier needs its `issuer`. `expectedRevision` refuses
    the write if the record has changed; 0 means that it must not exist. For an item of listPending, add
    "_system": {"provenance": {"basedOn": {"<source>": <sourceRevision>}}}.
    """
    return await runtime.refs.write(scope, arguments)


@tool("writeRecords", _Batch, Effect.OVERWRITES)
async def write_many(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Apply up to 1000 items: writeRecord's arguments, {"op": "patch", "ref": id, "set": {"data.x": 1}} or
    {"op": "delete", "ref": id}. Unless `atomic`, each fails alone: check `counts.failed`.
    """
    return await runtime.refs.batch(scope, parse(BatchRequest, arguments))


@tool("link", _Links, Effect.OVERWRITES)
async def link(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Link or unlink records, each named by `ref` or `recordId`. Check `counts.failed`."""
    return await runtime.refs.link(scope, parse(LinksRequest, arguments))


TOOLS = (write, write_many, link)
