"""The steps of an update by filter."""

from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.shapes import parse
from memorix_data.format.times import timestamp
from memorix_data.grammar.evaluation import Matcher, matcher
from memorix_data.grammar.predicates import Comparison, Term, all_of, invalid
from memorix_data.grammar.query import PRESENT, parse_query
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.planning.plan import Plan
from memorix_data.planning.planner import plan_query
from memorix_data.rules.checks import descriptor_of
from memorix_data.rules.mutations import writable_route
from memorix_data.rules.requests import UpdateRequest
from memorix_data.rules.updating import Edit, Update, UpdateOrDelete
from memorix_data.scope import Scope
from memorix_data.services.runs.carrier import RUN_STEP, Assignment, Step, Steps
from memorix_data.services.search import Executor
from memorix_data.services.search.warnings import explained

_CREATED_AT = Term(("_system", "createdAt"))


@dataclass(frozen=True, slots=True)
class Matches:
    route: ContentType
    count: int
    warnings: list[Issue]


@dataclass(frozen=True, slots=True)
class Updating:
    executor: Executor

    async def matches(self, scope: Scope, request: UpdateRequest) -> Matches:
        visible = await self.executor.visible(scope)
        plan, reading = _plan(visible, request), self.executor.reading(scope, visible, PRESENT)
        count = await reading.total(plan)
        if count > request.max_records:
            message = (
                f"{count:,} records match, and maxRecords is {request.max_records:,}. Nothing was changed."
            )
            raise MemorixError(Code.UPDATE_TOO_LARGE, message, matched=count)
        # Even with matches: negated, a misspelt path passes every record.
        warnings = await explained(reading.read.tenant, plan.mentions, ["/where"])
        return Matches(plan.sources[0].content_type, count, [*plan.warnings, *warnings])

    async def steps(self, assignment: Assignment) -> Steps:
        """In address order. Records created since the start are left out. `maxRecords` holds throughout."""
        scope, request = assignment.scope, parse(UpdateRequest, assignment.request)
        edit = Edit(scope.caller, request)
        existed = Comparison(_CREATED_AT, "lte", timestamp(assignment.started_at))
        visited, last = assignment.position or (0, None)
        while True:
            visible = await self.executor.visible(scope)
            source = _plan(visible, request).sources[0].filtered(existed)
            reading = self.executor.reading(scope, visible, PRESENT)
            # A read has a time limit, so each gives one batch.
            async with aclosing(reading.candidates([source], last and Address(*last))) as batches:
                addresses: list[Address] = await anext((list(batch) async for batch in batches if batch), [])
            if not addresses:
                return
            allowed = addresses[: request.max_records - visited]
            for start in range(0, len(allowed), RUN_STEP):
                some, joins = (
                    allowed[start : start + RUN_STEP],
                    self.executor.reading(scope, visible, PRESENT).joins,
                )
                joined = await joins.decided(source.residual, (each.record_id for each in some))
                visited, last = visited + len(some), list(some[-1])
                matches = matcher(all_of([source.where, joined]))
                yield Step(partial(_commands, some, edit, matches), [visited, last])
            if len(allowed) < len(addresses):
                raise MemorixError(Code.UPDATE_TOO_LARGE, "More records have come to match than maxRecords.")


def _plan(visible: Visible, request: UpdateRequest) -> Plan:
    plan = plan_query(visible, parse_query({"find": request.find, "where": request.where}))
    if len(plan.sources) != 1 or plan.sources[0].projection:
        raise invalid(
            "/find", "an update sets paths of one content type, so name one in the abstract's place"
        )
    descriptor_of(plan.sources[0].content_type)
    return plan


def _commands(addresses: list[Address], edit: Edit, matches: Matcher, visible: Visible) -> list[Update]:
    route, kind = writable_route(visible, *addresses[0][:2]), UpdateOrDelete if edit.may_delete else Update
    return [kind(route, address, edit, matches) for address in addresses]
