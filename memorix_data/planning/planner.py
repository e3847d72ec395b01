"""A query and a catalog, made into a plan."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import TypeVar

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.paths import path_text
from memorix_data.format.shapes import suggestion
from memorix_data.grammar.evaluation import matcher
from memorix_data.grammar.predicates import (
    EVERYTHING,
    NOTHING,
    Has,
    Predicate,
    Related,
    Sibling,
    Term,
    Way,
    invalid,
)
from memorix_data.grammar.query import Expand, Query, With
from memorix_data.metadata.catalog import Abstract, ContentType, Relationship, Side
from memorix_data.metadata.resolution import Mention, Resolver
from memorix_data.metadata.visible import Visible
from memorix_data.planning.aggregation import plan_aggregation
from memorix_data.planning.plan import (
    Expansion,
    HasNeighbours,
    HasRows,
    Plan,
    Projection,
    Reference,
    Siblings,
    Source,
    Step,
    far_sides,
    opposite,
)

T = TypeVar("T")
_MOST_SOURCES = 5000


def plan_query(visible: Visible, query: Query) -> Plan:
    """`find` names an object type before it names an abstract."""
    catalog = visible.catalog
    if query.search and not query.find:
        routes = sorted(filter(visible.sees, catalog.content_types()), key=attrgetter("object_type", "id"))
        return _Planner(visible).plan([Resolver(each) for each in routes], query)
    if query.find in catalog.abstracts and query.find not in visible.only(catalog.object_types):
        try:
            abstract = visible.abstract(query.find)
        except MemorixError:
            raise _unknown(visible, query.find) from None
        return plan_abstract(visible, abstract, query)
    object_type, slash, content_type = query.find.partition("/")
    if object_type not in visible.only(catalog.object_types):
        if object_type in visible.only(catalog.abstracts):
            raise invalid("/find", f"{object_type!r} is an abstract, which has no content types")
        raise _unknown(visible, object_type)
    planner = _Planner(visible)
    return planner.plan(
        [Resolver(planner.route(object_type, content_type if slash else None, "/find"))], query
    )


def plan_abstract(visible: Visible, abstract: Abstract, query: Query) -> Plan:
    planner = _Planner(visible)
    return planner.plan(planner.members(abstract), query)


def plan_objects(visible: Visible, query: Query) -> Plan:
    """The object store sees the leading content type's default variant, and takes operands of any type."""
    route = visible.route(query.find)
    plan = _Planner(visible).plan([Resolver(route, typed=False)], query)
    return replace(plan, sources=(replace(plan.sources[0], variant=route.default_variant),))


def _unknown(visible: Visible, name: str) -> MemorixError:
    known = [*visible.only(visible.catalog.object_types), *visible.only(visible.catalog.abstracts)]
    return invalid("/find", f"there is no object type or abstract {name[:100]!r}{suggestion(name, known)}")


def _for_some(resolvers: Sequence[Resolver], plan: Callable[[Resolver], T]) -> list[T]:
    """An abstract's members differ in their fields and content types, so a query has to fit only one.

    The others are planned untyped, where what they lack matches nothing.
    """
    planned, faults = [], []
    for resolver in resolvers:
        try:
            planned.append(plan(resolver))
        except MemorixError as error:
            faults.append(error)
            if len(faults) == len(resolvers) or error.code is not Code.QUERY_INVALID:
                raise faults[0] from None
            planned.append(plan(replace(resolver, typed=False)))
    return planned


