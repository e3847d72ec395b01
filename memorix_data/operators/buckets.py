"""Buckets of time and of numbers. A value is read to a coarse key, of which `start` makes the bucket's."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Context, Decimal
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo

from memorix_data.format.times import TIME_PATTERN, read_time
from memorix_data.format.values import MISSING, Json, JsonObject, is_number
from memorix_data.operators.casts import IN_UTC, WHOLE_SECOND, captured, if_time
from memorix_data.operators.expressions import ABSENT, VALUE, by_type, if_text, let, whole
from memorix_data.operators.measures import storable_number

Unit = Literal["hour", "day", "week", "month", "quarter", "year"]

_FIRST_DAY, _LAST_DAY = "0001-01-03", "9999-12-29"
"""A time on another day may be outside the years 1 to 9999 in some zone."""
_STARTS_WITH_ITS_DAY = rf"\A(?!0001|9999)(?={IN_UTC}|.{{10}}\z){whole(TIME_PATTERN)}"
"""Its day in UTC. Matching is several times quicker than parsing."""
_STARTS_WITH_ITS_MONTH = rf"\A(?!0001|9999)(?=.{{8}}(?:0[3-9]|1.|2[0-6])){whole(TIME_PATTERN)}"
"""Its month in every zone: two offsets differ by less than two days."""
_KEY_LENGTHS = {"hour": 24, "day": 10, "week": 10, "month": 7, "quarter": 7, "year": 4}
_DECIMAL128 = Context(prec=34)


def zone_named(name: str) -> tzinfo:
    """Raises ValueError unless it is an IANA name, or an offset like +05:30."""
    try:
        return (
            datetime.strptime(name, "%z").tzinfo or UTC
            if name[0] in "+-" and len(name) == 6
            else ZoneInfo(name)
        )
    except (ValueError, KeyError, OSError):
        raise ValueError("expected a time zone like Europe/Oslo, or an offset like +05:30") from None


@dataclass(frozen=True, slots=True)
class TimeBucket:
    """A day belongs to no zone, so a date alone keeps its day, and so does any value `of_days`."""

    unit: Unit
    zone: str = "UTC"
    of_days: bool = False

    def read(self, value: Json) -> Json:
        instant = read_time(value) if isinstance(value, str) else None
        if instant is None:
            return MISSING
        is_day = self.of_days or len(value) == _KEY_LENGTHS["day"]
        if is_day and self.unit != "hour":
            return value[: _KEY_LENGTHS[self.unit]]
        if not _FIRST_DAY <= value[:10] <= _LAST_DAY:
            return MISSING
        local = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=instant)).astimezone(
            zone_named(self.zone)
        )
        return f"{local.isoformat()[:13]}:00:00{local:%z}"[: _KEY_LENGTHS[self.unit]]

    @property
    def expression(self) -> JsonObject:
        day = captured(0, "")
        local = {"date": WHOLE_SECOND, "timezone": {"$literal": self.zone}, "format": "%Y-%m-%dT%H:00:00%z"}
        is_safe = {"$and": [{"$gte": [day, _FIRST_DAY]}, {"$lte": [day, _LAST_DAY]}]}
        text: Json = {"$cond": [is_safe, {"$dateToString": local}, None]}
        if self.unit != "hour":
            text = day if self.of_days else {"$cond": [captured(1, None), text, day]}
        key = {"$cond": [VALUE, {"$substrBytes": [VALUE, 0, _KEY_LENGTHS[self.unit]]}, ABSENT]}
        parsed = if_time(let(text, key))
        keeps_days = self.of_days or self.zone == "UTC"
        if self.unit == "hour" or (self.unit in ("day", "week") and not keeps_days):
            return parsed
        plain = _STARTS_WITH_ITS_DAY if keeps_days else _STARTS_WITH_ITS_MONTH
        is_plain = if_text({"$regexMatch": {"input": VALUE, "regex": plain}})
        return {"$cond": [is_plain, {"$substrBytes": [VALUE, 0, _KEY_LENGTHS[self.unit]]}, parsed]}

    def start(self, key: str) -> str:
        if self.unit == "hour":
            return f"{key[:-2]}:{key[-2:]}".replace("+00:00", "Z")
        day = date.fromisoformat(f"{key}-01-01"[:10])
        if self.unit == "week":
            day -= timedelta(days=day.weekday())
        elif self.unit == "quarter":
            day = day.replace(month=day.month - (day.month - 1) % 3)
        return day.isoformat()


@dataclass(frozen=True, slots=True)
class NumberBucket:
    """A fractional width is reckoned in decimals, so that 0.3 starts a bucket of 0.1."""

    width: int | float

    def read(self, value: Json) -> Json:
        if not is_number(value):
            return MISSING
        if isinstance(self.width, int):
            return storable_number(math.floor(value) // self.width * self.width)
        # MongoDB keeps 15 digits when it makes a decimal of a double.
        number, width = (
            Decimal(each if type(each) is int else f"{each:.15g}") for each in (value, self.width)
        )
        return float(_DECIMAL128.multiply(math.floor(_DECIMAL128.divide(number, width)), width))

    @property
    def expression(self) -> JsonObject:
        start: JsonObject
        if isinstance(self.width, int):
            rest = let(
                {"$mod": [VALUE, self.width]},
                {"$cond": [{"$lt": [VALUE, 0]}, {"$add": [VALUE, self.width]}, VALUE]},
            )
            start = let({"$floor": VALUE}, {"$subtract": [VALUE, rest]})
        else:
            width = {"$toDecimal": self.width}
            exact = {"$multiply": [{"$floor": {"$divide": [{"$toDecimal": VALUE}, width]}}, width]}
            start = {"$convert": {"input": exact, "to": "double", "onError": ABSENT}}
        return by_type((("number",), start))

    def start(self, key: int | float) -> int | float | None:
        if not math.isfinite(key):
            return None
        return storable_number(int(key)) if isinstance(self.width, int) else key + 0.0


Bucket: TypeAlias = TimeBucket | NumberBucket
