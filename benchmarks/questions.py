"""What groups, times, arrays and past moments cost, at a small size and a large one.

It calls the service in this process. The contenders take turns, each figure is a median, and each answer is
compared with one worked out from the records' numbers.
"""

import asyncio
import heapq
import math
import statistics
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

import pymongo

from benchmarks.records import PAGE, pack
from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.times import DAY, read_time, timestamp
from memorix_data.grammar.query import parse_query
from memorix_data.planning.order import Position
from memorix_data.planning.planner import plan_query
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.storage.layout import database_name

REVISIONS = 3
PAST = 2
"""The revision that the past moment shows, so no record is as it is now."""
A_DAY = 1000
FIRST_DAY = datetime(2020, 1, 1, tzinfo=UTC)
ROWS = "orders-snapshots"
PACK = pack(
    ["orders"], [{"path": "data.at", "valueType": "datetime"}, {"path": "data.tags", "valueType": "array"}]
)
SUM = {"groupBy": ["team"], "measures": {"sum": {"op": "sum", "path": "amount"}}}
_SEED = "0000000"


def amount(number: int, revision: int) -> int:
    return (number * 7919 + revision * 331) % 1000


def tags(number: int) -> list[str]:
    return [f"kind-{number % 20}", f"shelf-{number % 499}"]


def placed(number: int) -> datetime:
    return FIRST_DAY + timedelta(days=1) / A_DAY * number


