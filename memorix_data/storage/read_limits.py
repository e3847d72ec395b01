"""Bounding the reads that one org has under way, so that its slow ones leave the driver some threads."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

from pymongo.errors import ExecutionTimeout, PyMongoError

from memorix_data.errors import Code, MemorixError
from memorix_data.storage.failures import patiently, unavailable

if TYPE_CHECKING:
    from memorix_data.storage.driver import Collection

AT_ONCE = 8
WAIT_SECONDS = 5
_PROBE_SECONDS = 2

Line: TypeAlias = Literal["keys", "queries", "feeds"]
"""Each kind of read waits in a line of its own, so scans do not hold up the rest."""


@dataclass(slots=True)
class _Waiting:
    places: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(AT_ONCE))
    members: int = 0
    outage: MemorixError | None = None
    """The last one that a member met."""
    probe: asyncio.Task[bool] | None = None


_LINES: dict[tuple[str, Line], _Waiting] = {}


@asynccontextmanager
async def reading(collection: "Collection", line: Line) -> AsyncIterator[None]:
    """Wait, in order, for one of the org's few places, and then read `patiently`.

    A read whose time ran out on a silent shard met an outage.
    """
    name = collection.database.name.rpartition("-")[0], line
    waiting = _LINES.get(name) or _LINES.setdefault(name, _Waiting())
    waiting.members += 1
    try:
        await _enter(waiting, collection)
        try:
            async with patiently():
                try:
                    yield
                except ExecutionTimeout as error:
                    if await _is_silent(collection):
                        raise unavailable() from error
                    raise
        except MemorixError as error:
            if error.code is Code.STORAGE_UNAVAILABLE:
                waiting.outage = error
            raise
        finally:
            waiting.places.release()
    finally:
        waiting.members -= 1
        if not waiting.members:
            del _LINES[name]


async def _enter(waiting: _Waiting, collection: "Collection") -> None:
    if not waiting.places.locked():
        await waiting.places.acquire()
        return
    known = waiting.outage
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            await waiting.places.acquire()
    except TimeoutError:
        if waiting.probe is None or waiting.probe.done():
            waiting.probe = asyncio.create_task(_is_silent(collection))
        if await asyncio.shield(waiting.probe):
            raise unavailable() from None
        raise MemorixError(Code.BUSY, "This org has too many reads under way.") from None
    if waiting.outage and waiting.outage is not known:  # it would only wait as long again for the same answer
        waiting.places.release()
        raise unavailable()


async def _is_silent(collection: "Collection") -> bool:
    """`mongos` answers a ping by itself, but asks every shard of a collection for its size."""
    try:
        size = collection.estimated_document_count(maxTimeMS=_PROBE_SECONDS * 1000)
        await asyncio.wait_for(size, _PROBE_SECONDS)
    except (PyMongoError, TimeoutError):
        return True
    return False
