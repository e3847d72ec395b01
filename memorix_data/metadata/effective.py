"""Effective metadata: the declarations that one caller sees, with the whole org's rules in them."""

from memorix_data.format.paths import path_text
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Binding, Member
from memorix_data.metadata.claims import Claims
from memorix_data.metadata.declarations import claims_of
from memorix_data.metadata.shapes import KINDS
from memorix_data.metadata.visible import Visible

PACK_FORMAT = "memorix-metadata/1"


def effective_metadata(visible: Visible) -> JsonObject:
    """Merged and normalized, with the platform interfaces. It shares values with the catalog."""
    catalog, declared = visible.catalog, visible.catalog.declarations
    agent_ids = [each for each in catalog.packs if visible.agent_ids is None or each in visible.agent_ids]
    own = claims_of([catalog.packs[each] for each in agent_ids])
    seen = {kind: _declared_by(own, kind, declared[kind]) for kind in KINDS}
    abstracts = visible.only(catalog.abstracts)
    extensions = own.part("extensions")
    return {
        "format": PACK_FORMAT,
        "agentIds": agent_ids,
        **seen,
        "objectTypes": [_object_type(visible, each) for each in seen["objectTypes"]],
        "abstractTypes": [
            _abstract(visible, each) for each in declared["abstractTypes"] if each["id"] in abstracts
        ],
        "abstractBindings": [],
        "extensions": {
            kind: _declared_by(extensions, kind, declared["extensions"][kind]) for kind in extensions.first()
        },
    }


def _declared_by(packs: Claims, kind: str, merged: list[JsonObject]) -> list[JsonObject]:
    names = packs.grouped(kind)
    return [each for each in merged if each["id"] in names]


def _object_type(visible: Visible, declared: JsonObject) -> JsonObject:
    seen = visible.only(visible.object_type(declared["id"]).content_types)
    leading = visible.route(declared["id"]).id
    return declared | {
        "contentTypes": [
            each | {"leading": each["id"] == leading}
            for each in declared["contentTypes"]
            if each["id"] in seen
        ],
        "fields": [each for each in declared["fields"] if each.get("contentType", leading) in seen],
        "interfaceBindings": [each for each in declared["interfaceBindings"] if each["contentType"] in seen],
    }


def _abstract(visible: Visible, declared: JsonObject) -> JsonObject:
    resolved = visible.abstract(declared["id"]).members
    members = [
        _member(each, resolved[each["objectType"]])
        for each in declared["members"]
        if each["objectType"] in resolved
    ]
    return declared | {"members": members, "union": len(members) > 1}


def _member(declared: JsonObject, member: Member) -> JsonObject:
    own = {each["abstractProperty"]: each for each in declared["properties"]}
    properties = [_binding(name, binding, own.get(name)) for name, binding in member.bindings.items()]
    return declared | {"contentType": member.content_type, "properties": properties}


def _binding(name: str, binding: Binding, declared: JsonObject | None) -> JsonObject:
    """A property that has no binding of its own shows the mapping that supplies it."""
    if declared is None:
        declared = {"abstractProperty": name, "mappingId": binding.mapping_id}
        if binding.reverse_mapping:
            declared["reverse"] = {"mappingId": binding.mapping_id}
    path = {"propertyPath": path_text(binding.path)} if binding.path else {}
    return declared | {"contentType": binding.content_type} | path
