"""The frame of every mutation: a command declares what it reads, then decides against that state."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar, Literal, TypeAlias

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.effects import Clock, Effect, Link, VectorHead, VectorSet
from memorix_data.rules.uniqueness import Holders
from memorix_data.rules.visibility import is_deleted

Status = Literal["created", "updated", "unchanged", "deleted"]
EntryName: TypeAlias = tuple[str, ...]
"""Names a row, a link or a sweep time in a run's journal."""
ROW = "row"


@dataclass(slots=True)
class Outcome:
    status: Status
    summary: JsonObject
    """What a batch reports beside the status."""
    row: JsonObject | None = None
    warnings: Iterable[Issue] = ()
    before: JsonObject | None = None
    """The row that it found, for a dry run's examples."""
    irreversible: bool = False


Result: TypeAlias = Outcome | MemorixError


@dataclass(slots=True)
class Slot:
    """What is known of one address."""

    row: JsonObject | None = None
    """The stored row, even if logically deleted."""
    revision: int = 0
    """The last revision that the address took, a delete's included."""
    deleted_at: Instant | None = None
    """When its deletion became valid, while it is deleted."""
    earlier: JsonObject | None = None
    """The row that a restore asks for, if it is still kept."""
    observed_at: Instant | None = None
    """When a landing last saw the row. It is read only for a command with an `as_of`."""
    released_at: Instant | None = None
    """The latest request that held the row under a time of the payload's own. Read with `observed_at`."""
    swept: bool = False
    """Whether a sweep made its deletion."""
    foretold: tuple[Instant, ...] = ()
    """Those of its times that were still to come when they were given."""
    stamps: dict[int, JsonObject] = field(default_factory=dict)
    """For an undo, by revision: the run that made it, and the revision that it put back."""
    lease: str | None = None
    """That of the task which has this row as its target. It is read only for a command that names one."""

    @property
    def live(self) -> JsonObject | None:
        return None if self.row is None or is_deleted(self.row) else self.row

    @property
    def clocks(self) -> dict[Clock, Instant | None]:
        """The times that the directory keeps for the row, which go with it."""
        observed, released = (self.observed_at, self.released_at) if self.row else (None, None)
        return {"observedAt": observed, "releasedAt": released}


@dataclass(slots=True)
class State:
    """What one round of commands reads, and the effects that it has decided on so far."""

    now: Instant
    slots: dict[Address, Slot] = field(default_factory=dict)
    directory: dict[str, dict[Address, bool]] = field(default_factory=dict)
    """By record id: the addresses that have a row, and whether it is live."""
    links: dict[str, Link] = field(default_factory=dict)
    """The last version of each link, by relationship id."""
    vector_heads: dict[VectorSet, VectorHead] = field(default_factory=dict)
    sweeps: dict[ContentType, dict[str, Instant]] = field(default_factory=dict)
    """The time of each mapping's latest sweep, on the routes where a command may need it."""
    holders: Holders | None = None
    """None where unique fields are judged only at the end."""
    effects: list[Effect] = field(default_factory=list)


class Lane(Enum):
    """Commands of different lanes read different things, so one subject meets one lane in a round."""

    WRITE = auto()
    DELETE = auto()
    RESTORE = auto()
    LINK = auto()
    ATTACH = auto()
    """Stores something beside a row, and leaves the row as it is."""


class Command:  # as an ABC, it would make each of a flush's many `isinstance` eight times slower
    __slots__ = ()
    lane: ClassVar[Lane]
    is_counted: ClassVar[bool] = True
    """Whether its result shows in a run's counts."""

    @property
    def run_id(self) -> str | None:
        """The run that it names itself, whatever its request's."""
        return None

    @property
    def entry_name(self) -> EntryName:
        """What it may change, as a run's journal names it. A carried run visits each name once."""
        return ()

    @property
    @abstractmethod
    def record_ids(self) -> tuple[str, ...]:
        """The subjects that it reads or changes."""

    @abstractmethod
    def decide(self, state: State) -> Outcome:
        """Add this command's effects to `state`, or raise and leave it untouched."""


@dataclass(slots=True)
class RowCommand(Command):
    """A command that reads the slot of one address."""

    content_type: ContentType
    address: Address

    @property
    def record_ids(self) -> tuple[str, ...]:
        return (self.address.record_id,)

    @property
    def entry_name(self) -> EntryName:
        return row_entry(self.address)

    @property
    def as_of(self) -> Instant | None:
        """Its time, if it has to know of later observations and sweeps."""
        return None

    def outcome(self, status: Status, slot: Slot, **more: object) -> Outcome:
        address = self.address
        summary = {
            "recordId": address.record_id,
            "variant": address.variant,
            "revision": slot.revision,
            **more,
        }
        return Outcome(status, summary, slot.live)


def row_entry(address: Address) -> EntryName:
    return (ROW, *address)


def decided(command: Command, state: State) -> Result:
    try:
        return command.decide(state)
    except MemorixError as error:
        if isinstance(command, RowCommand):
            error.about = {"recordId": command.address.record_id, "variant": command.address.variant}
        return error.with_traceback(None)  # its frames would keep the whole round in memory


def not_found(address: Address, revision: int | None = None) -> MemorixError:
    what = "record" if revision is None else f"revision {revision} of"
    return MemorixError(Code.RECORD_NOT_FOUND, f"There is no {what} {address}.")


def rounds(commands: Iterable[Command]) -> Iterator[list[Command]]:
    """Cut commands, in order, into runs that can each be read at once, decided in memory and stored at once.

    Writes and links keep `State` current, so they may repeat. Any other command that follows one on its
    subject or address has to read what that one stored, and starts a new round.
    """
    current: list[Command] = []
    lanes: dict[str, Lane] = {}
    taken: set[Address] = set()
    for command in commands:
        lane, record_ids = command.lane, command.record_ids
        address = command.address if lane is not Lane.WRITE and isinstance(command, RowCommand) else None
        if address in taken or any(lanes.get(record_id, lane) is not lane for record_id in record_ids):
            yield current
            current, lanes, taken = [], {}, set()
        current.append(command)
        for record_id in record_ids:
            lanes[record_id] = lane
        if address:
            taken.add(address)
    if current:
        yield current
