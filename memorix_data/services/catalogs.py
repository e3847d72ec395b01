"""Each org's compiled catalog, cached on a short lease."""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass, replace

from memorix_data.metadata.catalog import Catalog
from memorix_data.metadata.merge import build_catalog
from memorix_data.metadata.visible import Visible
from memorix_data.scope import Scope
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.packs import Installed, load_installed
from memorix_data.storage.writing import fences

LEASE_SECONDS = 0.1
"""A worker trusts a catalog for this long after checking it, and a pack change waits this long to answer.

So every worker knows of a change that has been answered, at the cost of ten small reads a second.
"""
_MOST_ORGS = 256


@dataclass(slots=True)
class _Entry:
    catalog: Catalog
    checked: float = float("-inf")
    """When the last successful check began."""
    expired: float = float("-inf")
    """A check that began before this may have read an older token, even if it is still under way."""
    check: asyncio.Task[None] | None = None


class Catalogs:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._entries: OrderedDict[str, _Entry] = OrderedDict()

    async def visible(self, scope: Scope) -> Visible:
        return Visible(await self.current(scope.org), scope.agent_ids)

    async def current(self, org: str) -> Catalog:
        """The org's catalog, with every change that was answered before this call."""
        entry = self._entries.get(org)
        if entry is None:
            entry = self._entries[org] = _Entry(build_catalog([]))
            if len(self._entries) > _MOST_ORGS:
                self._entries.popitem(last=False)
        self._entries.move_to_end(org)
        recent = max(time.monotonic() - LEASE_SECONDS, entry.expired)
        while entry.checked < recent:
            if entry.check is None:
                entry.check = asyncio.create_task(self._check(org, entry))
            await asyncio.shield(entry.check)
        return entry.catalog

    def expire(self, org: str) -> None:
        """End the lease early, for a caller that has seen a newer token."""
        if entry := self._entries.get(org):
            entry.expired = time.monotonic()

    async def _check(self, org: str, entry: _Entry) -> None:
        began, tenant = time.monotonic(), Tenant(self._client, org)
        try:
            if await fences.current_token(tenant) != entry.catalog.token:
                entry.catalog = await asyncio.to_thread(compiled, await load_installed(tenant))
            entry.checked = began
        finally:
            entry.check = None


def compiled(installed: Installed) -> Catalog:
    packs = [each.pack for each in installed.packs.values() if each.pack]
    editions = {agent_id: each.edition for agent_id, each in installed.packs.items()}
    catalog = build_catalog(packs, installed.token, editions, installed.migrations)
    declared = {(each.object_type, each.id) for each in catalog.content_types()}
    routes = {(each.object_type, each.id): each for each in installed.routes}
    return replace(catalog, dropped={key: route for key, route in routes.items() if key not in declared})


async def outlast_leases() -> None:
    """Return once no worker can be using a catalog older than this call."""
    await asyncio.sleep(LEASE_SECONDS * 1.05)
