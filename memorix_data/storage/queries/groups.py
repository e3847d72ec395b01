"""A source's groups, gathered by MongoDB."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import EVERYTHING, Term
from memorix_data.operators.expressions import ABSENT, let
from memorix_data.operators.measures import TALLIES
from memorix_data.planning.plan import Aggregation, Measured, Source, element_root, time_cast
from memorix_data.storage.queries.filters import expression, value
from memorix_data.storage.queries.read import Pipeline, Read
from memorix_data.storage.queries.rows import by_windows

# MongoDB 8.0 hands a `$group` that follows the filter directly to its slot-based engine, which takes three
# times as long over nested fields. Any stage in between keeps it in the classic one.
_UNCHANGED: JsonObject = {"$replaceWith": "$$ROOT"}


class Part(NamedTuple):
    """Some of one group's rows. Other parts may have the same key, or another spelling of it."""

    key: list[Json]
    rows: int
    gathered: list[JsonObject | None]
    """For each measure."""


async def parts(read: Read, source: Source, aggregation: Aggregation) -> AsyncGenerator[list[Part], None]:
    keys = {
        f"k{n}": let(value(term), bucket.expression) if bucket else _shown(term)
        for n, (term, bucket) in enumerate(aggregation.keys)
    }
    wanted = [_accumulators(each) for each in aggregation.measures]
    accumulators = {f"{name}{n}": each[name] for n, each in enumerate(wanted) for name in each}
    # A lone key is quicker as it is than inside a document.
    group = {"_id": keys["k0"] if len(keys) == 1 else keys or None, "rows": {"$sum": 1}, **accumulators}
    stages = [*(_unwinding(aggregation) or [_UNCHANGED]), {"$group": group}]
    async with aclosing(by_windows(read, source, stages)) as batches:
        async for batch in batches:
            yield [
                Part(
                    [found["_id"]] if len(keys) == 1 else [found["_id"].get(key) for key in keys],
                    found["rows"],
                    [{name: found[f"{name}{n}"] for name in each} for n, each in enumerate(wanted)],
                )
                for found in batch
            ]


def _shown(term: Term) -> Json:
    """A time is shown as it is stored."""
    return value(Term(term.path) if time_cast(term) else term)


def _accumulators(measure: Measured) -> JsonObject:
    measured = _shown(measure.term)
    if measure.where != EVERYTHING:
        measured = {"$cond": [expression(measure.where), measured, ABSENT]}
    return TALLIES[measure.op]().accumulators(measured, time_cast(measure.term))


def _unwinding(aggregation: Aggregation) -> Pipeline:
    stages: Pipeline = []
    for index, path in enumerate(aggregation.unwind):
        array, root = value(Term(path)), element_root(index)
        # MongoDB would take any other value for an array of one.
        stages += [
            {"$set": {root: {"$cond": [{"$isArray": [array]}, array, ABSENT]}}},
            {"$unwind": f"${root}"},
        ]
    return stages
