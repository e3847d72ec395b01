"""A queue's tasks: when one may be leased, paused or parked.

A task only says that its subject may have work. The rows decide: every claim compares them again, so a task
too many costs a look, and never a wrong answer.
"""

import hashlib
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from dataclasses import dataclass, replace

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.times import MILLISECOND, Instant
from memorix_data.format.values import JsonObject

BASED_ON = ("_system", "provenance", "basedOn")
READS = "reads"
"""The one key of `basedOn` in a function's answer."""

SECOND = 1000 * MILLISECOND
MOST_ATTEMPTS = 5
FIRST_PAUSE = SECOND
"""It doubles with each failure."""
RAN_OUT = "The lease ran out."

UNREVIEWED = 0
"""When a task is due whose rows have changed since it was compared with them."""
NEVER = 2**62
_LONGEST_ERROR = 2000
_FILTERS_REMEMBERED = 8


@dataclass(frozen=True, slots=True)
class Queue:
    object_type: str
    content_type: str
    variant: str
    sources: tuple[tuple[str, str], ...] = ()
    """Each content type that it reads, with its default variant. A function's queue has none."""

    def address(self, record_id: str) -> Address:
        return Address(self.object_type, self.content_type, record_id, self.variant)

    def follows(self, address: Address) -> bool:
        """Whether a change of this row can make work, or finish it."""
        return address.object_type == self.object_type and (
            (address.content_type, address.variant) == (self.content_type, self.variant)
            or any(address.content_type == source for source, _ in self.sources)
        )


@dataclass(frozen=True, slots=True)
class Standing:
    """How a subject's target row stands to its inputs."""

    inputs: tuple[Address, ...]
    size: int
    """The inputs' bytes."""
    based_on: JsonObject
    """What a target made from these inputs says."""
    written: JsonObject | None
    """What the target says; None if there is none."""

    @property
    def is_done(self) -> bool:
        return self.written == self.based_on


@dataclass(frozen=True, slots=True)
class Task:
    address: Address
    """Of its target."""
    stamp: str = ""
    """Changes with the subject's rows."""
    due: Instant = UNREVIEWED
    """When a claim should next look at it."""
    passed: str = ""
    """The digests of the filters that are known to pass it over, with spaces between."""
    based_on: JsonObject | None = None
    """The inputs that its attempts were made on."""
    attempts: int = 0
    lease: str | None = None
    """It stays good after `until`, as long as nobody else takes the task."""
    until: Instant = 0
    """The end of its lease, or of its pause."""
    error: str | None = None
    others: list[str] | None = None
    """The digests of its inputs that are other subjects' rows, which its error may quote."""
    asked: str | None = None
    """The digest of the reads that a function was last asked about, if that was after `based_on` was set."""

    def is_leased(self, now: Instant) -> bool:
        return self.lease is not None and self.until > now

    def is_parked(self, now: Instant) -> bool:
        return self.attempts >= MOST_ATTEMPTS and self.until <= now

    def failure(self, now: Instant) -> str | None:
        return RAN_OUT if self.lease and self.until <= now else self.error

    def reviewed(self, standing: Standing, now: Instant) -> "Task":
        """The task of a subject that is not done. Other inputs make it a new one, once nobody holds it."""
        if self.is_leased(now):
            return replace(self, due=self.until)
        if self.based_on != standing.based_on:
            return Task(self.address, self.stamp, UNREVIEWED + 1, self.passed, standing.based_on)
        return replace(self, due=NEVER if self.is_parked(now) else max(self.until, UNREVIEWED + 1))

    def passed_over(self, digest: str) -> "Task":
        return replace(self, passed=" ".join([*self.passed.split(), digest][-_FILTERS_REMEMBERED:]))

    def leased(self, now: Instant, seconds: float, inputs: Iterable[Address]) -> "Task":
        own = self.address.object_type, self.address.record_id
        others = [row_digest(each) for each in inputs if (each.object_type, each.record_id) != own]
        place = urlsafe_b64encode("\0".join(self.address).encode()).decode()
        lease = f"{secrets.token_hex(8)}.{place}"
        taken = replace(self, attempts=self.attempts + 1, lease=lease, error=self.failure(now))
        return replace(taken, others=others or None).extended(now, seconds)

    def extended(self, now: Instant, seconds: float) -> "Task":
        until = now + int(seconds * SECOND)
        return replace(self, until=until, due=UNREVIEWED if self.due == UNREVIEWED else until)

    def failed(self, now: Instant, error: str) -> "Task":
        """It is reviewed again, since its inputs may have changed under the lease."""
        pause = 0 if self.attempts >= MOST_ATTEMPTS else FIRST_PAUSE << self.attempts - 1
        return replace(self, due=UNREVIEWED, lease=None, until=now + pause, error=error[:_LONGEST_ERROR])

    def refused(self, error: str) -> "Task":
        """Parked at once, for what no attempt could mend."""
        return replace(self, due=NEVER, attempts=MOST_ATTEMPTS, lease=None, until=0, error=error)


def row_digest(address: Address) -> str:
    return hashlib.sha256("\0".join(address).encode()).hexdigest()[:16]


def leased_address(lease: str) -> Address:
    try:
        return Address(*urlsafe_b64decode(lease.partition(".")[2]).decode().split("\0"))
    except (ValueError, TypeError):
        raise lease_lost() from None


def lease_lost() -> MemorixError:
    message = "This lease does not hold the task: it has passed to another, or the task has ended."
    return MemorixError(Code.LEASE_LOST, message)
