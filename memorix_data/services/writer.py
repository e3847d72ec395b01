"""The one write path. Every mutation, from every transport, is submitted here."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

from memorix_data.errors import Code, MemorixError
from memorix_data.metadata.visible import Visible
from memorix_data.pacing import paced
from memorix_data.rules.commands import Command, Outcome, Result, RowCommand
from memorix_data.rules.runs import Part, Refused, RunRefusal
from memorix_data.rules.uniqueness import Foreseen
from memorix_data.scope import Scope
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.group_commit import Job, Mode, Queue, Ticket
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.writing.provision import provision_runs
from memorix_data.storage.writing.pulse import while_moving

Plan: TypeAlias = Callable[[Visible], Iterable[Command | MemorixError]]
"""Makes a request's commands, with an error in the place of each that is refused outright.

It is called again if the packs change before the commands commit.
"""

_MOST_PROVIDED = 4096


class Writer:
    def __init__(self, client: Client, catalogs: Catalogs, queue_size: int) -> None:
        self._client = client
        self._catalogs = catalogs
        self._queue_size = queue_size
        self._queues: dict[str, Queue] = {}
        self._provided: set[str] = set()
        """The tokens of catalogs whose orgs have the collections of runs."""

    async def run(
        self, scope: Scope, plan: Callable[[Visible], Command], run_id: str | None = None
    ) -> Outcome:
        """Commit one command, or raise why not."""
        [result] = await self.submit(scope, lambda visible: [plan(visible)], Mode.ONE, run_id=run_id)
        if isinstance(result, MemorixError):
            raise result
        return result

    async def submit(
        self,
        scope: Scope,
        plan: Plan,
        mode: Mode = Mode.EACH,
        *,
        admitted: bool = False,
        run_id: str | None = None,
        carried: bool = False,
        foreseen: Foreseen | None = None,
    ) -> list[Result]:
        """Run commands in order. Once this returns, what they did is on a majority and journaled.

        A later part of a request that has begun to commit is `admitted`: a full queue does not refuse it.
        It waits for as long as the database answers. Once it has raised or been cancelled, none of the
        commands starts to commit. They belong to the run `run_id`, but for those that name another; a run
        that takes no more refuses the whole request. The service's own steps of a run are `carried`.
        The steps of one dry run share what they have `foreseen`.
        """
        part = Part(run_id, scope, carried) if run_id else None
        results: dict[int, Result] = {}
        while True:
            visible = await self._catalogs.visible(scope)
            planned = await paced(plan(visible))
            tickets: dict[int, Ticket] = {}
            done = asyncio.Future[None]()
            for index, command in enumerate(planned):
                if isinstance(command, MemorixError):
                    if not (part and mode.shares_flush and visible.catalog.token):
                        results.setdefault(index, command)
                        continue
                    command = Refused(command)
                if index not in results:
                    own = command.run_id
                    place = Part(own, scope) if own and own != run_id else part
                    tickets[index] = Ticket(command, mode in (Mode.ONE, Mode.DRY), done, place)
            if tickets:
                # An atomic request with a fault already still runs dry, so that every fault is reported.
                run_as = Mode.DRY if mode is Mode.ATOMIC and results else mode
                job = Job(
                    visible.catalog, run_as, list(tickets.values()), done, mode is Mode.ATOMIC, foreseen
                )
                await self._commit(scope.org, job, admitted)
            untouched = not admitted and not any(ticket.result for ticket in tickets.values())
            for index, ticket in tickets.items():
                if ticket.failure:
                    results[index] = _item_failure(ticket.failure, mode, untouched)
                elif isinstance(ticket.result, RunRefusal) and ticket.part is part:
                    raise ticket.result
                elif ticket.result:
                    results[index] = ticket.result
            if part and mode.shares_flush:
                await self._count_failures(part, tickets.values())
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

    async def _count_failures(self, part: Part, tickets: Iterable[Ticket]) -> None:
        """A transaction that failed took its count with it. A carried step that met BUSY is sent again."""
        refused = []
        for ticket in tickets:
            if ticket.part is part and isinstance(error := ticket.failure, MemorixError):
                if error.code is Code.BUSY and part.carried:
                    raise error
                if not isinstance(command := ticket.command, Refused):
                    address = command.address if isinstance(command, RowCommand) else None
                    refused.append(Refused(error, address, command.entry_name))
        if refused:
            await self.submit(
                part.scope, lambda _: refused, admitted=True, run_id=part.run_id, carried=part.carried
            )

    async def _commit(self, org: str, job: Job, admitted: bool) -> None:
        token = job.catalog.token
        if (
            token not in self._provided
            and job.mode is not Mode.DRY
            and any(each.part for each in job.tickets)
        ):
            await provision_runs(Tenant(self._client, org))
            if len(self._provided) == _MOST_PROVIDED:
                self._provided.clear()
            self._provided.add(token)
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
