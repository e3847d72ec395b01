"""Keeping one request's computation from holding up the others."""

import asyncio
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")

_SLICE_SECONDS = 0.05
_LONGEST_REST_SECONDS = 0.005


async def paced(work: Iterable[T]) -> list[T]:
    """`list(work)`, with a turn for other tasks now and then. A costly mapping or schema makes items slow."""
    done = []
    pause_at = time.monotonic() + _SLICE_SECONDS
    for item in work:
        done.append(item)
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + _SLICE_SECONDS
    return done


async def in_turn(step: Callable[[], T]) -> T:
    """Run a step that decodes megabytes. A worker runs one at a time, which bounds their memory.

    A thread alone would not do: a decoder keeps the interpreter until it returns. So a rest follows each
    step, in which the event loop answers whatever has been waiting.
    """
    async with _turn(asyncio.get_running_loop()):
        started = time.monotonic()
        result = await asyncio.to_thread(step)
        await asyncio.sleep(min((time.monotonic() - started) / 10, _LONGEST_REST_SECONDS))
    return result


async def in_turns(work: Iterable[T]) -> list[T]:
    """`list(work)`, a slice at a time, each `in_turn`."""
    items = iter(work)
    done: list[T] = []

    def advance() -> bool:
        pause_at = time.monotonic() + _SLICE_SECONDS
        for item in items:
            done.append(item)
            if time.monotonic() > pause_at:
                return True
        return False

    while await in_turn(advance):
        pass
    return done


@lru_cache(maxsize=1)
def _turn(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()
