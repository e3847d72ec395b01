"""Reads by key: a subject's rows, a row's history, the directory, the ledger, and walks over whole routes."""

from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, count

import orjson

from memorix_data.format.address import Address
from memorix_data.format.limits import Limit
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType, ObjectType
from memorix_data.pacing import paced
from memorix_data.rules.commands import Slot
from memorix_data.storage import driver, histories
from memorix_data.storage.driver import Page, Session
from memorix_data.storage.failures import too_expensive
from memorix_data.storage.histories import HISTORY
from memorix_data.storage.layout import (
    Tenant,
    directory_address,
    directory_key,
    revision_key,
    split_row_key,
    under,
)

_LIVE = {"_system.state": {"$ne": "deleted"}}
_MOST_ENTRIES = 10_000
_WALK_STEP = 1000


async def rows_of_subject(tenant: Tenant, content_type: ContentType, record_id: str, budget: int) -> Page:
    where, options = (
        {"_id": under(record_id), **_LIVE},
        {"sort": [("_id", 1)], "projection": {"_markdown": False}},
    )
    return await driver.find_page(
        tenant.rows(content_type), where, _MOST_ENTRIES, budget=budget, packed=True, **options
    )


async def revision_of(
    tenant: Tenant, content_type: ContentType, address: Address, revision: int
) -> JsonObject | None:
    found = await driver.find(
        tenant.revisions(content_type.category), {"_id": revision_key(address, revision)}
    )
    await histories.fill_in(tenant, content_type, (each["record"] for each in found))
    return found[0]["record"] if found else None


async def history_page(
    tenant: Tenant, content_type: ContentType, address: Address, before: int | None, limit: int
) -> Page:
    """Revisions, newest first."""
    keys = under(*address) | ({"$lt": revision_key(address, before)} if before else {})
    revisions = tenant.revisions(content_type.category)
    page = await driver.find_page(revisions, {"_id": keys}, limit, packed=True, sort=[("_id", -1)])
    entries = [*page.documents, *filter(None, [page.following])]
    later: JsonObject = {}
    for index in compress(count(), await paced(histories.is_shortened(each["record"]) for each in entries)):
        record = entries[index]["record"]
        await histories.fill_in(tenant, content_type, [later, record])
        entries[index]["record"] = later = record
        page.size += len(orjson.dumps(record[HISTORY]))
        if index and page.size > Limit.PAGE.most:
            return Page(entries[:index], page.size, True, entries[index])
    return page


@dataclass(frozen=True, slots=True)
class LedgerFilter:
    object_type: ObjectType
    content_types: Sequence[str]
    record_id: str | None
    since: Instant | None


async def ledger_page(tenant: Tenant, wanted: LedgerFilter, after: str, limit: int) -> Page:
    """Ledger entries after the id `after`, oldest first."""
    owner = wanted.object_type
    where: JsonObject = {"_id": {"$gte": f"{max(wanted.since or 0, 0):014x}", "$gt": after}}
    if wanted.record_id:
        where["$or"] = [{"address": under(owner.id, name, wanted.record_id)} for name in wanted.content_types]
    else:
        where |= {"objectType": owner.id, "contentType": {"$in": wanted.content_types}}
    options: JsonObject = {
        "sort": [("_id", 1)],
        "projection": dict.fromkeys(
            ("address", "validFrom", "swept", "asOf", "restores", "body._markdown"), False
        ),
    }
    return await driver.find_page(tenant.ledger(owner.category), where, limit, packed=True, **options)


async def directory_entries(
    tenant: Tenant, record_ids: Iterable[str], deleted_too: bool = False
) -> list[tuple[Address, JsonObject]]:
    """The entries of these record ids' live rows, in order."""
    ranges = [{"_id": under(record_id)} for record_id in record_ids]
    return await _entries(tenant, {"$or": ranges}, deleted_too) if ranges else []


async def directory_entries_holding(
    tenant: Tenant, value: str, deleted_too: bool
) -> list[tuple[Address, JsonObject]]:
    """The entries of live rows that have, or once had, this identifier value."""
    return await _entries(tenant, {"values": value}, deleted_too)


