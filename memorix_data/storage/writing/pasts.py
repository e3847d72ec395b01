"""What an undo reads as it commits: each row as its run found it, and who made the revisions since."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.commands import Slot, State
from memorix_data.rules.undoing import Revert
from memorix_data.storage import driver, histories
from memorix_data.storage.driver import Collection, Filter, Session
from memorix_data.storage.layout import Tenant, address_key, revision_key

_STAMP = ["runId", "restores"]


@dataclass(frozen=True, slots=True)
class Pasts:
    tenant: Tenant
    session: Session
    state: State
    bodies: Callable[[Collection, Filter], Awaitable[list[JsonObject]]]
    """Reads whole documents, within the round's budget."""

    async def load(self, commands: Iterable[Revert]) -> None:
        by_route: defaultdict[ContentType, list[tuple[Revert, Slot]]] = defaultdict(list)
        for command in commands:
            if "first" in command.entry:
                by_route[command.content_type].append((command, self.state.slots[command.address]))
        for route, reverts in by_route.items():
            if stored := [(command, slot) for command, slot in reverts if slot.row]:
                await self._revisions(route, stored)
            if erased := [
                (command, slot)
                for command, slot in reverts
                if not slot.row or (command.entry["wasLive"] and not slot.earlier)
            ]:
                await self._ledger(route, erased)

    async def _revisions(self, route: ContentType, reverts: Sequence[tuple[Revert, Slot]]) -> None:
        revisions = self.tenant.revisions(route.category)
        wanted = {
            revision_key(command.address, revision): (slot, revision)
            for command, slot in reverts
            for revision in set(command.revisions(slot))
        }
        whole = [revision_key(each.address, each.found) for each, _ in reverts if each.entry["wasLive"]]
        found = await self.bodies(revisions, {"_id": {"$in": whole}}) if whole else []
        await histories.fill_in(self.tenant, route, (each["record"] for each in found), self.session)
        others = {"_id": {"$in": list(wanted.keys() - whole)}}
        for each in found + await driver.find(revisions, others, projection=_STAMP, session=self.session):
            slot, revision = wanted[each["_id"]]
            slot.stamps[revision], slot.earlier = each, each.get("record", slot.earlier)

    async def _ledger(self, route: ContentType, reverts: Sequence[tuple[Revert, Slot]]) -> None:
        by_key = {address_key(command.address): (command, slot) for command, slot in reverts}
        either = [
            {"address": key, "revision": {"$in": [command.found + 1, *command.revisions(slot)]}}
            for key, (command, slot) in by_key.items()
        ]
        for each in await self.bodies(self.tenant.ledger(route.category), {"$or": either}):
            command, slot = by_key[each["address"]]
            slot.stamps[each["revision"]] = each
            if command.entry["wasLive"] and each["revision"] == command.found + 1:
                slot.earlier = each.get("body")
