"""A JSON Schema as a graph of subschemas, with its references resolved. Nothing is ever fetched."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urljoin

from jsonschema_specifications import REGISTRY
from referencing import Specification
from referencing.exceptions import NoSuchResource, Unresolvable

from memorix_data.format.values import Json, JsonObject

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")

_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_RECURSIVE = ""
"""The name under which `$recursiveAnchor` is kept among the dynamic anchors."""

_Entries = Iterable[tuple[str | int, Json]]


class UnsafeSchemaError(Exception):
    """The schema cannot be run, or could stall or crash a validator. The message says why."""


@dataclass(slots=True)
class Allowance:
    """The work that the schemas of one pack may cost to analyse and compile, all together."""

    steps: int = 2_000_000

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise UnsafeSchemaError(
                "the pack's schemas are too many or too intricate to bound; simplify them"
            )


@dataclass(slots=True, eq=False)
class Subschema:
    keywords: JsonObject
    draft: str
    is_false: bool
    links: dict[str, dict[Any, "Subschema"]] = field(default_factory=dict)
    """By keyword, and then by key or position. The fields below sort them by what they apply to."""
    in_place: list["Subschema"] = field(default_factory=list)
    """For the same value."""
    named: dict[str | int, "Subschema"] = field(default_factory=dict)
    """For a child, by its key or position."""
    rest: dict[type, list["Subschema"]] = field(default_factory=dict)
    """For the children whose keys (`str`) or positions (`int`) are not named."""
    every: dict[type, list["Subschema"]] = field(default_factory=dict)
    """For all children. A pattern is taken to match every key."""
    names: list["Subschema"] = field(default_factory=list)
    """For the keys themselves."""


class _Place(NamedTuple):
    schema: Json
    resolver: Any
    """referencing does not export its resolver's type."""
    dialect: Specification[Any]


class SchemaGraph:
    """A subschema is a node once for each way in which its dynamic references can resolve."""

    def __init__(self, schema: Json, dialect: Specification[Any], allowance: Allowance) -> None:
        self._allowance = allowance
        self._nodes: dict[tuple[int, ...], Subschema] = {}
        self._anchors: dict[int, dict[str, _Place]] = {}
        self.targets: set[Subschema] = set()
        """Where references lead."""
        self._pending: list[tuple[Subschema, _Place, dict[str, _Place]]] = []
        try:
            resource = _tolerant(dialect).create_resource(schema)
            base = resource.id() or ""
            _check_names(schema, dialect, base, set())
            resolver = REGISTRY.with_resource(base, resource).crawl().resolver(base)
            self.root = self._node(_Place(schema, resolver, dialect), {})
            while self._pending:
                self._link(*self._pending.pop())
        except (AttributeError, TypeError, ValueError, Unresolvable) as error:
            # A reference can point at any part of the document, which the metaschema has not vouched for.
            raise UnsafeSchemaError(
                "an $id is malformed, or a reference leads to what is not a schema"
            ) from error

    @property
    def nodes(self) -> list[Subschema]:
        return list(self._nodes.values())

    def _node(self, place: _Place, bound: dict[str, _Place], *, enters: bool = True) -> Subschema:
        """`bound` holds the dynamic anchors in scope. The outermost of each name is the one that counts."""
        self._allowance.spend(10 + len(bound))
        if enters:
            bound = self._dynamic_anchors(place) | bound
        key = (id(place.schema), *sorted(id(each.schema) for each in bound.values()))
        if key not in self._nodes:
            keywords = {} if isinstance(place.schema, bool) else place.schema
            node = self._nodes[key] = Subschema(keywords, place.dialect.name, place.schema is False)
            self._pending.append((node, place, bound))
        return self._nodes[key]

    def _link(self, node: Subschema, place: _Place, bound: dict[str, _Place]) -> None:
        schema = node.keywords

        def child(each: Json) -> Subschema:
            inner = place.dialect.create_resource({} if isinstance(each, bool) else each)
            entered = _Place(each, place.resolver.in_subresource(inner), place.dialect)
            return self._node(entered, bound, enters=inner.id() is not None)

        def linked(keywords: tuple[str, ...], entries: Callable[[Json], _Entries]) -> list[Subschema]:
            given = [keyword for keyword in keywords if keyword in schema]
            for keyword in given:
                node.links[keyword] = {step: child(each) for step, each in entries(schema[keyword])}
            return [each for keyword in given for each in node.links[keyword].values()]

        def under(*keywords: str) -> list[Subschema]:
            return linked(keywords, lambda value: enumerate(value if isinstance(value, list) else [value]))

        def within(*keywords: str) -> list[Subschema]:
            return linked(keywords, lambda value: (e for e in value.items() if not isinstance(e[1], list)))

        within("$defs", "definitions")  # even an unused definition must resolve
        node.in_place = under(*_IN_PLACE) + within("dependentSchemas", "dependencies")
        for keyword in schema.keys() & REFERENCES:
            target = self._node(self._target(place, keyword, bound), bound)
            node.links[keyword] = {0: target}
            node.in_place.append(target)
            self.targets.add(target)
        is_tuple = isinstance(schema.get("items"), list)
        within("properties")
        node.named = dict(node.links.get("properties", {}))
        node.named.update(enumerate(under("items" if is_tuple else "prefixItems")))
        node.rest = {
            str: under("additionalProperties"),
            int: under("additionalItems" if is_tuple else "items"),
        }
        node.every = {str: within("patternProperties"), int: under("contains")}
        for kind, keyword in ((str, "unevaluatedProperties"), (int, "unevaluatedItems")):
            node.rest[kind] = node.rest[kind] or under(keyword)
        if (
            "prefixItems" in schema
            and "items" in schema
            and not is_tuple
            and place.dialect.name != "draft2020-12"
        ):
            node.every[int] += node.rest.pop(int)  # earlier drafts do not let prefixItems shield an item
        node.names = under("propertyNames")

    def _target(self, place: _Place, keyword: str, bound: dict[str, _Place]) -> _Place:
        reference = place.schema[keyword]
        uri, _, fragment = reference.partition("#")
        try:
            document = place.resolver.lookup(uri + "#")
            dialect = place.dialect.detect(document.contents)
            anchors = self._dynamic_anchors(_Place(document.contents, document.resolver, dialect))
            if fragment in anchors:
                is_dynamic = keyword == ("$recursiveRef" if fragment == _RECURSIVE else "$dynamicRef")
                target = bound.get(fragment, anchors[fragment]) if is_dynamic else anchors[fragment]
            else:
                found = place.resolver.lookup(reference)
                target = _Place(found.contents, found.resolver, dialect)
        except (Unresolvable, NoSuchResource):
            raise UnsafeSchemaError(
                f"the reference {reference[:200]!r} resolves neither inside the schema nor to a standard "
                "metaschema, and nothing is fetched"
            ) from None
        return target

    def _dynamic_anchors(self, place: _Place) -> dict[str, _Place]:
        """Those of the schema resource that `place` is in."""
        root = place.resolver.lookup("#").contents
        if id(root) not in self._anchors:
            anchors = self._anchors[id(root)] = {
                each["$dynamicAnchor"]: place._replace(schema=each)
                for each in _in_resource(root, place.dialect)
                if "$dynamicAnchor" in each
            }
            if isinstance(root, dict) and root.get("$recursiveAnchor") is True:
                anchors[_RECURSIVE] = place._replace(schema=root)
        return self._anchors[id(root)]


