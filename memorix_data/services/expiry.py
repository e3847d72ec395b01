"""The background duty that deletes expired records."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field

from memorix_data.errors import MemorixError
from memorix_data.format.address import Address
from memorix_data.format.times import Instant
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.rules.commands import Command
from memorix_data.rules.expiring import EXPIRY, Expire
from memorix_data.scope import Scope
from memorix_data.services.background import isolated
from memorix_data.services.batches import STEP, plan_each
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.writer import Writer
from memorix_data.storage import clock
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.orgs import org_names
from memorix_data.storage.queries.due import addresses_passing
from memorix_data.storage.writing import fences

ROUND_SECONDS = 10
_OVERLAP_MICROSECONDS = 120_000_000
"""A write is dated when its transaction begins, which may be a minute before it shows."""


@dataclass(slots=True)
class _Org:
    token: str = ""
    routes: list[ContentType] = field(default_factory=list)
    """Those that expire, under the catalog of that token."""
    cleared: Instant | None = None
    """When the last whole round under it began."""


@dataclass(frozen=True, slots=True)
class Expirer:
    """It keeps no progress: a worker that takes over looks at every record that is due."""

    client: Client
    catalogs: Catalogs
    writer: Writer
    name: str = "expire"

    async def prepare(self) -> None:
        await clock.now(self.client)

    async def work(self) -> None:
        known: dict[str, _Org] = {}
        busy: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                known = {org: known.get(org) or _Org() for org in await org_names(self.client)}
                busy = {org: task for org, task in busy.items() if not task.done()}
                for org in known.keys() - busy.keys():
                    with isolated(self, org):
                        if await self._expires_any(org, known[org]):  # one org's backlog holds up no other
                            busy[org] = tasks.create_task(self._clear(org, known[org]))
                await asyncio.sleep(ROUND_SECONDS)

    async def _expires_any(self, org: str, state: _Org) -> bool:
        if await fences.current_token(Tenant(self.client, org)) != state.token:
            catalog = await self.catalogs.current(org)
            state.token, state.cleared = catalog.token, None
            state.routes = [each for each in catalog.content_types() if each.expiry]
        return bool(state.routes)

    async def _clear(self, org: str, state: _Org) -> None:
        with isolated(self, org):
            now = await clock.now(self.client)
            since = state.cleared and state.cleared - _OVERLAP_MICROSECONDS
            for route in state.routes:
                assert route.expiry is not None
                due = addresses_passing(Tenant(self.client, org), route, route.expiry.due(now, since))
                async with aclosing(due) as batches:
                    async for batch in batches:
                        for start in range(0, len(batch), STEP):
                            await self._delete(org, batch[start : start + STEP])
            state.cleared = now

    async def _delete(self, org: str, addresses: list[Address]) -> None:
        def planner(visible: Visible) -> Callable[[Address], Command]:
            return lambda address: Expire(visible.route(address.object_type, address.content_type), address)

        for result in await self.writer.submit(
            Scope(org, EXPIRY.caller), plan_each(addresses, planner), admitted=True
        ):
            if isinstance(result, MemorixError) and not result.code.name.startswith(
                "ROUTE_"
            ):  # its type has gone
                raise result
