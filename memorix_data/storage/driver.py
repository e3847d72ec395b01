"""The one module that imports motor, with the calls whose form differs in PyMongo's own async client."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

# Motor runs each call on a thread and reads this at import. Its default, five a core, lets a few slow
# queries or waiting change feeds hold up every other request.
os.environ.setdefault("MOTOR_MAX_WORKERS", "64")

import bson
import pymongo
from bson.codec_options import DEFAULT_CODEC_OPTIONS
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS, RawBSONDocument
from motor.motor_asyncio import (
    AsyncIOMotorChangeStream,
    AsyncIOMotorClient,
    AsyncIOMotorClientSession,
    AsyncIOMotorCollection,
    AsyncIOMotorDatabase,
)
from pymongo.errors import OperationFailure, PyMongoError
from pymongo.read_concern import ReadConcern

from memorix_data.format.limits import Limit
from memorix_data.format.values import JsonObject
from memorix_data.pacing import in_turn, in_turns
from memorix_data.packed import LARGE_BYTES, Packed
from memorix_data.storage.codec import decode, decode_all
from memorix_data.storage.failures import READ_SECONDS, patiently, unavailable
from memorix_data.storage.read_limits import Line, reading
from memorix_data.storage.refusals import refusal_of

Client: TypeAlias = AsyncIOMotorClient[Any]
Database: TypeAlias = AsyncIOMotorDatabase[Any]
Collection: TypeAlias = AsyncIOMotorCollection[Any]
Session: TypeAlias = AsyncIOMotorClientSession
ChangeStream: TypeAlias = AsyncIOMotorChangeStream[Any]
Filter: TypeAlias = Mapping[str, Any]

APPLICATION = "memorix-data"
SYSTEM_DATABASE = "memorix-system"

_WHOLE_BATCH = 100_000
_BATCH_ROWS = 1000  # a run cuts each batch into steps, so a multiple of theirs leaves no small one
_RAW_BATCH_ROWS = 4096
_BATCH_BYTES = 2 * LARGE_BYTES


def connect(url: str) -> Client:
    """A client whose writes are on a majority and journaled, and whose reads see only such writes."""
    return AsyncIOMotorClient(
        url,
        appname=APPLICATION,
        document_class=RawBSONDocument,
        w="majority",
        journal=True,
        readConcernLevel="majority",
        readPreference="primary",
        serverSelectionTimeoutMS=5000,
        connectTimeoutMS=5000,
        socketTimeoutMS=30_000,
    )


async def close(client: Client) -> None:
    await asyncio.to_thread(client.close)


@asynccontextmanager
async def session_of(client: Client, *, snapshot: bool = False) -> AsyncIterator[Session]:
    # Starting a session does no I/O, so it need not take motor's trip to a thread.
    async with client.wrap(
        client.delegate.start_session(causal_consistency=False, snapshot=snapshot)
    ) as session:
        yield session


@asynccontextmanager
async def transaction(client: Client, read_concern: ReadConcern) -> AsyncIterator[Session]:
    """A session in a transaction, which is aborted unless the caller commits it."""
    async with session_of(client) as session:
        session.start_transaction(read_concern)
        try:
            yield session
        finally:
            # Motor would abort it on the event loop, stalling every request.
            if session.delegate.in_transaction:
                await session.end_session()


@contextmanager
def reading_transaction(client: Client) -> Iterator[Session]:
    """A transaction that only reads. Nobody waits for its abort, which a silent database would hold up."""
    session = client.wrap(client.delegate.start_session(causal_consistency=False))
    session.start_transaction(ReadConcern("snapshot"))
    try:
        yield session
    except OperationFailure as error:
        if error.has_error_label("TransientTransactionError"):
            raise unavailable() from error
        raise
    finally:
        session.end_session()


@dataclass(frozen=True, slots=True)
class Deployment:
    sharded: bool
    has_bulk_write: bool
    """Whether one command can write to several collections, as it can from MongoDB 8."""


async def describe(client: Client) -> Deployment:
    """What the client is connected to, as its monitor last saw it."""
    while not (servers := client.delegate.topology_description.known_servers):
        async with patiently():
            await client.admin.command("ping")
    sharded = servers[0].server_type_name == "Mongos"
    return Deployment(sharded, all(each.max_wire_version >= 25 for each in servers if each.is_readable))


def confirmed(collection: Collection) -> Collection:
    """For reads that miss no acknowledged write. A primary that has been replaced may not know it yet, so
    they wait until a majority has confirmed it, unless its replica set has no other member.
    """
    topology = collection.database.client.delegate.topology_description
    if {len(server.all_hosts) for server in topology.known_servers} == {1}:
        return collection
    return collection.with_options(read_concern=ReadConcern("linearizable"))


async def check_writable(client: Client) -> None:
    """A primary can be alive and still lack the majority that a write needs, so this waits for one."""
    async with patiently():
        with pymongo.timeout(5):
            try:
                await client[SYSTEM_DATABASE]["secrets"].update_one(
                    {"_id": "cursors"}, {"$inc": {"probes": 1}}
                )
            except PyMongoError as error:
                raise refusal_of(error) or unavailable() from error


async def server_aggregate(client: Client, pipeline: Sequence[Filter]) -> list[JsonObject]:
    """The result of a pipeline that reads the server's own state."""
    admin = client.get_database("admin", read_concern=ReadConcern("local"))
    async with patiently():
        return await _drain(admin.aggregate(pipeline))


