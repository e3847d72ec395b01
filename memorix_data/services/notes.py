"""An agent's notes: ordinary records of a shipped pack, which is installed with the first of them."""

from dataclasses import dataclass, replace
from typing import Annotated
from urllib.parse import quote

import orjson
from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format.address import checked_key
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import Shape, Text
from memorix_data.format.times import now, parse_duration, timestamp
from memorix_data.format.values import JsonObject
from memorix_data.grammar.query import parse_query
from memorix_data.grammar.shapes import LONGEST_SEARCH
from memorix_data.metadata.visible import Visible
from memorix_data.planning.plan import Plan
from memorix_data.planning.planner import plan_query
from memorix_data.rules.objects import generated_key, narrowed, object_id
from memorix_data.scope import Grant, Scope
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.content import Content
from memorix_data.services.installer import Installer
from memorix_data.services.search import Executor
from memorix_data.shipped import shipped_pack

AGENT = "memorix.memory"
NOTES = "memorix-notes"
_TITLE_CHARS = 80
_TEXT_CHARS = 500
_MOST_TAGS = 20
_VECTOR_WAIT_SECONDS = 1
"""So that a note is found by its meaning right after it is kept."""


def _duration(text: str) -> str:
    if parse_duration(text) is None:
        raise ValueError("expected a length of time, like 90s, 15m, 24h, 30d or 2w")
    return text


def _worded(text: str) -> str:
    if text.isspace():
        raise ValueError("expected more than white space")
    return text


Name = Annotated[Text, Field(max_length=200)]
Names = Annotated[list[Name], Field(max_length=_MOST_TAGS)]


class NewNote(Shape):
    text: Annotated[Text, AfterValidator(_worded)]
    key: Text | None = None
    tags: Names | None = None
    about: list[Text] | None = Field(None, description="Record ids.")
    expires_in: Annotated[str, AfterValidator(_duration)] | None = Field(None, description="Like 2h or 30d.")
    memory: Name = "default"


class Question(Shape):
    text: Annotated[Text, Field(max_length=LONGEST_SEARCH), AfterValidator(_worded)]
    tags: Names | None = Field(None, description="All must be present.")
    memory: Name = "default"
    types: Names | None = Field(None, description="Object types to search in place of notes.")
    limit: int = Field(5, ge=1, le=100)


class Recalled(TypedDict):
    id: str
    title: str
    text: str
    score: float
    updatedAt: str


@dataclass(frozen=True, slots=True)
class Notes:
    catalogs: Catalogs
    installer: Installer
    content: Content
    executor: Executor

    async def remember(self, scope: Scope, note: NewNote) -> JsonObject:
        """Keep a note, in place of the one that has its key in its memory. The reply has its object's id."""
        scope.require(Grant.WRITE)
        scope = narrowed(scope, scope.org, AGENT)
        envelope = _envelope(note)
        if AGENT not in (await self.catalogs.current(scope.org)).packs:
            await self._install(scope)
        await self.content.write(scope, envelope)
        return {"id": object_id(envelope, scope.org, await self.catalogs.visible(scope))}

    async def recall(self, scope: Scope, question: Question) -> JsonObject:
        """The notes, or the records of some types, that match best. A long text is given in part."""
        scope.require(Grant.READ)
        if not question.types:
            scope = narrowed(scope, scope.org, AGENT)
            if AGENT not in (await self.catalogs.current(scope.org)).packs:
                return {"items": []}
        visible = await self.catalogs.visible(scope)
        found, _ = await self.executor.run(scope, visible, _plan(visible, question))
        reply: JsonObject = {"items": [_recalled(each, scope.org, visible) for each in found["records"]]}
        return reply | {"warnings": found["warnings"]} if found["warnings"] else reply

    async def _install(self, scope: Scope) -> None:
        """The pack is the service's own, so the service lends the grants for it. It replaces none."""
        lent = replace(scope, grants=scope.grants | {Grant.METADATA, Grant.PURGE}, own_agents=None)
        try:
            await self.installer.ensure(lent, shipped_pack("memory"), if_none_match="*")
        except MemorixError as error:
            if error.code is not Code.CATALOG_STALE:
                raise


def _envelope(note: NewNote) -> JsonObject:
    key = note.key or generated_key()
    data = note.model_dump(include={"text", "memory", "tags", "about"}, exclude_none=True)
    if length := parse_duration(note.expires_in):
        data["expiresAt"] = timestamp(now() + length)
    # Quoted, a memory holds no '/', so no two memories share a record id.
    memory = quote(note.memory, safe="")
    checked_key(key, Limit.RECORD_ID, "/key")
    at = "/key" if len(key.encode()) > len(memory) else "/memory"
    return {
        "objectType": NOTES,
        "contentType": "notes",
        "recordId": checked_key(f"{memory}/{key}", Limit.RECORD_ID, at),
        "concept": {
            "title": _title(note.text),
            "identifiers": {"primary": {"kind": "key", "value": key}},
        },
        "data": data,
    }


def _plan(visible: Visible, question: Question) -> Plan:
    for n, name in enumerate(question.types or ()):
        try:
            visible.object_type(name)
        except MemorixError as error:
            raise error.under(pointer("types", n)) from None
    types = question.types or [NOTES]
    where: list[JsonObject] = [{"tags": {"$any": {"$eq": tag}}} for tag in question.tags or ()]
    if NOTES in types:
        # An expired note is deleted only within a minute.
        kept = {"memory": {"$eq": question.memory}, "$not": {"expiresAt": {"$lte": timestamp(now())}}}
        where.append({"$or": [{"$.objectType": {"$ne": NOTES}}, kept]} if question.types else kept)
    document = {
        "find": None if question.types else NOTES,
        "where": {"$and": where} if where else None,
        "search": {"text": question.text, "wait": 0 if question.types else _VECTOR_WAIT_SECONDS},
        "limit": question.limit,
    }
    plan = plan_query(visible, parse_query(document))
    # The asker wrote no path, so none needs explaining.
    return replace(plan, sources=tuple(each for each in plan.sources if each.route[0] in types), mentions=())


def _recalled(record: JsonObject, org: str, visible: Visible) -> Recalled:
    title, text = record["concept"]["title"], " … ".join(each["text"] for each in record["passages"])
    if record["objectType"] == NOTES:
        whole = record["data"]["text"]
        title = _title(whole)  # an update of the object leaves the stored title as it was
        if _clipped(whole, _TEXT_CHARS) == whole:
            text = whole
        else:
            best = next((each["text"] for each in record["passages"] if each["path"] == "data.text"), whole)
            text = f"{'' if whole.startswith(best) else '…'}{best}{'' if whole.endswith(best) else '…'}"
    return {
        "id": object_id(record, org, visible),
        "title": _clipped(title, _TITLE_CHARS),
        "text": _clipped(text, _TEXT_CHARS),
        "score": round(record["score"], 3),
        "updatedAt": record["_system"]["modifiedAt"],
    }


def _title(text: str) -> str:
    return _clipped(next(iter(text.strip().splitlines()), ""), _TITLE_CHARS)


def _clipped(text: str, most: int) -> str:
    """At most so many characters as a reader gets them, in JSON. An ellipsis marks a cut."""
    kept = text[:most]
    while (excess := len(orjson.dumps(kept).decode()) - 2 - most) > 0:
        kept = kept[: -max(excess // 6, 1)]  # an escape takes up to six
    return text if kept == text else kept[:-1] + "…"
