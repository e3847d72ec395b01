"""Health, keys, erasure and whole orgs."""

from collections.abc import Iterable
from typing import IO
from urllib.parse import quote

from memorix_client.connection import Connection, Time, wire
from memorix_client.errors import ServiceError
from memorix_client.replies import JsonObject
from memorix_client.steps import Request, Steps, call


def _org_path(org: str) -> str:
    return f"/api/orgs/{quote(org, safe='')}"


class Operating(Connection):
    @call
    def health(self) -> Steps[JsonObject]:
        return self._get("/health")

    @call
    def is_ready(self) -> Steps[bool]:
        """Whether the service answers and its database takes writes."""
        try:
            yield from self._exchange(Request("GET", "/ready"))
        except ServiceError:
            return False
        return True

    @call
    def metrics(self) -> Steps[str]:
        """The service's metrics, in Prometheus's text format."""
        return (yield from self._exchange(Request("GET", "/metrics", repeatable=True))).text

    @call
    def create_key(
        self, org: str, caller: str, scopes: Iterable[str], *, agent_ids: list[str] | None = None
    ) -> Steps[JsonObject]:
        """`{id, key}`. The key is shown this once."""
        body = wire(org_id=org, caller=caller, scopes=list(scopes), agent_ids=agent_ids)
        return self._send("POST", "/api/keys", body, repeatable=False)

    @call
    def list_keys(self, org: str | None = None) -> Steps[list[JsonObject]]:
        return self._items("/api/keys", org_id=org)

    @call
    def revoke_key(self, key_id: str) -> Steps[JsonObject]:
        return self._delete(f"/api/keys/{quote(key_id, safe='')}")

    @call
    def purge_subject(
        self, object_type: str, record_id: str, *, dry_run: bool | None = None, run_id: str | None = None
    ) -> Steps[JsonObject]:
        """Erase every content type and variant of a subject, and the rows about it."""
        return self._delete(
            "/api/data/subject", object_type=object_type, record_id=record_id, dry_run=dry_run, run_id=run_id
        )

    @call
    def prune(
        self, object_type: str, content_type: str | None = None, *, before: Time, dry_run: bool | None = None
    ) -> Steps[JsonObject]:
        """Drop the revisions and edges that were superseded before a time."""
        body = wire(object_type=object_type, content_type=content_type, before=before, dry_run=dry_run)
        return self._send("POST", "/api/data/prune", body, repeatable=True)

    @call
    def orgs(self) -> Steps[list[JsonObject]]:
        return self._items("/api/orgs")

    @call
    def remove_org(self, org: str, *, confirm: str) -> Steps[JsonObject]:
        """Revoke an org's keys and drop its data. `confirm` repeats its name."""
        return self._json(Request("DELETE", _org_path(org), {"confirm": confirm}, repeatable=True))

    @call
    def export_org(self, org: str, into: IO[bytes]) -> Steps[None]:
        """Stream one moment of the org into a binary file, which is incomplete if this raises."""
        yield from self._exchange(Request("GET", f"{_org_path(org)}/export", repeatable=True, download=into))

    @call
    def import_org(self, org: str, export: Iterable[bytes]) -> Steps[JsonObject]:
        """Stream an export, such as a binary file, into an empty org."""
        headers = {"content-type": b"application/x-ndjson"}
        return self._json(Request("POST", f"{_org_path(org)}/import", headers=headers, upload=export))
