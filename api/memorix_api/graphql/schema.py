"""The GraphQL schema. Each resolver calls one method of the object store."""

# strawberry.field(description=...) is declared to return Any.
# mypy: allow-untyped-decorators

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import orjson
import strawberry
from graphql import DocumentNode, ListValueNode, ObjectValueNode, Undefined, ValueNode, value_from_ast_untyped
from strawberry.scalars import JSON

from memorix_data.errors import Issue, pointer
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import parse
from memorix_data.format.values import Json, JsonObject
from memorix_data.packed import as_text
from memorix_data.rules.objects import in_memory
from memorix_data.scope import Scope
from memorix_data.services.objects import NewObject, ObjectRef, ObjectRemoval, Objects, ObjectUpdate


@dataclass(slots=True)
class Context:
    """One request. Its fields take turns, and none starts once the reply has passed a page's size."""

    objects: Objects
    scope: Scope
    document: DocumentNode
    warnings: list[Issue]
    run_id: Json
    """It comes beside the document, because the specification fixes the mutations' arguments."""
    reply_bytes: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[Objects]:
        async with self.lock:
            Limit.PAGE.check(self.reply_bytes)
            yield self.objects

    def counted(self, value: Json) -> Json:
        """The value as the text that the reply will hold, which takes far less memory meanwhile."""
        text = as_text(value)
        self.reply_bytes += len(orjson.dumps(text))
        return text


Info = strawberry.Info[Context, None]


def _literal(node: ValueNode, variables: JsonObject | None = None) -> Json:
    """A variable that was not sent is absent in an object and null in a list, as in GraphQL's inputs."""
    if isinstance(node, ObjectValueNode):
        members = ((member.name.value, _literal(member.value, variables)) for member in node.fields)
        return {name: value for name, value in members if value is not Undefined}
    if isinstance(node, ListValueNode):
        items = (_literal(item, variables) for item in node.values)
        return [None if item is Undefined else item for item in items]
    return value_from_ast_untyped(node, variables)


JSON_SCALAR = strawberry.scalar(
    name="JSON",
    description="Any JSON value. In a literal, a bare word such as `number` is that string.",
    serialize=lambda value: value,
    parse_value=lambda value: value,
    parse_literal=_literal,
)


@strawberry.type
class ObjectList:
    page: strawberry.Private[list[JsonObject]]
    total: int | None = strawberry.field(description="Every match, whatever `limit` and `offset` are.")

    @strawberry.field
    def objects(self, info: Info) -> list[JSON]:
        Limit.PAGE.check(info.context.reply_bytes)
        return list(map(info.context.counted, self.page))


@strawberry.type
class Query:
    @strawberry.field(description="`{id, type, ...fields}` by id or URN, or null if there is no such object.")
    async def object(self, info: Info, ref: strawberry.ID) -> JSON | None:
        async with info.context.turn() as objects:
            found = await objects.get(info.context.scope, parse(ObjectRef, {"ref": ref}))
            return JSON(info.context.counted(found))

    @strawberry.field(description="The objects of one type that pass both `match` and `where`.")
    async def find_objects(
        self,
        info: Info,
        memory_ref: str,
        type: str,
        match: JSON | None = None,
        where: JSON | None = None,
        sort: JSON | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> ObjectList:
        filters = {"match": match, "where": where, "sort": sort, "limit": limit, "offset": offset}
        async with info.context.turn() as objects:
            found = await objects.find(in_memory(info.context.scope, memory_ref), type, filters)
            at = pointer(info.path.key)  # a document may search several times
            info.context.warnings += (Issue(**each).under(at) for each in found.get("warnings", ()))
            return ObjectList(page=found["objects"], total=found["total"])


@strawberry.type
class Mutation:
    @strawberry.field(description="Create an object in `org::agent`. A live key is never overwritten.")
    async def create_object(
        self,
        info: Info,
        memory_ref: str,
        type: str,
        fields: JSON,
        key: str | None = None,
        name: str | None = None,
    ) -> JSON:
        new = parse(
            NewObject,
            {"type": type, "fields": fields, "key": key, "name": name, "runId": info.context.run_id},
        )
        async with info.context.turn() as objects:
            created = await objects.create(in_memory(info.context.scope, memory_ref), new)
            return JSON(info.context.counted(created))

    @strawberry.field(description="Merge `fields` into an object, one level deep, atomically.")
    async def update_object(
        self, info: Info, ref: strawberry.ID, fields: JSON, reason: str | None = None
    ) -> JSON:
        update = parse(
            ObjectUpdate, {"ref": ref, "fields": fields, "reason": reason, "runId": info.context.run_id}
        )
        async with info.context.turn() as objects:
            return JSON(info.context.counted(await objects.update(info.context.scope, update)))

    @strawberry.field(description="Hide an object and keep its body; with `hard`, erase it.")
    async def delete_object(self, info: Info, ref: strawberry.ID, hard: bool | None = None) -> bool:
        removal = parse(ObjectRemoval, {"ref": ref, "hard": hard, "runId": info.context.run_id})
        async with info.context.turn() as objects:
            await objects.delete(info.context.scope, removal)
            return True
