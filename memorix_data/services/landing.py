"""Running mappings over many records: land, sweep and complete."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from itertools import chain

import orjson

from memorix_data.errors import Code, MemorixError
from memorix_data.format import times
from memorix_data.format.address import Address, checked_key
from memorix_data.format.limits import Limit
from memorix_data.format.paths import field_at
from memorix_data.format.times import Instant, parse_instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType, DeclaredMapping
from memorix_data.metadata.visible import Visible
from memorix_data.rules.checks import Author
from memorix_data.rules.commands import Command, Outcome, Result, Slot
from memorix_data.rules.deleting import is_reversible
from memorix_data.rules.landing import Complete, mapping_for
from memorix_data.rules.mutations import address_in
from memorix_data.rules.observation import (
    OBSERVED_AT,
    WRITTEN_AT,
    is_latest,
    last_swept,
    warn_if_foretold,
)
from memorix_data.rules.requests import CompleteRequest, LandRequest, SweepRequest
from memorix_data.rules.sweep_times import NoteSweep
from memorix_data.rules.sweeping import MAPPING_ID, Sweep, is_spared, orphan_warnings, speaks_for
from memorix_data.rules.uniqueness import Foreseen
from memorix_data.rules.visibility import shown
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.batches import STEP, Report, plan_each, steps
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.group_commit import Mode
from memorix_data.services.payloads import Payloads
from memorix_data.services.writer import Writer
from memorix_data.storage import records, routes
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.writing import fences


class Landing:
    def __init__(self, client: Client, catalogs: Catalogs, writer: Writer) -> None:
        self._client = client
        self._catalogs = catalogs
        self._writer = writer

    async def land(self, scope: Scope, request: LandRequest) -> replies.Results | replies.Previewed:
        scope.require(Grant.WRITE)
        Limit.LAND.check(len(request.payloads), "/payloads")
        visible = await self._catalogs.visible(scope)
        mapping, _ = mapping_for(visible, request.mapping_id, "source")
        mode, report = Mode.DRY if request.dry_run else Mode.EACH, Report("payloads")
        report.warnings += warn_if_foretold(parse_instant(request.observed_at), times.now(), "/observedAt")
        payloads = Payloads(visible, scope.caller, request)
        repeats = await payloads.survey(Tenant(self._client, scope.org))
        results: dict[int, Result] = {}
        previews: dict[int, JsonObject] = {}
        room, turn = Limit.PAGE.most, repeats.first_turn
        foreseen = Foreseen() if request.dry_run else None
        submit = partial(self._writer.submit, run_id=request.run_id, foreseen=foreseen)
        while turn:
            for step in _dry_steps(turn) if request.dry_run else steps(sorted(chain.from_iterable(turn))):
                landed = await submit(scope, payloads.plan(step), mode, admitted=bool(results))
                for index, each in zip(step, landed, strict=True):
                    results[index] = each
                    if isinstance(each, Outcome) and each.row:
                        record, each.row = shown(each.row, scope.caller), None
                        if room >= 0 and (room := room - len(orjson.dumps(record))) >= 0:
                            previews[index] = record
            settled, turn = repeats.settle(results)
            results |= settled
        report.add([results[index] for index in range(len(results))])
        if not request.dry_run:
            return report.to_json()
        coverage = await asyncio.to_thread(mapping.compiled.coverage, request.payloads)
        reply: replies.Previewed = {
            **report.to_json(),
            "dryRun": True,
            "records": [previews[index] for index in sorted(previews)],
            "coverage": coverage,
        }
        return {**reply, "truncated": True} if room < 0 else reply

    async def sweep(self, scope: Scope, request: SweepRequest) -> replies.Results:
        """Delete the rows that a mapping landed and that are not in `keep`."""
        scope.require(Grant.WRITE)
        tenant, current = Tenant(self._client, scope.org), await self._catalogs.visible(scope)
        swept, content_type = mapping_for(current, request.mapping_id, "source")
        dated, now = parse_instant(request.observed_at), times.now()
        swept_at = last_swept(await routes.sweep_times(tenant, content_type), swept)
        lost, landers = await _find_lost(tenant, content_type, swept, request, swept_at)
        leaves_time = not request.dry_run and speaks_for(content_type, scope.caller)
        if leaves_time and dated is not None and is_latest(dated, swept_at, now):
            await self._writer.run(scope, lambda _: NoteSweep(content_type, swept.id, dated), request.run_id)
            # A flush only reads the time, so it would not conflict. If it wrote there, all landings would.
            await fences.pin(tenant, None)
            # Until now, an older landing could still create rows behind the first search.
            lost, landers = await _find_lost(tenant, content_type, swept, request, swept_at)

        def planner(visible: Visible) -> Callable[[Address], Command]:
            mapping, route = mapping_for(visible, request.mapping_id, "source")
            author = Author(scope.caller, request.options, "land")
            return lambda address: Sweep(route, address, author, dated=dated, mapping=mapping)

        mode, report = Mode.DRY if request.dry_run else Mode.EACH, Report("")
        report.warnings += warn_if_foretold(dated, now, "/observedAt")
        report.warnings += orphan_warnings(current.catalog, swept, landers)
        for addresses in steps(lost):
            report.add(
                await self._writer.submit(
                    scope, plan_each(addresses, planner), mode, admitted=report.begun, run_id=request.run_id
                )
            )
        if not request.dry_run:
            return report.to_json()
        irreversible = 0 if is_reversible(content_type) else report.counts["deleted"]
        return {**report.to_json(), "dryRun": True, "irreversible": irreversible}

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
            report.add(
                await self._writer.submit(
                    scope, plan_each(addresses, planner), admitted=report.begun, run_id=request.run_id
                )
            )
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
        for step in steps(list(wanted)):
            stored: dict[str, list[Address]] = {}
            for address, _ in await records.live_rows(tenant, content_type, step, []):
                stored.setdefault(address.record_id, []).append(address)
            yield [address for record_id in step for address in stored.get(record_id, wanted[record_id])]


def _dry_steps(by_record: Iterable[list[int]]) -> Iterator[list[int]]:
    """A dry step leaves nothing for the next to read, so one record's payloads go in the same."""
    step: list[int] = []
    for indexes in sorted(by_record):
        step += indexes
        if len(step) >= STEP:
            yield sorted(step)
            step = []
    if step:
        yield sorted(step)


