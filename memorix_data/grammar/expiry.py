"""When a content type's records are due to be deleted, as a predicate."""

from dataclasses import dataclass

from memorix_data.format.paths import Path
from memorix_data.format.times import Instant, timestamp
from memorix_data.grammar.predicates import AnyOf, Comparison, Not, Predicate, Term, all_of

MODIFIED = Term(("_system", "modifiedAt"))
"""The service writes it in UTC with milliseconds, so it compares as text."""


@dataclass(frozen=True, slots=True)
class Expiry:
    after: int | None
    """Microseconds from the last revision, for a record that has no instant at `path`."""
    path: Path | None

    def due(self, now: Instant, since: Instant | None = None) -> Predicate:
        """With `since`, it may leave out the records that were due then, and are unchanged."""
        ways = []
        if self.path:
            instant = Term(self.path, "datetime")
            reached = Comparison(instant, "lte", now)
            recently = [] if since is None else [Comparison(instant, "gt", since), _modified("gt", since)]
            ways += [all_of([reached, each]) for each in recently] or [reached]
        if self.after:
            undated = [Not(Comparison(Term(self.path, "datetime"), "exists"))] if self.path else []
            lately = [] if since is None else [_modified("gt", since - self.after)]
            ways.append(all_of([_modified("lte", now - self.after), *lately, *undated]))
        return AnyOf(tuple(ways))

    def is_sooner_than(self, earlier: "Expiry | None") -> bool:
        """Whether some record might go sooner than it would have."""
        if earlier is None or (self.path != earlier.path and (self.path or self.after)):
            return True
        return self.after is not None and (earlier.after is None or self.after < earlier.after)


def _modified(operator: str, instant: Instant) -> Comparison:
    return Comparison(MODIFIED, operator, timestamp(instant // 1000 * 1000))
