"""Operations on several collections, sent together."""

from collections.abc import Iterator, Mapping
from typing import Any

from bson.raw_bson import RawBSONDocument
from pymongo import DeleteMany, InsertOne, ReplaceOne, UpdateMany, UpdateOne
from pymongo.errors import BulkWriteError, OperationFailure

from memorix_data.format.limits import MIB
from memorix_data.format.values import JsonObject
from memorix_data.storage import driver
from memorix_data.storage.codec import encode
from memorix_data.storage.driver import Client, Collection, Filter, Session

_MOST_BYTES = 15 * MIB  # the driver refuses a command of over 16 MiB, its namespaces included
_MOST_OPERATIONS = 50_000
_REPLACED_AT_ONCE, _SMALL_BYTES = 250, 32 * 1024


class Writes:
    """The operations on one collection run in the order in which they were added.

    They are kept in the form of MongoDB 8's `bulkWrite` command, which is sent directly: the driver's own
    wrapper cannot read its reply as raw BSON.
    """

    def __init__(self) -> None:
        self._collections: dict[int, tuple[int, Collection, list[JsonObject]]] = {}

    def __bool__(self) -> bool:
        return bool(self._collections)

    def _add(self, kind: str, collection: Collection, operation: JsonObject) -> None:
        entry = self._collections.get(id(collection))
        if entry is None:
            entry = self._collections[id(collection)] = (len(self._collections), collection, [])
        entry[2].append({kind: entry[0], **operation})

    def insert(self, collection: Collection, document: Mapping[str, Any]) -> None:
        self._add("insert", collection, {"document": document})

    def replace(
        self, collection: Collection, key: str, document: RawBSONDocument, *, upsert: bool = False
    ) -> None:
        self._add("update", collection, {"filter": {"_id": key}, "updateMods": document, "upsert": upsert})

    def replace_all(self, collection: Collection, documents: Mapping[str, RawBSONDocument]) -> None:
        """By key. One pipeline for many takes two thirds of the time, and the oplog gets only the changes."""
        small = [key for key, each in documents.items() if len(each.raw) <= _SMALL_BYTES]
        for key in documents.keys() - small:
            self.replace(collection, key, documents[key])
        for start in range(0, len(small), _REPLACED_AT_ONCE):
            keys = small[start : start + _REPLACED_AT_ONCE]
            place = {"$indexOfArray": [{"$literal": keys}, "$_id"]}
            own = {"$arrayElemAt": [{"$literal": [documents[key] for key in keys]}, place]}
            self.update_all(collection, {"_id": {"$in": keys}}, [{"$replaceWith": own}])

    def update(
        self, collection: Collection, key: str, change: JsonObject | list[JsonObject], *, upsert: bool = False
    ) -> None:
        self._add("update", collection, {"filter": {"_id": key}, "updateMods": change, "upsert": upsert})

    def update_all(
        self, collection: Collection, where: Filter, change: JsonObject | list[JsonObject]
    ) -> None:
        self._add("update", collection, {"filter": where, "updateMods": change, "multi": True})

    def delete_all(self, collection: Collection, where: Filter) -> None:
        self._add("delete", collection, {"filter": where, "multi": True})

    async def send(self, client: Client, session: Session) -> None:
        if (await driver.describe(client)).has_bulk_write:
            namespaces = [{"ns": collection.full_name} for _, collection, _ in self._collections.values()]
            for operations in self._messages():
                command = {"bulkWrite": 1, "ops": operations, "nsInfo": namespaces, "errorsOnly": True}
                reply = await client.admin.command(command, session=session)
                if reply["nErrors"]:
                    raise _failure(reply["cursor"]["firstBatch"][0])
            return
        for _, collection, plain in self._collections.values():
            try:
                await collection.bulk_write([_for_mongodb_7(each) for each in plain], session=session)
            except BulkWriteError as error:
                raise _failure(error.details["writeErrors"][0]) from None

    def _messages(self) -> Iterator[list[RawBSONDocument]]:
        message: list[RawBSONDocument] = []
        size = 0
        for _, _, operations in self._collections.values():
            for operation in operations:
                encoded = encode(operation)
                size += len(encoded.raw)
                if message and (size > _MOST_BYTES or len(message) == _MOST_OPERATIONS):
                    yield message
                    message, size = [], len(encoded.raw)
                message.append(encoded)
        if message:
            yield message


def _for_mongodb_7(operation: JsonObject) -> Any:
    match operation:
        case {"document": document}:
            return InsertOne(document)
        case {"delete": _, "filter": where}:
            return DeleteMany(where)
        case {"multi": True, "filter": where, "updateMods": change}:
            return UpdateMany(where, change)
    kind = ReplaceOne if isinstance(operation["updateMods"], RawBSONDocument) else UpdateOne
    return kind(operation["filter"], operation["updateMods"], upsert=operation["upsert"])


def _failure(write_error: Mapping[str, Any]) -> OperationFailure:
    """Only the code is kept: MongoDB's message may quote a record."""
    return OperationFailure("an operation of a bulk write failed", write_error["code"])