def watch(client: Client, pipeline: Sequence[Filter], **options: Any) -> ChangeStream:
    return client.watch(list(pipeline), **options)


def watch_blocking(client: Client, pipeline: Sequence[Filter], **options: Any) -> Any:
    """For a thread that reads many events: motor makes a trip to a thread for each."""
    return client.delegate.watch(list(pipeline), **options)


async def find(collection: Collection, where: Filter, **options: Any) -> list[JsonObject]:
    """Every match, decoded. The caller bounds their number. In a session, errors stay the driver's."""
    cursor = collection.find(where, batch_size=_WHOLE_BATCH, max_time_ms=READ_SECONDS * 1000, **options)
    if options.get("session") is not None:  # a transaction needs the error labels to know what it may retry
        return await _drain(cursor)
    async with reading(collection, "keys"):
        return await _drain(cursor)


async def find_and_update(collection: Collection, where: Filter, update: Any, **options: Any) -> Any:
    """Outside a transaction. With raw documents, the driver cannot report a write concern's error."""
    plain = collection.with_options(codec_options=DEFAULT_CODEC_OPTIONS)
    return await plain.find_one_and_update(where, update, **options)


async def aggregate(collection: Collection, pipeline: Sequence[Filter], **options: Any) -> list[JsonObject]:
    """The pipeline's whole result, decoded. The caller bounds its size."""
    cursor = collection.aggregate(pipeline, batchSize=_WHOLE_BATCH, maxTimeMS=READ_SECONDS * 1000, **options)
    if options.get("session") is not None:
        return await _drain(cursor)
    async with reading(collection, "queries"):
        return await _drain(cursor)


def batches(
    collection: Collection, pipeline: Sequence[Filter], milliseconds: int, session: Session | None = None
) -> AsyncGenerator[list[JsonObject], None]:
    """The pipeline's result, decoded a few megabytes at a time. A batch may be empty."""
    cursor = collection.aggregate(pipeline, batchSize=_BATCH_ROWS, maxTimeMS=milliseconds, session=session)
    return _batches(collection, cursor, "queries")


def find_batches(
    collection: Collection, where: Filter, **options: Any
) -> AsyncGenerator[list[JsonObject], None]:
    """The matches, as `batches` gives a pipeline's result."""
    cursor = collection.find(where, batch_size=_BATCH_ROWS, max_time_ms=READ_SECONDS * 1000, **options)
    return _batches(collection, cursor, "keys")


