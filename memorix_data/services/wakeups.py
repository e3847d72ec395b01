"""Waiting for an org to change, at no cost while it does not."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import structlog

from memorix_data.errors import MemorixError
from memorix_data.storage import changes
from memorix_data.storage.driver import Client
from memorix_data.storage.orgs import org_of

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.1
_RETRY_SECONDS = 1

log = structlog.get_logger()


class Wakeups:
    """One change stream wakes all of a worker's waiting requests. It is open only while there are some."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._waiting: dict[str | None, set[asyncio.Event]] = {}
        self._listener: asyncio.Task[None] | None = None

    async def until(
        self,
        org: str,
        seconds: float,
        look: Callable[[], Awaitable[T]],
        next_in: Callable[[], float | None] = lambda: None,
    ) -> T:
        """What `look` first finds, or its empty answer after `seconds`. It looks again after each commit.

        `next_in` gives the seconds after which time alone may change the last look's answer.
        A wake-up is only a hint, so a lost one delays the answer and never changes it.
        """
        if seconds <= 0:
            return await look()
        deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE_SECONDS
        woken, waiting = asyncio.Event(), self._waiting.setdefault(org, set())
        waiting.add(woken)
        try:
            while not (found := await look()) and (left := deadline - time.monotonic()) > 0:
                if self._listener is None or self._listener.done():
                    self._listener = asyncio.create_task(self._listen())
                due = next_in()
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), min(pause, left, left if due is None else due))
                # Across shards, a look can come too soon to see what woke it. So more follow, ever rarer.
                pause = _FIRST_PAUSE_SECONDS if woken.is_set() else min(pause * 4, seconds)
                woken.clear()
            return found
        finally:
            waiting.remove(woken)
            if not waiting:
                del self._waiting[org]

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])

    async def _listen(self) -> None:
        while self._waiting:
            try:
                async with changes.commits(self._client) as feed:
                    self._wake(*self._waiting)  # for what was committed before it opened
                    while self._waiting:
                        async for event in feed.events():
                            self._wake(org_of(event.database))
            except Exception as error:
                if not isinstance(error, MemorixError):
                    log.error("wake-ups were interrupted", exc_info=error)
                await asyncio.sleep(_RETRY_SECONDS)

    def _wake(self, *orgs: str | None) -> None:
        for org in orgs:
            for woken in self._waiting.get(org, ()):
                woken.set()
