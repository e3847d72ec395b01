"""A worker's keyword indexes: built from MongoDB when first searched, and brought up to date before each use.

A search reads the org's fences. If they have moved, the change stream names the rows that changed, and those
are read again. Reading a row twice does no harm, so a build need not be a snapshot.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import structlog
from prometheus_client import Gauge
from tantivy import Searcher

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import MIB
from memorix_data.planning.plan import Source
from memorix_data.services.keywords.index import WordIndex
from memorix_data.storage import changes
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant, split_row_key
from memorix_data.storage.queries import rows
from memorix_data.storage.queries.read import Read

PATIENCE_SECONDS = 2
_UPKEEP_SECONDS = 5
_REMEMBERED_SECONDS = 60
"""How long a dropped index's size is kept, to refuse a search that cannot fit without another build."""
_BUILD_SECONDS = 3600
_KEYS_AT_ONCE = 1000
_AT_ONCE = 3
"""The indexes of one org that are written at a time."""
_CACHED = Gauge(
    "memorix_keyword_cache_bytes", "Memory given to keyword indexes.", multiprocess_mode="livesum"
)

log = structlog.get_logger()


class _Shared:
    """Work that serves all who asked for it before it began. It goes on when they stop waiting."""

    def __init__(self) -> None:
        self.task: asyncio.Task[None] | None = None
        self._begun = self._done = 0

    async def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        wanted = self._begun + 1
        while self._done < wanted:
            if self.task is None:
                self.task = asyncio.create_task(self._once(work))
                self.task.add_done_callback(_report)
            await asyncio.shield(self.task)

    async def _once(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._begun += 1
        try:
            await work()
            self._done = self._begun
        finally:
            self.task = None


def _report(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and not isinstance(error := task.exception(), MemorixError | None):
        log.error("a keyword index failed", exc_info=error)


@dataclass(slots=True, eq=False)
class _Entry:
    source: Source
    index: WordIndex | None = None
    """None before its build has ended, and once it is dropped."""
    size: int = 0
    stale: set[str] = field(default_factory=set)
    """The keys of the rows that have changed since they were read."""
    used: float = field(default_factory=time.monotonic)
    updating: _Shared = field(default_factory=_Shared)

    @property
    def is_held(self) -> bool:
        return bool(self.index or self.updating.task)


@dataclass(slots=True, eq=False)
class _Org:
    tenant: Tenant
    entries: dict[tuple[str, str, bool], _Entry] = field(default_factory=dict)
    mark: changes.Mark | None = None
    """Every change up to here is in the indexes, or among their stale keys."""
    following: _Shared = field(default_factory=_Shared)
    writers: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE))
    used: float = 0.0

    def entry(self, source: Source) -> _Entry:
        """An index outlasts a pack change, unless that alters what it reads."""
        route = source.content_type
        key = route.object_type, route.id, source.deleted
        entry = self.entries.get(key)
        known = entry and entry.source.content_type
        if not (entry and known and (known.searched, known.category) == (route.searched, route.category)):
            entry = self.entries[key] = _Entry(Source(route, deleted=source.deleted))
        return entry

    async def follow(self) -> None:
        now = await changes.mark(self.tenant)
        while self.mark and not self.mark.covers(now) and any(each.is_held for each in self.entries.values()):
            changed = await changes.rows_changed(self.tenant, self.mark, now)
            if changed is None:
                self.entries.clear()
                break
            for entry in self.entries.values():
                if entry.is_held:
                    entry.stale |= changed.keys_of(self.tenant.rows(entry.source.content_type))
            self.mark = changed.reached
        self.mark = now