async def _entries(tenant: Tenant, where: JsonObject, deleted_too: bool) -> list[tuple[Address, JsonObject]]:
    wanted = where if deleted_too else where | {"deleted": {"$exists": False}}
    kept = ["title", "identifiers", "deleted"]
    page = await driver.find_page(tenant.directory, wanted, _MOST_ENTRIES, projection=kept)
    if page.cut_short:
        raise too_expensive(f"limit of {_MOST_ENTRIES:,} directory entries")
    return sorted(
        ((directory_address(each["_id"]), each) for each in page.documents), key=lambda each: each[0]
    )


async def ids_taken(tenant: Tenant, object_type: str, record_ids: Collection[str]) -> set[str]:
    """Those of the ids under which the object type has a row, even a logically deleted one."""
    if not record_ids:
        return set()
    where = {"$or": [{"_id": under(record_id, object_type)} for record_id in record_ids]}
    entries = await driver.find(tenant.directory, where, projection=["_id"])
    return {directory_address(entry["_id"]).record_id for entry in entries}


async def load_observations(
    tenant: Tenant, slots: Mapping[Address, Slot], session: Session | None = None
) -> None:
    """Give the slots that have a row the times that the directory keeps for it."""
    if keyed := {directory_key(address): slot for address, slot in slots.items() if slot.row}:
        where, times = {"_id": {"$in": list(keyed)}}, ["observedAt", "releasedAt", "foretold"]
        for entry in await driver.find(tenant.directory, where, projection=times, session=session):
            slot = keyed[entry["_id"]]
            slot.observed_at, slot.released_at = entry.get("observedAt"), entry.get("releasedAt")
            if "foretold" in entry:
                slot.foretold += (entry["foretold"],)


async def walk(
    tenant: Tenant, content_type: ContentType, paths: Sequence[str] | None, after: str = ""
) -> AsyncGenerator[list[tuple[Address, JsonObject]], None]:
    """The live rows after the key `after`, in address order and in bounded steps, cut down to `paths`.

    Each step is a short read of its own, so a walk may take any time, and may meet rows written during it.
    """
    projection = {"_markdown": False} if paths is None else ["_id", *paths]
    while True:
        where = {"_id": {"$gt": after}, **_LIVE}
        page = await driver.find_page(
            tenant.rows(content_type), where, _WALK_STEP, sort=[("_id", 1)], projection=projection
        )
        yield _addressed(content_type, page.documents)
        if not page.cut_short:
            return
        after = page.documents[-1]["_id"]


async def live_rows(
    tenant: Tenant, content_type: ContentType, record_ids: Sequence[str], paths: Sequence[str]
) -> list[tuple[Address, JsonObject]]:
    """Every variant's live row for these record ids, cut down to `paths`."""
    if not record_ids:
        return []
    where = {"$or": [{"_id": under(record_id)} for record_id in record_ids], **_LIVE}
    return _addressed(
        content_type, await driver.find(tenant.rows(content_type), where, projection=["_id", *paths])
    )


def _addressed(content_type: ContentType, rows: Iterable[JsonObject]) -> list[tuple[Address, JsonObject]]:
    return [
        (Address(content_type.object_type, content_type.id, *split_row_key(row["_id"])), row) for row in rows
    ]


async def rows_by_key(
    tenant: Tenant, content_type: ContentType, keys: Sequence[str], paths: Sequence[str]
) -> dict[str, JsonObject]:
    """The live rows with these keys, cut down to `paths`."""
    rows = await driver.find(
        tenant.rows(content_type), {"_id": {"$in": keys}, **_LIVE}, projection=["_id", *paths]
    )
    return {row["_id"]: row for row in rows}


async def subject_revisions(
    tenant: Tenant, content_type: ContentType, after: str | None
) -> AsyncIterator[dict[str, int]]:
    """In steps, each record id after `after` with the revision of its default variant, else its first."""
    step: dict[str, int] = {}
    async for rows in walk(tenant, content_type, ["revision"], "" if after is None else under(after)["$lt"]):
        for address, row in rows:
            if address.record_id not in step and len(step) == _WALK_STEP:
                yield step
                step = {}
            if address.record_id not in step or address.variant == content_type.default_variant:
                step[address.record_id] = row["revision"]
    yield step
