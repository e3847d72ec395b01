"""The background duty that carries started runs on. A kind of run only has to say what its steps are."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import orjson
import structlog

from memorix_data.errors import Code, MemorixError
from memorix_data.format.times import Instant
from memorix_data.format.values import Json, JsonObject
from memorix_data.rules.commands import RowCommand
from memorix_data.rules.runs import RunRefusal
from memorix_data.scope import Grant, Scope
from memorix_data.services.background import isolated
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.writer import Plan, Writer
from memorix_data.storage import clock, keys, runs
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.orgs import org_names
from memorix_data.storage.writing import fences

RUN_STEP = 500
"""The commands in a step. A request's commit may have to wait for a step's."""
_IN_FLIGHT = 3
_RUNS_AT_ONCE = 4
_NOTICE_SECONDS = 0.25
_SEARCH_SECONDS = 10
_POSITION_SECONDS = 1
_RETRY_SECONDS = 1

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Assignment:
    run_id: str
    scope: Scope
    request: JsonObject
    started_at: Instant
    position: Json = None
    """That of a step up to which everything has committed; None at the start."""


class Step(NamedTuple):
    plan: Plan
    position: Json
    """Where to go on after it. This only saves work: the journal keeps a command from running twice."""


Steps: TypeAlias = AsyncGenerator[Step | None, None]
"""Steps overlap. None waits until all before it have committed."""
Kind: TypeAlias = Callable[[Assignment], Steps]


@dataclass(frozen=True, slots=True)
class Carrier:
    client: Client
    catalogs: Catalogs
    writer: Writer
    kinds: Mapping[str, Kind]
    name: str = "runs"

    async def prepare(self) -> None:
        await clock.now(self.client)

    async def work(self) -> None:
        busy: dict[str, dict[str, asyncio.Task[None]]] = {}
        search_at = 0.0
        async with asyncio.TaskGroup() as tasks:
            while True:
                orgs = await runs.take_notices(self.client)
                if time.monotonic() > search_at:
                    orgs, search_at = await org_names(self.client), time.monotonic() + _SEARCH_SECONDS
                # A run that has stopped makes room for another, or has to be tried again.
                orgs.update(org for org, own in busy.items() if any(task.done() for task in own.values()))
                for org in orgs:
                    own = {run_id: task for run_id, task in busy.pop(org, {}).items() if not task.done()}
                    with isolated(self, org):
                        for run_id in await self._waiting(org):
                            if run_id not in own and len(own) < _RUNS_AT_ONCE:
                                own[run_id] = tasks.create_task(self.carry(Tenant(self.client, org), run_id))
                    if own:
                        busy[org] = own
                await asyncio.sleep(_NOTICE_SECONDS)

    async def _waiting(self, org: str) -> list[str]:
        """An org that is being imported has no catalog yet."""
        tenant = Tenant(self.client, org)
        waiting = await runs.carried(tenant)
        return waiting if waiting and await fences.current_token(tenant) else []

    async def carry(self, tenant: Tenant, run_id: str) -> None:
        """Until the run ends, or has to be tried again."""
        try:
            ended = await self._outcome(tenant, run_id)
            await runs.change_if(
                tenant,
                {"_id": run_id, "state": "running"},
                runs.ending(now=await clock.now(self.client), **ended),
            )
        except MemorixError:  # the database is busy or out of reach, and the run waits for it
            await asyncio.sleep(_RETRY_SECONDS)

    async def _outcome(self, tenant: Tenant, run_id: str) -> JsonObject:
        try:
            run = await runs.with_work(tenant, run_id)
            # A worker accepts a key for a second after it was revoked, and an export holds no keys.
            if run is None or (
                run["keyId"]
                and not await keys.find_keys(self.client, {"id": run["keyId"], "orgId": tenant.org})
            ):
                return {"state": "cancelled"}
            await self._advance(tenant, self.kinds[run["kind"]], _assignment(tenant.org, run))
        except RunRefusal:
            return {"state": "cancelled"}
        except MemorixError as error:
            if error.code in (Code.BUSY, Code.STORAGE_UNAVAILABLE):
                raise
            return _failed(error.code)
        except Exception as error:
            log.error("a run failed", org=tenant.org, run=run_id, exc_info=error)
            return _failed(Code.INTERNAL)
        return {"state": "done"}

    async def _advance(self, tenant: Tenant, kind: Kind, assignment: Assignment) -> None:
        """One step is decided while MongoDB stores another, and a third is ready."""
        flying: deque[tuple[asyncio.Task[object], Json]] = deque()
        scope, run_id, save_at = assignment.scope, assignment.run_id, time.monotonic() + _POSITION_SECONDS

        async def land(leaving: int) -> None:
            nonlocal save_at
            while len(flying) > leaving:
                task, position = flying[0]
                await task
                flying.popleft()
                if time.monotonic() > save_at:
                    saved = {"$set": {"position": orjson.dumps(position).decode()}}
                    await runs.change_if(tenant, {"_id": run_id, "state": "running"}, saved)
                    save_at = time.monotonic() + _POSITION_SECONDS

        try:
            async with aclosing(kind(assignment)) as steps:
                async for step in steps:
                    await land(_IN_FLIGHT - 1 if step else 0)
                    if step:
                        sent = self.writer.submit(
                            scope, step.plan, admitted=True, run_id=run_id, carried=True
                        )
                        flying.append((asyncio.create_task(sent), step.position))
                        if await self._may_free_a_unique_value(scope, step):
                            await land(0)
            await land(0)
        except MemorixError:
            if flying:  # a run that has ended changes nothing more
                await asyncio.wait([task for task, _ in flying])
            raise
        finally:
            for task, _ in flying:
                task.cancel()
            await asyncio.gather(*(task for task, _ in flying), return_exceptions=True)

    async def _may_free_a_unique_value(self, scope: Scope, step: Step) -> bool:
        """The next step may need it."""
        visible = await self.catalogs.visible(scope)
        return any(each.unique for each in visible.catalog.content_types()) and any(
            isinstance(each, RowCommand) and each.content_type.unique for each in step.plan(visible)
        )


def _assignment(org: str, run: JsonObject) -> Assignment:
    work = orjson.loads(run["work"])
    agent_ids = None if work["agentIds"] is None else tuple(work["agentIds"])
    scope = Scope(org, run["caller"], agent_ids, frozenset(map(Grant, work["grants"])), key_id=run["keyId"])
    return Assignment(
        run["_id"], scope, work["request"], run["startedAt"], orjson.loads(run.get("position", "null"))
    )


def _failed(code: Code) -> JsonObject:
    """The message may quote the request, which the run is about to drop."""
    return {"state": "failed", "error": orjson.dumps({"code": code.name, "next": code.hint}).decode()}
