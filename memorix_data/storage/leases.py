"""Leases, by which one worker of the deployment takes a job. They run on MongoDB's clock."""

from dataclasses import dataclass

from pymongo.errors import DuplicateKeyError

from memorix_data.storage import driver
from memorix_data.storage.driver import SYSTEM_DATABASE, Client, Collection
from memorix_data.storage.failures import patiently


@dataclass(frozen=True, slots=True)
class Lease:
    client: Client
    job: str
    holder: str

    @property
    def _leases(self) -> Collection:
        return self.client[SYSTEM_DATABASE]["leases"]

    async def hold(self, seconds: float) -> bool:
        """Take or renew the lease, unless another holds it."""
        free = {"$or": [{"$eq": ["$holder", {"$literal": self.holder}]}, {"$lt": ["$until", "$$NOW"]}]}
        mine = {"holder": {"$literal": self.holder}, "until": {"$add": ["$$NOW", int(seconds * 1000)]}}
        async with patiently():
            try:
                lease = await driver.find_and_update(
                    self._leases,
                    {"_id": self.job},
                    [{"$replaceWith": {"$cond": [free, {"_id": "$_id", **mine}, "$$ROOT"]}}],
                    upsert=True,
                    return_document=True,
                )
            except DuplicateKeyError:
                return False
        return bool(lease["holder"] == self.holder)

    async def release(self) -> None:
        async with patiently():
            await self._leases.delete_one({"_id": self.job, "holder": self.holder})
