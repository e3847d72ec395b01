"""Setting the time of a mapping's latest sweep, and putting it back."""

from dataclasses import dataclass
from typing import ClassVar

from memorix_data.format.times import Instant
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.commands import Command, EntryName, Lane, Outcome, State
from memorix_data.rules.effects import Swept
from memorix_data.rules.journal import SWEEP
from memorix_data.rules.observation import latest


@dataclass(slots=True)
class NoteSweep(Command):
    lane: ClassVar[Lane] = Lane.ATTACH
    is_counted: ClassVar[bool] = False
    content_type: ContentType
    mapping_id: str
    at: Instant | None

    @property
    def record_ids(self) -> tuple[str, ...]:
        return ()

    @property
    def entry_name(self) -> EntryName:
        return (SWEEP, self.content_type.object_type, self.content_type.id, self.mapping_id)

    def decide(self, state: State) -> Outcome:
        times = state.sweeps[self.content_type]
        before = times.get(self.mapping_id)
        if (after := self.after(before)) == before:
            return Outcome("unchanged", {})
        times = {name: at for name, at in (times | {self.mapping_id: after}).items() if at is not None}
        state.sweeps[self.content_type] = times
        state.effects.append(Swept(self.content_type, self.mapping_id, before, times))
        return Outcome("updated", {})

    def after(self, before: Instant | None) -> Instant | None:
        return latest(before, self.at)


@dataclass(slots=True)
class RevertSweep(NoteSweep):
    """A later sweep's time stays."""

    left: Instant | None
    """The time that the run left."""

    def after(self, before: Instant | None) -> Instant | None:
        return self.at if before == self.left else before
