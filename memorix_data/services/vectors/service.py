"""Storing callers' vectors, and running a plan's vector clause for the search service."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.limits import Limit
from memorix_data.format.values import Json
from memorix_data.grammar.predicates import invalid
from memorix_data.grammar.shapes import Vector
from memorix_data.metadata.catalog import Catalog, ContentType, Embedding
from memorix_data.metadata.visible import Visible
from memorix_data.planning.plan import Plan, Source
from memorix_data.rules.commands import Command
from memorix_data.rules.vectors import FLOAT, Recipe, VectorsRequest, packed, plan_vector, wrong_length
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.batches import STEP, Report, plan_each
from memorix_data.services.search import Ranked, Reading
from memorix_data.services.vectors.keywords import EVERY_TEXT, Keywords, words_of
from memorix_data.services.vectors.lag import Lags
from memorix_data.services.vectors.matrices import Matrices
from memorix_data.services.vectors.matrix import Probe, directions
from memorix_data.services.vectors.models import INSTALL, Models, unavailable
from memorix_data.services.vectors.passages import nearest_passages
from memorix_data.services.vectors.ranking import Best, Ranking
from memorix_data.services.wakeups import Wakeups
from memorix_data.services.writer import Writer
from memorix_data.storage import changes
from memorix_data.storage.vectors import Shelf, stored_models

_NAMED_MODELS = 20
_LONGEST_QUERY = 8192
_RECENT_QUERIES = 64


@dataclass(frozen=True, slots=True)
class _Target:
    """What a clause compares records with."""

    clause: Vector
    model: str
    direction: NDArray[np.float64]
    plan: Plan

    def ranking(self, reading: Reading, source: Source) -> Ranking:
        shelf = Shelf(reading.read.tenant, source.content_type, self.model)
        ranking = Ranking(reading, source, shelf, self.direction, self.plan)
        if self.clause.text is None or self.clause.alpha == 1:
            return ranking
        embedding = _embeddings(reading.visible.catalog, source.content_type).get(self.model)
        keywords = Keywords(
            words_of(self.clause.text[:_LONGEST_QUERY]), embedding.paths if embedding else EVERY_TEXT
        )
        return replace(ranking, alpha=self.clause.alpha, keywords=keywords)


class Vectors:
    def __init__(self, writer: Writer, models: Models, wakeups: Wakeups, cache_bytes: int) -> None:
        self._writer = writer
        self._models = models
        self._wakeups = wakeups
        self._lags = Lags()
        self._recent: dict[tuple[str, str, str], bytes] = {}
        """One request may rank, score and quote by one text, which is embedded once."""
        self.matrices = Matrices(cache_bytes)

    async def put(self, scope: Scope, request: VectorsRequest) -> replies.Results:
        """Store a vector for each item. It stays until it is replaced or its row is erased."""
        scope.require(Grant.WRITE)
        Limit.BATCH.check(len(request.items), "/items")

        def plan(visible: Visible, item: Json) -> Command:
            command = plan_vector(visible, scope.caller, request.model, item)
            embedding = _embeddings(visible.catalog, command.content_type).get(request.model)
            if embedding and request.model in self._models.sources:
                problem = f"the service makes these vectors, for the embedding {embedding.id!r}"
                raise MemorixError.at(Code.BAD_REQUEST, "/vector", f"{problem}; name another model")
            return command

        def planner(visible: Visible) -> Callable[[Json], Command]:
            return lambda item: plan(visible, item)

        report = Report("items")
        for start in range(0, len(request.items), STEP):
            step = plan_each(request.items[start : start + STEP], planner)
            report.add(await self._writer.submit(scope, step, admitted=report.begun, run_id=request.run_id))
        return report.to_json()

    async def rank(self, reading: Reading, plan: Plan) -> Ranked:
        target = await self._target(reading, plan)
        best = Best(target.clause.k or plan.limit, target.clause.min_score)
        one_page = best.k <= plan.limit and len(plan.sources) == 1
        rankings = [target.ranking(reading, source) for source in plan.sources]
        token, probe = reading.visible.catalog.token, Probe(target.direction, target.clause.exact)
        if one_page and rankings[0].is_plain:
            cached = await self.matrices.unchecked(rankings[0].shelf, token, probe)
            trial = Best(best.k, best.least)
            if cached and await rankings[0].offer_unchecked(cached, trial):
                reading.approximate |= cached.approximate
                return Ranked(trial.scores, trial.hits)
        heads = [await ranking.shelf.head() for ranking in rankings]
        if not any(head.dimensions for head in heads):
            await self._check_declared(reading, plan, target.model)
        for ranking, head in zip(rankings, heads, strict=True):
            if not head.dimensions:
                continue
            if head.dimensions != len(target.direction):
                at = "/vector/near" if target.clause.near else "/vector/model"
                raise invalid(at, wrong_length(head.vector_set, head.dimensions, len(target.direction)))
            if reading.read.moment.is_present:
                with _off_the_clock(reading):
                    estimate = await self.matrices.estimate(ranking.shelf, head, token, probe)
                reading.approximate |= bool(estimate and estimate.approximate)
                ranking = replace(ranking, estimate=estimate)
            await ranking.offer(best, whole=one_page)
        return Ranked(best.scores, best.hits)

    async def score(
        self, reading: Reading, plan: Plan, addresses: Sequence[Address]
    ) -> Mapping[Address, float]:
        """A record that has no comparable vector is left out."""
        target = await self._target(reading, plan)
        scores: dict[Address, float] = {}
        for route, wanted in _by_route(reading, addresses).items():
            scores |= await target.ranking(reading, Source(route)).scores(wanted)
        return scores

    async def best_passages(
        self, reading: Reading, plan: Plan, addresses: Iterable[Address]
    ) -> dict[Address, tuple[str, str]]:
        """A dotted path and a text for each record that is live today and has embedded text."""
        target, passages = await self._target(reading, plan), dict[Address, tuple[str, str]]()
        for route, wanted in _by_route(reading, addresses).items():
            if recipe := self._recipes(reading, route).get(target.model):
                shelf = Shelf(reading.read.tenant, route, target.model)
                passages |= await nearest_passages(shelf, recipe, sorted(wanted), target.direction)
        return passages

    async def pending(self, reading: Reading, sources: Iterable[Source], wait: float) -> int:
        """How many live records of these content types, whatever the filter, wait to be embedded.

        It gives them up to `wait` seconds first.
        """
        tenant = reading.read.tenant
        embedded = {
            route: [self._lags.of(Shelf(tenant, route, name), recipe) for name, recipe in made.items()]
            for route in {source.content_type for source in sources}
            if (made := self._recipes(reading, route))
        }
        count = 0

        async def has_none() -> bool:
            nonlocal count
            count, now = 0, await changes.mark(tenant)
            for lags in embedded.values():
                first, *others = [await lag.rows(now) for lag in lags]
                count += len(first.union(*others) if others else first)
            return not count

        if embedded:
            with _off_the_clock(reading):
                await self._wakeups.until(tenant.org, wait, has_none)
        return count

    def _recipes(self, reading: Reading, route: ContentType) -> dict[str, Recipe]:
        """By model, for the models that the service runs."""
        embeddings, sources = _embeddings(reading.visible.catalog, route), self._models.sources
        return {name: Recipe(each, sources[name]) for name, each in embeddings.items() if name in sources}

    async def _target(self, reading: Reading, plan: Plan) -> _Target:
        clause = plan.vector
        assert clause is not None
        if clause.text is None:
            vector = packed(clause.near or (), Code.QUERY_INVALID, "/vector/near")
            model = clause.model or await self._only_model(reading, plan)
        else:
            if not self._models.installed:
                raise unavailable(
                    "/vector/text", f"searching by text needs an extra on the server: {INSTALL}"
                )
            model = clause.model or await self._only_model(reading, plan, runnable=True)
            if model not in self._models.sources:
                runs = (
                    f"it runs {_listed(set(self._models.sources))}"
                    if self._models.sources
                    else "it runs none"
                )
                problem = f"the service does not run the model {model[:100]!r} ({runs})"
                raise unavailable("/vector/model", f"{problem}; MEMORIX_EMBEDDING_MODELS enables one")
            with _off_the_clock(reading):
                vector = await self._embedded(reading.read.tenant.org, model, clause.text[:_LONGEST_QUERY])
        return _Target(clause, model, directions([vector], len(vector) // FLOAT.itemsize)[0], plan)

    async def _embedded(self, org: str, name: str, text: str) -> bytes:
        if (vector := self._recent.get((org, name, text))) is None:
            [vector] = await asyncio.to_thread((await self._models.ready(name)).vectors, [text])
            if len(self._recent) >= _RECENT_QUERIES:
                del self._recent[next(iter(self._recent))]
            self._recent[org, name, text] = vector
        return vector

    async def _only_model(self, reading: Reading, plan: Plan, *, runnable: bool = False) -> str:
        known = await _known_models(reading, plan)
        if runnable:
            known = (known & self._models.sources.keys()) or known
        if len(known) != 1:
            raise invalid("/vector/model", f"name a model; {_choice(known)}")
        return known.pop()

    async def _check_declared(self, reading: Reading, plan: Plan, model: str) -> None:
        if model not in (known := await _known_models(reading, plan)):
            raise invalid("/vector/model", f"unknown model {model[:100]!r}; {_choice(known)}")


@contextmanager
def _off_the_clock(reading: Reading) -> Iterator[None]:
    """A wait, or a load that serves later queries too, does not count against this one's time."""
    started = time.monotonic()
    yield
    reading.read.deadline += time.monotonic() - started


def _by_route(reading: Reading, addresses: Iterable[Address]) -> dict[ContentType, set[Address]]:
    routes: defaultdict[ContentType, set[Address]] = defaultdict(set)
    for address in addresses:
        routes[reading.visible.route(address.object_type, address.content_type)].add(address)
    return routes


def _embeddings(catalog: Catalog, route: ContentType) -> dict[str, Embedding]:
    wanted = route.object_type, route.id
    return {
        each.model: each for each in catalog.embeddings if (each.object_type, each.content_type) == wanted
    }


async def _known_models(reading: Reading, plan: Plan) -> set[str]:
    known: set[str] = set()
    for source in plan.sources:
        known |= _embeddings(reading.visible.catalog, source.content_type).keys()
        known |= await stored_models(reading.read.tenant, source.content_type)
    return known


def _listed(models: set[str]) -> str:
    return ", ".join(map(repr, sorted(models)[:_NAMED_MODELS]))


def _choice(known: set[str]) -> str:
    if known:
        return f"these records have vectors of {_listed(known)}"
    return "these records have no vectors: PUT /api/data/vectors, or add extensions.embeddings to their pack"
