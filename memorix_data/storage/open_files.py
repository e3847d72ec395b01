"""Keeping the embedded MongoDB within its limit of open files.

It needs one for each collection and index. If it runs out it aborts, and does so again as it recovers.
"""

import asyncio
import random
import time
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from pymongo import IndexModel

from memorix_data.errors import Code, MemorixError
from memorix_data.storage import clock, driver
from memorix_data.storage.driver import SYSTEM_DATABASE, Client, Collection
from memorix_data.storage.failures import patiently
from memorix_data.storage.refusals import DeploymentRefusal

LIMIT_TAG = "memorixOpenFiles"
"""The tag by which a member of the replica set tells every worker its limit."""
RAISE_THE_LIMIT = (
    "raise the hard limit (ulimit -Hn, or LimitNOFILE under systemd) and start the service again"
)

_OWN_TABLES = 50
_MOST_SPARE = 1000
_CLAIM_MICROSECONDS = 300_000_000
_WAIT_SECONDS = 10


def tables(status: Mapping[str, Any]) -> int:
    """A server's collections and indexes, from its `serverStatus`, which leaves out its own."""
    return int(status["catalogStats"]["collections"] + status["indexStats"]["count"]) + _OWN_TABLES


@asynccontextmanager
async def room_for(
    client: Client, wanted: Sequence[tuple[Collection, Sequence[IndexModel]]]
) -> AsyncIterator[None]:
    """Meanwhile, those of these collections and indexes that are missing can be created. Else it refuses."""
    async with patiently():
        limit = int((await client.admin.command("hello")).get("tags", {}).get(LIMIT_TAG, 0))
    needed = sum([await _missing(*each) for each in wanted]) if limit else 0
    deadline = time.monotonic() + _WAIT_SECONDS
    while needed:
        async with _claim(client, needed) as promised:
            # The rest is for connections, the journal and index builds.
            free = limit - min(limit // 4, _MOST_SPARE) - await _held(client)
            if needed + promised <= free:
                yield
                return
        if needed > free:
            raise DeploymentRefusal(
                Code.LIMIT_EXCEEDED,
                f"This needs {needed:,} more open files, and the embedded MongoDB can spare {max(free, 0):,} "
                f"under its limit of {limit:,}: {RAISE_THE_LIMIT}, or remove an org and wait some minutes.",
            )
        if time.monotonic() > deadline:
            raise MemorixError(Code.BUSY, "Other requests have claimed the embedded MongoDB's last files.")
        await asyncio.sleep(random.uniform(0.1, 0.5))
    yield


async def _missing(collection: Collection, indexes: Sequence[IndexModel]) -> int:
    async with patiently():
        existing = await collection.index_information()
    return sum(each.document["name"] not in existing for each in indexes) + (0 if existing else 2)


async def _held(client: Client) -> int:
    """What has been dropped keeps its file for as long as a snapshot may read it."""
    try:
        async with patiently():
            status = await client.admin.command("serverStatus")
    except DeploymentRefusal:  # a user that the operator has added, without clusterMonitor
        return 0
    return tables(status) + int(status["storageEngine"]["dropPendingIdents"])


@asynccontextmanager
async def _claim(client: Client, files: int) -> AsyncIterator[int]:
    """Tell the other workers of files about to be made. Gives the number that they had claimed before."""
    leases, key = client[SYSTEM_DATABASE]["leases"], {"_id": "open files"}
    now, own = await clock.now(client), uuid.uuid4().hex
    claim = {"id": own, "files": files, "until": now + _CLAIM_MICROSECONDS}
    try:
        async with patiently():
            before = await driver.find_and_update(leases, key, {"$push": {"claims": claim}}, upsert=True)
        yield sum(each["files"] for each in (before["claims"] if before else ()) if each["until"] > now)
    finally:
        ended = {"$or": [{"id": own}, {"until": {"$lte": now}}]}
        with suppress(MemorixError):  # it then lapses
            async with patiently():
                await leases.update_one(key, {"$pull": {"claims": ended}})
