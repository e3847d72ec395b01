"""A queue's tasks. A subject that is done has none, so no read here grows with the work that is finished."""

import secrets
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import fields

from pymongo import IndexModel

from memorix_data.format.address import Address, Subject
from memorix_data.format.paths import field_at
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.rules.commands import Command, State
from memorix_data.rules.effects import Erased, Revised
from memorix_data.rules.work import BASED_ON, MOST_ATTEMPTS, READS, UNREVIEWED, Queue, Task, row_digest
from memorix_data.rules.writing import Change
from memorix_data.storage import driver
from memorix_data.storage.driver import Session
from memorix_data.storage.failures import patiently
from memorix_data.storage.layout import NUL, Tenant, directory_address, directory_key, under
from memorix_data.storage.writing.writes import Writes

INDEXES = [IndexModel([("queue", 1), ("passed", 1), ("due", 1)]), IndexModel("others", sparse=True)]
_NAMES = {each.name: each.name.replace("_on", "On") for each in fields(Task) if each.name != "address"}
_ATTEMPTS = dict.fromkeys(("attempts", "lease", "until", "error", "others"), True)
_MOST_ERRORS = 20


def queue_key(queue: Queue | Address) -> str:
    return NUL.join((queue.object_type, queue.content_type, queue.variant))


def queue_of(document: JsonObject) -> Queue:
    object_type, content_type, variant = document["_id"].split(NUL)
    return Queue(object_type, content_type, variant, tuple(map(tuple, document["sources"])))


def _task(document: JsonObject) -> Task:
    stored = {name: document[key] for name, key in _NAMES.items() if key in document}
    return Task(directory_address(document["_id"]), **stored)


async def load(tenant: Tenant, addresses: Iterable[Address], session: Session) -> dict[Address, Task]:
    where = {"_id": {"$in": list(map(directory_key, addresses))}}
    return {
        task.address: task for task in map(_task, await driver.find(tenant.tasks, where, session=session))
    }


async def load_leases(tenant: Tenant, commands: Iterable[Command], state: State, session: Session) -> None:
    if named := {each.address for each in commands if isinstance(each, Change) and each.author.options.lease}:
        for address, task in (await load(tenant, named, session)).items():
            state.slots[address].lease = task.lease


def save(writes: Writes, tenant: Tenant, task: Task) -> None:
    values = {key: getattr(task, name) for name, key in _NAMES.items()}
    change = {
        "$set": {key: value for key, value in values.items() if value is not None},
        "$unset": {key: True for key, value in values.items() if value is None},
    }
    writes.update(tenant.tasks, directory_key(task.address), change)


def remove(writes: Writes, tenant: Tenant, addresses: Sequence[Address]) -> None:
    if addresses:
        writes.delete_all(tenant.tasks, {"_id": {"$in": list(map(directory_key, addresses))}})


def _for_review() -> JsonObject:
    """A new stamp is always a change, so this conflicts with a claim that has read the rows before."""
    return {"due": UNREVIEWED, "passed": "", "stamp": secrets.token_hex(6)}


def _afresh() -> JsonObject:
    return {"$set": _for_review(), "$unset": _ATTEMPTS}


def mark(writes: Writes, tenant: Tenant, addresses: Iterable[Address], *, create: bool = True) -> None:
    """Have the next claim compare these subjects with their rows."""
    marked = _for_review()
    for address in addresses:
        change = {"$set": marked, "$setOnInsert": {"queue": queue_key(address)}}
        writes.update(tenant.tasks, directory_key(address), change, upsert=create)


def ask(writes: Writes, tenant: Tenant, address: Address, digest: str) -> None:
    mark(writes, tenant, [address])
    writes.update(tenant.tasks, directory_key(address), {"$set": {"asked": digest}})


def follow(writes: Writes, tenant: Tenant, queues: Sequence[JsonObject], state: State) -> None:
    """Mark the tasks that a round of commands bears on, in its own transaction."""
    changes = [each for each in state.effects if isinstance(each, Revised | Erased)] if queues else []
    erased = {each.address for each in changes if isinstance(each, Erased)}
    for queue in map(queue_of, queues):
        own = [each for each in changes if queue.follows(each.address)]
        touched = dict.fromkeys(queue.address(each.address.record_id) for each in own)
        mark(writes, tenant, touched, create=bool(queue.sources))
        for each in own:
            if isinstance(each, Revised) and each.address in touched:
                _fulfil(writes, tenant, queue, each)
        # An error may quote an erased input, and so may what the holder of a lease is about to send.
        if keys := [
            directory_key(queue.address(each.record_id))
            for each in erased
            if queue.follows(each) or (not queue.sources and each.object_type == queue.object_type)
        ]:
            writes.update_all(tenant.tasks, {"_id": {"$in": keys}}, _afresh())
    if erased and not all(each["sources"] for each in queues):  # a function reads other subjects too
        writes.update_all(tenant.tasks, {"others": {"$in": list(map(row_digest, erased))}}, _afresh())
    for object_type, record_id in {Subject(each.object_type, each.record_id) for each in erased}:
        if all(each in erased for each in state.directory[record_id] if each.object_type == object_type):
            writes.delete_all(tenant.tasks, {"_id": under(record_id, object_type)})


