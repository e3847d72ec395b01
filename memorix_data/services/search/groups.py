"""`groupBy`: counts by the values of some paths, merged over a plan's sources."""

from collections.abc import AsyncGenerator, Hashable
from contextlib import aclosing
from typing import Any

import orjson

from memorix_data.format.paths import field_at
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.planning.casts import cast_to
from memorix_data.planning.evaluation import identity
from memorix_data.planning.order import value_key
from memorix_data.planning.plan import Plan, Source
from memorix_data.services.search.pages import PAGE_BYTES, size_of
from memorix_data.services.search.reading import Reading
from memorix_data.storage.driver import too_expensive
from memorix_data.storage.queries import rows

MOST_GROUPS = 100_000


async def groups_of(reading: Reading, plan: Plan) -> list[JsonObject]:
    """Every group, the largest first and then by key. Two spellings of one instant are one group."""
    merged: dict[Hashable, JsonObject] = {}
    size = 0
    for source in plan.sources:
        async with aclosing(_counts(reading, source)) as batches:
            async for batch in batches:
                for key, count in batch:
                    same = _sameness(source, key)
                    if same not in merged:
                        merged[same] = {"key": key, "count": 0}
                        size += size_of(merged[same])
                    group = merged[same]
                    group["count"] += count
                    group["key"] = min(group["key"], key, key=orjson.dumps)
                if len(merged) > MOST_GROUPS or size > PAGE_BYTES:
                    raise too_expensive(f"limit of {MOST_GROUPS:,} groups, or of 32 MiB of keys")
    return sorted(merged.values(), key=_order)


async def _counts(reading: Reading, source: Source) -> AsyncGenerator[list[tuple[list[Json], int]], None]:
    computed = source.filters_in_process or source.has_computed_keys
    async with aclosing(reading.scan(source) if computed else rows.groups(reading.read, source)) as batches:
        async for batch in batches:
            yield [(_key(source, each), 1) if computed else (each["_id"], each["count"]) for each in batch]


def _key(source: Source, row: JsonObject) -> list[Json]:
    values = (field_at(row, term.path) for term in source.keys)
    return [None if value is MISSING else value for value in values]


def _sameness(source: Source, key: list[Json]) -> Hashable:
    instants = (
        cast_to(term.cast, value) if term.cast else MISSING
        for term, value in zip(source.keys, key, strict=True)
    )
    return tuple(
        identity(value) if instant is MISSING else instant
        for value, instant in zip(key, instants, strict=True)
    )


def _order(group: JsonObject) -> tuple[Any, ...]:
    return (
        -group["count"],
        *map(value_key, group["key"]),
        orjson.dumps(group["key"], option=orjson.OPT_SORT_KEYS),
    )
