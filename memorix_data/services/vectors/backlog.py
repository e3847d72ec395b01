"""The records that wait for one model."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from prometheus_client import Gauge

from memorix_data.format.address import Address
from memorix_data.rules.vectors import Recipe

MOST_WAITING = 100_000
_WAITING = Gauge(
    "memorix_embedding_backlog", "Records waiting to be embedded.", ["model"], multiprocess_mode="livesum"
)


class Job(NamedTuple):
    org: str
    recipe: Recipe


class Backlog:
    """Jobs take turns, and within one the latest goes first, so a new write does not wait for a catch-up."""

    def __init__(self, model: str) -> None:
        self._gauge = _WAITING.labels(model)
        self._waiting: dict[Job, dict[Address, None]] = {}
        self._arrived = asyncio.Event()
        self._size = 0
        """Counts the records being embedded too."""

    @property
    def is_full(self) -> bool:
        return self._size >= MOST_WAITING

    def add(self, job: Job, addresses: Iterable[Address]) -> None:
        for address in addresses:
            waiting = self._waiting.setdefault(job, {})
            if address not in waiting:
                waiting[address] = None
                self._count(1)
                self._arrived.set()

    async def take(self, most: int) -> tuple[Job, list[Address]]:
        """The next records, which count as waiting until they are `done`."""
        while not self._waiting:
            self._arrived.clear()
            await self._arrived.wait()
        job = next(iter(self._waiting))
        waiting = self._waiting.pop(job)
        taken = [waiting.popitem()[0] for _ in range(min(most, len(waiting)))]
        if waiting:
            self._waiting[job] = waiting
        return job, taken

    def done(self, addresses: list[Address]) -> None:
        self._count(-len(addresses))

    def close(self) -> None:
        self._count(-self._size)

    def _count(self, change: int) -> None:
        self._size += change
        self._gauge.inc(change)
