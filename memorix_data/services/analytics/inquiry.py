"""The queries of one rollup: each reads the same snapshot, and answers for a whole page of scopes."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from memorix_data.errors import Issue, MemorixError, pointer
from memorix_data.format.times import INSTANTS, Instant
from memorix_data.format.values import MISSING, Json, JsonObject
from memorix_data.grammar.grouping import GroupBy, Grouping
from memorix_data.grammar.predicates import AnyOf, Comparison, Name, Predicate, Term, invalid
from memorix_data.grammar.query import PRESENT, Query
from memorix_data.grammar.shapes import Moment
from memorix_data.metadata.analytics.parts import Rollup
from memorix_data.metadata.resolution import Mention
from memorix_data.metadata.visible import Visible
from memorix_data.operators.casts import CastName, cast_to
from memorix_data.operators.measures import sameness
from memorix_data.operators.table import identity
from memorix_data.planning.order import value_key
from memorix_data.planning.plan import Plan, Source, time_cast
from memorix_data.planning.planner import plan_query
from memorix_data.scope import Scope
from memorix_data.services.search import Executor, Reading
from memorix_data.services.search.executor import check_kept
from memorix_data.services.search.groups import MOST_GROUPS
from memorix_data.services.search.replies import Answer
from memorix_data.services.search.warnings import explained
from memorix_data.storage.failures import too_expensive
from memorix_data.storage.writing import fences

ROLLUP_SECONDS = 60
"""For all its queries. Each has a read's own time limit too."""


