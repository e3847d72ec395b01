"""Compiles an org's packs into its catalog. An org with no packs has `build_catalog([])`.

The packs were validated when they were installed, and are not judged again. A reference that no installed
pack satisfies, as after an uninstall, leaves out whatever needs it. What differs between packs without being
a conflict is among the warnings of `validate_pack(pack, others)`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from memorix_data.format.profiles import data_path, profile_of
from memorix_data.format.values import JsonObject
from memorix_data.grammar.expiry import MODIFIED
from memorix_data.mapping import compile_mapping
from memorix_data.metadata.catalog import (
    Abstract,
    Binding,
    Catalog,
    ContentType,
    DeclaredMapping,
    DeclaredRollup,
    DiscoveryRule,
    Embedding,
    Field,
    Member,
    ObjectType,
    Property,
    Relationship,
    Rule,
    Searched,
    Side,
    View,
)
from memorix_data.metadata.claims import Claim, Claims
from memorix_data.metadata.constraints import constrained
from memorix_data.metadata.declarations import claims_of, merged_declarations
from memorix_data.metadata.editions import EDITION, former_ids
from memorix_data.metadata.expiry import expiry_of
from memorix_data.metadata.fields import MOST_INDEXES, binding_path, field_path, indexable
from memorix_data.metadata.migrations import Applied
from memorix_data.metadata.record_rules import compiled_rule, fault_of, is_record_rule, meaning_of
from memorix_data.metadata.schemas import compile_schema
from memorix_data.metadata.search import searched_by_route

SIDES: tuple[Side, Side] = ("from", "to")
SCANNED_BY_DEFAULT = ("raw", "snapshots")
_Placed = tuple[str, str, Rule]
"""A rule, after the object type and content type that it reads."""


def build_catalog(
    packs: Sequence[JsonObject],
    token: str = "",
    editions: Mapping[str, int] | None = None,
    applied: Sequence[Applied] = (),
) -> Catalog:
    """The catalog of `packs`, given in order of first install. Raises CATALOG_CONFLICT naming both agents.

    `editions` has, by agent, the edition with which each pack was ensured.
    """
    declared, org = merged_declarations(packs), claims_of(packs)
    claims = {kind: org.grouped(kind) for kind in ("objectTypes", "abstractTypes", "relationshipDefinitions")}
    searched = searched_by_route(
        each for each in packs if (editions or {}).get(each["agentId"], 0) >= EDITION
    )
    object_types = {
        each["id"]: _object_type(each, claims["objectTypes"][each["id"]], editions or {}, searched, applied)
        for each in declared["objectTypes"]
    }
    mappings = _mappings(org.grouped("mappings"), editions or {})
    members = _Members(object_types, mappings, declared["mappings"])
    abstracts = {
        each["id"]: members.abstract(each, claims["abstractTypes"].get(each["id"]))
        for each in declared["abstractTypes"]
    }
    definitions = claims["relationshipDefinitions"]
    record_rules = {name: _record_rules(each, editions or {}) for name, each in definitions.items()}
    relationships = {
        name: _relationship(each, abstracts, record_rules[name]) for name, each in definitions.items()
    }
    rules = [
        *_path_rules(declared["relationshipDefinitions"], relationships),
        *_placed_record_rules(record_rules, object_types),
    ]
    return Catalog(
        token=token,
        packs={pack["agentId"]: pack for pack in packs},
        editions=editions or {},
        object_types=_with_discovery(object_types, rules),
        abstracts=abstracts,
        relationships=relationships,
        mappings=mappings,
        views={name: View(name, each.whole(), each.agents) for name, each in org.grouped("views").items()},
        rollups={name: _rollup(each, editions or {}) for name, each in org.grouped("analytics").items()},
        embeddings=_embeddings(declared["extensions"].get("embeddings", []), object_types),
        declarations=declared,
    )


def _object_type(
    declared: JsonObject,
    claims: Claims,
    editions: Mapping[str, int],
    searched: Mapping[tuple[str, str], Searched],
    applied: Sequence[Applied],
) -> ObjectType:
    declarers, content_types = claims.grouped("contentTypes"), {}
    acting = Claims(
        claims.what, tuple(each for each in claims.claims if editions.get(each.agent, 0) >= EDITION)
    )
    for each in declared["contentTypes"]:
        key, own = (declared["id"], each["id"]), declarers[each["id"]]
        route = constrained(_content_type(declared, each, own.agents, searched.get(key)), acting)
        route = replace(route, migrations=tuple(one.compiled() for one in applied if one.route == key))
        content_types[route.id] = _expiring(route, own, editions)
    leading = next(each["id"] for each in declared["contentTypes"] if each["leading"])
    return ObjectType(
        declared["id"], declared["name"], declared["dataCategory"], content_types, leading, claims.agents
    )


def _content_type(
    owner: JsonObject, declared: JsonObject, agents: frozenset[str], searched: Searched | None
) -> ContentType:
    by_path: dict[str, JsonObject] = {}
    for each in owner["fields"]:
        if each.get("contentType") == declared["id"]:
            by_path[each["path"]] = each
        elif "contentType" not in each:
            by_path.setdefault(each["path"], each)
    fields = tuple(map(_field, by_path.values()))
    return ContentType(
        object_type=owner["id"],
        id=declared["id"],
        category=owner["dataCategory"],
        profile=profile_of(declared),
        agents=agents,
        required=declared.get("required", False),
        schemas={variant: compile_schema(each) for variant, each in declared.get("schema", {}).items()},
        writer=declared.get("writer"),
        owned=bool(declared.get("owner")),
        private_keys=frozenset(declared.get("privateMetadata", ())),
        fields=fields,
        indexed=tuple(indexable(fields)[:MOST_INDEXES]),
        searched=searched or Searched(),
    )


def _expiring(content_type: ContentType, claims: Claims, editions: Mapping[str, int]) -> ContentType:
    """Every pack has to give the same rule, since one pack's rule would delete the others' records."""
    acting = tuple(
        Claim(agent, each if editions.get(agent, 0) >= EDITION else {}) for agent, each in claims.claims
    )
    Claims(claims.what, acting).agree_on("'expires'", expiry_of)
    if (expiry := expiry_of(acting[0].declaration)) is None:
        return content_type
    searched = indexable(Field(path, "datetime") for path in (MODIFIED.path, expiry.path) if path)
    return replace(
        content_type, expiry=expiry, indexed=tuple(dict.fromkeys((*content_type.indexed, *searched)))
    )


def _field(declared: JsonObject) -> Field:
    enum = tuple(declared["enum"]) if "enum" in declared else None
    refers_to = declared.get("refersTo", {}).get("objectType")
    return Field(field_path(declared["path"]), declared["valueType"], enum, refers_to)


def _mappings(declared: Mapping[str, Claims], editions: Mapping[str, int]) -> dict[str, DeclaredMapping]:
    """A mapping adopts nothing from one that still lands on its route."""
    mappings = {name: _mapping(claims) for name, claims in declared.items()}
    for name, each in mappings.items():
        if any(editions.get(agent, 0) >= EDITION for agent in each.agents):
            listed = former_ids(declared[name].first())
            gone = (old for old in listed if old not in mappings or mappings[old].route != each.route)
            mappings[name] = replace(each, formerly=tuple(gone))
    return mappings


def _mapping(claims: Claims) -> DeclaredMapping:
    declared = claims.first()
    return DeclaredMapping(
        id=declared["id"],
        purpose=declared["purpose"],
        object_type=declared["objectType"],
        content_type=declared["contentType"],
        source_id=declared.get("sourceId"),
        compiled=compile_mapping(declared),
        agents=claims.agents,
    )


def _rollup(claims: Claims, editions: Mapping[str, int]) -> DeclaredRollup:
    dormant = all(editions.get(agent, 0) < EDITION for agent in claims.agents)
    return DeclaredRollup(claims.whole(), claims.agents, dormant)


class _Members:
    """Resolves the members of abstracts against the org's object types and mappings."""

    def __init__(
        self,
        object_types: Mapping[str, ObjectType],
        mappings: Mapping[str, DeclaredMapping],
        declared_mappings: list[JsonObject],
    ) -> None:
        self._object_types = object_types
        self._mappings = mappings
        self._projections: dict[tuple[str, str], list[JsonObject]] = {}
        for each in declared_mappings:
            if each["purpose"] == "abstract":
                self._projections.setdefault((each["abstractType"], each["objectType"]), []).append(each)

    def abstract(self, declared: JsonObject, claims: Claims | None) -> Abstract:
        properties = {
            each["id"]: Property(
                each["id"],
                each["valueType"],
                each.get("required", False),
                tuple(each.get("enum", ())) or None,
            )
            for each in declared["properties"]
        }
        abstract = Abstract(declared["id"], properties, {}, claims.agents if claims else None)
        members = (self._member(abstract, each) for each in declared["members"])
        return replace(abstract, members={each.object_type: each for each in members if each})

    def _member(self, abstract: Abstract, declared: JsonObject) -> Member | None:
        owner = self._object_types.get(declared["objectType"])
        if owner is None:
            return None
        default = declared.get("contentType", owner.leading)
        bindings = {each["abstractProperty"]: self._binding(each, default) for each in declared["properties"]}
        for projection in self._projections.get((abstract.id, owner.id), ()):
            compiled = self._mappings[projection["id"]].compiled
            for name in projection["map"]:
                reverse = compiled if name in (projection.get("reverse") or ()) else None
                supplied = Binding(projection["contentType"], None, compiled, None, reverse, projection["id"])
                bindings.setdefault(name, supplied)
        usable = {
            name: each
            for name, each in bindings.items()
            if name in abstract.properties
            and each.content_type in owner.content_types
            and (each.path or each.mapping)
        }
        read = [each.content_type for each in usable.values()]
        if "contentType" not in declared and read and default not in read:
            default = read[0]
        return Member(owner.id, default, usable) if default in owner.content_types else None

    def _binding(self, declared: JsonObject, default_content_type: str) -> Binding:
        reverse = declared.get("reverse", {})
        forward, backward = (self._mappings.get(each.get("mappingId", "")) for each in (declared, reverse))
        return Binding(
            content_type=declared.get("contentType")
            or (forward.content_type if forward else default_content_type),
            path=binding_path(declared["propertyPath"]) if "propertyPath" in declared else None,
            mapping=forward.compiled if forward else None,
            reverse_path=binding_path(reverse["propertyPath"]) if reverse.get("propertyPath") else None,
            reverse_mapping=backward.compiled if backward else None,
            mapping_id=forward.id if forward else None,
        )


