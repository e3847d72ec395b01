"""What one transaction adds to runs: their counts, and a journal of what an undo has to put back.

The journal has an entry for each row, link and sweep time that a run touched. It holds revisions and times,
never content.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from memorix_data.errors import MemorixError
from memorix_data.format.times import Instant
from memorix_data.format.values import Json, JsonObject
from memorix_data.rules.commands import (
    Command,
    EntryName,
    Outcome,
    Result,
    RowCommand,
    Slot,
    State,
    decided,
    row_entry,
)
from memorix_data.rules.effects import Effect, Erased, Link, Observed, Revised, Swept
from memorix_data.rules.observation import last_observed
from memorix_data.rules.runs import (
    MOST_FAILURES,
    UNOPENED,
    Part,
    RunRefusal,
    check_open,
    failure_of,
    new_run,
)

LINK = "link"
SWEEP = "sweep"


@dataclass(slots=True)
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[JsonObject] = field(default_factory=list)


@dataclass(slots=True)
class Book:
    runs: dict[str, JsonObject]
    """The stored runs among those that the commands name."""
    opened: list[JsonObject] = field(default_factory=list)
    tallies: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    entries: dict[EntryName, JsonObject] = field(default_factory=dict)
    """Those that this round has read or made. Here each name starts with its run's id."""
    changed: dict[EntryName, JsonObject] = field(default_factory=dict)

    def decide(self, command: Command, part: Part, state: State) -> Result:
        run_id = part.run_id
        if run_id not in self.runs:
            self.runs[run_id] = new_run(part.scope, UNOPENED, state.now, run_id=run_id)
            self.opened.append(self.runs[run_id])
        try:
            check_open(self.runs[run_id], part)
        except RunRefusal as refusal:
            return refusal.with_traceback(None)
        name = command.entry_name
        if part.carried and name:
            if (run_id, *name) in self.entries:
                return Outcome("unchanged", {})
            self._entry(run_id, name)
        slot = state.slots[command.address] if isinstance(command, RowCommand) else Slot()
        before = Slot(
            slot.row,
            slot.revision,
            slot.deleted_at,
            observed_at=slot.observed_at,
            released_at=slot.released_at,
            swept=slot.swept,
            foretold=slot.foretold,
        )
        known = len(state.effects)
        result = decided(command, state)
        effects = state.effects[known:]
        for effect in effects:
            self._note(run_id, effect, before, slot)
        if isinstance(command, RowCommand) and _is_untracked(command) and (run_id, *name) in self.changed:
            self.changed[run_id, *name]["subject"] = command.address.to_json()
        for stamp in stamps(effects):
            stamp["runId"] = run_id
        if command.is_counted:
            tally = self.tallies[run_id]
            tally.counts["failed" if isinstance(result, MemorixError) else result.status] += 1
            if isinstance(result, MemorixError) and len(tally.failures) < MOST_FAILURES:
                tally.failures.append(failure_of(command, result))
        return result

    def _entry(self, run_id: str, name: EntryName) -> JsonObject:
        key = (run_id, *name)
        entry = self.changed[key] = self.entries.setdefault(key, {})
        return entry

    def _note(self, run_id: str, effect: Effect, before: Slot, after: Slot) -> None:
        if isinstance(effect, (Revised, Erased)):
            entry = self._entry(run_id, row_entry(effect.address))
            if "first" not in entry:
                entry["wasLive"] = before.live is not None
                if not before.live and (as_of := last_observed(before)) is not None:
                    entry["deletion"] = {"asOf": as_of, **({"swept": True} if before.swept else {})}
            valid_from = effect.entry["validFrom"] if isinstance(effect, Revised) else effect.valid_from
            _count(entry, before.revision + 1, valid_from)
        if isinstance(effect, (Observed, Erased)):
            entry = self._entry(run_id, row_entry(effect.address))
            _moved(entry, before.clocks, after.clocks)
        elif isinstance(effect, Link):
            entry = self._entry(run_id, (LINK, effect.category, effect.relationship_id))
            _count(entry, effect.version, effect.valid_from)
        elif isinstance(effect, Swept):
            route = effect.content_type
            entry = self._entry(run_id, (SWEEP, route.object_type, route.id, effect.mapping_id))
            _moved(entry, effect.before, effect.times.get(effect.mapping_id))


def _is_untracked(command: RowCommand) -> bool:
    """Where no ledger would keep a record's id, erasing its subject has to find it in the journal."""
    profile = command.content_type.profile
    return profile is not None and profile.deletion.mode == "untracked"


def _count(entry: JsonObject, revision: int, valid_from: Instant) -> None:
    entry.setdefault("first", revision)
    entry.setdefault("validFrom", valid_from)
    entry["last"], entry["changes"] = revision, entry.get("changes", 0) + 1


def _moved(entry: JsonObject, found: Json, left: Json) -> None:
    entry.setdefault("timeFound", found)
    entry["timeLeft"] = left


def stamps(effects: Iterable[Effect]) -> Iterator[JsonObject]:
    """What the history or the ledger will say of each change."""
    for effect in effects:
        if isinstance(effect, Revised):
            yield effect.entry
        elif isinstance(effect, Erased) and effect.ledger_entry:
            yield effect.ledger_entry
