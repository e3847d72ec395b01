"""Org locks: an import or a removal takes a whole org out of service, and no other change begins meanwhile.

A locked org has no catalog token, so it reads as empty and no flush commits. The lock is a lease in the first
fence. If its worker dies, the next import, removal or ensure takes it over and clears what was left.
"""

import uuid
from dataclasses import dataclass
from typing import Literal, get_args

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import CATEGORIES
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.storage import clock, driver
from memorix_data.storage.driver import Session
from memorix_data.storage.failures import patiently
from memorix_data.storage.layout import OPERATIONAL, Tenant, database_name
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.transactions import transact_patiently

Purpose = Literal["importing", "removing"]
LEASE_MICROSECONDS = 15_000_000


class OrgLocked(MemorixError):
    def __init__(self, purpose: str) -> None:
        super().__init__(Code.BUSY, f"Another request is {purpose} this org.")


@dataclass(frozen=True, slots=True)
class OrgLock:
    tenant: Tenant
    id: str

    async def renew(self, session: Session) -> None:
        """Lets the transaction commit only while this is still the org's lock."""
        until = await clock.now(self.tenant.client, session) + LEASE_MICROSECONDS
        await self._change({"$set": {"hold.until": until}}, session)

    async def release(self, written: Instant) -> None:
        """Put the org in service, with whatever it now holds. No write will be dated before `written`."""

        async def work(session: Session) -> None:
            await self._change({"$unset": {"hold": True}}, session)
            opened = {"$set": {"catalog": uuid.uuid4().hex}, "$max": {"written": written}}
            await self.tenant.fences.update_many({}, opened, session=session)

        await transact_patiently(self.tenant.client, work)

    async def clear(self) -> None:
        """Drop everything but the fences."""
        client, org = self.tenant.client, self.tenant.org
        for category in (*CATEGORIES, OPERATIONAL):
            database = client[database_name(org, category)]
            async with patiently():
                names = await database.list_collection_names()
            for name in names:
                if (category, name) != (OPERATIONAL, self.tenant.fences.name):
                    await transact_patiently(client, self.renew)
                    async with patiently():
                        await database.drop_collection(name)

    async def remove(self) -> None:
        """Drop the org. Its fences go last, so a removal that is cut short still shows as one.

        A database goes with its last collection. Dropping it outright would take a further role.
        """
        await self.clear()
        await transact_patiently(self.tenant.client, self.renew)
        async with patiently():
            await self.tenant.fences.drop()

    async def _change(self, update: JsonObject, session: Session) -> None:
        result = await self.tenant.fences.update_one({"_id": 0, "hold.id": self.id}, update, session=session)
        if not result.matched_count:
            raise MemorixError(Code.BUSY, "Another request has taken this org over.")


async def check_able(tenant: Tenant) -> None:
    """Refuse, before anything has changed, if this worker could not clear the org once it had locked it."""
    await clock.now(tenant.client)
    async with patiently():
        await tenant.collection(OPERATIONAL, "absent").drop()


async def take(tenant: Tenant, purpose: Purpose, *, only_empty: bool) -> OrgLock:
    """Stop the org's writes. A removal that is not `only_empty` also stops an import."""
    lock = OrgLock(tenant, uuid.uuid4().hex)

    async def work(session: Session) -> bool:
        found = await driver.find(tenant.fences, {}, sort=[("_id", 1)], session=session)
        if len(found) < fences.FENCES:
            return False
        if only_empty and found[0]["catalog"]:
            raise MemorixError(Code.ORG_NOT_EMPTY, f"The org {tenant.org!r} is not empty.")
        other, now = found[0].get("hold"), await clock.now(tenant.client, session)
        if other and other["until"] > now and (only_empty or other["purpose"] == "removing"):
            raise OrgLocked(other["purpose"])
        taken = {"id": lock.id, "purpose": purpose, "until": now + LEASE_MICROSECONDS}
        await tenant.fences.update_one({"_id": 0}, {"$set": {"hold": taken}}, session=session)
        await tenant.fences.update_many({}, {"$set": {"catalog": ""}}, session=session)
        return True

    while True:
        await fences.erect(tenant)  # again, if a removal has just dropped them
        if only_empty:
            taken = await transact_patiently(tenant.client, work)
        else:
            taken = await fences.between_flushes(tenant, work)
        if taken:
            return lock


async def state_of(tenant: Tenant) -> Purpose | Literal["ready", "empty"]:
    for fence in await driver.find(tenant.fences, {"_id": 0}):
        return fence["hold"]["purpose"] if "hold" in fence else "ready" if fence["catalog"] else "empty"
    return "empty"


async def make_way(tenant: Tenant) -> None:
    """Clear what a dead worker's lock has left. Raises BUSY while a lock is alive."""
    if await state_of(tenant) in get_args(Purpose):
        try:
            await (await take(tenant, "removing", only_empty=True)).remove()
        except MemorixError as error:
            if error.code is not Code.ORG_NOT_EMPTY:  # else the import has just ended
                raise