def _numbered(row: str) -> dict[str, Any]:
    """Gives the row at this prefix the identity of the record `$n`, and its data as defined above."""

    def label(prefix: str, kinds: int) -> dict[str, Any]:
        return {"$concat": [prefix, {"$toString": {"$mod": ["$n", kinds]}}]}

    shift = {"$multiply": [f"${row}revision", 331]}
    at = {"$add": [FIRST_DAY, {"$multiply": ["$n", DAY // 1000 // A_DAY]}]}
    return {
        **{row + path: _renamed(row + path) for path in ("_id", "recordId")},
        f"{row}concept.identifiers.primary.value": "$name",
        f"{row}data.team": label("team-", 50),
        f"{row}data.amount": {"$mod": [{"$add": [{"$multiply": ["$n", 7919]}, shift]}, 1000]},
        f"{row}data.tags": [label("kind-", 20), label("shelf-", 499)],
        f"{row}data.at": {"$dateToString": {"date": at}},
    }


def _renamed(path: str) -> dict[str, Any]:
    return {"$replaceOne": {"input": f"${path}", "find": _SEED, "replacement": "$name"}}


def _copies(size: int, changes: dict[str, Any]) -> list[dict[str, Any]]:
    """A thousand at a time, since one range of a million would pass MongoDB's memory limit."""
    return [
        {"$set": {"n": {"$range": [0, size, 1000]}}},
        {"$unwind": "$n"},
        {"$set": {"n": {"$range": ["$n", {"$min": [size, {"$add": ["$n", 1000]}]}]}}},
        {"$unwind": "$n"},
        {"$set": {"name": {"$substrBytes": [{"$toString": {"$add": ["$n", 10**7]}}, 1, 7]}}},
        {"$set": changes},
        {"$unset": ["n", "name"]},
    ]


class Contender(NamedTuple):
    answer: Callable[[], Awaitable[Any]]
    expected: Any


@dataclass(frozen=True)
class Orders:
    """An org of `size` records."""

    runtime: Runtime
    scope: Scope
    size: int

    @property
    def database(self) -> pymongo.database.Database:
        return self.runtime.client.delegate[database_name(self.scope.org, "entity")]

    async def load(self) -> None:
        """The service stores one record, and MongoDB multiplies it in the order of three landings."""
        await self.runtime.installer.ensure(self.scope, PACK)
        concept = {"title": "Order", "identifiers": {"primary": {"issuer": "s", "kind": "n", "value": _SEED}}}
        for revision in range(1, REVISIONS + 1):
            envelope = {"objectType": "orders", "contentType": "snapshots", "concept": concept}
            envelope["data"] = {"amount": revision, "note": "Leave it at the side door. " * 4}
            envelope["_system"] = {"observedAt": timestamp(revision * DAY)}
            await self.runtime.content.write(self.scope, envelope)
        revisions = _copies(self.size, {"_id": _renamed("_id"), **_numbered("record.")})
        with pymongo.timeout(1800):
            await asyncio.gather(
                asyncio.to_thread(self._rewrite, "revisions", [{"$sort": {"_id": 1}}, *revisions]),
                asyncio.to_thread(self._rewrite, ROWS, _copies(self.size, _numbered(""))),
            )

    def _rewrite(self, name: str, pipeline: list[dict[str, Any]]) -> None:
        self.database[name].aggregate([*pipeline, {"$out": name}])

    async def ask(self, query: dict[str, Any]) -> Any:
        return await self.runtime.search.query(self.scope, {"find": "orders", "limit": PAGE, **query})

    def page(self, query: dict[str, Any], numbers: Iterable[int]) -> Contender:
        async def answer() -> list[int]:
            return [int(each["recordId"][-7:]) for each in (await self.ask(query))["records"]]

        return Contender(answer, list(islice(numbers, PAGE)))

    def total(self, query: dict[str, Any], expected: int) -> Contender:
        async def answer() -> int:
            return (await self.ask(query | {"count": True}))["total"]

        return Contender(answer, expected)

    def groups(self, query: dict[str, Any], expected: Counter[str]) -> Contender:
        async def answer() -> dict[str, int]:
            groups = (await self.ask(query | {"limit": 1000}))["groups"]
            return {each["key"][0]: each.get("measures", {}).get("sum", each["count"]) for each in groups}

        return Contender(answer, expected)

    def by_hand(self, pipeline: list[dict[str, Any]], expected: Counter[str]) -> Contender:
        async def answer() -> dict[str, int]:
            live = {"$match": {"_system.state": {"$ne": "deleted"}}}
            return {each["_id"]: each["n"] for each in self.database[ROWS].aggregate([live, *pipeline])}

        return Contender(answer, expected)

    def sums(self, revision: int) -> Counter[str]:
        teams = (range(team, self.size, 50) for team in range(50))
        return Counter({f"team-{team[0]}": sum(amount(n, revision) for n in team) for team in teams})

    def against_pipelines(self) -> Iterator[tuple[str, Contender, Contender]]:
        def counted(key: Any) -> dict[str, Any]:
            return {"$group": {"_id": key, "n": {"$sum": 1}}}

        sums, summed = self.sums(REVISIONS), {"$group": {"_id": "$data.team", "n": {"$sum": "$data.amount"}}}
        yield "A grouped sum", self.by_hand([summed], sums), self.groups(SUM, sums)
        counts = Counter(tag for number in range(self.size) for tag in tags(number))
        yield (
            "An unwound count",
            self.by_hand([{"$unwind": "$data.tags"}, counted("$data.tags")], counts),
            self.groups({"unwind": ["tags"], "groupBy": ["tags"]}, counts),
        )
        months = Counter(placed(number).date().replace(day=1).isoformat() for number in range(self.size))
        month = {"$dateToString": {"date": {"$toDate": "$data.at"}, "format": "%Y-%m-01"}}
        for zone in ("UTC", "Africa/Abidjan"):  # which keeps the same time
            yield (
                f"A count per month, in {zone}",
                self.by_hand(
                    [counted({"$dateToString": month["$dateToString"] | {"timezone": zone}})], months
                ),
                self.groups({"groupBy": [{"path": "at", "by": "month", "timeZone": zone}]}, months),
            )

    async def _cursor_after(self, query: dict[str, Any], number: int) -> str:
        """The cursor that a page ending on this record would give, without the pages before it."""
        document, executor = {"find": "orders", "limit": PAGE, **query}, self.runtime.search.executor
        plan = plan_query(await executor.visible(self.scope), parse_query(document))
        instant = read_time(placed(number).isoformat())
        position = Position((instant,), Address("orders", "snapshots", f"s/n/{number:07}", ""))
        return executor.cursors.seal(
            position.to_json(), executor.binding(self.scope, plan, "query", document)
        )

    async def pages(self) -> dict[str, Contender]:
        """A late page is reached by a cursor, and lies as far from the end at every size."""
        middle = self.size // 2
        day = {"$gte": placed(middle).isoformat(), "$lt": placed(middle + A_DAY).isoformat()}
        numbers = range(self.size)
        found = {
            "One day of a `datetime`": self.page({"where": {"at": day}}, numbers[middle:]),
            "Since a `datetime`, the last three days": self.page(
                {"where": {"at": {"$gte": placed(self.size - 3 * A_DAY).isoformat()}}}, numbers[-3 * A_DAY :]
            ),
            "Since a `datetime`, half of all, sorted by it": self.page(
                {"where": {"at": {"$gte": day["$gte"]}}, "sort": [{"path": "at"}]}, numbers[middle:]
            ),
            "`$any` equality": self.page({"where": {"tags": {"$any": {"$eq": "kind-7"}}}}, numbers[7::20]),
            "All 50 that a filter finds by its index, sorted by a `datetime`": self.page(
                {"where": {"recordId": {"$gte": f"s/n/{self.size - 50:07}"}}, "sort": [{"path": "at"}]},
                numbers[-50:],
            ),
        }
        for order, ordered in (("asc", numbers), ("desc", numbers[::-1])):
            query = {"sort": [{"path": "at", "order": order}]}
            found[f"Sorted by a `datetime`, {order}"] = self.page(query, ordered)
            for name, left in (("a late page", 5 * A_DAY), ("the last page", PAGE // 2)):
                cursor = await self._cursor_after(query, ordered[-left - 1])
                found[f"Sorted by a `datetime`, {order}, {name}"] = self.page(
                    query | {"cursor": cursor}, ordered[-left:]
                )
        return found

    def at_both_moments(self) -> Iterator[tuple[str, Contender, Contender]]:
        def contenders(revision: int, moment: dict[str, int]) -> list[Contender]:
            amounts = [amount(number, revision) for number in range(self.size)]
            largest = heapq.nlargest(PAGE, range(self.size), key=amounts.__getitem__)
            return [
                self.total({"where": {"amount": {"$gte": 500}}, **moment}, sum(n >= 500 for n in amounts)),
                self.page({"sort": [{"path": "amount", "order": "desc"}], **moment}, largest),
                self.groups(SUM | moment, self.sums(revision)),
            ]

        present, past = contenders(REVISIONS, {}), contenders(PAST, {"atValidTime": PAST * DAY})
        return zip(("A count", "A sort", "A grouped sum"), present, past, strict=True)


async def medians(contenders: Iterable[Contender], rounds: int) -> list[float]:
    """Milliseconds for each. A read that passes its time limit takes forever."""
    samples: list[tuple[Contender, list[float]]] = [(each, []) for each in contenders]
    for _ in range(rounds):
        for contender, taken in samples:
            started = time.perf_counter()
            try:
                answer = await contender.answer()
            except MemorixError as error:
                if error.code is not Code.QUERY_TOO_EXPENSIVE:
                    raise
                taken.append(math.inf)
                continue
            taken.append(1000 * (time.perf_counter() - started))
            if answer != contender.expected:
                sys.exit(f"A wrong answer: {answer}, in place of {contender.expected}.")
    return [statistics.median(taken) for _, taken in samples]


def _line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _header(*cells: str) -> None:
    print()
    _line(*cells)
    _line(*["---"] * len(cells))


def _compared(base: float, other: float) -> list[str]:
    return [f"{base:,.1f}", "refused" if math.isinf(other) else f"{other:,.1f}", _ratio(base, other)]


def _ratio(base: float, other: float) -> str:
    return "" if math.isinf(base + other) else f"{other / base:.2f}×"


async def _pairs(names: tuple[str, str], by_size: dict[int, Iterator[Any]], rounds: int) -> None:
    titles = (title for size in by_size for title in (*(f"{name}, {size:,}" for name in names), "Ratio"))
    _header("Work, ms", *titles, "Growth")
    for (name, *small), (_, *large) in zip(*by_size.values(), strict=True):
        a, b, c, d = await medians([*small, *large], rounds)
        _line(name, *_compared(a, b), *_compared(c, d), _ratio(b, d))


async def compare(small: Orders, large: Orders, rounds: int) -> None:
    both = small, large
    await _pairs(("By hand", "Memorix"), {each.size: each.against_pipelines() for each in both}, rounds)
    _header(f"Page of {PAGE}, ms", f"Of {small.size:,}", f"Of {large.size:,}", "Ratio")
    pages = await large.pages()
    for name, page in (await small.pages()).items():
        _line(name, *_compared(*await medians([page, pages[name]], 3 * rounds)))
    await _pairs(("Present", "Past"), {each.size: each.at_both_moments() for each in both}, rounds)


async def report(
    runtime: Runtime, scope: Scope, sizes: tuple[int, int] = (100_000, 1_000_000), rounds: int = 3
) -> None:
    small, large = (Orders(runtime, replace(scope, org=f"orders-{size}"), size) for size in sizes)
    await small.load()
    await large.load()
    await compare(small, large, rounds)
