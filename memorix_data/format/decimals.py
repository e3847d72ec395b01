"""Decimals that a double cannot hold. They are read as the nearest double, and never silently."""

import math
from collections.abc import Container, Iterator
from itertools import islice

from memorix_data.errors import Issue, pointer
from memorix_data.format.values import Json, parse_json

MOST_WARNINGS = 100
_ROUNDED = "NUMBER_ROUNDED"
_LONGEST_EXACT = 767  # digits, of any double written out in full
_LONGEST_PATH = 4096


def parse_with_warnings(text: bytes) -> tuple[Json, list[Issue]]:
    """`parse_json`, and a warning for each of the first decimals that it rounds."""
    rounded: dict[int, tuple[float, str]] = {}  # by identity, so each number has to be kept alive

    def read(written: str) -> float:
        number = float(written)
        if is_rounded(written, number):
            rounded[id(number)] = number, written
        return number

    value = parse_json(text, read)
    if not rounded:
        return value, []
    places = islice(_places(value, rounded), MOST_WARNINGS)
    warnings = [warning(path, rounded[id(number)][1]) for path, number in places]
    if len(warnings) == MOST_WARNINGS < len(rounded):
        warnings.append(Issue("", _ROUNDED, f"and {len(rounded) - MOST_WARNINGS:,} more numbers are rounded"))
    return value, warnings


def is_rounded(written: str, number: float) -> bool:
    """Whether `number`, printed with as many digits as were written, is another value."""
    # Any fifteen digits survive, except very near zero. An infinity is refused where it would be stored.
    if (len(written) <= 16 and abs(number) > 1e-300) or written == repr(number) or math.isinf(number):
        return False
    digits = _digits(written)
    if not digits or digits == _digits(repr(number)):
        return False
    return len(digits) > _LONGEST_EXACT or digits != _digits(f"{number:.{len(digits) - 1}e}")


def warning(path: str, written: str, place: str = "") -> Issue:
    shown = written if len(written) <= 50 else f"{written[:50]}…"
    message = f"{shown} is rounded to the nearest double, {float(written)!r}; a string keeps every digit"
    return Issue(path, _ROUNDED, place + message)


def _digits(written: str) -> str:
    return written.lower().partition("e")[0].replace(".", "").strip("-0")


def _places(value: Json, identities: Container[int]) -> Iterator[tuple[str, float]]:
    """In document order, without recursion: the nesting limit has yet to be checked."""
    levels: list[tuple[str | int, Iterator[tuple[str | int, Json]]]] = [("", iter([("", value)]))]
    while levels:
        for key, child in levels[-1][1]:
            if isinstance(child, dict | list):
                levels.append((key, iter(child.items()) if isinstance(child, dict) else enumerate(child)))
                break
            if id(child) in identities:
                path = [*(name for name, _ in levels), key][2:]
                yield pointer(*path)[:_LONGEST_PATH], child
        else:
            levels.pop()
