"""The parts that are numbers and counts at one moment."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from memorix_data.format.times import Instant, timestamp
from memorix_data.format.values import Json, JsonObject, is_number
from memorix_data.grammar.grouping import Grouping, GroupOrder, Measure
from memorix_data.grammar.predicates import Comparison, Condition, Predicate, all_of
from memorix_data.metadata.analytics.parts import Derived, Figure, Histogram, Part, Ref, as_text
from memorix_data.metadata.analytics.shapes import Arithmetic
from memorix_data.operators.measures import TALLIES, sameness, storable_number
from memorix_data.planning.plan import FIRST_VALID
from memorix_data.services.analytics.inquiry import Inquiry, time_cast_of


async def counted(inquiry: Inquiry, parts: Sequence[Part], at: Instant) -> list[JsonObject]:
    """The values of the figures, histograms and derived parts among `parts`, for each scope."""
    scopes: list[JsonObject] = [{} for _ in inquiry.scopes]
    if figures := [each for each in parts if isinstance(each, Figure)]:
        scopes = await _figures(inquiry, figures, at)
    for part in parts:
        if isinstance(part, Histogram):
            grouped = await _grouped(inquiry, part, at)
            for place, each in enumerate([part, part.split] if part.split else [part]):
                if each.axis.buckets:
                    _check_buckets(inquiry, each, [one["key"][place] for some in grouped for one in some])
            for values, groups in zip(scopes, grouped, strict=True):
                values |= _histogram(part, groups)
        elif isinstance(part, Derived):
            for values in scopes:
                numbers = [number_at(inquiry, ref, values, part) for ref in part.of]
                values[part.key] = reckoned(part.op, numbers)
    return scopes


def behind(parts: Sequence[Part], refs: Iterable[Ref]) -> list[Part]:
    """Those of the parts that the refs need, in their order."""
    needed = {ref.part.key for ref in refs}
    for part in reversed(parts):
        if isinstance(part, Derived) and part.key in needed:
            needed.update(ref.part.key for ref in part.of)
    return [part for part in parts if part.key in needed]


def value_at(inquiry: Inquiry, ref: Ref, values: JsonObject, user: Part) -> Json:
    value = values[ref.part.key]
    if ref.bucket is None:
        return value
    assert isinstance(ref.part, Histogram)
    if ref.bucket not in value:
        _check_spelling(inquiry, ref.part, {ref.bucket: user.at}, value)
    return value.get(ref.bucket, 0)


def number_at(inquiry: Inquiry, ref: Ref, values: JsonObject, user: Part) -> Json:
    value = value_at(inquiry, ref, values, user)
    if value is None or is_number(value):
        return value
    inquiry.warn(user.at, "TYPE_MISMATCH", f"{ref.part.key!r} is not a number, so this is null")
    return None


def reckoned(op: Arithmetic, numbers: Sequence[Json]) -> Json:
    """None over 0, of a None, and past the largest double."""
    first, *others = numbers
    if None in numbers or (op == "ratio" and not others[0]):
        return None
    result = first / others[0] if op == "ratio" else first + sum(others) * (1 if op == "sum" else -1)
    return storable_number(result) if math.isfinite(result) else None


async def _figures(inquiry: Inquiry, figures: Sequence[Figure], at: Instant) -> list[JsonObject]:
    """One query gives them all."""
    measures = {each.key: _measure(inquiry, each, at) for each in figures}
    plan = inquiry.scoped(inquiry.query(at, Grouping((), measures)))
    empty: JsonObject = {
        "count": 0,
        "measures": {key: TALLIES[each.op]().result for key, each in measures.items()},
    }
    groups = [found[0] if found else empty for found in await inquiry.by_scope(plan)]
    # A prune takes first revisions, but leaves one as old as itself in their place.
    if spans := [(each.window.span, each.at) for each in figures if each.window and not each.window.time]:
        span, place = max(spans)
        await inquiry.check_kept(plan, inquiry.ago(span, at), f"{place}/windows")
    for each in figures if at == inquiry.now else ():
        if not any(group["measures"][each.key] for group in groups):
            inquiry.fruitless.add(f"{each.at}/timeProperty" if each.window else each.at)
    return [{each.key: _figure(each, group) for each in figures} for group in groups]


def _figure(figure: Figure, group: JsonObject) -> Json:
    value = group["measures"][figure.key]
    return reckoned("ratio", [value, group["count"]]) if figure.is_share else value


def _measure(inquiry: Inquiry, figure: Figure, at: Instant) -> Measure:
    if figure.window is None:
        return figure.measure
    time, bounds = figure.window.time, {"gt": inquiry.ago(figure.window.span, at), "lte": at}
    within: Iterable[Predicate] = (
        Condition(time, operator, timestamp(bound), time.at)
        if time
        else Comparison(FIRST_VALID, operator, bound)
        for operator, bound in bounds.items()
    )
    return replace(figure.measure, where=all_of([figure.measure.where, *within]))


async def _grouped(inquiry: Inquiry, part: Histogram, at: Instant) -> list[list[JsonObject]]:
    by = part.axis.by
    grouping = Grouping(
        keys=(by, part.split.axis.by) if part.split else (by,),
        measures={},
        unwind=(by.name,) if part.unwound else (),
        order=(GroupOrder(0, descending=False),) if by.bucket else (),
    )
    plan = inquiry.scoped(inquiry.query(at, grouping))
    scopes = await inquiry.by_scope(plan)
    axes = [part.axis, part.split.axis] if part.split else [part.axis]
    for place, axis in enumerate(axes, -len(axes)):
        if axis.buckets and not axis.by.bucket and (cast := time_cast_of(plan, place)):
            declared = {sameness(cast, each): each for each in axis.buckets}  # a time has many spellings
            for each in sorted(set(axis.buckets) - set(declared.values())):
                message = f"the bucket {each[:100]!r} stays empty, since a later one is the same time"
                inquiry.warn(part.at, "BUCKET_UNKNOWN", message)
            for key in (group["key"] for groups in scopes for group in groups):
                key[place] = declared.get(sameness(cast, key[place]), key[place])
    return scopes


def _check_buckets(inquiry: Inquiry, part: Histogram, values: Sequence[Json]) -> None:
    found = set(map(as_text, values))
    if any(isinstance(each, list) and as_text(each) not in part.axis.buckets for each in values):
        message = "an array is one value, which fits none of the buckets; unwinds count its elements"
        inquiry.warn(f"{part.at}/property", "TYPE_MISMATCH", message)
    empty = {
        each: f"{part.at}/buckets/{place}"
        for place, each in enumerate(part.axis.buckets)
        if each not in found
    }
    _check_spelling(inquiry, part, empty, sorted(found.difference(part.axis.buckets)))


def _check_spelling(
    inquiry: Inquiry, part: Histogram, empty: Mapping[str, str], found: Iterable[str]
) -> None:
    """An empty bucket is mostly right, but not if a value is the same in another case, or its whole time."""
    folded = {bucket.casefold(): bucket for bucket in empty}
    for text in found:
        starts = (text[:end] for end in range(len("2025"), len(text))) if part.axis.by.bucket else ()
        for bucket in filter(None, (folded.get(each.casefold()) for each in (text, *starts))):
            message = f"no record is in the bucket {bucket[:100]!r}; did you mean {text[:100]!r}?"
            inquiry.warn(empty[bucket], "BUCKET_UNKNOWN", message)


def _histogram(part: Histogram, groups: Iterable[JsonObject]) -> JsonObject:
    counts, split = part.axis.zeros(), part.split
    divided = {bucket: split.axis.zeros() for bucket in counts} if split else {}
    for group in groups:
        if (bucket := part.axis.bucket_of(group["key"][0])) is None:
            continue
        counts[bucket] = counts.get(bucket, 0) + group["count"]
        if split:
            inner = divided.setdefault(bucket, split.axis.zeros())
            if (name := split.axis.bucket_of(group["key"][1])) is not None:
                inner[name] = inner.get(name, 0) + group["count"]
    if not (part.axis.buckets or part.axis.by.bucket):
        counts = dict(sorted(counts.items(), key=lambda each: (-each[1], each[0]))[: part.limit])
    return {part.key: counts} | ({split.key: {each: divided[each] for each in counts}} if split else {})
