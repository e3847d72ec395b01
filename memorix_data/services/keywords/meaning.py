"""The cosines of a search's text, for those of its content types that the service embeds."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.address import Address
from memorix_data.grammar.shapes import Vector
from memorix_data.planning.plan import Plan, Source
from memorix_data.services.search import Reading
from memorix_data.services.search.replies import Passage
from memorix_data.services.vectors import Models, Vectors

_MODE = "/search/mode"


@dataclass(slots=True)
class Meaning:
    vectors: Vectors
    reading: Reading
    plans: list[Plan]
    """One for each model. Its `limit` is 1, so that ranking reads no whole records."""

    @classmethod
    def of(cls, vectors: Vectors, models: Models, reading: Reading, plan: Plan) -> "Meaning":
        """A content type with several embeddings is searched by the first whose model the service runs."""
        clause = plan.search
        assert clause is not None
        running = (
            each for each in reversed(reading.visible.catalog.embeddings) if each.model in models.sources
        )
        model_of = {(each.object_type, each.content_type): each.model for each in running}
        sources: defaultdict[str, list[Source]] = defaultdict(list)
        for source in plan.sources:
            if clause.mode != "keyword" and source.route in model_of:
                sources[model_of[source.route]].append(source)
        if clause.mode == "vector" and not sources:
            problem = "the service embeds none of these records"
            advice = (
                "that takes extensions.embeddings in their pack, and its model in MEMORIX_EMBEDDING_MODELS"
            )
            raise MemorixError.at(Code.EMBEDDINGS_UNAVAILABLE, _MODE, f"{problem}; {advice}")
        plans = [
            replace(plan, sources=tuple(each), limit=1, vector=Vector(text=clause.text, model=model))
            for model, each in sources.items()
        ]
        return cls(vectors, reading, plans)

    async def pending(self, wait: float) -> int:
        sources = [source for plan in self.plans for source in plan.sources]
        return await self.vectors.pending(self.reading, sources, wait)

    async def best(self, count: int, *, optional: bool) -> dict[Address, float]:
        """The nearest `count` by each model. If they are `optional`, a model that fails is a warning."""
        scores: dict[Address, float] = {}
        for plan in self.plans[:]:
            assert plan.vector is not None
            asked = replace(plan, vector=plan.vector.model_copy(update={"k": count}))
            try:
                ranked = await self.vectors.rank(self.reading, asked)
            except MemorixError as error:
                if not (error.issues and error.issues[0].path.startswith("/vector")):
                    raise
                if not optional:
                    raise MemorixError.at(error.code, _MODE, error.issues[0].message) from None
                self.plans.remove(plan)
                message = f"ranked by keywords alone, since {error.issues[0].message}"
                self.reading.warn(Issue(_MODE, Code.EMBEDDINGS_UNAVAILABLE.name, message))
            else:
                scores |= ranked.scores
        return {address: score for address, score in scores.items() if score}

    async def scores(self, addresses: Collection[Address]) -> dict[Address, float]:
        scores: dict[Address, float] = {}
        for plan, some in self._shared_out(addresses):
            scores |= await self.vectors.score(self.reading, plan, some)
        return scores

    async def passages(self, addresses: Collection[Address]) -> dict[Address, list[Passage]]:
        """None for a record of the past, which may not have the text that is embedded."""
        if not self.reading.read.moment.is_present:
            return {}
        return {
            address: [{"path": path, "text": text}]
            for plan, some in self._shared_out(addresses)
            for address, (path, text) in (await self.vectors.best_passages(self.reading, plan, some)).items()
        }

    def _shared_out(self, addresses: Collection[Address]) -> Iterator[tuple[Plan, list[Address]]]:
        for plan in self.plans:
            routes = {source.route for source in plan.sources}
            if some := sorted(each for each in addresses if each[:2] in routes):
                yield plan, some
