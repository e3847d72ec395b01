"""The load. Each worker has one client for each role, which pauses between its turns."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from random import Random
from typing import Any

from faults.client import Client
from faults.journal import (
    ACCOUNTS,
    LEASE_SECONDS,
    OBJECT_TYPE,
    OPENING_BALANCE,
    POLICIES,
    Action,
    Claim,
    Journal,
    Key,
    Operation,
    Snapshot,
)
from faults.processes import until

QUEUE = {"objectType": OBJECT_TYPE, "contentType": "analysis"}
_MIX: tuple[Action, ...] = ("write", "write", "patch", "patch", "delete")
_WINDOW, _OPERATIONS_PER_ID, _OPERATIONS_PER_HOT_ID = 30, 30, 600


def _key(client: Client, hot_share: float, policy: str | None = None) -> Key:
    """One id is contended. All move on, so later deletes leave a fault's traces alone."""
    random, done = client.random, len(client.journal.operations)
    if random.random() < hot_share:
        record_id = f"{done // _OPERATIONS_PER_HOT_ID % 10}/hot{done // _OPERATIONS_PER_HOT_ID}"
    else:
        number = done // _OPERATIONS_PER_ID + random.randrange(_WINDOW)
        record_id = f"{number % 10}/{number}"  # spread over the key space, and so over the shards
    return policy or random.choice(POLICIES), record_id


def _mutation(client: Client, key: Key, action: Action | None = None, **more: Any) -> Operation:
    """The account that it names gives an edge, and a word to search for."""
    named = {"account": client.random.choice(ACCOUNTS)}
    return client.operation(action or client.random.choice(_MIX), key, named, **more)


def read(client: Client) -> None:
    client.send(client.operation("read", _key(client, 0.7)))


def mutate(client: Client) -> None:
    client.send(_mutation(client, _key(client, 0.6)))


def mutate_if(client: Client) -> None:
    seen = client.send(client.operation("read", _key(client, 0.7)))
    client.send(_mutation(client, seen.key, expected=seen.revision))


def batch(client: Client) -> None:
    if client.random.random() < 0.3:
        client.batch([_mutation(client, _key(client, 0.1), "write") for _ in range(4)], atomic=True)
    else:
        client.batch([_mutation(client, _key(client, 0.1)) for _ in range(12)])


def land(client: Client) -> None:
    """Half of the landings are sent twice, as a lander may do."""
    keys = dict.fromkeys(_key(client, 0.1, "logical") for _ in range(6))
    writes = [_mutation(client, key, "write") for key in keys]
    for _ in range(client.random.randint(1, 2)):
        client.land(writes)


def transfer(client: Client) -> None:
    pair = client.random.sample(ACCOUNTS, 2)
    seen = [client.send(client.operation("read", ("accounts", each))) for each in pair]
    if all(each.outcome == "found" for each in seen):
        amount = client.random.randint(1, 20)
        patches = [
            client.operation(
                "patch", each.key, {"balance": each.data["balance"] + by}, expected=each.revision
            )
            for each, by in zip(seen, (amount, -amount), strict=True)
        ]
        client.batch(patches, atomic=True)


def snapshot(client: Client) -> None:
    reply = client.ask("POST", "/v1/snapshot", {"find": f"{OBJECT_TYPE}/accounts"})
    if "records" in reply:
        accounts = {
            each["recordId"]: (each["revision"], each["data"]["balance"]) for each in reply["records"]
        }
        client.journal.snapshots.append(Snapshot(reply["atTxTime"], accounts))


def count(client: Client) -> None:
    """A plain query. Only its status is judged: a replaced primary may answer it."""
    client.ask("POST", "/v1/query", {"find": f"{OBJECT_TYPE}/accounts", "count": True})


def name(client: Client) -> None:
    """Six records compete for four unique values."""
    key, value = ("names", f"holder{client.random.randrange(6)}"), client.random.choice("abcd")
    client.send(client.operation(client.random.choice(("write", "write", "delete")), key, {"name": value}))


