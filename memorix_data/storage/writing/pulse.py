"""Telling a transaction that takes long from a database that does not answer."""

import asyncio
import time
import types
from collections.abc import Awaitable, Collection, Generator
from typing import Any, TypeVar

from memorix_data.storage import failures
from memorix_data.storage.failures import unavailable

T = TypeVar("T")

_GRACE_SECONDS = 0.1


class Pulse:
    """When a run of transactions last moved on."""

    def __init__(self) -> None:
        self.last = time.monotonic()
        self.in_doubt = False
        """From an outage to the next commit, steps prove nothing: a primary with no majority still reads."""

    def beat(self) -> None:
        if not self.in_doubt:
            self.last = time.monotonic()

    @types.coroutine
    def following(self, work: Awaitable[T]) -> Generator[Any, Any, T]:
        """`await work`, with a beat each time that it goes on: after a reply, or a slice of computation."""
        steps = work.__await__()
        try:
            awaited = next(steps)
            while True:
                try:
                    yield awaited
                except BaseException as error:
                    awaited = steps.throw(error)
                else:
                    awaited = next(steps)
                    self.beat()
        except StopIteration as end:
            self.beat()
            result: T = end.value
            return result


async def while_moving(pulses: Collection[Pulse], answer: asyncio.Future[T]) -> T:
    """Await `answer`, which becomes STORAGE_UNAVAILABLE once one of `pulses` has been still for too long."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def look(overdue: bool) -> None:
        nonlocal timer
        left = min((each.last for each in pulses), default=0) + failures.PATIENCE_SECONDS - time.monotonic()
        if left > 0 or not overdue:
            # If it was this worker that stalled, the database's reply is waiting to be read.
            timer = loop.call_later(max(left, _GRACE_SECONDS), look, left <= 0)
        elif not answer.done():
            answer.set_exception(unavailable())

    timer = loop.call_later(failures.PATIENCE_SECONDS, look, False)
    try:
        return await answer
    finally:
        timer.cancel()
