"""An object type's functions: what one reads, where its answer goes, and why one cannot run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import suggestion
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.editions import EDITION
from memorix_data.metadata.review import Node
from memorix_data.metadata.visible import Visible

ANSWERS = "story"
MOST_READS = 50

_Routes: TypeAlias = Mapping[str, Mapping[str, Node]]
"""The content types of each object type."""


@dataclass(frozen=True, slots=True)
class FunctionRead:
    content_type: ContentType
    variant: str | None
    """None for every variant."""
    record_id: str | None
    same_subject: bool


@dataclass(frozen=True, slots=True)
class Function:
    id: str
    question: str
    target: ContentType
    variant: str
    reads: tuple[FunctionRead, ...]


def variant_of(function: Node) -> str:
    return function.text("template") or function.text("id")


def faults_of(owner: Node, functions: Iterable[Node], routes: _Routes) -> Iterator[Issue]:
    """Why these functions of an object type cannot run."""
    answering = {variant_of(each): each.text("id") for each in reversed(owner.each("functions"))}
    answers = routes.get(owner.text("id"), {}).get(ANSWERS)
    for function in functions:
        variant, at = variant_of(function), function.path
        if answers is None or not answers.has("discriminator"):
            yield _fault(at, f"its answer needs a content type {ANSWERS!r} with a discriminator")
        elif not _is_key(variant, Limit.VARIANT):
            yield _fault(at, f"its template, else its id, names a variant: 1 to {Limit.VARIANT.most} bytes")
        elif (first := answering[variant]) != function.text("id"):
            yield _fault(at, f"{first[:100]!r} already answers in the variant {variant!r}")
        yield from _faults_of_reads(owner, function, routes)


def _fault(at: str, message: str) -> Issue:
    return Issue(at, "META-NOT-RUN", f"the function cannot run: {message}")


def _faults_of_reads(owner: Node, function: Node, routes: _Routes) -> Iterator[Issue]:
    if len(function.each("reads")) > MOST_READS:
        yield _fault(function.at("reads"), f"it has more than {MOST_READS} reads")
    for read in function.each("reads")[:MOST_READS]:
        name, content_type = read.text("objectType") or owner.text("id"), read.text("contentType")
        declared = routes.get(name)
        if not declared:
            yield _fault(read.at("objectType"), f"no pack declares the object type {name[:100]!r}")
        elif content_type and content_type not in declared:
            yield _fault(read.at("contentType"), f"{name!r} has no content type {content_type[:100]!r}")
        elif read.has("template"):
            leading = max(declared.values(), key=lambda each: each.value.get("leading") is True)
            if not declared.get(content_type, leading).has("discriminator"):
                yield _fault(read.at("template"), "this content type has no discriminator, so no templates")
        for key, limit in (("recordId", Limit.RECORD_ID), ("template", Limit.VARIANT)):
            if read.has(key) and not _is_key(read.text(key), limit):
                yield _fault(read.at(key), f"expected 1 to {limit.most:,} bytes of text with no NUL")


def _is_key(text: str, limit: Limit) -> bool:
    return "\0" not in text and 0 < len(text.encode()) <= limit.most


def function_named(visible: Visible, agent_id: str, name: str, object_type: str | None) -> Function:
    """A function that the agent's own pack declares."""
    catalog = Visible(visible.catalog, (agent_id,)).catalog  # which refuses an unknown agent
    if visible.agent_ids is not None and agent_id not in visible.agent_ids:
        raise MemorixError(Code.AGENT_NOT_FOUND, f"The agent {agent_id!r} is not among this caller's.")
    declared = [each for each in _declared(catalog.packs[agent_id]) if object_type in (None, each[0])]
    found = [(owner, each) for owner, each in declared if each.text("id") == name]
    if not found:
        place = "" if object_type is None else f" on {object_type[:100]!r}"
        hint = suggestion(name, (each.text("id") for _, each in declared)) or "."
        message = f"The agent {agent_id!r} has no function {name[:100]!r}{place}{hint}"
        raise MemorixError(Code.NOT_FOUND, message)
    if len(found) > 1:
        message = f"say which of {', '.join(owner for owner, _ in found)}: each has this function"
        raise MemorixError.at(Code.BAD_REQUEST, "/objectType", message)
    if catalog.editions.get(agent_id, 0) < EDITION:
        message = "A release that ran no functions installed its pack: ensure the pack again."
        raise MemorixError(Code.NOT_RUNNABLE, message)
    return _compiled(visible, *found[0])


def function_answering(visible: Visible, target: ContentType, variant: str) -> Function | None:
    """The function whose answers these rows are."""
    for agent_id, pack in visible.catalog.packs.items() if target.id == ANSWERS else ():
        if visible.catalog.editions.get(agent_id, 0) >= EDITION:
            for owner, each in _declared(pack):
                if (owner, variant_of(each)) == (target.object_type, variant):
                    return _compiled(visible, owner, each)
    return None


def _declared(pack: JsonObject) -> Iterator[tuple[str, Node]]:
    for owner in Node(pack).each("objectTypes"):
        for function in owner.each("functions"):
            yield owner.text("id"), function


def _compiled(visible: Visible, object_type: str, function: Node) -> Function:
    named = {object_type, *(each.text("objectType") for each in function.each("reads"))}
    merged = visible.catalog.declarations["objectTypes"]
    owners = {each["id"]: Node(each) for each in merged if each["id"] in named}
    routes = {
        name: {one.text("id"): one for one in each.each("contentTypes")} for name, each in owners.items()
    }
    if faults := list(faults_of(owners[object_type], [function], routes)):
        raise MemorixError.of(Code.NOT_RUNNABLE, faults)

    def read(declared: Node) -> FunctionRead:
        owner = visible.object_type(declared.text("objectType") or object_type)
        return FunctionRead(
            # The org's leading one, since all who ask and answer have to read the same.
            visible.route(owner.id, declared.text("contentType") or owner.leading),
            declared.text("template") or None,
            declared.text("recordId") or None,
            declared.value.get("sameSubject") is True,
        )

    reads, target = tuple(map(read, function.each("reads"))), visible.route(object_type, ANSWERS)
    return Function(function.text("id"), function.text("question"), target, variant_of(function), reads)
