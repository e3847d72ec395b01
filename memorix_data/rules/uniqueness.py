"""Who may hold the value of a unique field.

The live rows are the only record of that, so no delete, restore or import has anything to keep in step.
Of the rows that shared a value before the rule, the first in address order holds it.
"""

import hashlib
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, Protocol

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.address import Address
from memorix_data.format.paths import field_at
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.grammar.predicates import Term
from memorix_data.metadata.catalog import ContentType
from memorix_data.operators.casts import cast_to
from memorix_data.rules.effects import Effect, Erased, Revised
from memorix_data.rules.visibility import is_deleted


class UniqueValue(NamedTuple):
    """Two are equal where `$eq` says so."""

    route: ContentType
    variant: str
    term: Term
    value: str | int | float
    is_boolean: bool
    """Python takes `true` for `1`."""

    @property
    def digest(self) -> bytes:
        spelt = ascii((self.route.object_type, self.route.id, self.variant, self.term.path, self.value))
        return hashlib.blake2b(spelt.encode(), digest_size=12).digest()


def unique_value(route: ContentType, variant: str, term: Term, stored: Json) -> UniqueValue | None:
    if not isinstance(stored, str | int | float):
        return None
    if (value := cast_to(term.cast, stored)) is MISSING:  # what is no time compares as it is stored
        term, value = Term(term.path), stored
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        value = int(value)
    return UniqueValue(route, variant, term, value, isinstance(value, bool))


def values_in(route: ContentType, address: Address, row: JsonObject | None) -> list[UniqueValue]:
    if row is None or is_deleted(row):
        return []
    found = (unique_value(route, address.variant, term, field_at(row, term.path)) for term in route.unique)
    return [each for each in found if each]


def taken_by(effects: Iterable[Effect]) -> set[UniqueValue]:
    """The values that rows come to hold."""
    taken: set[UniqueValue] = set()
    for each in effects:
        if isinstance(each, Revised) and each.content_type.unique:
            held = values_in(each.content_type, each.address, each.before)
            taken.update(
                one for one in values_in(each.content_type, each.address, each.row) if one not in held
            )
    return taken


def conflict(value: UniqueValue, holder: Address) -> MemorixError:
    at, cause = pointer(*value.term.path), f"this field is unique, and {holder} has the same value"
    issue = Issue(at, Code.UNIQUE_CONFLICT.name, cause)
    return MemorixError(Code.UNIQUE_CONFLICT, f"{at}: {cause}", [issue], holder=holder.to_json())


class _Slot(Protocol):
    @property
    def live(self) -> JsonObject | None: ...


