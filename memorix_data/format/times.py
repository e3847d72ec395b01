"""Instants, kept as Unix microseconds."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Instant: TypeAlias = int

MILLISECOND = 1000
DAY = 86_400_000 * MILLISECOND
_LONGEST = 64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

_EVERY_YEAR = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_LEAP_YEAR = r"[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00"
TIME_PATTERN = (
    rf"((?!0000)[0-9]{{4}}-(?:{_EVERY_YEAR})|(?!0000)(?:{_LEAP_YEAR})-02-29)"
    r"(?:[Tt ]((?:[01][0-9]|2[0-3]):[0-5][0-9])(?::([0-5][0-9]|60)(?:[.,]([0-9]{1,6})[0-9]*)?)?"
    r"(?: ?(?:[Zz]|UTC|GMT|([+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)))?)?"
)
"""A date, alone or with a time. The groups are day, minute, second, microseconds and offset."""
_TIME = re.compile(TIME_PATTERN)
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:[0-5]\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)", re.ASCII)
_DURATION = re.compile(r"([0-9]{1,12})([smhdw])")
_UNITS = {"s": DAY // 86_400, "m": DAY // 1440, "h": DAY // 24, "d": DAY, "w": 7 * DAY}
INSTANTS = range(-62_135_596_800_000_000, 253_402_300_800_000_000)
"""The years 1 to 9999."""


def now() -> Instant:
    """The clock, in whole milliseconds, so that a timestamp that a caller reads back is exact."""
    return time.time_ns() // 1_000_000 * MILLISECOND


def parse_instant(text: object) -> Instant | None:
    """The instant that a date with a time names, or None for anything else. No zone is UTC."""
    is_time = isinstance(text, str) and len("2025-01-01") < len(text) <= _LONGEST
    instant = _parsed(text) if is_time else None
    return instant if instant is not None and instant in INSTANTS else None


def read_time(text: str) -> Instant | None:
    """As `parse_instant`, and a date alone is its start in UTC."""
    found = _TIME.fullmatch(text)
    if found is None:
        return None
    day, minute, second, fraction, offset = found.groups()
    if second == "60":  # a leap second stays in its own day
        second, fraction = "59", "999999"
    moment = datetime.fromisoformat(
        f"{day}T{minute or '00:00'}:{second or '00'}.{fraction or 0}{offset or 'Z'}"
    )
    return (moment - _EPOCH) // _MICROSECOND


_parsed = lru_cache(maxsize=256)(read_time)  # the records of one flush share their times


def is_rfc_3339(text: str) -> bool:
    return parse_instant(text) is not None and _RFC_3339.fullmatch(text) is not None


def as_rfc_3339(value: T) -> T | str:
    """A time in the spelling that other tools read. Any other value stays as it is."""
    instant = parse_instant(value)
    return value if instant is None or _RFC_3339.fullmatch(str(value)) else timestamp(instant)


@lru_cache(maxsize=256)
def timestamp(instant: Instant) -> str:
    """UTC text with milliseconds, or with microseconds where the instant has them."""
    precision = "microseconds" if instant % MILLISECOND else "milliseconds"
    return (_EPOCH + instant * _MICROSECOND).isoformat(timespec=precision).replace("+00:00", "Z")


def parse_duration(text: object) -> int | None:
    """The microseconds in a text like `90s`, `15m`, `24h`, `30d` or `2w`, or None for anything else."""
    found = _DURATION.fullmatch(text) if isinstance(text, str) else None
    length = int(found[1]) * _UNITS[found[2]] if found else None
    return length if length and length <= 1000 * 366 * DAY else None
