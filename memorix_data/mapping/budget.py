"""What one mapping may be, and what one run of it may spend."""

import json

import orjson

from memorix_data.errors import Issue
from memorix_data.format.limits import MIB
from memorix_data.format.values import Json

MOST_DEPTH = 32
MOST_NODES = 512
MOST_ITEMS = 10_000
MOST_STEPS = 250_000
MOST_CHARACTERS = 32 * MIB


class EvaluationError(Exception):
    """An expression cannot yield a value for this input."""


class Budget:
    """One run's allowance, and its notes. Expressions pay before they build, so a refused run stays small."""

    __slots__ = (
        "_steps",
        "caution",
        "characters_left",
        "spelt_a_whole_decimal",
        "warnings",
        "whole_decimals_as_integers",
    )

    def __init__(self, *, whole_decimals_as_integers: bool = False) -> None:
        self.whole_decimals_as_integers = whole_decimals_as_integers
        """Whether the text of `101.0` is `101`."""
        self.spelt_a_whole_decimal = False
        self.caution: str | None = None
        """What the output under way has lost. It becomes a warning at that output's place."""
        self.warnings: list[Issue] = []
        self._steps = MOST_STEPS
        self.characters_left = MOST_CHARACTERS

    @property
    def characters_spent(self) -> int:
        return MOST_CHARACTERS - self.characters_left

    def spend_steps(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise EvaluationError(f"the mapping takes more than {MOST_STEPS:,} steps on one input")

    def spend_characters(self, characters: int) -> None:
        self.characters_left -= characters
        if self.characters_left < 0:
            raise EvaluationError(
                f"the mapping handles more than {MOST_CHARACTERS:,} characters on one input"
            )


def size_of(value: Json) -> int:
    """The characters in a text, an array or an object. Other values are too small to count."""
    if isinstance(value, str):
        return len(value)
    if not isinstance(value, dict | list):
        return 0
    try:
        return len(orjson.dumps(value))
    except TypeError:  # it holds something that the write will refuse, and name
        return len(json.dumps(value))


def check_item_count(count: int) -> None:
    if count > MOST_ITEMS:
        raise EvaluationError(f"the array has {count:,} items, and the limit is {MOST_ITEMS:,}")
