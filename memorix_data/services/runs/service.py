"""Reading runs, and the runs that clients open, renew and end themselves."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

import orjson
from pydantic import Field

from memorix_data.errors import Code, MemorixError
from memorix_data.format import times
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import Shape, Text, parse
from memorix_data.format.times import Instant, timestamp
from memorix_data.format.values import Json, JsonObject, check_storable
from memorix_data.planning.cursors import Cursors
from memorix_data.rules.requests import InRun
from memorix_data.rules.runs import MOST_FAILURES, STATUSES, check_caller, closed, new_run, state_of
from memorix_data.scope import Grant, Scope
from memorix_data.services.reader import Paged
from memorix_data.services.replies import Page
from memorix_data.services.runs.replies import Pipeline, Run
from memorix_data.storage import clock, runs
from memorix_data.storage.driver import Client, Session
from memorix_data.storage.layout import Tenant
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.transactions import transact_patiently

_Name = Annotated[Text, Field(max_length=256)]
_AS_STORED = ("matched", "pipelineId", "tick", "undoes", "undoneBy")


class RunListing(Paged):
    kind: _Name | None = None
    pipeline_id: _Name | None = None


class OpenRequest(Shape):
    kind: _Name
    pipeline_id: _Name | None = Field(None, description="A pipeline has one running run at most.")
    tick: _Name | Annotated[int, Field(ge=0, lt=2**63)] | None = Field(
        None, description="Names a scheduled time of the pipeline, which only one run may take."
    )
    lease_seconds: float = Field(
        60, gt=0, le=86_400, description="Unless renewed by then, the run has failed."
    )


class FinishRequest(Shape):
    state: Literal["done", "failed", "cancelled"]
    error: Any = None
    marks: dict[str, Any] | None = Field(None, description="They replace those of the run's pipeline.")


@dataclass(frozen=True, slots=True)
class Runs:
    client: Client
    cursors: Cursors

    async def listed(self, scope: Scope, request: RunListing) -> Page[Run]:
        """Newest first."""
        scope.require(Grant.READ)
        tenant = Tenant(self.client, scope.org)
        where = request.model_dump(by_alias=True, include={"kind", "pipeline_id"}, exclude_none=True)
        bound_to = ("runs", scope.org, where)
        after = self.cursors.open(request.cursor, *bound_to) if request.cursor else None
        page = await runs.newest(tenant, where, after, request.limit)
        last = page.documents[-1] if page.cut_short else None
        cursor = self.cursors.seal([last["startedAt"], last["_id"]], *bound_to) if last else None
        return {"items": await _shown(tenant, page.documents), "nextCursor": cursor}

    async def get(self, scope: Scope, run_id: str) -> Run:
        scope.require(Grant.READ)
        tenant = Tenant(self.client, scope.org)
        [run] = await _shown(tenant, [await find_run(tenant, run_id)])
        return run

    async def pipeline(self, scope: Scope, pipeline_id: str) -> Pipeline:
        """One that has never run has no marks."""
        scope.require(Grant.READ)
        stored = await runs.pipeline(Tenant(self.client, scope.org), pipeline_id)
        last = await self.get(scope, stored["runId"]) if stored else None
        return {"pipelineId": pipeline_id, "marks": orjson.loads(stored.get("marks", "{}")), "lastRun": last}

    async def open(self, scope: Scope, run_id: str, request: OpenRequest) -> Run:
        """Open a client's run, or renew its lease."""
        tenant = self._to_change(scope)
        parse(InRun, {"runId": run_id})
        if request.tick is not None and request.pipeline_id is None:
            raise MemorixError.at(Code.BAD_REQUEST, "/tick", "a tick is a pipeline's, so send pipelineId too")
        named = request.model_dump(by_alias=True, exclude={"lease_seconds"}, exclude_none=True)

        async def work(session: Session) -> None:
            now, run = (
                await clock.now(self.client, session),
                await runs.first(tenant, {"_id": run_id}, session),
            )
            lease = {"leaseUntil": now + round(request.lease_seconds * 1_000_000), "updatedAt": now}
            if run:
                _check_renewable(run, scope, named, now)
            if "pipelineId" in (wanted := (run or {"_id": run_id}) | named):
                await _take_pipeline(tenant, wanted, now, session)
            if run:
                await runs.change(tenant, run_id, {"$set": named | lease}, session)
            else:
                await runs.insert(
                    tenant, new_run(scope, request.kind, now, run_id=run_id) | named | lease, session
                )

        await runs.provide(tenant)
        await transact_patiently(self.client, work)
        return await self.get(scope, run_id)

    async def finish(self, scope: Scope, run_id: str, request: FinishRequest) -> Run:
        """End a client's run. Saying the same again changes nothing."""
        tenant = self._to_change(scope)
        noted = {} if request.error is None else {"error": _as_text(request.error, "/error")}
        marks = None if request.marks is None else _as_text(request.marks, "/marks")

        async def work(session: Session) -> None:
            now, run = await clock.now(self.client, session), await find_run(tenant, run_id, session)
            check_caller(run, scope)
            if "carried" in run:
                raise MemorixError(
                    Code.RUN_EXISTS, f"The service ends the run {run_id!r}, unless it is cancelled."
                )
            if run["state"] == request.state and "undoneBy" not in run:
                return
            if (state := state_of(run, now, now)) != "running":
                raise closed(run, state)
            moved = {} if marks is None else await _move_marks(tenant, run, marks, session)
            await runs.change(tenant, run_id, runs.ending(request.state, now, **noted, **moved), session)

        await transact_patiently(self.client, work)
        if request.state == "cancelled":
            await fences.pin(tenant, None)
        return await self.get(scope, run_id)

    async def cancel(self, scope: Scope, run_id: str) -> Run:
        """Once this returns, nothing more commits under the run. One that has been ended stays as it is."""
        tenant = self._to_change(scope)
        check_caller(await find_run(tenant, run_id), scope)
        await runs.cancel(tenant, {"_id": run_id})
        return await self.get(scope, run_id)

    def _to_change(self, scope: Scope) -> Tenant:
        scope.require(Grant.WRITE)
        scope.require(Grant.READ)
        return Tenant(self.client, scope.org)


