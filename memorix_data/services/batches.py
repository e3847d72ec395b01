"""Requests of many items: planning each on its own, and the reply that they share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from memorix_data.errors import Issue, MemorixError
from memorix_data.format.values import JsonObject
from memorix_data.metadata.visible import Visible
from memorix_data.rules.commands import Command, Result
from memorix_data.rules.runs import STATUSES
from memorix_data.services.replies import Results
from memorix_data.services.writer import Plan

Item = TypeVar("Item")

STEP = 500
"""A long request is committed this many items at a time, so that others get their turn."""
_MOST_RESULTS = 10_000
_MOST_WARNINGS = 100


def steps(items: Sequence[Item]) -> list[Sequence[Item]]:
    return [items[start : start + STEP] for start in range(0, len(items), STEP)]


def plan_each(items: Iterable[Item], planner: Callable[[Visible], Callable[[Item], Command]]) -> Plan:
    """A plan in which a bad item fails alone, while a fault in `planner` itself fails the request."""

    def plan(visible: Visible) -> Iterator[Command | MemorixError]:
        plan_item = planner(visible)
        for item in items:
            try:
                yield plan_item(item)
            except MemorixError as error:
                yield error.with_traceback(None)

    return plan


class Report:
    """Results in order, and their counts. `key` names the request's array, for the pointers of errors."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._total = 0
        self.results: list[JsonObject] = []
        self.warnings: list[Issue] = []
        """About the request as a whole."""
        self._examples: dict[tuple[str, str], Issue] = {}
        self._alike: Counter[tuple[str, str]] = Counter()
        self.counts = dict.fromkeys(STATUSES, 0)

    @property
    def begun(self) -> bool:
        return self._total > 0

    def add(self, results: Sequence[Result]) -> "Report":
        for index, result in enumerate(results, self._total):
            if isinstance(result, MemorixError):
                error = result.under(f"/{self._key}/{index}") if self._key else result
                line: JsonObject = {
                    "status": "failed",
                    "index": index,
                    **result.about,
                    "error": error.to_json(),
                }
            else:
                line = {"status": result.status, **result.summary}
                if result.warnings:
                    line["warnings"] = [warning.to_json() for warning in result.warnings]
                    self._group(result.warnings, f"/{self._key}/{index}" if self._key else "")
            self.counts[line["status"]] += 1
            if index < _MOST_RESULTS:
                self.results.append(line)
        self._total += len(results)
        return self

    def _group(self, warnings: Iterable[Issue], at: str) -> None:
        """Warnings with one code, at one place in their records, are told as the first of them."""
        for warning in warnings:
            kind = warning.code, warning.path
            self._examples.setdefault(kind, warning.under(at))
            self._alike[kind] += 1

    def to_json(self) -> Results:
        grouped = [
            replace(first, message=f"{first.message} (and {more:,} more)")
            if (more := self._alike[kind] - 1)
            else first
            for kind, first in self._examples.items()
        ]
        warnings = [each.to_json() for each in [*self.warnings, *grouped][:_MOST_WARNINGS]]
        reply: Results = {"results": self.results, "counts": self.counts, "warnings": warnings}
        return {**reply, "truncated": True} if self._total > _MOST_RESULTS else reply
