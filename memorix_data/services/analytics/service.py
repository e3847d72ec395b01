"""Computing a rollup, and writing its values to the records that it targets."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from memorix_data.errors import Code, Issue, IssueJson, MemorixError
from memorix_data.format.paths import path_text
from memorix_data.format.shapes import PageSize, Shape, parse
from memorix_data.format.times import Instant, timestamp
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import invalid
from memorix_data.grammar.query import DEFAULT_LIMIT, time_warnings
from memorix_data.grammar.shapes import MOST_ROWS, Moment, Time
from memorix_data.metadata.analytics.parsing import parse_rollup
from memorix_data.metadata.analytics.parts import (
    SCOPE_MARK,
    Delta,
    Leaders,
    Rollup,
    Transitions,
    Trend,
    as_text,
)
from memorix_data.metadata.review import nearest
from memorix_data.metadata.visible import Visible
from memorix_data.planning.order import value_key
from memorix_data.rules.commands import Command
from memorix_data.rules.mutations import plan_patch
from memorix_data.rules.requests import InRun, PatchRequest
from memorix_data.scope import Grant, Scope
from memorix_data.services.analytics.counting import counted
from memorix_data.services.analytics.history import add_series, transitions
from memorix_data.services.analytics.inquiry import Inquiry
from memorix_data.services.analytics.leaders import leaders
from memorix_data.services.batches import Report, plan_each, steps
from memorix_data.services.replies import Results
from memorix_data.services.search import Executor
from memorix_data.services.search.pages import PAGE_BYTES, size_of
from memorix_data.services.writer import Writer
from memorix_data.storage.layout import Tenant
from memorix_data.storage.writing import fences


def _microseconds(value: Json) -> Json:
    """A query string holds a number as text."""
    return int(value) if isinstance(value, str) and re.fullmatch("-?[0-9]{1,20}", value) else value


_Time = Annotated[Time, BeforeValidator(_microseconds)]


class AnalyticsRequest(Shape):
    at_valid_time: _Time | None = None
    at_tx_time: _Time | None = Field(None, description="Now by default.")
    scope: str | None = Field(None, description="Only the item of this scope.")


class AnalyticsRun(AnalyticsRequest, InRun):
    pass


class AnalyticsPage(AnalyticsRequest):
    limit: PageSize | None = Field(None, description=f"{DEFAULT_LIMIT} scopes by default.")
    cursor: str | None = None


class ScopeValues(TypedDict):
    scope: Any
    values: dict[str, Any]


class Computed(TypedDict):
    """`at` is the moment asked. The warnings point into the declaration."""

    id: str
    at: str
    atTxTime: str
    items: list[ScopeValues]
    nextCursor: str | None
    warnings: list[IssueJson]


@dataclass(frozen=True, slots=True)
class Analytics:
    executor: Executor
    writer: Writer

    async def compute(self, scope: Scope, name: str, request: AnalyticsPage) -> Computed:
        """A page of scopes. All the pages read the snapshot that the first one pinned."""
        visible = await self.executor.visible(scope)
        rollup = _rollup(visible, name)
        asked = [visible.rollup(name).declaration, request.at_valid_time, request.at_tx_time, request.scope]
        binding = self.executor.binding(scope, None, "analytics", asked)
        pinned, after = (
            self.executor.cursors.open(request.cursor, binding) if request.cursor else (None, None)
        )
        inquiry = await self._inquiry(scope, visible, rollup, request, pinned)
        pinned = inquiry.moment.at_tx_time or 0
        with _running(name):
            scopes = await _scopes(inquiry, request.scope)
            if after is not None:
                scopes = [each for each in scopes if value_key(after) < value_key(each)]
            items = _fitting(await _items(inquiry, scopes[: request.limit or DEFAULT_LIMIT]))
        resume_at = [pinned, items[-1]["scope"]] if len(items) < len(scopes) else None
        return {
            "id": name,
            "at": timestamp(inquiry.now),
            "atTxTime": timestamp(pinned),
            "items": items,
            "nextCursor": self.executor.sealed(resume_at, binding),
            "warnings": [each.to_json() for each in await _warnings(inquiry, request)],
        }

    async def run(self, scope: Scope, name: str, request: AnalyticsRun) -> Results:
        """Patch each scope's values into its target. Nothing is written until all are computed."""
        scope.require(Grant.WRITE)
        visible = await self.executor.visible(scope)
        rollup = _rollup(visible, name)
        inquiry = await self._inquiry(scope, visible, rollup, request, None)
        items: list[ScopeValues] = []
        with _running(name):
            if rollup.target is None:
                raise invalid("/target", "this key is required to write the values")
            scopes = await _scopes(inquiry, request.scope)
            for start in range(0, len(scopes), MOST_ROWS):
                items += await _items(inquiry, scopes[start : start + MOST_ROWS])
        report = Report("items")
        report.warnings += await _warnings(inquiry, request)
        named = Counter(map(as_text, scopes))
        for some in steps(items):
            plan = plan_each(some, lambda visible: partial(_patch, visible, scope, rollup, named))
            report.add(await self.writer.submit(scope, plan, admitted=report.begun, run_id=request.run_id))
        for result, item in zip(report.results, items, strict=False):
            result["scope"] = item["scope"]
        return report.to_json()

    async def _inquiry(
        self,
        scope: Scope,
        visible: Visible,
        rollup: Rollup,
        request: AnalyticsRequest,
        pinned: Instant | None,
    ) -> Inquiry:
        valid, mark = request.at_valid_time, None
        if pinned is None:
            if request.at_tx_time is None:
                mark = await fences.commit_mark(Tenant(self.executor.client, scope.org))
            pinned = await self.executor.pin(scope, request.at_tx_time)
        moment = Moment.model_validate({"atValidTime": valid, "atTxTime": pinned})
        return Inquiry(
            self.executor, scope, visible, rollup, moment, pinned if valid is None else valid, mark
        )


