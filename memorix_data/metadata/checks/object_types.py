"""Rules for object types, their content types, fields and functions."""

from collections import Counter

from memorix_data.format.profiles import DeletionPolicy, data_path, parse_deletion
from memorix_data.format.values import Json
from memorix_data.metadata.catalog import Field
from memorix_data.metadata.claims import canonical, excerpt
from memorix_data.metadata.expiry import expiry_fault
from memorix_data.metadata.fields import MOST_INDEXES, field_path, indexable
from memorix_data.metadata.functions import faults_of
from memorix_data.metadata.platform import INTERFACE_OF, INTERFACES
from memorix_data.metadata.review import Node, Review
from memorix_data.metadata.schemas import Allowance, schema_faults
from memorix_data.metadata.shapes import MOST_FIELDS
from memorix_data.metadata.value_types import type_test

MOST_ROUTES = 1000
_SCHEMA_KEYWORDS = frozenset(
    {"properties", "$defs", "definitions", "additionalProperties", "patternProperties"}
)
_SOLE_VARIANT = ("", "default")


def check_object_types(review: Review) -> None:
    owners = review.pack.each("objectTypes")
    if sum(len(owner.array("contentTypes")) for owner in owners) > MOST_ROUTES:
        review.error("/objectTypes", "META-LIMIT", f"a pack declares at most {MOST_ROUTES:,} content types")
        return
    allowance = Allowance()
    for owner in owners:
        content_types = owner.each("contentTypes")
        review.unique(content_types)
        for extra in [each for each in content_types if each.value.get("leading") is True][1:]:
            review.error(extra.at("leading"), "META-LEADING", "only one content type can be leading")
        for content_type in content_types:
            _check_content_type(review, content_type)
            _check_writer(review, content_type)
            _check_schemas(review, content_type, allowance)
        for at, name in owner.texts("abstractTypes"):
            review.refer(at, name, "abstract type")
        _check_interfaces(review, owner)
        _check_fields(review, owner)
        _check_functions(review, owner)
    _check_descriptors_agree(review)


def _check_content_type(review: Review, content_type: Node) -> None:
    if content_type.value.get("required") is True and not content_type.text("requiredReason").strip():
        review.error(
            content_type.at("requiredReason"), "META-REQUIRED", "say why the content type is required"
        )
    if content_type.has("owner") and not content_type.text("owner").strip():
        review.error(content_type.at("owner"), "META-TYPE", "expected a name; leave the key out for no owner")
    deletion = content_type.child("profile").child("deletion")
    if "keepBody" in deletion.value and deletion.text("mode") in ("logical", "untracked"):
        review.error(deletion.at("keepBody"), "META-DELETION", "keepBody goes only with the mode 'tracked'")
    if content_type.has("expires") and (fault := expiry_fault(content_type.value["expires"])):
        review.warn(content_type.at("expires"), "META-NOT-RUN", f"nothing will expire: {fault}")
    discriminator = content_type.child("discriminator")
    if (path := discriminator.text("path")) and ("\0" in path or not all(data_path(path))):
        review.error(discriminator.at("path"), "META-PATH", "expected a path inside data, like data.template")
    review.unique(content_type.each("fieldMappings"))
    review.unique(content_type.child("presentation").each("values"), "value")


def _check_writer(review: Review, content_type: Node) -> None:
    writer = content_type.value.get("writer")
    if writer is None:
        return
    if not writer or not isinstance(writer, dict):
        if not _is_caller(writer):
            message = "expected a caller, or a non-empty map from variant to caller"
            review.error(content_type.at("writer"), "META-TYPE", message)
        return
    for variant, caller in writer.items():
        if not _is_caller(caller):
            review.error(content_type.at("writer", variant), "META-TYPE", "expected a caller")
    _check_variants(review, content_type, "writer")


def _is_caller(value: Json) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _check_variants(review: Review, content_type: Node, key: str) -> None:
    if content_type.has("discriminator"):
        return
    variants = content_type.child(key).value
    for variant in variants:
        if variant not in _SOLE_VARIANT or (variant and "" in variants):
            message = (
                f'with no discriminator, {key} has the one key "": write {{"": …}}, or add a discriminator'
            )
            review.error(content_type.at(key, variant), "META-TYPE", message)


def _check_schemas(review: Review, content_type: Node, allowance: Allowance) -> None:
    schemas = content_type.child("schema").value
    if schemas and (
        schemas.keys() <= _SCHEMA_KEYWORDS
        or not all(isinstance(each, dict | bool) for each in schemas.values())
    ):
        key = "<variant>" if content_type.has("discriminator") else ""
        message = f'expected a map from variant to JSON Schema: wrap the schema as {{"{key}": {{…}}}}'
        review.error(content_type.at("schema"), "META-TYPE", message)
        return
    _check_variants(review, content_type, "schema")
    for variant, schema in schemas.items():
        for fault in schema_faults(schema, allowance):
            review.error(content_type.at("schema", variant) + fault.path, fault.code, fault.message)