def _tolerant(dialect: Specification[Any]) -> Specification[Any]:
    """In early drafts, referencing takes booleans, lists of names and maps of properties for schemas."""
    keyword = "id" if dialect.name == "draft-04" else "$id"

    def id_of(schema: Json) -> str | None:
        is_named = isinstance(schema, dict) and isinstance(schema.get(keyword), str)
        return dialect.id_of(schema) if is_named else None

    return Specification(  # type: ignore[call-arg]  # mypy does not see through its attrs wrapper
        name=dialect.name,
        id_of=id_of,
        subresources_of=lambda schema: _subschemas(schema, dialect) if isinstance(schema, dict) else [],
        anchors_in=lambda _, schema: dialect.anchors_in(schema),
        maybe_in_subresource=dialect.maybe_in_subresource,
    )


def _in_resource(schema: Json, dialect: Specification[Any]) -> Iterator[JsonObject]:
    if isinstance(schema, dict):
        yield schema
        for each in _subschemas(schema, dialect):
            if dialect.id_of(each) is None:
                yield from _in_resource(each, dialect)


def _subschemas(schema: Json, dialect: Specification[Any]) -> list[JsonObject]:
    return [each for each in dialect.subresources_of(schema) if isinstance(each, dict)]


def _check_names(schema: Json, dialect: Specification[Any], base: str, taken: set[str]) -> None:
    """Refuse what two resolvers could read differently, so that this graph is the one that runs."""
    if not isinstance(schema, dict):
        return
    if dialect.detect(schema) is not dialect:
        raise UnsafeSchemaError("a subschema names another draft in $schema; use one draft throughout")
    # Generators write ids like "#/properties/a". A reference reads that as a pointer, so it names nothing.
    names = {f"{base}#{each.name}" for each in dialect.anchors_in(schema) if not each.name.startswith("/")}
    if not taken or dialect.id_of(schema) is not None:
        names.add(base)
    if twice := names & taken:
        raise UnsafeSchemaError(f"two subschemas have the name {min(twice)[:200]!r}")
    taken |= names
    for each in _subschemas(schema, dialect):
        _check_names(each, dialect, urljoin(base, (dialect.id_of(each) or "").rstrip("#")), taken)
