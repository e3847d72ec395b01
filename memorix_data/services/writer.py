"""The one write path: commands wait in their org's queue, and all that are waiting commit together."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from prometheus_client import Gauge, Histogram

from memorix_data.errors import Code, MemorixError
from memorix_data.metadata.catalog import Catalog
from memorix_data.metadata.visible import Visible
from memorix_data.rules.commands import Command, Outcome, Result
from memorix_data.scope import Scope
from memorix_data.services.catalogs import Catalogs
from memorix_data.storage import driver
from memorix_data.storage.commit import commit
from memorix_data.storage.driver import Client
from memorix_data.storage.fences import CatalogMovedError
from memorix_data.storage.layout import Tenant

Plan: TypeAlias = Callable[[Visible], Sequence[Command | MemorixError]]
"""Makes a request's commands, with an error in the place of each that is refused outright.

It is called again if the packs change before the commands commit.
"""

_FLUSH_COMMANDS = 1000
_FLUSH_SIZE = Histogram(
    "memorix_flush_commands", "Commands in one transaction.", buckets=(1, 4, 16, 64, 256, _FLUSH_COMMANDS)
)
_QUEUED = Gauge("memorix_queued_commands", "Commands waiting for a flush.", multiprocess_mode="livesum")


class Mode(Enum):
    ONE = auto()
    """Shares a flush, and its outcome holds the row."""
    EACH = auto()
    """Shares a flush. Each command stands alone, and outcomes hold no rows, which bounds a batch's memory."""
    ATOMIC = auto()
    """Commits every command or none."""
    DRY = auto()
    """Commits nothing."""

    @property
    def shares_flush(self) -> bool:
        return self in (Mode.ONE, Mode.EACH)


@dataclass(slots=True)
class _Ticket:
    command: Command
    keeps_row: bool
    result: Result | None = None
    failure: Exception | None = None
    """Why its whole transaction failed. With neither this nor a result, it has to be planned again."""


@dataclass(slots=True)
class _Job:
    catalog: Catalog
    mode: Mode
    tickets: list[_Ticket]
    done: asyncio.Future[None]


@dataclass(slots=True)
class _Queue:
    jobs: deque[_Job] = field(default_factory=deque)
    commands: int = 0
    flusher: asyncio.Task[None] | None = None


