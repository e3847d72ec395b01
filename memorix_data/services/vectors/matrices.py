"""Each set's vectors as one matrix in memory, brought up to date before every use.

A matrix only estimates scores, and may still hold the vectors of deleted records: `ranking.py` settles every
answer against the database.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Gauge

from memorix_data.format.address import Address
from memorix_data.rules.effects import VectorHead, VectorSet
from memorix_data.rules.vectors import FLOAT
from memorix_data.storage.layout import row_key, split_row_key
from memorix_data.storage.vectors import Shelf

_ROW_OVERHEAD = 160
"""The bytes that a row's key takes in a list and a dict, beside its characters."""
_USUAL_KEY = 48
_SPARE_ROWS = 64
_INLINE_NUMBERS = 2**18
"""A product this small costs less than a thread does."""
_CACHED = Gauge("memorix_vector_cache_bytes", "Memory given to cached vectors.", multiprocess_mode="livesum")


def directions(vectors: Sequence[bytes], dimensions: int) -> NDArray[np.float64]:
    """The vectors at length 1, a row each. No square of a 32-bit float overflows or vanishes here."""
    rows = np.frombuffer(b"".join(vectors), FLOAT).reshape(len(vectors), dimensions).astype(np.float64)
    lengths = np.sqrt((rows * rows).sum(axis=1, keepdims=True))
    return rows / np.where(lengths, lengths, 1)


class Matrix:
    """A row never moves, so an estimate stays readable while later vectors are added."""

    def __init__(self, head: VectorHead, token: str, capacity: int) -> None:
        self.vector_set = head.vector_set
        self.dimensions = head.dimensions
        self.token = token
        self.sequence = 0
        """It holds every vector up to this one."""
        self.puts = 0
        self.keys: list[str] = []
        self.places: dict[str, int] = {}
        self._rows = np.zeros((capacity, head.dimensions), np.float32)
        self._gone: set[int] = set()
        self._key_bytes = 0

    @property
    def size(self) -> int:
        capacity = len(self._rows)
        return self._rows.nbytes + capacity * _ROW_OVERHEAD + max(self._key_bytes, capacity * _USUAL_KEY)

    def address(self, place: int) -> Address:
        return Address(*self.vector_set[:2], *split_row_key(self.keys[place]))

    def put(self, vectors: Iterable[tuple[Address, bytes]]) -> bool:
        """False if the matrix is full. A vector of another length is as good as none."""
        self.puts += 1
        taken: dict[int, bytes] = {}
        for address, vector in vectors:
            key = row_key(address.record_id, address.variant)
            if len(vector) != self.dimensions * FLOAT.itemsize:
                self.forget([address])
                continue
            if key not in self.places:
                if len(self.keys) == len(self._rows):
                    return False
                self.places[key] = len(self.keys)
                self.keys.append(key)
                self._key_bytes += len(key.encode())
            taken[self.places[key]] = vector
        self._rows[list(taken)] = directions(list(taken.values()), self.dimensions)
        self._gone.difference_update(taken)
        return True

    def forget(self, addresses: Iterable[Address]) -> None:
        keys = (row_key(address.record_id, address.variant) for address in addresses)
        self._gone.update(self.places[key] for key in keys if key in self.places)

    async def estimate(self, direction: NDArray[np.float64]) -> "Estimate":
        rows, query = self._rows[: len(self.keys)], direction.astype(np.float32)
        cosines = (
            rows @ query if rows.size < _INLINE_NUMBERS else await asyncio.to_thread(lambda: rows @ query)
        )
        cosines[list(self._gone)] = -np.inf
        return Estimate(self, self.puts, self.sequence, cosines)


