"""The one write path. Every mutation, from every transport, is submitted here."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

from memorix_data.errors import Code, MemorixError
from memorix_data.metadata.visible import Visible
from memorix_data.pacing import paced
from memorix_data.rules.commands import Command, Outcome, Result
from memorix_data.scope import Scope
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.group_commit import Job, Mode, Queue, Ticket
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.writing.pulse import while_moving

Plan: TypeAlias = Callable[[Visible], Iterable[Command | MemorixError]]
"""Makes a request's commands, with an error in the place of each that is refused outright.

It is called again if the packs change before the commands commit.
"""


class Writer:
    def __init__(self, client: Client, catalogs: Catalogs, queue_size: int) -> None:
        self._client = client
        self._catalogs = catalogs
        self._queue_size = queue_size
        self._queues: dict[str, Queue] = {}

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
        It waits for as long as the database answers. Once it has raised or been cancelled, none of the
        commands starts to commit.
        """
        results: dict[int, Result] = {}
        while True:
            visible = await self._catalogs.visible(scope)
            planned = await paced(plan(visible))
            tickets: dict[int, Ticket] = {}
            done = asyncio.Future[None]()
            for index, command in enumerate(planned):
                if isinstance(command, MemorixError):
                    results.setdefault(index, command)
                elif index not in results:
                    tickets[index] = Ticket(command, mode in (Mode.ONE, Mode.DRY), done)
            if tickets:
                # An atomic request with a fault already still runs dry, so that every fault is reported.
                run_as = Mode.DRY if mode is Mode.ATOMIC and results else mode
                await self._commit(
                    scope.org, Job(visible.catalog, run_as, list(tickets.values()), done), admitted
                )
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
            await asyncio.wait([flusher for queue in self._queues.values() for flusher in queue.flushers])

    async def _commit(self, org: str, job: Job, admitted: bool) -> None:
        queue = self._queues.get(org)
        if queue is None:
            queue = self._queues[org] = Queue(Tenant(self._client, org), partial(self._queues.pop, org))
        if queue.waiting and queue.waiting + len(job.tickets) > self._queue_size and not admitted:
            raise MemorixError(Code.BUSY, "This org's write queue is full.")
        queue.add(job)
        await while_moving(queue.flushers.values(), job.done)


def _item_failure(error: Exception, mode: Mode, untouched: bool) -> MemorixError:
    """A failed transaction as one item's result. Raises it where it is the whole request's.

    BUSY promises that nothing was written, so it is the request's only while the request is `untouched`.
    """
    if not isinstance(error, MemorixError) or error.code is Code.STORAGE_UNAVAILABLE or mode is Mode.ATOMIC:
        raise error
    if error.code is Code.BUSY and (untouched or mode is Mode.DRY):
        raise error
    return error
