"""What is done between the calls of a skill: claiming, extending, writing and reporting. It does no I/O."""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, Unpack

from memorix_client.connection import Connection, backoff, encode, wire
from memorix_client.errors import ServiceError, UnreachableError
from memorix_client.replies import Json, JsonObject, Record
from memorix_client.steps import Pause, Steps
from memorix_client.work import Wanted

_LOOK_SECONDS = 1
_WAIT_SECONDS = 3
"""A waiting claim cannot be asked to stop, so none waits longer."""
_MOST_AT_ONCE = 1000
_BATCH_BYTES = 16 * 1024 * 1024
_LONGEST_ERROR = 2000

log = logging.getLogger("memorix.skill")


class Flag(Protocol):
    def is_set(self) -> bool: ...


class SkillOptions(Wanted, total=False):
    concurrency: int
    """How many tasks it works on at once; by default 1."""
    lease_seconds: float
    """How long a killed skill keeps its tasks from others; by default 60. A live one extends its leases."""
    until_done: bool
    """Return once every subject is done or parked."""
    stop: Flag | None
    """An event. Once it is set, the tasks under way are finished and no more are claimed."""


@dataclass(slots=True, eq=False)
class _Held:
    task: JsonObject
    outcome: Any
    """A future of either kind."""
    renew_at: float
    lost: bool = False


class Shift:
    """One skill's tasks under way. A client takes turns, and waits for `running` between them."""

    def __init__(
        self, client: Connection, start: Callable[[list[Record]], Any], **options: Unpack[SkillOptions]
    ) -> None:
        self._client, self._start = client, start
        self.concurrency = options.pop("concurrency", 1)
        self._lease_seconds = options.pop("lease_seconds", 60)
        self._until_done = options.pop("until_done", False)
        self._stop = options.pop("stop", None)
        if not 1 <= self.concurrency <= _MOST_AT_ONCE:
            raise ValueError(f"concurrency is {self.concurrency}, not 1 to {_MOST_AT_ONCE}")
        self._wanted: dict[str, Any] = dict(options)
        self._held: list[_Held] = []
        self._outages: int | None = None
        """In a row. None until the service has answered once."""
        self._told: list[JsonObject] = []
        self._claim_at = 0.0
        self.stopping = False
        self.counts = Counter(done=0, failed=0, lost=0)

    @property
    def is_over(self) -> bool:
        if self._stop and self._stop.is_set():
            self.stopping = True
        return self.stopping and not self._held

    @property
    def running(self) -> list[Any]:
        return [each.outcome for each in self._held]

    @property
    def patience(self) -> float:
        """The seconds until a turn is needed, if nothing finishes."""
        renewals = (each.renew_at - time.monotonic() for each in self._held if not each.lost)
        return max(0, min([_LOOK_SECONDS, *renewals]))

    def turn(self) -> Steps[None]:
        """Deliver what has finished, keep the other leases, and claim what there is room for."""
        try:
            yield from self._deliver()
            yield from self._renew()
            if not self.is_over and not self.stopping and len(self._held) < self.concurrency:
                yield from self._claim()
        except ServiceError as error:
            is_passing = isinstance(error, UnreachableError) or error.status in (429, 502, 503, 504)
            if not is_passing or self._outages is None or (self.stopping and self._outages):
                raise
            log.warning("%s Trying again.", error)
            self._outages += 1
            yield Pause(min(backoff(self._outages), _WAIT_SECONDS))
        else:
            self._outages = 0

    def _claim(self) -> Steps[None]:
        if self._held and time.monotonic() < self._claim_at:
            return
        idle = _LOOK_SECONDS if self._until_done else _WAIT_SECONDS
        wait = 0 if self._held or (self._until_done and not self._claim_at) else idle
        limit, asked = self.concurrency - len(self._held), time.monotonic()
        body = wire(**self._wanted, limit=limit, lease_seconds=self._lease_seconds, wait=wait)
        claimed = yield from self._client._send("POST", "/api/work/claim", body, repeatable=False)
        renew_at = (time.monotonic() if wait else asked) + self._lease_seconds / 3
        self._held += (_Held(task, self._start(task["inputs"]), renew_at) for task in claimed["items"])
        self._claim_at = 0 if claimed["items"] else time.monotonic() + _LOOK_SECONDS
        if self._until_done and not self._held and claimed["nextIn"] is None:
            self.stopping = True
        for warning in (each for each in claimed["warnings"] if each not in self._told):
            self._told.append(warning)
            log.warning("%(path)s: %(message)s [%(code)s]", warning)

    def _renew(self) -> Steps[None]:
        for held in self._held:
            if not held.lost and held.renew_at <= (now := time.monotonic()):
                body = {"lease": held.task["lease"], "leaseSeconds": self._lease_seconds}
                held.lost = not (yield from self._unless_lost("/api/work/extend", body))
                held.renew_at = now + self._lease_seconds / 3

    def _deliver(self) -> Steps[None]:
        """A task is held until the service has heard of it, so it is sent again after an outage."""
        writes: list[tuple[_Held, JsonObject, int]] = []
        for held in [each for each in self._held if each.outcome.done()]:
            try:
                writes.append((held, *_write_for(held)))
            except _Failure as failure:
                yield from self._fail(held, str(failure), failure.__cause__)
        for batch in _batches(writes):
            body = {"items": [write for _, write in batch]}
            reply = yield from self._client._send("POST", "/api/data/content/batch", body, repeatable=False)
            for (held, _), result in zip(batch, reply["results"], strict=True):
                if error := result.get("error"):
                    message = re.sub(r"^/items/\d+", "", error["message"])
                    yield from self._fail(held, f"{error['code']}: {message}", None)
                else:
                    self._end(held, "done")

    def _fail(self, held: _Held, error: str, cause: BaseException | None) -> Steps[None]:
        text = error[:_LONGEST_ERROR].encode(errors="backslashreplace").decode()
        kept = yield from self._unless_lost("/api/work/fail", {"lease": held.task["lease"], "error": text})
        what = f"failed at attempt {held.task['attempt']}" if kept else "lost its lease"
        log.warning("%r %s: %s", held.task["recordId"], what, text, exc_info=cause)
        self._end(held, "failed" if kept else "lost")

    def _unless_lost(self, path: str, body: JsonObject) -> Steps[bool]:
        try:
            yield from self._client._send("POST", path, body, repeatable=True)
        except ServiceError as error:
            if error.code != "LEASE_LOST":
                raise
            return False
        return True

    def _end(self, held: _Held, how: str) -> None:
        self._held.remove(held)
        self.counts[how] += 1


