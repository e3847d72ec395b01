"""The object store: records as flat objects, over the one writer and the one planner."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from memorix_data.errors import Code, IssueJson, MemorixError
from memorix_data.format.shapes import Shape, Text
from memorix_data.format.values import JsonObject
from memorix_data.grammar.objects import parse_find_objects
from memorix_data.grammar.predicates import Condition, invalid, leaves
from memorix_data.grammar.query import Query
from memorix_data.metadata.visible import Visible
from memorix_data.packed import as_text, reshaped
from memorix_data.planning.planner import plan_objects
from memorix_data.rules.commands import Command
from memorix_data.rules.objects import (
    RESERVED_FIELDS,
    Ref,
    flat,
    generated_key,
    narrowed,
    plan_create,
    plan_merge,
    plan_removal,
)
from memorix_data.rules.requests import InRun, Note
from memorix_data.scope import Grant, Scope
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.reader import OneRequest, Reader
from memorix_data.services.search import Executor
from memorix_data.services.writer import Writer

_NAMES_NOTHING = frozenset(
    {
        Code.BAD_REQUEST,
        Code.LIMIT_EXCEEDED,
        Code.AGENT_NOT_FOUND,
        Code.RECORD_NOT_FOUND,
        *(code for code in Code if code.name.startswith("ROUTE_")),
    }
)
_IN_DATA = re.compile(r"^/data(?=[/:]|$)")
_QUERY_ADVICE = re.compile(r"; [^;]*\$any[^;]*$")
_OBJECT_ADVICE = "; here, contains finds a whole element, and a query of records can look inside one"


class FoundObjects(TypedDict):
    objects: list[JsonObject]
    total: int
    warnings: NotRequired[list[IssueJson]]


class NewObject(InRun):
    type: Text
    fields: JsonObject = Field(description="None may be called `id` or `type`.")
    key: Text | None = Field(None, description="A natural id with no ':'; generated if omitted.")
    name: Text | None = Field(
        None, description="The title; by default the field `name` or `title`, or the key."
    )


class ObjectRef(Shape):
    ref: str = Field(description="Its `id`, or `org::agent::type:key`.")


class ObjectUpdate(ObjectRef, InRun):
    fields: JsonObject = Field(description="Null is stored; an object is replaced whole.")
    reason: Note | None = Field(None, description="Kept in the history.")


class ObjectRemoval(ObjectRef, InRun):
    hard: bool | None = Field(None, description="Erase the object and its history for good.")


@dataclass(frozen=True, slots=True)
class Objects:
    """Each method checks its own grant, and that the key allows the org that a ref names."""

    catalogs: Catalogs
    writer: Writer
    reader: Reader
    executor: Executor

    async def create(self, scope: Scope, new: NewObject) -> JsonObject:
        """Never overwrites a live object; a deleted one's key is free."""
        scope.require(Grant.WRITE)
        key = new.key or generated_key()
        return await self._written(
            scope,
            lambda visible: plan_create(visible.route(new.type), scope.caller, key, new.name, new.fields),
            new.run_id,
        )

    async def get(self, scope: Scope, request: ObjectRef) -> JsonObject | None:
        """None when the ref names no live object that the caller sees."""
        scope.require(Grant.READ)
        try:
            scope, ref = _resolved(scope, request)
            visible = await self.catalogs.visible(scope)
            _, address = ref.locate(visible)
            record = await self.reader.one(scope, OneRequest.model_validate(address.to_json()))
        except MemorixError as error:
            if error.code in _NAMES_NOTHING:
                return None
            raise
        return flat(record, scope.org, visible)

    async def update(self, scope: Scope, update: ObjectUpdate) -> JsonObject:
        """A shallow merge, judged on its result. Concurrent merges of different fields all survive."""
        scope.require(Grant.WRITE)
        scope, ref = _resolved(scope, update)
        return await self._written(
            scope,
            lambda visible: plan_merge(visible, scope.caller, ref, update.fields, update.reason),
            update.run_id,
        )

    async def delete(self, scope: Scope, removal: ObjectRemoval) -> None:
        """Without `hard`, the body is kept or the delete is refused."""
        scope.require(Grant.WRITE)
        if removal.hard:
            scope.require(Grant.PURGE)
        scope, ref = _resolved(scope, removal)
        await self.writer.run(
            scope,
            lambda visible: plan_removal(visible, scope.caller, ref, hard=bool(removal.hard)),
            removal.run_id,
        )

    async def find(self, scope: Scope, object_type: str, filters: JsonObject) -> FoundObjects:
        """The objects for `match`, `where`, `sort`, `limit` and `offset`. The total is exact."""
        visible = await self.executor.visible(scope)
        query = parse_find_objects(object_type, filters)
        _check_names(query)
        reply, _ = await self.executor.run(scope, visible, plan_objects(visible, query))
        objects = await reshaped(lambda each: flat(each, scope.org, visible), reply["records"], pack=as_text)
        found: FoundObjects = {"objects": objects, "total": reply["total"]}
        if reply["warnings"]:
            found["warnings"] = [
                {**each, "message": _QUERY_ADVICE.sub(_OBJECT_ADVICE, each["message"])}
                for each in reply["warnings"]
            ]
        return found

    async def _written(
        self, scope: Scope, plan: Callable[[Visible], Command], run_id: str | None
    ) -> JsonObject:
        # The packs may change once the write has committed, so the reply follows those that it passed.
        planned_under: list[Visible] = []

        def noted(visible: Visible) -> Command:
            planned_under.append(visible)
            return plan(visible)

        try:
            outcome = await self.writer.run(scope, noted, run_id)
        except MemorixError as error:
            raise _about_fields(error) from None
        assert outcome.row is not None
        return flat(outcome.row, scope.org, planned_under[-1])


def _resolved(scope: Scope, request: ObjectRef) -> tuple[Scope, Ref]:
    ref = Ref.parse(request.ref)
    return narrowed(scope, ref.org, ref.agent), ref


def _check_names(query: Query) -> None:
    """A record's own `data.id` and `data.type` are hidden from filters as they are from replies."""
    filtered = (leaf.name for leaf in leaves(query.where) if isinstance(leaf, Condition))
    for name in (*filtered, *(key.name for key in query.sort)):
        if name.path[0] == "data" and any(key in RESERVED_FIELDS for key in name.path[1:2]):
            raise invalid(name.at, f"{name.path[1]!r} is reserved for the object itself, and is not a field")


def _about_fields(error: MemorixError) -> MemorixError:
    """The caller sent as `fields` what the record holds as `data`."""
    issues = [replace(issue, path=_IN_DATA.sub("/fields", issue.path)) for issue in error.issues]
    return MemorixError(error.code, _IN_DATA.sub("/fields", error.message), issues, **error.details)
