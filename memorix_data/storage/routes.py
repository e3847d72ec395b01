"""Every route that an org has ever declared, so that rows stay reachable after their type is dropped."""

from collections.abc import Iterable

from pymongo import UpdateOne

from memorix_data.format.profiles import DeletionPolicy, Discriminator, Profile, parse_deletion
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.storage import driver
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import NUL, Tenant


def route_key(content_type: ContentType) -> str:
    return f"{content_type.object_type}{NUL}{content_type.id}"


async def load_routes(tenant: Tenant, session: Session | None = None) -> list[ContentType]:
    """Each route, with only what is needed to find and purge its rows."""
    return list(
        map(_route, await driver.find(tenant.routes, {}, projection={"migrations": False}, session=session))
    )


def _route(document: JsonObject) -> ContentType:
    object_type, content_type = document["_id"].split(NUL)
    path = document["discriminator"]
    discriminator = Discriminator(tuple(path), default=document["defaultVariant"] or None) if path else None
    deletion = parse_deletion(document["deletion"]) or DeletionPolicy()
    profile = Profile(content_type, discriminator=discriminator, deletion=deletion)
    return ContentType(object_type, content_type, document["category"], profile)


async def save_routes(
    tenant: Tenant, declared: Iterable[ContentType], forgotten: Iterable[ContentType], session: Session
) -> None:
    if updates := [
        UpdateOne({"_id": route_key(each)}, {"$set": _document(each)}, upsert=True) for each in declared
    ]:
        await tenant.routes.bulk_write(updates, session=session)
    if keys := [route_key(each) for each in forgotten]:
        await tenant.routes.delete_many({"_id": {"$in": keys}}, session=session)


def _document(content_type: ContentType) -> JsonObject:
    discriminator = content_type.discriminator
    return {
        "category": content_type.category,
        "discriminator": list(discriminator.path) if discriminator else None,
        "defaultVariant": content_type.default_variant,
        "deletion": (content_type.profile.deletion if content_type.profile else DeletionPolicy()).to_json(),
    }


async def has_rows(tenant: Tenant, content_type: ContentType, session: Session | None = None) -> bool:
    return bool(
        await driver.find(tenant.rows(content_type), {}, projection=["_id"], limit=1, session=session)
    )


async def move_ledger(tenant: Tenant, route: ContentType, category: str, session: Session) -> None:
    """Take a route's ledger entries along to its new category, so that they can still be read and purged."""
    source = tenant.ledger(route.category)
    entries = {"objectType": route.object_type, "contentType": route.id}
    while batch := await driver.find(source, entries, limit=100, session=session):
        await tenant.ledger(category).insert_many(batch, session=session)
        await source.delete_many({"_id": {"$in": [entry["_id"] for entry in batch]}}, session=session)


async def sweep_times(
    tenant: Tenant, route: ContentType, session: Session | None = None
) -> dict[str, Instant]:
    """By mapping id: the latest `observedAt` of its sweeps."""
    found = await driver.find(
        tenant.routes, {"_id": route_key(route)}, projection=["sweeps"], session=session
    )
    return {each["mappingId"]: each["at"] for document in found for each in document.get("sweeps", ())}


async def pruned_before(tenant: Tenant) -> dict[tuple[str, str], Instant]:
    """By object type and content type: the time before which history has been dropped."""
    pruned = await driver.find(
        tenant.routes, {"prunedBefore": {"$exists": True}}, projection=["prunedBefore"]
    )
    return {tuple(document["_id"].split(NUL)): document["prunedBefore"] for document in pruned}
