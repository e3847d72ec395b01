"""An org's changes in commit order, read from MongoDB's change stream as keys alone."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal

from pymongo.errors import OperationFailure

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import CATEGORIES, Address
from memorix_data.metadata.catalog import Catalog
from memorix_data.storage import driver
from memorix_data.storage.driver import ChangeStream, Client
from memorix_data.storage.layout import NUL, Tenant, database_name, split_row_key

_HISTORY_LOST = {280, 286}
_AWAIT_MILLISECONDS = 20
_POLL_SECONDS = 0.05
_CATCH_UP_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Event:
    """A revision was written, or a row was erased."""

    action: Literal["write", "delete"]
    database: str
    collection: str
    key: str

    @property
    def revision(self) -> int | None:
        return int(self.key.rpartition(NUL)[2]) if self.collection == "revisions" else None

    def address(self, catalog: Catalog) -> Address:
        if self.collection == "revisions":
            return Address(*self.key.split(NUL)[:4])
        # Both ids may hold hyphens, so only the catalog can say where the collection's name divides.
        parts = self.collection.split("-")
        splits = [("-".join(parts[:n]), "-".join(parts[n:])) for n in range(1, len(parts))]
        for object_type, content_type in splits:
            owner = catalog.object_types.get(object_type)
            route = (owner and owner.content_types.get(content_type)) or catalog.dropped.get(
                (object_type, content_type)
            )
            if route and self.database.endswith(route.category):
                return Address(object_type, content_type, *split_row_key(self.key))
        return Address(*splits[-1], *split_row_key(self.key))


@dataclass(frozen=True, slots=True)
class Feed:
    stream: ChangeStream
    turn: Callable[[], AbstractAsyncContextManager[None]] = nullcontext

    @property
    def token(self) -> str:
        """Resumes after the last event given."""
        return str((self.stream.resume_token or {})["_data"])

    async def events(self, wait: float, satisfied: Callable[[], bool]) -> AsyncIterator[Event]:
        """Events until the feed has caught up, and then for up to `wait` seconds unless `satisfied`."""
        started = time.monotonic()
        while time.monotonic() < started + wait + _CATCH_UP_SECONDS:
            async with self.turn(), driver.patiently():
                change = await self.stream.try_next()
            if change is not None:
                deleted = change["operationType"] == "delete" or change["action"] == "delete"
                namespace = change["ns"]
                yield Event(
                    "delete" if deleted else "write",
                    namespace["db"],
                    namespace["coll"],
                    change["documentKey"]["_id"],
                )
            elif satisfied() or time.monotonic() >= started + wait:
                return
            else:
                await asyncio.sleep(
                    _POLL_SECONDS
                )  # waiting here, not in MongoDB, leaves the driver's threads free


@asynccontextmanager
async def feed(tenant: Tenant, token: str | None) -> AsyncIterator[Feed]:
    """The org's changes after `token`, or from now.

    Writes are read from `revisions`, since a flush stores only the last of a row's revisions in the row. The
    filter is the same for every caller, because a stream cannot be resumed under another.
    """
    databases = [database_name(tenant.org, category) for category in CATEGORIES]
    written = {"operationType": "insert", "ns.coll": "revisions"}
    erased = {"operationType": "delete", "ns.coll": {"$regex": "-"}}
    pipeline: list[driver.Filter] = [
        {"$match": {"ns.db": {"$in": databases}, "$or": [written, erased]}},
        {"$project": {"operationType": 1, "ns": 1, "documentKey": 1, "action": "$fullDocument.action"}},
    ]
    resume = {"resume_after": {"_data": token}} if token else {}
    stream = driver.watch(
        tenant.client, pipeline, max_await_time_ms=_AWAIT_MILLISECONDS, batch_size=1000, **resume
    )
    try:
        yield Feed(stream, lambda: driver.read_permit(tenant.fences, "feeds"))
    except OperationFailure as error:
        if error.code in _HISTORY_LOST:
            raise MemorixError(Code.CURSOR_EXPIRED, "The cursor is older than MongoDB's oplog.") from error
        raise
    finally:
        await stream.close()


@asynccontextmanager
async def everywhere(client: Client) -> AsyncIterator[Feed]:
    """From now, every org's new revisions. An event with no revision says that an org's packs changed."""
    written = {"operationType": "insert", "ns.coll": "revisions"}
    ensured = {
        "ns.coll": "fences",
        "documentKey._id": 0,
        "updateDescription.updatedFields.catalog": {"$exists": True},
    }
    pipeline: list[driver.Filter] = [
        {"$match": {"ns.db": {"$regex": "-memorix-"}, "$or": [written, ensured]}},
        {"$project": {"operationType": 1, "ns": 1, "documentKey": 1, "action": {"$literal": "write"}}},
    ]
    stream = driver.watch(client, pipeline, max_await_time_ms=_AWAIT_MILLISECONDS, batch_size=1000)
    try:
        yield Feed(stream)
    finally:
        await stream.close()
