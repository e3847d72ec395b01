"""Reading an org's packs: raw, merged, as a graph, and through time."""

import hashlib
from dataclasses import dataclass

from memorix_data.errors import Code, MemorixError
from memorix_data.format.values import JsonObject
from memorix_data.metadata.effective import effective_metadata
from memorix_data.metadata.outline import outline
from memorix_data.metadata.topology import Topology, topology
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.catalogs import Catalogs
from memorix_data.storage import packs
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.packs import PackRevision


@dataclass(frozen=True, slots=True)
class Tagged:
    tag: str
    body: JsonObject | None
    """None where the caller already has this tag."""


class Metadata:
    def __init__(self, client: Client, catalogs: Catalogs) -> None:
        self._client = client
        self._catalogs = catalogs

    async def raw(self, scope: Scope, agent_id: str, revision: int | None = None) -> Tagged:
        scope.require(Grant.READ)
        tenant = Tenant(self._client, scope.org)
        if revision is None:
            found = (await packs.load_installed(tenant)).packs.get(agent_id)
        else:
            found = await packs.pack_at(tenant, agent_id, revision)
        if found is None or found.pack is None:
            raise agent_not_found(agent_id, revision)
        return Tagged(found.tag, found.pack)

    async def effective(self, scope: Scope, known_tags: str | None = None) -> Tagged:
        scope.require(Grant.READ)
        visible = await self._catalogs.visible(scope)
        tag = effective_tag(visible.catalog.token, scope)
        return Tagged(
            tag, None if known_tags and matches_tag(known_tags, tag) else effective_metadata(visible)
        )

    async def outline(self, scope: Scope, object_type: str | None = None) -> JsonObject:
        scope.require(Grant.READ)
        return outline(await self._catalogs.visible(scope), scope.org, object_type)

    async def topology(self, scope: Scope) -> Topology:
        scope.require(Grant.READ)
        return topology(await self._catalogs.visible(scope), scope.org)

    async def agents(self, scope: Scope) -> replies.Items[replies.InstalledPack]:
        scope.require(Grant.READ)
        installed = await packs.load_installed(Tenant(self._client, scope.org))
        return {
            "items": [
                {**_summary(each), "version": (each.pack or {}).get("version")}
                for each in installed.packs.values()
            ]
        }

    async def history(self, scope: Scope, agent_id: str) -> replies.Items[replies.InstalledPack]:
        scope.require(Grant.READ)
        revisions = await packs.pack_history(Tenant(self._client, scope.org), agent_id)
        if not revisions:
            raise agent_not_found(agent_id)
        return {
            "items": [
                {**_summary(each), "action": "ensure" if each.checksum else "uninstall"} for each in revisions
            ]
        }


def _summary(revision: PackRevision) -> replies.InstalledPack:
    return {
        "agentId": revision.agent_id,
        "revision": revision.revision,
        "checksum": revision.checksum,
        "installedAt": revision.installed_at,
        "caller": revision.caller,
    }


def agent_not_found(agent_id: str, revision: int | None = None) -> MemorixError:
    what = "no pack" if revision is None else f"no pack at revision {revision}"
    return MemorixError(Code.AGENT_NOT_FOUND, f"Agent {agent_id[:200]!r} has {what} in this org.")


def effective_tag(token: str, scope: Scope) -> str:
    return f'"{hashlib.sha256(repr((token, scope.agent_ids)).encode()).hexdigest()[:32]}"'


def matches_tag(header: str, tag: str) -> bool:
    """Whether a list of entity tags holds `tag`. Shells drop quotes, and proxies weaken tags."""
    return any(
        each.strip().removeprefix("W/").strip('"') in ("*", tag.strip('"')) for each in header.split(",")
    )