def _check_interfaces(review: Review, owner: Node) -> None:
    interface = INTERFACE_OF.get(owner.text("dataCategory"))
    named = {name for _, name in owner.texts("implements")}
    if interface and owner.has("implements") and named & INTERFACES.keys() != {interface}:
        message = f"this data category implements {interface!r}, and no other platform interface"
        review.error(owner.at("implements"), "META-INTERFACE-CATEGORY", message)
    bindings = owner.each("interfaceBindings")
    review.unique((each for each in bindings if each.text("interfaceId") == interface), "property")
    for binding in bindings:
        name, key = binding.text("interfaceId"), binding.text("property")
        if name not in INTERFACES:
            message = "only a platform interface is bound here; bind an abstract in its members"
            review.warn(binding.at("interfaceId"), "META-REF-ABSTRACT", message)
        elif interface and name != interface:
            review.error(binding.at("interfaceId"), "META-INTERFACE-CATEGORY", f"expected {interface!r}")
        elif key and key not in INTERFACES[name]:
            message = f"{name} has the properties {', '.join(INTERFACES[name])}"
            review.error(binding.at("property"), "META-BIND-PROP", message)
        review.refer_to_content(binding, owner.text("id"))
        review.path(binding.at("propertyPath"), binding.text("propertyPath"))


def _check_fields(review: Review, owner: Node) -> None:
    content_types = dict.fromkeys(each.text("id") for each in owner.each("contentTypes"))
    placed: dict[tuple[str, tuple[str, ...]], Node] = {}
    for field in owner.each("fields")[:MOST_FIELDS]:
        place, path = field.text("contentType"), field_path(field.text("path"))
        review.path(field.at("path"), field.text("path"))
        if place and place not in content_types:
            message = f"no content type {place[:100]!r} is declared here{review.hint(place, content_types)}"
            review.error(field.at("contentType"), "META-REF-CONTENT", message)
        if field.text("valueType") in ("recordId", "recordId[]") and not field.has("refersTo"):
            review.error(field.at("refersTo"), "META-REQUIRED", "name the object type that the id refers to")
        target = field.child("refersTo")
        review.refer(target.at("objectType"), target.text("objectType"), "object type")
        _check_constraints(review, field)
        first = placed.setdefault((place, path), field)
        if canonical(first.value) != canonical(field.value):
            review.error(
                field.at("path"), "META-DUPLICATE", f"this field is declared otherwise at {first.path}"
            )
    for name in content_types:
        fields = {
            path: Field(path, each.text("valueType"))
            for (place, path), each in placed.items()
            if place in ("", name)
        }
        if (count := len(indexable(fields.values()))) > MOST_INDEXES:
            message = f"only the first {MOST_INDEXES} of the {count} fields of {name[:100]!r} get an index"
            review.warn(owner.at("fields"), "META-LIMIT", message)


def _check_constraints(review: Review, field: Node) -> None:
    for key in ("unique", "strict"):
        if field.has(key) and not isinstance(field.value[key], bool):
            review.warn(field.at(key), "META-NOT-RUN", "this refuses nothing: expected true or false")
    if field.value.get("strict") is True and type_test(field.text("valueType")) is None:
        message = "this refuses nothing: every value is of this valueType"
        review.warn(field.at("strict"), "META-NOT-RUN", message)
    if field.value.get("unique") is True and not indexable([Field(field_path(field.text("path")), "")]):
        message = "this path can have no index, so every write of it reads all records of the content type"
        review.warn(field.at("unique"), "META-LIMIT", message)


def _check_functions(review: Review, owner: Node) -> None:
    if not owner.has("functions"):
        return
    review.unique(owner.each("functions"))
    for fault in faults_of(owner, owner.each("functions"), review.content_types):
        review.warn(fault.path, fault.code, fault.message)
    templates = Counter(function.text("template") for function in owner.each("functions"))
    for story in (each for each in owner.each("contentTypes") if each.text("id") == "story"):
        for shown in story.child("presentation").each("values"):
            if (value := shown.text("value")) and templates[value] != 1:
                message = (
                    f"exactly one function must have the template {value[:100]!r}, and {templates[value]} do"
                )
                review.error(shown.at("value"), "META-FUNCTION", message)


def _check_descriptors_agree(review: Review) -> None:
    """One content type id has one descriptor within a pack. Across packs, a difference is only a warning."""
    first: dict[str, tuple[str, Node]] = {}
    for owner in review.pack.each("objectTypes"):
        for content_type in owner.each("contentTypes"):
            profile = content_type.child("profile")
            name, expected = first.setdefault(content_type.text("id"), (owner.text("id"), profile))
            for key, wanted in _differences(profile, expected):
                message = f"{name[:100]!r} gives this content type {wanted}; one id has one descriptor"
                review.error(profile.at(key), "META-CT-PROFILE", message)
                if key == "deletion":
                    review.error(profile.at(key), "META-DELETION", message)
    for other in review.others:
        for owner in other.each("objectTypes"):
            for content_type in owner.each("contentTypes"):
                name, profile = first.get(content_type.text("id"), (owner.text("id"), Node({})))
                for key, wanted in _differences(profile, content_type.child("profile")):
                    if name != owner.text("id"):
                        where = f"agent {other.text('agentId')!r} gives it {wanted} on {owner.text('id')!r}"
                        review.warn(
                            profile.at(key), "META-CT-PROFILE", f"{where}; each object type follows its own"
                        )


def _differences(profile: Node, expected: Node) -> list[tuple[str, str]]:
    ours, theirs = _rules(profile), _rules(expected)
    return [
        (key, f"{key} {excerpt(theirs[key])}") for key in ours if key in theirs and ours[key] != theirs[key]
    ]


def _rules(profile: Node) -> dict[str, Json]:
    """The well-formed rules of a descriptor, with the default deletion policy filled in."""
    rules: dict[str, Json] = {}
    if isinstance(buckets := profile.value.get("allowSnapshotBuckets"), bool):
        rules["allowSnapshotBuckets"] = buckets
    policy = parse_deletion(profile.value["deletion"]) if "deletion" in profile.value else DeletionPolicy()
    if policy and profile.value:
        rules["deletion"] = policy.to_json()
    return rules
