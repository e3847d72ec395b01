"""The logical plan that every read is turned into."""

from collections.abc import Mapping
from dataclasses import dataclass

from memorix_data.format.paths import Path
from memorix_data.grammar.predicates import EVERYTHING, Predicate, Term, comparisons
from memorix_data.grammar.query import PRESENT
from memorix_data.grammar.shapes import Moment, Vector
from memorix_data.metadata.catalog import Binding, ContentType, Relationship, Side

PROPERTIES = "properties"
"""The root under which an abstract's properties are added to a row. No stored row has it."""


@dataclass(frozen=True, slots=True)
class Projection:
    """How one member's rows give an abstract's properties."""

    bindings: Mapping[str, Binding]
    others: tuple[ContentType, ...]
    """The subject's other content types that the bindings read."""


@dataclass(frozen=True, slots=True)
class Source:
    """The rows that a plan takes from one collection."""

    content_type: ContentType
    variant: str | None = None
    """None for every variant."""
    record_ids: frozenset[str] | None = None
    deleted: bool = False
    """Take the logically deleted rows in place of the live ones. Only the list sets it."""
    where: Predicate = EVERYTHING
    """The part of the filter that reads the stored row alone."""
    residual: Predicate = EVERYTHING
    """The part that needs computed properties."""
    keys: tuple[Term, ...] = ()
    """What the plan sorts or groups by."""
    projection: Projection | None = None
    select: tuple[Path, ...] = ()
    markdown: bool = False
    """Whether the records keep their markdown."""

    @property
    def filters_in_process(self) -> bool:
        return self.residual != EVERYTHING

    @property
    def has_computed_keys(self) -> bool:
        return any(term.path[0] == PROPERTIES for term in self.keys)

    @property
    def reads_markdown(self) -> bool:
        if self.markdown:
            return True
        bindings = self.projection.bindings.values() if self.projection else ()
        terms = (*self.keys, *(leaf.term for leaf in comparisons(self.residual)))
        paths = [term.path for term in terms] + [each.path for each in bindings if each.path]
        return any(path[0] == "_markdown" for path in paths) or any(each.mapping for each in bindings)


@dataclass(frozen=True, slots=True)
class Expansion:
    relationship: Relationship
    direction: str
    depth: int
    neighbours: Mapping[Side, Mapping[str, Source]]
    """For each end that the walk may arrive at, the rows that stand for its subjects, by object type."""
    then: tuple["Expansion", ...]


@dataclass(frozen=True, slots=True)
class Plan:
    sources: tuple[Source, ...]
    """In address order."""
    limit: int
    descending: tuple[bool, ...] = ()
    """One for each sort key."""
    offset: int = 0
    moment: Moment = PRESENT
    grouped: bool = False
    count: bool = False
    expand: tuple[Expansion, ...] = ()
    vector: Vector | None = None
    trace: bool = False


def opposite(side: Side) -> Side:
    return "to" if side == "from" else "from"


def far_sides(relationship: Relationship, direction: str) -> tuple[Side, ...]:
    """The ends that a walk in this direction arrives at."""
    if direction == "both" or not relationship.directed:
        return "to", "from"
    return ("to",) if direction == "out" else ("from",)
