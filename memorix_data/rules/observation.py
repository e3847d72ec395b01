"""When a row was last observed, and so which landings and sweeps come too late to change it."""

from collections.abc import Mapping

from memorix_data.errors import Issue
from memorix_data.format.address import Address
from memorix_data.format.paths import field_at
from memorix_data.format.times import MILLISECOND, Instant, parse_instant, timestamp
from memorix_data.metadata.catalog import DeclaredMapping
from memorix_data.rules.commands import Slot, State
from memorix_data.rules.effects import Observed

OBSERVED_AT = ("_system", "observedAt")
WRITTEN_AT = ("_system", "writtenAt")


def news_of(sent: Instant | None, slot: Slot) -> Instant | None:
    """An `observedAt` equal to the stored one came back with a record that was read, and says nothing new."""
    if sent is None:
        return None
    return None if slot.row and sent == parse_instant(field_at(slot.row, OBSERVED_AT)) else sent


def is_foretold(at: Instant, written_at: Instant) -> bool:
    """Whether a time was still to come when it was given. Write times are cut to the millisecond."""
    return at >= written_at + MILLISECOND


def warn_if_foretold(at: Instant | None, now: Instant, place: str) -> list[Issue]:
    if at is None or not is_foretold(at, now):
        return []
    message = f"{timestamp(at)} is in the future: changes are valid only from then, and make nothing stale"
    return [Issue(place, "OBSERVED_IN_FUTURE", message)]


def last_observed(slot: Slot) -> Instant | None:
    """The latest observation or deletion of an address, among those that were not foretold."""
    own = parse_instant(field_at(slot.row, OBSERVED_AT))
    if own is not None and is_foretold(own, parse_instant(field_at(slot.row, WRITTEN_AT)) or own):
        own = None
    return latest(slot.observed_at, *[at for at in (own, slot.deleted_at) if at not in slot.foretold])


def last_swept(sweeps: Mapping[str, Instant], mapping: DeclaredMapping) -> Instant | None:
    return latest(*map(sweeps.get, mapping.ids))


def latest(*instants: Instant | None) -> Instant | None:
    return max([at for at in instants if at is not None], default=None)


def is_before(at: Instant | None, other: Instant | None) -> bool:
    return at is not None and other is not None and at < other


def is_latest(at: Instant, known: Instant | None, now: Instant) -> bool:
    """Whether a time that is given `now` takes the place of the one known."""
    return not is_foretold(at, now) and (known is None or at > known)


def is_late(slot: Slot, seen: Instant | None, as_of: Instant | None, dated: Instant | None) -> bool:
    """Whether a payload is older than the last one `seen`. Between equal times, the requests' decide."""
    return is_before(as_of, seen) or (as_of == seen and is_before(dated, slot.released_at))


def observe(state: State, address: Address, at: Instant, seen: Instant | None, *, changed: bool) -> None:
    """Note a landing of a row that was last observed at `seen`.

    One that `changed` the row notes even an old time, so that it conflicts with a later observation which
    another worker is making of the row's former content.
    """
    newest = at if is_latest(at, seen, state.now) else seen
    if newest is not None and (changed or newest != seen):
        state.slots[address].observed_at = newest
        state.effects.append(Observed(address, newest))


def observe_release(state: State, address: Address, dated: Instant) -> None:
    """Note a request's time where the payload has its own, which only says when the record last changed."""
    slot = state.slots[address]
    if is_latest(dated, slot.released_at, state.now):
        slot.released_at = dated
        state.effects.append(Observed(address, dated, "releasedAt"))
