"""A record's `_history` only grows, so its revisions would repeat it in storage that grows with the square.

A revision keeps only the length of a long `_history`. The entries are the first ones of the current row's,
unless a later write replaced them: that write gives the revision before it the whole array.
"""

from collections.abc import Iterable

from memorix_data.format.address import Address
from memorix_data.format.values import JsonObject, same
from memorix_data.metadata.catalog import ContentType
from memorix_data.storage import driver
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import Tenant, revision_key, split_row_key, under

HISTORY = "_history"
LONGEST_REPEATED = 8


def is_long(row: JsonObject) -> bool:
    return len(row.get(HISTORY, ())) > LONGEST_REPEATED


def is_shortened(record: JsonObject) -> bool:
    return isinstance(record.get(HISTORY), int)


def is_replaced(before: JsonObject, row: JsonObject) -> bool:
    """Whether the revisions up to `before` can no longer find their entries in `row`."""
    return is_long(before) and not same(before[HISTORY], row.get(HISTORY, [])[: len(before[HISTORY])])


async def fill_in(
    tenant: Tenant, content_type: ContentType, records: Iterable[JsonObject], session: Session | None = None
) -> None:
    """Give stored revisions their `_history` back. Those of one row are quickest newest first."""
    later: JsonObject = {}
    for record in records:
        if is_shortened(record):
            follows = (later.get("_id"), later.get("revision")) == (record["_id"], record["revision"] + 1)
            entries = later[HISTORY] if follows else await _entries(tenant, content_type, record, session)
            record[HISTORY] = entries[: record[HISTORY]]
        later = record


async def _entries(
    tenant: Tenant, content_type: ContentType, record: JsonObject, session: Session | None
) -> list[JsonObject]:
    # The row is read first: if a write replaces its entries meanwhile, the second read finds the old ones.
    rows = await driver.find(
        tenant.rows(content_type), {"_id": record["_id"]}, projection=[HISTORY], session=session
    )
    address = Address(content_type.object_type, content_type.id, *split_row_key(record["_id"]))
    keys = under(*address) | {"$gte": revision_key(address, record["revision"])}
    whole = await driver.find(
        tenant.revisions(content_type.category),
        {"_id": keys, f"record.{HISTORY}": {"$type": "array"}},
        projection=[f"record.{HISTORY}"],
        sort=[("_id", 1)],
        limit=1,
        session=session,
    )
    holder = whole[0]["record"] if whole else rows[0] if rows else {}  # none, if it has just been erased
    return list(holder.get(HISTORY, ()))
