"""Each set's vectors as one matrix in memory, brought up to date before every use.

A matrix only estimates scores, and may still hold the vectors of deleted records: `ranking.py` settles every
answer against the database.
"""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass, field

from prometheus_client import Gauge

from memorix_data.rules.effects import VectorHead, VectorSet
from memorix_data.services.vectors.matrix import Estimate, Matrix, Probe, row_bytes
from memorix_data.storage.vectors import VECTORS, Shelf, vectors_in

_SPARE_ROWS = 64
_REMEASURE_SECONDS = 60
_CACHED = Gauge("memorix_vector_cache_bytes", "Memory given to cached vectors.", multiprocess_mode="livesum")


@dataclass(slots=True)
class _Entry:
    matrix: Matrix | None = None
    settled: bool = False
    """Whether the matrix lacked nothing when it was last checked."""
    too_large_until: float = 0
    """The set did not fit, and is not measured again before this time."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Matrices:
    """The most recently used matrices, within `budget` bytes."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._entries: OrderedDict[tuple[str, VectorSet], _Entry] = OrderedDict()
        self.size = 0

    async def estimate(self, shelf: Shelf, head: VectorHead, token: str, probe: Probe) -> Estimate | None:
        """Covers every vector up to `head`. None if the set does not fit, even at a byte a number.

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
            if not entry.settled and entry.too_large_until < time.monotonic():
                try:
                    if matrix is None or not await _catch_up(matrix, shelf):
                        matrix = entry.matrix = None
                        matrix = await self._load(entry, shelf, head, token)
                finally:
                    self._trim()
            return await matrix.estimate(probe) if matrix else None

    async def unchecked(self, shelf: Shelf, token: str, probe: Probe) -> Estimate | None:
        """From the cached matrix, if that is likely to be whole. The caller has to check its sequence."""
        key = shelf.tenant.org, shelf.vector_set
        entry = self._entries.get(key)
        if entry is None or not entry.settled:
            return None
        self._entries.move_to_end(key)
        async with entry.turn:
            matrix = entry.matrix
            usable = matrix and (matrix.token, matrix.dimensions) == (token, len(probe.direction))
            return await matrix.estimate(probe) if matrix and usable else None

    async def _load(self, entry: _Entry, shelf: Shelf, head: VectorHead, token: str) -> Matrix | None:
        """A new matrix with room to grow. Loading afresh is also what sheds the rows of erased vectors."""
        count = key_bytes = 0
        async for vectors, keys in shelf.sizes(head):
            count, key_bytes = count + vectors, key_bytes + keys
            if count * row_bytes(head.dimensions, quantized=True) + key_bytes > self._budget:
                entry.too_large_until = time.monotonic() + _REMEASURE_SECONDS
                return None
        quantized = count * row_bytes(head.dimensions, quantized=False) + key_bytes > self._budget
        most = int(self._budget / (row_bytes(head.dimensions, quantized) + key_bytes / max(count, 1)))
        capacity = min(count + count // 4 + _SPARE_ROWS, most)
        matrix = entry.matrix = Matrix(head, token, capacity, quantized)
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
            elif not (entry.matrix or entry.turn.locked() or entry.too_large_until > time.monotonic()):
                del self._entries[key]
        _CACHED.inc(size - self.size)
        self.size = size


async def _catch_up(matrix: Matrix, shelf: Shelf) -> bool:
    """False if the matrix cannot take what was written, and has to be replaced."""
    async with shelf.snapshot() as snapshot:
        if snapshot.head.dimensions != matrix.dimensions:
            return False
        async for found in snapshot.after(matrix.sequence, VECTORS):
            if not await matrix.put(
                {key: vectors_in(each, matrix.dimensions) for key, each in found.items()}
            ):
                return False
            # If the request ends here, the next one carries on.
            matrix.sequence = max(each["sequence"] for each in found.values())
        matrix.sequence = snapshot.head.sequence
    return True
