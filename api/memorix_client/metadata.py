"""Packs and what the service derives from them."""

from collections.abc import Callable, Mapping, Sequence

from memorix_client.connection import Connection, backoff, encode, wire
from memorix_client.errors import ServiceError
from memorix_client.replies import EnsureReply, Json, JsonObject, RawPack
from memorix_client.steps import Pause, Request, Steps, call


class Metadata(Connection):
    @call
    def ensure(
        self,
        pack: Mapping[str, Json],
        *,
        if_match: str | None = None,
        dry_run: bool = False,
        migrate: bool = False,
    ) -> Steps[EnsureReply]:
        """Install a pack in place of the agent's last one. A dry run changes nothing and adds `impact`.

        `migrate` applies its migrations. If stored records are migrated or checked, the reply has a `runId`.
        """
        return self._ensure(pack, if_match, dry_run, migrate)

    @call
    def ensure_all(
        self, packs: Sequence[Mapping[str, Json]], *, dry_run: bool = False, migrate: bool = False
    ) -> Steps[list[EnsureReply]]:
        """Install all of these packs, or none. The last reply has the `impact` or `runId` of them all."""
        reply = yield from self._ensure(list(packs), None, dry_run, migrate)
        reply["results"][-1] |= {key: reply[key] for key in ("impact", "runId") if key in reply}
        return list(reply["results"])

    @call
    def raw_pack(self, agent_id: str, *, revision: int | None = None) -> Steps[RawPack]:
        """The pack as installed, and the tag that `ensure` takes as `if_match`."""
        return self._raw_pack(agent_id, revision)

    @call
    def edit_pack(
        self,
        agent_id: str,
        edit: Callable[[JsonObject], JsonObject | None],
        *,
        attempts: int = 10,
        migrate: bool = False,
    ) -> Steps[EnsureReply]:
        """Read a pack, edit it and ensure it, without losing a concurrent change.

        `edit` changes the pack in place or returns a new one. After a concurrent change it runs again.
        """
        attempt = 0
        while True:
            pack, etag = yield from self._raw_pack(agent_id, None)
            try:
                reply: EnsureReply = yield from self._ensure(edit(pack) or pack, etag, False, migrate)
                return reply
            except ServiceError as error:
                attempt += 1
                if error.code != "CATALOG_STALE" or attempt >= attempts:
                    raise
            yield Pause(backoff(attempt, first=0.01))

    @call
    def uninstall(self, agent_id: str) -> Steps[JsonObject]:
        """Remove an agent's pack. Its records stay."""
        return self._delete("/api/metadata/raw", agent_id=agent_id)

    @call
    def effective(self) -> Steps[JsonObject]:
        return self._get("/api/metadata/effective")

    @call
    def topology(self) -> Steps[JsonObject]:
        return self._get("/api/metadata/topology")

    @call
    def topology_mermaid(self) -> Steps[str]:
        request = Request("GET", "/api/metadata/topology", {"format": "mermaid"}, repeatable=True)
        return (yield from self._exchange(request)).text

    @call
    def agents(self) -> Steps[list[JsonObject]]:
        return self._items("/api/metadata/agents")

    @call
    def pack_history(self, agent_id: str) -> Steps[list[JsonObject]]:
        return self._items("/api/metadata/history", agent_id=agent_id)

    def _ensure(self, body: Json, if_match: str | None, dry_run: bool, migrate: bool) -> Steps[Json]:
        headers = {} if if_match is None else {"if-match": if_match.encode()}
        params, repeatable = (
            wire(dry_run=dry_run or None, migrate=migrate or None),
            dry_run or if_match is None,
        )
        return self._json(Request("POST", "/api/metadata/ensure", params, encode(body), headers, repeatable))

    def _raw_pack(self, agent_id: str, revision: int | None) -> Steps[RawPack]:
        params = wire(agent_id=agent_id, revision=revision)
        response = yield from self._exchange(Request("GET", "/api/metadata/raw", params, repeatable=True))
        return RawPack(response.json(), response.headers["etag"])
