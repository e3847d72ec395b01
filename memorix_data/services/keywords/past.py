"""Whether today's text, which is all that an index holds, may rank the records of a past moment wrongly."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace

from memorix_data.errors import Issue
from memorix_data.format.address import Address
from memorix_data.grammar.query import PRESENT
from memorix_data.planning.plan import Source
from memorix_data.services.keywords.words import names_of, strings_at
from memorix_data.services.search import Reading
from memorix_data.storage.layout import split_row_key

_MOST_COMPARED = 10_000


async def ranked_by_present(reading: Reading, sources: Sequence[Source]) -> Issue | None:
    """Every record that passes the filter counts: one that has lost the words is not among those found."""
    if reading.read.moment.is_present:
        return None
    today, compared = replace(reading, read=replace(reading.read, moment=PRESENT)), 0
    for source in sources:
        async with aclosing(reading.candidates([source])) as batches:
            async for then in batches:
                if (compared := compared + len(then)) > _MOST_COMPARED:
                    return _warning("some of these records may have changed since")
                plain = Source(source.content_type, markdown=True)
                now = {
                    at: n
                    async for batch in today.candidates([_among(plain, list(then))])
                    for at, n in batch.items()
                }
                if revised := [at for at, revision in then.items() if now.get(at) != revision]:
                    some = _among(plain, revised)
                    before = await _texts(reading, some)
                    after = await _texts(today, some) | await _texts(today, replace(some, deleted=True))
                    if changed := next(
                        (at for at in revised if before.get(at[2:]) != after.get(at[2:])), None
                    ):
                        return _warning(f"the text of {changed} has changed since")
    return None


def _among(source: Source, addresses: list[Address]) -> Source:
    return source.among(frozenset(each.record_id for each in addresses))


async def _texts(reading: Reading, source: Source) -> dict[tuple[str, ...], int]:
    """A hash of what is indexed, by record id and variant."""
    paths = source.content_type.searched.paths
    return {
        split_row_key(row["_id"]): hash((frozenset(strings_at(row, paths)), frozenset(names_of(row))))
        async for batch in reading.scan(source)
        for row in batch
    }


def _warning(cause: str) -> Issue:
    return Issue("/search", "RANKED_BY_PRESENT", f"{cause}; records are found and ranked by today's text")
