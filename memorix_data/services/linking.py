"""Writing relationships."""

from collections.abc import Callable

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.limits import Limit
from memorix_data.format.times import parse_instant
from memorix_data.metadata.visible import Visible
from memorix_data.rules.commands import Command
from memorix_data.rules.linking import Rediscover, plan_link
from memorix_data.rules.requests import DiscoverRequest, LinksRequest
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.batches import Report, plan_each
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.writer import Writer
from memorix_data.storage import records
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant


class Linking:
    def __init__(self, client: Client, catalogs: Catalogs, writer: Writer) -> None:
        self._client = client
        self._catalogs = catalogs
        self._writer = writer

    async def link(self, scope: Scope, request: LinksRequest) -> replies.Results:
        scope.require(Grant.WRITE)
        Limit.BATCH.check(len(request.items), "/items")
        observed_at = parse_instant(request.observed_at)
        plan = plan_each(request.items, lambda visible: lambda item: plan_link(visible, item, observed_at))
        return Report("items").add(await self._writer.submit(scope, plan, run_id=request.run_id)).to_json()

    async def discover(self, scope: Scope, request: DiscoverRequest) -> replies.Discovered:
        """Give the records that are older than a definition's rules their edges. Safe to repeat."""
        scope.require(Grant.WRITE)
        visible = await self._catalogs.visible(scope)
        relationship = visible.relationship(request.relationship_definition_id)
        definition = relationship.id
        holders = dict.fromkeys(route for route, _ in visible.catalog.rules_of([definition]))
        if relationship.faults and not holders:
            message = f"No rule of {definition!r} can run. {'; '.join(relationship.faults)}."
            raise MemorixError(Code.NOT_RUNNABLE, message)
        scanned = edges = 0
        failures = Report("")
        for content_type in filter(visible.sees, holders):
            async for rows in records.walk(Tenant(self._client, scope.org), content_type, []):
                plan = plan_each([address for address, _ in rows], _rediscovery)
                for result in await self._writer.submit(
                    scope, plan, admitted=scanned > 0, run_id=request.run_id
                ):
                    scanned += 1
                    if isinstance(result, MemorixError):
                        failures.add([result])
                    else:
                        edges += result.summary["edges"].count(definition)
        return {
            "relationshipDefinitionId": definition,
            "scanned": scanned,
            "edges": edges,
            "failed": failures.results,
        }


def _rediscovery(visible: Visible) -> Callable[[Address], Command]:
    return lambda address: Rediscover(visible.route(address.object_type, address.content_type), address)
