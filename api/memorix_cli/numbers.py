"""Decimals with more digits than a double holds. The service gets them rounded, so the command warns."""

from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from math import isinf
from typing import Any

from memorix_data.errors import pointer

_ALWAYS_HELD = 15
_MOST_PRINTED = 17


def read_number(text: str) -> float | Decimal:
    """A double, or where that would lose digits a Decimal, for `rounded` to find."""
    double = float(text)
    if isinf(double) or (len(text) <= _ALWAYS_HELD and "e" not in text.lower()):
        return double
    try:
        exact = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"the exponent of {text[:60]} is too long") from None
    # A program may print a double in its fewest digits, in up to 17, or in all of them.
    digits = min(len(exact.as_tuple().digits), _MOST_PRINTED)
    printed = Decimal(repr(double)), Decimal(f"{double:.{digits}g}"), Decimal(double)
    return double if exact in printed else exact


def rounded(value: Any) -> tuple[Any, list[dict[str, str]]]:
    """`value`, changed in place to hold doubles only, and a warning for each that lost digits."""
    root, warnings = [value], []
    for holder, place in _decimals(root, ()):
        exact = holder[place[-1]]
        holder[place[-1]] = float(exact)
        message = f"{str(exact)[:60]} is rounded to {float(exact)!r}; to keep its digits, write it as text"
        warnings.append({"path": pointer(*place[1:]), "code": "NUMBER_ROUNDED", "message": message})
    return root[0], warnings


def _decimals(holder: Any, place: tuple[str | int, ...]) -> Iterator[tuple[Any, tuple[str | int, ...]]]:
    for key, child in holder.items() if type(holder) is dict else enumerate(holder):
        if type(child) is Decimal:
            yield holder, (*place, key)
        elif type(child) in (dict, list):
            yield from _decimals(child, (*place, key))
