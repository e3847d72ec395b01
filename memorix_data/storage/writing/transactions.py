"""Running work in a transaction until it commits, or is known not to have."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from pymongo.errors import DocumentTooLarge, OperationFailure, PyMongoError
from pymongo.read_concern import ReadConcern

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.storage import driver
from memorix_data.storage.driver import Client, Session
from memorix_data.storage.refusals import DeploymentRefusal, refusal_of

T = TypeVar("T")

RETRY_SECONDS = 10
_SNAPSHOT = ReadConcern("snapshot")
_WRITE_CONFLICT = 112
_TOO_LARGE = {388, 10334, 17419}  # for the storage engine's cache, or for one document
_SUSPICIOUS_SECONDS = 1
_ABANDONED_SECONDS = 4


class TryAgain(Exception):
    """Raised by work that wants a new transaction after a pause."""


async def transact(client: Client, work: Callable[[Session], Awaitable[T]]) -> T:
    """Run `work` on one snapshot and commit it on a majority. It runs again after a conflict or an election.

    Raises STORAGE_UNAVAILABLE if the result is unknown. After any other error, nothing was written.
    """
    started = suspected = time.monotonic()
    pause = 0.002
    while True:
        try:
            return await _attempt(client, work, started + RETRY_SECONDS)
        except (PyMongoError, TryAgain) as error:
            contended = isinstance(error, TryAgain) or getattr(error, "code", None) == _WRITE_CONFLICT
            if not (contended or _is_transient(error)):
                raise _refusal(error) from error
            if time.monotonic() > started + RETRY_SECONDS:
                busy = MemorixError(Code.BUSY, "Other writes kept the same records busy.")
                raise (busy if contended else driver.unavailable()) from error
        if contended and time.monotonic() > suspected + _SUSPICIOUS_SECONDS:
            suspected = time.monotonic()
            await abort_abandoned(client)
        await asyncio.sleep(random.uniform(0, pause))
        pause = min(pause * 2, 0.03 if contended else 0.25)


async def transact_patiently(client: Client, work: Callable[[Session], Awaitable[T]]) -> T:
    """For a request that waits on the transaction itself: it does not also wait for the abort to time out."""
    async with driver.patiently():
        return await asyncio.shield(transact(client, work))


async def _attempt(client: Client, work: Callable[[Session], Awaitable[T]], deadline: float) -> T:
    async with driver.transaction(client, _SNAPSHOT) as session:
        result = await work(session)
        while True:
            try:
                await session.commit_transaction()
                return result
            except PyMongoError as error:
                if error.has_error_label("TransientTransactionError"):
                    raise
                # It may have committed, so only the commit may be sent again, never the work.
                if not error.has_error_label("UnknownTransactionCommitResult") or time.monotonic() > deadline:
                    raise driver.unavailable() from error
                await asyncio.sleep(0.05)


def _is_transient(error: Exception) -> bool:
    labelled = isinstance(error, PyMongoError) and error.has_error_label("TransientTransactionError")
    return labelled or driver.is_outage(error)


def _refusal(error: Exception) -> Exception:
    if isinstance(error, DocumentTooLarge) or getattr(error, "code", None) in _TOO_LARGE:
        return Limit.STORED_RECORD.exceeded()
    return refusal_of(error) or DatabaseRefusal(type(error).__name__, getattr(error, "code", None))


class DatabaseRefusal(Exception):
    """MongoDB refused a transaction that the rules had allowed, which is a bug or a broken deployment."""


async def abort_abandoned(client: Client) -> None:
    """Abort the transactions that a killed worker or mongos left open.

    MongoDB would keep their locks for a minute. Aborting is always safe: a live owner starts again.
    """
    # Only the shards know of a dead mongos's transactions, and they hold them as an internal user's.
    sharded = (await driver.describe(client)).sharded
    abandoned = {
        "appName": driver.APPLICATION,
        "active": False,
        "transaction.timeInactiveMicros": {"$gt": _ABANDONED_SECONDS * 10**6},
        "transaction.timePreparedMicros": {"$exists": False},  # their coordinator settles these
    }
    pipeline: list[driver.Filter] = [
        {"$currentOp": {"idleSessions": True, "allUsers": sharded}},
        {"$match": abandoned},
        {"$project": {"id": "$lsid.id"}},
    ]
    with suppress(OperationFailure, DeploymentRefusal), driver.translated():
        if sessions := await driver.server_aggregate(client, pipeline):
            await client.admin.command("killSessions", [{"id": each["id"]} for each in sessions])