async def _find_lost(
    tenant: Tenant,
    route: ContentType,
    mapping: DeclaredMapping,
    request: SweepRequest,
    swept_at: Instant | None,
) -> tuple[list[Address], Counter[str]]:
    """The mapping's rows that are not to be kept, and how many of the route's rows each mapping landed."""
    keep, dated = set(request.keep), parse_instant(request.observed_at)
    lost: list[Address] = []
    landers: Counter[str] = Counter()
    count = 0
    paths = [".".join(path) for path in (MAPPING_ID, OBSERVED_AT, WRITTEN_AT)]
    async for rows in records.walk(tenant, route, paths):
        found: dict[Address, Slot] = {}
        for address, row in rows:
            if isinstance(lander := field_at(row, MAPPING_ID), str):
                landers[lander] += 1
                if address.record_id not in keep and lander in mapping.ids:
                    found[address] = Slot(row)
        if dated is not None:
            await records.load_observations(tenant, found)
        count += sum(not is_spared(slot, dated, swept_at) for slot in found.values())
        if count <= request.max_deletes:
            lost += found
    if count > request.max_deletes:
        message = f"The sweep would delete {count:,} records, and maxDeletes is {request.max_deletes:,}."
        raise MemorixError(Code.SWEEP_TOO_LARGE, message, wouldDelete=count)
    return lost, landers
