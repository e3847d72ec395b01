"""The time that may be stored: this worker's, for as long as it agrees with MongoDB's.

An org's write time never goes back, so one write dated tomorrow would date all of today's tomorrow too.
"""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import structlog
from bson import DatetimeMS

from memorix_data.errors import Code, MemorixError
from memorix_data.format import times
from memorix_data.format.times import MILLISECOND, Instant
from memorix_data.storage.driver import Client, Session
from memorix_data.storage.failures import patiently

_SECOND = 1000 * MILLISECOND
_TOLERANCE = 5 * _SECOND
"""Two workers may differ by twice this, which has to stay well within the lease of an org's lock."""
_JUMP = _SECOND // 10
_TRUSTED_FOR = 10 * _SECOND

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _Reading:
    wall: Instant
    steady: int
    """The monotonic clock, which setting the time does not move."""

    @classmethod
    def take(cls) -> "_Reading":
        return cls(times.now(), time.monotonic_ns() // 1000)

    def follows(self, earlier: "_Reading") -> bool:
        """Whether it is soon after `earlier`, with no jump between them."""
        elapsed = self.steady - earlier.steady
        return elapsed < _TRUSTED_FOR and abs(self.wall - earlier.wall - elapsed) < _JUMP


_AGREED: WeakKeyDictionary[Client, _Reading | None] = WeakKeyDictionary()
"""When the clocks were last compared, or None if they disagreed."""


async def now(client: Client, session: Session | None = None) -> Instant:
    """Raises STORAGE_UNAVAILABLE while this worker's clock is wrong. In a session, errors stay the driver's.

    MongoDB is asked once in ten seconds, and at once after a jump.
    """
    before, agreed = _Reading.take(), _AGREED.get(client)
    if agreed and before.follows(agreed):
        return before.wall
    async with nullcontext() if session else patiently():
        theirs = int(DatetimeMS((await client.admin.command("hello"))["localTime"])) * MILLISECOND
    after = _Reading.take()
    ahead = after.wall - theirs
    # MongoDB read its clock at some point of the round trip, so a slow one proves nothing.
    if -_TOLERANCE <= ahead <= _TOLERANCE + after.steady - before.steady:
        _AGREED[client] = after
        return after.wall
    if _AGREED.get(client, before):
        log.error("clock is wrong", seconds_ahead=round(ahead / _SECOND))
    _AGREED[client] = None
    raise MemorixError(
        Code.STORAGE_UNAVAILABLE,
        f"This worker's clock is {abs(ahead) / _SECOND:,.0f} s {'ahead of' if ahead > 0 else 'behind'} "
        f"MongoDB's, which reads {times.timestamp(theirs)}, so it takes no writes: set the wrong one right.",
    )
