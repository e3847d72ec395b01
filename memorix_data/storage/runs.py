"""Stored runs, their tallies and journals, and pipelines' marks."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from pymongo.errors import DuplicateKeyError

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.rules.commands import EntryName
from memorix_data.rules.effects import Link
from memorix_data.rules.runs import SILENCE
from memorix_data.storage import clock, driver
from memorix_data.storage.driver import SYSTEM_DATABASE, Client, Collection, Page, Session
from memorix_data.storage.failures import patiently
from memorix_data.storage.layout import NUL, Tenant, under
from memorix_data.storage.writing import fences, org_locks
from memorix_data.storage.writing.loading import link_in
from memorix_data.storage.writing.provision import provision_runs

_WORK = ("carried", "work", "position")
"""What a run drops when it ends."""
_SHOWN = {"work": False, "position": False}
_JOURNAL_STEP = 1000


def ending(state: str, now: Instant, **more: object) -> JsonObject:
    """The change that ends a run."""
    return {"$set": {"state": state, "updatedAt": now, **more}, "$unset": dict.fromkeys(_WORK, True)}


async def provide(tenant: Tenant) -> None:
    """Comes before any transaction that stores a run. Raises BUSY during an import or a removal."""
    await org_locks.make_way(tenant)
    await provision_runs(tenant)


async def insert(tenant: Tenant, run: JsonObject, session: Session | None = None) -> None:
    try:
        if session:
            await tenant.runs.insert_one(run, session=session)
        else:
            async with patiently():
                await tenant.runs.insert_one(run)
    except DuplicateKeyError:
        raise MemorixError(Code.RUN_EXISTS, f"There is already a run {run['_id']!r}.") from None


async def change(tenant: Tenant, run_id: str, update: JsonObject, session: Session) -> None:
    await tenant.runs.update_one({"_id": run_id}, update, session=session)


async def change_if(tenant: Tenant, where: JsonObject, update: JsonObject) -> int:
    async with patiently():
        return (await tenant.runs.update_many(where, update)).matched_count


async def first(tenant: Tenant, where: JsonObject, session: Session | None = None) -> JsonObject | None:
    found = await driver.find(tenant.runs, where, projection=_SHOWN, limit=1, session=session)
    return found[0] if found else None


async def newest(tenant: Tenant, where: JsonObject, after: tuple[Instant, str] | None, limit: int) -> Page:
    if after:
        at, run_id = after
        where = where | {
            "startedAt": {"$lte": at},
            "$or": [{"startedAt": {"$lt": at}}, {"_id": {"$lt": run_id}}],
        }
    order = [("startedAt", -1), ("_id", -1)]
    return await driver.find_page(tenant.runs, where, limit, projection=_SHOWN, sort=order)


async def carried(tenant: Tenant) -> list[str]:
    """The ids of the runs that the service has yet to finish, oldest first."""
    found = await driver.find(tenant.runs, {"carried": True}, projection=["startedAt"])
    return [run["_id"] for run in sorted(found, key=lambda run: run["startedAt"])]


async def with_work(tenant: Tenant, run_id: str) -> JsonObject | None:
    found = await driver.find(tenant.runs, {"_id": run_id, "state": "running"})
    return found[0] if found else None


async def tallies(tenant: Tenant, run_ids: Sequence[str]) -> dict[str, list[JsonObject]]:
    found: dict[str, list[JsonObject]] = defaultdict(list)
    if run_ids:
        for tally in await driver.find(tenant.tallies, {"$or": [{"_id": under(each)} for each in run_ids]}):
            found[tally["_id"].partition(NUL)[0]].append(tally)
    return found


async def cancel(tenant: Tenant, where: JsonObject) -> None:
    """Once this returns, nothing more commits under those of these runs that had not ended."""
    update = ending("cancelled", await clock.now(tenant.client))
    if await change_if(tenant, where | {"state": "running"}, update):
        await fences.pin(tenant, None)


async def cancel_all_of(tenant: Tenant, key_id: str) -> None:
    """Those that a key started, and that have neither lapsed nor fallen silent."""
    now = await clock.now(tenant.client)
    recent = await driver.find(tenant.tallies, {"updatedAt": {"$gt": now - SILENCE}}, projection=["_id"])
    active = {"_id": {"$in": [each["_id"].partition(NUL)[0] for each in recent]}, "leaseUntil": None}
    await cancel(tenant, {"keyId": key_id, "$or": [{"carried": True}, {"leaseUntil": {"$gte": now}}, active]})


async def pipeline(tenant: Tenant, pipeline_id: str, session: Session | None = None) -> JsonObject:
    found = await driver.find(tenant.pipelines, {"_id": pipeline_id}, session=session)
    return found[0] if found else {}


async def set_pipeline(tenant: Tenant, pipeline_id: str, values: JsonObject, session: Session) -> None:
    await tenant.pipelines.update_one({"_id": pipeline_id}, {"$set": values}, upsert=True, session=session)


@dataclass(frozen=True, slots=True)
class Entry:
    name: EntryName
    """Without the run's id and the kind of entry."""
    facts: JsonObject


CREATED: JsonObject = {"$eq": ["$wasLive", False]}
REVISED: JsonObject = {"$ne": [{"$type": "$first"}, "missing"]}
TIMED: JsonObject = {"$ne": [{"$type": "$timeLeft"}, "missing"]}
ALTERED: JsonObject = {"$and": [{"$not": [CREATED]}, {"$or": [REVISED, TIMED]}]}


async def journal(
    tenant: Tenant, run_id: str, kind: str, wanted: JsonObject, after: Sequence[str] = ()
) -> AsyncGenerator[list[Entry], None]:
    """A run's entries of one kind that are `wanted`, in order. Each step is a short read of its own."""
    keys = under(run_id, kind)
    last = NUL.join((run_id, kind, *after))
    entries = {"$push": {"$cond": [wanted, "$$ROOT", "$$REMOVE"]}}
    gathered = {"_id": None, "last": {"$max": "$_id"}, "entries": entries}
    step: list[JsonObject] = [{"$sort": {"_id": 1}}, {"$limit": _JOURNAL_STEP}, {"$group": gathered}]
    while found := await driver.aggregate(tenant.journal, [{"$match": {"_id": keys | {"$gt": last}}}, *step]):
        last = found[0]["last"]
        yield [Entry(tuple(each["_id"].split(NUL, 5)[2:]), each) for each in found[0]["entries"]]


async def link_versions(
    tenant: Tenant, category: str, versions: Sequence[tuple[str, int]]
) -> dict[tuple[str, int], Link] | None:
    """Those that are kept, by relationship id and version. None if they would not fit in a page."""
    where = {"_id": {"$in": [f"{key}{NUL}{version:012d}" for key, version in versions]}}
    page = await driver.find_within(tenant.edges(category), where, Limit.PAGE.most)
    links = (link_in(edge, category) for edge in page.documents)
    return None if page.cut_short else {(link.relationship_id, link.version): link for link in links}


def _notices(client: Client) -> Collection:
    return client[SYSTEM_DATABASE]["run-notices"]


async def announce(tenant: Tenant) -> None:
    """Tell the worker that carries runs on of a new one. Without this, it finds the run a little later."""
    async with patiently():
        await _notices(tenant.client).insert_one({"org": tenant.org})


async def take_notices(client: Client) -> set[str]:
    """The orgs that have announced a run since the last call."""
    found = await driver.find(_notices(client), {}, limit=_JOURNAL_STEP)
    if found:
        async with patiently():
            await _notices(client).delete_many({"_id": {"$in": [each["_id"] for each in found]}})
    return {each["org"] for each in found}
