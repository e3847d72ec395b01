"""The object store's view of a record: how it is named, what it shows, and the commands that change it."""

import re
import secrets
from dataclasses import dataclass, replace
from typing import NamedTuple

from memorix_data.errors import Code, MemorixError, RevisionConflict, pointer
from memorix_data.format import times
from memorix_data.format.address import Address, checked_key
from memorix_data.format.limits import Limit
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.rules.checks import Author, descriptor_of
from memorix_data.rules.commands import Outcome, State
from memorix_data.rules.deleting import Delete
from memorix_data.rules.drafts import draft_from
from memorix_data.rules.mutations import NO_OPTIONS, address_in
from memorix_data.rules.writing import Change, Proposal, Write
from memorix_data.scope import Scope

RESERVED_FIELDS = ("id", "type")

_INGRESS = "object"
_IF_ABSENT = NO_OPTIONS.model_copy(update={"expected_revision": 0})
# An org and a type hold no ':' or '/', and the record id comes last, so a ref has one reading.
_REF = re.compile(r"([^:]+):(?::(.+?)::)?([^:/]+)(?:/([^:/]+))?:(.+)", re.DOTALL)


class Ref(NamedTuple):
    """An object's id, `org:type:key`, or its URN, `org::agent::type:key`."""

    org: str
    agent: str | None
    object_type: str
    content_type: str | None
    record_id: str

    @classmethod
    def parse(cls, text: str) -> "Ref":
        match = _REF.fullmatch(text)
        if match is None:
            message = "expected an object's id, like org:type:key, or its URN, like org::agent::type:key"
            raise MemorixError.at(Code.RECORD_NOT_FOUND, "/ref", message)
        ref = cls(*match.groups())
        checked_key(ref.record_id, Limit.RECORD_ID, "/ref")
        return ref

    def locate(self, visible: Visible) -> tuple[ContentType, Address]:
        """An id means one record whoever asks; a URN means the record that its agent sees."""
        leading = None if self.agent else visible.object_type(self.object_type).leading
        route = visible.route(self.object_type, self.content_type or leading)
        return route, address_in(route, self.record_id)


def in_memory(scope: Scope, memory: str) -> Scope:
    """The scope that `org::agent` asks for. An agent's id alone stays in the request's org."""
    org, separator, agent = memory.partition("::")
    return narrowed(scope, org, agent) if separator else narrowed(scope, scope.org, memory)


def narrowed(scope: Scope, org: str, agent: str | None) -> Scope:
    """A ref never widens what the request's key and headers allow."""
    scope.require_org(org)
    if agent is None:
        return replace(scope, org=org)
    if scope.agent_ids is not None and agent not in scope.agent_ids:
        raise MemorixError(Code.AGENT_NOT_FOUND, f"The agent {agent[:100]!r} is not in x-memorix-agent-ids.")
    return replace(scope, org=org, agent_ids=(agent,))


def object_id(record: JsonObject, org: str, visible: Visible) -> str:
    """It spells the content type only where that is not the org's leading one."""
    object_type, content_type = record["objectType"], record["contentType"]
    leads = visible.catalog.object_types[object_type].leading == content_type
    collection = object_type if leads else f"{object_type}/{content_type}"
    return f"{org}:{collection}:{record['recordId']}"


def flat(record: JsonObject, org: str, visible: Visible) -> JsonObject:
    """`{id, type, ...fields}`."""
    envelope = {"id": object_id(record, org, visible), "type": record["objectType"]}
    return {**envelope, **record["data"], **envelope}


def generated_key() -> str:
    """It starts with the time, so that objects list in about the order of their creation."""
    return f"{times.now():014x}{secrets.token_hex(9)}"


def check_fields(fields: JsonObject) -> None:
    for name in RESERVED_FIELDS:
        if name in fields:
            message = f"{name!r} is reserved for the object itself; give the field another name"
            raise MemorixError.at(Code.BAD_REQUEST, pointer("fields", name), message)


@dataclass(slots=True)
class Create(Write):
    """Writes where no record is live."""

    def decide(self, state: State) -> Outcome:
        try:
            return Write.decide(self, state)
        except RevisionConflict:
            message = f"A {self.address.object_type} with the key {self.address.record_id!r} exists."
            raise MemorixError(Code.OBJECT_EXISTS, message) from None


@dataclass(slots=True)
class Merge(Change):
    """Replaces some top-level fields of `data`, and keeps the rest of the record."""

    fields: JsonObject

    def decide(self, state: State) -> Outcome:
        draft = draft_from(self.live_row(state), self.author.caller)
        return self.settle(state, Proposal(draft | {"data": draft["data"] | self.fields}, "patch"))


def plan_create(route: ContentType, caller: str, key: str, name: str | None, fields: JsonObject) -> Create:
    descriptor_of(route)
    check_fields(fields)
    if ":" in checked_key(key, Limit.RECORD_ID, "/key"):
        raise MemorixError.at(Code.BAD_REQUEST, "/key", "a key is a single segment, with no ':'")
    titles = (name, fields.get("name"), fields.get("title"), key)
    concept = {
        "title": next(title for title in titles if title and isinstance(title, str)),
        "identifiers": {"primary": {"kind": "key", "value": key}},
    }
    author = Author(caller, _IF_ABSENT, _INGRESS)
    return Create(route, address_in(route, key), author, {"concept": concept, "data": fields})


def plan_merge(visible: Visible, caller: str, ref: Ref, fields: JsonObject, reason: str | None) -> Merge:
    route, address = ref.locate(visible)
    descriptor_of(route)
    check_fields(fields)
    options = NO_OPTIONS.model_copy(update={"reason": reason})
    return Merge(route, address, Author(caller, options, _INGRESS), fields)


def plan_removal(visible: Visible, caller: str, ref: Ref, *, hard: bool) -> Delete:
    route, address = ref.locate(visible)
    policy = descriptor_of(route).deletion
    if not (hard or policy.mode == "logical" or policy.keep_body):
        message = (
            f"Deleting a {route.object_type} erases it: its policy is {policy.mode!r}, with no kept body."
        )
        raise MemorixError(Code.DELETE_NEEDS_HARD, message)
    return Delete(route, address, Author(caller, NO_OPTIONS, _INGRESS), purge=hard)
