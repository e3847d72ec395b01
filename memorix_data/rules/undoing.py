"""Putting a row or a link back as a run found it. `entry` is what the run's journal says of it."""

from dataclasses import dataclass
from typing import ClassVar

from memorix_data.errors import Code, MemorixError
from memorix_data.format.times import Instant
from memorix_data.format.values import Json, JsonObject, same
from memorix_data.rules.commands import EntryName, Lane, Outcome, RowCommand, Slot, State, not_found
from memorix_data.rules.deleting import Delete
from memorix_data.rules.drafts import draft_from
from memorix_data.rules.effects import Link, Observed, Stamped
from memorix_data.rules.journal import LINK, stamps
from memorix_data.rules.linking import SetLink
from memorix_data.rules.migrating import migrated
from memorix_data.rules.updating import RunAuthor
from memorix_data.rules.writing import Change, Proposal


@dataclass(frozen=True, slots=True)
class Undo:
    run_id: str
    """The run that is taken back."""
    author: RunAuthor
    claim: Json
    """Names the step for the owner check alone, so that the record gets back the `_metadata` that it had."""


def was_created(entry: JsonObject) -> bool:
    return entry.get("wasLive") is False


def _is_unbroken(entry: JsonObject) -> bool:
    """Whether nobody else wrote between the run's first change and its last."""
    return bool(entry["last"] - entry["first"] + 1 == entry["changes"])


def _changed_since() -> MemorixError:
    return MemorixError(Code.REVISION_CONFLICT, "Someone else has changed this since the run did.")


@dataclass(slots=True)
class Revert(RowCommand):
    """Its revision says which one it `restores`, so that a later run, once undone, is not in the way."""

    lane: ClassVar[Lane] = Lane.RESTORE
    undo: Undo
    entry: JsonObject

    @property
    def found(self) -> int:
        """The revision that the run found."""
        return int(self.entry["first"]) - 1

    def revisions(self, slot: Slot) -> tuple[int, int, int]:
        """The one that the run found, the one that it left, and the current one."""
        return self.found, self.entry["last"], slot.revision

    @property
    def as_of(self) -> Instant | None:
        """Only so that the last-observed time is read, where it may have to be put back."""
        return 0 if "timeLeft" in self.entry else None

    def decide(self, state: State) -> Outcome:
        slot, entry = state.slots[self.address], self.entry
        before = slot.live
        outcome = self._revert(state, slot) if "first" in entry else self.outcome("unchanged", slot)
        if slot.row and "timeLeft" in entry:
            self._put_times_back(state, slot)
        outcome.before = before
        return outcome

    def _put_times_back(self, state: State, slot: Slot) -> None:
        """One that a later landing has moved stays."""
        clocks, found, left = slot.clocks, self.entry["timeFound"], self.entry["timeLeft"]
        for clock, at in clocks.items():
            if found[clock] != at == left[clock]:
                clocks[clock] = found[clock]
                state.effects.append(Observed(self.address, found[clock], clock, put_back=True))
        slot.observed_at, slot.released_at = clocks["observedAt"], clocks["releasedAt"]

    def _revert(self, state: State, slot: Slot) -> Outcome:
        entry = self.entry
        found, left, current = (
            slot.stamps.get(each, {}).get("restores", each) for each in self.revisions(slot)
        )
        # An untracked address starts again at revision 1, so the numbers alone may be another record's.
        is_another = (
            slot.stamps.get(entry["last"], {"runId": self.undo.run_id}).get("runId") != self.undo.run_id
        )
        if entry["wasLive"] and (slot.earlier is None or is_another):
            raise not_found(self.address, self.found)
        is_as_left = current == left and _is_unbroken(entry) and not is_another
        is_gone = not (entry["wasLive"] or slot.live)
        if (is_gone and not is_as_left) or (entry["wasLive"] and current == found):
            return self.outcome("unchanged", slot)
        if not is_as_left:
            raise _changed_since()
        known, notes = len(state.effects), {"restores": found}
        if slot.earlier:
            outcome = PutBack(self.content_type, self.address, self.undo.author.of(slot), self).decide(state)
        else:
            outcome = self._delete(state, slot) if slot.live else self.outcome("unchanged", slot)
            notes |= entry.get("deletion", {"asOf": None})
        for stamp in stamps(state.effects[known:]):
            stamp.update(notes)
        if outcome.status == "unchanged" and slot.revision in slot.stamps:  # the run came full circle
            key = slot.stamps[slot.revision]["_id"]
            state.effects.append(Stamped(self.content_type.category, slot.row is None, key, notes))
        return outcome

    def _delete(self, state: State, slot: Slot) -> Outcome:
        route, author = self.content_type, self.undo.author
        for_good = author.check_deleting(route)
        delete = Delete(
            route, self.address, author.of(slot), claim=self.undo.claim, dated=self.entry["validFrom"]
        )
        outcome = delete.decide(state)
        outcome.irreversible = for_good
        return outcome


@dataclass(slots=True)
class RevertCreation(Revert):
    """It deletes, and so has more to read."""

    lane: ClassVar[Lane] = Lane.DELETE


@dataclass(slots=True)
class PutBack(Change):
    """Unlike a restore, it carries nothing over from the current row, not even `observedAt`."""

    revert: Revert

    def decide(self, state: State) -> Outcome:
        earlier, revert = state.slots[self.address].earlier, self.revert
        assert earlier is not None
        row, dated = migrated(self.content_type, earlier), revert.entry["validFrom"]
        draft = draft_from(row, self.author.caller)
        markdown = row.get("_markdown") if row is earlier else None
        return self.settle(
            state, Proposal(draft, "restore", revert.undo.claim, dated=dated, redates=True, markdown=markdown)
        )


@dataclass(slots=True)
class RevertLink(SetLink):
    """Its item is the link as the run found it, or an unlink."""

    admits_deleted: ClassVar[bool] = True
    left: Link
    entry: JsonObject

    @property
    def entry_name(self) -> EntryName:
        return (LINK, self.left.category, self.left.relationship_id)

    def decide(self, state: State) -> Outcome:
        left = self.left
        try:
            current = state.links.get(left.relationship_id)
            harmless = [[self.item.op == "link", self.item.data]]
            if _is_unbroken(self.entry):
                harmless.append([left.linked, left.data])
            if current and not any(same([current.linked, current.data], each) for each in harmless):
                raise _changed_since()
            return SetLink.decide(self, state)
        except MemorixError as error:
            error.about = {"relationshipId": left.relationship_id}
            raise
