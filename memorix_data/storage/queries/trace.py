"""What a query's pipelines did, by MongoDB's own account. They are run again to get it."""

from dataclasses import replace

from memorix_data.format.values import JsonObject
from memorix_data.grammar.evaluation import expected_types
from memorix_data.grammar.predicates import Not
from memorix_data.operators.expressions import has_type
from memorix_data.planning.plan import Source
from memorix_data.storage.queries.filters import value
from memorix_data.storage.queries.read import Pipeline, Read, Run, reported
from memorix_data.storage.queries.rows import count


async def effort(read: Read, runs: list[Run]) -> JsonObject:
    """The indexes used besides `_id`, the documents read, and how many of those the filter rejected."""
    indexes: set[str] = set()
    scanned = rejected = 0
    for run in runs:
        pipeline = run.pipeline if run.finished else [*run.pipeline, {"$limit": max(run.delivered, 1)}]
        explanation = await read.explain(run.collection, pipeline)
        examined = sum(reported(explanation, "totalDocsExamined"))
        indexes.update(reported(explanation, "indexName"))
        sorts = "SORT" in reported(explanation, "stage") or any(reported(explanation, "$sort"))
        passed = await read.count(run.collection, _passing(pipeline, to_the_end=sorts))
        scanned += examined
        rejected += max(examined - passed, 0)
    return {"indexes": sorted(indexes - {"_id_"}), "rowsScanned": scanned, "rowsFilteredOut": rejected}


def _passing(pipeline: Pipeline, *, to_the_end: bool) -> Pipeline:
    """The stages that give the rows which were read and passed. A sort reads all of them before any limit."""
    end = max(index for index, stage in enumerate(pipeline) if "$match" in stage) + 1
    limits = [] if to_the_end else [stage for stage in pipeline[end:] if "$limit" in stage]
    return [*(stage for stage in pipeline[:end] if stage.get("$sort") != {"_id": 1}), *limits]


async def type_mismatches(read: Read, source: Source) -> int:
    """The rows that the stored filter rejects, and in which it meets a value of a type that cannot match."""
    tests = []
    for term, types in expected_types(source.where):
        absent = has_type(value(replace(term, cast=None)), "missing", "null")
        tests.append({"$not": {"$or": [absent, has_type(value(term), *sorted(types))]}})
    if not tests:
        return 0
    return await count(read, replace(source, where=Not(source.where)), {"$match": {"$expr": {"$or": tests}}})
