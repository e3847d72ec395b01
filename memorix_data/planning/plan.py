"""The logical plan that every read is turned into."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from memorix_data.errors import Issue
from memorix_data.format.paths import Path
from memorix_data.grammar.grouping import Grouping
from memorix_data.grammar.predicates import (
    EVERYTHING,
    PROPERTIES,
    RECORD_ID,
    Comparison,
    Join,
    Predicate,
    Term,
    all_of,
    conjuncts,
    joins,
    terms,
)
from memorix_data.grammar.query import PRESENT
from memorix_data.grammar.shapes import Moment, SearchClause, Vector
from memorix_data.metadata.catalog import Binding, ContentType, Relationship, Side
from memorix_data.metadata.resolution import Mention
from memorix_data.operators.buckets import Bucket
from memorix_data.operators.casts import CastName
from memorix_data.operators.measures import MeasureName

FIRST_VALID = Term(("_firstValid",))
"""The least valid time of a row's revisions. Only an aggregation at a past moment can read it."""
_MOST_KEY_RANGES = 1000


@dataclass(frozen=True, slots=True)
class Projection:
    """How one member's rows give an abstract's properties."""

    bindings: Mapping[str, Binding]
    others: tuple[ContentType, ...]
    """The subject's other content types that the bindings read."""


@dataclass(frozen=True, slots=True)
class Measured:
    op: MeasureName
    term: Term
    where: Predicate = EVERYTHING


@dataclass(frozen=True, slots=True)
class Aggregation:
    """What is gathered of a source's rows. Each unwound element is a row, under the root `element_root`."""

    keys: tuple[tuple[Term, Bucket | None], ...]
    measures: tuple[Measured, ...] = ()
    unwind: tuple[Path, ...] = ()

    @property
    def terms(self) -> list[Term]:
        measured = (term for each in self.measures for term in (each.term, *terms(each.where)))
        return [*(term for term, _ in self.keys), *measured, *map(Term, self.unwind)]


def time_cast(term: Term) -> CastName | None:
    return term.cast if term.cast in ("date", "datetime") else None


def element_root(index: int) -> str:
    """No stored row has it."""
    return f"_element{index}"


@dataclass(frozen=True, slots=True)
class Source:
    """The rows that a plan takes from one collection."""

    content_type: ContentType
    variant: str | None = None
    """None for every variant."""
    record_ids: frozenset[str] | None = None
    deleted: bool = False
    """Take the logically deleted rows in place of the live ones."""
    where: Predicate = EVERYTHING
    """The part of the filter that reads the stored row alone."""
    residual: Predicate = EVERYTHING
    """The part that needs computed properties, or other records."""
    keys: tuple[Term, ...] = ()
    """What the plan sorts by."""
    aggregation: Aggregation | None = None
    projection: Projection | None = None
    select: tuple[Path, ...] = ()
    markdown: bool = False
    """Whether the records keep their markdown."""
    computed: tuple[str, ...] = (PROPERTIES,)
    """The roots whose values MongoDB does not have."""

    def filtered(self, predicate: Predicate) -> "Source":
        """Only the rows that also pass `predicate`. MongoDB gets every part of it that it can test."""
        parts = conjuncts(predicate)
        stored = [part for part in parts if not self._is_computed(part)]
        named = [ids for ids in (self.record_ids, *map(_named_ids, stored)) if ids is not None]
        return replace(
            self,
            record_ids=frozenset.intersection(*named) if named else None,
            where=all_of([self.where, *stored]),
            residual=all_of([self.residual, *filter(self._is_computed, parts)]),
        )

    def _is_computed(self, predicate: Predicate) -> bool:
        return bool(joins(predicate)) or any(term.path[0] in self.computed for term in terms(predicate))

    def computing(self, root: str) -> "Source":
        return replace(self, where=EVERYTHING, computed=(*self.computed, root)).filtered(self.where)

    def among(self, record_ids: frozenset[str]) -> "Source":
        return replace(
            self, record_ids=record_ids if self.record_ids is None else record_ids & self.record_ids
        )

    @property
    def route(self) -> tuple[str, str]:
        return self.content_type.object_type, self.content_type.id

    @property
    def filters_in_process(self) -> bool:
        return self.residual != EVERYTHING

    @property
    def joins(self) -> list[Join]:
        measures = self.aggregation.measures if self.aggregation else ()
        return [join for each in (self.residual, *(one.where for one in measures)) for join in joins(each)]

    @property
    def has_computed_keys(self) -> bool:
        return any(term.path[0] in self.computed for term in self._key_terms)

    @property
    def _key_terms(self) -> list[Term]:
        return self.aggregation.terms if self.aggregation else list(self.keys)

    @property
    def reads_first_valid(self) -> bool:
        return FIRST_VALID in self._key_terms

    @property
    def reads_markdown(self) -> bool:
        if self.markdown:
            return True
        bindings = self.projection.bindings.values() if self.projection else ()
        paths = [term.path for term in (*self._key_terms, *terms(self.residual))]
        paths += [each.path for each in bindings if each.path]
        return any(path[0] == "_markdown" for path in paths) or any(each.mapping for each in bindings)


