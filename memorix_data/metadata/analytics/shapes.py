"""The JSON of an `analytics` entry, as far as a shape can check it."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from memorix_data.format.shapes import Shape, Text
from memorix_data.format.times import parse_duration
from memorix_data.grammar.shapes import MOST_MEASURES, PathText, Rows, Zone
from memorix_data.operators.buckets import Unit
from memorix_data.operators.measures import MeasureName

T = TypeVar("T")
MOST_POINTS = 60


def _span(text: str) -> str:
    if parse_duration(text) is None:
        raise ValueError("expected a length of time, like 24h or 7d")
    return text


def _bucket(value: Any) -> Any:
    if not isinstance(value, str | int | float):
        raise ValueError("expected text, a number or a boolean")
    return value


Span = Annotated[str, AfterValidator(_span)]
Buckets = Annotated[list[Annotated[Any, AfterValidator(_bucket)]], Field(min_length=1, max_length=1000)]
Some = Annotated[list[T], Field(max_length=MOST_MEASURES)]
Every = Literal["day", "week", "month"]
Arithmetic = Literal["sum", "difference", "ratio"]


class ConditionEntry(Shape):
    property: PathText
    equals: Any = None
    among: Any = Field(None, alias="in")
    exists: Any = None

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if len(self.model_fields_set) != 2:
            raise ValueError("expected one of equals, in and exists")
        return self


class _Described(Shape):
    """Other keys are refused: a misspelt `where` would count everything."""

    name: Any = None
    label: Any = None
    description: Any = None
    notes: Any = None


class Keyed(_Described):
    key: Annotated[Text, Field(max_length=200)]


class MeasureEntry(Keyed):
    op: MeasureName = "count"
    property: PathText | None = None
    where: Any = None
    windows: Annotated[list[Span], Field(max_length=8)] = Field([])
    time_property: PathText | None = None


class SplitEntry(Keyed):
    property: PathText
    buckets: Buckets | None = None
    missing: str | None = None


class GroupEntry(Keyed):
    property: PathText
    buckets: Buckets | None = None
    by: Unit | None = None
    time_zone: Zone = "UTC"
    subject: Any = None
    split: SplitEntry | None = None


class UnwindEntry(Keyed):
    property: PathText
    limit: Rows | None = None


class RatioEntry(Keyed):
    numerator: Text
    denominator: Text


class DerivedEntry(Keyed):
    op: Arithmetic
    of: Annotated[Some[Text], Field(min_length=1)]


class RankEntry(Shape):
    property: PathText
    order: Literal["asc", "desc"] = "desc"


class CountOfEntry(Shape):
    abstract_type: Text
    property: PathText
    where: Any = None


class LeadersEntry(Keyed):
    limit: Rows = 10
    sort: RankEntry | None = None
    count_of: CountOfEntry | None = None

    @model_validator(mode="after")
    def _has_an_order(self) -> Self:
        if not (self.sort or self.count_of):
            raise ValueError("sort or countOf is required")
        return self


class CoverageEntry(Keyed):
    property: PathText | None = None
    content_type: Text | None = None

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if (self.property is None) == (self.content_type is None):
            raise ValueError("expected either property or contentType")
        return self


class DeltaEntry(Keyed):
    of: Text
    over: Span


class TransitionsEntry(Keyed):
    property: PathText
    over: Span


class TrendEntry(Keyed):
    of: Text
    every: Every
    points: Annotated[int, Field(ge=1, le=MOST_POINTS)]


class ScopeEntry(Shape):
    property: PathText


class Target(Shape):
    object_type: Text
    content_type: Text | None = None
    record_id: Text


class RollupEntry(_Described):
    id: Text
    abstract_type: Text
    where: Any = None
    scope: ScopeEntry | None = None
    target: Target | None = None
    measures: Some[MeasureEntry] = Field([])
    groups: Some[GroupEntry] = Field([])
    splits: Some[SplitEntry] = Field([])
    unwinds: Some[UnwindEntry] = Field([])
    ratios: Some[RatioEntry] = Field([])
    derived: Some[DerivedEntry] = Field([])
    leaders: Some[LeadersEntry] = Field([])
    coverage: Some[CoverageEntry] = Field([])
    deltas: Some[DeltaEntry] = Field([])
    transitions: Some[TransitionsEntry] = Field([])
    trends: Some[TrendEntry] = Field([])
