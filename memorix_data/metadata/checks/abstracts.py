"""Rules for abstracts, the bindings of their members, and the relationships between them."""

from collections.abc import Iterator

from memorix_data.format.paths import Path
from memorix_data.metadata.claims import as_set
from memorix_data.metadata.fields import FIXED_ROOTS, binding_path, field_path
from memorix_data.metadata.record_rules import fault_of, is_record_rule
from memorix_data.metadata.review import Node, Review

_TEXT = frozenset({"string", "enum", "recordId", "date", "datetime"})
_FILLED_BY = {
    "string": _TEXT | {"content"},
    "enum": {"enum", "string", "number", "integer", "boolean"},
    "recordId": {"recordId", "string"},
    "date": {"date", "datetime", "string"},
    "datetime": {"datetime", "date", "string"},
    "number": {"number", "integer"},
    "boolean": {"boolean"},
    "object": {"object", "content"},
    "array": {"array", "recordId"},
}
"""The concrete types that may fill each abstract type directly. Other types are not judged."""
_KNOWN_TYPES = frozenset().union(*_FILLED_BY.values())

_Fields = dict[tuple[str, str, Path], Node]
"""By object type, content type (empty for all) and path."""


def check_abstracts(review: Review) -> None:
    fields: _Fields = {}
    for pack in (review.pack, *review.others):
        for owner in pack.each("objectTypes"):
            for field in owner.each("fields"):
                fields.setdefault(
                    (owner.text("id"), field.text("contentType"), field_path(field.text("path"))), field
                )
    for abstract in review.pack.each("abstractTypes"):
        review.unique(abstract.each("properties"))
    for legacy in review.pack.each("abstractBindings"):
        review.refer(legacy.at("abstractType"), legacy.text("abstractType"), "abstract type")
    bindings: dict[tuple[str, str], list[Node]] = {}
    for name, member in _members(review.pack):
        review.refer_to_route(member)
        bindings.setdefault((name, member.text("objectType")), []).extend(member.each("properties"))
        for binding in member.each("properties"):
            _check_binding(review, member, binding)
            _check_reverse(review, binding)
            if target := _bound_property(review, name, binding):
                _check_direct_type(review, binding, target, _bound_field(fields, member, binding))
    for each in bindings.values():
        review.unique(each, "abstractProperty")


def _members(pack: Node) -> Iterator[tuple[str, Node]]:
    for abstract in pack.each("abstractTypes"):
        for member in abstract.each("members"):
            yield abstract.text("id"), member
    for legacy in pack.each("abstractBindings"):
        yield legacy.text("abstractType"), legacy


def _check_binding(review: Review, member: Node, binding: Node) -> None:
    review.refer_to_content(binding, member.text("objectType"))
    if not binding.text("propertyPath") and not binding.text("mappingId"):
        review.error(binding.path, "META-BIND-PROP", "give a propertyPath, a mappingId, or both")
    review.path(binding.at("propertyPath"), binding.text("propertyPath"))
    _check_mapping(review, binding, binding.text("abstractProperty"), "map")


def _check_reverse(review: Review, binding: Node) -> None:
    reverse = binding.child("reverse")
    path = reverse.text("propertyPath")
    if binding.has("reverse") and not path and not reverse.text("mappingId"):
        review.error(
            reverse.path, "META-BIND-REVERSE", "give a propertyPath or a mappingId, or leave reverse out"
        )
    review.path(reverse.at("propertyPath"), path)
    if binding_path(path)[0] in FIXED_ROOTS:
        review.error(reverse.at("propertyPath"), "META-BIND-REVERSE", "no patch can change this path")
    if not path:
        _check_mapping(review, reverse, binding.text("abstractProperty"), "reverse")


def _check_mapping(review: Review, user: Node, name: str, part: str) -> None:
    """The mapping that `user` names must project records, and hold the property in its `map` or `reverse`."""
    if not (mapping_id := user.text("mappingId")):
        return
    at, mapping = user.at("mappingId"), review.mappings.get(mapping_id)
    if mapping is None:
        hint = review.hint(mapping_id, review.mappings)
        review.error(at, "META-REF-MAPPING", f"no pack declares the mapping {mapping_id[:100]!r}{hint}")
    elif mapping.text("purpose") != "abstract":
        review.error(at, "META-MAP-PURPOSE", "a binding needs a mapping whose purpose is 'abstract'")
    elif name and name not in mapping.child(part).value:
        code = "META-BIND-PROP" if part == "map" else "META-BIND-REVERSE"
        review.error(at, code, f"the mapping's {part} has no entry {name[:100]!r}")


def _bound_property(review: Review, abstract: str, binding: Node) -> Node | None:
    name, declared = binding.text("abstractProperty"), review.properties.get(abstract)
    if name and declared is not None and name not in declared:
        report = review.error if declared else review.warn
        message = f"{abstract[:100]!r} has no property {name[:100]!r}{review.hint(name, declared)}"
        report(binding.at("abstractProperty"), "META-BIND-PROP", message)
    return declared.get(name) if declared else None


def _bound_field(fields: _Fields, member: Node, binding: Node) -> Node:
    owner, path = member.text("objectType"), binding_path(binding.text("propertyPath"))
    content_type = binding.text("contentType") or member.text("contentType")
    return fields.get((owner, content_type, path)) or fields.get((owner, "", path)) or Node({})


def _check_direct_type(review: Review, binding: Node, target: Node, field: Node) -> None:
    if binding.has("mappingId"):
        return
    wanted = target.text("valueType")
    for key, given in (
        ("concreteValueType", binding.text("concreteValueType")),
        ("propertyPath", field.text("valueType")),
    ):
        if given in _KNOWN_TYPES and given not in _FILLED_BY.get(wanted, _KNOWN_TYPES):
            message = (
                f"a value of type {given} cannot fill a property of type {wanted}; convert it with a mapping"
            )
            review.error(binding.at(key), "META-BIND-TYPE", message)
    if target.array("enum"):
        allowed = set(as_set(target.array("enum")))
        if outside := [value for value in as_set(field.array("enum")) if value not in allowed]:
            message = f"the field allows {outside[0][:100]}, unlike the property; use a mapping"
            review.error(binding.at("propertyPath"), "META-BIND-TYPE", message)


def check_relationships(review: Review) -> None:
    content_types = {name for declared in review.content_types.values() for name in declared}
    for definition in review.pack.each("relationshipDefinitions"):
        for end in map(definition.child, ("from", "to")):
            review.refer(end.at("abstractType"), end.text("abstractType"), "abstract type")
        review.unique(definition.each("discoveryRules"))
        for rule in definition.each("discoveryRules"):
            if "\0" in rule.text("sourcePath"):
                review.path(rule.at("sourcePath"), rule.text("sourcePath"))
            if (name := rule.text("contentType")) and name not in content_types:
                message = (
                    f"no pack declares the content type {name[:100]!r}{review.hint(name, content_types)}"
                )
                review.warn(rule.at("contentType"), "META-REF-CONTENT", message)
            if is_record_rule(rule.value):
                _check_record_rule(review, rule)


def _check_record_rule(review: Review, rule: Node) -> None:
    if fault := fault_of(rule.value):
        review.warn(rule.path + fault.path, fault.code, fault.message)
        return
    owner, name = rule.text("objectType"), rule.text("contentType")
    review.refer(rule.at("objectType"), owner, "object type")
    if name and name not in review.content_types.get(owner, (name,)):
        message = f"{owner[:100]!r} has no content type {name[:100]!r}"
        review.warn(rule.at("contentType"), "META-REF-CONTENT", message)