class Indexes:
    """The most recently used, within `budget` bytes. No index holds the words of two orgs."""

    def __init__(self, client: Client, budget: int) -> None:
        self._client = client
        self._budget = budget
        self._orgs: dict[str, _Org] = {}
        self._upkeep: asyncio.Task[None] | None = None
        self.size = 0

    async def searchers(self, name: str, sources: Sequence[Source]) -> list[Searcher]:
        """For each source, all of its content type's rows, with every write acknowledged before this call."""
        org = self._orgs.get(name) or self._orgs.setdefault(name, _Org(Tenant(self._client, name)))
        org.used = time.monotonic()
        if self._upkeep is None or self._upkeep.done():
            self._upkeep = asyncio.create_task(self._keep_up())
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await org.following.run(org.follow)
                while True:
                    entries = [org.entry(source) for source in sources]
                    self._check_fits(sum(each.size for each in entries))
                    for entry in entries:
                        entry.used = org.used
                    await self._refresh(org, entries)
                    if all(each.index for each in entries):
                        return [each.index.searcher for each in entries if each.index]
        except TimeoutError:
            message = "The keyword index of these records is still catching up with them."
            raise MemorixError(Code.INDEX_NOT_READY, message) from None

    async def close(self) -> None:
        shared = [
            *(org.following for org in self._orgs.values()),
            *(each.updating for each in self._entries()),
        ]
        tasks = [task for task in (self._upkeep, *(each.task for each in shared)) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._orgs.clear()
        self._trim()

    async def _refresh(self, org: _Org, entries: Sequence[_Entry]) -> None:
        behind = [each for each in entries if each.index is None or each.stale or each.updating.task]
        await asyncio.gather(*(each.updating.run(partial(self._update, org, each)) for each in behind))

    async def _update(self, org: _Org, entry: _Entry) -> None:
        try:
            async with org.writers:
                stale, entry.stale = entry.stale, set()
                if entry.index is None:
                    self._check_fits(entry.size)
                    index = WordIndex(entry.source.content_type.searched)
                    await self._add(org, entry, index, entry.source)
                else:
                    index = entry.index
                    await self._read_again(org, entry, index, stale)
                await asyncio.to_thread(index.commit)
                entry.index, entry.size = index, index.size
        except BaseException as error:
            if isinstance(error, MemorixError) and error.code in (Code.BUSY, Code.STORAGE_UNAVAILABLE):
                entry.stale |= stale
            else:
                entry.index = None
            raise
        finally:
            self._trim()

    async def _read_again(self, org: _Org, entry: _Entry, index: WordIndex, keys: set[str]) -> None:
        ordered = sorted(keys)
        for start in range(0, len(ordered), _KEYS_AT_ONCE):
            some = set(ordered[start : start + _KEYS_AT_ONCE])
            await asyncio.to_thread(index.change, some, ())
            record_ids = frozenset(split_row_key(key)[0] for key in some)
            await self._add(org, entry, index, entry.source.among(record_ids), some)

    async def _add(
        self, org: _Org, entry: _Entry, index: WordIndex, source: Source, keys: set[str] | None = None
    ) -> None:
        roots = {"recordId", "concept", *(path[0] for path in source.content_type.searched.paths)}
        read = Read(org.tenant, deadline=time.monotonic() + _BUILD_SECONDS)
        async with aclosing(rows.in_address_order(read, source, rows.Wanted(fields=(*roots,)))) as batches:
            async for batch in batches:
                added = [row for row in batch if keys is None or row["_id"] in keys]
                await asyncio.to_thread(index.change, (), added)
                entry.size = index.size
                self._check_fits(entry.size)
                self._trim()

    def _check_fits(self, size: int) -> None:
        if size > self._budget:
            problem = f"The keyword indexes of these records need more than {self._budget // MIB:,} MiB"
            advice = (
                "raise MEMORIX_KEYWORD_CACHE_MIB, search fewer types, or narrow extensions.search's paths"
            )
            raise MemorixError(Code.QUERY_TOO_EXPENSIVE, f"{problem}: {advice}.")

    def _entries(self) -> list[_Entry]:
        return [entry for org in self._orgs.values() for entry in org.entries.values()]

    def _trim(self) -> None:
        held = sorted((each for each in self._entries() if each.is_held), key=lambda each: each.used)
        size = sum(each.size for each in held)
        for entry in held:
            if size > self._budget and entry.updating.task is None:
                size -= entry.size
                entry.index, entry.stale = None, set()
        _CACHED.inc(size - self.size)
        self.size = size

    async def _keep_up(self) -> None:
        """Between searches too, so that a search has little to wait for and a removed org's words go."""
        while self._orgs:
            await asyncio.sleep(_UPKEEP_SECONDS)
            for name, org in list(self._orgs.items()):
                long_ago = time.monotonic() - _REMEMBERED_SECONDS
                org.entries = {
                    key: each for key, each in org.entries.items() if each.is_held or each.used > long_ago
                }
                if org.entries or org.used > long_ago:
                    await asyncio.gather(self._catch_up(org), return_exceptions=True)  # `_report` logs them
                else:
                    del self._orgs[name]
            self._trim()

    async def _catch_up(self, org: _Org) -> None:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await org.following.run(org.follow)
            await self._refresh(org, [each for each in org.entries.values() if each.index])
