"""Dropping the history that no query at or after a time can return.

A row's *floor* is its highest revision that was both written and valid by that time. Every such query
resolves to the floor or a higher revision, so exactly those below it can go. Links have floors likewise.
"""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from functools import partial

from memorix_data.format.address import Address
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.storage import driver
from memorix_data.storage.discovered import FINDING, held_by, holder_of
from memorix_data.storage.driver import Collection, Filter, Session
from memorix_data.storage.failures import patiently
from memorix_data.storage.layout import NUL, Tenant, directory_key, under
from memorix_data.storage.routes import route_key
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.transactions import transact_patiently

STEP = 500
_DESCENDING = [("_id", -1)]
_TIMES = ["writtenAt", "validFrom"]


@dataclass(frozen=True, slots=True)
class Prune:
    tenant: Tenant
    before: Instant
    dry: bool

    async def announce(self, routes: Iterable[ContentType]) -> None:
        """Make queries for earlier times fail, and date every later write after `before`."""
        if not self.dry:
            await fences.pin(self.tenant, self.before)
            where = {"_id": {"$in": [route_key(each) for each in routes]}}
            async with patiently():
                await self.tenant.routes.update_many(where, {"$max": {"prunedBefore": self.before}})

    async def revisions(self, route: ContentType) -> int:
        """Drop a route's revisions that are below their floors, and count them."""
        revisions, floors, count = self.tenant.revisions(route.category), _Floors(self.before), 0
        keys = under(route.object_type, route.id)
        async for step in _descending(revisions, keys, [*_TIMES, "record._system.state"]):
            doomed = [each["_id"] for each in step if floors.is_below(each)]
            count += len(doomed)
            if doomed and not self.dry:
                await transact_patiently(self.tenant.client, partial(self._drop_revisions, revisions, doomed))
        return count

    async def _drop_revisions(self, revisions: Collection, keys: list[str], session: Session) -> None:
        # A row that is erased and written again meanwhile takes the same keys, at later times.
        await revisions.delete_many({"_id": {"$in": keys}, **self._written}, session=session)
        addresses = {directory_key(at): at for at in (Address(*key.split(NUL)[:4]) for key in keys)}
        directory, where = self.tenant.directory, {"_id": {"$in": list(addresses)}}
        for entry in await driver.find(directory, where, session=session):
            if _values_of(entry["identifiers"]).issuperset(entry["values"]):
                continue
            pipeline: list[Filter] = [
                {"$match": {"_id": under(*addresses[entry["_id"]])}},
                {"$group": {"_id": "$record.concept.identifiers"}},
            ]
            held = [each["_id"] for each in await driver.aggregate(revisions, pipeline, session=session)]
            kept = _values_of(one for each in held for one in (each["primary"], *each.get("alternates", ())))
            trimmed = [value for value in entry["values"] if value in kept]
            await directory.update_one({"_id": entry["_id"]}, {"$set": {"values": trimmed}}, session=session)

    async def edges(self, routes: list[ContentType], *, links: bool) -> int:
        """Drop, and count, the ended edges of one object type's routes, and with `links` its old links."""
        object_type, category = routes[0].object_type, routes[0].category
        edges, floors, count = self.tenant.edges(category), _Floors(self.before), 0
        by_key = {(each.object_type, each.id): each for each in routes}
        fields = [*_TIMES, "endedAt", "address", *FINDING]
        async for step in _descending(edges, {"$gte": ""}, fields):
            doomed, discovered = [], defaultdict(list)
            for edge in step:
                if "address" not in edge:
                    if links and edge["from"]["objectType"] == object_type and floors.is_below(edge):
                        doomed.append(edge["_id"])
                elif edge.get("endedAt", math.inf) <= self.before and holder_of(edge)[:2] in by_key:
                    discovered[holder_of(edge)].append(edge)
            for address, ended in discovered.items():
                doomed += await self._no_longer_held(by_key[address[:2]], address, ended)
            count += len(doomed)
            if doomed and not self.dry:
                async with patiently():  # an edge that has been found again meanwhile stays
                    await edges.delete_many({"_id": {"$in": doomed}, "endedAt": {"$lte": self.before}})
        return count

    async def _no_longer_held(
        self, route: ContentType, address: Address, ended: list[JsonObject]
    ) -> list[str]:
        """An edge can end with a revision that is not yet valid, and then the floor still holds its value."""
        keys, revisions = under(*address), self.tenant.revisions(route.category)
        options = {"sort": _DESCENDING, "limit": 1}
        while ended and (found := await driver.find(revisions, {"_id": keys, **self._written}, **options)):
            held = {edge["_id"] for edge in held_by(route, found[0]["record"], ended)}
            ended = [edge for edge in ended if edge["_id"] not in held]
            if found[0]["validFrom"] <= self.before:
                break
            keys["$lt"] = found[0]["_id"]
        return [edge["_id"] for edge in ended]

    @property
    def _written(self) -> JsonObject:
        return {"writtenAt": {"$lte": self.before}}


@dataclass(slots=True)
class _Floors:
    """Is shown revisions, or versions of links, in descending order of their keys."""

    before: Instant
    _reached: str | None = None
    """The row or link whose floor has been shown."""
    _above: JsonObject | None = None

    def is_below(self, version: JsonObject) -> bool:
        owner = version["_id"].rpartition(NUL)[0]
        if owner != self._reached:
            if max(version["writtenAt"], version["validFrom"]) <= self.before:
                self._reached, self._above = owner, version
            return False
        floor, self._above = self._above, None
        # Undeleting reads the revision before the delete to learn that the record was archived.
        return not (floor and _state(floor) == "deleted" and _state(version) != "active")


def _state(version: JsonObject) -> str | None:
    return version["record"]["_system"].get("state", "active") if "record" in version else None


def _values_of(identifiers: Iterable[JsonObject]) -> set[str]:
    return {each[key] for each in identifiers for key in ("value", "normalizedValue") if key in each}


async def _descending(
    collection: Collection, keys: JsonObject, fields: list[str]
) -> AsyncIterator[list[JsonObject]]:
    """Each step is a short read of its own, so the walk may take any time."""
    options = {"sort": _DESCENDING, "projection": fields, "limit": STEP}
    while step := await driver.find(collection, {"_id": keys}, **options):
        yield step
        keys = keys | {"$lt": step[-1]["_id"]}
