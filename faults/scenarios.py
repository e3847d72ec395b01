"""The deployments, and what is killed in each. Every kill is SIGKILL."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import choice

from faults.connection import Connection
from faults.journal import OBJECT_TYPE, ORG, POLICIES, pack_with_field
from faults.load import PROMISED_SECONDS
from faults.processes import WORKERS, Node, Service, service, until

Kill = Callable[[], AbstractContextManager[None]]
"""Entering kills. Leaving returns once the deployment is whole again."""

GROWING = (
    *(f"{ORG}-memorix-entity.{OBJECT_TYPE}-{policy}" for policy in POLICIES),
    f"{ORG}-memorix-entity.revisions",
    f"{ORG}-memorix-entity.deletions",
    f"{ORG}-memorix-operational.record-directory",
)


@dataclass(frozen=True, slots=True)
class Scenario:
    service: Service
    mongo_url: str
    kills: Sequence[Kill]
    """Taken in turn."""
    rearrange: Callable[[], None] = lambda: None
    """Runs under load, before the first kill."""
    inspect: Callable[[], list[str]] = list
    """What is wrong with the deployment at the end."""


@contextmanager
def worker(folder: Path, mongod: Path) -> Iterator[Scenario]:
    with service(folder, data_dir=folder, mongod=mongod) as running:
        yield Scenario(running, _embedded_url(folder), [partial(_kill_worker, running)])


@contextmanager
def embedded(folder: Path, mongod: Path) -> Iterator[Scenario]:
    with service(folder, data_dir=folder, mongod=mongod) as running:
        yield Scenario(running, _embedded_url(folder), [partial(_kill_mongod, running, 0)])


@contextmanager
def frozen(folder: Path, mongod: Path) -> Iterator[Scenario]:
    """Like a lost machine, mongod first goes silent, for longer than a caller may be kept waiting."""
    with service(folder, data_dir=folder, mongod=mongod) as running:
        yield Scenario(running, _embedded_url(folder), [partial(_kill_mongod, running, PROMISED_SECONDS + 2)])


@contextmanager
def primary(folder: Path, mongod: Path) -> Iterator[Scenario]:
    with ExitStack() as started:
        nodes = _replica_set(started, mongod, folder / "rs", members=3)
        url = f"mongodb://{','.join(node.address for node in nodes)}/?replicaSet=rs"
        until("two secondaries", partial(_is_whole, nodes))
        running, fields = started.enter_context(service(folder, mongo_url=url)), itertools.count()

        @contextmanager
        def kill() -> Iterator[None]:
            victim = until("a primary", lambda: next(filter(Node.is_primary, nodes), None))
            victim.kill()
            yield  # it stays down until the other two serve
            pack = pack_with_field(f"added{next(fields)}")
            until("an index to be built on two nodes", partial(_ensures, running, pack), 60)
            victim.start()
            until("the killed node to rejoin", partial(_is_whole, nodes))

        yield Scenario(running, url, [kill])


@contextmanager
def sharded(folder: Path, mongod: Path) -> Iterator[Scenario]:
    with ExitStack() as started:
        [config] = _replica_set(started, mongod, folder / "config", "--configsvr")
        shards = {name: _replica_set(started, mongod, folder / name, "--shardsvr")[0] for name in "ab"}
        router = Node(
            [mongod.with_name("mongos"), f"--configdb=config/{config.address}"], folder / "mongos.log"
        )
        started.callback(router.kill)
        until("mongos", router.is_primary)
        for name, shard in shards.items():
            router.command("addShard", f"{name}/{shard.address}")
        url = f"mongodb://{router.address}/"
        running = started.enter_context(service(folder, mongo_url=url))
        kills: list[Kill] = [partial(_kill_and_restart, node) for node in (*shards.values(), router)]
        kills.append(partial(_kill_worker, running))
        yield Scenario(running, url, kills, partial(_spread, router), partial(_unspread, router))


SCENARIOS = {scenario.__name__: scenario for scenario in (worker, embedded, frozen, primary, sharded)}


def _embedded_url(data_dir: Path) -> str:
    return (data_dir / "mongodb" / "url").read_text()


def _ensures(running: Service, pack: object) -> bool:
    with closing(Connection(running.port)) as connection:
        return connection.send("POST", "/api/metadata/ensure", pack)[0] == 200


@contextmanager
def _kill_worker(running: Service) -> Iterator[None]:
    def serving() -> bool:
        """A worker that has connected to MongoDB has finished its imports."""
        workers = [each for each in running.workers() if each != victim]
        connected = [each for each in workers if any(link.raddr for link in each.net_connections())]
        return len(connected) == WORKERS

    victim = choice(running.workers())
    victim.kill()
    yield
    until("a new worker", serving)


@contextmanager
def _kill_mongod(running: Service, silent_seconds: float) -> Iterator[None]:
    [victim] = running.mongods()
    try:
        victim.suspend()
        time.sleep(silent_seconds)
    finally:
        victim.kill()
    yield


@contextmanager
def _kill_and_restart(node: Node) -> Iterator[None]:
    """Nothing can stand in for a one-node shard or the only router, so it is restarted at once."""
    node.kill()
    node.start()
    until("the killed node", node.is_primary)
    yield


def _replica_set(started: ExitStack, mongod: Path, folder: Path, *role: str, members: int = 1) -> list[Node]:
    nodes = []
    for number in range(members):
        (data := folder / str(number)).mkdir(parents=True)
        options = [f"--dbpath={data}", f"--replSet={folder.name}", "--wiredTigerCacheSizeGB=0.5", *role]
        nodes.append(Node([mongod, *options], folder / f"{number}.log"))
        started.callback(nodes[-1].kill)
    for node in nodes:
        until("a mongod to start", partial(node.command, "ping"))
    hosts = [{"_id": number, "host": node.address} for number, node in enumerate(nodes)]
    nodes[0].command("replSetInitiate", {"_id": folder.name, "members": hosts})
    until("a primary", lambda: any(map(Node.is_primary, nodes)))
    return nodes


def _is_whole(nodes: Sequence[Node]) -> bool:
    hellos = [node.command("hello") for node in nodes]
    return all(hello["isWritablePrimary"] or hello["secondary"] for hello in hellos)


def _spread(router: Node) -> None:
    """Move half of each collection to the other shard, as the balancer would once they were large."""
    with router.connect() as client:
        for namespace in GROWING:
            database, _, name = namespace.partition(".")
            keys = sorted(client[database][name].distinct("_id"))
            middle = {"_id": keys[len(keys) // 2]}
            home = client.config.databases.distinct("primary", {"_id": database})
            client.admin.command("split", namespace, middle=middle)
            away = "b" if home == ["a"] else "a"
            move = partial(router.command, "moveChunk", namespace, find=middle, to=away)
            until("a chunk to move", move)  # a move gives up when transactions keep it from its lock


def _unspread(router: Node) -> list[str]:
    """The collections that grow but do not have documents on both shards."""
    faults = []
    with router.connect() as client:
        for namespace in GROWING:
            database, _, name = namespace.partition(".")
            statistics = client[database][name].aggregate([{"$collStats": {"storageStats": {}}}])
            owned = {
                each["shard"]: each["storageStats"]["count"] - each["storageStats"].get("numOrphanDocs", 0)
                for each in statistics
            }
            if sum(count > 0 for count in owned.values()) < 2:
                faults.append(f"{namespace} is not on both shards: {owned}")
    return faults