@dataclass(slots=True)
class Inquiry:
    executor: Executor
    caller: Scope
    visible: Visible
    rollup: Rollup
    moment: Moment
    """Its `atTxTime` is pinned."""
    now: Instant
    """The moment asked, from which windows and histories look back."""
    commit_mark: Hashable = None
    """From before the pin, while the present is still the pinned moment."""
    scopes: Sequence[Json] = (None,)
    """Those of the page."""
    fruitless: set[str] = field(default_factory=set)
    """The pointers of what gave no value at all."""
    _warnings: dict[tuple[str, str], Issue] = field(default_factory=dict)
    _mentions: dict[Mention, None] = field(default_factory=dict)
    _scope_terms: list[Term] = field(default_factory=list)
    _spellings: dict[Hashable, Json] = field(default_factory=dict)
    _deadline: float = field(default_factory=lambda: time.monotonic() + ROLLUP_SECONDS)

    def ago(self, span: int, since: Instant | None = None) -> Instant:
        return max((self.now if since is None else since) - span, INSTANTS.start)

    def moment_at(self, at: Instant) -> Moment:
        return self.moment if at == self.now else self.moment.model_copy(update={"at_valid_time": at})

    def reading(self, at: Instant) -> Reading:
        return self.executor.reading(self.caller, self.visible, self.moment_at(at))

    def plan(self, query: Query, declared_at: str = "") -> Plan:
        """`declared_at` is where the query's `abstractType` stands."""
        try:
            plan = plan_query(self.visible, query)
        except MemorixError as error:
            if error.issues and error.issues[0].path == "/find":
                raise invalid(f"{declared_at}/abstractType", error.issues[0].message) from None
            raise
        self._mentions |= dict.fromkeys(plan.mentions)
        for each in plan.warnings:
            self.warn(each.path, each.code, each.message)
        return replace(plan, mentions=(), warnings=())  # `warnings` reads one sample for all the queries

    def query(self, at: Instant, grouping: Grouping | None = None) -> Query:
        """Of the rollup's records."""
        rollup = self.rollup
        return Query(rollup.find, rollup.where, self.moment_at(at), grouping=grouping, limit=MOST_GROUPS)

    def scoped(self, query: Query) -> Plan:
        """Only for the page's scopes, by which any groups are divided first."""
        if self.rollup.scope is None:
            return self.plan(query)
        if grouping := query.grouping:
            keys = (GroupBy(self.rollup.scope), *grouping.keys)
            order = tuple(replace(each, by=int(each.by) + 1) for each in grouping.order)
            query = replace(query, grouping=replace(grouping, keys=keys, order=order))
        plan = self.plan(query)
        pairs = zip(plan.sources, self._scope_terms, strict=True)
        return replace(plan, sources=tuple(each.filtered(_among(term, self.scopes)) for each, term in pairs))

    async def answer(self, plan: Plan) -> Answer:
        if time.monotonic() > self._deadline:
            raise too_expensive(f"limit of {ROLLUP_SECONDS} seconds for all the queries of a rollup")
        run = partial(self.executor.run, self.caller, self.visible)
        needs_revisions = plan.moment.at_valid_time is not None or any(
            each.reads_first_valid for each in plan.sources
        )
        if self.commit_mark is not None and not needs_revisions:
            # The current rows have indexes, and are many times quicker to read than their revisions.
            answer, _ = await run(replace(plan, moment=PRESENT))
            if await fences.commit_mark(self.reading(self.now).read.tenant) == self.commit_mark:
                return answer
            self.commit_mark = None
        return (await run(plan))[0]

    async def groups(self, plan: Plan, *, as_stored: bool = False) -> list[JsonObject]:
        """A time has one spelling in the keys of all the queries. `as_stored` spares all but the scope."""
        assert plan.grouping is not None
        answer = await self.answer(plan)
        groups = answer["groups"]
        for index, key in enumerate(plan.grouping.keys):
            cast = time_cast_of(plan, index)
            for group in groups if cast and not (as_stored and index) else ():
                same = key.name.path, sameness(cast, group["key"][index])
                group["key"][index] = self._spellings.setdefault(same, group["key"][index])
            if plan.moment == self.moment and all(group["key"][index] is None for group in groups):
                self.fruitless.add(key.name.at)
        places = {pointer("measures", part.key): part.at for part in self.rollup.parts}
        for each in answer["warnings"]:
            at = places.get(each["path"]) or places[each["path"].removesuffix("/path")] + "/property"
            self.warn(at, each["code"], each["message"])
        if plan.moment == self.moment and not any(group["count"] for group in groups):
            self.fruitless.add("/where")
        return groups

    async def by_scope(self, plan: Plan, *, as_stored: bool = False) -> list[list[JsonObject]]:
        """The groups of a `scoped` plan, for each of the page's scopes."""
        groups = await self.groups(plan, as_stored=as_stored)
        if self.rollup.scope is None:
            return [groups]
        found: dict[Hashable, list[JsonObject]] = {identity(each): [] for each in self.scopes}
        for group in groups:
            found[identity(group["key"].pop(0))].append(group)
        return list(found.values())

    async def every_scope(self, name: Name) -> list[Json]:
        """In the order of a sort."""
        plan = self.plan(self.query(self.now, Grouping((GroupBy(name),), {})))
        self._scope_terms = [_key_term(source, 0) for source in plan.sources]
        groups = await self.groups(plan)
        if unscoped := sum(each["count"] for each in groups if isinstance(each["key"][0], dict | list)):
            message = f"an array or an object is no scope, which leaves out {unscoped:,} of the records"
            self.warn(name.at, "TYPE_MISMATCH", message)
        values = (each["key"][0] for each in groups)
        return sorted((each for each in values if isinstance(each, str | int | float)), key=value_key)

    async def check_kept(self, plan: Plan, since: Instant, at: str) -> None:
        """Raises HISTORY_PRUNED, naming the part that looks back so far."""
        try:
            await check_kept(self.reading(since), plan)
        except MemorixError as error:
            raise MemorixError.at(error.code, at, error.message) from None

    def warn(self, at: str, code: str, message: str) -> None:
        self._warnings.setdefault((at, code), Issue(at, code, message))

    async def warnings(self) -> list[Issue]:
        tenant = self.reading(self.now).read.tenant
        return [*self._warnings.values(), *await explained(tenant, self._mentions, self.fruitless)]


def time_cast_of(plan: Plan, index: int) -> CastName | None:
    """That of a plan's group key, if it is a time."""
    return next(filter(None, (time_cast(_key_term(each, index)) for each in plan.sources)), None)


def _key_term(source: Source, index: int) -> Term:
    assert source.aggregation is not None
    return source.aggregation.keys[index][0]


def _among(term: Term, values: Sequence[Json]) -> Predicate:
    """The values were found in the records, so they need not have the type that the field declares."""
    if not time_cast(term):
        return Comparison(term, "in", list(values))
    instants = [each for value in values if (each := cast_to(term.cast, value)) is not MISSING]
    as_stored = Comparison(Term(term.path), "in", list(values))
    return AnyOf((as_stored, Comparison(term, "in", instants))) if instants else as_stored
