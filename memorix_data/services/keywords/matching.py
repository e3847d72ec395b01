"""The best records of a plan by BM25. The indexes propose, and MongoDB says which pass the filter."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from memorix_data.format.address import Address
from memorix_data.grammar.predicates import EVERYTHING
from memorix_data.planning.plan import Source
from memorix_data.services.keywords.index import Lookup, lookups
from memorix_data.services.keywords.indexes import Indexes
from memorix_data.services.keywords.words import Phrase, Question
from memorix_data.services.search import Reading
from memorix_data.storage.layout import row_key, split_row_key

_WIDTHS = (4, 32)
"""Leaders tried for each record wanted. If too few pass, the filter lists its records instead."""
_NARROWEST = 32
_KEYS_AT_ONCE = 1000
_LISTED_AT_ONCE = 20_000


def best_of(scores: Mapping[Address, float], count: int) -> dict[Address, float]:
    """In descending order. Ties go to the lower address."""
    return dict(sorted(scores.items(), key=lambda each: (-each[1], each[0]))[:count])


@dataclass(frozen=True, slots=True)
class _Part:
    source: Source
    lookup: Lookup

    def best(self, count: int, among: Collection[str] | None = None) -> dict[Address, float]:
        return {self.address(key): score for key, score in self.lookup.best(count, among).items()}

    def address(self, key: str) -> Address:
        return Address(*self.source.route, *split_row_key(key))

    def keys(self, addresses: Collection[Address]) -> list[str]:
        route = self.source.route
        return [row_key(each.record_id, each.variant) for each in addresses if each[:2] == route]


@dataclass(frozen=True, slots=True)
class Matches:
    reading: Reading
    parts: Sequence[_Part]

    @classmethod
    async def of(cls, indexes: Indexes, reading: Reading, sources: Sequence[Source], text: str) -> "Matches":
        indexed = list(_indexed(reading, sources))
        searchers = await indexes.searchers(reading.read.tenant.org, indexed)
        languages = [each.content_type.searched.language for each in indexed]
        questions = {language: Question.of(text, language) for language in set(languages)}
        found = await lookups(
            [(one, questions[each]) for one, each in zip(searchers, languages, strict=True)]
        )
        return cls(
            reading, [_Part(replace(s, deleted=False), f) for s, f in zip(indexed, found, strict=True)]
        )

    def weights(self, source: Source) -> Mapping[Phrase, float]:
        return next(part.lookup.weights for part in self.parts if part.source.route == source.route)

    async def best(self, count: int) -> dict[Address, float]:
        """The highest scores among the records that pass the filter."""
        scores: dict[Address, float] = {}
        for part in self.parts:
            if part.lookup.searcher.num_docs and self.reading.read.milliseconds_left():
                scores |= await self._best(part, count)
        return best_of(scores, count)

    async def scores(self, addresses: Collection[Address]) -> dict[Address, float]:
        """For those of the records that have the quoted phrases; 0 if one has none of the words."""

        def scored() -> dict[Address, float]:
            held = [(part, part.lookup.holding_phrases(part.keys(addresses))) for part in self.parts]
            scores = {part.address(key): 0.0 for part, keys in held for key in keys}
            for part, keys in held:
                scores |= part.best(len(keys), keys) if keys else {}
            return scores

        return await asyncio.to_thread(scored)

    async def total(self) -> int:
        """How many of the records that pass the filter match."""
        total = 0
        for part in self.parts:
            in_all = await asyncio.to_thread(part.lookup.total)
            if in_all and not self._takes_all(part.source):
                async with aclosing(self._listed(part)) as listed:
                    async for keys in listed:
                        total += await asyncio.to_thread(part.lookup.total, keys)
            else:
                total += in_all
        return total

    async def _best(self, part: _Part, count: int) -> dict[Address, float]:
        if self._takes_all(part.source):
            return await asyncio.to_thread(part.best, count)
        passed: dict[Address, float] = {}
        tried: Mapping[Address, float] = {}
        for times in _WIDTHS if part.source.record_ids is None else ():
            width = times * max(count, _NARROWEST)
            leaders = await asyncio.to_thread(part.best, width)
            new = [each for each in leaders.items() if each[0] not in tried]
            for start in range(0, len(new), _KEYS_AT_ONCE):
                some = dict(new[start : start + _KEYS_AT_ONCE])
                source = part.source.among(frozenset(each.record_id for each in some))
                async for batch in self.reading.candidates([source]):
                    passed |= {at: some[at] for at in batch if at in some}
                if len(passed) >= count:
                    return passed
            if len(tried := leaders) < width:
                return passed
        scores: dict[Address, float] = {}
        async with aclosing(self._listed(part)) as listed:
            async for keys in listed:
                scores |= await asyncio.to_thread(part.best, count, keys)
        return scores

    async def _listed(self, part: _Part) -> AsyncGenerator[list[str], None]:
        """The keys of the rows that pass the filter."""
        keys: list[str] = []
        async with aclosing(self.reading.candidates([part.source])) as batches:
            async for batch in batches:
                keys += part.keys(batch)
                if len(keys) >= _LISTED_AT_ONCE:
                    yield keys
                    keys = []
        yield keys

    def _takes_all(self, source: Source) -> bool:
        is_unfiltered = source.where == EVERYTHING and not source.filters_in_process
        every_variant = source.variant is None or not source.content_type.discriminator
        return is_unfiltered and every_variant and self.reading.read.moment.is_present


def _indexed(reading: Reading, sources: Sequence[Source]) -> Iterator[Source]:
    """Logically deleted rows have an index of their own, which only a search of the past builds and reads."""
    for source in sources:
        yield source
        if not reading.read.moment.is_present:
            yield replace(source, deleted=True)
