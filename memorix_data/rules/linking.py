"""Explicit links between subjects, and catching discovered edges up with their rules."""

from dataclasses import dataclass
from typing import ClassVar

import orjson

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Subject, checked_key
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import parse
from memorix_data.format.times import Instant
from memorix_data.format.values import Json, check_storable, same
from memorix_data.metadata.catalog import Relationship, Side
from memorix_data.metadata.visible import Visible
from memorix_data.rules.commands import Command, Lane, Outcome, RowCommand, State, Status
from memorix_data.rules.discovery import discovered, relationship_id
from memorix_data.rules.effects import Link, Rediscovered
from memorix_data.rules.requests import End, LinkItem


@dataclass(slots=True)
class SetLink(Command):
    """Links two subjects, replaces their link's data, or unlinks them."""

    lane: ClassVar[Lane] = Lane.LINK
    admits_deleted: ClassVar[bool] = False
    visible: Visible
    relationship: Relationship
    item: LinkItem
    observed_at: Instant | None

    @property
    def record_ids(self) -> tuple[str, ...]:
        return (self.item.source.record_id, self.item.to.record_id)

    def ends(self, state: State) -> tuple[Subject, Subject]:
        source, target = self.item.source, self.item.to
        try:
            return self._member(state, source, "from", "/from"), self._member(state, target, "to", "/to")
        except MemorixError as error:
            if self.relationship.directed:
                raise
            try:
                return self._member(state, target, "from", "/to"), self._member(state, source, "to", "/from")
            except MemorixError:
                raise error from None

    def id_between(self, ends: tuple[Subject, Subject]) -> str:
        first, second = ends if self.relationship.directed else sorted(ends)
        return relationship_id(self.relationship.id, *first, *second)

    def category_of(self, subject: Subject) -> str:
        return self.visible.catalog.object_types[subject.object_type].category

    def _member(self, state: State, end: End, side: Side, at: str) -> Subject:
        found = {
            address.object_type
            for address, live in state.directory[end.record_id].items()
            if (live or self.admits_deleted or self.item.op == "unlink")
            and end.object_type in (None, address.object_type)
            and self.visible.sees_row(address)
        }
        members = sorted(found & self.relationship.ends[side])
        if len(members) == 1:
            return Subject(members[0], end.record_id)
        if members:
            problem = f"is held by {' and '.join(members)}; name one as objectType"
        elif found:
            problem = f"is in {' and '.join(sorted(found))}, which this end does not admit"
        else:
            problem = "does not exist"
        raise MemorixError.at(Code.RELATIONSHIP_INVALID, at, f"{end.record_id!r} {problem}")

    def decide(self, state: State) -> Outcome:
        source, target = self.ends(state)
        key = self.id_between((source, target))
        last = state.links.get(key)
        linking, data = self.item.op == "link", self.item.data
        status: Status
        if last and last.linked:
            status = "deleted" if not linking else "unchanged" if same(last.data, data) else "updated"
        else:
            status = "created" if linking else "unchanged"
        if last:  # an undirected link stays in the database where it began
            source, target = last.source, last.target
        if status != "unchanged":
            link = state.links[key] = Link(
                relationship_id=key,
                definition_id=self.relationship.id,
                category=self.category_of(source),
                source=source,
                target=target,
                version=last.version + 1 if last else 1,
                linked=linking,
                data=data if linking else None,
                valid_from=state.now if self.observed_at is None else self.observed_at,
            )
            state.effects.append(link)
        return Outcome(status, {"relationshipId": key, "from": source.to_json(), "to": target.to_json()})


def plan_link(visible: Visible, raw_item: Json, observed_at: Instant | None) -> SetLink:
    item = parse(LinkItem, raw_item)
    relationship = visible.relationship(item.relationship_definition_id)
    checked_key(item.source.record_id, Limit.RECORD_ID, "/from/recordId")
    checked_key(item.to.record_id, Limit.RECORD_ID, "/to/recordId")
    check_storable(item.data, Code.RELATIONSHIP_INVALID, at="/data")
    Limit.RECORD.check(len(orjson.dumps(item.data)), "/data")
    return SetLink(visible, relationship, item, observed_at)


@dataclass(slots=True)
class Rediscover(RowCommand):
    """Runs the discovery rules on a row that may be older than they are."""

    lane: ClassVar[Lane] = Lane.ATTACH

    def decide(self, state: State) -> Outcome:
        slot = state.slots[self.address]
        edges = discovered(self.content_type, self.address, slot.row) if slot.row else ()
        if slot.row:
            state.effects.append(Rediscovered(self.content_type, self.address, edges))
        return self.outcome("unchanged", slot, edges=[each.rule.definition_id for each in edges])
