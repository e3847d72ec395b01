"""Which records' vectors lag behind their text, as any worker can tell without asking the embedder.

A worker compares a set with its records once, and from then on only what has been written since. While
too many lag, the comparison stays unfinished, and goes on as they are embedded.
"""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from memorix_data.format.address import Address
from memorix_data.format.values import JsonObject
from memorix_data.rules.vectors import Recipe
from memorix_data.storage import changes, records
from memorix_data.storage.changes import Mark
from memorix_data.storage.layout import row_key, split_row_key
from memorix_data.storage.vectors import Shelf

_MOST_SETS = 1024
_MOST_KEYS = 100_000
_MOST_KEYS_OF_ALL = 500_000
_STEP = 256


@dataclass(slots=True)
class Lag:
    shelf: Shelf
    recipe: Recipe
    _keys: set[str] = field(default_factory=set)
    _reached: Mark | None = None
    _sequence: int = 0
    _walked: str | None = ""
    """The last key compared, or None if all are. If a request ends first, the next carries on."""
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def size(self) -> int:
        return len(self._keys)

    async def rows(self, now: Mark) -> set[str]:
        """The first keys of the live rows that lag. It reads nothing if the org has not been written."""
        tenant, route = self.shelf.tenant, self.shelf.content_type
        async with self._turn:
            while True:
                if self._reached is None:
                    self._sequence = (await self.shelf.head()).sequence
                    self._keys, self._reached, self._walked = set(), now, ""
                await self._compare_the_rest()
                if self._reached.covers(now):
                    break
                if changed := await changes.rows_changed(tenant, self._reached, now):
                    await self._compare_again(changed.keys_of(tenant.rows(route)))
                self._reached = changed.reached if changed else None
            if now.time > self._reached.time:  # so that a quiet org does not fall off the oplog
                self._reached = now
            return self._keys

    async def _compare_the_rest(self) -> None:
        if self._walked is not None and self.size < _MOST_KEYS:
            walk = records.walk(self.shelf.tenant, self.shelf.content_type, self.recipe.roots, self._walked)
            async with aclosing(walk):
                async for rows in walk:
                    self._keys |= await self._lagging(rows)
                    self._walked = rows[-1][1]["_id"] if rows else None
                    if self.size >= _MOST_KEYS:
                        self._trim()
                        return
            self._walked = None

    def _trim(self) -> None:
        """The keys that do not fit count as not yet compared."""
        if self.size > _MOST_KEYS:
            kept = sorted(self._keys)[:_MOST_KEYS]
            self._keys, self._walked = set(kept), kept[-1]

    async def _compare_again(self, changed: Collection[str]) -> None:
        """The rows that have changed, and those that lagged and have since been given a vector."""
        doubted = {key for key in changed if self._walked is None or key <= self._walked}
        shelf = self.shelf
        async with shelf.snapshot() as snapshot:
            if self._keys:
                async for stored in snapshot.after(self._sequence):
                    doubted |= self._keys.intersection(stored)
        keys = list(doubted)
        for start in range(0, len(keys), _STEP):
            step = keys[start : start + _STEP]
            rows = await records.rows_by_key(shelf.tenant, shelf.content_type, step, self.recipe.roots)
            lagging = await self._lagging(
                [(Address(*shelf.vector_set[:2], *split_row_key(key)), row) for key, row in rows.items()]
            )
            self._keys.difference_update(step)
            self._keys |= lagging
        self._trim()
        self._sequence = snapshot.head.sequence

    async def _lagging(self, rows: Sequence[tuple[Address, JsonObject]]) -> set[str]:
        held, recipe = await self.shelf.at((address for address, _ in rows), ["digest"]), self.recipe
        return await asyncio.to_thread(
            lambda: {
                row_key(address.record_id, address.variant)
                for address, row in rows
                if recipe.digest(recipe.text(row)) != held.get(address, {}).get("digest", "")
            }
        )


class Lags:
    """Those of the sets that were asked about last."""

    def __init__(self) -> None:
        self._lags: dict[tuple[str, str, Recipe], Lag] = {}

    def of(self, shelf: Shelf, recipe: Recipe) -> Lag:
        key = shelf.tenant.org, shelf.content_type.category, recipe
        lag = self._lags.pop(key, None) or Lag(shelf, recipe)
        size = lag.size + sum(each.size for each in self._lags.values())
        while self._lags and (len(self._lags) >= _MOST_SETS or size > _MOST_KEYS_OF_ALL):
            size -= self._lags.pop(next(iter(self._lags))).size
        self._lags[key] = lag
        return lag
