"""The edges that show at a moment: explicit links, and discovered values resolved to their subjects."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

from memorix_data.format.address import Address, Subject
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import DiscoveryRule, Relationship, Side
from memorix_data.operators.expressions import every, some
from memorix_data.planning.plan import Source, opposite
from memorix_data.rules.discovery import found_values
from memorix_data.storage.driver import too_expensive
from memorix_data.storage.layout import NUL, row_key
from memorix_data.storage.queries.read import Pipeline
from memorix_data.storage.queries.rows import in_address_order
from memorix_data.storage.queries.subjects import Subjects

MOST_RESOLVED = 100_000
_SIDES: tuple[Side, ...] = ("from", "to")


class EdgeKey(NamedTuple):
    """Names an edge, and orders edges. A discovered value that names two subjects makes two edges."""

    category: str
    relationship_id: str
    source: Subject
    target: Subject


class Edge(NamedTuple):
    key: EdgeKey
    stored: JsonObject

    @property
    def definition_id(self) -> str:
        return str(self.stored["relationshipDefinitionId"])

    def end(self, side: Side) -> Subject:
        return self.key.source if side == "from" else self.key.target

    def to_json(self) -> JsonObject:
        ends = {"from": self.key.source.to_json(), "to": self.key.target.to_json()}
        optional = {key: self.stored[key] for key in ("data", "ruleId") if key in self.stored}
        ids = {"relationshipId": self.key.relationship_id, "relationshipDefinitionId": self.definition_id}
        return ids | ends | optional


@dataclass(frozen=True, slots=True)
class Steps:
    """The edges of these definitions that have one of `subjects` at a `near` end."""

    near: Mapping[Relationship, Collection[Side]]
    subjects: Collection[Subject] | None
    """None for every edge."""
    at_once: int = 1000
    """The stored edges to resolve in one go."""


async def edges(
    known: Subjects, steps: Steps, after: EdgeKey | None = None
) -> AsyncGenerator[list[Edge], None]:
    """In the order of their keys, a batch at a time. An edge shows only while both its ends do."""
    read, object_types = known.read, known.visible.catalog.object_types
    definitions = {each.id: each for each in steps.near}
    names = None if steps.subjects is None else await known.names_of(steps.subjects)
    if not definitions or names == {}:
        return

    def is_wanted(edge: Edge) -> bool:
        near = steps.near[definitions[edge.definition_id]]
        touches = names is None or any(edge.end(side) in names for side in near)
        return touches and (after is None or edge.key > after)

    where = _touching(steps, names)
    ends = {name for each in steps.near for side in _SIDES for name in each.ends[side]}
    for category in sorted({object_types[name].category for name in ends}):
        if after and category < after.category:
            continue
        resume = {"_id": {"$gte": after.relationship_id}} if after and category == after.category else {}
        pipeline = _stored(known, every(where, resume))
        async with aclosing(read.batches(read.tenant.edges(category), pipeline)) as batches:
            async for batch in batches:
                for start in range(0, len(batch), steps.at_once):
                    found = await _resolved(
                        known, definitions, category, batch[start : start + steps.at_once]
                    )
                    yield [edge for edge in found if is_wanted(edge)]


def _touching(steps: Steps, names: dict[Subject, set[str]] | None) -> JsonObject:
    if names is None:
        return {"relationshipDefinitionId": {"$in": [each.id for each in steps.near]}}
    record_ids, values = [subject.record_id for subject in names], list(set().union(*names.values()))
    clauses: list[JsonObject] = []
    for side in _SIDES:
        if ids := [each.id for each, sides in steps.near.items() if side in sides]:
            defined = {"relationshipDefinitionId": {"$in": ids}}
            clauses.append({f"{side}.recordId": {"$in": record_ids}, **defined})
            clauses.append({"value": {"$in": values}, side: {"$exists": False}, **defined})
    return some(*clauses)


def _stored(known: Subjects, where: JsonObject) -> Pipeline:
    if known.read.moment.is_present:
        return [{"$match": every(where, {"endedAt": {"$exists": False}})}, {"$sort": {"_id": 1}}]
    bounds = known.read.at_moment()
    if "validFrom" in bounds:  # a discovered edge has none: its row's state decides
        bounds["validFrom"] = {"$not": {"$gt": bounds["validFrom"]["$lte"]}}
    return [
        {"$match": every(where, bounds)},
        {"$sort": {"_id": -1}},
        {"$group": {"_id": "$relationshipId", "version": {"$first": "$$ROOT"}}},
        {"$replaceWith": "$version"},
        {"$match": {"linked": {"$ne": False}}},
        {"$sort": {"_id": 1}},
    ]


async def _resolved(
    known: Subjects, definitions: Mapping[str, Relationship], category: str, batch: list[JsonObject]
) -> list[Edge]:
    discovered = await _still_found(known, [each for each in batch if "value" in each])
    open_ends = {
        name
        for each in discovered
        for name in definitions[each["relationshipDefinitionId"]].ends[_open_side(each)]
    }
    named = await known.named({each["value"] for each in discovered}, open_ends)
    found = []
    for stored in (*discovered, *(each for each in batch if "value" not in each)):
        admitted = definitions[stored["relationshipDefinitionId"]].ends
        sources, targets = (
            [each for each in _candidates(stored, side, named) if each.object_type in admitted[side]]
            for side in _SIDES
        )
        keys = (EdgeKey(category, stored["relationshipId"], a, b) for a in sources for b in targets)
        found += [Edge(key, stored) for key in keys]
        if len(found) > MOST_RESOLVED:
            raise too_expensive(f"limit of {MOST_RESOLVED:,} edges from values that many subjects share")
    showing = await known.names_of({edge.end(side) for edge in found for side in _SIDES})
    return sorted(
        (edge for edge in found if edge.key.source in showing and edge.key.target in showing),
        key=lambda edge: edge.key,
    )


def _open_side(stored: JsonObject) -> Side:
    return "to" if "from" in stored else "from"


def _candidates(stored: JsonObject, side: Side, named: Mapping[str, list[Subject]]) -> list[Subject]:
    end = stored.get(side)
    return [Subject(end["objectType"], end["recordId"])] if end else named[stored["value"]]


async def _still_found(known: Subjects, discovered: list[JsonObject]) -> list[JsonObject]:
    """Those whose rule is still declared, and whose row the caller sees and holds the value at the moment."""
    by_route = defaultdict(list)
    for stored in discovered:
        address = Address(*stored["address"].split(NUL))
        route = known.routes(address.object_type).get(address.content_type)
        side = opposite(_open_side(stored))
        rule = DiscoveryRule(
            stored["relationshipDefinitionId"], stored["ruleId"], tuple(stored["path"]), side
        )
        if route and rule in route.discovery:
            by_route[route].append((address, rule, stored))
    if known.read.moment.is_present:
        return [stored for held in by_route.values() for _, _, stored in held]
    kept = []
    for route, held in by_route.items():
        wanted = {
            (row_key(at.record_id, at.variant), rule, stored["value"]): stored for at, rule, stored in held
        }
        source = Source(route, record_ids=frozenset(at.record_id for at, _, _ in held))
        async for rows in in_address_order(known.read, source):
            found = (
                (row["_id"], rule, value)
                for row in rows
                for rule in route.discovery
                for value in found_values(row, rule.path)
            )
            kept += [wanted[each] for each in found if each in wanted]
    return kept
