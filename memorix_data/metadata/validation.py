"""Judges one pack, offline, reporting every fault at once."""

from collections.abc import Iterable
from functools import cache
from typing import Any, get_args

import orjson
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from memorix_data.errors import Issue, pointer
from memorix_data.format.envelope import Validation
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import explain
from memorix_data.format.values import Json, JsonObject, type_name, unstorable
from memorix_data.metadata import shapes
from memorix_data.metadata.checks.abstracts import check_abstracts, check_relationships
from memorix_data.metadata.checks.kinds import check_kinds
from memorix_data.metadata.checks.object_types import check_object_types
from memorix_data.metadata.pipelines.checks import check_pipelines
from memorix_data.metadata.review import Review

MOST_ENTRIES = 50_000
"""Each can be at fault, and pydantic builds every error before it reports the first."""

_STORAGE = frozenset({"storage", "collection", "collectionName", "collections", "database", "databaseName"})
_EXECUTION = frozenset({
    "execution", "executionPolicy", "schedule", "schedules", "scheduleId", "schedulePolicy", "cron",
    "interval", "policy", "completionPolicy", "retry", "retries", "retryPolicy", "concurrency", "timeout",
    "timeoutMs",
})  # fmt: skip
_FORBIDDEN_KEYS: dict[type[BaseModel], list[tuple[frozenset[str], str, str]]] = {
    shapes.AbstractTypeDefinition: [
        (
            _STORAGE | {"recordId", "abstractRecordId"},
            "META-ABS-RECORD",
            "an abstract has no records of its own",
        ),
        (frozenset({"platformOwned"}), "META-PLATFORM-RESERVED", "only a platform interface has this key"),
    ],
    shapes.RelationshipDefinition: [
        (_STORAGE, "META-REL-STORAGE", "edges are always stored in the 'relationships' collection"),
    ],
    shapes.MappingDefinition: [
        (
            _EXECUTION,
            "META-MAP-EXEC",
            "when and how a mapping runs belongs on the pipeline step that uses it",
        ),
    ],
}
_OWN_CODES: dict[tuple[type[BaseModel], str | int], str] = {
    (shapes.Descriptor, "deletion"): "META-DELETION",
    (shapes.DeletionDeclaration, "mode"): "META-DELETION",
    (shapes.DeletionDeclaration, "keepBody"): "META-DELETION",
    (shapes.MappingDefinition, "purpose"): "META-MAP-PURPOSE",
    (shapes.RelationshipDefinition, "discoveryRules"): "META-REL-RULES",
    (shapes.RelationshipEnd, "path"): "META-REL-PATH",
}


def validate_pack(pack: Json, others: Iterable[JsonObject] = ()) -> Validation:
    """The errors and warnings of any JSON value, read as a pack. A pack that passes can be merged.

    `others` are the org's installed packs, which its references may name; an earlier revision of this pack
    among them is ignored. Raises only LIMIT_EXCEEDED, past the pack's size or nesting limit.
    """
    if not isinstance(pack, dict):
        return Validation([Issue("", "META-TYPE", f"a pack is an object, not {type_name(pack)}")])
    if faults := unstorable(pack, "META-TYPE"):
        return Validation(faults)
    Limit.PACK.check(len(orjson.dumps(pack)))
    if _entries(shapes.Pack, pack) > MOST_ENTRIES:
        message = f"a pack's declarations hold at most {MOST_ENTRIES:,} keys and array entries"
        return Validation([Issue("", "META-LIMIT", message)])
    review = Review(pack, others)
    for check in (_check_shape, check_object_types, check_abstracts, check_relationships, check_kinds):
        check(review)
    check_pipelines(review)
    return Validation(list(review.issues.values()), list(review.warnings.values()))


def _entries(shape: type[BaseModel] | None, value: Json) -> int:
    """How many keys and array entries the shape would look at. Schemas, maps and enums have none."""
    if isinstance(value, list):
        return len(value) + sum(_entries(shape, each) for each in value if shape and isinstance(each, dict))
    if shape is None or not isinstance(value, dict):
        return 0
    inner = _keys_of(shape)
    return len(value) + sum(_entries(inner.get(key), each) for key, each in value.items() if key != "enum")


def _check_shape(review: Review) -> None:
    try:
        shapes.Pack.model_validate(review.pack.value, extra="forbid")
    except ValidationError as error:
        for fault in error.errors(include_url=False):
            shape = _shape_holding(fault["loc"])
            if fault["type"] == "extra_forbidden":
                _report_unknown_key(review, shape, fault)
            else:
                review.error(pointer(*fault["loc"]), _code(shape, fault), explain(fault))


def _code(shape: type[BaseModel], fault: ErrorDetails) -> str:
    kind, key = fault["type"], fault["loc"][-1]
    if kind.startswith("META-"):
        return kind
    if own := _OWN_CODES.get((shape, key)):
        return own
    if kind in ("missing", "string_too_short") or (kind, key) == ("too_short", "contentTypes"):
        return "META-REQUIRED"
    if (key, fault["input"]) == ("profile", None):
        return "META-REQUIRED"
    return "META-LIMIT" if kind == "too_long" else "META-TYPE"


def _report_unknown_key(review: Review, shape: type[BaseModel], fault: ErrorDetails) -> None:
    if issubclass(shape, shapes.StoredDefinition | shapes.Extensions):
        return
    at, key = pointer(*fault["loc"]), str(fault["loc"][-1])
    for keys, code, message in _FORBIDDEN_KEYS.get(shape, ()):
        if key in keys:
            review.error(at, code, message)
            return
    message = f"unknown key{review.hint(key, _keys_of(shape))}"
    if shape is shapes.DeletionDeclaration:
        review.error(at, "META-DELETION", message)
    elif shape is shapes.Descriptor:
        review.error(at, "META-UNKNOWN-KEY", message)
    else:
        review.warn(at, "META-UNKNOWN-KEY", message)


def _shape_holding(place: tuple[str | int, ...]) -> type[BaseModel]:
    """The innermost shape around a place."""
    shape: type[BaseModel] = shapes.Pack
    for segment in place[:-1]:
        if isinstance(segment, str):
            shape = _keys_of(shape).get(segment) or shape
    return shape


@cache
def _keys_of(shape: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    """A shape's keys, each with the shape of the objects under it."""
    return {field.alias or name: _shape_in(field.annotation) for name, field in shape.model_fields.items()}


def _shape_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_shape_in, get_args(annotation))), None)
