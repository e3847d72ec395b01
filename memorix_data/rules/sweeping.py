"""Deleting what a source has lost, on its own word or because a whole release lacks it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from memorix_data.errors import Issue, MemorixError
from memorix_data.format.paths import field_at
from memorix_data.format.times import Instant
from memorix_data.metadata.catalog import Catalog, ContentType, DeclaredMapping
from memorix_data.rules.checks import check_writer
from memorix_data.rules.commands import Outcome, Slot, State
from memorix_data.rules.deleting import Delete
from memorix_data.rules.observation import is_before, is_late, last_observed, last_swept, latest, observe

MAPPING_ID = ("_system", "provenance", "mappingId")


@dataclass(slots=True)
class Tombstone(Delete):
    """A source's word that a record is gone. It can be repeated, and it yields to a later observation."""

    def decide(self, state: State) -> Outcome:
        slot = state.slots[self.address]
        seen = last_observed(slot)
        if slot.live:
            stale = is_late(slot, seen, self.as_of, self.dated)
            return self.outcome("unchanged", slot, stale=True) if stale else Delete.decide(self, state)
        if slot.row and self.as_of is not None:
            with suppress(MemorixError):  # a stranger changes nothing here, and so is not refused
                check_writer(self.content_type, self.address, self.author.caller)
                observe(state, self.address, self.as_of, seen, changed=False)
        return self.outcome("unchanged", slot)


@dataclass(slots=True, kw_only=True)
class Sweep(Tombstone):
    """Deletes a row only if it is still this mapping's."""

    swept: ClassVar[bool] = True
    mapping: DeclaredMapping

    def decide(self, state: State) -> Outcome:
        slot = state.slots[self.address]
        if field_at(slot.live, MAPPING_ID) not in self.mapping.ids:
            return self.outcome("unchanged", slot)
        if is_spared(slot, self.dated, last_swept(state.sweeps.get(self.content_type, {}), self.mapping)):
            return self.outcome("unchanged", slot, stale=True)
        return Delete.decide(self, state)


def is_spared(slot: Slot, dated: Instant | None, swept_at: Instant | None) -> bool:
    """Whether a later landing has seen the row, or a later sweep has kept it."""
    return is_before(dated, latest(last_observed(slot), slot.released_at, swept_at))


def speaks_for(content_type: ContentType, caller: str) -> bool:
    """Whether this caller's sweep may make others' landings stale: it has to be one of their writers."""
    writer = content_type.writer
    if isinstance(writer, Mapping):
        return caller in (writer.get(content_type.default_variant, caller), *writer.values())
    return writer in (None, caller)


def orphan_warnings(catalog: Catalog, swept: DeclaredMapping, landers: Mapping[str, int]) -> list[Issue]:
    """`landers` counts a route's rows by the mapping that landed them. No sweep reaches a vanished one's."""
    known = {name for each in catalog.mappings.values() if each.route == swept.route for name in each.ids}
    return [
        Issue(
            "/mappingId",
            "MAPPING_VANISHED",
            f"the mapping {name!r:.200} is gone, and no sweep reaches the {count:,} "
            f"record{'s' if count > 1 else ''} that it landed; if {swept.id!r} replaces it, "
            "list it in that mapping's `formerly`, and ensure the pack",
        )
        for name, count in landers.items()
        if name not in known
    ]
