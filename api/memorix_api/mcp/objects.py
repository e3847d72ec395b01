"""The object store's five tools."""

from pydantic import Field

from memorix_api.mcp.fitting import Listing, chars, fitted
from memorix_api.mcp.tools import Effect, Memory, tool
from memorix_api.mcp.warnings import for_a_model
from memorix_data.format.shapes import Shape, Text, parse
from memorix_data.format.values import JsonObject
from memorix_data.grammar.objects import DEFAULT_OBJECTS, MOST_OBJECTS
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.objects import NewObject, ObjectRef, ObjectRemoval, ObjectUpdate


class _Collection(Shape):
    type: Text


class _Search(_Collection):
    """Describes the filters, which the object store checks itself."""

    match: JsonObject = Field({}, description='Equal values by field, like {"stage": "seed"}.')
    where: JsonObject | None = None
    sort: JsonObject = Field(
        {}, description='One field, like {"name": "asc"} or {"$._system.modifiedAt": "desc"}.'
    )
    limit: int = Field(DEFAULT_OBJECTS, ge=1, le=MOST_OBJECTS)
    offset: int = Field(0, ge=0)


@tool("hadron_create_object", NewObject, Effect.ADDS, Memory.REQUIRED, untold=["runId"])
async def create(runtime: Runtime, scope: Scope, arguments: JsonObject) -> JsonObject:
    """Create an object of a type in describeCatalog. Returns {id, type, ...fields}; `id` is its `ref`.

    Give a `key` if the thing has a natural name: a retry is then OBJECT_EXISTS, and makes no twin.
    """
    return await runtime.objects.create(scope, parse(NewObject, arguments))


@tool("hadron_get_object", ObjectRef, Effect.READS, Memory.NONE)
async def get(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing | str:
    """Read one object as {id, type, ...fields}, or get the text "Object not found."."""
    found = await runtime.objects.get(scope, parse(ObjectRef, arguments))
    if found is None:
        return "Object not found."
    # Any key of a flat object may be a field, so one that is cut keeps its fields apart, the smallest first.
    fields = dict(sorted(found.items(), key=lambda field: chars(field[1])))
    apart = {"id": fields.pop("id"), "type": fields.pop("type"), "fields": fields}
    return Listing(apart, ["fields"], "use findRecords with select", uncut=found)


@tool(
    "hadron_update_object",
    ObjectUpdate,
    Effect.OVERWRITES,
    Memory.NONE,
    untold=["runId"],
    bare=["ref", "reason"],
)
async def update(runtime: Runtime, scope: Scope, arguments: JsonObject) -> JsonObject:
    """Merge `fields` into an object, keeping its others, and return the whole object."""
    return await runtime.objects.update(scope, parse(ObjectUpdate, arguments))


@tool("hadron_delete_object", ObjectRemoval, Effect.OVERWRITES, Memory.NONE, untold=["runId"], bare=["ref"])
async def delete(runtime: Runtime, scope: Scope, arguments: JsonObject) -> JsonObject:
    """Delete an object, keeping its body. A type that keeps none refuses with DELETE_NEEDS_HARD."""
    await runtime.objects.delete(scope, parse(ObjectRemoval, arguments))
    return {"deleted": True}


@tool("hadron_find_objects", _Search, Effect.READS, Memory.REQUIRED)
async def find(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """Find the objects of one type that pass both `match` and `where`. Returns {objects, total, warnings?}.

    `where` is {"and": [...]}, {"or": [...]}, {"not": {...}} or a leaf such as
    {"path": ["fundingUsd"], "as": "number", "gt": 1000000}. A leaf has one of eq, ne, in, lt, lte, gt, gte,
    between ([least, greatest], inclusive), exists (true or false) and contains. `as` is optional: text,
    number, datetime or boolean.

    `limit` is 200 at most. For the next page, add the number of objects returned to `offset`.
    """
    filters = dict(arguments)
    collection = parse(_Collection, {"type": filters.pop("type")} if "type" in filters else {})
    found = for_a_model(await runtime.objects.find(scope, collection.type, filters))
    narrower = "narrow where, or add the number of objects returned to offset"
    return Listing(found, ["objects"], narrower, uncut=fitted(found, "objects"))


TOOLS = (create, get, update, delete, find)
