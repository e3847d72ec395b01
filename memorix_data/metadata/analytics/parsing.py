"""An `analytics` entry, parsed without a catalog."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

from memorix_data.errors import Code, pointer
from memorix_data.format.shapes import parse
from memorix_data.format.times import parse_duration
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.conditions import check_filter, check_size, condition, parse_name
from memorix_data.grammar.grouping import GroupBy, Measure
from memorix_data.grammar.predicates import EVERYTHING, Has, Name, Predicate, Sibling, all_of, invalid
from memorix_data.grammar.query import SortKey
from memorix_data.grammar.where import MOST_CONDITIONS, parse_at, parse_where
from memorix_data.metadata.analytics import shapes
from memorix_data.metadata.analytics.parts import (
    SCOPE_MARK,
    Axis,
    CountOf,
    Delta,
    Derived,
    Figure,
    Histogram,
    Leaders,
    Part,
    Ref,
    Rollup,
    Transitions,
    Trend,
    Window,
    as_text,
)
from memorix_data.metadata.review import nearest
from memorix_data.operators.buckets import TimeBucket

T = TypeVar("T")


def parse_rollup(declaration: JsonObject) -> Rollup:
    """Raises QUERY_INVALID, with pointers into the declaration."""
    given = {key: value for key, value in declaration.items() if value is not None}
    entry = parse(shapes.RollupEntry, given, Code.QUERY_INVALID)
    if entry.target and bool(entry.scope) != (SCOPE_MARK in entry.target.record_id):
        message = f"this holds {SCOPE_MARK} if the rollup has a scope, and only then"
        raise invalid("/target/recordId", message)
    known = _Known()
    for part in _parts(entry, known):
        known.add(part)
    scope = parse_name(entry.scope.property, "/scope/property") if entry.scope else None
    where = _filter(entry.where, "/where")
    return Rollup(entry.id, entry.abstract_type, where, scope, entry.target, tuple(known.parts.values()))


@dataclass(slots=True)
class _Known:
    """The parts so far, which the next may refer to."""

    parts: dict[str, Part] = field(default_factory=dict)
    _taken: dict[str, str] = field(default_factory=dict)

    def add(self, part: Part) -> None:
        self.parts[part.key] = part
        for each in (part, part.split) if isinstance(part, Histogram) and part.split else (part,):
            if each.key in self._taken:
                raise invalid(f"{each.at}/key", f"{each.key!r} is already a key, at {self._taken[each.key]}")
            self._taken[each.key] = each.at

    def ref(self, text: str, at: str) -> Ref:
        if isinstance(part := self.parts.get(text), Figure | Derived):
            return Ref(part)
        names = []
        for key, part in self.parts.items():
            if isinstance(part, Histogram) and not part.unwound:
                bucket = text.removeprefix(f"{key}.")
                if bucket != text and (not part.axis.buckets or bucket in part.axis.zeros()):
                    return Ref(part, bucket)
                names += [f"{key}.{each}" for each in part.axis.zeros()]
            elif isinstance(part, Figure | Derived):
                names.append(key)
        expected = "expected a measure, an earlier ratio or derived key, or group.BUCKET"
        raise invalid(at, expected + nearest(text, names))


def _each(entries: list[T], kind: str) -> Iterator[tuple[T, str]]:
    return ((entry, pointer(kind, index)) for index, entry in enumerate(entries))


def _parts(entry: shapes.RollupEntry, known: _Known) -> Iterator[Part]:
    for measure, at in _each(entry.measures, "measures"):
        yield from _figures(measure, at)
    for coverage, at in _each(entry.coverage, "coverage"):
        yield Figure(coverage.key, at, _having(coverage, at), is_share=True)
    for group, at in _each(entry.groups, "groups"):
        by = GroupBy(_name(group.property, at), TimeBucket(group.by, group.time_zone) if group.by else None)
        inner = _split(group.split, f"{at}/split") if group.split else None
        yield Histogram(group.key, at, Axis(by, tuple(map(as_text, group.buckets or ()))), inner)
    for split, at in _each(entry.splits, "splits"):
        yield _split(split, at)
    for unwind, at in _each(entry.unwinds, "unwinds"):
        axis = Axis(GroupBy(_name(unwind.property, at)))
        yield Histogram(unwind.key, at, axis, unwound=True, limit=unwind.limit)
    for ratio, at in _each(entry.ratios, "ratios"):
        of = known.ref(ratio.numerator, f"{at}/numerator"), known.ref(ratio.denominator, f"{at}/denominator")
        yield Derived(ratio.key, at, "ratio", of)
    for derived, at in _each(entry.derived, "derived"):
        if derived.op == "ratio" and len(derived.of) != 2:
            raise invalid(f"{at}/of", "a ratio is of two: its numerator and its denominator")
        refs = tuple(known.ref(text, at + place) for text, place in _each(derived.of, "of"))
        yield Derived(derived.key, at, derived.op, refs)
    for leaders, at in _each(entry.leaders, "leaders"):
        yield _leaders(leaders, at)
    for delta, at in _each(entry.deltas, "deltas"):
        yield Delta(delta.key, at, known.ref(delta.of, f"{at}/of"), _span(delta.over))
    for moves, at in _each(entry.transitions, "transitions"):
        yield Transitions(moves.key, at, _name(moves.property, at), _span(moves.over))
    for trend, at in _each(entry.trends, "trends"):
        yield Trend(trend.key, at, known.ref(trend.of, f"{at}/of"), trend.every, trend.points)


def _name(text: str, holder: str) -> Name:
    return parse_name(text, f"{holder}/property")


def _span(text: str) -> int:
    return parse_duration(text) or 0


def _filter(document: Json, at: str) -> Predicate:
    if not isinstance(document, list):
        return _condition(document, at)
    check_filter(document, at)
    written = all_of(_condition(each, at + pointer(index)) for index, each in enumerate(document))
    check_size(written, MOST_CONDITIONS, at)
    return written


def _condition(document: Json, at: str) -> Predicate:
    """In a query's `where`, a field named `property` has an object of operators."""
    if not (isinstance(document, dict) and isinstance(document.get("property"), str)):
        return parse_where(document, at)
    check_filter(document, at)
    name = _name(parse_at(shapes.ConditionEntry, document, at).property, at)
    [key] = document.keys() - {"property"}
    written = condition(name, "eq" if key == "equals" else key, document[key], at + pointer(key))
    check_size(written, MOST_CONDITIONS, at)
    return written


