"""Running work in a transaction until it commits, or is known not to have."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from pymongo.errors import DocumentTooLarge, OperationFailure, PyMongoError
from pymongo.read_concern import ReadConcern

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.storage import driver
from memorix_data.storage.driver import Client, Collection, Session
from memorix_data.storage.failures import is_outage, patiently, translated, unavailable
from memorix_data.storage.refusals import DeploymentRefusal, refusal_of
from memorix_data.storage.writing.pulse import Pulse, while_moving

T = TypeVar("T")

RETRY_SECONDS = 10
_SNAPSHOT = ReadConcern("snapshot")
_WRITE_CONFLICT = 112
_CUT_OFF = {50, 251, 290, 11601}  # by one of MongoDB's time limits, or by `abort_abandoned`
_TOO_LARGE_A_DOCUMENT = {10334, 17419}
_TOO_LARGE_FOR_THE_CACHE = 388
_SUSPICIOUS_SECONDS = 1
_ABANDONED_SECONDS = 4
_WASTED_SECONDS = 0.2
"""A record that is written more often than a flush can commit would keep the whole flush out for ever."""
_UNDER_WAY: set[asyncio.Task[None]] = set()


class TryAgain(Exception):
    """Raised by work that wants a new transaction after a pause."""


class Withdrawn(Exception):
    """A caller has been answered or has gone, so the transaction did not commit."""


@dataclass(frozen=True, slots=True)
class Callers:
    """Those who wait for a transaction. One whose answer is done waits no longer."""

    answers: Sequence[asyncio.Future[Any]]
    pulse: Pulse

    def check(self) -> None:
        if any(map(asyncio.Future.done, self.answers)):
            raise Withdrawn


async def transact(
    client: Client, work: Callable[[Session], Awaitable[T]], callers: Callers, *, divisible: bool = False
) -> T:
    """Run `work` on one snapshot and commit it on a majority. It runs again after a conflict or an election.

    It starts to commit only while all its `callers` wait. Work that is `divisible` soon stops trying:
    LIMIT_EXCEEDED asks for less of it. Raises STORAGE_UNAVAILABLE if the result is unknown. After any other
    error, nothing was written.
    """
    suspected, deadline = time.monotonic(), None
    pause, needed, wasted = 0.002, 0.0, 0.0
    while True:
        callers.check()
        began = time.monotonic()
        try:
            return await _attempt(client, work, callers, needed)
        except (PyMongoError, DocumentTooLarge, TryAgain) as error:
            code, now = getattr(error, "code", None), time.monotonic()
            contended = isinstance(error, TryAgain) or code == _WRITE_CONFLICT
            if contended or code in _CUT_OFF:
                needed, wasted = max(needed, now - began), wasted + now - began
                if needed > Limit.TRANSACTION.most or (divisible and wasted > _WASTED_SECONDS):
                    raise Limit.TRANSACTION.exceeded() from error
                failure = MemorixError(Code.BUSY, "Other writes kept the same records busy.")
            elif _is_transient(error):
                callers.pulse.in_doubt, failure = True, unavailable()
            else:
                raise _refusal(error) from error
            # From the first failure, so that slow work has a second attempt too.
            deadline = deadline or now + RETRY_SECONDS
            if now > deadline:
                raise failure from error
        if contended and time.monotonic() > suspected + _SUSPICIOUS_SECONDS:
            suspected = time.monotonic()
            await abort_abandoned(client)
        await asyncio.sleep(random.uniform(0, pause))
        pause = min(pause * 2, 0.03 if contended else 0.25)


async def transact_patiently(client: Client, work: Callable[[Session], Awaitable[T]]) -> T:
    """For a request that waits on the transaction itself: it does not also wait for the abort to time out."""
    answer, pulse = asyncio.Future[T](), Pulse()

    async def run() -> None:
        with suppress(asyncio.InvalidStateError):  # nobody waits
            try:
                answer.set_result(await transact(client, work, Callers([answer], pulse)))
            except Exception as error:
                answer.set_exception(error)

    task = asyncio.create_task(run())
    _UNDER_WAY.add(task)
    task.add_done_callback(_UNDER_WAY.discard)
    return await while_moving([pulse], answer)


async def _attempt(
    client: Client, work: Callable[[Session], Awaitable[T]], callers: Callers, needed: float
) -> T:
    """`needed` is the time that an earlier attempt took to fail."""
    async with driver.transaction(client, _SNAPSHOT) as session:
        if needed > _SUSPICIOUS_SECONDS:
            async with _spared(client, session, _ABANDONED_SECONDS + 4 * needed):
                return await _run(work, session, callers)
        return await _run(work, session, callers)


async def _run(work: Callable[[Session], Awaitable[T]], session: Session, callers: Callers) -> T:
    pulse = callers.pulse
    result = await pulse.following(work(session))
    callers.check()
    deadline = time.monotonic() + RETRY_SECONDS
    while True:
        try:
            await session.commit_transaction()
        except PyMongoError as error:
            if error.has_error_label("TransientTransactionError"):
                raise
            pulse.in_doubt = True
            await asyncio.sleep(0.05)
            # It may have committed, so only the commit may be sent again, never the work.
            wanted = time.monotonic() < deadline and not all(answer.done() for answer in callers.answers)
            if not (wanted and error.has_error_label("UnknownTransactionCommitResult")):
                raise unavailable() from error
        else:
            pulse.in_doubt = False
            pulse.beat()
            return result


def _is_transient(error: Exception) -> bool:
    labelled = isinstance(error, PyMongoError) and error.has_error_label("TransientTransactionError")
    return labelled or is_outage(error)


def _refusal(error: Exception) -> Exception:
    code = getattr(error, "code", None)
    if isinstance(error, DocumentTooLarge) or code in _TOO_LARGE_A_DOCUMENT:
        return Limit.STORED_RECORD.exceeded()
    if code == _TOO_LARGE_FOR_THE_CACHE:
        return MemorixError(Code.LIMIT_EXCEEDED, "One transaction of this size does not fit MongoDB's cache.")
    return refusal_of(error) or DatabaseRefusal(type(error).__name__, code)


class DatabaseRefusal(Exception):
    """MongoDB refused a transaction that the rules had allowed, which is a bug or a broken deployment."""


def _slow_transactions(client: Client) -> Collection:
    return client[driver.SYSTEM_DATABASE]["slow-transactions"]


@asynccontextmanager
async def _spared(client: Client, session: Session, seconds: float) -> AsyncIterator[None]:
    """Tell every worker that this transaction may be idle for so long, and still has an owner."""
    key = {"_id": session.delegate.session_id["id"]}
    await _slow_transactions(client).replace_one(key, {"idleMicros": seconds * 10**6}, upsert=True)
    try:
        yield
    finally:
        with suppress(PyMongoError):  # the transaction's own result stands
            await _slow_transactions(client).delete_one(key)


async def abort_abandoned(client: Client) -> None:
    """Abort the transactions that a killed worker or mongos left open.

    MongoDB would keep their locks for a minute. Aborting is always safe: a live owner starts again,
    and is then spared.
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
        {"$project": {"id": "$lsid.id", "idleMicros": "$transaction.timeInactiveMicros"}},
    ]
    with suppress(OperationFailure, DeploymentRefusal), translated():
        if sessions := await driver.server_aggregate(client, pipeline):
            async with patiently():
                notes = await _slow_transactions(client).find().to_list(None)
            spared = {note["_id"]: note["idleMicros"] for note in notes}
            if dead := [
                {"id": each["id"]} for each in sessions if each["idleMicros"] > spared.get(each["id"], 0)
            ]:
                await client.admin.command("killSessions", dead)
