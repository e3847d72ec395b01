"""The edges that show at a moment: explicit links, and discovered values resolved to their subjects."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

from memorix_data.format.address import Subject
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType, RecordRule, Relationship, Rule, Side
from memorix_data.operators.expressions import some
from memorix_data.planning.plan import Source
from memorix_data.storage.discovered import held_by, holder_of, rule_of, values_of
from memorix_data.storage.failures import too_expensive
from memorix_data.storage.layout import row_key
from memorix_data.storage.queries.read import Batches, Pipeline, Read
from memorix_data.storage.queries.rows import in_address_order
from memorix_data.storage.queries.subjects import Subjects

BY_DEFINITION: JsonObject = {"relationshipId": {"$exists": True}}
"""Lets a query use the index of definitions."""
MOST_RESOLVED = 100_000
_SIDES: tuple[Side, ...] = ("from", "to")
_AT_ONCE = 1000
_MOST_MERGED = 200
"""MongoDB merges up to this many runs of an index to give an order."""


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
        optional: JsonObject = {key: self.stored[key] for key in ("data", "ruleId") if key in self.stored}
        ids = {"relationshipId": self.key.relationship_id, "relationshipDefinitionId": self.definition_id}
        if "digest" in self.stored:
            holder = holder_of(self.stored)
            optional["via"] = Subject(holder.object_type, holder.record_id).to_json()
        return ids | ends | optional


@dataclass(frozen=True, slots=True)
class Steps:
    """The edges of these definitions that have one of `subjects` at a `near` end."""

    near: Mapping[Relationship, Collection[Side]]
    subjects: Collection[Subject] | None
    """None for every edge."""
    expected: int | None = None
    """In the present, how many edges will probably do. No more are read until those have been taken."""


async def edges(
    known: Subjects, steps: Steps, after: EdgeKey | None = None
) -> AsyncGenerator[list[Edge], None]:
    """In the order of their keys, a batch at a time. An edge shows only while both its ends do."""
    catalog = known.visible.catalog
    definitions = {each.id: each for each in steps.near}
    names = None if steps.subjects is None else await known.names_of(steps.subjects)
    if not definitions or names == {}:
        return

    def is_wanted(edge: Edge) -> bool:
        near = steps.near[definitions[edge.definition_id]]
        touches = names is None or any(edge.end(side) in names for side in near)
        return touches and (after is None or edge.key > after)

    placed = catalog.rules_of(definitions)
    search = _Search.of(steps, names, [rule for _, rule in placed])
    ends = {name for each in steps.near for side in _SIDES for name in each.ends[side]}
    categories = {catalog.object_types[name].category for name in ends} | {at.category for at, _ in placed}
    for category in sorted(categories):
        if after and category < after.category:
            continue
        start = after.relationship_id if after and category == after.category else ""
        async with aclosing(search.stored(known.read, category, start, steps.expected)) as batches:
            async for batch in batches:
                yield list(filter(is_wanted, await _resolved(known, definitions, category, batch)))


@dataclass(frozen=True, slots=True)
class _Search:
    """Finds stored edges, each branch of `either` in an index."""

    either: list[JsonObject]
    order: tuple[str, ...] = ("_id",)

    @classmethod
    def of(cls, steps: Steps, names: dict[Subject, set[str]] | None, rules: list[Rule]) -> "_Search":
        if names is None:
            return cls([_defined(each.id for each in steps.near) | BY_DEFINITION])
        record_ids, values = {subject.record_id for subject in names}, set().union(*names.values())
        of_records = {rule.definition_id for rule in rules if isinstance(rule, RecordRule)}
        either: list[JsonObject] = []
        runs = 0
        for side in _SIDES:
            ids = {each.id for each, sides in steps.near.items() if side in sides}
            valued = {r.definition_id for r in rules if not isinstance(r, RecordRule) and r.side != side}
            open_end: JsonObject = {side: {"$exists": False}}
            for key, sought, among, more in (
                (f"{side}.recordId", values if ids & of_records else record_ids, ids, {}),
                ("value", values, ids & valued, open_end),
            ):
                if among:
                    either.append({key: {"$in": sorted(sought)}, **_defined(among), **more})
                    runs += len(sought) * len(among)
        # With more runs, MongoDB would walk every edge by `_id`. No index gives this order, which is equal.
        return cls(either) if runs <= _MOST_MERGED else cls(either, ("relationshipId", "_id"))

    async def stored(self, read: Read, category: str, start: str, expected: int | None) -> Batches:
        """From the key `start` on."""
        collection = read.tenant.edges(category)
        if expected:
            first = await read.whole(collection, [*self._pipeline(read, start), {"$limit": expected}])
            yield first
            if len(first) < expected:
                return
            start = first[-1]["relationshipId"] + "\1"  # past every version
        async with aclosing(read.batches(collection, self._pipeline(read, start))) as batches:
            async for batch in batches:
                for at in range(0, len(batch), expected or _AT_ONCE):
                    yield batch[at : at + (expected or _AT_ONCE)]

    def _pipeline(self, read: Read, start: str) -> Pipeline:
        def where(bounds: JsonObject) -> JsonObject:
            # Only under an `$or` that stands alone does MongoDB merge the branches in order, with no sort.
            return some(
                *(each | bounds | ({"_id": {"$gte": start}} if start else {}) for each in self.either)
            )

        if read.moment.is_present:
            return [
                {"$match": where({"endedAt": {"$exists": False}})},
                {"$sort": dict.fromkeys(self.order, 1)},
            ]
        bounds = read.at_moment()
        if "validFrom" in bounds:  # a discovered edge has none: its row's state decides
            bounds["validFrom"] = {"$not": {"$gt": bounds["validFrom"]["$lte"]}}
        return [
            {"$match": where(bounds)},
            {"$sort": dict.fromkeys(self.order, -1)},
            {"$group": {"_id": "$relationshipId", "version": {"$first": "$$ROOT"}}},
            {"$replaceWith": "$version"},
            {"$match": {"linked": {"$ne": False}}},
            {"$sort": {"_id": 1}},
        ]


def _defined(ids: Iterable[str]) -> JsonObject:
    return {"relationshipDefinitionId": {"$in": sorted(ids)}}


async def _resolved(
    known: Subjects, definitions: Mapping[str, Relationship], category: str, batch: list[JsonObject]
) -> list[Edge]:
    discovered = await _still_found(known, [each for each in batch if "address" in each])
    open_ends = {
        (each["relationshipDefinitionId"], side)
        for each in discovered
        for side in _SIDES
        if "objectType" not in each.get(side, ())
    }
    named = await known.named(
        {value for each in discovered for value in values_of(each)},
        {name for definition, side in open_ends for name in definitions[definition].ends[side]},
    )
    found: list[Edge] = []
    for stored in (*discovered, *(each for each in batch if "address" not in each)):
        admitted = definitions[stored["relationshipDefinitionId"]].ends
        sources, targets = (
            [each for each in _candidates(stored, side, named) if each.object_type in admitted[side]]
            for side in _SIDES
        )
        if len(found) + len(sources) * len(targets) > MOST_RESOLVED:
            raise too_expensive(f"limit of {MOST_RESOLVED:,} edges from values that many subjects share")
        keys = (EdgeKey(category, stored["relationshipId"], a, b) for a in sources for b in targets)
        found += [Edge(key, stored) for key in keys]
    showing = await known.showing({edge.end(side) for edge in found for side in _SIDES})
    return sorted(
        (edge for edge in found if edge.key.source in showing and edge.key.target in showing),
        key=lambda edge: edge.key,
    )


def _candidates(stored: JsonObject, side: Side, named: Mapping[str, list[Subject]]) -> list[Subject]:
    if side not in stored:
        return named[stored["value"]]
    end = stored[side]
    return [Subject(end["objectType"], end["recordId"])] if "objectType" in end else named[end["recordId"]]


async def _still_found(known: Subjects, discovered: list[JsonObject]) -> list[JsonObject]:
    """Those whose rule is still declared, and whose row the caller sees and gives them at the moment."""
    by_route: defaultdict[ContentType, defaultdict[str, list[JsonObject]]]
    by_route, record_ids = defaultdict(lambda: defaultdict(list)), defaultdict(set)
    for stored in discovered:
        holder = holder_of(stored)
        route = known.routes(holder.object_type).get(holder.content_type)
        if route and rule_of(route, stored):
            by_route[route][row_key(holder.record_id, holder.variant)].append(stored)
            record_ids[route].add(holder.record_id)
    if known.read.moment.is_present:
        return [stored for by_row in by_route.values() for held in by_row.values() for stored in held]
    kept = []
    for route, by_row in by_route.items():
        source = Source(route, record_ids=frozenset(record_ids[route]), markdown=True)
        async for rows in in_address_order(known.read, source):
            kept += [stored for row in rows for stored in held_by(route, row, by_row[row["_id"]])]
    return kept
