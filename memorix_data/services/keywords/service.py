"""Running a plan's search clause: by words, by meaning, or by both."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from memorix_data.errors import Code, Issue
from memorix_data.format.address import Address
from memorix_data.format.values import JsonObject
from memorix_data.grammar.predicates import invalid
from memorix_data.planning.plan import Plan, Source
from memorix_data.planning.projection import presented
from memorix_data.services.keywords.index import NAMED
from memorix_data.services.keywords.indexes import Indexes
from memorix_data.services.keywords.matching import Matches, best_of
from memorix_data.services.keywords.meaning import Meaning
from memorix_data.services.keywords.passages import Passages, opening_passage
from memorix_data.services.keywords.past import ranked_by_present
from memorix_data.services.search import Reading
from memorix_data.services.search.pages import Hit, Page
from memorix_data.services.search.replies import Indexing, Passage
from memorix_data.services.vectors import Models, Vectors
from memorix_data.storage.layout import row_key, split_row_key

_COSINE_WEIGHT = 0.7
_LEAST_FUSED = 50
"""The records that each ranking puts forward, however few are wanted."""
_DIGITS = 6


@dataclass(frozen=True, slots=True)
class TextSearch:
    indexes: Indexes
    vectors: Vectors
    models: Models

    async def find(self, reading: Reading, plan: Plan, budget: int) -> tuple[Page, Indexing]:
        clause = plan.search
        assert clause is not None
        meaning = Meaning.of(self.vectors, self.models, reading, plan)
        depth = max(plan.limit, _LEAST_FUSED) if meaning.plans else plan.limit
        pending = await meaning.pending(clause.wait)
        if clause.mode == "vector":
            matches, scores = None, await meaning.best(plan.limit, optional=False)
        else:
            matches = await Matches.of(self.indexes, reading, plan.sources, clause.text)
            if warning := await ranked_by_present(reading, plan.sources):
                reading.warn(warning)
            scores = await _by_both(matches, meaning, depth)
        scores = best_of(scores, plan.limit)
        page = await _Shown(reading, matches, meaning, scores).page(plan.sources, budget)
        if page.following:
            message = f"only the best {len(page.hits)} records fit in a reply; select fewer paths"
            reading.warn(Issue("/limit", Code.LIMIT_EXCEEDED.name, message))
        return replace(page, following=None), {"pending": pending}

    async def total(self, reading: Reading, plan: Plan) -> int:
        clause = plan.search
        assert clause is not None
        if clause.mode == "vector":
            raise invalid("/count", "every record is more or less near a text, so only words give a count")
        return await (await Matches.of(self.indexes, reading, plan.sources, clause.text)).total()


async def _by_both(matches: Matches, meaning: Meaning, depth: int) -> dict[Address, float]:
    words = await matches.best(depth)
    cosines = await meaning.best(depth, optional=True)
    cosines |= await meaning.scores(words.keys() - cosines.keys())
    if unmatched := cosines.keys() - words.keys():
        words |= await matches.scores(unmatched)
    return fused(words, cosines)


def fused(words: Mapping[Address, float], cosines: Mapping[Address, float]) -> dict[Address, float]:
    """BM25 counts as a share of the best. A record that the text names scores 2, or 3 with the same case.

    One with no cosine is taken to be as near, beside the nearest, as its words suggest. So it competes with
    the embedded records, and where there are none its score is just that share.
    """
    best = max((each for each in words.values() if 0 < each < NAMED), default=1.0)
    nearest = max(cosines.values(), default=0.0) or 1.0
    scores = {}
    for address, bm25 in words.items():
        share = bm25 / best
        mixed = _COSINE_WEIGHT * cosines.get(address, share * nearest) + (1 - _COSINE_WEIGHT) * share
        if mixed:
            scores[address] = 1 + bm25 / NAMED if bm25 >= NAMED else round(mixed, _DIGITS)
    return scores


@dataclass(frozen=True, slots=True)
class _Shown:
    """Passages are cut from the rows that the reply shows, never from an index."""

    reading: Reading
    matches: Matches | None
    meaning: Meaning
    scores: Mapping[Address, float]

    async def page(self, sources: Sequence[Source], budget: int) -> Page:
        page = Page(len(self.scores), (True,), budget)
        for source in sources:
            if wanted := {row_key(*at[2:]): at for at in self.scores if at[:2] == source.route}:
                record_ids = frozenset(split_row_key(key)[0] for key in wanted)
                markdown = source.markdown or any(
                    path[0] == "_markdown" for path in source.content_type.searched.paths
                )
                async for batch in self.reading.scan(replace(source.among(record_ids), markdown=markdown)):
                    page.add(
                        await self._hits(
                            source, {wanted[row["_id"]]: row for row in batch if row["_id"] in wanted}
                        )
                    )
        return page

    async def _hits(self, source: Source, rows: Mapping[Address, JsonObject]) -> list[Hit]:
        passages = await asyncio.to_thread(self._by_words, source, rows)
        passages |= await self.meaning.passages([at for at in rows if not passages.get(at)])
        hits = []
        for address, row in rows.items():
            best = passages.get(address) or opening_passage(row, source.content_type.searched)
            score = self.scores[address]
            record = presented(source, row, self.reading.caller) | {"score": score, "passages": best}
            hits.append(Hit(record, row["_id"], (score,)))
        return hits

    def _by_words(self, source: Source, rows: Mapping[Address, JsonObject]) -> dict[Address, list[Passage]]:
        if self.matches is None:
            return {}
        passages = Passages(source.content_type.searched, self.matches.weights(source))
        return {
            at: passages.matching(row) for at, row in rows.items() if self.reading.read.milliseconds_left()
        }