def _fulfil(writes: Writes, tenant: Tenant, queue: Queue, target: Revised) -> None:
    """End the lease of the target's task, if the target was made from that task's inputs."""
    where: JsonObject = {"_id": directory_key(target.address)}
    for name in [name for name, _ in queue.sources] or [READS]:
        said = field_at(target.row, (*BASED_ON, name))
        where[f"basedOn.{name}"] = said if isinstance(said, str | int | float) else None
    writes.update_all(tenant.tasks, where, {"$unset": _ATTEMPTS})
    if not queue.sources and (digest := where[f"basedOn.{READS}"]):
        # Were it left for review, a later change would make work that nobody has asked for.
        writes.delete_all(tenant.tasks, where | {"asked": {"$in": [None, digest]}})


async def mark_all(tenant: Tenant, queue: Queue) -> None:
    async with patiently():
        where = {"queue": queue_key(queue), "due": {"$gt": UNREVIEWED}}
        await tenant.tasks.update_many(where, {"$set": _for_review()})


async def soonest(tenant: Tenant, queue: Queue, after: Instant = UNREVIEWED - 1) -> dict[str, Instant]:
    """For each value of `passed`, when its first task is due. That is one seek of the index each."""
    pipeline: list[JsonObject] = [
        {"$match": {"queue": queue_key(queue), "due": {"$gt": after}}},
        {"$sort": {"passed": 1, "due": 1}},
        {"$group": {"_id": "$passed", "due": {"$first": "$due"}}},
    ]
    return {each["_id"]: each["due"] for each in await driver.aggregate(tenant.tasks, pipeline)}


async def due(
    tenant: Tenant, queue: Queue, passed: list[str], by: Instant, first: int
) -> AsyncGenerator[list[Task], None]:
    """In batches, the addresses and stamps of the tasks that are due by then. One may come twice.

    Most claims need only the `first`, so those are read alone.
    """
    where = {"queue": queue_key(queue), "passed": {"$in": passed}, "due": {"$lte": by}}
    found = await driver.find(tenant.tasks, where, projection=["stamp"], limit=first)
    yield list(map(_task, found))
    if len(found) == first:
        async with aclosing(driver.find_batches(tenant.tasks, where, projection=["stamp"])) as batches:
            async for batch in batches:
                yield list(map(_task, batch))


def _parked(now: Instant) -> JsonObject:
    return {"attempts": {"$gte": MOST_ATTEMPTS}, "until": {"$lte": now}}


async def free(tenant: Tenant, queue: Queue, record_ids: list[str] | None, now: Instant) -> int:
    """Give parked tasks their attempts back. Returns how many there were."""
    where = {"queue": queue_key(queue), **_parked(now)}
    if record_ids is not None:
        where["_id"] = {"$in": [directory_key(queue.address(each)) for each in record_ids]}
    async with patiently():
        freed = await tenant.tasks.update_many(where, _afresh())
    return freed.matched_count


async def census(tenant: Tenant, queue: Queue, now: Instant) -> tuple[dict[str, int], list[Task]]:
    """How many tasks are pending, leased and parked, and some that have failed, the parked first."""
    ended, held = {"$lte": ["$until", now]}, {"$ifNull": ["$lease", False]}
    state = {
        "branches": [
            {"case": {"$and": [ended, {"$gte": ["$attempts", MOST_ATTEMPTS]}]}, "then": "parked"},
            {"case": {"$and": [held, {"$not": ended}]}, "then": "leased"},
        ],
        "default": "pending",
    }
    own = {"queue": queue_key(queue)}
    counts = await driver.aggregate(
        tenant.tasks, [{"$match": own}, {"$group": {"_id": {"$switch": state}, "count": {"$sum": 1}}}]
    )
    failing = [{"error": {"$exists": True}}, {"lease": {"$exists": True}, "until": {"$lte": now}}]
    order = [("attempts", -1), ("_id", 1)]
    failed = await driver.find(tenant.tasks, {**own, "$or": failing}, sort=order, limit=_MOST_ERRORS)
    return {each["_id"]: each["count"] for each in counts}, list(map(_task, failed))