@dataclass(frozen=True, slots=True)
class Estimate:
    """Every row's cosine with one query, to 32-bit precision."""

    matrix: Matrix
    puts: int
    sequence: int
    cosines: NDArray[np.float32]

    def _most(self, cosine: float) -> float:
        # Rounding both vectors, and each step of the sum, is each wrong by at most 2**-24.
        return min(max(cosine + (self.matrix.dimensions + 4) * 2**-24, 0.0), 1.0)

    def bound(self, address: Address) -> float | None:
        """The most that the row can score; None if it has no vector."""
        place = self.matrix.places.get(row_key(address.record_id, address.variant), len(self.cosines))
        cosine = self.cosines.item(place) if place < len(self.cosines) else -np.inf
        return None if cosine == -np.inf else self._most(cosine)

    def leaders(self, count: int) -> tuple[dict[Address, float], float | None]:
        """The bounds of the `count` best rows, and a bound on all the others; None if there is no other."""
        cut = len(self.cosines) - count - 1
        places = np.argpartition(self.cosines, cut)[cut:] if cut >= 0 else np.arange(len(self.cosines))
        found = [(place, self.cosines.item(place)) for place in places.tolist()]
        rest = found.pop(0)[1] if cut >= 0 else -np.inf
        leaders = {self.matrix.address(at): self._most(cosine) for at, cosine in found if cosine > -np.inf}
        return leaders, None if rest == -np.inf else self._most(rest)

    def forget(self, addresses: Iterable[Address]) -> None:
        """Stop offering rows whose vectors were erased, unless a later vector may have taken their place."""
        if self.matrix.puts == self.puts:
            self.matrix.forget(addresses)


@dataclass(slots=True)
class _Entry:
    matrix: Matrix | None = None
    settled: bool = False
    """Whether the matrix lacked nothing when it was last checked."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Matrices:
    """The most recently used matrices, within `budget` bytes."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._entries: OrderedDict[tuple[str, VectorSet], _Entry] = OrderedDict()
        self.size = 0

    async def estimate(
        self, shelf: Shelf, head: VectorHead, token: str, direction: NDArray[np.float64]
    ) -> Estimate | None:
        """Covers every vector up to `head`. None if the set does not fit.

        The catalog's `token` tells an org from an earlier one of the same name.
        """
        key = shelf.tenant.org, shelf.vector_set
        entry = self._entries.setdefault(key, _Entry())
        self._entries.move_to_end(key)
        async with entry.turn:
            matrix = entry.matrix
            if matrix and (matrix.token, matrix.dimensions) != (token, head.dimensions):
                matrix = None
            entry.settled = matrix is not None and matrix.sequence >= head.sequence
            if not entry.settled:
                try:
                    if matrix is None or not await _catch_up(matrix, shelf):
                        matrix = entry.matrix = None
                        matrix = await self._load(entry, shelf, head, token)
                finally:
                    self._trim()
            return await matrix.estimate(direction) if matrix else None

    async def unchecked(self, shelf: Shelf, token: str, direction: NDArray[np.float64]) -> Estimate | None:
        """From the cached matrix, if that is likely to be whole. The caller has to check its sequence."""
        key = shelf.tenant.org, shelf.vector_set
        entry = self._entries.get(key)
        if entry is None or not entry.settled:
            return None
        self._entries.move_to_end(key)
        async with entry.turn:
            matrix = entry.matrix
            usable = matrix and (matrix.token, matrix.dimensions) == (token, len(direction))
            return await matrix.estimate(direction) if matrix and usable else None

    async def _load(self, entry: _Entry, shelf: Shelf, head: VectorHead, token: str) -> Matrix | None:
        """A new matrix with room to grow. Loading afresh is also what sheds the rows of erased vectors."""
        count = await shelf.count()
        most = self._budget // (head.dimensions * FLOAT.itemsize + _ROW_OVERHEAD + _USUAL_KEY)
        if count > most:
            return None
        matrix = entry.matrix = Matrix(head, token, min(count + count // 4 + _SPARE_ROWS, most))
        self._trim()
        if not await _catch_up(matrix, shelf):
            entry.matrix = None
        return entry.matrix

    def _trim(self) -> None:
        size = sum(entry.matrix.size for entry in self._entries.values() if entry.matrix)
        for key, entry in list(self._entries.items()):
            if entry.matrix and size > self._budget:
                size -= entry.matrix.size
                del self._entries[key]
            elif entry.matrix is None and not entry.turn.locked():
                del self._entries[key]
        _CACHED.inc(size - self.size)
        self.size = size


async def _catch_up(matrix: Matrix, shelf: Shelf) -> bool:
    """False if the matrix cannot take what was written, and has to be replaced."""
    async with shelf.snapshot() as snapshot:
        if snapshot.head.dimensions != matrix.dimensions:
            return False
        async for vectors in snapshot.after(matrix.sequence):
            if not matrix.put(vectors):
                return False
        matrix.sequence = snapshot.head.sequence
    return True
