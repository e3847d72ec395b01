"""The best `k` of one content type's filtered records.

An estimate decides only which records are worth a look. Whether one passes the filter, and what it scores, is
read from the database, so unless the estimate is approximate, an answer does not depend on what is cached.
"""

import asyncio
import heapq
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from memorix_data.errors import Issue
from memorix_data.format.address import Address
from memorix_data.format.values import JsonObject
from memorix_data.grammar.predicates import EVERYTHING, invalid
from memorix_data.planning.plan import Plan, Source
from memorix_data.services.search import Reading
from memorix_data.services.search.pages import PAGE_BYTES, Hit
from memorix_data.services.vectors.keywords import Keywords
from memorix_data.services.vectors.matrix import Estimate, best_cosines
from memorix_data.storage.layout import split_row_key
from memorix_data.storage.vectors import VECTORS, OutdatedError, Shelf, vectors_in

_DIGITS = 12
"""Rounding lets a vector score exactly 1 against itself."""
_FIRST_WIDTH = 128
_WIDEST = 3000
"""Past this many leaders, it is quicker to have the filter list its records."""
_STEP_NUMBERS = 2**19
_PAST_FIELDS = (*VECTORS, "revision", "createdAt", "writtenAt")


@dataclass(slots=True)
class Best:
    """The `k` highest scores so far that reach `least`. Ties go to the lower address."""

    k: int
    least: float
    ranks: list[tuple[float, Address]] = field(default_factory=list)
    hits: dict[Address, Hit] = field(default_factory=dict)

    def add(self, scores: Mapping[Address, float]) -> None:
        new = [(-score, address) for address, score in scores.items() if score >= self.least]
        self.ranks = heapq.nsmallest(self.k, self.ranks + new)

    def admits(self, score: float, address: Address | None = None) -> bool:
        """Whether this score would get in; with no address, whether it might."""
        if score < self.least or len(self.ranks) < self.k:
            return score >= self.least
        return (-score, address) < self.ranks[-1] if address else -score <= self.ranks[-1][0]

    @property
    def scores(self) -> dict[Address, float]:
        return {address: -score for score, address in self.ranks}


@dataclass(frozen=True, slots=True)
class Candidate:
    """A record that passes the filter."""

    revision: int = 0
    """Matters only in the past."""
    keyword_score: float = 0.0


