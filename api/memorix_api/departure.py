"""Stopping a request whose client has gone, so that it does not write over what that client does next."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

T = TypeVar("T")

_UNWATCHED_SECONDS = 0.1
"""Most requests end sooner, and do not pay for a task that watches their connection."""


async def while_connected(receive: Receive, work: Awaitable[T]) -> T:
    """Await `work`, or cancel it and raise ClientDisconnect. It must have no more of the body to read."""
    request = asyncio.current_task()
    assert request is not None
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        request.cancel()

    loop = asyncio.get_running_loop()
    timer = loop.call_later(_UNWATCHED_SECONDS, lambda: watchers.append(loop.create_task(watch())))
    try:
        return await work
    except asyncio.CancelledError:
        if watchers and watchers[0].done() and not request.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()
