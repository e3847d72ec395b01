"""Reading what a round of commands has declared, in as few round trips as there are collections."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import orjson

from memorix_data.errors import MemorixError
from memorix_data.format.address import Address, Subject
from memorix_data.format.limits import Limit
from memorix_data.format.paths import field_at
from memorix_data.format.times import INSTANTS, Instant, parse_instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.commands import Command, Lane, RowCommand, Slot, State
from memorix_data.rules.effects import Link
from memorix_data.rules.linking import SetLink
from memorix_data.rules.migrating import CONTENT_WRITTEN_AT, dated
from memorix_data.rules.observation import OBSERVED_AT, is_foretold
from memorix_data.rules.sweep_times import NoteSweep
from memorix_data.rules.undoing import Revert
from memorix_data.rules.vectors import StoreVector
from memorix_data.rules.visibility import is_deleted, shown
from memorix_data.rules.writing import Restore
from memorix_data.storage import driver, histories
from memorix_data.storage.driver import Filter, Session
from memorix_data.storage.layout import Tenant, address_key, directory_address, revision_key, row_key, under
from memorix_data.storage.records import load_observations
from memorix_data.storage.routes import sweep_times
from memorix_data.storage.vectors import load_heads
from memorix_data.storage.work import tasks
from memorix_data.storage.writing.pasts import Pasts


async def load_state(
    tenant: Tenant, commands: Sequence[Command], now: Instant, session: Session, whole: bool
) -> State:
    """Raises the atomic batch limit where the rows would not fit in memory together.

    Commands that need not run as a `whole` meet it sooner, by their rows' size as stored.
    """
    loader = _Loader(tenant, session, State(now), whole)
    addresses: defaultdict[ContentType, set[Address]] = defaultdict(set)
    timed: list[RowCommand] = []
    for command in commands:
        if isinstance(command, RowCommand):
            addresses[command.content_type].add(command.address)
            if command.as_of is not None:
                timed.append(command)
    for content_type, wanted in addresses.items():
        await loader.slots(content_type, wanted)
    await tasks.load_leases(tenant, commands, loader.state, session)
    if timed:
        await loader.times(timed)
    others = [command for command in commands if command.lane is not Lane.WRITE]
    if others:
        listed = (command for command in others if command.lane in (Lane.DELETE, Lane.LINK))
        await loader.directory({record_id for command in listed for record_id in command.record_ids})
        await loader.links([command for command in others if isinstance(command, SetLink)])
        storing = [command for command in others if isinstance(command, StoreVector)]
        loader.state.vector_heads = await load_heads(tenant, storing, session)
        for command in others:
            if isinstance(command, Restore):
                await loader.earlier(command)
            elif isinstance(command, NoteSweep):
                route = command.content_type
                loader.state.sweeps[route] = await sweep_times(tenant, route, session)
        reverts = [command for command in others if isinstance(command, Revert)]
        await Pasts(tenant, session, loader.state, loader.bodies).load(reverts)
    return loader.state


class _Loader:
    def __init__(self, tenant: Tenant, session: Session, state: State, whole: bool) -> None:
        self.tenant = tenant
        self.session = session
        self.state = state
        self.whole = whole
        self.budget = Limit.ATOMIC_BATCH.most

    async def bodies(self, collection: driver.Collection, where: Filter) -> list[JsonObject]:
        if not self.whole:
            page = await driver.find_within(collection, where, self.budget, session=self.session)
            if page.cut_short:
                raise Limit.ATOMIC_BATCH.exceeded()
            self.budget -= page.size
            return page.documents
        found: list[JsonObject] = []
        rest = where
        while True:
            page = await driver.find_within(collection, rest, Limit.PAGE.most, session=self.session)
            self.budget -= sum(len(orjson.dumps(shown(each, None))) for each in page.documents)
            if self.budget < 0:
                raise Limit.ATOMIC_BATCH.exceeded()
            found += page.documents
            if not page.cut_short:
                return found
            rest = {"$and": [where, {"_id": {"$nin": [each["_id"] for each in found]}}]}

    async def slots(self, content_type: ContentType, addresses: Iterable[Address]) -> None:
        absent = {row_key(address.record_id, address.variant): address for address in addresses}
        hidden: dict[str, Slot] = {}
        for row in await self.bodies(self.tenant.rows(content_type), {"_id": {"$in": list(absent)}}):
            address = absent.pop(row["_id"])
            slot = self.state.slots[address] = Slot(row, row["revision"])
            if is_deleted(row):
                hidden[revision_key(address, slot.revision)] = slot
        if hidden:
            revisions, where = self.tenant.revisions(content_type.category), {"_id": {"$in": list(hidden)}}
            for entry in await driver.find(
                revisions, where, projection=["validFrom", "writtenAt", "swept", "asOf"], session=self.session
            ):
                _note_deletion(hidden[entry["_id"]], entry, entry["writtenAt"])
        if absent:
            await self._absent(content_type, absent.values())

    async def _absent(self, content_type: ContentType, addresses: Iterable[Address]) -> None:
        """An address with no row goes on from its last ledger entry."""
        slots = {address_key(address): self.state.slots.setdefault(address, Slot()) for address in addresses}
        ledger, where = self.tenant.ledger(content_type.category), {"address": {"$in": list(slots)}}
        keys = ["address", "revision", "validFrom", "deletedAt", "swept", "asOf"]
        for entry in await driver.find(ledger, where, projection=keys, session=self.session):
            slot = slots[entry["address"]]
            if entry["revision"] > slot.revision:
                slot.revision = entry["revision"]
                _note_deletion(slot, entry, parse_instant(entry["deletedAt"]) or 0)

    async def times(self, commands: Sequence[RowCommand]) -> None:
        slots = {command.address: self.state.slots[command.address] for command in commands}
        await load_observations(self.tenant, slots, self.session)
        # Sweeps have no say in landing on a live row.
        swept = (each for each in commands if each.lane is Lane.DELETE or not slots[each.address].live)
        for content_type in {command.content_type for command in swept}:
            self.state.sweeps[content_type] = await sweep_times(self.tenant, content_type, self.session)

    async def directory(self, record_ids: set[str]) -> None:
        if not record_ids:
            return
        self.state.directory = {record_id: {} for record_id in record_ids}
        where = {"$or": [{"_id": under(record_id)} for record_id in record_ids]}
        for entry in await driver.find(
            self.tenant.directory, where, projection=["deleted"], session=self.session
        ):
            address = directory_address(entry["_id"])
            self.state.directory[address.record_id][address] = "deleted" not in entry

    async def links(self, commands: Iterable[SetLink]) -> None:
        wanted: defaultdict[str, set[str]] = defaultdict(set)
        for command in commands:
            with suppress(MemorixError):  # the command meets the same fault when it decides
                ends = command.ends(self.state)
                for end in ends[: 1 if command.relationship.directed else 2]:
                    wanted[command.category_of(end)].add(command.id_between(ends))
        for category, ids in wanted.items():
            edges = self.tenant.edges(category)
            versions = {"$or": [{"_id": under(each)} for each in ids]}
            latest: list[Filter] = [
                {"$match": versions},
                {"$group": {"_id": "$relationshipId", "last": {"$max": "$_id"}}},
            ]
            if keys := [each["last"] for each in await driver.aggregate(edges, latest, session=self.session)]:
                for edge in await self.bodies(edges, {"_id": {"$in": keys}}):
                    self.state.links[edge["relationshipId"]] = link_in(edge, category)

    async def earlier(self, restore: Restore) -> None:
        slot, address = self.state.slots[restore.address], restore.address
        category = restore.content_type.category
        if restore.revision is None and slot.live:
            slot.earlier = slot.live
        elif slot.row:
            # The revision before a logical delete also knows whether the record was archived.
            where = {"_id": revision_key(address, restore.revision or slot.revision - 1)}
            found = await self.bodies(self.tenant.revisions(category), where)
            await histories.fill_in(
                self.tenant, restore.content_type, (each["record"] for each in found), self.session
            )
            slot.earlier = found[0]["record"] if found else None if restore.revision else slot.row
        if slot.earlier is None:
            which = {"body.revision": restore.revision} if restore.revision else {"revision": slot.revision}
            entries = await self.bodies(
                self.tenant.ledger(category), {"address": address_key(address), **which}
            )
            slot.earlier = entries[0].get("body") if entries else None
        elif restore.content_type.migrations and is_deleted(hidden := slot.earlier):
            where = {"_id": revision_key(address, hidden["revision"])}
            options = {"projection": [CONTENT_WRITTEN_AT], "session": self.session}
            for entry in await driver.find(self.tenant.revisions(category), where, **options):
                slot.earlier = dated(hidden, entry.get(CONTENT_WRITTEN_AT, hidden["_system"]["writtenAt"]))


def _note_deletion(slot: Slot, entry: JsonObject, written_at: Instant) -> None:
    valid_from = slot.deleted_at = entry["validFrom"]
    slot.swept = "swept" in entry
    slot.foretold = (valid_from,) if is_foretold(valid_from, written_at) else ()
    if "asOf" in entry:  # an undo took the row back, and with it what its landings had observed
        slot.deleted_at = INSTANTS.start if entry["asOf"] is None else entry["asOf"]
        own = parse_instant(field_at(slot.row, OBSERVED_AT))
        slot.foretold = () if own is None or own == slot.deleted_at else (own,)


def link_in(edge: JsonObject, category: str) -> Link:
    return Link(
        relationship_id=edge["relationshipId"],
        definition_id=edge["relationshipDefinitionId"],
        category=category,
        source=Subject(edge["from"]["objectType"], edge["from"]["recordId"]),
        target=Subject(edge["to"]["objectType"], edge["to"]["recordId"]),
        version=int(edge["_id"][-12:]),
        linked=edge["linked"],
        data=edge.get("data"),
        valid_from=edge["validFrom"],
    )