def _relationship(
    claims: Claims, abstracts: Mapping[str, Abstract], record_rules: list[JsonObject]
) -> Relationship:
    declared = claims.first()
    names = {side: declared[side]["abstractType"] for side in SIDES}
    admitted = {side: abstracts.get(name) for side, name in names.items()}
    ends = {side: frozenset(abstract.members if abstract else ()) for side, abstract in admitted.items()}
    faults = tuple(f"{each['id']!r}: {fault.message}" for each in record_rules if (fault := fault_of(each)))
    directed = declared["directionality"] == "directed"
    return Relationship(declared["id"], directed, ends, claims.agents, names, faults)


def _record_rules(definition: Claims, editions: Mapping[str, int]) -> list[JsonObject]:
    """Those that are not dormant. Only they have to agree, since stored packs must go on loading."""
    given = (
        Claim(agent, rule)
        for agent, each in definition.claims
        for rule in each["discoveryRules"]
        if editions.get(agent, 0) >= EDITION and is_record_rule(rule)
    )
    rules = []
    for claims in definition.group("discoveryRules", given, lambda rule: rule["id"]).values():
        claims.agree_on("the edges", lambda rule: None if fault_of(rule) else meaning_of(rule))
        rules.append(claims.claims[0].declaration)
    return rules


