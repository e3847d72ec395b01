"""Concurrent writers, patchers and deleters."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from faults.connection import BROKEN, Connection
from faults.journal import OBJECT_TYPE, POLICIES, Action, Journal, Mutation

CONTENT = "/api/data/content"
PROMISED_SECONDS = 15
_HOT_IDS, _HOT_SHARE = 4, 0.1
_WINDOW, _MUTATIONS_PER_ID = 40, 20


@dataclass(frozen=True, slots=True)
class Role:
    actions: tuple[Action, ...]
    batch: int = 0
    atomic: bool = False


ROLES = (
    *[Role(("write",))] * 3,
    *[Role(("patch",))] * 3,
    *[Role(("delete",))] * 2,
    Role(("write",), batch=20),
    Role(("patch",), batch=20),
    *[Role(("write", "write", "patch", "patch", "delete"), batch=40)] * 2,
    Role(("write",), batch=5, atomic=True),
)


@dataclass
class Tally:
    acknowledged: int = 0
    served: list[float] = field(default_factory=lambda: [0.0] * len(ROLES))
    """For each client, when it sent its latest request that the service could take."""
    replies: Counter[str] = field(default_factory=Counter)
    slowest_503: float = 0
    violations: list[str] = field(default_factory=list)


class Load:
    def __init__(self, port: int, journal: Journal, seed: int) -> None:
        self.tally = Tally()
        self._port, self._journal, self._seed = port, journal, seed
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[Tally]:
        with ThreadPoolExecutor(len(ROLES)) as threads:
            clients = [threads.submit(self._client, number, role) for number, role in enumerate(ROLES)]
            try:
                yield self.tally
            finally:
                self._stopping.set()
        for client in clients:
            client.result()

    def _client(self, number: int, role: Role) -> None:
        random = Random(f"{self._seed}/{number}")
        tokens = (f"c{number}-{count}" for count in itertools.count())
        with closing(Connection(self._port)) as connection:
            while not self._stopping.is_set():
                batch = next(tokens) if role.atomic else None
                mutations = [
                    Mutation(
                        next(tokens),
                        random.choice(role.actions),
                        random.choice(POLICIES),
                        self._record_id(random),
                        atomic_batch=batch,
                    )
                    for _ in range(role.batch or 1)
                ]
                started = time.monotonic()
                if self._exchange(connection, role, mutations):
                    self.tally.served[number] = started
                else:
                    self._stopping.wait(0.1)
                if random.random() < 0.1:
                    connection.close()

    def _record_id(self, random: Random) -> str:
        """A few ids are always contended. The rest move on, so later deletes leave a kill's traces alone."""
        if random.random() < _HOT_SHARE:
            return f"hot/{random.randrange(_HOT_IDS)}"
        number = self.tally.acknowledged // _MUTATIONS_PER_ID + random.randrange(_WINDOW)
        return f"{number % 10}/{number}"  # spread over the key space, and so over the shards

    def _exchange(self, connection: Connection, role: Role, mutations: list[Mutation]) -> bool:
        """Send one request and journal what came of it. False if the service could not take it."""
        started = time.monotonic()
        try:
            status, body = _send(connection, role, mutations)
            reply = str(status)
        except BROKEN as error:
            status, body = 0, {}
            reply = "no answer" if isinstance(error, TimeoutError) else "broken"
        ended = time.monotonic()
        results = body["results"] if role.batch and status == 200 else [body] * len(mutations)
        done = [
            replace(mutation, started=started, ended=ended, **_outcome(result))
            for mutation, result in zip(mutations, results, strict=True)
        ]
        self._journal.append(done)
        with self._lock:
            tally = self.tally
            tally.replies[reply] += 1
            tally.acknowledged += sum(mutation.acknowledged for mutation in done)
            if status == 503:
                tally.slowest_503 = max(tally.slowest_503, ended - started)
            if reply not in ("200", "201", "404", "429", "503", "broken"):
                tally.violations.append(f"{done[0].token} got {reply}: {body}")
            elif status == 503 and ended - started > PROMISED_SECONDS:
                tally.violations.append(f"{done[0].token} waited {ended - started:.1f} s for its 503")
        return all(mutation.acknowledged or mutation.outcome == "RECORD_NOT_FOUND" for mutation in done)


def _send(connection: Connection, role: Role, mutations: list[Mutation]) -> tuple[int, Any]:
    if role.batch:
        items = [{"op": mutation.action, **_request(mutation)} for mutation in mutations]
        return connection.send("POST", f"{CONTENT}/batch", {"items": items, "atomic": role.atomic})
    [mutation] = mutations
    if mutation.action == "delete":
        return connection.send("DELETE", CONTENT, **_request(mutation))
    return connection.send("POST" if mutation.action == "write" else "PATCH", CONTENT, _request(mutation))


def _request(mutation: Mutation) -> dict[str, Any]:
    request: dict[str, Any] = {
        "objectType": OBJECT_TYPE,
        "contentType": mutation.policy,
        "recordId": mutation.record_id,
        "reason": mutation.token,
    }
    if mutation.action == "write":
        identifier = {"issuer": "faults", "kind": "id", "value": mutation.record_id}
        request["concept"] = {"title": mutation.token, "identifiers": {"primary": identifier}}
        request["data"] = mutation.applied_to({})
    elif mutation.action == "patch":
        request["set"] = {f"data.{mutation.field}": mutation.token}
    return request


def _outcome(result: dict[str, Any]) -> dict[str, Any]:
    if not result:
        return {"outcome": "unknown"}
    if code := result.get("error", result).get("code"):
        return {"outcome": "unknown" if code == "STORAGE_UNAVAILABLE" else code}
    return {"outcome": result["status"], "revision": result.get("record", result)["revision"]}
