"""The measures of a group. Each is gathered as a tally, so that tallies from several places add up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from memorix_data.format.values import MISSING, Json, JsonObject, is_number, type_name
from memorix_data.operators.casts import CASTS, CastName, cast_to
from memorix_data.operators.expressions import ABSENT, VALUE, by_type, has_type, let
from memorix_data.operators.table import identity

MeasureName = Literal["count", "distinct", "sum", "avg", "min", "max"]

SCALARS = ("number", "string", "boolean")


def storable_number(number: int | float) -> int | float:
    """As MongoDB's arithmetic gives it: a double once it passes 64 bits."""
    return number if -(2**63) <= number < 2**63 else float(number)


def sameness(cast: CastName | None, value: Json) -> Hashable:
    """Equal for equal values. Two spellings of one instant, or of one day, are one value."""
    time = cast_to(cast, value) if cast else MISSING
    return identity(value) if time is MISSING else time


@dataclass(slots=True)
class Tally(ABC):
    """Null and absent values never count."""

    seen: int = 0
    """More than 0 once a value has counted."""
    skipped: int = 0
    """The values that could not."""

    @abstractmethod
    def accumulators(self, value: Json, cast: CastName | None) -> JsonObject:
        """What MongoDB gathers of the expression `value`, by name."""

    @abstractmethod
    def gathered(self, value: Json, cast: CastName | None) -> JsonObject:
        """What the accumulators would make of this one value."""

    @abstractmethod
    def add(self, gathered: JsonObject, cast: CastName | None) -> None: ...

    @property
    @abstractmethod
    def result(self) -> Json: ...

    @property
    def ordered(self) -> Json:
        """The result as it sorts."""
        return self.result


def _count_of(test: Json) -> JsonObject:
    return {"$sum": {"$cond": [test, 1, 0]}}


def _is_value(value: Json) -> JsonObject:
    return {"$gt": [value, None]}


class Count(Tally):
    def accumulators(self, value: Json, cast: CastName | None) -> JsonObject:
        return {"values": _count_of(_is_value(value))}

    def gathered(self, value: Json, cast: CastName | None) -> JsonObject:
        return {"values": 1}

    def add(self, gathered: JsonObject, cast: CastName | None) -> None:
        self.seen += gathered["values"]

    @property
    def result(self) -> Json:
        return self.seen


@dataclass(slots=True)
class Distinct(Tally):
    _values: set[Hashable] = field(default_factory=set)

    def accumulators(self, value: Json, cast: CastName | None) -> JsonObject:
        return {"values": {"$addToSet": value}}

    def gathered(self, value: Json, cast: CastName | None) -> JsonObject:
        return {"values": [value]}

    def add(self, gathered: JsonObject, cast: CastName | None) -> None:
        self._values.update(sameness(cast, each) for each in gathered["values"] if each is not None)
        self.seen = len(self._values)

    @property
    def result(self) -> Json:
        return self.seen


@dataclass(slots=True)
class Sum(Tally):
    _total: int | float = 0
    _lost: float = 0
    """What rounding has taken from the total."""

    def accumulators(self, value: Json, cast: CastName | None) -> JsonObject:
        numbers = _count_of({"$isNumber": value})
        return {"total": {"$sum": value}, "numbers": numbers, "values": _count_of(_is_value(value))}

    def gathered(self, value: Json, cast: CastName | None) -> JsonObject:
        return {"total": value if is_number(value) else 0, "numbers": int(is_number(value)), "values": 1}

    def add(self, gathered: JsonObject, cast: CastName | None) -> None:
        small, large = sorted((self._total, gathered["total"]), key=abs)
        self._total = large + small
        self._lost += (large - self._total) + small
        self.seen += gathered["numbers"]
        self.skipped += gathered["values"] - gathered["numbers"]

    @property
    def result(self) -> Json:
        """None for a total past the largest double."""
        total = self._total + self._lost
        return storable_number(total) if math.isfinite(total) else None


class Average(Sum):
    @property
    def result(self) -> Json:
        total = super().result
        return total / self.seen if self.seen and total is not None else None


@dataclass(slots=True)
class Extreme(Tally):
    """The least or the greatest in the order of a sort. A time is given as it is stored."""

    name: Literal["min", "max"] = "min"
    _best: list[Json] = field(default_factory=list)

    def accumulators(self, value: Json, cast: CastName | None) -> JsonObject:
        if cast is None:
            return {"best": {f"${self.name}": let(value, by_type((SCALARS, VALUE)))}}
        pair = {"$let": {"vars": {"time": CASTS[cast].expression}, "in": ["$$time", VALUE]}}
        timed = let(pair, {"$cond": [has_type({"$first": VALUE}, "null"), ABSENT, VALUE]})
        return {"best": {f"${self.name}": let(value, timed)}}

    def gathered(self, value: Json, cast: CastName | None) -> JsonObject:
        if cast is None:
            return {"best": value if type_name(value) in SCALARS else None}
        return {"best": None if (time := cast_to(cast, value)) is MISSING else [time, value]}

    def add(self, gathered: JsonObject, cast: CastName | None) -> None:
        if (best := gathered["best"]) is not None:
            compared, stored = best if cast else (best, best)
            ranked = [
                SCALARS.index(type_name(compared)),
                compared,
                SCALARS.index(type_name(stored)),
                stored,
            ]
            self._best = (min if self.name == "min" else max)(self._best or ranked, ranked)
            self.seen += 1

    @property
    def result(self) -> Json:
        return self._best[-1] if self._best else None

    @property
    def ordered(self) -> Json:
        return self._best[1] if self._best else None


TALLIES: dict[MeasureName, Callable[[], Tally]] = {
    "count": Count,
    "distinct": Distinct,
    "sum": Sum,
    "avg": Average,
    "min": partial(Extreme, name="min"),
    "max": partial(Extreme, name="max"),
}
