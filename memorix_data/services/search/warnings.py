"""No silent zero: where a query gives nothing, a sample of live records may tell why."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import aclosing

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.limits import MIB
from memorix_data.format.paths import field_at
from memorix_data.format.values import MISSING, JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.resolution import Mention
from memorix_data.planning.plan import Source
from memorix_data.planning.survey import explanation, is_held
from memorix_data.rules.visibility import public
from memorix_data.services.search.pages import size_of
from memorix_data.storage.layout import Tenant
from memorix_data.storage.queries import rows
from memorix_data.storage.queries.read import Batches, Read

SAMPLE = 1000
_GLANCE = 10
_SAMPLE_BYTES = 8 * MIB
_MOST_WARNINGS = 20


async def sample(read: Read, route: ContentType) -> list[JsonObject]:
    """Live records without private metadata: all of a small collection, else the first and a random draw."""
    first = await _first(read, route, SAMPLE // 10)
    return list((first | await _records(rows.at_random(read, route, SAMPLE))).values())


async def _first(read: Read, route: ContentType, count: int) -> dict[str, JsonObject]:
    return await _records(rows.in_address_order(read, Source(route), rows.Wanted(limit=count)))


async def _records(batches: Batches) -> dict[str, JsonObject]:
    found: dict[str, JsonObject] = {}
    size = 0
    async with aclosing(batches):
        async for batch in batches:
            found |= {row["_id"]: public(row) for row in batch}
            if (size := size + size_of(batch)) > _SAMPLE_BYTES:
                break
    return found


def unselected(sources: Iterable[Source], records: Collection[JsonObject], at: str = "") -> Iterator[str]:
    """The pointers of the selected paths at which none of some records has a value."""
    for index, paths in enumerate(zip(*(source.select for source in sources), strict=True)):
        if records and all(field_at(record, path) is MISSING for record in records for path in set(paths)):
            yield f"{at}/select/{index}"


async def explained(tenant: Tenant, mentions: Iterable[Mention], fruitless: Collection[str]) -> list[Issue]:
    """Warnings about the paths under these pointers. On an abstract, each has to hold for every member."""
    prefixes = tuple(f"{each}/" for each in fruitless)
    suspects: defaultdict[ContentType, list[Mention]] = defaultdict(list)
    for mention in mentions:
        if f"{mention.at}/".startswith(prefixes):
            suspects[mention.content_type].append(mention)
    verdicts: defaultdict[object, list[Issue | None]] = defaultdict(list)
    read = Read(tenant)
    try:
        for route, asked in suspects.items():
            for mention, verdict in await _verdicts(read, route, asked):
                verdicts[mention.at, mention.types].append(verdict)
    except MemorixError as error:
        if error.code not in (Code.QUERY_TOO_EXPENSIVE, Code.BUSY):  # the answer itself stands
            raise
        return []
    warnings = {(each[0].path, each[0].code): each[0] for each in verdicts.values() if all(each) and each[0]}
    return list(warnings.values())[:_MOST_WARNINGS]


async def _verdicts(
    read: Read, route: ContentType, asked: list[Mention]
) -> list[tuple[Mention, Issue | None]]:
    """Most empty answers are right, and a glance at a few records shows that."""

    def judged(records: list[JsonObject]) -> list[tuple[Mention, Issue | None]]:
        return (
            [(each, explanation(each, records)) for each in asked if read.milliseconds_left()]
            if records
            else []
        )

    first = list((await _first(read, route, _GLANCE)).values())
    verdicts = await asyncio.to_thread(judged, first)
    if len(first) < _GLANCE or all(verdict is None and is_held(each, first) for each, verdict in verdicts):
        return verdicts
    return await asyncio.to_thread(judged, await sample(read, route))
