"""Whole orgs: listing, removing, exporting and importing them."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import CATEGORIES, is_type_id
from memorix_data.format.exports import Entry, ExportReader, ExportWriter, failure_line, invalid
from memorix_data.format.limits import MIB
from memorix_data.metadata.catalog import ContentType
from memorix_data.scope import Grant, Scope, checked_org
from memorix_data.services import replies
from memorix_data.services.access import Access
from memorix_data.services.catalogs import compiled, outlast_leases
from memorix_data.storage import orgs
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import STORAGE_FORMAT, Tenant
from memorix_data.storage.open_files import room_for
from memorix_data.storage.packs import load_metadata
from memorix_data.storage.work import queues
from memorix_data.storage.writing import org_locks
from memorix_data.storage.writing.org_locks import OrgLock, OrgLocked
from memorix_data.storage.writing.provision import provision, provision_runs

_METADATA = ("operational/packs", "operational/routes")
_PIECE_BYTES = 2 * MIB
_PIECE_SECONDS = 1
_POLL_SECONDS = 0.2


class Orgs:
    def __init__(self, client: Client, access: Access) -> None:
        self._client = client
        self._access = access

    def _tenant(self, org: str) -> Tenant:
        return Tenant(self._client, checked_org(org))

    async def listed(self, scope: Scope) -> replies.Items[replies.Org]:
        scope.require(Grant.ADMIN)
        items: list[replies.Org] = []
        for org, size in (await orgs.org_sizes(self._client)).items():
            tenant = self._tenant(org)
            state, rows = await asyncio.gather(org_locks.state_of(tenant), orgs.row_count(tenant))
            items.append({"id": org, "state": state, "records": rows, "bytes": size})
        return {"items": items}

    async def remove(self, scope: Scope, org: str, confirm: str) -> replies.Removed:
        """Revoke an org's keys, stop its writers and drop its data. Repeating it finishes one cut short."""
        scope.require(Grant.ADMIN)
        tenant = self._tenant(org)
        if confirm != org:
            raise MemorixError.at(Code.BAD_REQUEST, "/confirm", f"to remove the org, repeat its name: {org}")
        await org_locks.check_able(tenant)
        revoked = await self._access.revoke_org(scope, org)
        while True:
            try:
                lock = await org_locks.take(tenant, "removing", only_empty=False)
                break
            except OrgLocked:
                await asyncio.sleep(_POLL_SECONDS)  # the other removal ends, or its lease does
        await outlast_leases()
        await lock.remove()
        return {"ok": True, "id": org, "revokedKeys": revoked}

    async def export(self, scope: Scope, org: str) -> AsyncGenerator[bytes, None]:
        """The lines of the org as it is when the first is asked for. Writes go on meanwhile."""
        scope.require(Grant.ADMIN)
        writer = ExportWriter()
        async with orgs.snapshot_of(self._tenant(org)) as snapshot:
            yield writer.header(STORAGE_FORMAT, snapshot.written)
            try:
                async with aclosing(snapshot.contents()) as contents:
                    async for stored in contents:
                        yield await asyncio.to_thread(writer.documents, stored.collection, stored.documents())
            except MemorixError as error:
                yield failure_line(error)
                raise
        yield writer.trailer()

    async def restore(self, scope: Scope, org: str, export: AsyncIterator[bytes]) -> replies.Imported:
        """Load an export into an empty org, which shows nothing and takes no write until it is verified."""
        scope.require(Grant.ADMIN)
        tenant = self._tenant(org)
        await org_locks.check_able(tenant)
        # These come before the export has said what else it needs.
        async with room_for(
            self._client, [(each, []) for each in (tenant.fences, tenant.packs, tenant.routes)]
        ):
            lock = await org_locks.take(tenant, "importing", only_empty=True)
        reader, loader = ExportReader(STORAGE_FORMAT), _Loader(lock)
        try:
            await lock.clear()  # of what a dead worker may have left
            async for piece, last in _pieces(export):
                await loader.load(await asyncio.to_thread(reader.feed, piece, last=last))
            written = reader.written()
            await loader.provide()
            await queues.resume(tenant)
            await lock.release(written)
        except Exception as error:
            if getattr(error, "code", None) is not Code.STORAGE_UNAVAILABLE:
                with suppress(MemorixError):  # the lock then lapses, and whoever comes next clears up
                    await lock.remove()
            raise
        await outlast_leases()
        return {"ok": True, "id": org, "counts": dict(reader.counts)}


async def _pieces(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[bytes, bool]]:
    """What fills a transaction, and whether it is the last. A slow sender's come often, to renew the lock."""
    piece, began = bytearray(), time.monotonic()
    async for chunk in chunks:
        for start in range(0, len(chunk), _PIECE_BYTES):
            piece += chunk[start : start + _PIECE_BYTES]
            if len(piece) >= (4 if time.monotonic() > began + _PIECE_SECONDS else _PIECE_BYTES):
                yield bytes(piece), False
                piece, began = bytearray(), time.monotonic()
    yield bytes(piece), True


class _Loader:
    """Stores entries. The packs and routes come first, and say which other collections there are."""

    def __init__(self, lock: OrgLock) -> None:
        self._lock = lock
        self._collections = orgs.collections_of(lock.tenant, [])
        self._provided = False

    async def load(self, entries: list[Entry]) -> None:
        if not self._provided:
            end = next((n for n, each in enumerate(entries) if each.collection not in _METADATA), None)
            if end is not None:
                await self._store(entries[:end])
                await self.provide()
                entries = entries[end:]
        await self._store(entries)

    async def provide(self) -> None:
        """Create the collections and indexes, as the ensures that made the org did."""
        if not self._provided:
            routes = await self._routes()
            await provision(self._lock.tenant, routes, ())
            self._collections = orgs.collections_of(self._lock.tenant, routes)
            for name in _METADATA:
                del self._collections[name]
            self._provided = True

    async def _routes(self) -> list[ContentType]:
        with suppress(
            LookupError, TypeError, ValueError, AttributeError, RecursionError
        ):  # of unverified lines
            installed = await load_metadata(self._lock.tenant, "")
            if all(_is_safe(route) for route in installed.routes):
                catalog = await asyncio.to_thread(compiled, installed)
                routes = [*catalog.content_types(), *catalog.dropped.values()]
                if sorted(map(_name, routes)) == sorted(map(_name, installed.routes)):
                    return routes
        raise MemorixError(
            Code.IMPORT_INVALID, "The export's packs and routes were altered, or some are missing."
        )

    async def _store(self, entries: list[Entry]) -> None:
        for entry in entries:
            if entry.collection not in self._collections:
                raise invalid(entry.line, f"names {entry.collection!r:.200}, which cannot come here.")
        of_runs = self._lock.tenant.of_runs
        if any(self._collections[name] in of_runs for name in {entry.collection for entry in entries}):
            await provision_runs(self._lock.tenant)
        if any(entry.collection == "operational/queues" for entry in entries):
            await queues.provide_collections(self._lock.tenant)
        documents = ((self._collections[entry.collection], entry.document) for entry in entries)
        if not await orgs.load(self._lock, documents):
            raise invalid(entries[0].line, f"to {entries[-1].line}: a document is repeated, or was altered.")


def _is_safe(route: ContentType) -> bool:
    return route.category in CATEGORIES and is_type_id(route.object_type) and is_type_id(route.id)


def _name(route: ContentType) -> tuple[str, str, str]:
    return route.category, route.object_type, route.id
