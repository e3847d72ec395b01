"""Asking a function: its stored answer if that is current, else a task for the skill that answers it."""

from dataclasses import dataclass

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import checked_key
from memorix_data.format.limits import Limit
from memorix_data.format.times import Instant
from memorix_data.metadata.functions import function_named
from memorix_data.rules.visibility import shown
from memorix_data.rules.work import READS, SECOND
from memorix_data.scope import Grant, Scope
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.wakeups import Wakeups
from memorix_data.services.work.recipes import excess_of
from memorix_data.services.work.shapes import FunctionRun, RunRequest
from memorix_data.storage import clock, driver
from memorix_data.storage.driver import Client, Session
from memorix_data.storage.layout import Tenant
from memorix_data.storage.read_limits import reading
from memorix_data.storage.work import inputs, queues, tasks
from memorix_data.storage.work.inputs import FromReads
from memorix_data.storage.writing.writes import Writes


@dataclass(frozen=True, slots=True)
class Functions:
    client: Client
    catalogs: Catalogs
    wakeups: Wakeups

    async def run(self, scope: Scope, agent_id: str, name: str, request: RunRequest) -> FunctionRun:
        """A stored answer takes only the scope `read`. Queueing the question takes `write` too."""
        scope.require(Grant.READ)
        checked_key(request.record_id, Limit.RECORD_ID, "/recordId")
        replies: list[tuple[FunctionRun, float | None]] = []

        async def look() -> bool:
            replies[:] = [await self._ask(scope, agent_id, name, request)]
            return replies[0][0]["status"] != "queued"

        await self.wakeups.until(scope.org, request.wait, look, lambda: replies[0][1])
        return replies[0][0]

    async def _ask(
        self, scope: Scope, agent_id: str, name: str, request: RunRequest
    ) -> tuple[FunctionRun, float | None]:
        """The reply as things stand, and the seconds until the task's lease runs out."""
        tenant, visible = Tenant(self.client, scope.org), await self.catalogs.visible(scope)
        recipe = FromReads(function_named(visible, agent_id, name, request.object_type))
        address, now = recipe.queue.address(request.record_id), await clock.now(self.client)
        async with (
            reading(tenant.fences, "queries"),
            driver.session_of(self.client, snapshot=True) as session,
        ):
            standing = (await recipe.standings(tenant, [address.record_id], session)).get(address.record_id)
            if standing is None:
                message = f"There is no subject {address.record_id!r} in {address.object_type}."
                raise MemorixError(Code.RECORD_NOT_FOUND, message)
            if excess := excess_of(standing):
                raise excess
            wanted = [address] if standing.is_done else [address, *standing.inputs]
            rows = await inputs.rows_at(tenant, visible.catalog, wanted, session)
            task = None if standing.is_done else (await tasks.load(tenant, [address], session)).get(address)
        reply: FunctionRun = {"status": "answered", "question": recipe.function.question}
        if address in rows:
            reply["answer"] = shown(rows[address], scope.caller)
        if standing.is_done:
            return reply, None
        if task and task.is_parked(now) and task.based_on == standing.based_on:
            return reply | {"status": "failed", "error": task.failure(now) or ""}, None
        scope.require(Grant.WRITE)
        digest = standing.based_on[READS]
        if task is None or (task.asked != digest and task.based_on != standing.based_on):

            async def enqueue(_: Session, writes: Writes, __: Instant) -> None:
                tasks.ask(writes, tenant, address, digest)

            await queues.open_queue(tenant, recipe.queue)
            await queues.change(tenant, recipe.queue, enqueue)
        reads = [shown(rows[each], scope.caller) for each in standing.inputs]
        left = (task.until - now) / SECOND if task and task.is_leased(now) else None
        return reply | {"status": "queued", "reads": reads}, left
