"""An org's changes in commit order, read from MongoDB's change stream as keys alone."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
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
_IDLE_MILLISECONDS = 1000
"""Waiting in MongoDB holds one of the driver's threads, so only the few feeds that span orgs do."""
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

    async def events(self) -> AsyncIterator[Event]:
        """Events until the feed has caught up, or for a few seconds if it does not."""
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while time.monotonic() < deadline:
            async with self.turn(), driver.patiently():
                change = await self.stream.try_next()
            if change is None:
                return
            deleted = change["operationType"] == "delete" or change["action"] == "delete"
            namespace, key = change["ns"], change["documentKey"]["_id"]
            yield Event("delete" if deleted else "write", namespace["db"], namespace["coll"], key)


@asynccontextmanager
async def feed(tenant: Tenant, token: str | None) -> AsyncIterator[Feed]:
    """The org's changes after `token`, or from now.

    Writes are read from `revisions`, since a flush stores only the last of a row's revisions in the row. The
    filter is the same for every caller, because a stream cannot be resumed under another.
    """
    # Atlas's free clusters allow no `$in` on a database's name.
    databases = [{"ns.db": database_name(tenant.org, category)} for category in CATEGORIES]
    written = {"operationType": "insert", "ns.coll": "revisions"}
    erased = {"operationType": "delete", "ns.coll": {"$regex": "-"}}
    pipeline: list[driver.Filter] = [
        {"$match": {"$and": [{"$or": databases}, {"$or": [written, erased]}]}},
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


def everywhere(client: Client) -> AbstractAsyncContextManager[Feed]:
    """From now, every org's new revisions. An event with no revision says that an org's packs changed."""
    written = {"operationType": "insert", "ns.coll": "revisions"}
    ensured = {
        "ns.coll": "fences",
        "documentKey._id": 0,
        "updateDescription.updatedFields.catalog": {"$exists": True},
    }
    return _of_every_org(client, written, ensured)


def commits(client: Client) -> AbstractAsyncContextManager[Feed]:
    """From now, an event for each transaction that changes any org's records or packs, however many."""
    return _of_every_org(client, {"operationType": "update", "ns.coll": "fences"})


@asynccontextmanager
async def _of_every_org(client: Client, *kinds: driver.Filter) -> AsyncIterator[Feed]:
    """It is open once entered, and counts as caught up after a second with no event."""
    pipeline: list[driver.Filter] = [
        {"$match": {"ns.db": {"$regex": "-memorix-"}, "$or": list(kinds)}},
        {"$project": {"operationType": 1, "ns": 1, "documentKey": 1, "action": {"$literal": "write"}}},
    ]
    stream = driver.watch(client, pipeline, max_await_time_ms=_IDLE_MILLISECONDS, batch_size=1000)
    async with AsyncExitStack() as opened:
        async with driver.patiently():
            await opened.enter_async_context(stream)
        yield Feed(stream)