def _named_ids(part: Predicate) -> frozenset[str] | None:
    """The only ids that can match, if the condition names them."""
    if isinstance(part, Comparison) and part.term == RECORD_ID and part.operator in ("eq", "in"):
        named = part.operand if part.operator == "in" else [part.operand]
        if len(named) <= _MOST_KEY_RANGES:
            return frozenset(each for each in named if isinstance(each, str) and "\0" not in each)
    return None


@dataclass(frozen=True, slots=True)
class Reference:
    """A field that refers to an object type. Its edges lead from the row's subject to those that it names."""

    holder: ContentType
    path: Path
    target: str


@dataclass(frozen=True, slots=True)
class Step:
    """From subjects to their neighbours."""

    along: Relationship | tuple[Reference, ...]
    neighbours: Mapping[Side, Mapping[str, Source]]
    """For each end that it may arrive at, the rows that stand for its subjects, by object type."""

    @property
    def sources(self) -> list[Source]:
        return [source for end in self.neighbours.values() for source in end.values()]


@dataclass(frozen=True, slots=True, eq=False)
class HasRows(Join):
    source: Source


@dataclass(frozen=True, slots=True, eq=False)
class HasNeighbours(Join):
    object_type: str
    step: Step
    count: Predicate


@dataclass(frozen=True, slots=True)
class Expansion:
    name: str
    direction: str
    step: Step
    depth: int
    then: tuple["Expansion", ...]
    at: str


@dataclass(frozen=True, slots=True)
class Siblings:
    """One entry of `with`."""

    content_type: str
    sources: Mapping[str, Source]
    """By object type."""


@dataclass(frozen=True, slots=True)
class Plan:
    sources: tuple[Source, ...]
    """In address order."""
    limit: int
    descending: tuple[bool, ...] = ()
    """One for each sort key."""
    offset: int = 0
    moment: Moment = PRESENT
    grouping: Grouping | None = None
    count: bool = False
    siblings: tuple[Siblings, ...] = ()
    expand: tuple[Expansion, ...] = ()
    vector: Vector | None = None
    search: SearchClause | None = None
    trace: bool = False
    pinned: bool = False
    """A snapshot's: its answer must not depend on anything written later."""
    mentions: tuple[Mention, ...] = ()
    warnings: tuple[Issue, ...] = ()

    def parts(self) -> Iterator[Source | Step]:
        """Everything that it reads."""
        siblings = (source for each in self.siblings for source in each.sources.values())
        waiting: list[Source | Step | Expansion | Join] = [*self.sources, *siblings, *self.expand]
        while waiting:
            match part := waiting.pop():
                case Source():
                    waiting += part.joins
                    yield part
                case Step():
                    waiting += part.sources
                    yield part
                case Expansion():
                    waiting += [part.step, *part.then]
                case HasRows():
                    waiting.append(part.source)
                case HasNeighbours():
                    waiting.append(part.step)


def opposite(side: Side) -> Side:
    return "to" if side == "from" else "from"


def far_sides(relationship: Relationship, direction: str) -> tuple[Side, ...]:
    """The ends that a walk in this direction arrives at."""
    if direction == "both" or not relationship.directed:
        return "to", "from"
    return ("to",) if direction == "out" else ("from",)
