"""The predicate tree that both query languages parse into."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import orjson

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import MIB, Limit
from memorix_data.format.paths import Path
from memorix_data.format.values import Json, check_storable, is_number, type_name

Cast = Literal["text", "number", "datetime", "boolean"]
Operator = Literal["eq", "in", "gt", "gte", "lt", "lte", "exists", "contains", "prefix"]
ORDERINGS = ("gt", "gte", "lt", "lte")

LARGEST_FILTER = MIB
DEEPEST_OPERAND = 16
MOST_OPERAND_PARTS = 1000


@dataclass(frozen=True, slots=True)
class Term:
    """The value at a path from the record's root. A value that fails the cast counts as absent."""

    path: Path
    cast: Cast | None = None


@dataclass(frozen=True, slots=True)
class Name:
    """A path as the caller wrote it, which only a catalog can turn into a term."""

    path: Path
    at: str
    rooted: bool = False
    """False for one name alone: an abstract's property, or else a field of `data`."""
    cast: Cast | Literal["declared"] | None = None


@dataclass(frozen=True, slots=True)
class Condition:
    """A leaf as written. Planning turns it into comparisons."""

    name: Name
    operator: Operator | Literal["ne"]
    operand: Json
    at: str


@dataclass(frozen=True, slots=True)
class Comparison:
    """A planned leaf. It never holds for an absent value. `in` takes a list, and `exists` no operand."""

    term: Term
    operator: Operator
    operand: Json = None


@dataclass(frozen=True, slots=True)
class AllOf:
    parts: tuple["Predicate", ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    parts: tuple["Predicate", ...]


@dataclass(frozen=True, slots=True)
class Not:
    part: "Predicate"


Predicate: TypeAlias = Condition | Comparison | AllOf | AnyOf | Not
EVERYTHING = AllOf(())
NOTHING = AnyOf(())


@dataclass(frozen=True, slots=True)
class SortKey:
    name: Name
    descending: bool = False


def all_of(parts: Iterable[Predicate]) -> Predicate:
    flat = tuple(each for part in parts for each in conjuncts(part))
    return flat[0] if len(flat) == 1 else AllOf(flat)


def conjuncts(predicate: Predicate) -> tuple[Predicate, ...]:
    return predicate.parts if isinstance(predicate, AllOf) else (predicate,)


def leaves(predicate: Predicate) -> Iterator[Condition | Comparison]:
    match predicate:
        case AllOf(parts) | AnyOf(parts):
            for part in parts:
                yield from leaves(part)
        case Not(part):
            yield from leaves(part)
        case _:
            yield predicate


def comparisons(predicate: Predicate) -> list[Comparison]:
    return [leaf for leaf in leaves(predicate) if isinstance(leaf, Comparison)]


def invalid(at: str, message: str) -> MemorixError:
    return MemorixError.at(Code.QUERY_INVALID, at, message)


def check_filter(document: Json, at: str) -> None:
    """Refuse a clause that MongoDB could not be sent exactly."""
    try:
        check_storable(document, Code.QUERY_INVALID, at=at)
    except MemorixError as error:
        raise invalid(error.issues[0].path, error.issues[0].message) from None
    if len(orjson.dumps(document)) > LARGEST_FILTER:
        raise invalid(at, f"this clause takes at most {LARGEST_FILTER:,} bytes")


def checked_path(path: Path, at: str) -> Path:
    if len(path) > Limit.NESTING.most:
        raise invalid(at, f"a path has at most {Limit.NESTING.most} segments")
    if any("\0" in segment for segment in path):
        raise invalid(at, "a path cannot hold NUL")
    return path


def condition(name: Name, operator: Operator | Literal["ne"], operand: Json, at: str) -> Predicate:
    """A leaf whose operand suits its operator."""
    if operator == "exists":
        if not isinstance(operand, bool):
            raise invalid(at, "expected true or false")
        exists = Condition(name, "exists", None, at)
        return exists if operand else Not(exists)
    if operator == "in" and not isinstance(operand, list):
        raise invalid(at, "expected an array")
    if operator == "prefix" and not isinstance(operand, str):
        raise invalid(at, "expected a string")
    if operator in ORDERINGS and not (isinstance(operand, str | bool) or is_number(operand)):
        raise invalid(at, f"expected a number, a string or a boolean; {type_name(operand)}s have no order")
    return Condition(name, operator, operand, at)


def check_size(predicate: Predicate, most_leaves: int, at: str) -> None:
    """Objects and arrays are compared part by part, so their parts are bounded as the leaves are."""
    found = list(leaves(predicate))
    if len(found) > most_leaves:
        raise invalid(at, f"at most {most_leaves} conditions allowed")
    level = [each for leaf in found for each in (leaf.operand if leaf.operator == "in" else [leaf.operand])]
    parts = 0
    for _ in range(DEEPEST_OPERAND + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        level = [part for each in containers for part in (each.values() if isinstance(each, dict) else each)]
        parts += len(level) + len(containers)
    if containers or parts > MOST_OPERAND_PARTS:
        limits = f"{DEEPEST_OPERAND} levels, and {MOST_OPERAND_PARTS:,} parts in all"
        raise invalid(at, f"operands that are objects or arrays have at most {limits}")
