"""Rules for mappings, views, analytics and extensions, and unique ids for every kind."""

from pydantic import TypeAdapter, ValidationError

from memorix_data.errors import Issue, MemorixError, pointer
from memorix_data.format.paths import parse_path
from memorix_data.format.shapes import explain
from memorix_data.mapping import validate_mapping
from memorix_data.metadata.analytics.parsing import parse_rollup
from memorix_data.metadata.editions import former_ids
from memorix_data.metadata.fields import FIXED_ROOTS, binding_path
from memorix_data.metadata.migrations import UNDECLARED, fault_of
from memorix_data.metadata.review import Node, Review
from memorix_data.metadata.search import check_search
from memorix_data.metadata.shapes import KINDS, StoredDefinition

RESERVED_BUCKETS = ("", "none", "unknown")
_NEEDED_BY_PURPOSE = {"source": "sourceId", "abstract": "abstractType"}
_CUSTOM_KIND = TypeAdapter(list[StoredDefinition])


def check_kinds(review: Review) -> None:
    for kind in KINDS:
        review.unique(review.pack.each(kind))
    for mapping in review.pack.each("mappings"):
        _check_mapping(review, mapping)
    for view in review.pack.each("views"):
        _check_view(review, view)
    for rollup in review.pack.each("analytics"):
        _check_buckets(review, rollup)
        _check_runnable(review, rollup)
    for kind in ("writes", "services"):
        for entry in review.pack.each(kind):
            review.warn(
                entry.path, "META-NOT-RUN", f"this is kept and served, but the service runs no {kind}"
            )
    extensions = review.pack.child("extensions")
    for kind in extensions.value:
        review.unique(extensions.each(kind))
        if kind != "embeddings" and extensions.has(kind):
            _check_custom_kind(review, extensions, kind)
    _check_embeddings(review, extensions.each("embeddings"))
    check_search(review)
    for migration in extensions.each("migrations"):
        _check_migration(review, migration)


def _check_mapping(review: Review, mapping: Node) -> None:
    purpose = mapping.text("purpose")
    if (needed := _NEEDED_BY_PURPOSE.get(purpose)) and not mapping.has(needed):
        review.error(
            mapping.at(needed), "META-REQUIRED", f"a mapping whose purpose is {purpose!r} needs this key"
        )
    review.refer_to_route(mapping)
    _check_formerly(review, mapping)
    review.refer(mapping.at("sourceId"), mapping.text("sourceId"), "source")
    review.refer(mapping.at("abstractType"), mapping.text("abstractType"), "abstract type")
    if purpose == "abstract":
        for name in mapping.child("map").value:
            _refer_to_property(review, mapping.at("map", name), mapping.text("abstractType"), name)
    elif purpose in ("source", "completion"):
        for name in mapping.child("map").value:
            if (purpose, name) != ("source", "recordId"):
                _check_target(review, mapping.at("map", name), name)
    reverse = mapping.child("reverse")
    for entry in map(reverse.child, reverse.value):
        _check_target(review, entry.at("targetPath"), entry.text("targetPath"))
    if isinstance(mapping.value.get("map"), dict):
        declared = {key: value for key, value in mapping.value.items() if value is not None}
        warnings: list[Issue] = []
        for fault in validate_mapping(declared, mapping.path, warnings=warnings):
            review.error(fault.path, fault.code, fault.message)
        for warning in warnings:
            review.warn(warning.path, warning.code, warning.message)


def _check_formerly(review: Review, mapping: Node) -> None:
    listed = former_ids(mapping.value)
    if mapping.value.get("formerly") not in (None, []) and not (
        listed and mapping.text("purpose") == "source"
    ):
        message = "this adopts nothing: expected an array of a source mapping's earlier ids"
        review.warn(mapping.at("formerly"), "META-NOT-RUN", message)
    for index, name in enumerate(listed):
        other = review.mappings.get(name)
        if other and all(other.text(key) == mapping.text(key) for key in ("objectType", "contentType")):
            message = f"this adopts nothing while {name[:100]!r} is still declared"
            review.warn(mapping.at("formerly", index), "META-NOT-RUN", message)


