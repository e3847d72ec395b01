"""What is kept at the end: rows and directory from the collections, and all else through the API."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pymongo import MongoClient

from faults.client import CONTENT, address_of
from faults.connection import Connection
from faults.journal import ACCOUNTS, CONTENT_TYPES, OBJECT_TYPE, ORG, POLICIES, Key
from memorix_data.storage.layout import directory_address


class State(NamedTuple):
    """A record at one revision. One that is not `live` has no data."""

    revision: int = 0
    data: frozenset[tuple[str, Any]] = frozenset()
    live: bool = False

    @classmethod
    def of(cls, record: dict[str, Any]) -> "State":
        live = record["_system"]["state"] != "deleted"
        return cls(record["revision"], frozenset(record["data"].items() if live else ()), live)


class Trace(NamedTuple):
    """What a mutation left in the history or the ledger."""

    token: str
    state: State
    written_at: str = ""
    body: frozenset[tuple[str, Any]] | None = None
    """In the ledger: the data that was deleted."""


@dataclass
class Kept:
    row: State | None = None
    history: list[Trace] = field(default_factory=list)
    """Oldest first, as is the ledger."""
    ledger: list[Trace] = field(default_factory=list)

    @property
    def traces(self) -> list[Trace]:
        return self.ledger + self.history


class View(NamedTuple):
    """Something derived from the rows: one value of `data` for each live row of some content types."""

    name: str
    content_types: Sequence[str]
    path: str
    shown: list[tuple[Key, Any]]


def read_kept(url: str, port: int, keys: Iterable[Key]) -> dict[Key, Kept]:
    kept: dict[Key, Kept] = defaultdict(Kept, {key: Kept() for key in keys})
    for name in CONTENT_TYPES:
        for row in _documents(url, "entity", f"{OBJECT_TYPE}-{name}"):
            kept[_key(row)].row = State.of(row)
    with closing(Connection(port)) as api:
        entries = api.items("/api/data/deletions", objectType=OBJECT_TYPE, limit=1000)
        for entry in sorted(entries, key=lambda entry: entry["revision"]):
            body = frozenset(entry["body"]["data"].items())
            kept[_key(entry)].ledger.append(Trace(entry["reason"], State(entry["revision"]), body=body))
        for key, each in kept.items():
            each.history = [
                Trace(item["reason"], State.of(item["record"]), item["writtenAt"])
                for item in history_of(api, key)
            ]
    return dict(kept)


def history_of(api: Connection, key: Key) -> list[Any]:
    """Oldest first."""
    return api.items(f"{CONTENT}/history", **address_of(key), limit=1000)[::-1]


def read_views(url: str, ports: Sequence[int]) -> list[View]:
    entries = [each for each in _documents(url, "operational", "record-directory") if "deleted" not in each]
    titles = [(_key(directory_address(each["_id"]).to_json()), each["title"]) for each in entries]
    with closing(Connection(ports[0])) as api:
        listed = [
            (_key(row), row["data"]["written"])
            for name in CONTENT_TYPES
            for row in api.items(CONTENT, objectType=OBJECT_TYPE, contentType=name, limit=1000)
        ]
        edges = [
            ((edge["ruleId"], edge["from"]["recordId"]), edge["to"]["recordId"])
            for edge in api.items("/api/data/relationships", relationshipDefinitionId="PAID_FROM", limit=1000)
        ]
    return [
        View("the directory", CONTENT_TYPES, "written", titles),
        View("the list of records", CONTENT_TYPES, "written", listed),
        View("the list of edges", POLICIES, "account", edges),
        *(View(f"the search at port {port}", POLICIES, "account", _searched(port)) for port in ports),
    ]


def _searched(port: int) -> list[tuple[Key, Any]]:
    found: list[tuple[Key, Any]] = []
    with closing(Connection(port)) as api:
        for policy in POLICIES:
            for word in ACCOUNTS:
                query = {"find": f"{OBJECT_TYPE}/{policy}", "search": {"text": word}, "limit": 1000}
                found += ((_key(row), word) for row in api.insist("POST", "/v1/query", query)["records"])
    return found


def _key(addressed: dict[str, Any]) -> Key:
    return addressed["contentType"], addressed["recordId"]


def _documents(url: str, category: str, collection: str) -> list[dict[str, Any]]:
    client: MongoClient[dict[str, Any]] = MongoClient(url, readConcernLevel="majority")
    with client:
        return list(client[f"{ORG}-memorix-{category}"][collection].find())
