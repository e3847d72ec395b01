"""Requests of many items: planning each on its own, and the reply that they share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from memorix_data.errors import MemorixError
from memorix_data.format.values import JsonObject
from memorix_data.metadata.visible import Visible
from memorix_data.rules.commands import Command, Result
from memorix_data.services.replies import Results
from memorix_data.services.writer import Plan

Item = TypeVar("Item")

STEP = 500
"""A long request is committed this many items at a time, so that others get their turn."""
_MOST_RESULTS = 10_000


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
        self.counts = dict.fromkeys(("created", "updated", "unchanged", "deleted", "failed"), 0)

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
            self.counts[line["status"]] += 1
            if index < _MOST_RESULTS:
                self.results.append(line)
        self._total += len(results)
        return self

    def to_json(self) -> Results:
        reply: Results = {"results": self.results, "counts": self.counts}
        return {**reply, "truncated": True} if self._total > _MOST_RESULTS else reply