class Holders:
    """Judges one round's writes in their order.

    A value is known only once its command has decided. So one that has not been looked up passes for now,
    and is `asked`; if a holder turns up, storage has the round decided again. Likewise, a row that is
    `yielding` is trusted to give its values up within the round, so that a run can swap two, but for
    those that an earlier try found `kept`.
    """

    def __init__(
        self,
        slots: Mapping[Address, _Slot],
        outside: Mapping[UniqueValue, list[Address]],
        yielding: Container[Address],
        kept: Container[tuple[Address, UniqueValue]],
    ) -> None:
        self.asked: set[UniqueValue] = set()
        self._slots = slots
        self._outside = outside
        self._yielding = yielding
        self._kept = kept
        self._takers: defaultdict[Address, list[tuple[UniqueValue, Address]]] = defaultdict(list)
        """By yielding row: each value of its that another row took, and which row."""
        self._inside: defaultdict[UniqueValue, list[Address]] = defaultdict(list)
        """The round's own rows that have held each value at some moment."""
        self._indexed: set[ContentType] = set()
        self._admitted: set[Address] = set()

    def admit(self, route: ContentType, address: Address, row: JsonObject) -> None:
        """Raise, unless the address may have the values of this row."""
        if route not in self._indexed:
            self._index(route)
        values = values_in(route, address, row)
        self.asked.update(each for each in values if each not in self._outside)
        taken = self._takers.get(address, ())  # if it keeps such a value, the next try refuses the taker
        for value in values:
            inside = (
                each
                for each in self._among(value)
                if each == address or not ((value, each) in taken or self._may_yield(each, value))
            )
            holder = min((*self._outside.get(value, ()), *inside), default=address)
            if holder != address:
                raise conflict(value, holder)
        for value in values:
            for each in self._inside[value]:
                if each != address and (value, each) not in taken and self._is_trusted(each, value):
                    self._takers[each].append((value, address))
            if address not in self._inside[value]:
                self._inside[value].append(address)
        self._admitted.add(address)

    def _may_yield(self, address: Address, value: UniqueValue) -> bool:
        return address not in self._admitted and self._is_trusted(address, value)

    def _is_trusted(self, address: Address, value: UniqueValue) -> bool:
        return address in self._yielding and (address, value) not in self._kept

    def stuck(self) -> set[tuple[Address, UniqueValue]]:
        """The values that yielding rows kept though another took them, and all that then have to be kept."""
        found = [
            (row, value, taker)
            for row, taken in self._takers.items()
            for value, taker in taken
            if self._holds(row, value)
        ]
        refused: set[Address] = set()
        for _, _, taker in found:
            if taker not in refused:
                refused.add(taker)
                found += ((taker, *each) for each in self._takers.get(taker, ()))
        return {(row, value) for row, value, _ in found}

    def _among(self, value: UniqueValue) -> Iterator[Address]:
        return (each for each in self._inside.get(value, ()) if self._holds(each, value))

    def _index(self, route: ContentType) -> None:
        self._indexed.add(route)
        for address, slot in self._slots.items():
            if (address.object_type, address.content_type) == (route.object_type, route.id):
                for value in values_in(route, address, slot.live):
                    self._inside[value].append(address)

    def _holds(self, address: Address, value: UniqueValue) -> bool:
        return value in values_in(value.route, address, self._slots[address].live)


class Foreseen:
    """What the steps of a dry run have done to unique values, since each of them is rolled back."""

    def __init__(self) -> None:
        self._held: dict[Address, set[bytes]] = {}
        """Their digests, for each row in which they have changed."""
        self._takers: dict[bytes, Address] = {}

    def note(self, effects: Iterable[Effect]) -> None:
        for each in effects:
            if isinstance(each, Revised | Erased) and each.content_type.unique:
                of = partial(values_in, each.content_type, each.address)
                values = of(each.row) if isinstance(each, Revised) else []
                if isinstance(each, Erased) or each.address in self._held or values != of(each.before):
                    held = self._held[each.address] = {value.digest for value in values}
                    self._takers |= dict.fromkeys(held, each.address)

    def holders(self, value: UniqueValue, stored: Iterable[Address]) -> list[Address]:
        taker = self._takers.get(value.digest)
        taken = [taker] if taker and value.digest in self._held[taker] else []
        return [each for each in stored if each not in self._held] + taken


class EndState:
    """Judges an atomic batch by what it leaves, so that two records can swap their values."""

    def __init__(self) -> None:
        self.values: dict[Address, list[UniqueValue]] = {}
        """Of each row that the batch has changed, in the order of their first changes."""
        self._before: dict[Address, list[UniqueValue]] = {}

    def note(self, effects: Iterable[Effect]) -> None:
        for each in effects:
            if isinstance(each, Revised) and each.content_type.unique:
                self._before.setdefault(each.address, values_in(each.content_type, each.address, each.before))
                self.values[each.address] = values_in(each.content_type, each.address, each.row)
            elif isinstance(each, Erased):
                self.values.pop(each.address, None)

    def conflicts(
        self, holders: Mapping[UniqueValue, list[Address]]
    ) -> Iterator[tuple[Address, MemorixError]]:
        """`holders` are those at the end. One that had the value already goes before one that took it."""
        turns = {address: turn for turn, address in enumerate(self.values, 1)}
        winners = {
            value: min(
                (0 if value in self._before.get(each, [value]) else turns[each], each) for each in found
            )[1]
            for value, found in holders.items()
            if len(found) > 1
        }
        for address, values in self.values.items():
            if lost := [each for each in values if winners.get(each, address) != address]:
                yield address, conflict(lost[0], winners[lost[0]])