def _figures(entry: shapes.MeasureEntry, at: str) -> Iterator[Figure]:
    if entry.property is None and entry.op != "count":
        raise invalid(f"{at}/property", f"{entry.op} needs the property of its values")
    name = _name(entry.property, at) if entry.property else None
    measure = Measure(entry.op, name, _filter(entry.where, f"{at}/where"))
    yield Figure(entry.key, at, measure)
    time = None
    if entry.time_property:
        time = replace(parse_name(entry.time_property, f"{at}/timeProperty"), cast="datetime")
    for text in dict.fromkeys(entry.windows):
        yield Figure(f"{entry.key}_{text}", at, measure, Window(_span(text), time))


def _having(entry: shapes.CoverageEntry, at: str) -> Measure:
    if entry.content_type:
        return Measure("count", None, Has(Sibling(entry.content_type, None, f"{at}/contentType"), EVERYTHING))
    return Measure("count", _name(entry.property or "", at))


def _split(entry: shapes.SplitEntry, at: str) -> Histogram:
    buckets = tuple(map(as_text, entry.buckets or ()))
    return Histogram(entry.key, at, Axis(GroupBy(_name(entry.property, at)), buckets, entry.missing))


def _leaders(entry: shapes.LeadersEntry, at: str) -> Leaders:
    sort = count_of = None
    if entry.sort:
        sort = SortKey(_name(entry.sort.property, f"{at}/sort"), entry.sort.order == "desc")
    if counted := entry.count_of:
        where = _filter(counted.where, f"{at}/countOf/where")
        count_of = CountOf(counted.abstract_type, where, _name(counted.property, f"{at}/countOf"))
    return Leaders(entry.key, at, entry.limit, sort, count_of)
