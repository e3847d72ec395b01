"""One set's vectors in memory, and the bounds on their cosines with a query that a scan of them gives."""

import asyncio
import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from memorix_data.format.address import Address
from memorix_data.rules.effects import VectorHead
from memorix_data.rules.vectors import FLOAT
from memorix_data.storage.layout import row_key, split_row_key

T = TypeVar("T")

_ROW_OVERHEAD = 48
"""The bytes beside a vector, apart from its key's characters. No row has a Python object of its own."""
_INLINE_NUMBERS = 2**18
"""Work on this few numbers costs less than a thread does."""
_THREAD_NUMBERS = 2**23
_THREADS = min(os.cpu_count() or 1, 8)
_SPARE = 2
_STRIDE = 64


def row_bytes(dimensions: int, quantized: bool) -> int:
    return dimensions * (1 if quantized else FLOAT.itemsize) + _ROW_OVERHEAD


def directions(vectors: Sequence[bytes], dimensions: int) -> NDArray[np.float64]:
    """The vectors at length 1, a row each. No square of a 32-bit float overflows or vanishes here."""
    rows = np.frombuffer(b"".join(vectors), FLOAT).reshape(-1, dimensions).astype(np.float64)
    lengths = np.sqrt((rows * rows).sum(axis=1, keepdims=True))
    return rows / np.where(lengths, lengths, 1)


async def best_cosines(records: Sequence[bytes], direction: NDArray[np.float64]) -> list[float]:
    """For each record's vectors, the highest cosine."""
    starts = np.cumsum([0, *map(len, records)]) // (len(direction) * FLOAT.itemsize)

    def best() -> list[float]:
        # Not a matrix product, whose last bits depend on a row's place: a cursor holds a score.
        cosines = (directions(records, len(direction)) * direction).sum(axis=1)
        return list(np.maximum.reduceat(cosines, starts[:-1]).tolist())

    return await _computed(starts[-1] * len(direction), best)


async def _computed(numbers: int, work: Callable[[], T]) -> T:
    return work() if numbers < _INLINE_NUMBERS else await asyncio.to_thread(work)


class _Coded(NamedTuple):
    """Directions as a matrix keeps them. A row times its scale is within `error` of the true one."""

    rows: NDArray[Any]
    scales: NDArray[Any]
    error: float

    @classmethod
    def of(cls, exact: NDArray[np.float64], quantized: bool) -> "_Coded":
        if not quantized:
            return cls(exact.astype(np.float32), np.ones(len(exact)), 0)
        peaks = np.abs(exact).max(axis=1, keepdims=True)
        rows = np.rint(exact * (127 / np.where(peaks, peaks, 1)))
        scales = 1 / np.linalg.norm(rows, axis=1).clip(1)
        error = np.linalg.norm(exact - rows * scales[:, None], axis=1).max(initial=0)
        return cls(rows.astype(np.int8), scales, float(error))


class Probe(NamedTuple):
    direction: NDArray[np.float64]
    exact: bool
    """Whether every bound has to hold, however unlikely the rounding that would break it."""


