"""The queues of skills, and functions."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack
from urllib.parse import quote

from memorix_client.connection import Connection, wire
from memorix_client.replies import Json, JsonObject
from memorix_client.steps import Steps, call


class QueueName(TypedDict, total=False):
    """What a skill writes, or with `agent_id` the function that it answers."""

    object_type: str | None
    content_type: str | None
    variant: str | None
    agent_id: str | None
    function_id: str | None


class Wanted(QueueName, total=False):
    source: str | Sequence[str] | None
    where: Mapping[str, Json] | None
    """Filters the first source."""


class Work(Connection):
    @call
    def claim(
        self,
        *,
        limit: int | None = None,
        lease_seconds: float | None = None,
        wait: float | None = None,
        **wanted: Unpack[Wanted],
    ) -> Steps[JsonObject]:
        """Lease pending subjects: `{items, nextIn, warnings}`. `run_skill` does this and the rest for you."""
        body = wire(**wanted, limit=limit, lease_seconds=lease_seconds, wait=wait)
        return self._send("POST", "/api/work/claim", body, repeatable=False)

    @call
    def extend_lease(self, lease: str, *, lease_seconds: float | None = None) -> Steps[JsonObject]:
        """Raises `LEASE_LOST`."""
        body = wire(lease=lease, lease_seconds=lease_seconds)
        return self._send("POST", "/api/work/extend", body, repeatable=True)

    @call
    def fail_task(self, lease: str, error: str) -> Steps[JsonObject]:
        """Give a task back, to be tried after a pause, or parked."""
        return self._send("POST", "/api/work/fail", wire(lease=lease, error=error), repeatable=False)

    @call
    def queues(self) -> Steps[list[JsonObject]]:
        """Each queue's `pending`, `leased` and `parked`, and its `errors`."""
        return self._items("/api/work")

    @call
    def retry_parked(
        self, *, record_ids: Sequence[str] | None = None, **queue: Unpack[QueueName]
    ) -> Steps[JsonObject]:
        return self._send("POST", "/api/work/retry", wire(**queue, record_ids=record_ids), repeatable=True)

    @call
    def run_function(
        self,
        agent_id: str,
        function_id: str,
        record_id: str,
        *,
        object_type: str | None = None,
        wait: float | None = None,
    ) -> Steps[JsonObject]:
        """Ask a function about a subject. The reply's `status` is `answered`, `queued` or `failed`."""
        agent, function = quote(agent_id, safe=""), quote(function_id, safe="")
        path = f"/api/v1/agent-functions/agents/{agent}/functions/{function}/run"
        body = wire(record_id=record_id, object_type=object_type, wait=wait)
        return self._send("POST", path, body, repeatable=True)
