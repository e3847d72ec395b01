"""An org's queues. Every fence has a copy of them, so a flush knows what to mark without another read."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.format.times import Instant
from memorix_data.rules.work import Queue
from memorix_data.storage import driver
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import Tenant
from memorix_data.storage.work import tasks
from memorix_data.storage.work.tasks import queue_key, queue_of
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.provision import provide
from memorix_data.storage.writing.transactions import transact_patiently
from memorix_data.storage.writing.writes import Writes

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Opened:
    queue: Queue
    scanned: str | None
    """The last record id met in the search of the subjects that are older than the queue; None after it."""


async def opened(tenant: Tenant, only: Queue | None = None) -> list[Opened]:
    where = {"_id": queue_key(only)} if only else {}
    found = await driver.find(tenant.queues, where, sort=[("_id", 1)])
    return [Opened(queue_of(each), each.get("scanned")) for each in found]


async def open_queue(tenant: Tenant, queue: Queue) -> Opened:
    """From now on, every write that bears on the queue marks a task. Other sources start its search anew."""
    stored = await opened(tenant, queue)
    if stored and stored[0].queue == queue:
        return stored[0]
    await provide_collections(tenant)

    async def work(session: Session) -> None:
        if not await fences.current_token(tenant, session):
            raise _removed()
        sources, key = {"sources": queue.sources}, {"_id": queue_key(queue)}
        if not await driver.find(tenant.queues, key | sources, session=session):
            document = sources | ({"scanned": ""} if queue.sources else {})
            await tenant.queues.replace_one(key, document, upsert=True, session=session)
        await _publish(tenant, session)

    await fences.between_flushes(tenant, work)
    if stored:
        await tasks.mark_all(tenant, queue)
    return Opened(queue, "" if queue.sources else None)


async def provide_collections(tenant: Tenant) -> None:
    """Most orgs have no queue, so these come with the first."""
    await provide(tenant, fixed=[tenant.queues], growing=[(tenant.tasks, tasks.INDEXES)])


async def resume(tenant: Tenant) -> None:
    """Tell the fences of the queues that an import has loaded."""
    await transact_patiently(tenant.client, lambda session: _publish(tenant, session))


async def _publish(tenant: Tenant, session: Session) -> None:
    if queues := await driver.find(tenant.queues, {}, projection=["sources"], session=session):
        Limit.QUEUES.check(len(queues))
        await tenant.fences.update_many({}, {"$set": {"queues": queues}}, session=session)


def advance(writes: Writes, tenant: Tenant, state: Opened, scanned: str | None) -> None:
    """Note how far the search has come, unless another worker has moved it meanwhile."""
    where = {"_id": queue_key(state.queue), "sources": state.queue.sources, "scanned": state.scanned}
    change = {"$unset": {"scanned": True}} if scanned is None else {"$set": {"scanned": scanned}}
    writes.update_all(tenant.queues, where, change)


class _Unchanged(Exception):
    def __init__(self, result: Any) -> None:
        self.result = result


async def change(
    tenant: Tenant, queue: Queue | None, work: Callable[[Session, Writes, Instant], Awaitable[T]]
) -> T:
    """Commit the writes that `work` adds, and wake those who wait. If it adds none, nobody is woken.

    Raises BUSY if another claim has given `queue` other sources.
    """

    async def fenced(session: Session) -> T:
        fence, writes = await fences.enter(tenant, session), Writes()
        if not fence.token:
            raise _removed()
        if queue and queue not in map(queue_of, fence.queues):
            raise MemorixError(Code.BUSY, "Another claim has just given this queue other sources.")
        result = await work(session, writes, fence.now)
        if not writes:
            raise _Unchanged(result)
        await writes.send(tenant.client, session)
        return result

    try:
        return await transact_patiently(tenant.client, fenced)
    except _Unchanged as unchanged:
        result: T = unchanged.result
        return result


def _removed() -> MemorixError:
    return MemorixError(Code.NOT_FOUND, "The org has been removed.")