async def _batches(collection: Collection, cursor: Any, line: Line) -> AsyncGenerator[list[JsonObject], None]:
    try:
        while cursor.alive:
            async with reading(collection, line):
                batch, size = await _take(cursor, _BATCH_BYTES, _BATCH_ROWS)
            if size > LARGE_BYTES:
                yield await in_turn(partial(decode_all, batch))
                # Each loop above keeps its last batch while it waits for the next, so give it a light one.
                yield []
            elif batch:
                yield decode_all(batch)
    except GeneratorExit:
        if cursor.alive:
            await cursor.close()
        raise


async def raw_batches(collection: Collection, session: Session) -> AsyncGenerator[bytes, None]:
    """A whole collection in key order, as MongoDB sends it: up to 16 MiB of BSON at a time.

    Each batch is a read of its own, since a cursor's later ones do not wait for a shard that commits late.
    The keys have to be of one type, as `$gt` passes over any other.
    """
    options: JsonObject = {"sort": [("_id", 1)], "limit": -_RAW_BATCH_ROWS, "batch_size": _RAW_BATCH_ROWS}
    rest: Filter = {}
    while True:
        cursor: Any = collection.find_raw_batches(rest, session=session, **options)
        async with patiently():
            batch = await anext(cursor, None)
        if not batch:
            return
        yield batch
        rest = {"_id": {"$gt": bson.decode_all(batch, DEFAULT_RAW_BSON_OPTIONS)[-1]["_id"]}}


async def _drain(cursor: Any) -> list[JsonObject]:
    return decode_all(await cursor.to_list(None))


async def _take(cursor: Any, budget: int, most: int = 0) -> tuple[list[RawBSONDocument], int]:
    """The next documents and their bytes: up to the `most`th, or the first that passes `budget`."""
    taken, size = [], 0
    async for first in cursor:
        # Once MongoDB has closed the cursor, the rest are at hand. Awaiting each is a tenth of a list's time.
        for document in chain([first], () if cursor.cursor_id else cursor.delegate):
            taken.append(document)
            size += len(document.raw)
            if size > budget or len(taken) == most:
                return taken, size
    return taken, size


@dataclass(slots=True)
class Page:
    documents: list[JsonObject]
    size: int
    """Their bytes as BSON."""
    cut_short: bool
    """Whether more documents match."""
    following: JsonObject | None = None
    """The first of those, from `find_page`."""


async def find_within(collection: Collection, where: Filter, budget: int, **options: Any) -> Page:
    """The matches that fit in `budget` bytes. MongoDB sends 16 MiB at a time, so memory is bounded."""
    cursor = collection.find(where, batch_size=_WHOLE_BATCH, max_time_ms=READ_SECONDS * 1000, **options)
    if options.get("session") is not None:
        return await _fill(cursor, budget)
    async with reading(collection, "keys"):
        return await _fill(cursor, budget)


async def _fill(cursor: Any, budget: int) -> Page:
    taken, size = await _take(cursor, budget)
    if cursor.alive:
        await cursor.close()
    if size > budget:
        size -= len(taken.pop().raw)
        return Page(decode_all(taken), size, True)
    return Page(decode_all(taken), size, False)


async def find_page(
    collection: Collection,
    where: Filter,
    limit: int,
    *,
    budget: int = Limit.PAGE.most,
    packed: bool = False,
    **options: Any,
) -> Page:
    """Up to `limit` matches in `budget` bytes. With `packed`, those of a large page are `Packed`."""
    options |= {"limit": limit + 1, "batch_size": _WHOLE_BATCH, "max_time_ms": READ_SECONDS * 1000}
    cursor: Any = collection.find(where, **options)
    page = Page([], 0, False)
    while cursor.alive and page.size <= budget:
        async with reading(collection, "keys"):
            taken, size = await _take(cursor, min(_BATCH_BYTES, budget - page.size))
        page.size += size
        if packed and page.size > LARGE_BYTES:
            page.documents += await in_turns(Packed(decode(each)) for each in taken)
        else:
            page.documents += decode_all(taken)
    if cursor.alive:
        await cursor.close()
    if page.size > budget or len(page.documents) > limit:
        page.cut_short, page.following = True, page.documents.pop()
    return page
