"""One pass over a queue's due tasks: those that are done go, and those that are wanted are leased."""

import hashlib
import time
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

import orjson

from memorix_data.format.address import Address
from memorix_data.format.paths import with_value
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.grammar.query import parse_query
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.planning.plan import Plan
from memorix_data.planning.planner import plan_query
from memorix_data.rules.visibility import shown
from memorix_data.rules.work import NEVER, SECOND, UNREVIEWED, Standing, Task
from memorix_data.services.search.pages import PAGE_BYTES
from memorix_data.services.search.reading import Reading
from memorix_data.services.work.recipes import excess_of
from memorix_data.services.work.shapes import LeasedTask
from memorix_data.storage import clock
from memorix_data.storage.driver import Session
from memorix_data.storage.failures import too_expensive
from memorix_data.storage.layout import Tenant
from memorix_data.storage.queries.read import Read
from memorix_data.storage.work import inputs, queues, tasks
from memorix_data.storage.work.inputs import FromSources, Recipe
from memorix_data.storage.work.queues import Opened
from memorix_data.storage.writing.writes import Writes

_STEP = 500
_TASK_BYTES = 8192
"""Room in a reply for a task's lease and draft."""


@dataclass(frozen=True, slots=True)
class Filter:
    plan: Plan
    digest: str | None
    """None if it reads other records, and so cannot be remembered until the source changes."""

    @classmethod
    def on(cls, visible: Visible, source: ContentType, where: JsonObject) -> "Filter":
        plan = plan_query(visible, parse_query({"find": f"{source.object_type}/{source.id}", "where": where}))
        meaning = orjson.dumps([repr(source.fields), where], option=orjson.OPT_SORT_KEYS)
        return cls(plan, None if plan.sources[0].joins else hashlib.sha256(meaning).hexdigest()[:16])


