"""Starting an update or an undo, or trying one without changing anything."""

from dataclasses import dataclass

import orjson

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.values import MISSING, JsonObject, same
from memorix_data.rules.deleting import is_reversible
from memorix_data.rules.requests import RunRequest, UpdateRequest
from memorix_data.rules.runs import check_caller, new_run, state_of
from memorix_data.rules.updating import Edit
from memorix_data.scope import Grant, Scope
from memorix_data.services.runs.carrier import Assignment, Steps
from memorix_data.services.runs.previews import preview
from memorix_data.services.runs.replies import Preview, Started
from memorix_data.services.runs.service import find_run
from memorix_data.services.runs.undoing import Undoing
from memorix_data.services.runs.updating import Updating
from memorix_data.services.writer import Writer
from memorix_data.storage import clock, runs
from memorix_data.storage.driver import Client, Session
from memorix_data.storage.layout import Tenant
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.transactions import transact_patiently

_MIGRATION_STAYS = Issue(
    "", "MIGRATION_STAYS", "an undo leaves a pack's migrations applied: to reverse one, write another"
)


@dataclass(frozen=True, slots=True)
class Bulk:
    client: Client
    writer: Writer
    updating: Updating
    undoing: Undoing

    async def update(self, scope: Scope, request: UpdateRequest) -> Started | Preview:
        """Start a run over the records that match. If they are too many, nothing changes."""
        scope.require(Grant.WRITE)
        scope.require(Grant.READ)
        tenant, edit = Tenant(self.client, scope.org), Edit(scope.caller, request)
        matches = await self.updating.matches(scope, request)
        warnings = [each.to_json() for each in matches.warnings]
        now = await fences.pin(tenant, None)  # so whatever is created from here on is dated later
        sent = request.model_dump(by_alias=True) | {"find": f"{matches.route.object_type}/{matches.route.id}"}
        trial = self.updating.steps(Assignment("", scope, sent | {"dryRun": True}, now))
        if request.dry_run:
            return {**await preview(self.writer, scope, trial), "warnings": warnings}
        if edit.may_delete and not (request.allow_erase or is_reversible(matches.route)):
            await self._check_reversible(scope, trial)
        run = new_run(scope, "update", now, run_id=request.run_id, request=sent)
        await runs.provide(tenant)
        await runs.insert(tenant, run | {"matched": matches.count})
        await runs.announce(tenant)
        return {"runId": run["_id"], "warnings": warnings}

    async def undo(self, scope: Scope, run_id: str, request: RunRequest) -> Started | Preview:
        """Close a run, and start one that puts back what it changed."""
        scope.require(Grant.WRITE)
        scope.require(Grant.READ)
        tenant = Tenant(self.client, scope.org)
        check_caller(target := await find_run(tenant, run_id), scope)
        warnings = [_MIGRATION_STAYS.to_json()] if target["kind"] == "migration" else []
        now, options = await clock.now(self.client), request.model_dump(by_alias=True)
        trial = Assignment("", scope, {"undoes": run_id, "options": options | {"dryRun": True}}, now)
        if request.dry_run:
            return {**await preview(self.writer, scope, self.undoing.steps(trial)), "warnings": warnings}
        if not request.allow_erase:
            await self._check_reversible(scope, self.undoing.erasing(trial))
        run = new_run(
            scope, "undo", now, run_id=request.run_id, request={"undoes": run_id, "options": options}
        )

        async def work(session: Session) -> None:
            undone = await find_run(tenant, run_id, session)
            state = state_of(undone, now, 0)  # one that was never opened counts as done
            closing = runs.ending("cancelled" if state == "running" else state, now, undoneBy=run["_id"])
            await runs.change(tenant, run_id, closing, session)
            moved = await _put_marks_back(tenant, undone, session)
            await runs.insert(tenant, run | {"undoes": run_id} | moved, session)

        await transact_patiently(self.client, work)
        await fences.pin(tenant, None)
        await runs.announce(tenant)
        return {"runId": run["_id"], "warnings": warnings}

    async def _check_reversible(self, scope: Scope, steps: Steps) -> None:
        if count := (await preview(self.writer, scope, steps))["irreversible"]:
            message = f"{count:,} of the deletes could not be undone: their policy keeps no body."
            raise MemorixError(Code.IRREVERSIBLE, message, irreversible=count)


async def _put_marks_back(tenant: Tenant, undone: JsonObject, session: Session) -> JsonObject:
    """Each mark that is still as the run left it. Gives what the undo has to keep, to be undone in turn."""
    if not (moved := undone.get("marksMoved")):
        return {}
    before = (await runs.pipeline(tenant, moved["pipelineId"], session))["marks"]
    found, left, marks = map(orjson.loads, (moved["found"], moved["left"], before))
    for key in found | left:
        if same(marks.get(key, MISSING), left.get(key, MISSING)):
            marks[key] = found.get(key, MISSING)
    after = orjson.dumps({key: mark for key, mark in marks.items() if mark is not MISSING}).decode()
    await runs.set_pipeline(tenant, moved["pipelineId"], {"marks": after}, session)
    return {"marksMoved": {"pipelineId": moved["pipelineId"], "found": before, "left": after}}
