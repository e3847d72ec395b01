"""Spreading the load's collections over both shards, which the balancer does only once they are large."""

from functools import partial

from faults.journal import OBJECT_TYPE, ORG, POLICIES
from faults.processes import Node, until

_ROWS = f"{ORG}-memorix-entity.{OBJECT_TYPE}"
MIDDLES = {
    **{f"{_ROWS}-{policy}": "5" for policy in POLICIES},
    f"{_ROWS}-accounts": "account5",
    f"{ORG}-memorix-entity.revisions": f"{OBJECT_TYPE}\0accounts\0account5",
    f"{ORG}-memorix-entity.relationships": "8",
    f"{ORG}-memorix-operational.record-directory": "5",
}
"""Where each collection is split. Half of the transfers cross shards, in their rows and in their history."""


def spread(router: Node) -> None:
    for namespace, middle in MIDDLES.items():
        router.command("split", namespace, middle={"_id": middle})
        until("a chunk to move", partial(move, router, namespace))


def move(router: Node, namespace: str) -> object:
    """Move the upper chunk to the other shard. A move gives up when transactions keep it from its lock."""
    with router.connect() as client:
        [collection] = client.config.collections.find({"_id": namespace})
        _, upper = client.config.chunks.find({"uuid": collection["uuid"]}, sort=[("min", 1)])
        away = "b" if upper["shard"] == "a" else "a"
        return client.admin.command("moveChunk", namespace, find=upper["min"], to=away)