def _check_target(review: Review, at: str, text: str) -> None:
    """A path that a mapping writes. Unlike one that is read, it is always spelled from the record's root."""
    if not text:
        return
    path = parse_path(text)
    if path != binding_path(text):
        review.warn(at, "META-PATH", f"a record has no such root; did you mean 'data.{text[:100]}'?")
    elif path[0] in FIXED_ROOTS:
        review.warn(at, "META-PATH", f"the service sets {path[0]}, and a mapping cannot")
    elif path != ("_metadata",):
        review.path(at, text)


def _check_view(review: Review, view: Node) -> None:
    review.refer(view.at("abstractType"), view.text("abstractType"), "abstract type")
    for at, name in view.texts("properties"):
        _refer_to_property(review, at, view.text("abstractType"), name)


def _refer_to_property(review: Review, at: str, abstract: str, name: str) -> None:
    declared = review.properties.get(abstract)
    if declared is not None and name not in declared and name not in ("recordId", "@datasource"):
        message = f"{abstract[:100]!r} has no property {name[:100]!r}{review.hint(name, declared)}"
        review.warn(at, "META-REF-PROPERTY", message)


def _check_runnable(review: Review, rollup: Node) -> None:
    try:
        parse_rollup(rollup.value)
    except MemorixError as error:
        for fault in error.issues:
            review.warn(rollup.path + fault.path, "META-NOT-RUN", f"this rollup cannot run: {fault.message}")
        return
    for holder in (rollup, *(each.child("countOf") for each in rollup.each("leaders"))):
        found = holder.text("abstractType")
        if found.partition("/")[0] not in review.content_types:
            review.refer(holder.at("abstractType"), found, "abstract type")
    target = rollup.child("target")
    review.refer(target.at("objectType"), target.text("objectType"), "object type")


def _check_buckets(review: Review, rollup: Node) -> None:
    for group in (*rollup.each("groups"), *rollup.each("splits")):
        properties = review.properties.get(group.text("abstractType") or rollup.text("abstractType"), {})
        for holder in (group, group.child("split")):
            allowed = properties.get(holder.text("property"), Node({})).array("enum")
            names = {each for each in allowed if isinstance(each, str)}
            for index, bucket in enumerate(holder.array("buckets")):
                if bucket in RESERVED_BUCKETS:
                    message = f"the bucket {bucket!r} is reserved; only a split's `missing` may use it"
                    review.error(holder.at("buckets", index), "META-ANALYTICS", message)
                elif names and isinstance(bucket, str) and bucket not in names:
                    message = f"{bucket[:100]!r} is not in the enum of the property"
                    review.error(holder.at("buckets", index), "META-ANALYTICS", message)


def _check_custom_kind(review: Review, extensions: Node, kind: str) -> None:
    try:
        _CUSTOM_KIND.validate_python(extensions.value[kind], strict=True)
    except ValidationError as error:
        for fault in error.errors(include_url=False, include_input=False):
            code = {"missing": "META-REQUIRED", "META-ID": "META-ID"}.get(fault["type"], "META-TYPE")
            review.error(extensions.at(kind) + pointer(*fault["loc"]), code, explain(fault))


def _check_migration(review: Review, migration: Node) -> None:
    if fault := fault_of(migration.value):
        review.warn(migration.path + fault.path, fault.code, fault.message)
    elif migration.text("contentType") not in review.content_types.get(migration.text("objectType"), ()):
        review.warn(migration.path, "META-NOT-RUN", f"this migration cannot run: {UNDECLARED}")


def _check_embeddings(review: Review, embeddings: list[Node]) -> None:
    """A row holds one vector per model, so two embeddings of one route need different models."""
    seen: dict[tuple[str, ...], str] = {}
    for embedding in embeddings:
        review.refer_to_route(embedding)
        for at, path in embedding.texts("paths"):
            review.path(at, path)
        key = tuple(map(embedding.text, ("objectType", "contentType", "model")))
        if all(key) and seen.setdefault(key, embedding.path) != embedding.path:
            message = f"{seen[key]} already embeds this content type with this model"
            review.error(embedding.at("model"), "META-DUPLICATE", message)
