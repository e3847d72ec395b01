"""Deleting a record whose time has come."""

from dataclasses import dataclass
from typing import ClassVar

from memorix_data.grammar.evaluation import matcher
from memorix_data.rules.checks import Author
from memorix_data.rules.commands import Lane, Outcome, RowCommand, State
from memorix_data.rules.deleting import Delete
from memorix_data.rules.erasure import unguarded
from memorix_data.rules.requests import Options

EXPIRY = Author("memorix-expiry", Options.model_validate({"reason": "expired"}), "content")


@dataclass(slots=True)
class Expire(RowCommand):
    """It is judged as it commits, so a record that was renewed since it was found stays."""

    lane: ClassVar[Lane] = Lane.DELETE

    def decide(self, state: State) -> Outcome:
        slot, expiry = state.slots[self.address], self.content_type.expiry
        if slot.live and expiry and matcher(expiry.due(state.now))(slot.live):
            return Delete(unguarded(self.content_type), self.address, EXPIRY).decide(state)
        return self.outcome("unchanged", slot)
