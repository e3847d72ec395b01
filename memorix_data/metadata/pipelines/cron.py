"""When a schedule ticks."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError


@dataclass(frozen=True, slots=True)
class Cron:
    """Ticks are in UTC, since Python compares two times of one zone by their wall clocks."""

    line: str
    zone: str = "UTC"

    def after(self, moment: datetime) -> datetime | None:
        # In an hour that is lived twice, cronsim may offer a tick of the first time round.
        ticks = (each.astimezone(UTC) for each in CronSim(self.line, self._local(moment)))
        return next((each for each in ticks if each > moment), None)

    def latest(self, moment: datetime) -> datetime | None:
        """The last tick that is not after `moment`."""
        # Going back from a repeated hour, cronsim misses the ticks of its first time round.
        earlier = (each.astimezone(UTC) for each in CronSim(self.line, self._local(moment), reverse=True))
        tick = next((each for each in earlier if each < moment), None)
        while tick and (following := self.after(tick)) and following <= moment:
            tick = following
        return tick

    def _local(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.zone))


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
