"""Fences: a few documents in each org that order its writes against pack changes and snapshots.

Every flush changes one fence, and whatever has to come between flushes changes them all. MongoDB lets only
one of two such transactions commit, which merely reading the catalog's token would not ensure.
"""

import random
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pymongo
from pymongo import ReturnDocument, UpdateOne
from pymongo.errors import PyMongoError

from memorix_data.errors import Code, MemorixError
from memorix_data.format.times import MILLISECOND, Instant
from memorix_data.format.values import JsonObject
from memorix_data.storage import clock, driver
from memorix_data.storage.driver import Session
from memorix_data.storage.failures import is_outage, patiently, unavailable
from memorix_data.storage.layout import STORAGE_FORMAT, Tenant
from memorix_data.storage.writing.transactions import (
    RETRY_SECONDS,
    TryAgain,
    abort_abandoned,
    transact_patiently,
)

T = TypeVar("T")

FENCES = 8
_YIELD_MICROSECONDS = 2_000_000
_LEFT: deque[int] = deque(maxlen=FENCES)
"""Fences under which this process has committed. Each keeps to its own, so that busy ones seldom meet."""


@dataclass(frozen=True, slots=True)
class Fence:
    token: str
    """The catalog that this transaction commits under."""
    now: Instant
    """Its write time."""
    number: int = 0
    """No other transaction that commits has this fence meanwhile."""
    queues: Sequence[JsonObject] = ()
    """The org's queues, whose tasks its writes have to mark."""


async def enter(tenant: Tenant, session: Session) -> Fence:
    """Take a fence for this transaction. A retry draws again, so it does not wait for the same worker."""
    now = await clock.now(tenant.client, session)
    fence = await tenant.fences.find_one_and_update(
        {"_id": _LEFT.pop() if _LEFT else random.randrange(FENCES)},
        {"$inc": {"flushes": 1}, "$max": {"written": now}},
        return_document=ReturnDocument.AFTER,
        session=session,
    )
    if fence is None:
        return Fence("", now)
    if fence.get("yieldUntil", 0) > now:
        raise TryAgain
    return Fence(fence["catalog"], int(fence["written"]), fence["_id"], fence.get("queues", ()))


def leave(fence: Fence) -> None:
    """Once its transaction has committed."""
    _LEFT.append(fence.number)


async def current_token(tenant: Tenant, session: Session | None = None) -> str:
    fences = await driver.find(tenant.fences, {"_id": 0}, session=session)
    if fences and fences[0]["format"] > STORAGE_FORMAT:
        message = (
            f"This org is in storage format {fences[0]['format']}; this release reads up to {STORAGE_FORMAT}."
        )
        raise MemorixError(Code.STORAGE_FORMAT_UNSUPPORTED, message)
    return str(fences[0]["catalog"]) if fences else ""


async def commit_mark(tenant: Tenant) -> Hashable:
    """Equal at two times only if nothing was committed between them. Across shards it never is, since a read
    there can see a part of a transaction.
    """
    if (await driver.describe(tenant.client)).sharded:
        return object()
    found = await driver.find(tenant.fences, {})
    return frozenset((each["_id"], each["catalog"], each.get("flushes")) for each in found)


async def erect(tenant: Tenant) -> None:
    """Give a new org its fences."""
    fresh = {"$setOnInsert": {"format": STORAGE_FORMAT, "catalog": "", "written": 0}}
    async with patiently():
        await tenant.fences.bulk_write([UpdateOne({"_id": n}, fresh, upsert=True) for n in range(FENCES)])


async def mark_format(tenant: Tenant) -> None:
    await _update_all(tenant, {"$max": {"format": STORAGE_FORMAT}})


class CatalogMovedError(Exception):
    """The org's packs changed after they were read."""


async def change_catalog(tenant: Tenant, token: str, work: Callable[[Session], Awaitable[T]]) -> T:
    """Commit `work` with a new catalog token, if the token is still `token`.

    `work` sees every write made under the old catalog, and none commits under it afterwards.
    """

    async def fenced(session: Session) -> T:
        where, renewed = {"catalog": token, "hold": None}, {"$set": {"catalog": uuid.uuid4().hex}}
        if (await tenant.fences.update_many(where, renewed, session=session)).matched_count != FENCES:
            raise CatalogMovedError
        return await work(session)

    return await between_flushes(tenant, fenced)


async def between_flushes(tenant: Tenant, work: Callable[[Session], Awaitable[T]]) -> T:
    """Commit `work`, which changes every fence, however busy the org's writers are."""

    async def fenced(session: Session) -> T:
        await tenant.fences.update_many({}, {"$unset": {"yieldUntil": 1}}, session=session)
        return await work(session)

    # Busy workers are rarely all between flushes at once, so ask them to wait.
    await _update_all(tenant, {"$set": {"yieldUntil": await clock.now(tenant.client) + _YIELD_MICROSECONDS}})
    try:
        return await transact_patiently(tenant.client, fenced)
    except (CatalogMovedError, MemorixError) as error:
        if getattr(error, "code", None) is not Code.STORAGE_UNAVAILABLE:
            await _update_all(tenant, {"$unset": {"yieldUntil": 1}})
        raise


async def pin(tenant: Tenant, at: Instant | None) -> Instant:
    """Close the past up to `at`, by default now: every write dated by then has committed, or never will."""
    now = await clock.now(tenant.client)  # a given `at` was judged by that clock too
    if at is None:
        at = max([now, *(fence["written"] for fence in await driver.find(tenant.fences, {}))])
    await _update_all(tenant, {"$max": {"written": (at // MILLISECOND + 1) * MILLISECOND}})
    return at


async def _update_all(tenant: Tenant, update: JsonObject) -> None:
    """Outside a transaction, an update waits for the flush that holds each fence."""
    deadline = time.monotonic() + RETRY_SECONDS
    async with patiently():
        while True:
            try:
                with pymongo.timeout(2):
                    await tenant.fences.update_many({}, update)
                return
            except PyMongoError as error:
                if not (error.timeout or is_outage(error)):
                    raise
                if time.monotonic() > deadline:
                    raise unavailable() from error
            await abort_abandoned(tenant.client)
