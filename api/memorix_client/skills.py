"""Working a queue with one function, in threads or in tasks."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent import futures
from typing import Any, TypeAlias

from memorix_client.replies import Record
from memorix_client.shifts import Shift, SkillOptions

Skill: TypeAlias = Callable[[list[Record]], Any]
"""From a task's inputs to its target's `data`. It may be async."""


def work_blocking(client: Any, skill: Skill, options: SkillOptions) -> dict[str, int]:
    def call(inputs: list[Record]) -> Any:
        data = skill(inputs)
        return asyncio.run(_awaited(data)) if inspect.isawaitable(data) else data

    def work() -> None:
        while not shift.is_over:
            client._finish(shift.turn())
            futures.wait(shift.running, shift.patience, futures.FIRST_COMPLETED)

    shift = Shift(client, lambda inputs: threads.submit(call, inputs), **options)
    threads = futures.ThreadPoolExecutor(shift.concurrency + 1, "skill")
    # In this thread, an interrupt could cut a claim short, and its tasks would count as failures.
    working = threads.submit(work)
    try:
        working.result()
    except (KeyboardInterrupt, SystemExit):
        shift.stopping = True
        working.result()
        raise
    finally:
        threads.shutdown(wait=False)
    return dict(shift.counts)


async def work_awaiting(client: Any, skill: Skill, options: SkillOptions) -> dict[str, int]:
    async def call(inputs: list[Record]) -> Any:
        if inspect.iscoroutinefunction(skill):
            return await skill(inputs)
        return await _awaited(await asyncio.wrap_future(threads.submit(skill, inputs)))

    async def work() -> None:
        while not shift.is_over:
            await client._finish(shift.turn())
            if shift.running:
                await asyncio.wait(shift.running, timeout=shift.patience, return_when=asyncio.FIRST_COMPLETED)

    shift = Shift(client, lambda inputs: asyncio.create_task(call(inputs)), **options)
    threads = futures.ThreadPoolExecutor(shift.concurrency, "skill")
    working = asyncio.create_task(work())
    try:
        await asyncio.shield(working)
    except asyncio.CancelledError:
        shift.stopping = True
        await working
        raise
    finally:
        for task in shift.running:
            task.cancel()
        threads.shutdown(wait=False)
    return dict(shift.counts)


async def _awaited(data: Awaitable[Any] | Any) -> Any:
    return await data if inspect.isawaitable(data) else data
