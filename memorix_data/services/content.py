"""Writing, patching, deleting and restoring records."""

from functools import partial
from typing import cast

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.format.values import Json
from memorix_data.rules.abstracts import plan_write_through
from memorix_data.rules.commands import Outcome
from memorix_data.rules.mutations import plan_delete, plan_item, plan_patch, plan_restore, plan_write
from memorix_data.rules.requests import (
    AbstractPatchRequest,
    BatchRequest,
    DeleteRequest,
    PatchRequest,
    RestoreRequest,
)
from memorix_data.rules.visibility import shown
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.batches import Report, plan_each
from memorix_data.services.group_commit import Mode
from memorix_data.services.writer import Writer


class Content:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    async def write(self, scope: Scope, envelope: Json) -> replies.Written | replies.Deleted:
        scope.require(Grant.WRITE)
        return _reply(
            scope, await self._writer.run(scope, lambda visible: plan_write(visible, scope, envelope))
        )

    async def patch(self, scope: Scope, request: PatchRequest) -> replies.Written | replies.Deleted:
        scope.require(Grant.WRITE)
        return _reply(
            scope, await self._writer.run(scope, lambda visible: plan_patch(visible, scope, request))
        )

    async def delete(self, scope: Scope, request: DeleteRequest) -> replies.Deleted:
        scope.require(Grant.WRITE)
        return _deleted(await self._writer.run(scope, lambda visible: plan_delete(visible, scope, request)))

    async def restore(self, scope: Scope, request: RestoreRequest) -> replies.Written | replies.Deleted:
        scope.require(Grant.WRITE)
        return _reply(
            scope, await self._writer.run(scope, lambda visible: plan_restore(visible, scope, request))
        )

    async def batch(self, scope: Scope, request: BatchRequest) -> replies.Results:
        scope.require(Grant.WRITE)
        Limit.BATCH.check(len(request.items), "/items")
        plan = plan_each(request.items, lambda visible: partial(plan_item, visible, scope))
        mode = Mode.ATOMIC if request.atomic else Mode.EACH
        results = await self._writer.submit(scope, plan, mode, run_id=request.run_id)
        if request.atomic:
            failures = ((n, each) for n, each in enumerate(results) if isinstance(each, MemorixError))
            # An issue takes its item's own code, which says more than a rule of the envelope does.
            issues = [
                Issue(issue.path, error.code.name, issue.message)
                for n, error in failures
                for issue in error.under(f"/items/{n}").issues[:10]
            ]
            if issues:
                raise MemorixError.of(Code.BATCH_ABORTED, issues)
        return Report("items").add(results).to_json()

    async def write_through(
        self, scope: Scope, abstract_id: str, request: AbstractPatchRequest
    ) -> replies.WrittenThrough:
        """Set an abstract's properties in the records behind them, all or none."""
        scope.require(Grant.WRITE)
        plan = partial(plan_write_through, caller=scope.caller, name=abstract_id, request=request)
        results = await self._writer.submit(scope, plan, Mode.ATOMIC)
        for result in results:
            if isinstance(result, MemorixError):
                raise result
        report = Report("set").add(results)
        counts = report.counts
        return {
            "status": "deleted" if counts["deleted"] else "updated" if counts["updated"] else "unchanged",
            "objectType": request.object_type,
            "recordId": request.record_id,
            **report.to_json(),
        }


def _reply(scope: Scope, outcome: Outcome) -> replies.Written | replies.Deleted:
    if outcome.row is None:
        return _deleted(outcome)
    warnings = [warning.to_json() for warning in outcome.warnings]
    return {"status": outcome.status, "record": shown(outcome.row, scope.caller), "warnings": warnings}


def _deleted(outcome: Outcome) -> replies.Deleted:
    warnings = [warning.to_json() for warning in outcome.warnings]
    return cast(replies.Deleted, {"status": outcome.status, **outcome.summary, "warnings": warnings})
