"""Instants, kept as Unix microseconds."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TypeAlias

Instant: TypeAlias = int

MILLISECOND = 1000
_LONGEST = 64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)", re.ASCII)


def now() -> Instant:
    """The clock, in whole milliseconds, so that a timestamp that a caller reads back is exact."""
    return time.time_ns() // 1_000_000 * MILLISECOND


def parse_instant(text: object) -> Instant | None:
    """The instant that an RFC 3339 timestamp names, or None for anything else."""
    return _parsed(text) if isinstance(text, str) and len(text) <= _LONGEST else None


@lru_cache(maxsize=256)  # the records of one flush share their times
def _parsed(text: str) -> Instant | None:
    if not _TIMESTAMP.fullmatch(text):
        return None
    try:
        return (datetime.fromisoformat(text.upper()).astimezone(UTC) - _EPOCH) // _MICROSECOND
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=256)
def timestamp(instant: Instant) -> str:
    """UTC text with milliseconds, or with microseconds where the instant has them."""
    precision = "microseconds" if instant % MILLISECOND else "milliseconds"
    return (_EPOCH + instant * _MICROSECOND).isoformat(timespec=precision).replace("+00:00", "Z")
