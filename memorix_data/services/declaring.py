"""Declaring a type without writing a pack."""

import asyncio
from dataclasses import dataclass

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.values import JsonObject
from memorix_data.metadata.declaring import TypeDeclaration, with_type
from memorix_data.metadata.visible import Visible
from memorix_data.rules.requests import DiscoverRequest
from memorix_data.scope import Grant, Scope
from memorix_data.services.catalogs import compiled
from memorix_data.services.installer import Installer
from memorix_data.services.linking import Linking
from memorix_data.storage import packs
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant


@dataclass(frozen=True, slots=True)
class Declaring:
    client: Client
    installer: Installer
    linking: Linking

    async def declare(self, scope: Scope, declaration: TypeDeclaration) -> JsonObject:
        """Add to the agent's pack, and reply as ensure does. An edit made meanwhile is kept."""
        scope.require(Grant.METADATA)
        scope.require_agent(declaration.agent_id)
        while True:
            installed = await packs.load_installed(Tenant(self.client, scope.org))
            current = installed.packs.get(declaration.agent_id)
            org = Visible(await asyncio.to_thread(compiled, installed))
            pack = await asyncio.to_thread(with_type, current.pack if current else None, org, declaration)
            try:
                ensured = await self.installer.ensure(
                    scope,
                    pack,
                    if_match=current.tag if current else None,
                    if_none_match=None if current else "*",
                    dry_run=declaration.dry_run,
                )
                break
            except MemorixError as error:
                if error.code is not Code.CATALOG_STALE:
                    raise
        reply: JsonObject = {"memoryUrn": f"{scope.org}::{declaration.agent_id}", **ensured}
        if not declaration.dry_run and declaration.object_type in org.catalog.object_types:
            reply["warnings"] += [each.to_json() for each in await self._catch_up(scope, declaration)]
        return reply

    async def _catch_up(self, scope: Scope, declaration: TypeDeclaration) -> list[Issue]:
        """Give the type's older records the links that their fields name. The issues say which lack them."""
        issues = []
        for n, relationship in enumerate(declaration.relationships or ()):
            if relationship.path:
                request = DiscoverRequest.model_validate({"relationshipDefinitionId": relationship.id})
                try:
                    failed = (await self.linking.discover(scope, request))["failed"]
                    errors = [each["error"] for each in failed[:1]]
                except MemorixError as error:
                    errors = [error.to_json()]
                for each in errors:
                    message = (
                        f"older records may lack this link until it is declared again: {each['message']}"
                    )
                    issues.append(Issue(pointer("relationships", n), each["code"], message))
        return issues