@contextmanager
def _running(name: str) -> Iterator[None]:
    """The caller sent no query, so a fault in one is the declaration's."""
    try:
        yield
    except MemorixError as error:
        if error.code is not Code.QUERY_INVALID:
            raise
        issues = (replace(each, code=Code.NOT_RUNNABLE.name) for each in error.issues)
        message = f"The analytics {name!r} cannot run. {error.message}"
        raise MemorixError(Code.NOT_RUNNABLE, message, issues) from None


def _rollup(visible: Visible, name: str) -> Rollup:
    declared = visible.rollup(name)
    with _running(name):
        if declared.dormant:
            raise invalid("", "A release that ran no analytics installed its pack: ensure the pack again.")
        return parse_rollup(declared.declaration)


async def _scopes(inquiry: Inquiry, wanted: str | None) -> list[Json]:
    name = inquiry.rollup.scope
    if name is None:
        if wanted is not None:
            raise MemorixError.at(Code.BAD_REQUEST, "/scope", "this rollup has no scope")
        return [None]
    scopes = await inquiry.every_scope(name)
    picked = [each for each in scopes if wanted in (None, as_text(each))]
    if wanted is not None and not picked:
        hint = nearest(wanted, map(as_text, scopes))
        inquiry.warn("/scope", "SCOPE_UNKNOWN", f"no record has the scope {wanted[:100]!r}{hint}")
    return picked


async def _items(inquiry: Inquiry, scopes: Sequence[Json]) -> list[ScopeValues]:
    if not scopes:
        return []
    inquiry.scopes, parts = scopes, inquiry.rollup.parts
    found = await counted(inquiry, parts, inquiry.now)
    for part in parts:
        if isinstance(part, Leaders | Transitions):
            lists = await (
                leaders(inquiry, part) if isinstance(part, Leaders) else transitions(inquiry, part)
            )
            for values, listed in zip(found, lists, strict=True):
                values[part.key] = listed
    await add_series(inquiry, [each for each in parts if isinstance(each, Delta | Trend)], found)
    return [{"scope": scope, "values": values} for scope, values in zip(scopes, found, strict=True)]


def _fitting(items: list[ScopeValues]) -> list[ScopeValues]:
    """The first is kept whatever its size, so that paging advances."""
    while len(items) > 1 and size_of(items) > PAGE_BYTES:
        items = items[: len(items) // 2]
    return items


async def _warnings(inquiry: Inquiry, request: AnalyticsRequest) -> list[Issue]:
    asked: JsonObject = {"atValidTime": request.at_valid_time, "atTxTime": request.at_tx_time}
    return [*time_warnings(asked), *await inquiry.warnings()]


def _patch(visible: Visible, scope: Scope, rollup: Rollup, named: Counter[str], item: ScopeValues) -> Command:
    """`named` counts the scopes by their text. Of two with one target, the later would hide the earlier."""
    target, text = rollup.target, as_text(item["scope"])
    assert target is not None
    if named[text] > 1:
        message = f"The scope {text[:100]!r} is text in some records and not in others, which makes two items"
        raise MemorixError(Code.NOT_RUNNABLE, f"{message} for one target; store it as one type.")
    request = {
        "objectType": target.object_type,
        "contentType": visible.route(target.object_type, target.content_type).id,
        "recordId": target.record_id.replace(SCOPE_MARK, text),
        "set": {path_text(("analytics", rollup.id)): item["values"]},
    }
    return plan_patch(visible, scope, parse(PatchRequest, request))