def analyse(client: Client, neglect: float = 0.2) -> dict[str, Any]:
    """A skill that now and then leaves its task, and writes under an earlier lease instead."""
    request = QUEUE | {"source": "accounts", "limit": 1, "leaseSeconds": LEASE_SECONDS}
    reply, claims = client.ask("POST", "/api/work/claim", request), client.journal.claims
    for task in reply.get("items", ()):
        source, asked = task["basedOn"]["accounts"], client.last
        claims.append(
            claim := Claim(
                task["recordId"], source, task["attempt"], task["lease"], asked.started, asked.ended
            )
        )
        if client.random.random() < neglect:
            claim = client.random.choice(claims[-15:])
        of = claim.source_revision
        write = client.operation("write", ("analysis", claim.record_id), {"of": of}, lease=claim.lease)
        client.send(write, _system={"provenance": {"basedOn": {"accounts": of}}})
    return reply


def search(client: Client) -> None:
    """This keeps the worker's indexes following the changes. What they hold is checked at the end."""
    find = f"{OBJECT_TYPE}/{client.random.choice(POLICIES)}"
    client.ask("POST", "/v1/query", {"find": find, "search": {"text": ACCOUNTS[0]}, "limit": 1})


Role = Callable[[Client], object]
PAUSES: dict[Role, float] = {
    read: 0.06,
    mutate: 0.15,
    mutate_if: 0.3,
    batch: 0.5,
    land: 0.6,
    transfer: 0.3,
    snapshot: 0.6,
    count: 0.6,
    name: 0.3,
    analyse: 0.5,
    search: 5,
}
"""The mean seconds between a client's turns, which leave the cores to the faults and their recovery."""


class Load:
    def __init__(self, ports: Sequence[int], journal: Journal, seed: int, slowness: float) -> None:
        def client(name: str, port: int) -> Client:
            return Client(name, port, journal, Random(f"{seed}/{name}"))

        self._turns = [
            (client(f"{role.__name__}{number}", port), role, pause)
            for number, port in enumerate(ports)
            for role, pause in PAUSES.items()
        ]
        self._followers = [client(f"follow{number}", port) for number, port in enumerate(ports)]
        self._turns.append((self._followers[0], lambda _: self._follow(), 1))
        self._clerk, self._journal = client("clerk", ports[0]), journal
        self._slowness = slowness
        self._cursor: dict[str, str] = {}
        self._next_follower = itertools.cycle(self._followers)
        self._stopping = threading.Event()

    def served_since(self, moment: float) -> bool:
        """Whether every client has been, but for those that ask seldom."""
        return all(client.served > moment for client, _, pause in self._turns if pause < 1)

    @contextmanager
    def running(self) -> Iterator[None]:
        until("the change feed", self._follow)
        for account in ACCOUNTS:
            self._write(("accounts", account), {"balance": OPENING_BALANCE})
        with ThreadPoolExecutor(len(self._turns)) as threads:
            clients = [threads.submit(self._take_turns, *each) for each in self._turns]
            try:
                yield
            finally:
                self._stopping.set()
        for client in clients:
            client.result()

    def finish(self) -> None:
        """Do what is left in the queue, and read the change feed to its end."""

        def drained() -> bool:
            reply = analyse(clerk, neglect=0)
            return reply.get("items") == [] and reply["nextIn"] is None

        clerk = self._clerk
        until("the queue to empty", drained)
        [queue] = clerk.connection.items("/api/work")
        self._journal.parked += (each["recordId"] for each in queue["errors"] if each["parked"])
        last = self._write(("logical", "last"), {})
        until(
            "the change feed's end",
            lambda: self._follow() and (last.key, last.revision) in self._journal.feed,
        )
        for client in (clerk, *self._followers):
            client.connection.close()

    def _write(self, key: Key, data: dict[str, Any]) -> Operation:
        def acknowledged() -> Operation | None:
            done = self._clerk.send(self._clerk.operation("write", key, data))
            return done if done.acknowledged else None

        return until("a write", acknowledged)

    def _follow(self) -> bool:
        """Whether it got a page. There is one cursor, which goes from worker to worker."""
        page = next(self._next_follower).ask("GET", "/api/data/changes", limit=1000, **self._cursor)
        if "items" in page:
            self._cursor = {"cursor": page["nextCursor"]}
            self._journal.feed += (
                ((e["contentType"], e["recordId"]), e.get("revision")) for e in page["items"]
            )
        return "items" in page

    def _take_turns(self, client: Client, role: Role, pause: float) -> None:
        with closing(client.connection):
            while not self._stopping.wait(client.random.uniform(0.5, 1.5) * pause * self._slowness):
                role(client)