def _placed_record_rules(
    record_rules: Mapping[str, list[JsonObject]], object_types: Mapping[str, ObjectType]
) -> Iterator[_Placed]:
    for definition_id, rules in record_rules.items():
        for declared in rules:
            if fault_of(declared) or not (owner := object_types.get(declared["objectType"])):
                continue
            usual = [each for each in SCANNED_BY_DEFAULT if each in owner.content_types] or [owner.leading]
            for name in [declared["contentType"]] if declared.get("contentType") else usual:
                if holder := owner.content_types.get(name):
                    yield owner.id, name, compiled_rule(definition_id, declared, holder)


def _path_rules(
    definitions: list[JsonObject], relationships: Mapping[str, Relationship]
) -> Iterator[_Placed]:
    for definition in definitions:
        for declared in definition["discoveryRules"]:
            if not declared.get("sourcePath"):
                continue
            side: Side = "to" if declared.get("sourceEndpoint") == "to" else "from"
            rule = DiscoveryRule(definition["id"], declared["id"], data_path(declared["sourcePath"]), side)
            scanned = (declared["contentType"],) if declared.get("contentType") else SCANNED_BY_DEFAULT
            for object_type in relationships[definition["id"]].ends[rule.side]:
                for content_type in scanned:
                    yield object_type, content_type, rule


def _with_discovery(
    object_types: Mapping[str, ObjectType], rules: Iterable[_Placed]
) -> dict[str, ObjectType]:
    placed: dict[tuple[str, str], list[Rule]] = {}
    for object_type, content_type, rule in rules:
        placed.setdefault((object_type, content_type), []).append(rule)
    return {
        name: replace(
            owner,
            content_types={
                key: replace(each, discovery=tuple(placed.get((name, key), ())))
                for key, each in owner.content_types.items()
            },
        )
        for name, owner in object_types.items()
    }


def _embeddings(declared: list[JsonObject], object_types: Mapping[str, ObjectType]) -> tuple[Embedding, ...]:
    return tuple(
        Embedding(
            each["id"],
            each["objectType"],
            each["contentType"],
            each["model"],
            tuple(map(field_path, each["paths"])),
        )
        for each in declared
        if each["objectType"] in object_types
        and each["contentType"] in object_types[each["objectType"]].content_types
    )
