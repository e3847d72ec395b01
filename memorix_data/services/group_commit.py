"""Group commit: an org's jobs wait in one queue, and all that are waiting share a transaction."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import orjson
from prometheus_client import Gauge, Histogram

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.metadata.catalog import Catalog
from memorix_data.rules.commands import Command, Outcome, Result
from memorix_data.rules.runs import Part
from memorix_data.rules.uniqueness import Foreseen
from memorix_data.rules.visibility import shown
from memorix_data.storage.layout import Tenant
from memorix_data.storage.writing.commit import commit
from memorix_data.storage.writing.fences import CatalogMovedError
from memorix_data.storage.writing.pulse import Pulse
from memorix_data.storage.writing.transactions import Callers, Withdrawn

_FLUSH_COMMANDS = 500
"""Merging two steps of a run, or two batches of this size, would leave the second flush without work."""
_FLUSHERS = 2
_WORTH_A_SECOND_FLUSH = 10
"""With this many commands waiting, one flush is prepared while MongoDB works on another. With fewer, the
extra transaction costs more than the wait."""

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
        return self is Mode.ONE or self is Mode.EACH


@dataclass(slots=True)
class Ticket:
    command: Command
    keeps_row: bool
    done: asyncio.Future[None]
    """Its job's."""
    part: Part | None = None
    result: Result | None = None
    failure: Exception | None = None
    """Why its whole transaction failed. With neither this nor a result, it has to be planned again."""


@dataclass(slots=True)
class Job:
    """One request's commands, and the catalog under which they were planned."""

    catalog: Catalog
    mode: Mode
    tickets: list[Ticket]
    done: asyncio.Future[None]
    """Also done once its caller has given up or gone. No command of the job then starts to commit."""
    atomic: bool = False
    """Also true of an atomic request that only runs dry."""
    foreseen: Foreseen | None = None

    def shares_flush_with(self, other: "Job") -> bool:
        return self.mode.shares_flush and other.mode.shares_flush and self.catalog is other.catalog


class Queue:
    """Jobs on the same subject commit in their order of arrival. `when_idle` is called after the last."""

    def __init__(self, tenant: Tenant, when_idle: Callable[[], object]) -> None:
        self.waiting = 0
        """The number of commands that no flush has taken yet."""
        self.flushers: dict[asyncio.Task[None], Pulse] = {}
        self._tenant = tenant
        self._when_idle = when_idle
        self._jobs: deque[Job] = deque()
        self._under_way: set[str] = set()
        self._reported = 0

    def add(self, job: Job) -> None:
        self._jobs.append(job)
        self.waiting += len(job.tickets)
        self._staff()

    def _staff(self) -> None:
        if not self.flushers or (len(self.flushers) < _FLUSHERS and self.waiting >= _WORTH_A_SECOND_FLUSH):
            pulse = Pulse()
            self.flushers[asyncio.create_task(self._flush_while_needed(pulse))] = pulse

    async def _flush_while_needed(self, pulse: Pulse) -> None:
        flusher = asyncio.current_task()
        assert flusher is not None
        try:
            while len(self.flushers) == 1 or self.waiting >= _WORTH_A_SECOND_FLUSH:
                jobs, record_ids = self._take()
                if not jobs:
                    return
                self._under_way |= record_ids
                self._staff()
                await self._flush(jobs[0], [ticket for job in jobs for ticket in job.tickets], pulse)
                self._under_way -= record_ids
                for job in jobs:
                    if not job.done.done():
                        job.done.set_result(None)
        finally:
            del self.flushers[flusher]
            if not self.flushers:
                self._when_idle()

    def _take(self) -> tuple[list[Job], set[str]]:
        """The jobs at the head that can share a transaction and that meet no flush under way."""
        jobs: list[Job] = []
        record_ids: set[str] = set()
        size = 0
        while self._jobs:
            job = self._jobs[0]
            if jobs and not (job.shares_flush_with(jobs[0]) and size + len(job.tickets) <= _FLUSH_COMMANDS):
                break
            named = [record_id for ticket in job.tickets for record_id in ticket.command.record_ids]
            if not self._under_way.isdisjoint(named):
                break
            self._jobs.popleft()
            self.waiting -= len(job.tickets)
            if not job.done.done():
                jobs.append(job)
                record_ids.update(named)
                size += len(job.tickets)
        _QUEUED.inc(self.waiting - self._reported)
        self._reported = self.waiting
        return jobs, record_ids

    async def _flush(self, first: Job, tickets: list[Ticket], pulse: Pulse) -> bool:
        """Give each ticket its result. False if later tickets must not be tried, lest they overtake these."""
        mode = first.mode
        while tickets := [ticket for ticket in tickets if not ticket.done.done()]:
            _FLUSH_SIZE.observe(len(tickets))
            commands = [ticket.command for ticket in tickets]
            callers = Callers([ticket.done for ticket in tickets], pulse)
            try:
                results = await commit(
                    self._tenant,
                    first.catalog,
                    commands,
                    callers,
                    atomic=first.atomic,
                    dry=mode is Mode.DRY,
                    parts={n: ticket.part for n, ticket in enumerate(tickets) if ticket.part},
                    foreseen=first.foreseen,
                )
            except Withdrawn:
                continue
            except CatalogMovedError:
                return False
            except Exception as error:
                general = isinstance(error, MemorixError) and error.code in (
                    Code.STORAGE_UNAVAILABLE,
                    Code.BUSY,
                )
                head, tail = _halves(tickets, mode)
                if general or not head:
                    for ticket in tickets:
                        ticket.failure = error
                    return not general
            else:
                for ticket, result in zip(tickets, results, strict=False):
                    if isinstance(result, Outcome) and not ticket.keeps_row:
                        result.row = result.before = None
                    ticket.result = result
                tickets = tickets[len(results) :]
                continue
            # Nothing was written. Halving finds the command at fault, or a size that fits.
            if not await self._flush(first, head, pulse):
                return False
            if mode is Mode.DRY and _fill_a_page(first.tickets):
                for ticket in tail:
                    ticket.keeps_row = False
            tickets = tail
        return True


def _halves(tickets: list[Ticket], mode: Mode) -> tuple[list[Ticket], list[Ticket]]:
    """The first is empty where the tickets cannot be parted."""
    if mode is not Mode.DRY:
        half = len(tickets) // 2 if mode.shares_flush else 0
        return tickets[:half], tickets[half:]
    # One half of a dry run does not see the other's rows, so a subject's commands stay together.
    subjects = list(dict.fromkeys(ticket.command.record_ids for ticket in tickets))
    early = set(subjects[: len(subjects) // 2])
    head = [ticket for ticket in tickets if ticket.command.record_ids in early]
    return head, [ticket for ticket in tickets if ticket.command.record_ids not in early]


def _fill_a_page(tickets: list[Ticket]) -> bool:
    """Whether their outcomes hold more rows than a reply can show."""
    rows = (each.result.row for each in tickets if isinstance(each.result, Outcome))
    return sum(len(orjson.dumps(shown(row, None))) for row in rows if row) > Limit.PAGE.most
