"""Keeping the vectors of the packs' embeddings in step with their records.

For each model, the worker that holds its lease follows the deployment's changes. It keeps no progress: a
vector's digest says what it was made from, so whoever takes the lease next finds the work left by comparing.
"""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from prometheus_client import Counter

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Catalog
from memorix_data.metadata.visible import Visible
from memorix_data.rules.commands import Command
from memorix_data.rules.effects import Passages
from memorix_data.rules.vectors import PutEmbedding, Recipe
from memorix_data.scope import Scope
from memorix_data.services.background import isolated
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.vectors.backlog import Backlog, Job
from memorix_data.services.vectors.models import Models
from memorix_data.services.writer import Writer
from memorix_data.storage import changes, records
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant, row_key
from memorix_data.storage.orgs import org_of, org_sizes
from memorix_data.storage.vectors import Shelf

_PAUSE_SECONDS = 1
_BATCH = 32
_BATCH_CHARACTERS = 2**16
"""Long texts go a few at a time, so that other records get their turn."""
_OVERTAKEN = (Code.RECORD_NOT_FOUND, Code.REVISION_CONFLICT)
"""The record changed while it was embedded. That change brings it round again."""
_EMBEDDED = Counter("memorix_embedded_texts", "Records' texts that a model has embedded.", ["model"])


@dataclass(slots=True)
class _Term:
    """The work known to one holder of the lease."""

    backlog: Backlog
    unchecked: set[str] = field(default_factory=set)
    """The orgs whose every record has to be compared with its vector."""
    doubted: asyncio.Event = field(default_factory=asyncio.Event)

    def doubt(self, *orgs: str) -> None:
        self.unchecked.update(orgs)
        self.doubted.set()


@dataclass(slots=True)
class Embedder:
    """The background duty of one model."""

    client: Client
    catalogs: Catalogs
    writer: Writer
    models: Models
    model: str

    @property
    def name(self) -> str:
        return f"embed {self.model} {self.models.sources[self.model]}"

    async def prepare(self) -> None:
        await self.models.ready(self.model)

    async def work(self) -> None:
        with closing(Backlog(self.model)) as backlog:
            term = _Term(backlog)
            async with asyncio.TaskGroup() as tasks:
                for work in (self._follow, self._catch_up, self._embed_waiting):
                    tasks.create_task(work(term))

    def _recipes(self, catalog: Catalog) -> list[Recipe]:
        source = self.models.sources[self.model]
        return [Recipe(each, source) for each in catalog.embeddings if each.model == self.model]

    async def _follow(self, term: _Term) -> None:
        async with changes.everywhere(self.client) as feed:
            # The feed opens before the orgs are checked, so no write falls between the two.
            term.doubt(*await org_sizes(self.client))
            while True:
                async for event in feed.events():
                    await self._note(term, event)

    async def _note(self, term: _Term, event: changes.Event) -> None:
        if (org := org_of(event.database)) is None:
            return
        if event.revision is None:
            self.catalogs.expire(org)
            term.doubt(org)
            return
        with isolated(self, org):
            catalog = await self.catalogs.current(org)
            address = event.address(catalog)
            for recipe in self._recipes(catalog):
                if recipe.vector_set[:2] != address[:2]:
                    continue
                if term.backlog.is_full:
                    term.doubt(org)
                else:
                    term.backlog.add(Job(org, recipe), [address])

    async def _catch_up(self, term: _Term) -> None:
        while await term.doubted.wait():
            term.doubted.clear()
            while term.unchecked:
                with isolated(self, org := term.unchecked.pop()):
                    await self._check(term.backlog, org)

    async def _check(self, backlog: Backlog, org: str) -> None:
        catalog = await self.catalogs.current(org)
        for recipe in self._recipes(catalog):
            shelf = self._shelf(org, catalog, recipe)
            async for rows in records.walk(shelf.tenant, shelf.content_type, recipe.roots):
                backlog.add(Job(org, recipe), await self._outdated(shelf, recipe, rows))
                while backlog.is_full:
                    await asyncio.sleep(_PAUSE_SECONDS)

    async def _embed_waiting(self, term: _Term) -> None:
        while True:
            job, addresses = await term.backlog.take(_BATCH)
            with isolated(self, job.org):
                await self._embed(term.backlog, job, addresses)
            term.backlog.done(addresses)

    async def _embed(self, backlog: Backlog, job: Job, addresses: list[Address]) -> None:
        org, recipe = job
        catalog = await self.catalogs.current(org)
        if recipe.embedding not in catalog.embeddings:
            return
        shelf = self._shelf(org, catalog, recipe)
        keys = {row_key(each.record_id, each.variant): each for each in addresses}
        rows = await records.rows_by_key(shelf.tenant, shelf.content_type, list(keys), recipe.roots)
        outdated = await self._outdated(shelf, recipe, [(keys[key], row) for key, row in rows.items()])
        texts = _shortest(outdated)
        backlog.add(job, outdated.keys() - texts.keys())
        distinct, model = [text for text in set(texts.values()) if text], await self.models.ready(self.model)
        passages = {"": Passages()} | await asyncio.to_thread(model.passages, distinct)
        _EMBEDDED.labels(self.model).inc(len(distinct))

        def plan(visible: Visible) -> list[Command]:
            if recipe.embedding not in visible.catalog.embeddings:
                return []
            route = self._shelf(org, visible.catalog, recipe).content_type
            return [
                PutEmbedding(route, address, self.model, passages[text], recipe, recipe.digest(text))
                for address, text in texts.items()
            ]

        for result in await self.writer.submit(Scope(org), plan, admitted=True):
            if isinstance(result, MemorixError) and result.code not in _OVERTAKEN:
                raise result

    def _shelf(self, org: str, catalog: Catalog, recipe: Recipe) -> Shelf:
        route = Visible(catalog).route(recipe.embedding.object_type, recipe.embedding.content_type)
        return Shelf(Tenant(self.client, org), route, self.model)

    async def _outdated(
        self, shelf: Shelf, recipe: Recipe, rows: Sequence[tuple[Address, JsonObject]]
    ) -> dict[Address, str]:
        """The text of each row whose vectors were not made from all of it."""
        held = await shelf.at((address for address, _ in rows), ["digest", "spans"])
        splitter = (await self.models.ready(self.model)).splitter

        def is_outdated(text: str, stored: JsonObject) -> bool:
            if recipe.digest(text) != stored.get("digest", ""):
                return True
            # Storage format 1 has no spans, and kept only the start of a long text.
            return "spans" not in stored and len(splitter.spans(text)) > 1

        texts = ((address, recipe.text(row)) for address, row in rows)
        return await asyncio.to_thread(
            lambda: {address: text for address, text in texts if is_outdated(text, held.get(address, {}))}
        )


def _shortest(texts: Mapping[Address, str]) -> dict[Address, str]:
    """As many as make one batch."""
    taken, size = {}, 0
    for address in sorted(texts, key=lambda address: len(texts[address])):
        if size < _BATCH_CHARACTERS:
            taken[address] = texts[address]
            size += len(texts[address])
    return taken
