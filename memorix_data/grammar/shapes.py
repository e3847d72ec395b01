"""The JSON of a query, as far as a shape can check it. OpenAPI and the MCP tools describe these."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from memorix_data.format.shapes import Shape, Text
from memorix_data.format.times import INSTANTS, Instant, parse_instant
from memorix_data.format.values import Json, JsonObject
from memorix_data.operators.buckets import Unit, zone_named
from memorix_data.operators.measures import MeasureName

MOST_ROWS = 1000
MOST_DEPTH = 3
MOST_KEYS = 8
MOST_MEASURES = 64
MOST_UNWOUND = 4
MOST_SELECTED = 256
MOST_DIMENSIONS = 8192
LONGEST_SEARCH = 8192
LONGEST_WAIT = 60


def _instant(value: Json) -> Instant:
    if isinstance(value, str):
        instant = parse_instant(value)
        if instant is None:
            raise ValueError(f"invalid RFC3339 timestamp: {value[:60]!a}; write it like 2025-05-01T00:00:00Z")
        return instant
    if type(value) is not int or value not in INSTANTS:
        raise ValueError("expected Unix microseconds within the years 1 to 9999, or an RFC3339 timestamp")
    return value


def _zone(name: str) -> str:
    zone_named(name)
    return name


def _field(value: Json) -> Json:
    if not isinstance(value, str | dict | None):
        raise ValueError("expected a path, or {objectType, contentType?, path}")
    return value


def _within(least: int, most: int, message: str) -> Callable[[int], int]:
    def checked(number: int) -> int:
        if not least <= number <= most:
            raise ValueError(message)
        return number

    return checked


def _between(least: int, most: int, message: str) -> tuple[Any, Any]:
    schema = Field(json_schema_extra={"minimum": least, "maximum": most})
    return AfterValidator(_within(least, most, message)), schema


Time = Annotated[Instant, PlainValidator(_instant, json_schema_input_type=int | str)]
Share = Annotated[float, Field(ge=0, le=1)]
PathText = Annotated[str, Field(min_length=1, max_length=4096)]
Paths = Annotated[list[PathText], Field(min_length=1, max_length=MOST_SELECTED)]
Zone = Annotated[Text, AfterValidator(_zone)]
Version = Annotated[int, *_between(1, 1, "the only version is 1")]
Rows = Annotated[int, *_between(1, MOST_ROWS, f"limit must be 1..={MOST_ROWS}")]
Depth = Annotated[int, *_between(1, MOST_DEPTH, f"depth must be 1..={MOST_DEPTH}")]
Nearest = Annotated[int, *_between(1, MOST_ROWS, f"k must be at least 1 and at most {MOST_ROWS}")]
Coordinates = Annotated[
    list[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=1, max_length=MOST_DIMENSIONS)
]


class Moment(Shape):
    """A point on both time axes. An omitted one is unbounded."""

    at_valid_time: Time | None = None
    at_tx_time: Time | None = None

    @property
    def is_present(self) -> bool:
        return self.at_valid_time is None and self.at_tx_time is None


class SortEntry(Shape):
    """By a `path`; groups also by a `measure`, which may be `count`."""

    path: PathText | None = None
    measure: Text | None = None
    order: Literal["asc", "desc"] = "asc"


class BucketEntry(Shape):
    """Groups by a unit of time, or by numbers in steps of `width`."""

    path: PathText
    by: Unit | None = None
    time_zone: Zone | None = None
    width: Annotated[float, Field(ge=1e-15, le=1e15)] | None = None

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if self.by and self.width:
            raise ValueError("give by or width, not both")
        if self.time_zone and not self.by:
            raise ValueError("timeZone goes with by")
        return self


GroupKey = Annotated[Any, PlainValidator(lambda key: key, json_schema_input_type=PathText | BucketEntry)]


class MeasureEntry(Shape):
    op: MeasureName
    path: PathText | None = None
    where: JsonObject | None = None


class SiblingEntry(Shape):
    content_type: Text
    variant: str | None = None


class WithEntry(SiblingEntry):
    """Adds the subject's records of this content type: one variant, or all."""

    select: Paths | None = None


class HasClause(SiblingEntry):
    where: JsonObject | None = None


class InwardField(Shape):
    object_type: Text
    content_type: Text | None = None
    path: PathText


class WayEntry(Shape):
    type: Text | None = None
    field: Annotated[Any, AfterValidator(_field)] = None
    direction: Literal["out", "in", "both"] = "out"
    where: JsonObject | None = None

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if (self.type is None) == (self.field is None):
            raise ValueError("expected either type, a relationship's id, or field, one that has refersTo")
        return self


class RelatedClause(WayEntry):
    count: JsonObject | None = None


class ExpandEntry(WayEntry):
    """A walk along one relationship or field. A relationship's id alone is an entry with these defaults."""

    depth: Depth = 1
    select: Paths | None = None
    then: list[Any] | None = None


class Vector(Shape):
    """Orders the filtered records by their likeness to `text` or to the vector `near`."""

    text: Text | None = None
    near: Coordinates | None = None
    model: Text | None = None
    k: Nearest | None = None
    """The records ranked; the query's `limit` when omitted."""
    min_score: Share = 0.0
    alpha: Share = 1.0
    exact: bool = False

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if self.text is not None and self.near is not None:
            raise ValueError("give text or near, not both")
        if self.text is None and self.near is None:
            raise ValueError("text or near is required")
        return self


class SearchClause(Shape):
    """Finds the filtered records that match `text` best. Words in double quotes must appear, as a phrase."""

    text: Annotated[str, Field(min_length=1, max_length=LONGEST_SEARCH)]
    mode: Literal["hybrid", "keyword", "vector"] = "hybrid"
    wait: Annotated[float, Field(ge=0, le=LONGEST_WAIT, description="Seconds for vectors that lag.")] = 0


class QueryDocument(Moment):
    """A query. `where` maps each path to an operator object like `{"$gte": 7}`."""

    v: Version = 1
    find: Text | None = Field(None, description="Required, except that `search` alone reads every type.")
    where: JsonObject | None = None
    expand: list[Any] | None = Field(None, description="Relationship ids, or `ExpandEntry` objects.")
    vector: Vector | None = None
    search: SearchClause | None = None
    sort: Annotated[list[SortEntry], Field(max_length=MOST_KEYS)] | None = None
    select: Paths | None = None
    with_: Annotated[list[WithEntry], Field(max_length=MOST_KEYS)] | None = Field(None, alias="with")
    group_by: Annotated[list[GroupKey], Field(min_length=1, max_length=MOST_KEYS)] | None = None
    measures: Annotated[dict[Text, MeasureEntry], Field(min_length=1, max_length=MOST_MEASURES)] | None = None
    unwind: Annotated[list[PathText], Field(max_length=MOST_UNWOUND)] | None = None
    count: bool = False
    markdown: bool = False
    limit: Rows | None = None
    cursor: str | None = None
    trace: bool = False


class CompareDocument(Shape):
    """One query, and the two moments at which its answers are compared."""

    query: QueryDocument
    earlier: Moment = Field(alias="from")
    later: Moment = Field(alias="to")
    cursor: str | None = Field(None, description="May stand here or in `query`.")
