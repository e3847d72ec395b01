"""One flush: take a fence, read, let the rules decide, and write, all in one transaction."""

from collections.abc import Sequence

from memorix_data.errors import MemorixError
from memorix_data.format.limits import Limit
from memorix_data.metadata.catalog import Catalog
from memorix_data.pacing import paced
from memorix_data.rules.commands import Command, Result, RowCommand, State, rounds
from memorix_data.rules.effects import Revised
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import Tenant
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.applying import writes_for
from memorix_data.storage.writing.loading import load_state
from memorix_data.storage.writing.transactions import transact


class _RollBack(Exception):
    def __init__(self, results: list[Result]) -> None:
        self.results = results


async def commit(
    tenant: Tenant, catalog: Catalog, commands: Sequence[Command], *, atomic: bool, dry: bool
) -> list[Result]:
    """Each command's result, in order. A command that a rule refuses fails alone, unless `atomic`.

    Raises CatalogMovedError if `catalog`, under which the commands were planned, is no longer the org's.
    """

    async def work(session: Session) -> list[Result]:
        fence = await fences.enter(tenant, session)
        if fence.token != catalog.token:
            raise fences.CatalogMovedError
        results: list[Result] = []
        size = 0
        for together in rounds(commands):
            state = await load_state(tenant, together, fence.now, session)
            results += await paced(_decide(command, state) for command in together)
            size += sum(effect.size for effect in state.effects if isinstance(effect, Revised))
            Limit.ATOMIC_BATCH.check(size)
            await writes_for(tenant, state, catalog).send(tenant.client, session)
        if dry or (atomic and any(isinstance(result, MemorixError) for result in results)):
            raise _RollBack(results)
        return results

    try:
        return await transact(tenant.client, work)
    except _RollBack as rolled_back:
        return rolled_back.results


def _decide(command: Command, state: State) -> Result:
    try:
        return command.decide(state)
    except MemorixError as error:
        if isinstance(command, RowCommand):
            error.about = {"recordId": command.address.record_id, "variant": command.address.variant}
        return error.with_traceback(None)  # its frames would keep the whole round in memory
