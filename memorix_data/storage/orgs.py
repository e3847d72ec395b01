"""Whole orgs: listing them, copying one moment of one out, and loading one in."""

import asyncio
import os
import re
import tempfile
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import IO

import bson
from bson.errors import BSONError
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS
from pymongo.errors import OperationFailure

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import CATEGORIES
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.storage import driver
from memorix_data.storage.codec import decode, encode
from memorix_data.storage.driver import Client, Collection, Session
from memorix_data.storage.failures import patiently
from memorix_data.storage.layout import OPERATIONAL, Tenant
from memorix_data.storage.routes import load_routes
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.org_locks import OrgLock
from memorix_data.storage.writing.transactions import DatabaseRefusal, transact_patiently
from memorix_data.storage.writing.writes import Writes

_DATABASE = re.compile(rf"([a-z0-9][a-z0-9~_-]{{0,42}})-memorix-(?:{'|'.join((*CATEGORIES, OPERATIONAL))})")
_SNAPSHOT_GONE = {239, 286}


def org_of(database: str) -> str | None:
    named = _DATABASE.fullmatch(database)
    return named[1].replace("~", ".") if named else None


async def org_names(client: Client) -> set[str]:
    async with patiently():
        reply = await client.admin.command(
            "listDatabases", nameOnly=True, filter={"name": {"$regex": "-memorix-"}}
        )
    return {org for each in reply["databases"] if (org := org_of(each["name"]))}


async def org_sizes(client: Client) -> dict[str, int]:
    """Each org's bytes on disk, in order of their names."""
    async with patiently():
        reply = await client.admin.command("listDatabases", filter={"name": {"$regex": "-memorix-"}})
    sizes: Counter[str] = Counter()
    for database in reply["databases"]:
        if org := org_of(database["name"]):
            sizes[org] += int(database["sizeOnDisk"])
    return dict(sorted(sizes.items()))


async def row_count(tenant: Tenant) -> int:
    """Logically deleted rows included. It is read from MongoDB's statistics, so it costs no scan."""
    async with patiently():
        return await tenant.directory.estimated_document_count()


def collections_of(tenant: Tenant, routes: Sequence[ContentType]) -> dict[str, Collection]:
    """All that an org with these routes holds, by names that leave the org out. Its metadata comes first."""
    collections = [tenant.packs, tenant.routes, tenant.pack_history, tenant.directory, *tenant.of_runs]
    collections += [tenant.queues, tenant.tasks]
    for category in sorted({route.category for route in routes}):
        rows = (tenant.rows(route) for route in routes if route.category == category)
        collections += sorted(rows, key=lambda each: str(each.name))
        collections += [
            each(category) for each in (tenant.revisions, tenant.ledger, tenant.edges, tenant.vectors)
        ]
    return {f"{each.database.name.rpartition('-')[2]}/{each.name}": each for each in collections}


@dataclass(frozen=True, slots=True)
class Stored:
    """Some documents of one collection, not yet decoded."""

    collection: str
    raw: bytes

    def documents(self) -> Iterable[JsonObject]:
        return map(decode, bson.decode_iter(self.raw, DEFAULT_RAW_BSON_OPTIONS))


class Snapshot:
    """One moment of an org, on its way through a temporary file.

    MongoDB keeps a moment for five minutes by default. Copying it out at the database's own speed lets its
    reader take any time.
    """

    def __init__(self, file: IO[bytes], written: Instant) -> None:
        self.written = written
        self._file = file
        self._turn = asyncio.Lock()
        self._spooled: asyncio.Queue[tuple[str, int] | Exception | None] = asyncio.Queue()

    async def contents(self) -> AsyncGenerator[Stored, None]:
        offset = 0
        while part := await self._spooled.get():
            if isinstance(part, Exception):
                raise _explained(part)
            collection, size = part
            async with self._turn:
                self._file.seek(offset)
                raw = await asyncio.to_thread(self._file.read, size)
            offset += size
            yield Stored(collection, raw)

    async def spool(self, tenant: Tenant, session: Session) -> None:
        try:
            async with patiently():
                routes = await load_routes(tenant, session)
            for name, collection in collections_of(tenant, routes).items():
                async with aclosing(driver.raw_batches(collection, session)) as batches:
                    async for raw in batches:
                        async with self._turn:
                            self._file.seek(0, os.SEEK_END)
                            await asyncio.to_thread(self._file.write, raw)
                        self._spooled.put_nowait((name, len(raw)))
            if not await fences.current_token(tenant):  # a dropped collection can read as an empty one
                raise MemorixError(Code.NOT_FOUND, "The org was removed during its export.")
            self._spooled.put_nowait(None)
        except Exception as error:
            self._spooled.put_nowait(error)


def _explained(error: Exception) -> Exception:
    if isinstance(error, OperationFailure) and error.code in _SNAPSHOT_GONE:
        message = "The org could not be read within MongoDB's minSnapshotHistoryWindowInSeconds: raise it."
        return MemorixError(Code.STORAGE_UNAVAILABLE, message)
    if isinstance(error, OSError):
        message = f"The export does not fit in the service's temporary folder ({error.strerror}): set TMPDIR."
        return MemorixError(Code.STORAGE_UNAVAILABLE, message)
    return error


@asynccontextmanager
async def snapshot_of(tenant: Tenant) -> AsyncIterator[Snapshot]:
    """The org as it is now, with every write that has been acknowledged."""
    async with driver.session_of(tenant.client, snapshot=True) as session:
        async with patiently():
            if not await fences.current_token(tenant, session):
                raise MemorixError(Code.NOT_FOUND, f"There is no org {tenant.org!r}.")
            written = max(each["written"] for each in await driver.find(tenant.fences, {}, session=session))
        with tempfile.TemporaryFile(prefix="memorix-export-") as file:
            snapshot = Snapshot(file, written)
            spooling = asyncio.create_task(snapshot.spool(tenant, session))
            try:
                yield snapshot
            finally:
                spooling.cancel()
                await asyncio.wait([spooling])


async def load(lock: OrgLock, documents: Iterable[tuple[Collection, JsonObject]]) -> bool:
    """Store documents in a locked org. False, with none stored, if MongoDB cannot hold them."""
    writes = Writes()

    async def work(session: Session) -> None:
        await lock.renew(session)
        await writes.send(lock.tenant.client, session)

    try:
        for collection, document in documents:
            writes.insert(collection, encode(document))
        await transact_patiently(lock.tenant.client, work)
    except (BSONError, OverflowError, DatabaseRefusal):
        return False
    return True
