"""An org's changes in commit order, read from MongoDB's change stream as keys alone."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from bson import Timestamp
from pymongo.errors import OperationFailure

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import CATEGORIES, Address
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Catalog
from memorix_data.storage import driver
from memorix_data.storage.driver import ChangeStream, Client, Collection
from memorix_data.storage.failures import patiently, unavailable
from memorix_data.storage.layout import NUL, Tenant, database_name, split_row_key
from memorix_data.storage.read_limits import reading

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
    turn: Callable[[], AbstractAsyncContextManager[None]] = patiently
    starting_at: str | None = None
    """Across shards, a resumed stream is silent for about a second, until it leaves this token."""

    @property
    def token(self) -> str:
        """Resumes after the last event given."""
        return str((self.stream.resume_token or {})["_data"])

    async def events(self) -> AsyncIterator[Event]:
        """Events until the feed has caught up, or for a few seconds if it does not."""
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while time.monotonic() < deadline:
            async with self.turn():
                change = await self.stream.try_next()
            if change is None:
                if self.starting_at and self.starting_at == self.token:
                    continue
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
    starting_at = token if (await driver.describe(tenant.client)).sharded else None
    stream = driver.watch(
        tenant.client, pipeline, max_await_time_ms=_AWAIT_MILLISECONDS, batch_size=1000, **resume
    )
    try:
        yield Feed(stream, lambda: reading(tenant.fences, "feeds"), starting_at)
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
        async with patiently():
            await opened.enter_async_context(stream)
        yield Feed(stream)


@dataclass(frozen=True, slots=True)
class Mark:
    """A point in an org's history."""

    time: int
    """MongoDB's cluster time: the seconds above 32 bits, and a counter below."""
    fences: Sequence[JsonObject] = ()
    """Every commit changes them. Left out where they prove nothing."""

    def covers(self, other: "Mark") -> bool:
        """Whether nothing that was committed by `other` is later than this."""
        return self.time >= other.time or bool(self.fences and self.fences == other.fences)


async def mark(tenant: Tenant) -> Mark:
    """A point after every write that has been acknowledged, by any worker."""
    sharded = (await driver.describe(tenant.client)).sharded
    async with reading(tenant.fences, "keys"):
        if sharded:  # one shard may commit before another
            return Mark(await _note(tenant.client))
        fields = {"catalog": 1, "flushes": 1}
        command = {"find": tenant.fences.name, "projection": fields, "readConcern": {"level": "snapshot"}}
        reply = await tenant.fences.database.command(command)
    found = reply["cursor"]
    at = found.get("atClusterTime") or reply["operationTime"]  # an org that does not exist has no snapshot
    # An import and a removal change rows with no commit, while the org has no catalog.
    return Mark(_number(at), [each for each in found["firstBatch"] if each["catalog"]])


async def _note(client: Client) -> int:
    """Have every shard log a no-op. A change stream gives nothing until the idlest has passed its time."""
    command = {"appendOplogNote": 1, "data": {"by": driver.APPLICATION}, "writeConcern": {"w": "majority"}}
    return _number((await client.admin.command(command))["operationTime"])


def _number(timestamp: Timestamp) -> int:
    return timestamp.time << 32 | timestamp.inc


@dataclass(slots=True)
class ChangedRows:
    reached: Mark
    keys: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By the collection's full name."""

    def keys_of(self, collection: Collection) -> set[str]:
        return self.keys[str(collection.full_name)]


async def rows_changed(tenant: Tenant, after: Mark, until: Mark) -> ChangedRows | None:
    """The rows that were written or erased in between, or as many as a few seconds find.

    None if that cannot be told, because collections were dropped or the oplog no longer reaches back.
    """
    if sharded := (await driver.describe(tenant.client)).sharded:
        async with patiently():
            await _note(tenant.client)
    databases = [{"ns.db": database_name(tenant.org, category)} for category in CATEGORIES]
    pipeline: list[driver.Filter] = [
        {"$match": {"$or": databases, "ns.coll": {"$regex": "-"}}},
        {"$project": {"ns": 1, "documentKey": 1}},
    ]
    start, deadline = Timestamp(*divmod(after.time + 1, 2**32)), time.monotonic() + _CATCH_UP_SECONDS
    options = {"start_at_operation_time": start, "max_await_time_ms": 1, "batch_size": 10_000}

    def read() -> ChangedRows | None:
        changed = ChangedRows(after)
        with driver.watch_blocking(tenant.client, pipeline, **options) as stream:
            while True:
                if (change := stream.try_next()) is not None:
                    if "documentKey" not in change:
                        return None
                    changed.keys["{db}.{coll}".format_map(change["ns"])].add(change["documentKey"]["_id"])
                # A resume token starts with one byte of type and eight of cluster time.
                at = int(stream.resume_token["_data"][2:18], 16)
                # One transaction's events share a time, and only a replica set says when it has no more.
                whole = at if change is None and not sharded else at - 1
                if whole >= until.time:
                    return replace(changed, reached=until)
                if time.monotonic() > deadline:
                    if whole > after.time:
                        return replace(changed, reached=Mark(whole))
                    if change is None:
                        raise unavailable()

    try:
        async with reading(tenant.fences, "feeds"):
            return await asyncio.to_thread(read)
    except OperationFailure as error:
        if error.code in _HISTORY_LOST:
            return None
        raise