class Writer:
    def __init__(self, client: Client, catalogs: Catalogs, queue_size: int) -> None:
        self._client = client
        self._catalogs = catalogs
        self._queue_size = queue_size
        self._queues: dict[str, _Queue] = {}

    async def run(self, scope: Scope, plan: Callable[[Visible], Command]) -> Outcome:
        """Commit one command, or raise why not."""
        [result] = await self.submit(scope, lambda visible: [plan(visible)], Mode.ONE)
        if isinstance(result, MemorixError):
            raise result
        return result

    async def submit(
        self, scope: Scope, plan: Plan, mode: Mode = Mode.EACH, *, admitted: bool = False
    ) -> list[Result]:
        """Run commands in order. Once this returns, what they did is on a majority and journaled.

        A later part of a request that has begun to commit is `admitted`: a full queue does not refuse it.
        """
        results: dict[int, Result] = {}
        while True:
            visible = await self._catalogs.visible(scope)
            planned = plan(visible)
            tickets: dict[int, _Ticket] = {}
            for index, command in enumerate(planned):
                if isinstance(command, MemorixError):
                    results.setdefault(index, command)
                elif index not in results:
                    tickets[index] = _Ticket(command, mode in (Mode.ONE, Mode.DRY))
            if tickets:
                doomed = mode is Mode.ATOMIC and bool(
                    results
                )  # it still runs, so that every fault is reported
                job = _Job(
                    visible.catalog, Mode.DRY if doomed else mode, list(tickets.values()), asyncio.Future()
                )
                await self._wait_for(scope.org, job, admitted)
            untouched = not admitted and not any(ticket.result for ticket in tickets.values())
            for index, ticket in tickets.items():
                if ticket.failure:
                    results[index] = _item_failure(ticket.failure, mode, untouched)
                elif ticket.result:
                    results[index] = ticket.result
            if len(results) >= len(planned):
                return [results[index] for index in range(len(planned))]
            if not mode.shares_flush:
                results.clear()
            self._catalogs.expire(scope.org)
            admitted = True

    async def drain(self) -> None:
        """Wait until every queued command has been flushed."""
        while self._queues:
            await asyncio.gather(*(queue.flusher for queue in self._queues.values() if queue.flusher))

    async def _wait_for(self, org: str, job: _Job, admitted: bool) -> None:
        queue = self._queues.get(org)
        if queue is None:
            queue = self._queues[org] = _Queue()
            queue.flusher = asyncio.create_task(self._flush_all(Tenant(self._client, org), queue))
        if queue.jobs and queue.commands + len(job.tickets) > self._queue_size and not admitted:
            raise MemorixError(Code.BUSY, "This org's write queue is full.")
        queue.jobs.append(job)
        queue.commands += len(job.tickets)
        # Giving up cancels `done`, and a job that has not begun is then skipped.
        async with driver.patiently():
            await job.done

    async def _flush_all(self, tenant: Tenant, queue: _Queue) -> None:
        reported = 0
        try:
            while queue.jobs:
                jobs = _take(queue)
                _QUEUED.inc(queue.commands - reported)
                reported = queue.commands
                if jobs:
                    tickets = [ticket for job in jobs for ticket in job.tickets]
                    await _flush(tenant, jobs[0].catalog, jobs[0].mode, tickets)
                for job in jobs:
                    if not job.done.done():
                        job.done.set_result(None)
        finally:
            _QUEUED.dec(reported)
            del self._queues[tenant.org]


def _take(queue: _Queue) -> list[_Job]:
    """The jobs at the head of the queue that can share one transaction."""
    jobs: list[_Job] = []
    size = 0
    while queue.jobs:
        job = queue.jobs[0]
        if jobs:
            shared = job.mode.shares_flush and jobs[0].mode.shares_flush and job.catalog is jobs[0].catalog
            if not shared or size + len(job.tickets) > _FLUSH_COMMANDS:
                break
        queue.jobs.popleft()
        queue.commands -= len(job.tickets)
        if not job.done.cancelled():
            jobs.append(job)
            size += len(job.tickets)
    return jobs


async def _flush(tenant: Tenant, catalog: Catalog, mode: Mode, tickets: list[_Ticket]) -> bool:
    """Give each ticket its result. False if the tickets after these must not be tried, lest they overtake."""
    _FLUSH_SIZE.observe(len(tickets))
    commands = [ticket.command for ticket in tickets]
    try:
        results = await commit(tenant, catalog, commands, atomic=mode is Mode.ATOMIC, dry=mode is Mode.DRY)
    except CatalogMovedError:
        return False
    except Exception as error:
        general = isinstance(error, MemorixError) and error.code in (Code.STORAGE_UNAVAILABLE, Code.BUSY)
        if general or len(tickets) == 1 or not mode.shares_flush:
            for ticket in tickets:
                ticket.failure = error
            return not general
        # Nothing was written. Halving finds the command at fault, or a size that fits.
        half = len(tickets) // 2
        return await _flush(tenant, catalog, mode, tickets[:half]) and await _flush(
            tenant, catalog, mode, tickets[half:]
        )
    for ticket, result in zip(tickets, results, strict=True):
        if isinstance(result, Outcome) and not ticket.keeps_row:
            result.row = None
        ticket.result = result
    return True


def _item_failure(error: Exception, mode: Mode, untouched: bool) -> MemorixError:
    """A failed transaction as one item's result. Raises it where it is the whole request's.

    BUSY promises that nothing was written, so it is the request's only while the request is `untouched`.
    """
    if not isinstance(error, MemorixError) or error.code is Code.STORAGE_UNAVAILABLE or not mode.shares_flush:
        raise error
    if error.code is Code.BUSY and untouched:
        raise error
    return error
