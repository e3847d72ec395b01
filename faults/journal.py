"""The load's types, what the clients asked for, and what they were told. Times are monotonic seconds."""

from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple

ORG = "faults"
OBJECT_TYPE = "things"
POLICIES = ("logical", "tracked", "untracked")
"""Each is also the id of a content type that follows it. The other content types delete logically."""
CONTENT_TYPES = (*POLICIES, "accounts", "analysis", "names")
ACCOUNTS = tuple(f"account{number}" for number in range(10))
OPENING_BALANCE = 100
LEASE_SECONDS = 1


def _content_type(name: str) -> dict[str, Any]:
    deletion = {"mode": name if name in POLICIES else "logical"}
    kept = {"keepBody": True} if name == "tracked" else {}
    profile = {"allowSnapshotBuckets": False, "deletion": deletion | kept}
    return {"id": name, "leading": name == "logical", "profile": profile}


def pack(*indexed: str) -> dict[str, Any]:
    """Ensuring it builds an index for each of the `indexed` fields."""
    fields = [{"path": f"data.{name}", "valueType": "string", "contentType": "logical"} for name in indexed]
    unique = {"path": "data.name", "valueType": "string", "contentType": "names", "unique": True}
    things = {
        "id": OBJECT_TYPE,
        "name": "Thing",
        "dataCategory": "entity",
        "abstractTypes": ["Thing"],
        "contentTypes": list(map(_content_type, CONTENT_TYPES)),
        "fields": [unique, *fields],
    }
    member = {"objectType": OBJECT_TYPE, "contentType": "logical", "properties": []}
    paid_from = {
        "id": "PAID_FROM",
        "name": "Paid from",
        "meaning": "The account that a thing names",
        "directionality": "directed",
        "from": {"abstractType": "Thing", "path": "account"},
        "to": {"abstractType": "Thing", "path": "things"},
        "discoveryRules": [
            {"id": name, "kind": "reference", "contentType": name, "sourcePath": "account"}
            for name in POLICIES
        ],
    }
    landed = ("recordId", "concept.title", "concept.identifiers.primary.value", "data")
    mapping = {
        "id": "feed",
        "purpose": "source",
        "sourceId": ORG,
        "objectType": OBJECT_TYPE,
        "contentType": "logical",
        "map": {path: {"op": "path", "path": path} for path in landed},
    }
    abstract = {"id": "Thing", "name": "Thing", "meaning": "Any record of the load", "category": "entity"}
    return {
        "format": "memorix-metadata/1",
        "agentId": ORG,
        "agents": [{"id": ORG, "name": "Fault harness"}],
        "sources": [{"id": ORG, "name": "Fault harness"}],
        "objectTypes": [things],
        "abstractTypes": [abstract | {"properties": [], "members": [member]}],
        "relationshipDefinitions": [paid_from],
        "mappings": [mapping],
    }


PACK = pack()

Key = tuple[str, str]
"""A content type and a record id."""
Action = Literal["read", "write", "patch", "delete"]
ACKNOWLEDGED = ("created", "updated", "deleted")


@dataclass(frozen=True, slots=True)
class Operation:
    """A request's part for one record. Its `token` is sent as the reason, so what it stores names it."""

    token: str
    action: Action
    key: Key
    data: dict[str, Any] = field(default_factory=dict)
    """What a write stores, a patch sets, or a read found."""
    expected: int | None = None
    atomic_batch: str | None = None
    lease: str | None = None
    started: float = 0
    ended: float = 0
    outcome: str = "unknown"
    """A status, `found`, the code of a refusal, or `unknown` when it may or may not have committed."""
    revision: int = 0
    """The one that it took, found, or conflicted with."""

    @property
    def acknowledged(self) -> bool:
        return self.outcome in ACKNOWLEDGED

    @property
    def possible(self) -> bool:
        """Whether it can have changed its record."""
        return self.acknowledged or (self.outcome == "unknown" and self.action != "read")

    @property
    def settled(self) -> float:
        """The latest time at which it can have taken effect."""
        return inf if self.outcome == "unknown" else self.ended


class Exchange(NamedTuple):
    port: int
    path: str
    started: float
    ended: float
    status: int
    """0 if the connection broke or timed out."""
    code: str


class Pause(NamedTuple):
    """A time in which the worker at this port could answer nothing."""

    port: int
    started: float
    ended: float


class Claim(NamedTuple):
    """A lease that was handed out. A subject's leases come in the order of these fields."""

    record_id: str
    source_revision: int
    attempt: int
    lease: str
    started: float
    ended: float


class Snapshot(NamedTuple):
    at: str
    accounts: dict[str, tuple[int, int]]
    """Each one's revision and balance."""


@dataclass
class Journal:
    """Threads share it, and only append."""

    operations: list[Operation] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    onsets: list[float] = field(default_factory=list)
    """When each fault began."""
    pauses: list[Pause] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    parked: list[str] = field(default_factory=list)
    """The subjects whose attempts had run out at the end."""
    snapshots: list[Snapshot] = field(default_factory=list)
    feed: list[tuple[Key, int | None]] = field(default_factory=list)
    """The change feed's events. An erasure has no revision."""
