"""Which stored records a new catalog would refuse, hide or expire."""

import time
from collections.abc import Callable
from contextlib import aclosing

from memorix_data.errors import Code, MemorixError
from memorix_data.format import times
from memorix_data.format.address import Address
from memorix_data.format.values import Json, JsonObject, same
from memorix_data.grammar.evaluation import matcher
from memorix_data.grammar.predicates import NOTHING
from memorix_data.metadata.catalog import Catalog, ContentType
from memorix_data.rules.checks import check_content, check_envelope
from memorix_data.rules.visibility import public
from memorix_data.rules.writing import check_variant
from memorix_data.storage import records
from memorix_data.storage.layout import Tenant

MOST_ROWS = 100_000
"""The scan of one content type stops here, or when the whole scan has taken `MOST_SECONDS`."""
MOST_SECONDS = 20
_MOST_EXAMPLES = 20
_EXPIRED = "RECORD_EXPIRED"


async def impact_of(tenant: Tenant, before: Catalog, after: Catalog) -> list[JsonObject]:
    """One entry for each content type that has rows, and whose rules change or which is dropped."""
    old = {(each.object_type, each.id): each for each in before.content_types()}
    new = {(each.object_type, each.id): each for each in after.content_types()}
    deadline = time.monotonic() + MOST_SECONDS
    impact = []
    for key, stored in {**before.dropped, **old}.items():
        if key in new and not (key in old and _same_rules(before, old[key], after, new[key])):
            entry = await _scan(tenant, stored, _refusal_by(new[key]), deadline)
        elif key in old and key not in new:
            known = stored.object_type in after.object_types
            code = Code.ROUTE_UNKNOWN_CONTENT_TYPE if known else Code.ROUTE_UNKNOWN_OBJECT_TYPE
            entry = await _scan(tenant, stored, _hidden_as(code), deadline)
        else:
            continue
        if entry["scanned"]:
            impact.append({"objectType": stored.object_type, "contentType": stored.id, **entry})
    return impact


_Judge = Callable[[Address, JsonObject], JsonObject | None]


def _hidden_as(code: Code) -> _Judge:
    return lambda _address, _row: {"code": code.name}


def _refusal_by(content_type: ContentType) -> _Judge:
    is_due = matcher(content_type.expiry.due(times.now()) if content_type.expiry else NOTHING)

    def judge(address: Address, row: JsonObject) -> JsonObject | None:
        if is_due(row):
            return {"code": _EXPIRED}
        record = public(row)
        try:
            check_envelope(content_type, record)
            check_variant(content_type, address, record)
            check_content(content_type, address.variant, record)
        except MemorixError as error:
            # The place and not the message, which would quote content to a key that may not read it.
            return {"code": error.code.name, "path": error.issues[0].path if error.issues else ""}
        return None

    return judge


async def _scan(tenant: Tenant, stored: ContentType, judge: _Judge, deadline: float) -> JsonObject:
    entry: JsonObject = {"scanned": 0, "complete": True, "failing": 0, "expiring": 0, "examples": []}
    async with aclosing(records.walk(tenant, stored, None)) as steps:
        async for rows in steps:
            if entry["scanned"] and (entry["scanned"] >= MOST_ROWS or time.monotonic() > deadline):
                return entry | {"complete": not rows}
            entry["scanned"] += len(rows)
            for address, row in rows:
                if fault := judge(address, row):
                    entry["failing"] += 1
                    entry["expiring"] += fault["code"] == _EXPIRED
                    if len(entry["examples"]) < _MOST_EXAMPLES:
                        entry["examples"].append(
                            {"recordId": address.record_id, "variant": address.variant, **fault}
                        )
    return entry


def _same_rules(before: Catalog, old: ContentType, after: Catalog, new: ContentType) -> bool:
    return (old.profile, old.fields, old.expiry) == (new.profile, new.fields, new.expiry) and same(
        _schemas(before, old), _schemas(after, new)
    )


def _schemas(catalog: Catalog, content_type: ContentType) -> list[Json]:
    return [
        declared["schema"]
        for pack in catalog.packs.values()
        for owner in pack.get("objectTypes") or ()
        for declared in owner["contentTypes"]
        if (owner["id"], declared["id"]) == (content_type.object_type, content_type.id)
        and declared.get("schema")
    ]
