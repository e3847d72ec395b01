"""Keys, and the one place where a request's claims become its scope."""

import asyncio
import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from memorix_data.errors import Code, MemorixError
from memorix_data.format import times
from memorix_data.format.shapes import Shape
from memorix_data.scope import ANONYMOUS, DEFAULT_ORG, EVERY_GRANT, LONGEST_CALLER, Grant, Scope, checked_org
from memorix_data.services import replies
from memorix_data.storage import clock, keys, runs
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant

KEY_SECONDS = 1.0
"""A worker trusts a key for this long after reading it."""
_MOST_CACHED = 10_000

_Name = Annotated[str, Field(min_length=1, max_length=LONGEST_CALLER, pattern=r"^[^\x00-\x1f]*[^\x00-\x20]$")]


class KeyRequest(Shape):
    org_id: str
    caller: _Name
    scopes: list[Literal["read", "write", "metadata", "purge"]] = Field(min_length=1, max_length=4)
    agent_ids: list[_Name] | None = Field(
        None, max_length=1000, description="The agents whose packs it may change; by default, all."
    )


@dataclass(frozen=True, slots=True)
class Claims:
    """What a request says about itself."""

    key: str | None = None
    org: str | None = None
    caller: str | None = None
    agent_ids: tuple[str, ...] | None = None


class Access:
    def __init__(self, client: Client, admin_key: str | None) -> None:
        self._client = client
        self._admin_digest = _digest(admin_key) if admin_key else None
        self._cache: dict[str, tuple[float, asyncio.Task[Scope | None]]] = {}

    @property
    def is_open(self) -> bool:
        return self._admin_digest is None

    async def scope_for(self, claims: Claims) -> Scope:
        """Raises UNAUTHENTICATED without a valid key, and FORBIDDEN for claims that the key denies."""
        if self._admin_digest is None:
            return _admin_scope(claims)
        if not claims.key:
            raise MemorixError(Code.UNAUTHENTICATED, "This service needs a key.")
        digest = _digest(claims.key)
        if hmac.compare_digest(digest, self._admin_digest):
            return _admin_scope(claims)
        key = await self._key(digest)
        if key is None:
            raise MemorixError(Code.UNAUTHENTICATED, "The key is unknown, or has been revoked.")
        if claims.org not in (None, key.org):
            raise MemorixError(Code.FORBIDDEN, f"This key is for the org {key.org!r}.")
        if claims.caller not in (None, key.caller):
            raise MemorixError(Code.FORBIDDEN, f"This key is for the caller {key.caller!r}.")
        return key if claims.agent_ids is None else replace(key, agent_ids=claims.agent_ids)

    async def _key(self, digest: str) -> Scope | None:
        now, cached = time.monotonic(), self._cache.get(digest)
        if cached is None or cached[0] < now:
            if len(self._cache) >= _MOST_CACHED:
                self._cache.clear()
            cached = self._cache[digest] = (now + KEY_SECONDS, asyncio.create_task(self._read(digest)))
        return cached[1].result() if cached[1].done() else await asyncio.shield(cached[1])

    async def _read(self, digest: str) -> Scope | None:
        for key in await keys.find_keys(self._client, {"_id": digest}):
            agent_ids = frozenset(key["agentIds"]) if key["agentIds"] else None
            grants = frozenset(map(Grant, key["scopes"]))
            return Scope(key["orgId"], key["caller"], None, grants, agent_ids, key["id"])
        return None

    async def create_key(self, scope: Scope, request: KeyRequest) -> replies.NewKey:
        """The key is in this reply and nowhere else."""
        scope.require(Grant.ADMIN)
        secret = f"mx_{secrets.token_urlsafe(32)}"
        key: replies.Key = {
            "id": secrets.token_hex(8),
            "orgId": checked_org(request.org_id),
            "caller": request.caller,
            "scopes": list(dict.fromkeys(request.scopes)),
            "agentIds": request.agent_ids,
            "createdAt": times.timestamp(await clock.now(self._client)),
        }
        await keys.save_key(self._client, _digest(secret), dict(key))
        return {**key, "key": secret}

    async def list_keys(self, scope: Scope, org: str | None = None) -> replies.Items[replies.StoredKey]:
        scope.require(Grant.ADMIN)
        return {
            "items": await keys.find_keys(self._client, {} if org is None else {"orgId": checked_org(org)})
        }

    async def revoke_key(self, scope: Scope, key_id: str) -> replies.Revoked:
        scope.require(Grant.ADMIN)
        found = await keys.find_keys(self._client, {"id": key_id})
        if not await keys.delete_keys(self._client, {"id": key_id}):
            raise MemorixError(Code.NOT_FOUND, f"There is no key with the id {key_id[:64]!r}.")
        self._cache.clear()
        for key in found:
            await runs.cancel_all_of(Tenant(self._client, key["orgId"]), key_id)
        return {"ok": True, "id": key_id}

    async def revoke_org(self, scope: Scope, org: str) -> int:
        """Revoke an org's keys, and return once no worker accepts them."""
        scope.require(Grant.ADMIN)
        revoked = await keys.delete_keys(self._client, {"orgId": org})
        if revoked:
            await asyncio.sleep(KEY_SECONDS)
        return revoked


def _digest(key: str) -> str:
    # Keys are 256 random bits, so a fast hash is enough.
    return hashlib.sha256(key.encode()).hexdigest()


def _admin_scope(claims: Claims) -> Scope:
    return Scope(
        DEFAULT_ORG if claims.org is None else claims.org,
        claims.caller or ANONYMOUS,
        claims.agent_ids,
        EVERY_GRANT,
    )
