"""Keeping unique fields true within a transaction, with no unique index.

The field's own index finds who holds a value in the transaction's snapshot. That misses a holder that commits
meanwhile, so a transaction that takes a value also inserts a lock under the value's hash, and deletes it at
once. MongoDB lets only one of two overlapping transactions write a key, and nothing stays behind.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from memorix_data.format.address import Address
from memorix_data.format.limits import MIB
from memorix_data.format.times import DAY
from memorix_data.format.values import Json
from memorix_data.grammar.predicates import AnyOf, Comparison, Predicate, Term
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.commands import Command, Outcome, Result, RowCommand, State
from memorix_data.rules.conforming import Migrate
from memorix_data.rules.undoing import Revert
from memorix_data.rules.uniqueness import EndState, Foreseen, Holders, UniqueValue, taken_by, unique_value
from memorix_data.storage import driver
from memorix_data.storage.driver import Filter, Session
from memorix_data.storage.layout import Tenant, split_row_key
from memorix_data.storage.queries import filters
from memorix_data.storage.writing.writes import Writes

_MOST_OPERANDS = 2000
_MOST_CHARACTERS = 2 * MIB


def locks_of(tenant: Tenant) -> driver.Collection:
    return tenant.collection("operational", "unique-locks")


class UniqueGuard:
    """One transaction's. It reads and writes nothing unless a route that is written has a unique field."""

    def __init__(self, tenant: Tenant, session: Session, foreseen: Foreseen | None, *, atomic: bool) -> None:
        self._tenant = tenant
        self._session = session
        self._foreseen = foreseen
        self._end = EndState() if atomic else None
        self._outside: dict[UniqueValue, list[Address]] = {}
        """The holders that are not among the current round's rows."""
        self._stuck: set[tuple[Address, UniqueValue]] = set()

    def watch(self, commands: Sequence[Command], state: State) -> State:
        if self._end is None:
            yielding = {each.address for each in commands if isinstance(each, Revert | Migrate)}
            state.holders = Holders(state.slots, self._outside, yielding, self._stuck)
        return state

    async def overlooked(self, state: State) -> bool:
        """Whether a value that the round let pass has a holder, so that it has to be decided again."""
        if not state.holders:
            return False
        if stuck := state.holders.stuck():
            self._stuck |= stuck
            return True
        if not state.holders.asked:
            return False
        found = await self._holders(state.holders.asked, len(state.slots) + 1)
        if self._foreseen:
            found = {each: self._foreseen.holders(each, found.get(each, ())) for each in state.holders.asked}
        outside = {
            value: [each for each in found.get(value, ()) if each not in state.slots]
            for value in state.holders.asked
        }
        self._outside |= outside
        return any(outside.values())

    def lock(self, state: State, writes: Writes) -> Writes:
        """End a round: add the locks of the values that it takes."""
        self._outside = {}
        if notes := self._end or self._foreseen:
            notes.note(state.effects)
        if keys := list({each.digest for each in taken_by(state.effects)}):
            locks = locks_of(self._tenant)
            for key in keys:
                writes.insert(locks, {"_id": key})
            for start in range(0, len(keys), _MOST_OPERANDS):
                writes.delete_all(locks, {"_id": {"$in": keys[start : start + _MOST_OPERANDS]}})
        return writes

    async def judge_end(self, commands: Sequence[Command], results: list[Result]) -> None:
        """Once an atomic batch has been sent, fail the last change of each row that has another's value."""
        if not (self._end and self._end.values):
            return
        values = {value for held in self._end.values.values() for value in held}
        last = {
            command.address: index
            for index, (command, result) in enumerate(zip(commands, results, strict=True))
            if isinstance(command, RowCommand)
            and isinstance(result, Outcome)
            and result.status != "unchanged"
        }
        for address, error in self._end.conflicts(await self._holders(values, len(self._end.values) + 1)):
            results[last[address]] = error

    async def _holders(self, values: Collection[UniqueValue], most: int) -> dict[UniqueValue, list[Address]]:
        """The first live rows that have each value."""
        fields: defaultdict[tuple[ContentType, Term], list[Json]] = defaultdict(list)
        for each in values:
            fields[each.route, each.term].append(each.value)
        found: defaultdict[UniqueValue, list[Address]] = defaultdict(list)
        for (route, term), operands in fields.items():
            for some in _portions(operands):
                pipeline = _search(term, some, most)
                for group in await driver.aggregate(
                    self._tenant.rows(route), pipeline, session=self._session
                ):
                    value = unique_value(route, group["_id"]["variant"], term, group["_id"]["value"])
                    if value is not None and value in values:
                        found[value] += (
                            Address(route.object_type, route.id, *split_row_key(key)) for key in group["keys"]
                        )
        return found


def _portions(operands: list[Json]) -> Iterator[list[Json]]:
    """As many as fit in one command."""
    portion: list[Json] = []
    size = 0
    for each in operands:
        length = len(each) if isinstance(each, str) else 0
        if portion and (len(portion) == _MOST_OPERANDS or size + length > _MOST_CHARACTERS):
            yield portion
            portion, size = [], 0
        portion.append(each)
        size += length
    yield portion


def _search(term: Term, operands: list[Json], most: int) -> list[Filter]:
    where: Predicate = Comparison(term, "in", operands)
    if term.cast:
        # An index narrows a list of times only to their whole span, so each day has a list of its own.
        days = defaultdict(list)
        for each in operands:
            days[each // DAY if term.cast == "datetime" else each].append(each)
        where = AnyOf(tuple(Comparison(term, "in", each) for each in days.values()))
    held = {"value": filters.value(Term(term.path)), "variant": filters.value(Term(("_id",), "variant"))}
    return [
        *filters.filter_stages(where),
        {"$match": {"_system.state": {"$ne": "deleted"}}},
        {"$group": {"_id": held, "keys": {"$minN": {"input": "$_id", "n": most}}}},
    ]
