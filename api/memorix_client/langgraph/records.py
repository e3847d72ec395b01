"""A store's item as a record, and the pack that declares such records."""

import hashlib
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from langgraph.store.base import PutOp, get_text_at_path

from memorix_client.replies import JsonObject, Record

AGENT = "memorix.langgraph"
TYPE, CONTENT_TYPE = "langgraph-items", "items"
_ROUTE = {"objectType": TYPE, "contentType": CONTENT_TYPE}
_TITLE_CHARS = 200
_GRACE = 1.01
"""An item outlives its TTL by a hundredth, so that reads in that time need not each write a revision."""

PACK = {
    "format": "memorix-metadata/1",
    "agentId": AGENT,
    "objectTypes": [
        {
            "id": TYPE,
            "name": "LangGraph item",
            "dataCategory": "knowledge",
            "contentTypes": [
                {
                    "id": CONTENT_TYPE,
                    # Tracked, a key's revisions never start again, so a late refresh cannot hit a new item.
                    "profile": {"allowSnapshotBuckets": False, "deletion": {"mode": "tracked"}},
                    "expires": {"path": "data.expiresAt"},
                }
            ],
            "fields": [
                {"path": "data.namespace", "valueType": "string"},
                {"path": "data.expiresAt", "valueType": "datetime"},
            ],
        }
    ],
    "extensions": {
        "search": [{"id": TYPE, **_ROUTE, "paths": ["data.text"]}],
        "embeddings": [{"id": TYPE, **_ROUTE, "paths": ["data.text"], "model": "minilm"}],
    },
}


def joined(namespace: Sequence[str]) -> str:
    """No label is empty or has a dot, so one namespace starts with another only where their texts do."""
    return "".join(f"{label}." for label in namespace)


def labels(text: str) -> tuple[str, ...]:
    return tuple(text.split(".")[:-1])


def record_id(namespace: Sequence[str], key: str) -> str:
    """A digest, since a key may have any length and any character."""
    return hashlib.sha256(f"{joined(namespace)}.{key}".encode(errors="surrogatepass")).hexdigest()


def mutation(op: PutOp, fields: Sequence[str] | None, now: datetime) -> JsonObject:
    """The item of a batch that does `op`."""
    address = {**_ROUTE, "recordId": record_id(op.namespace, op.key)}
    if op.value is None:
        return {"op": "delete", **address}
    value = dict(op.value)
    data: JsonObject = {"namespace": joined(op.namespace), "key": op.key, "value": value}
    paths = fields if op.index is None else op.index or ()
    if paths is None or "$" in paths:
        data["text"] = value  # the service reads its strings, and not its keys
    elif paths:
        data["text"] = [text for path in paths for text in get_text_at_path(value, path)]
    if op.ttl is not None:
        data |= {"ttlMinutes": op.ttl, "expiresAt": now + timedelta(minutes=op.ttl * _GRACE)}
    concept = {
        "title": "/".join((*op.namespace, op.key))[:_TITLE_CHARS],
        "identifiers": {"primary": {"kind": "key", "value": address["recordId"]}},
    }
    return {**address, "concept": concept, "data": data}


def expires_by(record: Record, moment: datetime) -> bool:
    return "expiresAt" in record["data"] and datetime.fromisoformat(record["data"]["expiresAt"]) <= moment


def refresh(record: Record, now: datetime) -> JsonObject | None:
    """The item of a batch that gives the record its whole TTL again, if it needs one."""
    ttl = timedelta(minutes=record["data"].get("ttlMinutes", 0))
    if not expires_by(record, now + ttl):
        return None
    changes = {"data.expiresAt": now + ttl * _GRACE, "data.updatedAt": _updated_at(record)}
    address = {**_ROUTE, "recordId": record["recordId"]}
    return {"op": "patch", **address, "set": changes, "expectedRevision": record["revision"]}


def item_fields(record: Record) -> dict[str, Any]:
    data = record["data"]
    return {
        "namespace": labels(data["namespace"]),
        "key": data["key"],
        "value": data["value"],
        "created_at": datetime.fromisoformat(record["_system"]["createdAt"]),
        "updated_at": datetime.fromisoformat(_updated_at(record)),
    }


def _updated_at(record: Record) -> str:
    """A refresh is a revision but no update, so it notes the time of the last put."""
    return str(record["data"].get("updatedAt", record["_system"]["modifiedAt"]))
