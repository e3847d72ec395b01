"""What tells a skill that there is work: the change feed, and the list of pending subjects."""

import time
from contextlib import aclosing
from typing import Annotated, cast

from pydantic import Field

from memorix_data.format.address import checked_key
from memorix_data.format.limits import Limit
from memorix_data.planning.cursors import Cursors
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.reader import Paged
from memorix_data.services.wakeups import Wakeups
from memorix_data.storage import changes
from memorix_data.storage.driver import Client
from memorix_data.storage.layout import Tenant
from memorix_data.storage.work.inputs import FromSources

_PENDING_SECONDS = 5


class ChangesRequest(Paged):
    object_type: str | None = None
    wait: Annotated[float, Field(ge=0, le=60, description="Seconds to wait for a first change.")] = 0


class PendingRequest(Paged):
    object_type: str
    content_type: str = Field(description="What the skill writes.")
    source: str = Field(description="The content type that the skill reads.")
    variant: str | None = Field(None, description="The variant that the skill writes.")
    orphans: bool = Field(False, description="List the targets whose source is gone instead.")


class Feeds:
    def __init__(self, client: Client, catalogs: Catalogs, cursors: Cursors, wakeups: Wakeups) -> None:
        self._client = client
        self._catalogs = catalogs
        self._cursors = cursors
        self._wakeups = wakeups

    async def changes(self, scope: Scope, request: ChangesRequest) -> replies.Page[replies.Change]:
        scope.require(Grant.READ)
        visible = await self._catalogs.visible(scope)
        if request.object_type is not None:
            visible.object_type(request.object_type)
        token = self._cursors.open(request.cursor, "changes", scope.org) if request.cursor else None

        async def look() -> list[replies.Change]:
            nonlocal visible
            items: list[replies.Change] = []
            async for event in feed.events():
                if not visible.sees_row(event.address(visible.catalog)):
                    # Its type may have been declared while this request waited.
                    visible = await self._catalogs.visible(scope)
                address = event.address(visible.catalog)
                hidden = scope.agent_ids is not None and not visible.sees_row(address)
                if not hidden and request.object_type in (None, address.object_type):
                    revision = {"revision": event.revision} if event.revision else {}
                    items.append(
                        cast(replies.Change, {"action": event.action, **address.to_json(), **revision})
                    )
                    if len(items) == request.limit:
                        break
            return items

        async with changes.feed(Tenant(self._client, scope.org), token) as feed:
            items = await self._wakeups.until(scope.org, request.wait, look)
            return {"items": items, "nextCursor": self._cursors.seal(feed.token, "changes", scope.org)}

    async def pending(self, scope: Scope, request: PendingRequest) -> replies.Page[replies.PendingSubject]:
        """The subjects whose target row is absent, or was not made from the source row's current revision.

        A search that finds little ends its page early, with a cursor.
        """
        scope.require(Grant.READ)
        visible, tenant = await self._catalogs.visible(scope), Tenant(self._client, scope.org)
        target = visible.route(request.object_type, request.content_type)
        source = visible.route(request.object_type, request.source)
        variant = target.default_variant if request.variant is None else request.variant
        checked_key(variant, Limit.VARIANT, "/variant")
        bound_to = ("orphans" if request.orphans else "pending", scope.org, target.object_type, target.id)
        binding = (*bound_to, source.id, variant)
        after = self._cursors.open(request.cursor, *binding) if request.cursor else None
        recipe = FromSources(target, variant, (source,))
        items: list[replies.PendingSubject] = []
        deadline = time.monotonic() + _PENDING_SECONDS
        async with aclosing(
            (recipe.orphans if request.orphans else recipe.unfinished)(tenant, after)
        ) as steps:
            async for last, found in steps:
                items += (
                    {"recordId": record_id, "sourceRevision": revision, "reason": reason}
                    for record_id, revision, reason in found
                )
                if len(items) > request.limit:
                    items, last = items[: request.limit], items[request.limit - 1]["recordId"]
                elif time.monotonic() <= deadline:
                    continue
                return {"items": items, "nextCursor": self._cursors.seal(last, *binding)}
        return {"items": items, "nextCursor": None}
