"""Paths and conditions, and the bounds on them that both query languages share."""

from collections.abc import Iterator

import orjson

from memorix_data.errors import Code, MemorixError
from memorix_data.format.envelope import ROOTS, is_root
from memorix_data.format.limits import MIB, Limit
from memorix_data.format.paths import Path, parse_path
from memorix_data.format.shapes import suggestion
from memorix_data.format.values import Json, check_storable
from memorix_data.grammar.predicates import (
    AnyElement,
    Condition,
    Has,
    Leaf,
    Name,
    Not,
    Predicate,
    Related,
    invalid,
    leaves,
)
from memorix_data.operators.table import OPERATORS

LARGEST_FILTER = MIB
DEEPEST_OPERAND = 16
MOST_OPERAND_PARTS = 1000
MOST_JOINS = 16
VARIANT = ("variant",)
"""Read like a root of the envelope, though it is part of the row's key."""
_DATASOURCE = ("_system", "_datasource", "origin")


def parse_name(text: str, at: str) -> Name:
    if not text:
        raise invalid(at, "expected a path")
    if text == "@datasource":
        return Name(_DATASOURCE, at, rooted=True)
    path = checked_path(parse_path(text.removeprefix("$.")), at)
    if text.startswith("$."):
        if not (is_root(path[0]) or path == VARIANT):
            hint = suggestion(path[0], [*ROOTS, *VARIANT]) or "; a field is under $.data"
            raise invalid(at, f"an envelope has no root {path[0][:100]!r}{hint}")
        return Name(path, at, rooted=True)
    return Name(path, at, rooted=text == "recordId" or (is_root(path[0]) and len(path) > 1))


def checked_path(path: Path, at: str) -> Path:
    if len(path) > Limit.NESTING.most:
        raise invalid(at, f"a path has at most {Limit.NESTING.most} segments")
    if any("\0" in segment for segment in path):
        raise invalid(at, "a path cannot hold NUL")
    return path


def condition(name: Name, operator: str, operand: Json, at: str) -> Predicate:
    """A leaf whose operand suits its operator."""
    if operator != "ne" and (fault := OPERATORS[operator].fault(operand)):
        raise invalid(at, fault)
    if operator == "exists":
        exists = Condition(name, "exists", None, at)
        return exists if operand else Not(exists)
    return Condition(name, operator, operand, at)


def check_filter(document: Json, at: str) -> None:
    """Refuse a clause that MongoDB could not be sent exactly."""
    try:
        check_storable(document, Code.QUERY_INVALID, at=at)
    except MemorixError as error:
        raise invalid(error.issues[0].path, error.issues[0].message) from None
    if len(orjson.dumps(document)) > LARGEST_FILTER:
        raise invalid(at, f"this clause takes at most {LARGEST_FILTER:,} bytes")


def check_size(written: Predicate, most_leaves: int, at: str) -> None:
    """Objects and arrays are compared part by part, so their parts are bounded as the leaves are."""
    found = list(_every_leaf(written))
    if len(found) > most_leaves:
        raise invalid(at, f"at most {most_leaves} conditions allowed")
    if sum(isinstance(leaf, Has | Related) for leaf in found) > MOST_JOINS:
        raise invalid(at, f"at most {MOST_JOINS} of $has and $related allowed")
    conditions = (leaf for leaf in found if isinstance(leaf, Condition))
    level = [
        each for leaf in conditions for each in (leaf.operand if leaf.operator == "in" else [leaf.operand])
    ]
    parts = 0
    for _ in range(DEEPEST_OPERAND + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        level = [part for each in containers for part in (each.values() if isinstance(each, dict) else each)]
        parts += len(level) + len(containers)
    if containers or parts > MOST_OPERAND_PARTS:
        limits = f"{DEEPEST_OPERAND} levels, and {MOST_OPERAND_PARTS:,} parts in all"
        raise invalid(at, f"operands that are objects or arrays have at most {limits}")


def _every_leaf(written: Predicate) -> Iterator[Leaf]:
    for leaf in leaves(written):
        yield leaf
        if isinstance(leaf, AnyElement | Has | Related):
            yield from _every_leaf(leaf.part if isinstance(leaf, AnyElement) else leaf.where)
