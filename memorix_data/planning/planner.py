"""A query and a catalog, made into a plan."""

from dataclasses import replace

from memorix_data.errors import Code, MemorixError
from memorix_data.format.shapes import suggestion
from memorix_data.grammar.predicates import (
    Comparison,
    Predicate,
    Term,
    all_of,
    comparisons,
    conjuncts,
    invalid,
)
from memorix_data.grammar.query import Expand, Query
from memorix_data.metadata.catalog import Abstract, Relationship, Side
from memorix_data.metadata.visible import Visible
from memorix_data.planning.plan import PROPERTIES, Expansion, Plan, Projection, Source, far_sides
from memorix_data.planning.resolution import Resolver

_RECORD_ID = Term(("recordId",))
_MOST_KEY_RANGES = 1000


def plan_query(visible: Visible, query: Query) -> Plan:
    """`find` names an object type before it names an abstract."""
    catalog = visible.catalog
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
    try:
        route = visible.route(object_type, content_type if slash else None)
    except MemorixError as error:
        raise invalid("/find", error.message) from None
    return _plan(visible, [_source(visible, Resolver(route), query)], query)


def plan_abstract(visible: Visible, abstract: Abstract, query: Query) -> Plan:
    return _plan(visible, _members(visible, abstract, query), query)


def plan_objects(visible: Visible, query: Query) -> Plan:
    """The object store sees the leading content type's default variant, and takes operands of any type."""
    route = visible.route(query.find)
    source = _source(visible, Resolver(route, typed=False), query)
    return _plan(visible, [replace(source, variant=route.default_variant)], query)


def _unknown(visible: Visible, name: str) -> MemorixError:
    known = [*visible.only(visible.catalog.object_types), *visible.only(visible.catalog.abstracts)]
    return invalid("/find", f"there is no object type or abstract {name[:100]!r}{suggestion(name, known)}")


def _plan(visible: Visible, sources: list[Source], query: Query) -> Plan:
    return Plan(
        sources=tuple(sources),
        limit=query.limit,
        descending=tuple(key.descending for key in query.sort),
        offset=query.offset,
        moment=query.moment,
        grouped=bool(query.group_by),
        count=query.count,
        expand=tuple(_expansion(visible, entry, query) for entry in query.expand),
        vector=query.vector,
        trace=query.trace,
    )


def _members(visible: Visible, abstract: Abstract, query: Query) -> list[Source]:
    """Members may declare one field of `data` differently, so an operand has to fit only one of them."""
    sources, faults = [], []
    for name, member in sorted(abstract.members.items()):
        route = visible.route(name, member.content_type)
        try:
            sources.append(_source(visible, Resolver(route, abstract), query))
        except MemorixError as error:
            faults.append(error)
            sources.append(_source(visible, Resolver(route, abstract, typed=False), query))
    if faults and len(faults) == len(sources):
        raise faults[0]
    return sources


def _source(visible: Visible, resolver: Resolver, query: Query) -> Source:
    route, member = resolver.content_type, resolver.member
    projection = None
    if member:
        others = sorted({each.content_type for each in member.bindings.values()} - {route.id})
        projection = Projection(member.bindings, tuple(visible.route(route.object_type, n) for n in others))
    parts = conjuncts(resolver.predicate(query.where))
    select = tuple(map(resolver.shown_path, query.select))
    return Source(
        content_type=route,
        variant=route.default_variant if member else None,
        record_ids=_record_ids(parts),
        where=all_of(part for part in parts if not _is_computed(part)),
        residual=all_of(part for part in parts if _is_computed(part)),
        keys=tuple(map(resolver.term, query.group_by or [key.name for key in query.sort])),
        projection=projection,
        select=select,
        markdown=query.markdown or any(path[0] == "_markdown" for path in select),
    )


def _is_computed(predicate: Predicate) -> bool:
    return any(leaf.term.path[0] == PROPERTIES for leaf in comparisons(predicate))


def _record_ids(parts: tuple[Predicate, ...]) -> frozenset[str] | None:
    """The only ids that can match, if the filter names them."""
    for part in parts:
        if isinstance(part, Comparison) and part.term == _RECORD_ID and part.operator in ("eq", "in"):
            named = part.operand if part.operator == "in" else [part.operand]
            if len(named) <= _MOST_KEY_RANGES:
                return frozenset(each for each in named if isinstance(each, str) and "\0" not in each)
    return None


def _expansion(visible: Visible, entry: Expand, query: Query) -> Expansion:
    try:
        relationship = visible.relationship(entry.type, Code.QUERY_INVALID)
    except MemorixError as error:
        raise invalid(entry.type_at, error.message) from None
    wanted = Query(entry.type, entry.where, markdown=query.markdown)
    return Expansion(
        relationship=relationship,
        direction=entry.direction,
        depth=entry.depth,
        neighbours={
            side: {each.content_type.object_type: each for each in _end(visible, relationship, side, wanted)}
            for side in far_sides(relationship, entry.direction)
        },
        then=tuple(_expansion(visible, each, query) for each in entry.then),
    )


def _end(visible: Visible, relationship: Relationship, side: Side, query: Query) -> list[Source]:
    """The rows of the end's abstract. To a caller who does not see it, its members are plain object types."""
    name = relationship.abstracts[side]
    if name in visible.only(visible.catalog.abstracts):
        return _members(visible, visible.abstract(name), query)
    seen = sorted(relationship.ends[side] & visible.only(visible.catalog.object_types).keys())
    return [
        replace(_source(visible, Resolver(route), query), variant=route.default_variant)
        for route in map(visible.route, seen)
    ]
