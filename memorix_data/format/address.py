"""Where a record lives, and which names are safe to route by."""

import re
from typing import NamedTuple

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import Limit
from memorix_data.format.values import JsonObject, check_storable

CATEGORIES = ("entity", "event", "knowledge")
RESERVED_CONTENT_TYPE = "relationships"

# MongoDB allows a sharded namespace 235 bytes: 63 for the database, a dot, two ids and a hyphen.
LONGEST_TYPE_ID = 80
_TYPE_ID = re.compile(rf"[a-z][a-z0-9-]{{0,{LONGEST_TYPE_ID - 1}}}")


class Address(NamedTuple):
    object_type: str
    content_type: str
    record_id: str
    variant: str

    def to_json(self) -> JsonObject:
        return {
            "objectType": self.object_type,
            "contentType": self.content_type,
            "recordId": self.record_id,
            "variant": self.variant,
        }

    def keyed(self, record: JsonObject) -> JsonObject:
        """The record as a filter needs it, which reads the variant from a row's key."""
        return record | {"_id": f"{self.record_id}\0{self.variant}"}

    def __str__(self) -> str:
        variant = f" (variant {self.variant!r})" if self.variant else ""
        return f"{self.object_type}/{self.content_type} {self.record_id!r}{variant}"


class Subject(NamedTuple):
    """What the rows of one record id in one object type describe."""

    object_type: str
    record_id: str

    def to_json(self) -> JsonObject:
        return {"objectType": self.object_type, "recordId": self.record_id}


def database_name(org: str, category: str) -> str:
    return f"{org.replace('.', '~')}-memorix-{category}"


def is_type_id(text: str) -> bool:
    """Whether `text` can name an object type or a content type."""
    return _TYPE_ID.fullmatch(text) is not None


def checked_key(text: str, limit: Limit, at: str, code: Code = Code.BAD_REQUEST) -> str:
    """A record id or a variant. NUL joins these into stored keys, so it cannot be part of one."""
    if "\0" in text:
        raise MemorixError.at(code, at, f"a {limit.label} cannot hold NUL")
    if not text.isascii():
        check_storable(text, code, at=at)
    limit.check(len(text.encode()), at)
    return text
