"""The object store's five tools."""

from pydantic import Field

from memorix_api.mcp.tools import Effect, Memory, Result, fitted, tool
from memorix_api.mcp.warnings import for_a_model
from memorix_data.format.shapes import Shape, Text, parse
from memorix_data.format.values import JsonObject
from memorix_data.grammar.objects import DEFAULT_OBJECTS, MOST_OBJECTS
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.objects import NewObject, ObjectRef, ObjectRemoval, ObjectUpdate


class _Collection(Shape):
    type: Text = Field(description="The object type to search.")


class _Search(_Collection):
    """Describes the filters, which the object store checks itself."""

    match: JsonObject = Field({}, description='Equal values by field, like {"stage": "seed"}.')
    where: JsonObject | None = Field(None, description="A predicate; see the tool's description.")
    sort: JsonObject = Field({}, description='One field, like {"name": "asc"} or {"name": "desc"}.')
    limit: int = Field(DEFAULT_OBJECTS, ge=1, le=MOST_OBJECTS)
    offset: int = Field(0, ge=0)


@tool("hadron_create_object", NewObject, Effect.ADDS, Memory.REQUIRED)
async def create(runtime: Runtime, scope: Scope, arguments: JsonObject) -> JsonObject:
    """Create an object and return it as {id, type, ...fields}. Keep `id` to get, update or delete it.

    `fields` must fit the type's schema, which describeCatalog shows. A `key` that a live object has is
    refused with OBJECT_EXISTS; give one when the thing has a natural name, so that a retry makes no twin.
    """
    return await runtime.objects.create(scope, parse(NewObject, arguments))


@tool("hadron_get_object", ObjectRef, Effect.READS, Memory.IN_REF)
async def get(runtime: Runtime, scope: Scope, arguments: JsonObject) -> JsonObject | str:
    """Read one object as {id, type, ...fields}, or get the text "Object not found."."""
    return await runtime.objects.get(scope, parse(ObjectRef, arguments)) or "Object not found."


@tool("hadron_update_object", ObjectUpdate, Effect.OVERWRITES, Memory.IN_REF)
async def update(runtime: Runtime, scope: Scope, arguments: JsonObject) -> JsonObject:
    """Merge `fields` into an object, one level deep, and return the whole object.

    Fields that you do not name are kept. The result must fit the type's schema, or nothing changes.
    """
    return await runtime.objects.update(scope, parse(ObjectUpdate, arguments))


@tool("hadron_delete_object", ObjectRemoval, Effect.OVERWRITES, Memory.IN_REF)
async def delete(runtime: Runtime, scope: Scope, arguments: JsonObject) -> JsonObject:
    """Delete an object: it leaves reads and searches, and its body is kept.

    A type that keeps no deleted bodies refuses with DELETE_NEEDS_HARD. `hard: true` cannot be undone.
    """
    await runtime.objects.delete(scope, parse(ObjectRemoval, arguments))
    return {"deleted": True}


@tool("hadron_find_objects", _Search, Effect.READS, Memory.REQUIRED)
async def find(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Find the objects of one type that pass both `match` and `where`. Returns {objects, total, warnings?}.

    `where` is {"and": [...]}, {"or": [...]}, {"not": {...}} or a leaf such as
    {"path": ["fundingUsd"], "as": "number", "gt": 1000000}. A leaf has one of eq, ne, in, lt, lte, gt, gte,
    between ([least, greatest], inclusive), exists (true or false) and contains. `as` is optional: text,
    number, datetime or boolean. At most 4 levels, 32 leaves and 100 items in `in`.

    `total` counts every match. For the next page, add the number of objects returned to `offset`.
    """
    filters = dict(arguments)
    collection = parse(_Collection, {"type": filters.pop("type")} if "type" in filters else {})
    return fitted(for_a_model(await runtime.objects.find(scope, collection.type, filters)), "objects")


TOOLS = (create, get, update, delete, find)