@dataclass(slots=True)
class Review:
    tenant: Tenant
    visible: Visible
    caller: str
    recipe: Recipe
    deadline: float
    """On the monotonic clock. What has been done by then is stored, so the next review goes on from there."""
    wanted: int = 0
    """With none, it only brings the tasks up to date."""
    lease_seconds: float = 0
    only: Filter | None = None
    leased: list[LeasedTask] = field(default_factory=list)
    _size: int = 0

    async def run(self) -> float | None:
        """Returns the seconds until there may be more to do: 0 if it stopped early, None if none is known."""
        state = await queues.open_queue(self.tenant, self.recipe.queue)
        while True:
            now = await clock.now(self.tenant.client)
            by = now if self.wanted else UNREVIEWED
            soonest = await self._soonest(UNREVIEWED - 1)
            if passed := [each for each, due in soonest.items() if due <= by]:
                if not await self._go_through(passed, by):
                    return 0
                soonest = await self._soonest(by if self.only and not self.only.digest else UNREVIEWED - 1)
            if state.scanned is None:
                due = min(soonest.values(), default=NEVER)
                return None if due == NEVER else 0 if due <= by else max(due - now, 1000) / SECOND
            if self._is_over:
                return 0
            state = await self._search(state)

    @property
    def _is_over(self) -> bool:
        return (
            0 < self.wanted <= len(self.leased)
            or self._size >= PAGE_BYTES
            or time.monotonic() > self.deadline
        )

    async def _soonest(self, after: Instant) -> dict[str, Instant]:
        found = await tasks.soonest(self.tenant, self.recipe.queue, after)
        digest = self.only and self.only.digest
        return {passed: due for passed, due in found.items() if digest not in passed.split()}

    async def _search(self, state: Opened) -> Opened:
        """Give tasks to the next of the subjects that were pending before the queue was opened."""
        assert isinstance(self.recipe, FromSources)
        found: list[Address] = []
        scanned = None
        async with aclosing(self.recipe.unfinished(self.tenant, state.scanned or None)) as steps:
            async for last, left in steps:
                found = [state.queue.address(record_id) for record_id, _, _ in left]
                if found or self._is_over:
                    scanned = last
                    break

        async def work(session: Session, writes: Writes, _: Instant) -> None:
            known = await tasks.load(self.tenant, found, session)
            tasks.mark(writes, self.tenant, (each for each in found if each not in known))
            queues.advance(writes, self.tenant, state, scanned)

        await queues.change(self.tenant, state.queue, work)
        return Opened(state.queue, scanned)

    async def _go_through(self, passed: list[str], by: Instant) -> bool:
        """Whether it came to the end."""
        # About as many were finished since the last claim as are wanted now, and those come first.
        step = 2 * self.wanted + 10 if self.wanted else _STEP
        async with aclosing(tasks.due(self.tenant, self.recipe.queue, passed, by, step)) as batches:
            async for batch in batches:
                while batch:
                    some, batch, step = batch[:step], batch[step:], min(4 * step, _STEP)
                    work = partial(self._settle, some, await self._passing(some))
                    leased, self._size = await queues.change(self.tenant, self.recipe.queue, work)
                    if leased:  # their leases are running
                        self.leased += leased
                        self.deadline = min(self.deadline, time.monotonic() + min(self.lease_seconds / 4, 2))
                    if self._is_over:
                        if self.only and not (self.only.digest or self.leased):
                            raise too_expensive("time limit before a pending subject passed `where`")
                        return False
        return True

    async def _passing(self, some: list[Task]) -> set[Address] | None:
        if self.only is None:
            return None
        source = self.only.plan.sources[0].among(frozenset(task.address.record_id for task in some))
        reading = Reading(Read(self.tenant), self.visible, self.caller)
        return {address async for batch in reading.candidates([source]) for address in batch}

    async def _settle(
        self, some: list[Task], passing: set[Address] | None, session: Session, writes: Writes, now: Instant
    ) -> tuple[list[LeasedTask], int]:
        """What it leases, and the reply's size then. It may run twice, so it leaves `self` alone."""
        stored = await tasks.load(self.tenant, (each.address for each in some), session)
        # The filter read the rows after the stamps, so it saw what this transaction sees if those are equal.
        current = [task for each in some if (task := stored.get(each.address)) and task.stamp == each.stamp]
        current = [task for task in current if task.due <= now]
        standings = await self.recipe.standings(
            self.tenant, [each.address.record_id for each in current], session
        )
        done, size = [], self._size
        taken: list[tuple[Task, Standing]] = []
        for before in current:
            standing = standings.get(before.address.record_id)
            if standing is None or standing.is_done:
                done.append(before.address)
                continue
            if 0 < self.wanted <= len(self.leased) + len(taken) or size >= PAGE_BYTES:
                continue
            task = before.reviewed(standing, now)
            if self.wanted and task.due <= now:
                if self.only and passing is not None and standing.inputs[0] not in passing:
                    task = task.passed_over(self.only.digest) if self.only.digest else task
                elif excess := excess_of(standing):
                    task = task.refused(f"Its inputs are too large: {excess.message}.")
                elif (size := size + standing.size + _TASK_BYTES) < PAGE_BYTES or not (taken or self.leased):
                    task = task.leased(now, self.lease_seconds, standing.inputs)
                    taken.append((task, standing))
            if task != before:
                tasks.save(writes, self.tenant, task)
        tasks.remove(writes, self.tenant, done)
        return await self._handed_out(taken, session), size

    async def _handed_out(self, taken: list[tuple[Task, Standing]], session: Session) -> list[LeasedTask]:
        catalog, target = self.visible.catalog, self.recipe.target
        wanted = [address for _, standing in taken for address in standing.inputs]
        rows = await inputs.rows_at(self.tenant, catalog, wanted, session)
        if isinstance(self.recipe, FromSources):
            named = {task.address.record_id: _naming(rows[standing.inputs[0]]) for task, standing in taken}
        else:
            ids, leading = (
                [task.address.record_id for task, _ in taken],
                catalog.object_types[target.object_type].leading,
            )
            named = {
                record_id: _listed(entries.get(leading) or next(iter(entries.values())))
                for record_id, entries in (
                    await inputs.subjects(self.tenant, target.object_type, ids, session)
                ).items()
            }
        return [
            {
                "lease": task.lease or "",
                "recordId": task.address.record_id,
                "reason": "missing" if standing.written is None else "stale",
                "attempt": task.attempts,
                "inputs": [shown(rows[address], self.caller) for address in standing.inputs],
                "basedOn": standing.based_on,
                "draft": _draft(target, task, named[task.address.record_id]),
            }
            for task, standing in taken
        ]


def _naming(row: JsonObject) -> JsonObject:
    concept = row["concept"]
    return _listed({**row, "title": concept["title"], "identifiers": [concept["identifiers"]["primary"]]})


def _listed(entry: JsonObject) -> JsonObject:
    """What a target takes over from a directory entry of its subject."""
    concept = {"title": entry["title"], "identifiers": {"primary": entry["identifiers"][0]}}
    return {"concept": concept} | ({"subject": entry["subject"]} if "subject" in entry else {})


def _draft(target: ContentType, task: Task, naming: JsonObject) -> JsonObject:
    system = {"provenance": {"basedOn": task.based_on}}
    draft = {**task.address.to_json(), **naming, "data": {}, "_system": system, "lease": task.lease}
    return (
        with_value(draft, target.discriminator.path, task.address.variant) if target.discriminator else draft
    )
