"""What the faults strike. Each has two services of one worker, so that a client knows which it asks."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faults.processes import Node, Service, service, until
from faults.proxy import Network

_ELECTION_SECONDS, _DEFAULT_ELECTION_SECONDS = 1.5, 10
_PLAIN_WIRE = "--networkMessageCompressors=disabled"  # so that a fault can wait for a certain command
_SHARDING = ("--setParameter=periodicNoopIntervalSecs=1", "--setParameter=orphanCleanupDelaySecs=1")


@dataclass
class Deployment:
    folder: Path
    mongod: Path
    started: ExitStack
    network: Network = field(default_factory=Network)
    url: str = ""
    services: list[Service] = field(default_factory=list)
    members: list[Node] = field(default_factory=list)
    """Of the replica set that has three."""
    router: Node | None = None

    def primary(self) -> Node:
        """Once every member has caught up from the last fault, so that another can be elected."""

        def of_whole_set() -> Node | None:
            primary = primary_of(self.members)
            members = primary.command("replSetGetStatus")["members"] if primary else []
            states = sorted(each["stateStr"] for each in members)
            whole = states == ["PRIMARY", "SECONDARY", "SECONDARY"]
            return primary if whole and len({each["optime"]["t"] for each in members}) == 1 else None

        return until("a primary and two secondaries", of_whole_set)

    @contextmanager
    def two_primaries(self, stranded: set[int]) -> Iterator[None]:
        """The primary is cut off with these processes, and its peers elect another before it notices."""
        _set_election_timeout(self.members, _DEFAULT_ELECTION_SECONDS)
        old = self.primary()
        peers = [each for each in self.members if each is not old]
        candidates = itertools.cycle(peers)
        with self.network.silenced(lambda ends: len(ends & {old.pid, *stranded}) == 1, timeout=0.4):
            until("an election", lambda: next(candidates).command("replSetStepUp", skipDryRun=True))
            yield
        _set_election_timeout(peers, _ELECTION_SECONDS)

    def serve(self, **settings: object) -> None:
        self.services.append(self.started.enter_context(service(self.folder, **settings)))

    def serve_twice(self, url: str) -> None:
        self.url = url
        for _ in range(2):
            self.serve(mongo_url=url)

    def start(self, name: str, command: Sequence[str | Path]) -> tuple[Node, str]:
        """A server, and the address of its relay."""
        node = Node([*command, _PLAIN_WIRE], self.folder / f"{name}.log")
        self.started.callback(node.kill)
        until(f"{name} to start", lambda: node.command("ping"))  # till then, another could be given its port
        return node, self.started.enter_context(self.network.relay(node))

    def replica_set(self, name: str, size: int, *options: str) -> str:
        """Starts it, and gives its members' addresses as a comma list."""
        nodes: dict[Node, str] = {}
        for number in range(size):
            (data := self.folder / f"{name}{number}").mkdir()
            own = [f"--dbpath={data}", f"--replSet={name}", "--wiredTigerCacheSizeGB=0.5", "--oplogSize=1024"]
            nodes.update([self.start(data.name, [self.mongod, *own, *options])])
        config: dict[str, Any] = {
            "_id": name,
            "members": [{"_id": number, "host": host} for number, host in enumerate(nodes.values())],
        }
        if size > 1:
            self.members = list(nodes)
            config["settings"] = {
                "electionTimeoutMillis": int(_ELECTION_SECONDS * 1000),
                "heartbeatIntervalMillis": 250,
                "catchUpTimeoutMillis": 200,
            }
        next(iter(nodes)).command("replSetInitiate", config)
        until("a primary", self.primary if size > 1 else lambda: primary_of(nodes))
        return ",".join(nodes.values())


def primary_of(nodes: Iterable[Node]) -> Node | None:
    return next(filter(Node.is_primary, nodes), None)


def _set_election_timeout(nodes: Sequence[Node], seconds: float) -> None:
    def reconfigured() -> object:
        if not (primary := primary_of(nodes)):
            return None
        config = primary.command("replSetGetConfig")["config"]
        config["version"] += 1
        config["settings"]["electionTimeoutMillis"] = int(seconds * 1000)
        return primary.command("replSetReconfig", config)

    until("a new election timeout", reconfigured)


@contextmanager
def embedded(folder: Path, mongod: Path) -> Iterator[Deployment]:
    with ExitStack() as started:
        deployment = Deployment(folder, mongod, started)
        deployment.serve(data_dir=folder, mongod=mongod)
        deployment.url = (folder / "mongodb" / "url").read_text()
        deployment.serve(mongo_url=deployment.url)
        yield deployment


@contextmanager
def replicated(folder: Path, mongod: Path) -> Iterator[Deployment]:
    with ExitStack() as started:
        deployment = Deployment(folder, mongod, started)
        deployment.serve_twice(f"mongodb://{deployment.replica_set('rs', 3)}/?replicaSet=rs")
        yield deployment


@contextmanager
def sharded(folder: Path, mongod: Path) -> Iterator[Deployment]:
    """The shard `a` has three members, and `b` one."""
    with ExitStack() as started:
        deployment = Deployment(folder, mongod, started)
        config = deployment.replica_set("config", 1, "--configsvr", *_SHARDING)
        router, address = deployment.start(
            "mongos", [mongod.with_name("mongos"), f"--configdb=config/{config}"]
        )
        deployment.router = router
        for name, size in (("a", 3), ("b", 1)):
            hosts = deployment.replica_set(name, size, "--shardsvr", *_SHARDING)
            router.command("addShard", f"{name}/{hosts}")
        router.command("balancerStop")  # it would merge the chunks that the faults move
        deployment.serve_twice(f"mongodb://{address}/")
        yield deployment
