"""The records that come first, by a property or by how many records name them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.conditions import parse_name
from memorix_data.grammar.grouping import GroupBy, Grouping, GroupOrder
from memorix_data.grammar.query import Query
from memorix_data.metadata.analytics.parts import CountOf, Leaders
from memorix_data.planning.plan import Plan
from memorix_data.rules.payload_keys import as_id
from memorix_data.services.analytics.inquiry import Inquiry
from memorix_data.services.search.groups import MOST_GROUPS


def _keys(*paths: str) -> tuple[GroupBy, ...]:
    return tuple(GroupBy(parse_name(path, "/id")) for path in paths)


ADDRESS = _keys("$.objectType", "recordId", "$.variant")
"""Makes each record a group of its own."""
_TITLE, _IDENTIFIERS = _keys("concept.title", "concept.identifiers")
_Naming = dict[str, dict[int, int]]
"""For each name, the sizes of the groups of records that hold it, by the group's place."""


def among(plan: Plan, record_ids: Iterable[str]) -> Plan:
    wanted = frozenset(record_ids)
    return replace(plan, sources=tuple(source.among(wanted) for source in plan.sources))


async def leaders(inquiry: Inquiry, part: Leaders) -> list[list[JsonObject]]:
    """For each scope. Ties are in address order."""
    keys = (*ADDRESS, _TITLE, *([_IDENTIFIERS] if part.count_of else ()))
    grouping = Grouping(keys, {})
    if part.sort:
        order = GroupOrder(len(keys), part.sort.descending)
        grouping = Grouping((*keys, GroupBy(part.sort.name)), {}, order=(order,))
    plan = inquiry.scoped(inquiry.query(inquiry.now, grouping))
    if part.sort and len(inquiry.scopes) == 1:  # a page finds them, however many records there are
        first = replace(
            inquiry.query(inquiry.now), sort=(part.sort,), select=(_TITLE.name,), limit=part.limit
        )
        plan = among(
            plan, (each["recordId"] for each in (await inquiry.answer(inquiry.scoped(first)))["records"])
        )
    scopes = [[group["key"] for group in groups] for groups in await inquiry.by_scope(plan, as_stored=True)]
    naming = await _naming(inquiry, part.count_of, f"{part.at}/countOf") if part.count_of else None
    return [_ranked(part, rows, naming) for rows in scopes]


def _ranked(part: Leaders, rows: list[list[Json]], naming: _Naming | None) -> list[JsonObject]:
    ranked = [
        {
            "objectType": object_type,
            "recordId": record_id,
            "title": title,
            "value": rest[0] if naming is None else _count(naming, record_id, rest[0]),
        }
        for object_type, record_id, _, title, *rest in rows
    ]
    if not part.sort:
        ranked.sort(key=lambda each: -each["value"])
    return [each for each in ranked if each["value"] is not None][: part.limit]


async def _naming(inquiry: Inquiry, counted: CountOf, at: str) -> _Naming:
    grouping = Grouping((GroupBy(counted.name),), {})
    query = Query(counted.find, counted.where, inquiry.moment, grouping=grouping, limit=MOST_GROUPS)
    groups = await inquiry.groups(inquiry.plan(query, at))
    if not groups:
        inquiry.fruitless.add(at)
    naming: _Naming = defaultdict(dict)
    for place, group in enumerate(groups):
        # A group holds both 42 and 42.0, and shows either.
        held = key if isinstance(key := group["key"][0], list) else [key]
        for name in filter(None, map(as_id, held)):
            naming[name][place] = group["count"]
    return naming


def _count(naming: _Naming, record_id: str, identifiers: JsonObject) -> int:
    """A record that names the leader in two ways counts once."""
    held = (identifiers["primary"], *identifiers.get("alternates", ()))
    names = (record_id, *(each[key] for each in held for key in ("value", "normalizedValue") if key in each))
    return sum({place: size for name in names for place, size in naming.get(name, {}).items()}.values())
