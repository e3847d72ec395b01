"""Removing what must not, or need not, be kept: a subject, and old history."""

from collections import Counter
from contextlib import aclosing
from functools import partial

from pydantic import Field

from memorix_data.errors import MemorixError
from memorix_data.format import times
from memorix_data.format.address import Subject, checked_key, is_type_id
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import SentTime, Shape, Text
from memorix_data.metadata.catalog import Catalog, ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.rules.checks import Author
from memorix_data.rules.commands import Command, RowCommand
from memorix_data.rules.erasure import Remnant, is_own, plan_erasure
from memorix_data.rules.mutations import NO_OPTIONS
from memorix_data.rules.requests import InRun
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.writer import Writer
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.routes import pruned_before
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.erasure import forget_in_runs, forget_rows, remnants_of
from memorix_data.storage.writing.pruning import Prune

_PURGES_AT_ONCE = 100


class EraseRequest(InRun):
    object_type: str
    record_id: Text
    dry_run: bool = False


class PruneRequest(Shape):
    object_type: str
    content_type: str | None = Field(None, description="By default, all of the object type's.")
    before: SentTime = Field(description="A time in the future counts as now.")
    dry_run: bool = False


class Retention:
    def __init__(self, client: Client, catalogs: Catalogs, writer: Writer) -> None:
        self._client = client
        self._catalogs = catalogs
        self._writer = writer

    async def erase(self, scope: Scope, request: EraseRequest) -> replies.Erased:
        """Purge all that the org held of a subject when this began. Repeating it finishes one cut short."""
        scope.require(Grant.PURGE)
        tenant, catalog = Tenant(self._client, scope.org), (await self._catalogs.visible(scope)).catalog
        subject = Subject(request.object_type, checked_key(request.record_id, Limit.RECORD_ID, "/recordId"))
        counts = Counter(rows=0, rowsAbout=0, keptBodies=0)
        if catalog.token and is_type_id(subject.object_type):
            async with aclosing(remnants_of(tenant, subject)) as steps:
                async for remnants in steps:
                    counts.update(_kind(subject, remnant) for remnant in remnants)
        if not counts.total():
            _routes(catalog, subject.object_type, None)  # a misspelt type must not pass for an erasure
        elif not request.dry_run:
            searched, token = None, catalog.token
            while token not in (searched, ""):  # a pack change can move ledger entries behind the search
                await self._purge(scope, tenant, subject, request.run_id)
                searched, token = token, await fences.current_token(tenant)
        if not request.dry_run:
            await forget_in_runs(tenant, subject)
        return {
            "objectType": subject.object_type,
            "recordId": subject.record_id,
            "dryRun": request.dry_run,
            "counts": dict(counts),
        }

    async def _purge(self, scope: Scope, tenant: Tenant, subject: Subject, run_id: str | None) -> None:
        author = Author(scope.caller, NO_OPTIONS, "content")
        commands: list[Command] = []

        def plan(remnants: list[Remnant], visible: Visible) -> list[Command]:
            commands[:] = plan_erasure(visible.catalog, subject, author, remnants)
            return commands

        async with aclosing(remnants_of(tenant, subject)) as steps:
            async for remnants in steps:
                for start in range(0, len(remnants), _PURGES_AT_ONCE):
                    step = partial(plan, remnants[start : start + _PURGES_AT_ONCE])
                    results = await self._writer.submit(scope, step, admitted=True, run_id=run_id)
                    purged = []
                    for command, result in zip(commands, results, strict=True):
                        if isinstance(result, MemorixError):
                            raise result
                        if isinstance(command, RowCommand) and result.status == "deleted":
                            purged.append(command.address)
                    await forget_rows(tenant, purged)  # those about the subject have ids of their own

    async def prune(self, scope: Scope, request: PruneRequest) -> replies.Pruned:
        """Drop old history. Every query at or after `before`, on either time axis, keeps its answer."""
        scope.require(Grant.PURGE)
        tenant, catalog = Tenant(self._client, scope.org), (await self._catalogs.visible(scope)).catalog
        routes = _routes(catalog, request.object_type, request.content_type)
        before = min(times.parse_instant(request.before) or 0, times.now())
        prune = Prune(tenant, before, request.dry_run)
        await prune.announce(routes)
        # Links belong to the subject, so their past stays while any content type can still be asked for it.
        pruned = await pruned_before(tenant)
        links = all(
            each in routes or pruned.get((each.object_type, each.id), before - 1) >= before
            for each in _routes(catalog, request.object_type, None)
        )
        counts: replies.PrunedCounts = {
            "revisions": sum([await prune.revisions(route) for route in routes]),
            "edges": await prune.edges(routes, links=links),
        }
        return {
            "objectType": request.object_type,
            "contentTypes": [route.id for route in routes],
            "before": times.timestamp(before),
            "dryRun": request.dry_run,
            "counts": counts,
        }


def _kind(subject: Subject, remnant: Remnant) -> str:
    return "keptBodies" if remnant.body else "rows" if is_own(subject, remnant.address) else "rowsAbout"


def _routes(catalog: Catalog, object_type: str, content_type: str | None) -> list[ContentType]:
    """Those named, dropped ones included, whichever agents declare them."""
    named = [
        route
        for route in (*catalog.content_types(), *catalog.dropped.values())
        if route.object_type == object_type and content_type in (None, route.id)
    ]
    return named or [Visible(catalog).route(object_type, content_type)]  # which says what is unknown
