"""JSON to BSON and back, exactly."""

from typing import Any

import bson
from bson.codec_options import CodecOptions, TypeDecoder, TypeRegistry
from bson.dbref import DBRef
from bson.errors import InvalidBSON
from bson.int64 import Int64
from bson.raw_bson import RawBSONDocument

from memorix_data.format.limits import Limit
from memorix_data.format.markdown import shortened
from memorix_data.format.values import JsonObject


class _PlainInt(TypeDecoder):
    """jsonschema-rs and orjson refuse the driver's subclass of int."""

    bson_type = Int64

    def transform_bson(self, value: Any) -> int:
        return int(value)


class _NoReference(TypeDecoder):
    """The driver turns {"$ref", "$id"} into a DBRef, which loses keys and their order."""

    bson_type = DBRef

    def transform_bson(self, value: Any) -> None:
        raise InvalidBSON("this document has to be decoded by hand")


_OPTIONS: CodecOptions[JsonObject] = CodecOptions(type_registry=TypeRegistry([_PlainInt(), _NoReference()]))


def encode(document: JsonObject) -> RawBSONDocument:
    """Encode once; the result can be stored, or embedded in other documents, at the cost of a copy."""
    return RawBSONDocument(bson.encode(document))


def encode_row(row: JsonObject) -> RawBSONDocument:
    """A row within the stored record limit. Markdown that the service rendered gives way to the record."""
    encoded = encode(row)
    excess = len(encoded.raw) - Limit.STORED_RECORD.most
    # A row that is stored can be deleted: the note of that fits in what the limit leaves of MongoDB's 16 MiB.
    if excess > 0 and row["_system"]["state"] != "deleted":
        markdown = row["_markdown"]
        if markdown["source"] == "json":
            encoded = encode(
                row | {"_markdown": markdown | {"content": shortened(markdown["content"], excess)}}
            )
        Limit.STORED_RECORD.check(len(encoded.raw))
    return encoded


def decode(document: RawBSONDocument) -> JsonObject:
    try:
        return bson.decode(document.raw, _OPTIONS)
    except InvalidBSON:
        return _object_by_hand(document)


def decode_all(documents: list[RawBSONDocument]) -> list[JsonObject]:
    """One call for them all takes two thirds of the time."""
    try:
        return bson.decode_all(b"".join([document.raw for document in documents]), _OPTIONS)
    except InvalidBSON:
        return list(map(_object_by_hand, documents))


def _object_by_hand(document: RawBSONDocument) -> JsonObject:
    # Trying the driver at each level would decode all that comes before a reference once for each.
    if b"$ref\0" not in bytes(document.raw):
        return bson.decode(document.raw, _OPTIONS)
    return {key: _by_hand(value) for key, value in document.items()}


def _by_hand(value: Any) -> Any:
    if isinstance(value, RawBSONDocument):
        return _object_by_hand(value)
    if isinstance(value, list):
        return [_by_hand(element) for element in value]
    return int(value) if isinstance(value, Int64) else value
