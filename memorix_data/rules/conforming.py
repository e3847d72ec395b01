"""Bringing a stored record in line with a pack that has migrations or unique fields."""

from dataclasses import dataclass
from typing import ClassVar

from memorix_data.format.address import Address
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.checks import Author
from memorix_data.rules.commands import Lane, Outcome, RowCommand, State
from memorix_data.rules.drafts import draft_from
from memorix_data.rules.requests import Options
from memorix_data.rules.writing import Change, Proposal

_OPTIONS = Options.model_validate({"reason": "migration"})


@dataclass(slots=True)
class CheckUnique(RowCommand):
    """Fails if an earlier record has one of its unique values. It changes nothing."""

    lane: ClassVar[Lane] = Lane.WRITE

    def decide(self, state: State) -> Outcome:
        slot = state.slots[self.address]
        if slot.live and state.holders and self.content_type.unique:
            state.holders.admit(self.content_type, self.address, slot.live)
        return self.outcome("unchanged", slot)


@dataclass(slots=True)
class Migrate(Change):
    """Stores the record with all the migrations that it lacks, unless a write has done so meanwhile."""

    def decide(self, state: State) -> Outcome:
        stored = state.slots[self.address].live
        if stored is None or (row := self.live_row(state)) is stored:
            return CheckUnique(self.content_type, self.address).decide(state)
        return self.settle(state, Proposal(draft_from(row, self.author.caller), "patch"))


def plan_migration(route: ContentType, address: Address, caller: str) -> Migrate:
    return Migrate(route, address, Author(caller, _OPTIONS, "patch"))
