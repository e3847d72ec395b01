"""The one total order of results, and the places in it that cursors hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from os.path import commonprefix
from typing import Any, NamedTuple

from memorix_data.format.address import Address
from memorix_data.format.values import MISSING, Json

_LONG_TEXT = 256
_LAST_CHARACTER = "\U0010ffff"
_PAST_EVERY_ADDRESS = Address("~", "", "", "")


class Rank(IntEnum):
    """Scalars order by type, then by value, and `desc` reverses both. The others tie, and are always last."""

    NUMBER = 1
    STRING = 2
    BOOLEAN = 3
    CONTAINER = 4
    NULL = 5


class Position(NamedTuple):
    """A place in an order: one sortable value for each sort key, then the address that breaks ties."""

    values: tuple[Json, ...]
    address: Address

    def to_json(self) -> Json:
        return [self.values, *self.address]

    @classmethod
    def from_json(cls, sealed: Json) -> "Position":
        return cls(tuple(sealed[0]), Address(*sealed[1:]))


@dataclass(frozen=True, slots=True)
class _Reversed:
    value: Any

    def __lt__(self, other: "_Reversed") -> bool:
        return bool(other.value < self.value)


def sortable(value: Json) -> Json:
    """All that the order reads of a value."""
    return None if value is MISSING else [] if isinstance(value, dict | list) else value


def rank_of(value: Json) -> Rank:
    if isinstance(value, str):
        return Rank.STRING
    if isinstance(value, bool):
        return Rank.BOOLEAN
    if isinstance(value, int | float):
        return Rank.NUMBER
    return Rank.NULL if value is None else Rank.CONTAINER


def signed(rank: Rank, descending: bool) -> int:
    """A number by which ranks ascend, whichever way the key runs."""
    return -rank if descending and rank < Rank.CONTAINER else int(rank)


def value_key(value: Json, descending: bool = False) -> tuple[Any, ...]:
    rank = rank_of(value)
    if rank >= Rank.CONTAINER:
        return (signed(rank, descending),)
    return signed(rank, descending), _Reversed(value) if descending else value


def order_key(position: Position, descending: Sequence[bool]) -> tuple[Any, ...]:
    """Compare these with `<` alone."""
    return *map(value_key, position.values, descending), position.address


def resume_point(last: Position, following: Position, descending: Sequence[bool]) -> Position:
    """A position from `last` up to, but before, `following`. Long texts are cut where they differ."""
    if not any(isinstance(value, str) and len(value) > _LONG_TEXT for value in last.values):
        return last
    for index, (value, other, down) in enumerate(zip(last.values, following.values, descending, strict=True)):
        if value_key(value, down) != value_key(other, down):
            between = _between(value, other, down) if isinstance(value, str) else value
            rest = (None,) * (len(descending) - index - 1)
            return Position((*last.values[:index], between, *rest), _PAST_EVERY_ADDRESS)
    return last


def _between(text: str, other: Json, descending: bool) -> str:
    length = len(commonprefix([text, other])) + 1 if isinstance(other, str) else 1  # noqa: RUF071
    if descending:
        return text[:length]
    raised = text[:length] + _LAST_CHARACTER
    return raised if len(text) > length and text < raised else text
