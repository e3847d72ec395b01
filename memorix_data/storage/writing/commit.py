"""One flush: take a fence, read, let the rules decide, and write, all in one transaction."""

import copy
import time
from collections.abc import Iterator, Mapping, Sequence

from memorix_data.errors import MemorixError
from memorix_data.format.limits import MIB, Limit
from memorix_data.metadata.catalog import Catalog
from memorix_data.pacing import paced
from memorix_data.rules.commands import Command, Result, State, decided, rounds
from memorix_data.rules.effects import Revised
from memorix_data.rules.runs import Part
from memorix_data.rules.uniqueness import Foreseen
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import Tenant
from memorix_data.storage.work import tasks
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.applying import writes_for
from memorix_data.storage.writing.journal import Bookkeeping
from memorix_data.storage.writing.loading import load_state
from memorix_data.storage.writing.transactions import Callers, transact
from memorix_data.storage.writing.unique import UniqueGuard

# A flush of commands that stand alone ends here, so that its records and its fence are soon free again.
_ENOUGH_BYTES = 8 * MIB
_ENOUGH_EDGES = 10_000
_ENOUGH_SECONDS = 1


class _RollBack(Exception):
    def __init__(self, results: list[Result]) -> None:
        self.results = results


async def commit(
    tenant: Tenant,
    catalog: Catalog,
    commands: Sequence[Command],
    callers: Callers,
    *,
    atomic: bool,
    dry: bool,
    parts: Mapping[int, Part],
    foreseen: Foreseen | None,
) -> list[Result]:
    """Each command's result, in order. A command that a rule refuses fails alone, unless `atomic`.

    Unless `atomic` or `dry`, it may run only the first of them, and at least one.
    `parts` holds, by index, the commands that belong to a run. A dry run reads `foreseen`, and adds to it.
    Raises CatalogMovedError if `catalog`, under which the commands were planned, is no longer the org's.
    """
    whole = atomic or dry

    async def work(session: Session) -> tuple[list[Result], fences.Fence]:
        fence = await fences.enter(tenant, session)
        if fence.token != catalog.token:
            raise fences.CatalogMovedError
        results: list[Result] = []
        tally, guard = _Tally(whole), UniqueGuard(tenant, session, foreseen, atomic=atomic)
        books = await Bookkeeping.open(tenant, parts.values(), fence, session) if parts else None
        for together in rounds(commands):
            before, again = tally, True
            while again:
                state = guard.watch(together, await load_state(tenant, together, fence.now, session, whole))
                if books:
                    placed = [(each, parts.get(n)) for n, each in enumerate(together, len(results))]
                    await books.load(placed, state)
                    decisions = books.decide(placed, state)
                else:
                    decisions = (decided(command, state) for command in together)
                tally = copy.copy(before)
                taken = await paced(tally.take(decisions, state))
                again = await guard.overlooked(state)
            results += taken
            writes = guard.lock(state, writes_for(tenant, state, catalog))
            tasks.follow(writes, tenant, fence.queues, state)
            if books and not dry:
                books.write(writes)
            if atomic or not dry or len(results) < len(commands):  # else they would only conflict with others
                await writes.send(tenant.client, session)
            if tally.full:
                break
        await guard.judge_end(commands, results)
        if dry or (atomic and any(isinstance(result, MemorixError) for result in results)):
            raise _RollBack(results)
        return results, fence

    try:
        divisible = not whole and len(commands) > 1
        results, fence = await transact(tenant.client, work, callers, divisible=divisible)
    except _RollBack as rolled_back:
        return rolled_back.results
    fences.leave(fence)
    return results


class _Tally:
    """How much one transaction has taken on."""

    def __init__(self, whole: bool) -> None:
        self.full = False
        self._whole = whole
        self._bytes = self._edges = 0
        self._until: float | None = None

    def take(self, decisions: Iterator[Result], state: State) -> Iterator[Result]:
        """Have commands decide, one by one, until the transaction is full."""
        until = self._until = self._until or time.monotonic() + _ENOUGH_SECONDS
        effects, known = state.effects, 0
        for result in decisions:
            yield result
            for effect in effects[known:]:
                if isinstance(effect, Revised):
                    self._bytes += effect.size
                    self._edges += len(effect.edges)
            known = len(effects)
            if self._whole:
                Limit.ATOMIC_BATCH.check(self._bytes)
            elif self._bytes > _ENOUGH_BYTES or self._edges > _ENOUGH_EDGES or time.monotonic() > until:
                self.full = True
                return
