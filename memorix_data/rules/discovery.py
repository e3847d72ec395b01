"""The edges that a row gives rise to."""

import hashlib
import math
from dataclasses import dataclass
from itertools import product

import orjson

from memorix_data.format.address import Address
from memorix_data.format.limits import Limit
from memorix_data.format.paths import Path, value_at
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.catalog import ContentType, RecordRule, Rule
from memorix_data.rules.visibility import is_deleted


@dataclass(frozen=True, slots=True)
class Found:
    """One edge that a rule found in a row."""

    relationship_id: str
    rule: Rule
    values: tuple[str, ...]
    """For each end that the row's own subject does not take, a record id or an identifier value."""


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


def found_by(rule: Rule, address: Address, row: JsonObject) -> list[list[str]]:
    """The values for each end that the rule looks for. Every choice of one from each makes an edge."""
    if not isinstance(rule, RecordRule):
        return [[] if is_deleted(row) else found_values(row, rule.path)]
    counts = not is_deleted(row) and rule.passes(address.keyed(row))
    return [found_values(row, path) if counts else [] for path in rule.paths]


def discovered(content_type: ContentType, address: Address, row: JsonObject) -> tuple[Found, ...]:
    if not content_type.discovery:
        return ()
    found = [(rule, found_by(rule, address, row)) for rule in content_type.discovery]
    Limit.DISCOVERED.check(sum(math.prod(map(len, ends)) for _, ends in found), "/data")
    return tuple(
        Found(relationship_id(*_identity(rule), *address, *values), rule, values)
        for rule, ends in found
        for values in product(*ends)
    )


def _identity(rule: Rule) -> tuple[Json, ...]:
    reads = (rule.digest,) if isinstance(rule, RecordRule) else (rule.side, rule.path)
    return rule.definition_id, rule.id, *reads