async def find_run(tenant: Tenant, run_id: str, session: Session | None = None) -> JsonObject:
    if run := await runs.first(tenant, {"_id": run_id}, session):
        return run
    raise MemorixError(Code.NOT_FOUND, f"There is no run {run_id[:100]!r}.")


def _check_renewable(run: JsonObject, scope: Scope, named: JsonObject, now: Instant) -> None:
    differs = "leaseUntil" in run and any(run.get(key) != value for key, value in named.items())
    if run["caller"] != scope.caller or "carried" in run or differs:
        message = f"There is already a run {run['_id']!r}: {run['kind']!r}, by {run['caller']!r}."
        raise MemorixError(Code.RUN_EXISTS, message, runId=run["_id"])
    if (state := state_of(run, now, now)) != "running":
        raise closed(run, state)


async def _take_pipeline(tenant: Tenant, run: JsonObject, now: Instant, session: Session) -> None:
    """Every opening and renewal writes the pipeline, so MongoDB lets one of those that race commit."""
    run_id, name, tick = run["_id"], run["pipelineId"], run.get("tick")
    last_id = (await runs.pipeline(tenant, name, session)).get("runId")
    if last_id != run_id:
        where = {"pipelineId": name, "tick": tick}
        if tick is not None and (other := await runs.first(tenant, where, session)):
            message = f"The run {other['_id']!r} has taken this tick of {name!r}."
            raise MemorixError(Code.RUN_EXISTS, message, runId=other["_id"])
        if last_id and state_of(await find_run(tenant, last_id, session), now, now) == "running":
            raise MemorixError(
                Code.RUN_EXISTS, f"{name!r} is running, as the run {last_id!r}.", runId=last_id
            )
    await runs.set_pipeline(tenant, name, {"runId": run_id, "renewedAt": now}, session)


async def _move_marks(tenant: Tenant, run: JsonObject, marks: str, session: Session) -> JsonObject:
    """Gives what the run has to keep, so that an undo can put them back."""
    if "pipelineId" not in run:
        raise MemorixError.at(
            Code.BAD_REQUEST, "/marks", "the run was opened with no pipelineId to keep them"
        )
    pipeline = await runs.pipeline(tenant, run["pipelineId"], session)
    if pipeline["runId"] != run["_id"]:  # by another worker's clock, its lease had lapsed
        raise closed(run, "failed")
    await runs.set_pipeline(tenant, run["pipelineId"], {"marks": marks}, session)
    return {
        "marksMoved": {"pipelineId": run["pipelineId"], "found": pipeline.get("marks", "{}"), "left": marks}
    }


def _as_text(value: Json, at: str) -> str:
    check_storable(value, Code.BAD_REQUEST, at=at)
    text = orjson.dumps(value)
    Limit.RUN_NOTE.check(len(text), at)
    return text.decode()


async def _shown(tenant: Tenant, stored: list[JsonObject]) -> list[Run]:
    """The tallies are read second, so those of a run that has ended are whole."""
    tallies, now = await runs.tallies(tenant, [run["_id"] for run in stored]), times.now()
    return [_run(run, tallies[run["_id"]], now) for run in stored]


def _run(run: JsonObject, tallies: list[JsonObject], now: Instant) -> Run:
    counts = sum((Counter(each["counts"]) for each in tallies), Counter[str]())
    failures = sorted(
        (one for each in tallies for one in each.get("failures", ())), key=lambda one: one["at"]
    )
    updated_at = max(each["updatedAt"] for each in (run, *tallies))
    shown = {
        "runId": run["_id"],
        "kind": run["kind"],
        "caller": run["caller"],
        "state": state_of(run, now, updated_at),
        "startedAt": timestamp(run["startedAt"]),
        "updatedAt": timestamp(updated_at),
        "counts": {status: counts[status] for status in STATUSES},
        "failures": [each["failure"] for each in failures[:MOST_FAILURES]],
        **{key: run[key] for key in _AS_STORED if key in run},
    }
    return cast(Run, shown | {"error": orjson.loads(run["error"])} if "error" in run else shown)
