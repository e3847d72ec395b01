"""Keeping the books of the runs that a transaction's commands belong to, in that transaction."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from memorix_data.format.address import Address
from memorix_data.format.values import JsonObject
from memorix_data.rules.commands import Command, EntryName, Lane, Result, RowCommand, State, decided
from memorix_data.rules.journal import LINK, Book
from memorix_data.rules.runs import MOST_FAILURES, Part
from memorix_data.storage import driver
from memorix_data.storage.codec import encode
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import NUL, Tenant, address_key
from memorix_data.storage.records import load_observations
from memorix_data.storage.writing.fences import Fence
from memorix_data.storage.writing.writes import Writes

Placed: TypeAlias = Sequence[tuple[Command, Part | None]]
_ADDRESS = ("objectType", "contentType", "recordId", "variant")


@dataclass(slots=True)
class Bookkeeping:
    """It only reads a run, so that flushes of one run do not conflict. Whoever closes one waits for them."""

    tenant: Tenant
    fence: Fence
    session: Session
    book: Book
    _absent: set[str] = field(default_factory=set)

    @classmethod
    async def open(
        cls, tenant: Tenant, parts: Iterable[Part], fence: Fence, session: Session
    ) -> "Bookkeeping":
        where = {"_id": {"$in": list({part.run_id for part in parts})}}
        runs = await driver.find(
            tenant.runs, where, projection=["caller", "state", "carried", "undoneBy"], session=session
        )
        return cls(tenant, fence, session, Book({run["_id"]: run for run in runs}))

    async def load(self, placed: Placed, state: State) -> None:
        """Read the journal's entries for one round, forgetting what was decided and not written."""
        for run in self.book.opened:
            del self.book.runs[run["_id"]]
        self.book = Book(self.book.runs)
        names: set[EntryName] = set()
        deleted = {}
        for command, part in placed:
            if part and command.entry_name:
                names.add((part.run_id, *command.entry_name))
            if (
                part
                and command.lane is Lane.DELETE
                and isinstance(command, RowCommand)
                and command.as_of is None
            ):
                deleted[command.address] = state.slots[command.address]
        for run_id in self.book.runs if state.links else ():
            names.update((run_id, LINK, link.category, key) for key, link in state.links.items())
        keys = {NUL.join(name): name for name in names}
        found = await driver.find(self.tenant.journal, {"_id": {"$in": list(keys)}}, session=self.session)
        self.book.entries = {keys.pop(entry.pop("_id")): entry for entry in found}
        self._absent = set(keys)
        await load_observations(self.tenant, deleted, self.session)  # an erased row takes its time along

    def decide(self, placed: Placed, state: State) -> Iterator[Result]:
        for command, part in placed:
            yield self.book.decide(command, part, state) if part else decided(command, state)

    def write(self, writes: Writes) -> None:
        """Add what the round has decided."""
        tenant, book = self.tenant, self.book
        for run in book.opened:
            writes.insert(tenant.runs, run)
        for name, entry in book.changed.items():
            if (key := NUL.join(name)) in self._absent:
                writes.insert(tenant.journal, {"_id": key, **entry})
            else:
                writes.replace(tenant.journal, key, encode(entry), upsert=True)
        for run_id, tally in book.tallies.items():
            change: JsonObject = {
                "$inc": {f"counts.{status}": count for status, count in tally.counts.items()},
                "$max": {"updatedAt": self.fence.now},
            }
            if tally.failures:
                failures = [self._stored(each) for each in tally.failures]
                change["$push"] = {"failures": {"$each": failures, "$slice": MOST_FAILURES}}
            # Each fence has its own tally, which only the flush that holds the fence adds to.
            writes.update(tenant.tallies, f"{run_id}{NUL}{self.fence.number}", change, upsert=True)
        self.book = Book(book.runs)

    def _stored(self, failure: JsonObject) -> JsonObject:
        stored = {"at": self.fence.now, "failure": failure}
        if "objectType" in failure:
            stored["address"] = address_key(Address(*(failure[key] for key in _ADDRESS)))
        return stored
