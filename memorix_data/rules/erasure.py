"""Erasing a subject: purges that pass writer and owner, whatever the caller's agents declare."""

from dataclasses import dataclass, replace
from typing import ClassVar

from memorix_data.format.address import Address, Subject
from memorix_data.format.profiles import Profile
from memorix_data.metadata.catalog import Catalog, ContentType
from memorix_data.rules.checks import Author
from memorix_data.rules.commands import Command, Lane, Outcome, RowCommand, State
from memorix_data.rules.deleting import Delete
from memorix_data.rules.effects import BodyDropped


@dataclass(frozen=True, slots=True)
class Remnant:
    """A row, or a body that the ledger kept, which is the subject's own or is about it."""

    address: Address
    body: BodyDropped | None = None


def is_own(subject: Subject, address: Address) -> bool:
    return (address.object_type, address.record_id) == subject


@dataclass(slots=True)
class Purge(RowCommand):
    lane: ClassVar[Lane] = Lane.DELETE
    subject: Subject
    author: Author

    def decide(self, state: State) -> Outcome:
        slot = state.slots[self.address]
        if slot.row:
            # The row may have come to be about another subject since it was found.
            due = is_own(self.subject, self.address) or slot.row.get("subject") == self.subject.to_json()
        else:
            due = slot.deleted_at is not None
        if not due:
            return self.outcome("unchanged", slot)
        return Delete(self.content_type, self.address, self.author, purge=True).decide(state)


@dataclass(slots=True)
class DropBody(Command):
    """Reaches a kept body that no purge does: its route is forgotten, or its address holds another's row."""

    lane: ClassVar[Lane] = Lane.DELETE
    body: BodyDropped

    @property
    def record_ids(self) -> tuple[str, ...]:
        return ()

    def decide(self, state: State) -> Outcome:
        state.effects.append(self.body)
        return Outcome("deleted", {})


def plan_erasure(
    catalog: Catalog, subject: Subject, author: Author, remnants: list[Remnant]
) -> list[Command]:
    declared = {(each.object_type, each.id): each for each in catalog.content_types()}
    routes = {key: unguarded(route) for key, route in {**catalog.dropped, **declared}.items()}
    purges = [
        Purge(route, address, subject, author)
        for address in dict.fromkeys(remnant.address for remnant in remnants)
        if (route := routes.get((address.object_type, address.content_type)))
    ]
    return [*purges, *(DropBody(remnant.body) for remnant in remnants if remnant.body)]


def unguarded(route: ContentType) -> ContentType:
    return replace(route, writer=None, owned=False, profile=route.profile or Profile(route.id))
