"""The one kind of record that every server is given: 15 properties, 1 KB as JSON."""

from typing import Any

STORED = 50_000
BULK = 500
PAGE = 100
TEAMS = [f"team-{number}" for number in range(50)]
STATUSES = ["open", "blocked", "done"]

_SENTENCE = (
    "The nightly export of the warehouse stalled while the index was rebuilt and was run again by hand. "
)


def fields(key: str, number: int) -> dict[str, Any]:
    return {
        "key": key,
        "name": f"Ticket {number} of the operations queue",
        "status": STATUSES[number % len(STATUSES)],
        "team": TEAMS[number % len(TEAMS)],
        "priority": number % 5,
        "estimate": number % 40 + 0.5,
        "billable": number % 2 == 0,
        "region": "eu-central",
        "component": "warehouse-export",
        "reporter": "monitoring-service",
        "opened": "2025-03-01",
        "link": f"https://tickets.example/browse/{number}",
        "labels": ["export", "nightly", "storage"],
        "summary": _SENTENCE * 2,
        "description": _SENTENCE * 4,
    }


def json_types() -> dict[str, str]:
    names = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
    return {name: names[type(value)] for name, value in fields("", 0).items()}


def pack(names: list[str], declared: list[dict[str, Any]], **content_type: Any) -> dict[str, Any]:
    """Object types of these names, each with the `declared` fields and one content type, `snapshots`."""
    snapshots = {"id": "snapshots", "profile": {"allowSnapshotBuckets": False}, **content_type}
    shared = {"dataCategory": "entity", "contentTypes": [snapshots], "fields": declared}
    object_types = [{"id": name, "name": name, **shared} for name in names]
    return {"format": "memorix-metadata/1", "agentId": "bench", "objectTypes": object_types}
