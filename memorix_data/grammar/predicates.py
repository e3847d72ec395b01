"""The predicate tree that both query languages parse into, as written and as planned."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from memorix_data.errors import Code, MemorixError
from memorix_data.format.paths import Path
from memorix_data.format.values import Json
from memorix_data.operators.casts import CastName

PROPERTIES = "properties"
"""The root under which an abstract's properties are added to a row. No stored row has it."""


@dataclass(frozen=True, slots=True)
class AllOf:
    parts: tuple["Predicate", ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    parts: tuple["Predicate", ...]


@dataclass(frozen=True, slots=True)
class Not:
    part: "Predicate"


EVERYTHING = AllOf(())
NOTHING = AnyOf(())


@dataclass(frozen=True, slots=True)
class Name:
    """A path as the caller wrote it, which only a catalog can turn into a term."""

    path: Path
    at: str
    rooted: bool = False
    """False for an abstract's property, or else a path inside `data`."""
    cast: CastName | Literal["declared"] | None = None


@dataclass(frozen=True, slots=True)
class Condition:
    """`operator` is one of the table's, or the object store's `ne`."""

    name: Name
    operator: str
    operand: Json
    at: str


@dataclass(frozen=True, slots=True)
class AnyElement:
    """The names in `part` start at the element."""

    name: Name
    part: "Predicate"


@dataclass(frozen=True, slots=True)
class Sibling:
    """The same subject's records of one content type."""

    content_type: str
    variant: str | None
    at: str


@dataclass(frozen=True, slots=True)
class Way:
    """How to reach neighbours: by the relationship `type`, or by a `field` that refers to an object type."""

    at: str
    type: str | None = None
    direction: str = "out"
    field: Name | None = None
    holder: tuple[str, str | None] | None = None
    """For a field followed inward, the object type and content type that have it."""


@dataclass(frozen=True, slots=True)
class Has:
    sibling: Sibling
    where: "Predicate"


@dataclass(frozen=True, slots=True)
class Related:
    way: Way
    where: "Predicate"
    count: "Predicate"
    """A test of the number of neighbours."""


@dataclass(frozen=True, slots=True)
class Term:
    """The value at a path from the record's root. A value that fails the cast counts as absent."""

    path: Path
    cast: CastName | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    """It never holds for an absent value."""

    term: Term
    operator: str
    operand: Json = None


@dataclass(frozen=True, slots=True)
class SomeElement:
    """The terms in `part` start at the element."""

    term: Term
    part: "Predicate"


class Join:
    """A test that reads other records. It is replaced by the ids that pass before a predicate is run."""

    __slots__ = ()


Written: TypeAlias = Condition | AnyElement | Has | Related
"""Planning turns these into the leaves that can be run."""
Leaf: TypeAlias = Written | Comparison | SomeElement | Join
Predicate: TypeAlias = Leaf | AllOf | AnyOf | Not
RECORD_ID = Term(("recordId",))


def all_of(parts: Iterable[Predicate]) -> Predicate:
    flat = tuple(each for part in parts for each in conjuncts(part))
    return flat[0] if len(flat) == 1 else AllOf(flat)


def conjuncts(tree: Predicate) -> tuple[Predicate, ...]:
    return tree.parts if isinstance(tree, AllOf) else (tree,)


def leaves(tree: Predicate) -> Iterator[Leaf]:
    if isinstance(tree, AllOf | AnyOf):
        for part in tree.parts:
            yield from leaves(part)
    elif isinstance(tree, Not):
        yield from leaves(tree.part)
    else:
        yield tree


def rewritten(tree: Predicate, rewrite: Callable[[Leaf], Predicate]) -> Predicate:
    """The tree with each of its leaves replaced."""
    if isinstance(tree, AllOf):
        return all_of(rewritten(part, rewrite) for part in tree.parts)
    if isinstance(tree, AnyOf):
        return AnyOf(tuple(rewritten(part, rewrite) for part in tree.parts))
    return Not(rewritten(tree.part, rewrite)) if isinstance(tree, Not) else rewrite(tree)


def terms(predicate: Predicate) -> list[Term]:
    """What it reads of the record itself."""
    return [
        leaf.term if isinstance(leaf, Comparison | SomeElement) else RECORD_ID for leaf in leaves(predicate)
    ]


def joins(predicate: Predicate) -> list[Join]:
    return [leaf for leaf in leaves(predicate) if isinstance(leaf, Join)]


def invalid(at: str, message: str) -> MemorixError:
    return MemorixError.at(Code.QUERY_INVALID, at, message)
