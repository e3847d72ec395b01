"""Bounding the reads that one org has under way, so that its slow ones leave the driver some threads."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from memorix_data.errors import Code, MemorixError

AT_ONCE = 8
WAIT_SECONDS = 5

Diagnosis: TypeAlias = Callable[[], Coroutine[Any, Any, MemorixError]]
"""Finds out why a line does not move."""


@dataclass(slots=True)
class _Line:
    places: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(AT_ONCE))
    members: int = 0
    outage: MemorixError | None = None
    """The last one that a member met."""
    diagnosis: asyncio.Task[MemorixError] | None = None


class ReadLimits:
    def __init__(self) -> None:
        self._lines: dict[Hashable, _Line] = {}

    @asynccontextmanager
    async def permit(self, name: Hashable, diagnose: Diagnosis) -> AsyncIterator[None]:
        """Wait, in order, for a place in the line `name`. Raises its diagnosis if that takes long."""
        line = self._lines.get(name) or self._lines.setdefault(name, _Line())
        line.members += 1
        try:
            await _enter(line, diagnose)
            try:
                yield
            except MemorixError as error:
                if error.code is Code.STORAGE_UNAVAILABLE:
                    line.outage = error
                raise
            finally:
                line.places.release()
        finally:
            line.members -= 1
            if not line.members:
                del self._lines[name]


async def _enter(line: _Line, diagnose: Diagnosis) -> None:
    if not line.places.locked():
        await line.places.acquire()
        return
    known = line.outage
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            await line.places.acquire()
    except TimeoutError:
        if line.diagnosis is None or line.diagnosis.done():
            line.diagnosis = asyncio.create_task(diagnose())
        cause = await asyncio.shield(line.diagnosis)
        raise MemorixError(cause.code, cause.message) from None
    if line.outage and line.outage is not known:  # it would only wait as long again for the same answer
        line.places.release()
        raise MemorixError(line.outage.code, line.outage.message)
