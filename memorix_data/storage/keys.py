"""Access keys. Only a key's hash is stored, as its `_id`."""

from memorix_data.format.values import JsonObject
from memorix_data.storage import driver
from memorix_data.storage.driver import SYSTEM_DATABASE, Client, Collection
from memorix_data.storage.failures import patiently


def _keys(client: Client) -> Collection:
    return client[SYSTEM_DATABASE]["keys"]


async def save_key(client: Client, digest: str, key: JsonObject) -> None:
    async with patiently():
        await _keys(client).insert_one({"_id": digest, **key})


async def find_keys(client: Client, match: JsonObject) -> list[JsonObject]:
    return await driver.find(_keys(client), match, projection={"_id": False}, sort=[("createdAt", 1)])


async def delete_keys(client: Client, match: JsonObject) -> int:
    async with patiently():
        return (await _keys(client).delete_many(match)).deleted_count
