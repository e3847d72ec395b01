"""A rollup and its parts, in the query language's terms. Every `at` points into the declaration."""

from dataclasses import dataclass
from typing import NamedTuple

import orjson

from memorix_data.format.values import Json
from memorix_data.grammar.grouping import GroupBy, Measure
from memorix_data.grammar.predicates import Name, Predicate
from memorix_data.grammar.query import SortKey
from memorix_data.metadata.analytics.shapes import Arithmetic, Every, Target

ABSENT_BUCKET = "none"
SCOPE_MARK = "{scope}"


def as_text(value: Json) -> str:
    """How a value names a bucket or a scope. Equal values have one text."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


@dataclass(frozen=True, slots=True)
class Part:
    key: str
    at: str


@dataclass(frozen=True, slots=True)
class Window:
    span: int
    time: Name | None
    """None for when the record first became valid."""


@dataclass(frozen=True, slots=True)
class Figure(Part):
    """A measure, one of its windows, or a coverage."""

    measure: Measure
    window: Window | None = None
    is_share: bool = False


@dataclass(frozen=True, slots=True)
class Axis:
    by: GroupBy
    buckets: tuple[str, ...] = ()
    """With none, each value found is one."""
    missing: str | None = None

    def bucket_of(self, value: Json) -> str | None:
        """None for a value that no bucket counts."""
        if value is None:
            return self.missing if self.buckets or self.missing is not None else ABSENT_BUCKET
        text = as_text(value)
        return text if not self.buckets or text in self.buckets else self.missing

    def zeros(self) -> dict[str, int]:
        return dict.fromkeys((*self.buckets, *(() if self.missing is None else [self.missing])), 0)


@dataclass(frozen=True, slots=True)
class Histogram(Part):
    """A group, a split or an unwind."""

    axis: Axis
    split: "Histogram | None" = None
    unwound: bool = False
    limit: int | None = None


class Ref(NamedTuple):
    part: "Figure | Histogram | Derived"
    bucket: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Derived(Part):
    op: Arithmetic
    of: tuple[Ref, ...]


@dataclass(frozen=True, slots=True)
class CountOf:
    find: str
    where: Predicate
    name: Name


@dataclass(frozen=True, slots=True)
class Leaders(Part):
    limit: int
    sort: SortKey | None
    count_of: CountOf | None


@dataclass(frozen=True, slots=True)
class Delta(Part):
    of: Ref
    span: int


@dataclass(frozen=True, slots=True)
class Transitions(Part):
    name: Name
    span: int


@dataclass(frozen=True, slots=True)
class Trend(Part):
    of: Ref
    every: Every
    points: int


@dataclass(frozen=True, slots=True)
class Rollup:
    id: str
    find: str
    where: Predicate
    scope: Name | None
    target: Target | None
    parts: tuple[Part, ...]
    """Each comes after those that it refers to."""
