"""What a runner asks of the service: the steps of a pipeline, and the schedules to keep."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NotRequired

from typing_extensions import TypedDict

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.shapes import Shape, Text
from memorix_data.metadata.editions import EDITION
from memorix_data.metadata.pipelines import shapes
from memorix_data.metadata.pipelines.checks import Declared, Fault
from memorix_data.metadata.pipelines.cron import Cron, tick_text
from memorix_data.metadata.review import MOST_FINDINGS, Node, nearest
from memorix_data.scope import Grant, Scope
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.replies import Items
from memorix_data.services.runs.replies import Run
from memorix_data.services.runs.service import Runs
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.packs import PackRevision, load_installed

_DORMANT = "a release that ran no pipelines installed its pack; ensure the pack again"


class PlanRequest(Shape):
    pipeline_id: Text


class PipelinePlan(TypedDict):
    """The steps as declared, and by id the mappings that they land and those mappings' sources."""

    pipelineId: str
    steps: list[dict[str, Any]]
    mappings: dict[str, dict[str, Any]]
    sources: dict[str, dict[str, Any]]


class Schedule(TypedDict):
    """`lastRun` is its pipeline's. A tick before `since` was not missed. With an `error`, none comes."""

    id: str
    agentIds: list[str]
    pipelineId: str | None
    cron: str | None
    timeZone: str
    since: str
    nextTick: str | None
    lastRun: Run | None
    error: NotRequired[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Pipelines:
    client: Client
    catalogs: Catalogs
    runs: Runs

    async def plan(self, scope: Scope, request: PlanRequest) -> PipelinePlan:
        """Raises NOT_RUNNABLE unless every step can run."""
        scope.require(Grant.READ)
        return await asyncio.to_thread(_Packs(await self._seen(scope)).plan, request.pipeline_id)

    async def schedules(self, scope: Scope) -> Items[Schedule]:
        scope.require(Grant.READ)
        items = await asyncio.to_thread(_Packs(await self._seen(scope)).schedules, datetime.now(UTC))
        names = {each["pipelineId"] for each in items}
        last = {name: (await self.runs.pipeline(scope, name))["lastRun"] for name in names if name}
        for item in items:
            if run := last.get(item["pipelineId"] or ""):
                # Ensuring the pack again does not forgive a tick that was missed.
                item["lastRun"], item["since"] = run, min(item["since"], run["startedAt"])
        return {"items": items}

    async def _seen(self, scope: Scope) -> list[PackRevision]:
        agents = (await self.catalogs.visible(scope)).agent_ids
        installed = await load_installed(Tenant(self.client, scope.org))
        return [each for each in installed.packs.values() if agents is None or each.agent_id in agents]


class _Packs:
    def __init__(self, revisions: list[PackRevision]) -> None:
        self._revisions = {each.agent_id: each for each in revisions}
        self._declared = Declared(each.pack for each in revisions if each.pack)

    def plan(self, name: str) -> PipelinePlan:
        entries = self._declared.entries
        if (pipeline := entries["pipelines"].get(name)) is None:
            hint = nearest(name, entries["pipelines"]) or "."
            raise MemorixError(Code.NOT_FOUND, f"There is no pipeline {name[:100]!r}{hint}")
        faults = list(self._declared.pipeline_faults(pipeline))
        if faults := [("", _DORMANT)] if self._is_dormant("pipelines", name) else faults:
            raise _not_runnable(f"The pipeline {name!r}", faults)
        landed = [
            entries["mappings"][each.text("land")] for each in pipeline.each("steps") if each.has("land")
        ]
        sources = {each.text("sourceId") for each in landed}
        return {
            "pipelineId": name,
            "steps": pipeline.array("steps"),
            "mappings": {each.text("id"): each.value for each in landed},
            "sources": {each: entries["sources"][each].value for each in sorted(sources)},
        }

    def schedules(self, now: datetime) -> list[Schedule]:
        return [self._schedule(name, each, now) for name, each in self._declared.entries["schedules"].items()]

    def _schedule(self, name: str, entry: Node, now: datetime) -> Schedule:
        agents = self._declared.agents["schedules", name]
        item: Schedule = {
            "id": name,
            "agentIds": agents,
            "pipelineId": entry.text("pipelineId") or None,
            "cron": entry.text("cron") or None,
            "timeZone": entry.text("timeZone") or "UTC",
            "since": min(self._revisions[each].installed_at for each in agents),
            "nextTick": None,
            "lastRun": None,
        }
        faults = list(self._declared.schedule_faults(entry))
        if self._is_dormant("schedules", name):
            faults = [("", _DORMANT)]
        elif not faults and self._is_dormant("pipelines", entry.text("pipelineId")):
            faults = [("/pipelineId", _DORMANT)]
        if faults:
            item["error"] = _not_runnable(f"The schedule {name!r}", faults).to_json()
        else:
            schedule = shapes.Schedule.model_validate(entry.value)
            tick = Cron(schedule.cron, schedule.time_zone).after(now)
            item["nextTick"] = tick_text(tick) if tick else None
        return item

    def _is_dormant(self, kind: str, name: str) -> bool:
        return all(self._revisions[each].edition < EDITION for each in self._declared.agents[kind, name])


def _not_runnable(what: str, faults: list[Fault]) -> MemorixError:
    (at, why), issues = faults[0], (Issue(at, "NOT_RUNNABLE", why) for at, why in faults[:MOST_FINDINGS])
    return MemorixError(Code.NOT_RUNNABLE, f"{what} cannot run: {at}{': ' if at else ''}{why}.", issues)
