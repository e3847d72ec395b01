"""The first records of an order, gathered in bounded memory."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import orjson

from memorix_data.format.address import Address
from memorix_data.format.limits import Limit
from memorix_data.format.values import Json, JsonObject
from memorix_data.packed import LARGE_BYTES, Packed
from memorix_data.planning.order import Position, order_key, resume_point
from memorix_data.storage.layout import split_row_key

PAGE_BYTES = Limit.PAGE.most - 256 * 1024
"""Leaves room for the rest of the reply."""
_MOST_LIGHT_VALUES = 200_000


class Hit(NamedTuple):
    record: JsonObject
    """As the reply shows it. In a large page it is `Packed`: `reshaped` makes other things of those."""
    key: str
    values: tuple[Json, ...] = ()

    @property
    def address(self) -> Address:
        return Address(self.record["objectType"], self.record["contentType"], *split_row_key(self.key))

    @property
    def position(self) -> Position:
        return Position(self.values, self.address)


def size_of(item: Json) -> int:
    """The bytes that an item adds to a reply."""
    return len(orjson.dumps(item)) + 1


def _is_light(text: bytes, budget: int) -> bool:
    """Whether these records fit, and take little memory decoded. Packing would only slow such a page."""
    if len(text) >= min(budget, 4 * LARGE_BYTES):
        return False
    return len(text) <= LARGE_BYTES or sum(map(text.count, b",{[")) <= _MOST_LIGHT_VALUES


@dataclass(slots=True)
class Page:
    """Up to `limit` hits in `budget` bytes. The first is kept whatever its size, so that paging advances."""

    limit: int
    descending: tuple[bool, ...] = ()
    budget: int = PAGE_BYTES
    hits: list[Hit] = field(default_factory=list)
    following: Hit | None = None
    """The first hit that did not fit."""

    @property
    def records(self) -> list[JsonObject]:
        return [hit.record for hit in self.hits]

    @property
    def size(self) -> int:
        return size_of(self.records)

    @property
    def resume_at(self) -> Position | None:
        if self.following is None:
            return None
        return resume_point(self.hits[-1].position, self.following.position, self.descending)

    def add(self, hits: Iterable[Hit], *, appended: bool = False) -> None:
        """Keep the best. Hits that are `appended` are in order, and follow every earlier one."""
        if not (new := list(hits)):
            return
        pool = [*self.hits, *([self.following] if self.following else ()), *new]
        if not appended:
            pool.sort(key=lambda hit: order_key(hit.position, self.descending))
        del pool[self.limit + 1 :]
        fitting, records = min(len(pool), self.limit), [hit.record for hit in pool]
        # Nearly every page is small, and weighing it whole is three times quicker than weighing its records.
        if Packed in map(type, records) or not _is_light(orjson.dumps(records), self.budget):
            packed = [each if isinstance(each, Packed) else Packed(each) for each in records]
            pool = [Hit(record, hit.key, hit.values) for record, hit in zip(packed, pool, strict=True)]
            sizes = list(accumulate(record.size + 1 for record in packed[:fitting]))
            fitting = max(bisect_right(sizes, self.budget), min(fitting, 1))
        self.hits, self.following = pool[:fitting], pool[fitting] if fitting < len(pool) else None

    def is_closed_to(self, hit: Hit) -> bool:
        """Whether nothing after this hit could change the page."""
        if self.following is None:
            return False
        return not order_key(hit.position, self.descending) < order_key(
            self.following.position, self.descending
        )
