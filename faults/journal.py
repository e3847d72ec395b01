"""What the clients asked for and what they were told."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

ORG = "faults"
OBJECT_TYPE = "things"
POLICIES = ("logical", "tracked", "untracked")
"""Each is also the id of the content type that follows it."""

PACK: dict[str, Any] = {
    "format": "memorix-metadata/1",
    "agentId": "faults",
    "agents": [{"id": "faults", "name": "Fault harness"}],
    "objectTypes": [
        {
            "id": OBJECT_TYPE,
            "name": "Thing",
            "dataCategory": "entity",
            "contentTypes": [
                {
                    "id": policy,
                    "leading": policy == "logical",
                    "profile": {
                        "allowSnapshotBuckets": False,
                        "deletion": {"mode": policy} | ({"keepBody": True} if policy == "tracked" else {}),
                    },
                }
                for policy in POLICIES
            ],
        }
    ],
}

Key = tuple[str, str]
"""A policy and a record id."""
Action = Literal["write", "patch", "delete"]
ACKNOWLEDGED = ("created", "updated", "deleted")


def pack_with_field(name: str) -> dict[str, Any]:
    """Ensuring it builds an index."""
    field = {"path": f"data.{name}", "valueType": "string", "contentType": POLICIES[0]}
    return PACK | {"objectTypes": [PACK["objectTypes"][0] | {"fields": [field]}]}


@dataclass(frozen=True, slots=True)
class Mutation:
    """One mutation. Its `token` is unique, and is sent as the reason, so whatever it stores names it."""

    token: str
    action: Action
    policy: str
    record_id: str
    started: float = 0
    ended: float = 0
    outcome: str = "unknown"
    """A status, the code of a refusal, or `unknown` when it may or may not have committed."""
    revision: int = 0
    atomic_batch: str | None = None

    @property
    def key(self) -> Key:
        return self.policy, self.record_id

    @property
    def acknowledged(self) -> bool:
        return self.outcome in ACKNOWLEDGED

    @property
    def possible(self) -> bool:
        return self.acknowledged or self.outcome == "unknown"

    @property
    def settled(self) -> float:
        """The latest time at which it can have committed."""
        return float("inf") if self.outcome == "unknown" else self.ended

    @property
    def field(self) -> str:
        """What a patch sets. Each client has its own, so a lost update shows."""
        return self.token.partition("-")[0]

    def applied_to(self, data: dict[str, Any]) -> dict[str, Any]:
        if self.action == "write":
            return {"written": self.token}
        return data | {self.field: self.token} if self.action == "patch" else data


class Journal:
    """A file of mutations, one JSON object a line. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def append(self, mutations: Iterable[Mutation]) -> None:
        lines = "".join(json.dumps(asdict(mutation)) + "\n" for mutation in mutations)
        with self._path.open("ab", buffering=0) as file:
            file.write(lines.encode())

    def read(self) -> list[Mutation]:
        return [Mutation(**json.loads(line)) for line in self._path.read_bytes().splitlines()]