class Matrix:
    """A record has a row for each passage, and its *place* is the first of them.

    A row never moves, so an estimate stays readable while later vectors are added.
    """

    def __init__(self, head: VectorHead, token: str, capacity: int, quantized: bool) -> None:
        self.vector_set = head.vector_set
        self.dimensions = head.dimensions
        self.token = token
        self.quantized = quantized
        self.sequence = 0
        """It holds every vector up to this one."""
        self.puts = 0
        self._used = self._key_bytes = 0
        self._error = 0.0
        self._rows = np.zeros((capacity, head.dimensions), np.int8 if quantized else np.float32)
        self._scales = np.zeros(capacity, np.float32)
        self._keys = np.zeros(capacity, np.dtypes.StringDType())
        self._lengths = np.zeros(capacity, np.int32)
        """At a place, how many rows it has."""
        self._hidden = np.ones(capacity, np.bool_)
        """False only at the place of a record that has vectors."""
        self._later, self._owners = np.zeros((2, 0), np.int32)
        """The rows that are not the first of their record, and the place of each."""
        self._hashes, self._places = np.zeros(0, np.int64), np.zeros(0, np.int32)
        """Each key's 64-bit hash, in order, and its place."""

    @property
    def size(self) -> int:
        """With the keys of the rows still free, if they are like the others."""
        keys = self._key_bytes * len(self._rows) // max(self._used, 1) if self.sequence else 0
        return len(self._rows) * row_bytes(self.dimensions, self.quantized) + keys

    def address(self, place: int) -> Address:
        return Address(*self.vector_set[:2], *split_row_key(self._keys[place]))

    def places(self, addresses: Iterable[Address]) -> NDArray[np.int32]:
        """-1 for a record that it has never held."""
        return self._places_of(_hashed(row_key(each.record_id, each.variant) for each in addresses))

    def _places_of(self, hashes: NDArray[np.int64]) -> NDArray[np.int32]:
        if not len(self._hashes):
            return np.full(len(hashes), -1, np.int32)
        at = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        return np.where(self._hashes[at] == hashes, self._places[at], -1)

    async def put(self, vectors: Mapping[str, bytes]) -> bool:
        """Take each row key's vectors in place of its earlier ones. False if the matrix is full."""
        keys, given = list(vectors), list(vectors.values())
        lengths = np.array([len(each) for each in given]) // (self.dimensions * FLOAT.itemsize)
        coded = await _computed(
            lengths.sum() * self.dimensions,
            lambda: _Coded.of(directions(given, self.dimensions), self.quantized),
        )
        hashes = _hashed(keys)
        earlier = self._places_of(hashes)
        moved = np.flatnonzero((lengths > 0) & ((earlier < 0) | (self._lengths[earlier] != lengths)))
        if (used := self._used + int(lengths[moved].sum())) > len(self._rows):
            return False
        places = earlier.copy()
        places[moved] = self._used + _starts(lengths[moved])
        owners = np.repeat(places, lengths)
        rows = owners + np.arange(len(owners)) - np.repeat(_starts(lengths), lengths)
        self._rows[rows], self._scales[rows] = coded.rows, coded.scales
        self._hidden[earlier[earlier >= 0]] = True
        self._hidden[owners] = False
        if len(moved):
            self._register([keys[n] for n in moved], places[moved], lengths[moved])
        self._used, self._error = used, max(self._error, coded.error)
        self.puts += 1
        return True

    def _register(self, keys: list[str], places: NDArray[np.int32], lengths: NDArray[Any]) -> None:
        """Records whose rows are about to follow the last one used."""
        self._keys[places], self._lengths[places] = keys, lengths
        self._key_bytes += len("".join(keys).encode())
        owners = np.repeat(places, lengths)
        rows = np.arange(self._used, self._used + len(owners), dtype=np.int32)
        self._later = np.append(self._later, rows[rows != owners])
        self._owners = np.append(self._owners, owners[rows != owners])
        # Each goes in front of any earlier entry of its key, where a search finds it first.
        order = (hashes := _hashed(keys)).argsort()
        at = np.searchsorted(self._hashes, hashes[order])
        self._hashes = np.insert(self._hashes, at, hashes[order])
        self._places = np.insert(self._places, at, places[order])

    def forget(self, addresses: Collection[Address]) -> None:
        if addresses:
            places = self.places(addresses)
            self._hidden[places[places >= 0]] = True

    async def estimate(self, probe: Probe) -> "Estimate":
        query, rows = _Coded.of(probe.direction[None], self.quantized), self._rows[: self._used]
        if self.quantized:
            cosines = await _integer_products(rows, query.rows)
            cosines *= self._scales[: len(rows)]
        else:
            cosines = await _computed(rows.size, lambda: rows @ query.rows[0])
        np.maximum.at(cosines, self._owners, cosines[self._later])
        cosines *= np.float32(query.scales[0])
        np.copyto(cosines, -np.inf, where=self._hidden[: len(rows)])
        slack, approximate = self._error + query.error, self.quantized and not probe.exact
        if approximate:
            # Rounding errors point every way, so they rarely add up: this is about three deviations.
            slack *= min(2 / math.sqrt(self.dimensions), 1)
        # Each step in 32-bit floats is wrong by at most 2**-24.
        slack += (self.dimensions + 8) * 2**-24
        return Estimate(self, self.puts, self.sequence, cosines, slack, approximate)


def _hashed(keys: Iterable[str]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, keys), np.int64)


def _starts(lengths: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.cumsum(lengths) - lengths)


async def _integer_products(rows: NDArray[np.int8], query: NDArray[np.int8]) -> NDArray[np.float32]:
    import numkong  # NumPy has no fast product of bytes, and few deployments ever need one

    products = np.empty(len(rows), np.float32)
    step = max(-(-len(rows) // _THREADS), _THREAD_NUMBERS // query.size)

    def scan(part: slice) -> None:
        numkong.cdist(query, rows[part], "dot", out=products[None, part])

    parts = (slice(start, start + step) for start in range(0, len(rows), step))
    await asyncio.gather(*(asyncio.to_thread(scan, part) for part in parts))
    return products


@dataclass(frozen=True, slots=True)
class Estimate:
    """Every record's best cosine with one query, to within `slack`."""

    matrix: Matrix
    puts: int
    sequence: int
    cosines: NDArray[np.float32]
    slack: float
    approximate: bool
    """Whether a cosine may, rarely, be further off than that."""

    def enough_for(self, k: int) -> int:
        """How many leaders are likely to settle the best `k`."""
        return k + _SPARE + (k // 3 if self.matrix.quantized else 0)

    def _most(self, cosine: float) -> float:
        return min(max(cosine + self.slack, 0.0), 1.0)

    def bounds(self, addresses: Collection[Address]) -> dict[Address, float]:
        """The most that each record can score, if it has a vector."""
        found = (
            (address, self.cosines.item(place) if place < len(self.cosines) else 1.0)  # written since
            for address, place in zip(addresses, self.matrix.places(addresses).tolist(), strict=True)
            if place >= 0
        )
        return {address: self._most(cosine) for address, cosine in found if cosine > -np.inf}

    def leaders(self, count: int) -> tuple[dict[Address, float], float | None]:
        """The bounds of the `count` best records, and a bound on all the others; None if there is none."""
        # A sample's leaders set a floor that few pass, which saves partitioning them all.
        sample, floor = self.cosines[::_STRIDE], -2.0
        if len(sample) > count:
            floor = max(floor, np.partition(sample, -count - 1)[-count - 1])
        places, others = np.flatnonzero(self.cosines >= floor), None
        if (cut := len(places) - count - 1) >= 0:
            places = places[np.argpartition(self.cosines[places], cut)[cut:]]
            places, others = places[1:], self._most(self.cosines.item(places[0]))
        return {self.matrix.address(at): self._most(self.cosines.item(at)) for at in places.tolist()}, others

    def forget(self, addresses: Collection[Address]) -> None:
        """Stop offering rows whose vectors were erased, unless a later vector may have taken their place."""
        if self.matrix.puts == self.puts:
            self.matrix.forget(addresses)
