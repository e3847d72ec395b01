"""The faults. Each does its harm for about `seconds`, and returns once that has stopped."""

import threading
import time
from collections.abc import Callable, Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from random import Random

import psutil
from pymongo import MongoClient
from pymongo.errors import PyMongoError

from faults import chunks
from faults.connection import Connection
from faults.deployments import Deployment, primary_of
from faults.journal import Journal, Pause, pack
from faults.processes import Node, until
from faults.proxy import Direction, Link
from memorix_data.services.background import LEASE_SECONDS
from memorix_data.storage.driver import SYSTEM_DATABASE

_COMMIT = b"commitTransaction"
_IN_A_TRANSACTION = b"txnNumber"
_SKEW_SECONDS = 0.4
_STEPS_OF_A_MOVE = (b"_migrateClone", b"_recvChunkCommit", b"_configsvrCommitChunkMigration")
_Caught = tuple[int, Callable[[], None]]
"""A request's sender, and a way to let it go on."""


@contextmanager
def _paused(process: psutil.Process) -> Iterator[None]:
    try:
        process.suspend()
        yield
    finally:
        process.resume()


@dataclass(frozen=True, slots=True)
class Strike:
    deployment: Deployment
    journal: Journal
    random: Random
    seconds: float

    def kill_worker(self) -> None:
        self.random.choice(self.deployment.services).workers()[0].kill()

    def kill_mongod(self) -> None:
        """Like a lost machine, the embedded mongod first goes silent."""
        [victim] = self.deployment.services[0].mongods()
        try:
            victim.suspend()
            time.sleep(self.seconds)
        finally:
            victim.kill()

    def kill_router(self) -> None:
        assert self.deployment.router
        self.deployment.router.kill()
        self.deployment.router.start()

    def kill_primary(self) -> None:
        """In a long fault, an index is built while it is down."""
        with self._killed(self._primary()):
            if self.seconds > LEASE_SECONDS:
                with closing(Connection(self.deployment.services[0].port)) as api:
                    api.insist("POST", "/api/metadata/ensure", pack(f"added{self.random.randrange(10**6)}"))

    def kill_carrier(self) -> None:
        with self._in_a_run() as (carrier, _):
            psutil.Process(carrier).kill()

    def cut_worker(self) -> None:
        with self._isolated(self._machine()):
            time.sleep(self.seconds)

    def delay_worker(self) -> None:
        """From just before a commit, which then arrives late."""
        machine = self._machine()
        with self._caught(_COMMIT, by=machine) as (_, go_on), self._isolated(machine, deliver=True):
            time.sleep(self.seconds)
            go_on()

    def pause_worker(self) -> None:
        """Within a transaction."""
        service = self.random.choice(self.deployment.services)
        with self._caught(_IN_A_TRANSACTION, by=[service.workers()[0].pid]) as (worker, go_on):
            started = time.monotonic()
            with _paused(psutil.Process(worker)):
                go_on()
                time.sleep(self.seconds)
                self.journal.pauses.append(Pause(service.port, started, time.monotonic()))

    def pause_carrier(self) -> None:
        """It wakes within a step of a run, once the other service has its lease."""
        with self._in_a_run() as (carrier, go_on), _paused(psutil.Process(carrier)):
            holder = self._lease_holder()
            go_on()
            time.sleep(self.seconds)
            until("the lease to pass", lambda: self._lease_holder() != holder)

    def lose_replies(self) -> None:
        """MongoDB commits, and the connection breaks in place of its reply, however often a worker asks."""
        machine, network = self._machine(), self.deployment.network
        committing: set[Link] = set()
        lost = threading.Event()

        def lose(link: Link, direction: Direction, chunk: bytes) -> bytes:
            if direction == "reply" and link in committing:
                lost.set()
                return b""
            if direction == "request" and _COMMIT in chunk and network.caller(link) in machine:
                committing.add(link)
            return chunk

        with network.tapped(lose):
            until("a commit", lost.is_set)
            time.sleep(self.seconds)

    def cut_primary(self) -> None:
        """From its peers. The workers still reach it."""
        with self._deposed(self._primary()):
            pass

    def delay_primary(self) -> None:
        """Its peers hear from it, and it from them, only after they have elected another."""
        with self._deposed(self._primary(), deliver=True):
            pass

    def split_brain(self) -> None:
        """It lasts from the first write that the new primary acknowledges."""
        operations = self.journal.operations
        with self.deployment.two_primaries(stranded=self._machine()):
            known, elected = len(operations), time.monotonic()
            until("a write", lambda: any(e.acknowledged and e.started > elected for e in operations[known:]))
            time.sleep(self.seconds)

    def delay_shards(self) -> None:
        """Each transaction across shards commits on one of them well before the other."""
        assert self.deployment.router
        router, network = self.deployment.router, self.deployment.network

        def delay(link: Link, direction: Direction, chunk: bytes) -> bytes:
            if direction == "request" and _COMMIT in chunk and router.pid not in network.ends(link):
                time.sleep(_SKEW_SECONDS)
            return chunk

        with network.tapped(delay):
            time.sleep(self.seconds + 2)

    def cut_shard(self) -> None:
        """Its members reach only each other, while `mongos` goes on answering."""
        members = {each.pid for each in self.deployment.members}
        with self.deployment.network.silenced(lambda ends: len(ends & members) == 1):
            time.sleep(self.seconds)

    def kill_in_move(self) -> None:
        self._in_a_move(self._killed)

    def cut_in_move(self) -> None:
        self._in_a_move(lambda primary: self._deposed(primary, from_all=True))

    def _in_a_move(self, lost: Callable[[Node], AbstractContextManager[None]]) -> None:
        """A shard loses its primary at a step of a chunk's move, as the giver or as the taker."""
        router, primary, struck = self.deployment.router, self._primary(), threading.Event()
        assert router

        def keep_moving() -> None:
            while not struck.wait(0.1):
                with suppress(PyMongoError):
                    chunks.move(router, self.random.choice(list(chunks.MIDDLES)))

        with ThreadPoolExecutor(1) as thread:
            thread.submit(keep_moving)
            try:
                with self._caught(self.random.choice(_STEPS_OF_A_MOVE)) as (_, go_on), lost(primary):
                    struck.set()
                    go_on()
            finally:
                struck.set()

    def _primary(self) -> Node:
        """The fault begins only once the members have recovered from the last."""
        primary = self.deployment.primary()
        self.journal.onsets.append(time.monotonic())
        return primary

    def _machine(self) -> set[int]:
        """The processes of one service, which share the fate of its network."""
        return self.random.choice(self.deployment.services).pids()

    def _in_a_run(self) -> AbstractContextManager[_Caught]:
        carriers = [each.pid for service in self.deployment.services for each in service.background()]
        return self._caught(_IN_A_TRANSACTION, b"run-journal", by=carriers)

    def _lease_holder(self) -> object:
        client: MongoClient[dict[str, object]] = MongoClient(self.deployment.url)
        with client:
            return client[SYSTEM_DATABASE]["leases"].distinct("holder", {"_id": "runs"})

    def _isolated(self, pids: set[int], *, deliver: bool = False) -> AbstractContextManager[None]:
        return self.deployment.network.silenced(lambda ends: bool(ends & pids), deliver=deliver)

    @contextmanager
    def _killed(self, primary: Node) -> Iterator[None]:
        primary.kill()
        with self._replaced(primary):
            yield
        primary.start()

    @contextmanager
    def _deposed(self, primary: Node, *, deliver: bool = False, from_all: bool = False) -> Iterator[None]:
        members = {each.pid for each in self.deployment.members}

        def apart(ends: set[int]) -> bool:
            return primary.pid in ends and (from_all or ends <= members)

        with self.deployment.network.silenced(apart, deliver=deliver), self._replaced(primary):
            yield

    @contextmanager
    def _replaced(self, primary: Node) -> Iterator[None]:
        """Lasts until another has been elected, and for `seconds` in all."""
        end, peers = time.monotonic() + self.seconds, set(self.deployment.members) - {primary}
        yield
        until("an election", lambda: primary_of(peers))
        time.sleep(max(end - time.monotonic(), 0))

    @contextmanager
    def _caught(self, *words: bytes, by: Container[int] = ()) -> Iterator[_Caught]:
        """Hold the next request that has these words, from any process unless `by` names some."""
        network, first, released = self.deployment.network, threading.Lock(), threading.Event()
        senders: list[int] = []

        def catch(link: Link, direction: Direction, chunk: bytes) -> bytes:
            wanted = direction == "request" and all(word in chunk for word in words)
            if wanted and (not by or network.caller(link) in by) and first.acquire(blocking=False):
                senders.append(network.caller(link))
                released.wait()
            return chunk

        try:
            with network.tapped(catch):
                until(f"a request with {words}", lambda: senders)
            yield senders[0], released.set
        finally:
            released.set()
