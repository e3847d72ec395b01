"""One landing that holds a record several times: which of its payloads are landed, and in which turn."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from memorix_data.errors import Issue
from memorix_data.format.address import Address
from memorix_data.format.times import Instant
from memorix_data.format.values import Json, same
from memorix_data.rules.commands import Outcome, Result


class Target(NamedTuple):
    """The record that a payload is, and the time that the payload itself gives."""

    address: Address
    observed_at: Instant | None


class Repeats:
    """Of the payloads for one record, only the last that passes the checks is landed.

    Payloads that each give a time of their own are the record's history instead, and all are landed.
    """

    def __init__(self, payloads: Sequence[Json], targets: Sequence[Target | None]) -> None:
        self._payloads = payloads
        self._waiting: dict[int, list[int]] = {}
        """For a payload whose turn it is, those that it holds back."""
        self.first_turn: list[list[int]] = []
        """Indexes of payloads, by record."""
        records: dict[Address | int, dict[int, Instant | None]] = {}
        for index, target in enumerate(targets):
            address, observed_at = target or (index, None)
            records.setdefault(address, {})[index] = observed_at
        for times in records.values():
            if len(times) == 1:
                self.first_turn.append(list(times))
                continue
            versions: dict[Instant | None, list[int]] = {}
            timed = None not in times.values()
            for index, observed_at in times.items():
                versions.setdefault(observed_at if timed else None, []).append(index)
            self.first_turn.append(sorted(map(self._choose, versions.values())))

    def _choose(self, indexes: list[int]) -> int:
        """The last payload. Where those before it are the same, the first of them stands for it."""
        at = len(indexes) - 1
        while at and self._alike(indexes[at - 1], indexes[at]):
            at -= 1
        chosen = indexes.pop(at)
        if indexes:
            self._waiting[chosen] = indexes
        return chosen

    def settle(self, results: Mapping[int, Result]) -> tuple[dict[int, Result], list[list[int]]]:
        """After a turn: the results of the payloads that it has made needless, and the next turn."""
        settled: dict[int, Result] = {}
        following = []
        waiting, self._waiting = self._waiting, {}
        for chosen, held in waiting.items():
            result = results[chosen]
            if isinstance(result, Outcome):
                settled.update(self._overruled(held, chosen, result))
                continue
            while held and held[-1] > chosen:
                settled[held.pop()] = result
            if held:
                following.append([self._choose(held)])
        return settled, following

    def _overruled(self, held: list[int], chosen: int, outcome: Outcome) -> Iterable[tuple[int, Outcome]]:
        summary = {key: value for key, value in outcome.summary.items() if key != "mode"}
        message = f"a later payload is also {summary['recordId']!r:.200}, and the last one wins"
        warning = Issue("", "ID_REPEATED", message)
        for index in held:
            yield (
                index,
                Outcome("unchanged", summary, warnings=() if self._alike(index, chosen) else [warning]),
            )

    def _alike(self, one: int, other: int) -> bool:
        try:
            return same(self._payloads[one], self._payloads[other])
        except RecursionError:  # no nesting limit holds where the mapping does not look
            return False
