"""What is kept for each address, read twice: from the collections and through the API."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from pymongo import MongoClient

from faults.connection import Connection
from faults.journal import OBJECT_TYPE, ORG, POLICIES, Key


@dataclass(frozen=True, slots=True)
class State:
    """A record at one revision. `token` is the reason that came with it."""

    revision: int
    title: str
    data: dict[str, Any]
    deleted: bool = False
    token: str = field(default="", compare=False)

    @classmethod
    def of(cls, record: dict[str, Any], token: str = "") -> "State":
        deleted = record["_system"]["state"] == "deleted"
        return cls(record["revision"], record["concept"]["title"], record["data"], deleted, token)


@dataclass(frozen=True, slots=True)
class Deletion:
    revision: int
    token: str
    data: dict[str, Any]

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "Deletion":
        return cls(entry["revision"], entry["reason"], entry["body"]["data"])


@dataclass(frozen=True, slots=True)
class Listing:
    """A directory entry."""

    title: str
    deleted: bool = False


@dataclass
class Kept:
    row: State | None = None
    history: list[State] = field(default_factory=list)
    """Oldest first, as is the ledger."""
    ledger: list[Deletion] = field(default_factory=list)
    listing: Listing | None = None


@dataclass
class Served:
    row: State | None = None
    history: list[State] = field(default_factory=list)
    ledger: list[Deletion] = field(default_factory=list)
    listed: bool = False


def from_collections(url: str) -> dict[Key, Kept]:
    kept: dict[Key, Kept] = defaultdict(Kept)
    client: MongoClient[dict[str, Any]] = MongoClient(url, readConcernLevel="majority")
    with client:
        database = client[f"{ORG}-memorix-entity"]
        for policy in POLICIES:
            for row in database[f"{OBJECT_TYPE}-{policy}"].find():
                kept[policy, row["recordId"]].row = State.of(row)
        for revision in database["revisions"].find(sort=[("_id", 1)]):
            _, policy, record_id, *_ = revision["_id"].split("\0")
            kept[policy, record_id].history.append(State.of(revision["record"], revision["reason"]))
        for entry in sorted(database["deletions"].find(), key=lambda entry: entry["revision"]):
            kept[entry["contentType"], entry["recordId"]].ledger.append(Deletion.of(entry))
        for entry in client[f"{ORG}-memorix-operational"]["record-directory"].find():
            record_id, _, policy, _ = entry["_id"].split("\0")
            kept[policy, record_id].listing = Listing(entry["title"], entry.get("deleted", False))
    return dict(kept)


def from_api(port: int, keys: Iterable[Key]) -> dict[Key, Served]:
    served: dict[Key, Served] = defaultdict(Served, {key: Served() for key in keys})
    with closing(Connection(port)) as api:
        for policy in POLICIES:
            for row in api.items("/api/data/content", objectType=OBJECT_TYPE, contentType=policy, limit=1000):
                served[policy, row["recordId"]].row = State.of(row)
        entries = api.items("/api/data/deletions", objectType=OBJECT_TYPE, limit=1000)
        for entry in sorted(entries, key=lambda entry: entry["revision"]):
            served[entry["contentType"], entry["recordId"]].ledger.append(Deletion.of(entry))
        for (policy, record_id), each in served.items():
            address = {"objectType": OBJECT_TYPE, "contentType": policy, "recordId": record_id}
            history = api.items("/api/data/content/history", **address, limit=1000)
            each.history = [State.of(item["record"], item["reason"]) for item in reversed(history)]
        for record_id in {record_id for _, record_id in served}:
            for subject in api.items("/api/data/directory", recordId=record_id):
                for policy in subject["contentTypes"]:
                    served[policy, record_id].listed = True
    return dict(served)
