"""What all the workers of a deployment share."""

import secrets

from pymongo import ReturnDocument

from memorix_data.errors import StartupError
from memorix_data.storage import driver
from memorix_data.storage.driver import SYSTEM_DATABASE, Client, Collection
from memorix_data.storage.failures import patiently
from memorix_data.storage.layout import STORAGE_FORMAT


def collection(client: Client) -> Collection:
    return client[SYSTEM_DATABASE]["secrets"]


async def cursor_secret(client: Client) -> bytes:
    """The key that signs cursors, made by whichever worker starts first. Refuses a newer storage format."""
    async with patiently():
        stored = await driver.find_and_update(
            collection(client),
            {"_id": "cursors"},
            {"$setOnInsert": {"secret": secrets.token_bytes(32), "format": STORAGE_FORMAT}},
            upsert=True,
            return_document=ReturnDocument.AFTER,
        )
    if stored["format"] > STORAGE_FORMAT:
        raise StartupError(
            f"This database is in storage format {stored['format']} and this release reads up to "
            f"{STORAGE_FORMAT}: run the release that wrote it, or a later one."
        )
    return bytes(stored["secret"])