@dataclass(slots=True)
class _Planner:
    visible: Visible
    mentions: list[Mention] = field(default_factory=list)
    dead_ends: dict[str, Issue | None] = field(default_factory=dict)
    """For each relationship that is followed, a warning if it cannot start at any of the records."""
    sources_planned: int = 0

    def plan(self, resolvers: Sequence[Resolver], query: Query) -> Plan:
        sources = self._sources(resolvers, query)
        siblings = tuple(self._siblings(resolvers, each, query) for each in query.siblings)
        expand = tuple(self._expansion(resolvers, entry, query) for entry in query.expand)
        return Plan(
            sources=tuple(sources),
            limit=query.limit,
            descending=tuple(key.descending for key in query.sort),
            offset=query.offset,
            moment=query.moment,
            grouping=query.grouping,
            count=query.count,
            siblings=siblings,
            expand=expand,
            vector=query.vector,
            search=query.search,
            trace=query.trace,
            mentions=tuple(self.mentions),
            warnings=(*query.warnings, *filter(None, self.dead_ends.values())),
        )

    def route(self, object_type: str, content_type: str | None, at: str) -> ContentType:
        try:
            return self.visible.route(object_type, content_type)
        except MemorixError as error:
            raise invalid(at, error.message) from None

    def members(self, abstract: Abstract) -> list[Resolver]:
        members = sorted(abstract.members.items())
        return [Resolver(self.visible.route(name, each.content_type), abstract) for name, each in members]

    def _sources(self, resolvers: Sequence[Resolver], query: Query) -> list[Source]:
        return _for_some(resolvers, partial(self._source, query=query))

    def _source(self, resolver: Resolver, query: Query) -> Source:
        self.sources_planned += 1
        if self.sources_planned > _MOST_SOURCES:
            message = f"The query would read more than {_MOST_SOURCES:,} sets of rows; name narrower types."
            raise MemorixError(Code.QUERY_TOO_EXPENSIVE, message)
        resolver = replace(resolver, join=self._join, mentions=self.mentions)
        route, member = resolver.content_type, resolver.member
        projection = None
        if member:
            others = sorted({each.content_type for each in member.bindings.values()} - {route.id})
            routes = tuple(self.visible.route(route.object_type, name) for name in others)
            projection = Projection(member.bindings, routes)
        where = resolver.predicate(query.where)
        select = tuple(map(resolver.selected, query.select))
        keys = (resolver.term(key.name) for key in query.sort)
        return Source(
            content_type=route,
            variant=route.default_variant if member else None,
            keys=tuple(Term(key.path) if key.cast == "date" else key for key in keys),  # days sort as text
            aggregation=plan_aggregation(resolver, query.grouping) if query.grouping else None,
            projection=projection,
            select=select,
            markdown=query.markdown or any(path[0] == "_markdown" for path in select),
        ).filtered(where)

    def _join(self, resolver: Resolver, leaf: Has | Related) -> Predicate:
        wanted = Query("", leaf.where)
        if isinstance(leaf, Has):
            source = self._sibling(resolver, leaf.sibling, wanted)
            return HasRows(source) if source else NOTHING
        step = self._step([resolver], leaf.way, wanted)[0]
        if not step.neighbours:
            return EVERYTHING if matcher(leaf.count)(0) else NOTHING
        return HasNeighbours(resolver.content_type.object_type, step, leaf.count)

    def _sibling(self, resolver: Resolver, sibling: Sibling, query: Query) -> Source | None:
        owner = self.visible.object_type(resolver.content_type.object_type)
        if not resolver.typed and sibling.content_type not in self.visible.only(owner.content_types):
            return None
        route = self.route(owner.id, sibling.content_type, sibling.at)
        return replace(self._source(Resolver(route, typed=resolver.typed), query), variant=sibling.variant)

    def _siblings(self, resolvers: Sequence[Resolver], entry: With, query: Query) -> Siblings:
        wanted = Query("", select=entry.select, markdown=query.markdown)
        sources = _for_some(resolvers, partial(self._sibling, sibling=entry.sibling, query=wanted))
        return Siblings(entry.sibling.content_type, _by_object_type(each for each in sources if each))

    def _expansion(self, start: Sequence[Resolver], entry: Expand, query: Query) -> Expansion:
        wanted, way = Query("", entry.where, select=entry.select, markdown=query.markdown), entry.way
        step, arrivals = self._step(start, way, wanted)
        name = way.type or path_text(way.field.path if way.field else ())
        then = tuple(self._expansion(arrivals, each, query) for each in entry.then)
        return Expansion(name, way.direction, step, entry.depth, then, entry.at)

    def _step(self, start: Sequence[Resolver], way: Way, wanted: Query) -> tuple[Step, list[Resolver]]:
        """The step, and what reads the records that it arrives at."""
        along: Relationship | tuple[Reference, ...]
        ends: dict[Side, list[Resolver]]
        if way.type is not None:
            try:
                along = self.visible.relationship(way.type, Code.QUERY_INVALID)
            except MemorixError as error:
                raise invalid(way.at, error.message) from None
            ends = {side: self._end(along, side) for side in far_sides(along, way.direction)}
            if start and (way.at not in self.dead_ends or self.dead_ends[way.at]):
                self.dead_ends[way.at] = _dead_end(start, along, way)
        elif way.holder:
            along = self._inward(start, way, self.route(*way.holder, way.at))
            ends = {"from": [Resolver(each.holder) for each in along]} if along else {}
        else:
            along = tuple(each for each in _for_some(start, partial(self._outward, way=way)) if each)
            targets = sorted({each.target for each in along})
            ends = {"to": [Resolver(self.visible.route(name)) for name in targets]} if along else {}
        neighbours = {
            side: _by_object_type(
                each if way.holder else replace(each, variant=each.content_type.default_variant)
                for each in self._sources(resolvers, wanted)
            )
            for side, resolvers in ends.items()
        }
        return Step(along, neighbours), [each for resolvers in ends.values() for each in resolvers]

    def _end(self, relationship: Relationship, side: Side) -> list[Resolver]:
        """The end's abstract. To a caller who does not see it, its members are plain object types."""
        visible, name = self.visible, relationship.abstracts[side]
        if name in visible.only(visible.catalog.abstracts):
            return self.members(visible.abstract(name))
        seen = sorted(relationship.ends[side] & visible.only(visible.catalog.object_types).keys())
        return [Resolver(visible.route(name)) for name in seen]

    def _outward(self, resolver: Resolver, way: Way) -> Reference | None:
        """The field of the records' own content type, or else of another of their subject's."""
        assert way.field is not None
        route, path = resolver.content_type, replace(resolver, mentions=[]).term(way.field).path
        siblings = self.visible.only(self.visible.object_type(route.object_type).content_types).values()
        seen = self.visible.only(self.visible.catalog.object_types)
        references = [
            Reference(holder, each.path, each.refers_to)
            for holder in (route, *siblings)
            for each in holder.fields
            if each.refers_to in seen and each.refers_to
        ]
        found = next((each for each in references if each.path == path), None)
        if found:
            self.mentions.append(
                Mention(found.holder, way.field, Term(path), is_declared=True, at=way.field.at)
            )
        elif resolver.typed:
            hint = suggestion(path_text(path), {path_text(each.path) for each in references})
            raise invalid(way.field.at, f"{route.object_type} declares no such field with refersTo{hint}")
        return found

    def _inward(self, start: Sequence[Resolver], way: Way, holder: ContentType) -> tuple[Reference, ...]:
        reference = self._outward(Resolver(holder), way)
        assert reference is not None
        if any(each.content_type.object_type == reference.target for each in start):
            return (reference,)
        if any(each.typed for each in start):
            raise invalid(way.at, f"this field refers to {reference.target}, and not to these records")
        return ()


def _dead_end(start: Sequence[Resolver], along: Relationship, way: Way) -> Issue | None:
    held = {each.content_type.object_type for each in start}
    sides = [side for side, admitted in along.ends.items() if not held.isdisjoint(admitted)]
    if any(opposite(side) in far_sides(along, way.direction) for side in sides):
        return None
    cause = f"these records are at neither end of {along.id}"
    if sides:
        other = "in" if sides == ["to"] else "out"
        cause = f"these records are only at the '{sides[0]}' end of {along.id}; use the direction '{other}'"
    return Issue(way.at, "TYPE_MISMATCH", cause)


def _by_object_type(sources: Iterable[Source]) -> dict[str, Source]:
    return {each.content_type.object_type: each for each in sources}
