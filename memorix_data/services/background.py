"""The one runner of background work. Each duty runs on one worker of the deployment at a time."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Protocol

import structlog

from memorix_data.errors import Code, MemorixError
from memorix_data.storage import clock
from memorix_data.storage.driver import Client
from memorix_data.storage.leases import Lease

LEASE_SECONDS = 10
_PAUSE_SECONDS = 1
_PASSING = (Code.STORAGE_UNAVAILABLE, Code.BUSY, Code.QUERY_TOO_EXPENSIVE, Code.EMBEDDINGS_UNAVAILABLE)

log = structlog.get_logger()


class Duty(Protocol):
    """Work that may be stopped at any moment, and begun again on any worker.

    A worker that has lost its lease may not know it yet, so a duty's writes have to be safe to repeat.
    """

    @property
    def name(self) -> str:
        """Names its lease."""

    async def prepare(self) -> None:
        """Return once this worker is able to do it. Only then does the worker ask for the lease."""

    async def work(self) -> None:
        """Runs while this worker has the lease. If it returns or fails, it begins again after a pause."""


@asynccontextmanager
async def running(client: Client, duties: Iterable[Duty]) -> AsyncIterator[None]:
    """Compete for these duties meanwhile."""
    tasks = [asyncio.create_task(_compete(client, duty)) for duty in duties]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@contextmanager
def isolated(duty: Duty, org: str) -> Iterator[None]:
    """One org's lasting fault must not stop the others. A passing one starts the duty over."""
    try:
        yield
    except Exception as error:
        if _is_passing(error):
            raise
        log.error("background work failed", duty=duty.name, org=org, exc_info=error)


async def _compete(client: Client, duty: Duty) -> None:
    lease = Lease(client, duty.name, uuid.uuid4().hex)
    try:
        while True:
            try:
                await duty.prepare()
                await clock.now(client)  # a worker that cannot write leaves the duty to the others
                if await lease.hold(LEASE_SECONDS):
                    await _serve(duty, lease)
            except* Exception as errors:
                if errors.split(_is_passing)[1]:
                    log.error("background work was interrupted", duty=duty.name, exc_info=errors)
            await asyncio.sleep(_PAUSE_SECONDS)
    finally:
        with suppress(MemorixError, TimeoutError):
            await asyncio.wait_for(lease.release(), _PAUSE_SECONDS)


async def _serve(duty: Duty, lease: Lease) -> None:
    async with asyncio.TaskGroup() as tasks:
        work = tasks.create_task(duty.work())
        while not work.done() and await lease.hold(LEASE_SECONDS):
            await asyncio.wait([work], timeout=LEASE_SECONDS / 4)
        work.cancel()


def _is_passing(error: BaseException) -> bool:
    return isinstance(error, MemorixError) and error.code in _PASSING
