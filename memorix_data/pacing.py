"""Keeping one request's computation from holding up the others."""

import asyncio
import time
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

_SLICE_SECONDS = 0.05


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
