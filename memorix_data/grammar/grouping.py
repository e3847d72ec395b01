"""The keys of a query that gives groups: `groupBy`, `measures`, `unwind`, and their `sort`."""

from dataclasses import dataclass

from memorix_data.errors import pointer
from memorix_data.format.shapes import suggestion
from memorix_data.format.values import Json
from memorix_data.grammar.conditions import parse_name
from memorix_data.grammar.predicates import EVERYTHING, Name, Predicate, invalid
from memorix_data.grammar.shapes import BucketEntry, MeasureEntry, QueryDocument, SortEntry
from memorix_data.grammar.where import parse_at, parse_where
from memorix_data.operators.buckets import Bucket, NumberBucket, TimeBucket
from memorix_data.operators.measures import MeasureName

COUNT = "count"


@dataclass(frozen=True, slots=True)
class GroupBy:
    name: Name
    bucket: Bucket | None = None


@dataclass(frozen=True, slots=True)
class Measure:
    op: MeasureName
    name: Name | None = None
    where: Predicate = EVERYTHING


@dataclass(frozen=True, slots=True)
class GroupOrder:
    by: str | int
    """A measure's name, `COUNT`, or the place of a key."""
    descending: bool


@dataclass(frozen=True, slots=True)
class Grouping:
    keys: tuple[GroupBy, ...]
    measures: dict[str, Measure]
    unwind: tuple[Name, ...] = ()
    order: tuple[GroupOrder, ...] = ()


def parse_grouping(shape: QueryDocument) -> Grouping | None:
    if not (shape.group_by or shape.measures):
        if shape.unwind:
            raise invalid(
                "/unwind", "this key needs groupBy or measures; to filter by an array's elements, use $any"
            )
        return None
    for key, value in (
        ("select", shape.select),
        ("expand", shape.expand),
        ("vector", shape.vector),
        ("with", shape.with_),
    ):
        if value:
            raise invalid(pointer(key), "this key needs records, and groupBy gives groups in their place")
    keys = tuple(_key(each, pointer("groupBy", n)) for n, each in enumerate(shape.group_by or ()))
    measures = {
        name: _measure(each, pointer("measures", name)) for name, each in (shape.measures or {}).items()
    }
    return Grouping(
        keys,
        measures,
        tuple(parse_name(text, pointer("unwind", n)) for n, text in enumerate(shape.unwind or ())),
        tuple(
            GroupOrder(_sorted_by(each, keys, measures, pointer("sort", n)), each.order == "desc")
            for n, each in enumerate(shape.sort or ())
        ),
    )


def _key(item: Json, at: str) -> GroupBy:
    if isinstance(item, str):
        return GroupBy(parse_name(item, at))
    if not isinstance(item, dict):
        raise invalid(at, "expected a path, {path, by} or {path, width}")
    entry = parse_at(BucketEntry, item, at)
    name = parse_name(entry.path, f"{at}/path")
    if entry.width:
        return GroupBy(name, NumberBucket(int(entry.width) if entry.width % 1 == 0 else entry.width))
    return GroupBy(name, TimeBucket(entry.by, entry.time_zone or "UTC") if entry.by else None)


def _measure(entry: MeasureEntry, at: str) -> Measure:
    if entry.path is None and entry.op != "count":
        raise invalid(f"{at}/path", f"{entry.op} needs the path of its values")
    name = None if entry.path is None else parse_name(entry.path, f"{at}/path")
    return Measure(entry.op, name, parse_where(entry.where, f"{at}/where"))


def _sorted_by(
    entry: SortEntry, keys: tuple[GroupBy, ...], measures: dict[str, Measure], at: str
) -> str | int:
    if entry.measure is not None and entry.path is None:
        if entry.measure not in (*measures, COUNT):
            raise invalid(
                f"{at}/measure", "there is no such measure" + suggestion(entry.measure, [*measures, COUNT])
            )
        return entry.measure
    if entry.path is None or entry.measure is not None:
        raise invalid(at, "expected either path or measure")
    grouped, wanted = [_in_data(key.name) for key in keys], _in_data(parse_name(entry.path, f"{at}/path"))
    if wanted not in grouped:
        raise invalid(f"{at}/path", 'groups sort by a path in groupBy, or like {"measure": "count"}')
    return grouped.index(wanted)


def _in_data(name: Name) -> tuple[str, ...]:
    return name.path if name.rooted else ("data", *name.path)
