"""Reads of one row each, which share a query when they wait together."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing

from memorix_data.errors import Code, MemorixError
from memorix_data.format.values import JsonObject
from memorix_data.storage import driver
from memorix_data.storage.driver import Collection
from memorix_data.storage.failures import unavailable

_MOST_KEYS = 256
_Waiting = list[tuple[str, asyncio.Future[JsonObject | None]]]


class PointReads:
    """A read never joins a query that has been sent, so it sees every write acknowledged before it."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, bool], _Waiting] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def row(self, collection: Collection, key: str, *, markdown: bool) -> JsonObject | None:
        """The row, which other readers may share: do not change it."""
        group = (collection.delegate.full_name, markdown)
        if group not in self._waiting:
            self._waiting[group] = []
            task = asyncio.create_task(self._serve(collection, group))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        future: asyncio.Future[JsonObject | None] = asyncio.get_running_loop().create_future()
        self._waiting[group].append((key, future))
        return await future

    async def _serve(self, collection: Collection, group: tuple[str, bool]) -> None:
        waiting, projection = self._waiting[group], None if group[1] else {"_markdown": False}
        try:
            while waiting:
                reads, waiting[:_MOST_KEYS] = waiting[:_MOST_KEYS], []
                try:
                    await _answer(collection, reads, projection)
                except Exception as error:
                    # Those behind have waited as long, and would only wait again for the same answer.
                    reads, waiting[:] = reads + waiting, []
                    for _, future in reads:
                        if not future.done():
                            future.set_exception(error)
        finally:
            del self._waiting[group]


async def _answer(collection: Collection, reads: _Waiting, projection: JsonObject | None) -> None:
    """Each reader has its row as soon as it is decoded, so large rows are never all in memory."""
    where = {"_id": {"$in": [key for key, _ in reads]}}
    found = driver.find_batches(driver.confirmed(collection), where, projection=projection)
    try:
        async with aclosing(found) as batches:
            async for batch in batches:
                reads[:] = _unanswered(reads, {row["_id"]: row for row in batch})
    except MemorixError as error:
        if error.code is Code.QUERY_TOO_EXPENSIVE:  # a read by key is only slow while it waits for a majority
            raise unavailable() from error
        raise
    _unanswered(reads, {key: None for key, _ in reads})


def _unanswered(reads: _Waiting, rows: Mapping[str, JsonObject | None]) -> _Waiting:
    """Hand out these rows, and return the reads that still wait."""
    for key, future in reads:
        if key in rows and not future.done():
            future.set_result(rows[key])
    return [read for read in reads if not read[1].done()]
