"""Running mappings over many records: land, sweep and complete."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence

import orjson

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Address, checked_key
from memorix_data.format.limits import Limit
from memorix_data.format.paths import field_at
from memorix_data.format.times import parse_instant
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.rules.checks import Author
from memorix_data.rules.commands import Command, Outcome, Slot
from memorix_data.rules.landing import MAPPING_ID, OBSERVED_AT, Complete, Lander, Sweep, is_stale, mapping_for
from memorix_data.rules.mutations import address_in
from memorix_data.rules.requests import CompleteRequest, LandRequest, SweepRequest
from memorix_data.rules.visibility import shown
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.batches import STEP, Report, plan_each
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.group_commit import Mode
from memorix_data.services.writer import Writer
from memorix_data.storage import records
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant


class Landing:
    def __init__(self, client: Client, catalogs: Catalogs, writer: Writer) -> None:
        self._client = client
        self._catalogs = catalogs
        self._writer = writer

    async def land(self, scope: Scope, request: LandRequest) -> replies.Results | replies.Previewed:
        scope.require(Grant.WRITE)
        Limit.LAND.check(len(request.payloads), "/payloads")
        mapping, _ = mapping_for(await self._catalogs.visible(scope), request.mapping_id, "source")
        mode, report = Mode.DRY if request.dry_run else Mode.EACH, Report("payloads")
        previews: list[JsonObject] = []
        room = Limit.PAGE.most
        for payloads in _steps(request.payloads):
            plan = plan_each(payloads, lambda visible: Lander(visible, scope.caller, request).plan)
            results = await self._writer.submit(scope, plan, mode, admitted=report.begun)
            report.add(results)
            for each in results:
                if room >= 0 and isinstance(each, Outcome) and each.row:
                    record = shown(each.row, scope.caller)
                    if (room := room - len(orjson.dumps(record))) >= 0:
                        previews.append(record)
        if not request.dry_run:
            return report.to_json()
        coverage = await asyncio.to_thread(mapping.compiled.coverage, request.payloads)
        reply: replies.Previewed = {
            **report.to_json(),
            "dryRun": True,
            "records": previews,
            "coverage": coverage,
        }
        return {**reply, "truncated": True} if room < 0 else reply

    async def sweep(self, scope: Scope, request: SweepRequest) -> replies.Results:
        """Delete the rows that a mapping landed and that are not in `keep`."""
        scope.require(Grant.WRITE)
        _, content_type = mapping_for(await self._catalogs.visible(scope), request.mapping_id, "source")
        keep, observed_at = set(request.keep), parse_instant(request.observed_at)
        lost: list[Address] = []
        count = 0
        paths = [".".join(path) for path in (MAPPING_ID, OBSERVED_AT)]
        async for rows in records.walk(Tenant(self._client, scope.org), content_type, paths):
            found = [
                (address, row)
                for address, row in rows
                if address.record_id not in keep and field_at(row, MAPPING_ID) == request.mapping_id
            ]
            count += sum(not is_stale(observed_at, Slot(row)) for _, row in found)
            if count <= request.max_deletes:
                lost += [address for address, _ in found]
        if count > request.max_deletes:
            message = f"The sweep would delete {count:,} records, and maxDeletes is {request.max_deletes:,}."
            raise MemorixError(Code.SWEEP_TOO_LARGE, message, wouldDelete=count)

        def planner(visible: Visible) -> Callable[[Address], Command]:
            mapping, route = mapping_for(visible, request.mapping_id, "source")
            author = Author(scope.caller, request.options, "land")
            return lambda address: Sweep(
                route, address, author, observed_at=observed_at, mapping_id=mapping.id
            )

        mode, report = Mode.DRY if request.dry_run else Mode.EACH, Report("")
        for addresses in _steps(lost):
            report.add(
                await self._writer.submit(scope, plan_each(addresses, planner), mode, admitted=report.begun)
            )
        return {**report.to_json(), "dryRun": True} if request.dry_run else report.to_json()

    async def complete(self, scope: Scope, request: CompleteRequest) -> replies.Results:
        """Fill missing paths in every variant of the records named, or of all."""
        scope.require(Grant.WRITE)
        Limit.LAND.check(len(request.record_ids or ()), "/recordIds")
        for index, record_id in enumerate(request.record_ids or ()):
            checked_key(record_id, Limit.RECORD_ID, f"/recordIds/{index}")
        _, content_type = mapping_for(await self._catalogs.visible(scope), request.mapping_id, "completion")

        def planner(visible: Visible) -> Callable[[Address], Command]:
            mapping, route = mapping_for(visible, request.mapping_id, "completion")
            author = Author(scope.caller, request.options, "patch")
            return lambda address: Complete(route, address, author, mapping)

        report = Report("")
        async for addresses in self._addresses(
            Tenant(self._client, scope.org), content_type, request.record_ids
        ):
            report.add(await self._writer.submit(scope, plan_each(addresses, planner), admitted=report.begun))
        return report.to_json()

    async def _addresses(
        self, tenant: Tenant, content_type: ContentType, record_ids: list[str] | None
    ) -> AsyncIterator[list[Address]]:
        if record_ids is None:
            async for rows in records.walk(tenant, content_type, []):
                yield [address for address, _ in rows]
            return
        # An id with no row keeps its default address, so that it is reported as not found.
        wanted = {record_id: [address_in(content_type, record_id)] for record_id in record_ids}
        for step in _steps(list(wanted)):
            stored: dict[str, list[Address]] = {}
            for address, _ in await records.live_rows(tenant, content_type, step, []):
                stored.setdefault(address.record_id, []).append(address)
            yield [address for record_id in step for address in stored.get(record_id, wanted[record_id])]


def _steps(items: Sequence[Json]) -> list[Sequence[Json]]:
    return [items[start : start + STEP] for start in range(0, len(items), STEP)]
