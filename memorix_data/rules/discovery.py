"""The edges that a row gives rise to."""

import hashlib
from dataclasses import dataclass

import orjson

from memorix_data.format.address import Address
from memorix_data.format.limits import Limit
from memorix_data.format.paths import Path, value_at
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.catalog import ContentType, DiscoveryRule
from memorix_data.rules.visibility import is_deleted


@dataclass(frozen=True, slots=True)
class Found:
    """One value that a rule found in a row: the other end's record id, or one of its identifier values."""

    relationship_id: str
    rule: DiscoveryRule
    value: str


def relationship_id(*parts: Json) -> str:
    """The same edge always gets the same id, so writing it twice cannot make two."""
    return hashlib.blake2b(orjson.dumps(parts), digest_size=16).hexdigest()


def found_values(record: JsonObject, path: Path) -> list[str]:
    """The distinct texts and integers at `path`, or in the array there, that could name a record."""
    value = value_at(record, path)
    texts = (
        str(each) for each in (value if isinstance(value, list) else [value]) if type(each) in (str, int)
    )
    return [
        text for text in dict.fromkeys(texts) if 0 < len(text) <= Limit.RECORD_ID.most and "\0" not in text
    ]


def discovered(content_type: ContentType, address: Address, row: JsonObject) -> tuple[Found, ...]:
    if not content_type.discovery or is_deleted(row):
        return ()
    values = [(rule, value) for rule in content_type.discovery for value in found_values(row, rule.path)]
    Limit.DISCOVERED.check(len(values), "/data")
    return tuple(
        Found(
            relationship_id(rule.definition_id, rule.id, rule.side, rule.path, *address, value), rule, value
        )
        for rule, value in values
    )
