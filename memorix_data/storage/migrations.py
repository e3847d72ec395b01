"""The migrations that an org has applied. Each route's document lists its own, in order."""

import json
from collections import defaultdict
from collections.abc import Iterable

import orjson

from memorix_data.format.times import MILLISECOND, Instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.migrations import Applied
from memorix_data.storage import clock, driver
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import NUL, Tenant


async def load_applied(tenant: Tenant, session: Session | None = None) -> list[Applied]:
    where = {"migrations": {"$exists": True}}
    return [
        Applied(each["id"], json.loads(each["body"]), dict(each["times"]), each["since"], each.get("runId"))
        for route in await driver.find(tenant.routes, where, projection=["migrations"], session=session)
        for each in route["migrations"]
    ]


async def save_applied(tenant: Tenant, applied: Iterable[Applied], session: Session) -> None:
    """`applied` has every migration of the routes that it names."""
    routes: defaultdict[str, list[JsonObject]] = defaultdict(list)
    for each in applied:
        body, times = orjson.dumps(each.body).decode(), list(each.times.items())
        entry = {"id": each.id, "body": body, "times": times, "since": each.since, "runId": each.run_id}
        routes[NUL.join(each.route)].append(entry)
    for key, entries in routes.items():
        await tenant.routes.update_one({"_id": key}, {"$set": {"migrations": entries}}, session=session)


async def divide_time(tenant: Tenant, session: Session) -> Instant:
    """In a change of the catalog: a time after that of every earlier write, and not after any later one's."""
    written = [each["written"] for each in await driver.find(tenant.fences, {}, session=session)]
    since: Instant = (max(await clock.now(tenant.client, session), *written) // MILLISECOND + 1) * MILLISECOND
    await tenant.fences.update_many({}, {"$max": {"written": since}}, session=session)
    return since