class _Failure(Exception):
    pass


def _write_for(held: _Held) -> tuple[JsonObject, int]:
    """The write that finishes a task, and its bytes."""
    if held.outcome.cancelled():
        raise _Failure("The skill was cancelled.")
    if error := held.outcome.exception():
        raise _Failure(f"{type(error).__name__}: {error}") from error
    data, draft = held.outcome.result(), held.task["draft"]
    if not isinstance(data, dict):
        raise _Failure(f"The skill returned {type(data).__name__}, not a dict.")
    write = draft | {"data": _laid_over(draft["data"], data)}
    try:
        size = len(encode(write))
    except (TypeError, ValueError, RecursionError) as error:
        raise _Failure(f"The skill's data cannot be sent: {error}.") from None
    if size > _BATCH_BYTES:
        raise _Failure(f"The skill's data has {size:,} bytes, more than a record may.")
    return write, size


def _laid_over(under: Json, over: Json) -> Json:
    """The draft's data holds the discriminator, at any depth."""
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _laid_over(under.get(key), value) for key, value in over.items()}


def _batches(writes: list[tuple[_Held, JsonObject, int]]) -> Iterator[list[tuple[_Held, JsonObject]]]:
    batch: list[tuple[_Held, JsonObject]] = []
    total = 0
    for held, write, size in writes:
        if (total := total + size) > _BATCH_BYTES:
            yield batch
            batch, total = [], size
        batch.append((held, write))
    if batch:
        yield batch
