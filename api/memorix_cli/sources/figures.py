"""Numbers as people write them: `1234.5`, `1,234.5`, `1.234,5`."""

import math
import re
from decimal import Decimal

from memorix_cli.numbers import read_number

_LARGEST_EXACT = 2**53
_LONGEST = 400
_PATTERNS = {
    mark: re.compile(
        rf"([-+]?)([0-9]*|[1-9][0-9]{{0,2}}([{other} '’\xa0\u202f])(?:[0-9]{{2,3}}\3)*[0-9]{{3}})"
        rf"(?:[{mark}]([0-9]+))?([eE][-+]?[0-9]{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}
_PADDED = re.compile(r".*[.,][0-9]+0")


def read_figure(text: str, mark: str, *, exact: bool = False) -> int | float | Decimal | None:
    """The number, given its decimal mark; a Decimal if no double holds it.

    If `exact`, None also for what may be a code that has more to it than its value: `007`, `+4930`, `12E3`.
    """
    found = _PATTERNS[mark].fullmatch(text.strip().replace("−", "-")) if len(text) < _LONGEST else None
    if found is None or not (found[2] or found[4]):
        return None
    sign, whole, grouping, fraction, exponent = found.groups()
    if grouping:
        if grouping != "," and any(len(each) != 3 for each in whole.split(grouping)[1:]):
            return None  # only India groups in twos
        whole = whole.replace(grouping, "")
    is_integer = fraction is None and exponent is None
    number = (
        int(sign + whole) if is_integer else read_number(f"{sign}{whole}.{fraction or 0}{exponent or ''}")
    )
    if not is_integer and math.isinf(number):
        return None
    if exact and (
        sign == "+"
        or grouping == " "
        or (grouping == "." and is_integer and _is_address(found[2]))
        or (whole[:1] == "0" and len(whole) > 1)
        or (exponent and not fraction and exponent[1].isdigit())
        or type(number) is Decimal
        or (type(number) is int and abs(number) > _LARGEST_EXACT)
    ):
        return None
    return number


def _is_address(text: str) -> bool:
    """As `192.168.100.200` is."""
    return text.count(".") == 3 and all(int(each) < 256 for each in text.split("."))


def marks_for(texts: set[str], *, exact: bool) -> set[str]:
    """The decimal marks with which all of them are numbers."""
    return {mark for mark in ".," if all(read_figure(each, mark, exact=exact) is not None for each in texts)}


def is_padded(text: str) -> bool:
    """Whether it ends in a zero that its number would not show, as `1.10` does."""
    return _PADDED.fullmatch(text) is not None


def are_versions(texts: set[str], name: str) -> bool:
    """`12.50` beside `9.99` is an amount. `1.10` beside `1.9` is not, and would become `1.1`."""
    decimals = [found for each in texts if (found := re.fullmatch(r"\s*[0-9]+\.([0-9]+)\s*", each))]
    if not any(is_padded(each[0].strip()) and each[1].strip("0") for each in decimals):
        return False
    return len({len(each[1]) for each in decimals}) > 1 or bool(re.search("(?i)version|release", name))
