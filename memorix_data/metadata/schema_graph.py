"""How much work a JSON Schema can cause, found without running it.

A validator applies subschemas to a value *in place* (`$ref`, `allOf`, `if` …), and others to the value's children.
Following both, for every key and position that the schema tells apart, gives the exact worst case: the most
subschemas that any one value of any record can meet.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson
from jsonschema_specifications import REGISTRY
from referencing import Specification
from referencing.exceptions import NoSuchResource, Unresolvable

from memorix_data.format.limits import Limit
from memorix_data.format.values import Json, JsonObject

LONGEST_CHAIN = 32
"""Subschemas in a row that apply to one value."""
DEEPEST_PATH = 200
"""Subschemas in a row from the root, through references and children alike."""
MOST_APPLICATIONS = 1000
"""Subschemas that apply to one value."""

_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_DEPENDENT = ("dependentSchemas", "dependencies")
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")
_LISTED = ("required", "enum", "const", "dependentRequired", "dependencies", "not", "pattern")


class UnsafeSchemaError(Exception):
    """The schema could stall or crash a validator. The message says how."""


@dataclass(slots=True)
class Allowance:
    """The work that the schemas of one pack may cost to analyse and compile, all together."""

    steps: int = 500_000
    patterns: int = 500

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise UnsafeSchemaError("the pack's schemas are too intricate to bound; simplify or split them")


@dataclass(slots=True, eq=False)
class Subschema:
    keywords: JsonObject
    in_place: list["Subschema"] = field(default_factory=list)
    named: dict[str | int, "Subschema"] = field(default_factory=dict)
    """By key or position."""
    rest: dict[type, list["Subschema"]] = field(default_factory=dict)
    """For the keys (`str`) or positions (`int`) that are not named."""
    every: dict[type, list["Subschema"]] = field(default_factory=dict)
    """For all keys or positions. A pattern is taken to match every key."""
    names: list["Subschema"] = field(default_factory=list)
    """For the keys themselves."""

    def successors(self) -> Iterator["Subschema"]:
        yield from (*self.in_place, *self.named.values(), *self.names)
        for each in (*self.rest.values(), *self.every.values()):
            yield from each


@dataclass(frozen=True, slots=True)
class Cost:
    applications: int
    """The most subschemas that one value meets."""
    error_bytes: int
    """The most bytes of the schema that the errors of one value repeat."""
    branches: bool
    """Whether one error can hold all the errors of its alternatives."""


class SchemaGraph:
    """The subschemas that a schema can reach. Nothing is fetched: only the standard metaschemas are known."""

    def __init__(self, schema: Json, dialect: Specification[Any], allowance: Allowance) -> None:
        self._dialect, self._allowance = dialect, allowance
        self._found: dict[int, Subschema] = {}
        self._dynamic: list[tuple[Subschema, str, Json]] = []
        self._closures: dict[Subschema, tuple[int, Counter[Subschema]]] = {}
        resource = dialect.create_resource(schema)
        base = resource.id() or ""
        try:
            resolver = REGISTRY.with_resource(base, resource).crawl().resolver(base)
            self._root = self._visit(schema, resolver, 0)
        except (AttributeError, TypeError, ValueError) as error:
            # A reference can point at any part of the document, which the metaschema has then not vouched for.
            raise UnsafeSchemaError(
                "an $id is malformed, or a reference leads to what is not a schema"
            ) from error
        self._link_dynamic_references()

    def subschemas(self) -> list[JsonObject]:
        return [each.keywords for each in self._found.values()]

    def _visit(self, schema: Json, resolver: Any, depth: int) -> Subschema:
        if isinstance(schema, bool):
            return Subschema({})
        if known := self._found.get(id(schema)):
            return known
        if depth > DEEPEST_PATH:
            raise UnsafeSchemaError(f"references chain through more than {DEEPEST_PATH} subschemas")
        self._allowance.spend(10)
        node = self._found[id(schema)] = Subschema(schema)

        def child(each: Json) -> Subschema:
            inner = (
                resolver.in_subresource(self._dialect.create_resource(each))
                if isinstance(each, dict)
                else resolver
            )
            return self._visit(each, inner, depth + 1)

        def under(*keywords: str) -> list[Subschema]:
            given = (schema[keyword] for keyword in keywords if keyword in schema)
            return [
                child(each) for value in given for each in (value if isinstance(value, list) else [value])
            ]

        node.in_place = under(*_IN_PLACE)
        for keyword in _DEPENDENT:
            node.in_place += [
                child(each) for each in schema.get(keyword, {}).values() if not isinstance(each, list)
            ]
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if keyword in schema:
                target = _resolved(resolver, schema[keyword])
                node.in_place.append(self._visit(target.contents, target.resolver, depth + 1))
                self._note_dynamic(node, keyword, target.contents)
        is_tuple = isinstance(schema.get("items"), list)
        node.named = {key: child(each) for key, each in schema.get("properties", {}).items()}
        node.named.update(enumerate(under("items" if is_tuple else "prefixItems")))
        node.rest = {
            str: under("additionalProperties", "unevaluatedProperties"),
            int: under("additionalItems" if is_tuple else "items", "unevaluatedItems"),
        }
        node.every = {
            str: [*map(child, schema.get("patternProperties", {}).values())],
            int: under("contains"),
        }
        node.names = under("propertyNames")
        return node

    def _note_dynamic(self, node: Subschema, keyword: str, target: Json) -> None:
        anchor = {"$dynamicRef": "$dynamicAnchor", "$recursiveRef": "$recursiveAnchor"}.get(keyword)
        if anchor and isinstance(target, dict) and target.get(anchor):
            self._dynamic.append((node, anchor, target))

    def _link_dynamic_references(self) -> None:
        pass

    def cost(self) -> Cost:
        sizes = {
            each: len(orjson.dumps([each.keywords.get(key) for key in _LISTED]))
            for each in self._found.values()
        }
        for each in self._found.values():
            self._closure(each, 0)
        applications = error_bytes = 0
        seen: set[frozenset[tuple[Subschema, int]]] = set()
        level = [self._applied([(self._root, 1)])]
        for _ in range(Limit.NESTING.most + 1):
            following = []
            for applied in level:
                if (key := frozenset(applied.items())) not in seen:
                    seen.add(key)
                    applications = max(applications, applied.total())
                    error_bytes = max(error_bytes, sum(sizes.get(each, 0) * n for each, n in applied.items()))
                    following += map(self._applied, self._children(applied))
            level = following
        branches = any("anyOf" in each or "oneOf" in each for each in self.subschemas())
        return Cost(applications, error_bytes, branches)

    def _closure(self, node: Subschema, depth: int) -> tuple[int, Counter[Subschema]]:
        """The longest chain in place from `node`, and how often it applies each subschema."""
        if node not in self._closures and depth <= LONGEST_CHAIN:
            length, applied = 0, Counter({node: 1})
            # To learn what is left unevaluated, a validator runs the subschemas beside it again.
            times = 1 + sum(keyword in node.keywords for keyword in _UNEVALUATED)
            for each in node.in_place:
                inner_length, inner = self._closure(each, depth + 1)
                length = max(length, inner_length + 1)
                self._add(applied, inner, times)
            self._closures[node] = length, applied
        if node not in self._closures or self._closures[node][0] > LONGEST_CHAIN:
            raise UnsafeSchemaError(
                f"references form a cycle, or a chain of more than {LONGEST_CHAIN} subschemas, "
                "without moving into a property or an item"
            )
        return self._closures[node]

    def _applied(self, entered: list[tuple[Subschema, int]]) -> Counter[Subschema]:
        applied: Counter[Subschema] = Counter()
        for node, times in entered:
            self._add(applied, self._closure(node, 0)[1], times)
        return applied

    def _add(self, applied: Counter[Subschema], more: Counter[Subschema], times: int) -> None:
        self._allowance.spend(len(more))
        for node, count in more.items():
            applied[node] += count * times
        if applied.total() > MOST_APPLICATIONS:
            raise UnsafeSchemaError(
                f"references and alternatives multiply: more than {MOST_APPLICATIONS:,} subschemas "
                "can apply to one value"
            )

    def _children(self, applied: Counter[Subschema]) -> Iterator[list[tuple[Subschema, int]]]:
        """The subschemas entered for each child that `applied` tells apart."""
        yield [(each, times) for node, times in applied.items() for each in node.names]
        named: dict[str | int, list[tuple[Subschema, int]]] = {}
        for node, times in applied.items():
            for step, each in node.named.items():
                named.setdefault(step, []).append((each, times))
        for kind in (str, int):
            always = [(each, times) for node, times in applied.items() for each in node.every.get(kind, ())]
            rest = [
                (node, each, times) for node, times in applied.items() for each in node.rest.get(kind, ())
            ]
            for step, entered in (*named.items(), (None, [])):
                if step is None or isinstance(step, kind):
                    self._allowance.spend(1 + len(rest))
                    yield entered + always + [(each, n) for node, each, n in rest if step not in node.named]


def _resolved(resolver: Any, reference: str) -> Any:
    try:
        return resolver.lookup(reference)
    except (Unresolvable, NoSuchResource):
        raise UnsafeSchemaError(
            f"the reference {reference[:200]!r} resolves neither inside the schema nor to a standard "
            "metaschema, and nothing is fetched"
        ) from None
