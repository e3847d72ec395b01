"""An org's installed packs, and their history."""

import json
from dataclasses import dataclass, field

import orjson

from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.migrations import Applied
from memorix_data.storage import driver
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import NUL, Tenant, under
from memorix_data.storage.migrations import load_applied
from memorix_data.storage.routes import load_routes
from memorix_data.storage.writing import fences


@dataclass(frozen=True, slots=True)
class PackRevision:
    agent_id: str
    revision: int
    pack: JsonObject | None
    """None for an uninstall."""
    checksum: str | None
    installed_at: str
    caller: str
    position: int = 0
    edition: int = 0
    """Says which of the pack's keys act."""

    @property
    def tag(self) -> str:
        return f'"{self.revision}-{(self.checksum or "")[:16]}"'


@dataclass(frozen=True, slots=True)
class Installed:
    """One consistent state of an org's metadata."""

    token: str
    packs: dict[str, PackRevision]
    """In order of first install."""
    routes: list[ContentType]
    migrations: list[Applied] = field(default_factory=list)


async def load_installed(tenant: Tenant, session: Session | None = None) -> Installed:
    token = await fences.current_token(tenant, session)
    while token:
        installed = await load_metadata(tenant, token, session)
        if (token := await fences.current_token(tenant, session)) == installed.token:
            return installed
    return Installed("", {}, [])


async def load_metadata(tenant: Tenant, token: str, session: Session | None = None) -> Installed:
    """The stored packs and routes. The caller sees to it that they do not change meanwhile."""
    documents = await driver.find(tenant.packs, {}, sort=[("position", 1)], session=session)
    packs = {document["_id"]: _revision(document) for document in documents}
    return Installed(token, packs, await load_routes(tenant, session), await load_applied(tenant, session))


def _revision(document: JsonObject) -> PackRevision:
    return PackRevision(
        agent_id=document["agentId"],
        revision=document["revision"],
        pack=json.loads(document["pack"]) if "pack" in document else None,
        checksum=document["checksum"],
        installed_at=document["installedAt"],
        caller=document["caller"],
        position=document["position"],
        edition=document.get("edition", 0),
    )


def _history_key(agent_id: str, revision: int) -> str:
    return f"{agent_id}{NUL}{revision:012d}"


async def save_pack(tenant: Tenant, saved: PackRevision, session: Session) -> None:
    document: JsonObject = {
        "agentId": saved.agent_id,
        "revision": saved.revision,
        "checksum": saved.checksum,
        "installedAt": saved.installed_at,
        "caller": saved.caller,
        "position": saved.position,
    }
    if saved.edition:
        document["edition"] = saved.edition
    if saved.pack is None:
        await tenant.packs.delete_one({"_id": saved.agent_id}, session=session)
    else:
        # As text, a pack within its limit always fits a document, whatever its shape.
        document["pack"] = orjson.dumps(saved.pack).decode()
        await tenant.packs.replace_one({"_id": saved.agent_id}, document, upsert=True, session=session)
    key = _history_key(saved.agent_id, saved.revision)
    await tenant.pack_history.insert_one({"_id": key, **document}, session=session)


async def pack_history(tenant: Tenant, agent_id: str, limit: int = 0) -> list[PackRevision]:
    """An agent's revisions, newest first, without their packs."""
    if not await fences.current_token(tenant):  # what an unfinished import has loaded does not show
        return []
    options = {"sort": [("_id", -1)], "projection": {"pack": False}, "limit": limit}
    return [
        _revision(each)
        for each in await driver.find(tenant.pack_history, {"_id": under(agent_id)}, **options)
    ]


async def pack_at(tenant: Tenant, agent_id: str, revision: int) -> PackRevision | None:
    if not await fences.current_token(tenant):
        return None
    found = await driver.find(tenant.pack_history, {"_id": _history_key(agent_id, revision)})
    return _revision(found[0]) if found else None