@dataclass(frozen=True, slots=True)
class Ranking:
    reading: Reading
    source: Source
    shelf: Shelf
    direction: NDArray[np.float64]
    plan: Plan
    alpha: float = 1.0
    keywords: Keywords | None = None
    estimate: Estimate | None = None
    """Without one, the vector of every candidate is read."""

    async def offer(self, best: Best, *, whole: bool) -> None:
        """Add every record that belongs among the best. `whole` says that the reply will show them all."""
        seen: set[Address] = set()
        if self.estimate and self.keywords is None and self.source.record_ids is None:
            if whole and self._is_unfiltered and await self._at_once(self.estimate, best, seen):
                return
            if await self._from_the_top(self.estimate, best, seen):
                return
        async with aclosing(self._candidates(self.source)) as batches:
            async for batch in batches:
                await self._settle({at: each for at, each in batch.items() if at not in seen}, best)

    @property
    def is_plain(self) -> bool:
        """Whether the nearest vectors alone decide the answer."""
        present = self.reading.read.moment.is_present
        return present and self.keywords is None and self.source.record_ids is None and self._is_unfiltered

    async def offer_unchecked(self, estimate: Estimate, best: Best) -> bool:
        """Saves reading the set's head first. False, and `best` is void, if `estimate` was not enough."""
        try:
            return await self._at_once(estimate, best, set(), estimate.sequence)
        except OutdatedError:
            return False

    @property
    def _is_unfiltered(self) -> bool:
        return self.source.where == EVERYTHING and not self.source.filters_in_process

    async def _at_once(
        self, estimate: Estimate, best: Best, seen: set[Address], sequence: int | None = None
    ) -> bool:
        """The usual case in one round trip, which reads the leaders' records and vectors side by side."""
        leaders, others = estimate.leaders(estimate.enough_for(best.k))
        hopeful = {address: Candidate() for address, bound in leaders.items() if best.admits(bound)}
        scores, page = await asyncio.gather(
            self._exact(hopeful, sequence), self.reading.chosen([self.source], list(hopeful), PAGE_BYTES)
        )
        if page.following:
            return False
        estimate.forget(hopeful.keys() - scores.keys())
        best.hits = {hit.address: hit for hit in page.hits}
        best.add({address: score for address, score in scores.items() if address in best.hits})
        seen.update(hopeful)
        return others is None or not best.admits(others)

    async def _from_the_top(self, estimate: Estimate, best: Best, seen: set[Address]) -> bool:
        """Try ever more of the leaders. False if too few of them pass for that to be the quick way."""
        width, passed = max(2 * best.k, _FIRST_WIDTH), 0
        while True:
            leaders, others = estimate.leaders(width)
            new = {at for at, bound in leaders.items() if at not in seen and best.admits(bound, at)}
            seen |= new
            candidates = await self._among(new)
            passed += len(candidates)
            await self._settle(candidates, best)
            if self._is_unfiltered and (absent := new - candidates.keys()):
                estimate.forget(absent - (await self.shelf.at(absent, ["_id"])).keys())
            if others is None or not best.admits(others):
                return True
            likely_enough = 3 * width * best.k // (2 * max(passed, 1))
            if width >= _WIDEST or (likely_enough > _WIDEST and not self._is_unfiltered):
                return False
            width = min(max(likely_enough, 2 * width), _WIDEST)

    async def scores(self, addresses: Collection[Address]) -> dict[Address, float]:
        """The scores of these records, where they have a vector."""
        return await self._exact(await self._among(addresses))

    async def _among(self, addresses: Collection[Address]) -> dict[Address, Candidate]:
        if not addresses:
            return {}
        source = replace(self.source, record_ids=frozenset(each.record_id for each in addresses))
        return {
            at: each
            async for batch in self._candidates(source)
            for at, each in batch.items()
            if at in addresses
        }

    async def _candidates(self, source: Source) -> AsyncGenerator[dict[Address, Candidate], None]:
        if self.keywords is None:
            async with aclosing(self.reading.candidates([source])) as revisions:
                async for batch in revisions:
                    yield {address: Candidate(revision) for address, revision in batch.items()}
            return
        route = source.content_type.object_type, source.content_type.id
        markdown = any(path[0] == "_markdown" for path in self.keywords.paths)
        async with aclosing(self.reading.scan(replace(source, markdown=markdown))) as batches:
            async for rows in batches:
                scores = await asyncio.to_thread(self.keywords.scores, rows)
                yield {
                    Address(*route, *split_row_key(row["_id"])): Candidate(row["revision"], score)
                    for row, score in zip(rows, scores, strict=True)
                }

    async def _settle(self, candidates: Mapping[Address, Candidate], best: Best) -> None:
        """Score the candidates that could get in, the likeliest first, so that they shut the others out."""
        if self.estimate is None:
            best.add(await self._exact(candidates))
            return
        bounds = {
            address: self._fused(bound, candidates[address])
            for address, bound in self.estimate.bounds(candidates).items()
        }
        hopeful = [address for address, bound in bounds.items() if best.admits(bound, address)]
        hopeful.sort(key=bounds.__getitem__, reverse=True)
        first = self.estimate.enough_for(best.k)
        for some in (hopeful[:first], hopeful[first:]):
            wanted = {at: candidates[at] for at in some if best.admits(bounds[at], at)}
            scores = await self._exact(wanted)
            self.estimate.forget(wanted.keys() - scores.keys())
            best.add(scores)

    def _fused(self, cosine: float, candidate: Candidate) -> float:
        likeness = min(max(cosine, 0.0), 1.0)
        return round(self.alpha * likeness + (1 - self.alpha) * candidate.keyword_score, _DIGITS)

    async def _exact(
        self, candidates: Mapping[Address, Candidate], sequence: int | None = None
    ) -> dict[Address, float]:
        read, dimensions, addresses = self.reading.read, len(self.direction), list(candidates)
        fields = VECTORS if read.moment.is_present else _PAST_FIELDS
        step, scores = _STEP_NUMBERS // dimensions, {}
        for start in range(0, max(len(addresses), 1), step):  # the sequence is checked even with no candidate
            read.milliseconds_left()
            async for found in self.shelf.in_steps(addresses[start : start + step], fields, sequence):
                vectors = {
                    address: held
                    for address, stored in found.items()
                    if self._counts(address, stored, candidates[address])
                    and (held := vectors_in(stored, dimensions))
                }
                cosines = await best_cosines(list(vectors.values()), self.direction)
                for address, cosine in zip(vectors, cosines, strict=True):
                    scores[address] = self._fused(cosine, candidates[address])
        return scores

    def _counts(self, address: Address, stored: JsonObject, candidate: Candidate) -> bool:
        """Whether the row had a vector at the moment read. Only its latest is kept, which then stands in."""
        moment = self.reading.read.moment
        if self.plan.search:  # it asks about the text, which is always embedded a little later
            if not moment.is_present and stored["revision"] > candidate.revision:
                self._stand_in("/search", address, "describes a later revision")
        elif moment.at_tx_time is not None and stored["writtenAt"] > moment.at_tx_time:
            if stored["createdAt"] > moment.at_tx_time:
                return False
            self._stand_in("/atTxTime", address, "was replaced after this time")
        elif moment.at_valid_time is not None and stored["revision"] > candidate.revision:
            self._stand_in("/atValidTime", address, "describes a later revision")
        return True

    def _stand_in(self, at: str, address: Address, problem: str) -> None:
        if self.plan.pinned:
            advice = "only the latest is kept, so ask about a later time or leave the vector clause out"
            raise invalid(at, f"the vector of {address} {problem}; {advice}")
        message = "some records have changed since this time, and are ranked as they are today"
        self.reading.warn(Issue(at, "RANKED_BY_PRESENT", message))
