"""The parts that look back by valid time: deltas, trends and transitions."""

from calendar import monthrange
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from datetime import date

from memorix_data.format.times import DAY, INSTANTS, Instant, timestamp
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.grouping import GroupBy, Grouping
from memorix_data.grammar.predicates import EVERYTHING
from memorix_data.metadata.analytics.parts import Delta, Figure, Ref, Transitions, Trend
from memorix_data.operators.table import identity
from memorix_data.planning.order import value_key
from memorix_data.services.analytics.counting import behind, counted, number_at, reckoned, value_at
from memorix_data.services.analytics.inquiry import Inquiry
from memorix_data.services.analytics.leaders import ADDRESS, among
from memorix_data.services.batches import steps
from memorix_data.services.search.comparison import revised
from memorix_data.services.search.executor import routes_read


async def add_series(inquiry: Inquiry, parts: Sequence[Delta | Trend], present: list[JsonObject]) -> None:
    """Add the deltas and trends to each scope's values. A moment that several need is read once."""
    instants = {part.key: _instants(inquiry, part) for part in parts}
    needed: defaultdict[Instant, list[Ref]] = defaultdict(list)
    for part in parts:
        figures = (each for each in behind(inquiry.rollup.parts, [part.of]) if isinstance(each, Figure))
        grouping = Grouping((), {each.key: each.measure for each in figures})
        await _look_back(inquiry, grouping, instants[part.key][0], part.at)
        for at in instants[part.key]:
            needed[at].append(part.of)
    past = {inquiry.now: present}
    for at in needed.keys() - past.keys():
        past[at] = await counted(inquiry, behind(inquiry.rollup.parts, needed[at]), at)
    for part in parts:
        for index, values in enumerate(present):
            series = [(at, past[at][index]) for at in instants[part.key]]
            if isinstance(part, Trend):
                values[part.key] = [
                    {"at": timestamp(at), "value": value_at(inquiry, part.of, then, part)}
                    for at, then in series
                ]
            else:
                numbers = [number_at(inquiry, part.of, then, part) for _, then in reversed(series)]
                values[part.key] = reckoned("difference", numbers)


def _instants(inquiry: Inquiry, part: Delta | Trend) -> list[Instant]:
    """The oldest first."""
    if isinstance(part, Delta):
        return [inquiry.ago(part.span), inquiry.now]
    back = reversed(range(part.points))
    if part.every == "month":
        return [_months_before(inquiry.now, count) for count in back]
    return [inquiry.ago(count * (7 * DAY if part.every == "week" else DAY)) for count in back]


def _months_before(instant: Instant, count: int) -> Instant:
    """The same day and time in UTC, or the last day of a shorter month."""
    day = date.fromisoformat(timestamp(instant)[:10])
    year, month = divmod(day.year * 12 + day.month - 1 - count, 12)
    if year < date.min.year:
        return INSTANTS.start
    earlier = date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
    return instant - (day - earlier).days * DAY


async def _look_back(inquiry: Inquiry, grouping: Grouping, since: Instant, at: str) -> None:
    """Refuse a past that was pruned, and warn of one that a delete would erase."""
    plan = inquiry.plan(inquiry.query(since, grouping))
    await inquiry.check_kept(plan, since, at)
    for route in routes_read(inquiry.visible, plan):
        if not route.profile or route.profile.deletion.mode != "logical":
            cause = f"deleting from {route.object_type}/{route.id} erases a record's history"
            inquiry.warn(at, "HISTORY_INCOMPLETE", f"{cause}, so the past lacks those deleted since")


async def transitions(inquiry: Inquiry, part: Transitions) -> list[list[JsonObject]]:
    """For each scope: its records now, by their value then and now. The most frequent come first."""
    since, grouping = inquiry.ago(part.span), Grouping((*ADDRESS, GroupBy(part.name)), {})
    await _look_back(inquiry, grouping, since, part.at)
    later = inquiry.scoped(inquiry.query(inquiry.now, grouping))
    earlier = inquiry.plan(replace(inquiry.query(since, grouping), where=EVERYTHING))
    record_ids = await revised(earlier, inquiry.reading(since), inquiry.reading(inquiry.now))
    await inquiry.check_kept(earlier, since, part.at)  # a prune may have begun meanwhile
    scopes: list[dict[Hashable, JsonObject]] = [{} for _ in inquiry.scopes]
    for some in steps(sorted(record_ids)):
        before = {
            tuple(each["key"][:-1]): each["key"][-1] for each in await inquiry.groups(among(earlier, some))
        }
        for moves, groups in zip(scopes, await inquiry.by_scope(among(later, some)), strict=True):
            for *address, new in (each["key"] for each in groups):
                old: Json = before.get(tuple(address), new)
                if identity(old) != identity(new):
                    moves.setdefault(identity([old, new]), {"from": old, "to": new, "count": 0})["count"] += 1
    if any(scopes):
        inquiry.fruitless.discard(part.name.at)  # one step may have had no value
    else:
        inquiry.fruitless |= {part.name.at, "/where"}
    return [
        sorted(
            moves.values(), key=lambda each: (-each["count"], value_key(each["from"]), value_key(each["to"]))
        )
        for moves in scopes
    ]
