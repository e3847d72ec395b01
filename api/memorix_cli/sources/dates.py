"""Dates as people write them, as ISO text."""

import re
from datetime import date, time
from functools import lru_cache

from memorix_data.format.times import read_time

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name: number for number, full in enumerate(_MONTHS.split(), start=1) for name in (full, full[:3])
} | {"sept": 9}
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?"
    r"(?:[ \u202f]?(?P<half>[AP])M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FORMS = [
    re.compile(day + _TIME, re.IGNORECASE | re.ASCII)
    for day in (
        r"(?P<year>\d{4})(?P<by>[-/.])(?P<month>\d\d?)(?P=by)(?P<day>\d\d?)",
        r"(?P<first>\d\d?)(?P<by>[-/.])(?P<next>\d\d?)(?P=by)(?P<year>\d{4}|\d\d)",
        _WEEKDAY + r"(?P<day>\d\d?)[ -](?P<month>[a-z]{3,9})[ -](?P<year>\d{4}|\d\d)",
        _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_MAY_BE_A_CODE = re.compile(r"\s*\d\d?[-.]\d\d?[-.]\d\d\s*")
_FIRST_OF_LAST_CENTURY = 69


@lru_cache(maxsize=4096)
def read_date(text: str, day_first: bool) -> str | None:
    """A time keeps its zone, or its lack of one."""
    found = next(filter(None, (form.fullmatch(text.strip()) for form in _FORMS)), None)
    if found is None:
        return None
    parts = found.groupdict()
    if "first" in parts:
        parts["day"], parts["month"] = (parts["first"], parts["next"])[:: 1 if day_first else -1]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= _FIRST_OF_LAST_CENTURY else 2000
    try:
        month = _MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
        iso = date(year, month, int(parts["day"])).isoformat() + (_time(parts) if parts["hour"] else "")
    except ValueError:
        return None
    return iso if not parts["zone"] or read_time(iso) is not None else None


def _time(parts: dict[str, str]) -> str:
    hour, zone = int(parts["hour"]), (parts["zone"] or "").upper()
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"].upper() == "P" else 0)
    if zone:
        zone = "Z" if zone.isalpha() else f"{zone[:3]}:{zone[3:].lstrip(':') or '00'}"
    clock = time(hour, int(parts["minute"]), int(parts["second"] or 0))
    return f"T{clock.isoformat()}{(parts['fraction'] or '').replace(',', '.')}{zone}"


def is_date(text: str) -> bool:
    """Whether it is one in either order, and could not as well be a version like `1.2.10`."""
    return bool(read_date(text, True) or read_date(text, False)) and not _MAY_BE_A_CODE.fullmatch(text)


def order_of(texts: set[str]) -> bool | None:
    """Whether the day is first, if some of them show it and none shows otherwise."""
    shown = {
        order
        for each in texts
        for order in (True, False)
        if read_date(each, order) and not read_date(each, not order)
    }
    return shown.pop() if len(shown) == 1 else None
