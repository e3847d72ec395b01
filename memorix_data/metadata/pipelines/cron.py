"""When a schedule ticks."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

_MOST_YEARS = 50


@dataclass(frozen=True, slots=True)
class Cron:
    """Ticks are in UTC, since Python compares two times of one zone by their wall clocks.

    cronsim gets no zone: it takes every change of the clocks for an hour, and ignores them with six fields.
    """

    line: str
    zone: str = "UTC"

    def after(self, moment: datetime) -> datetime | None:
        later: list[datetime] = []
        for ticks in self._walk(min(self._readings(moment)), reverse=False):
            later += (each for each in ticks if each > moment)
            if ticks[0] > moment:
                break
        return min(later, default=None)

    def latest(self, moment: datetime) -> datetime | None:
        """The last tick that is not after `moment`."""
        earlier: list[datetime] = []
        for ticks in self._walk(max(self._readings(moment)) + timedelta(seconds=1), reverse=True):
            earlier += (each for each in ticks if each <= moment)
            if ticks[-1] <= moment:
                break
        return max(earlier, default=None)

    def _readings(self, moment: datetime) -> list[datetime]:
        """The wall clock. In a repeated hour, both before and after it is put back."""
        local = moment.astimezone(ZoneInfo(self.zone))
        offsets = (local.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
        return [moment.astimezone(UTC).replace(tzinfo=None) + each for each in offsets]

    def _walk(self, start: datetime, *, reverse: bool) -> Iterator[list[datetime]]:
        """For each time on the wall clock that matches, its one or two ticks."""
        matches = CronSim(self.line, start, reverse)
        is_fixed = not any(each.startswith("*") for each in self.line.split()[-5:-3])
        for wall in takewhile(lambda each: abs(each.year - start.year) <= _MOST_YEARS, matches):
            while not (ticks := self._moments(wall)) and is_fixed:
                wall = wall.replace(second=0) + timedelta(minutes=1)
            if ticks:
                yield ticks[:1] if is_fixed else ticks

    def _moments(self, wall: datetime) -> list[datetime]:
        """When the wall clock shows this: never in a skipped hour, twice in a repeated one."""
        first, second = (
            wall.replace(tzinfo=ZoneInfo(self.zone), fold=fold).astimezone(UTC) for fold in (0, 1)
        )
        return sorted({first, second}) if first <= second else []


def tick_text(tick: datetime) -> str:
    """The name under which a run takes a tick."""
    return tick.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def checked_line(line: str) -> str:
    try:
        tick = Cron(line).after(datetime(2000, 1, 1, tzinfo=UTC))
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()}; expected a cron line, like '30 6 * * MON-FRI'") from None
    if tick is None:
        raise ValueError("no date matches this cron line")
    return line


def checked_zone(name: str) -> str:
    if name not in _zones():
        raise ValueError("expected the IANA name of a time zone, like Europe/Oslo")
    return name


@cache
def _zones() -> set[str]:
    return available_timezones() - {"localtime"}  # which would differ between schedulers
