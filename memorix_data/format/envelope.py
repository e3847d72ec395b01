"""The shape of a `memorix-record/2`, and its offline validator."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Any, Literal, NotRequired

import orjson
from pydantic import ConfigDict, Field, InstanceOf, TypeAdapter, ValidationError, WithJsonSchema, with_config
from typing_extensions import TypedDict

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.address import LONGEST_TYPE_ID, checked_key
from memorix_data.format.limits import Limit
from memorix_data.format.paths import field_at, path_text
from memorix_data.format.profiles import Discriminator, Profile, builtin_profile
from memorix_data.format.shapes import Text, Timestamp, explain, suggestion
from memorix_data.format.values import MISSING, Json, JsonObject, storable_text, unstorable

RECORD_FORMAT = "memorix-record/2"
SNAPSHOT_BUCKETS = frozenset({"analytics", "enrichment", "insights"})
UNSTORABLE = "V2-STORABLE"

_MOST_ISSUES = 100
_WRITE_OPTIONS = ("expectedRevision", "reason", "stepId", "takeOver", "variant")
_ASSOCIATED = re.compile(r"associated[A-Z][A-Za-z0-9]*")
_closed = with_config(ConfigDict(strict=True, extra="forbid"))
_open = with_config(ConfigDict(strict=True, extra="allow"))

OpenObject = Annotated[
    InstanceOf[dict[str, Any]], WithJsonSchema({"type": "object", "additionalProperties": True})
]
"""An object with any content, which validation neither walks nor copies."""
TypeId = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]*$", max_length=LONGEST_TYPE_ID)]


@_closed
class Identifier(TypedDict):
    kind: Text
    value: Text
    issuer: NotRequired[Text]
    normalizedValue: NotRequired[Text]


@_closed
class Identifiers(TypedDict):
    primary: Identifier
    alternates: NotRequired[list[Identifier]]


@_closed
class Concept(TypedDict):
    """What people call the subject, and what other systems know it by."""

    title: Text
    identifiers: Identifiers


@_closed
class SubjectReference(TypedDict):
    """The subject, of another object type, that a row is about."""

    objectType: TypeId
    recordId: Text


@_closed
class Markdown(TypedDict):
    content: str
    source: Literal["ai", "json", "content"]
    metadata: NotRequired[OpenObject]


@_open
class Audit(TypedDict, total=False):
    provider: Text
    model: Text
    reasoningEffort: Text


@_closed
class Association(TypedDict):
    """An element of an `associated<Name>` root: a reference, never a copy of the related record."""

    relationshipDefinitionId: Text
    recordId: Text
    relationshipId: NotRequired[Text]


@_closed
class LifecycleEvent(TypedDict):
    process: Text
    processedAt: Timestamp


@_closed
class UpstreamSource(TypedDict):
    system: Text
    name: Text


@_closed
class Datasource(TypedDict):
    service: Text
    ingress: Text
    basis: Text
    recordedAt: Timestamp
    origin: NotRequired[Text]
    channel: NotRequired[Text]
    originRecordId: NotRequired[Text]
    originAt: NotRequired[Timestamp]
    sources: NotRequired[list[UpstreamSource]]


@_closed
class Deletion(TypedDict):
    deletedAt: Timestamp
    by: Text
    via: Literal["content", "patch"]
    patchId: NotRequired[str]
    reason: NotRequired[str]


@_closed
class System(TypedDict):
    state: Literal["active", "archived", "superseded", "deleted"]
    createdAt: Timestamp
    modifiedAt: Timestamp
    observedAt: NotRequired[Timestamp]
    writtenAt: NotRequired[Timestamp]
    lifecycle: NotRequired[list[LifecycleEvent]]
    provenance: NotRequired[OpenObject]
    _datasource: NotRequired[Datasource]
    deletion: NotRequired[Deletion]


@_open
class Envelope(TypedDict):
    """A record. Its other roots are `associated<Name>` lists of references."""

    format: Literal["memorix-record/2"]
    recordId: Text
    revision: Annotated[int, Field(ge=1)]
    objectType: TypeId
    contentType: TypeId
    dataCategory: Literal["entity", "event", "knowledge"]
    concept: Concept
    data: OpenObject
    subject: NotRequired[SubjectReference]
    context: NotRequired[OpenObject]
    _metadata: NotRequired[OpenObject]
    _markdown: NotRequired[Markdown]
    _audit: NotRequired[Audit]
    _history: NotRequired[list[OpenObject]]
    analytics: NotRequired[OpenObject]
    enrichment: NotRequired[OpenObject]
    insights: NotRequired[OpenObject]
    _system: System


ROOTS = frozenset(Envelope.__annotations__)
_OPTIONAL_OBJECTS = SNAPSHOT_BUCKETS | {"context", "_metadata", "_audit"}
_USUAL_ROOTS = ROOTS - _OPTIONAL_OBJECTS | {"_id"}
_ADDED: JsonObject = {
    **dict.fromkeys(("format", "revision", "dataCategory")),
    "_system": {
        **dict.fromkeys(("state", "observedAt", "createdAt", "modifiedAt", "writtenAt")),
        "provenance": {"caller": None},
        "_datasource": dict.fromkeys(("service", "ingress", "basis", "recordedAt")),
    },
}
_ENVELOPE = TypeAdapter(Envelope)
_ASSOCIATIONS = TypeAdapter(list[Association], config=ConfigDict(strict=True))
_FAULT_CODES = {
    "missing": "V2-REQUIRED",
    "extra_forbidden": "V2-UNKNOWN-KEY",
    "string_too_short": "V2-REQUIRED",
}


@dataclass(frozen=True, slots=True)
class Validation:
    issues: list[Issue] = field(default_factory=list)
    warnings: list[Issue] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.issues


def is_root(name: str) -> bool:
    return name in ROOTS or is_association(name)


def is_association(root: str) -> bool:
    return _ASSOCIATED.fullmatch(root) is not None


def checked_size(record: JsonObject) -> int:
    """The bytes of a storable record as JSON. What the service adds does not count against the limit."""
    size = len(storable_text(record, Code.RECORD_INVALID, UNSTORABLE))
    if size > Limit.RECORD.most:
        Limit.RECORD.check(len(orjson.dumps(_without(record, _ADDED))))
    return size


def _without(value: Json, unwanted: JsonObject) -> Json:
    """`value` without the paths that end in None in `unwanted`, or the objects that this empties."""
    if not isinstance(value, dict):
        return value
    kept = {key: each for key, each in value.items() if key not in unwanted}
    for key, below in unwanted.items():
        if below and key in value and (rest := _without(value[key], below)):
            kept[key] = rest
    return kept


def validate_record(record: Json, profile: Profile | None = None) -> Validation:
    """The envelope's faults, up to 100, under `profile` or the built-in one. `data` is not walked."""
    if not isinstance(record, dict):
        return Validation([Issue("", "V2-TYPE", "expected an object")])
    profile = profile or _builtin_profile_of(record)
    issues = _shape_issues(_ENVELOPE, record)
    warnings: list[Issue] = []
    if not record.keys() <= _USUAL_ROOTS:
        issues += islice(_optional_root_issues(record, profile), _MOST_ISSUES)
    if field_at(record, ("concept", "identifiers", "alternates")) == []:
        issues.append(_empty("concept", "identifiers", "alternates"))
    if isinstance(system := record.get("_system"), dict):
        issues += _system_issues(system)
    if profile.discriminator and (issue := _discriminator_issue(record, profile.discriminator)):
        (warnings if issue.code == "V2-DISCRIMINATOR-DEFAULT" else issues).append(issue)
    return Validation(issues[:_MOST_ISSUES], warnings)


def validate_storable_record(record: Json, profile: Profile | None = None) -> Validation:
    """`validate_record`, and whether MongoDB can hold the record exactly under its id and variant."""
    validation = validate_record(record, profile)
    if not isinstance(record, dict):
        return validation
    discriminator = (profile or _builtin_profile_of(record)).discriminator
    keys: dict[tuple[str, ...], Limit] = {("recordId",): Limit.RECORD_ID}
    if discriminator:
        keys[discriminator.path] = Limit.VARIANT
    try:
        found = unstorable({root: value for root, value in record.items() if root != "_id"}, UNSTORABLE)
    except MemorixError as error:
        found = list(error.issues)
    for path, limit in keys.items():
        try:
            if isinstance(key := field_at(record, path), str):
                checked_key(key, limit, pointer(*path))
        except MemorixError as error:
            found += error.issues
    reported = {issue.path for issue in validation.issues}
    messages = {issue.path: issue.message for issue in found if issue.path not in reported}
    issues = [Issue(path, UNSTORABLE, message) for path, message in messages.items()]
    return Validation(validation.issues + issues, validation.warnings)


def _builtin_profile_of(record: JsonObject) -> Profile:
    content_type = record.get("contentType")
    return builtin_profile(content_type if isinstance(content_type, str) else "")


def _shape_issues(shape: TypeAdapter[Any], value: Json) -> list[Issue]:
    try:
        shape.validator.validate_python(value)
    except ValidationError as error:
        return [
            Issue(pointer(*fault["loc"]), _FAULT_CODES.get(fault["type"], "V2-TYPE"), explain(fault))
            for fault in error.errors(include_url=False, include_input=False)[:_MOST_ISSUES]
        ]
    return []


def _empty(*place: str) -> Issue:
    return Issue(pointer(*place), "V2-EMPTY", "leave this out when it is empty")


def _optional_root_issues(record: JsonObject, profile: Profile) -> Iterator[Issue]:
    for root, value in record.items():
        if root in _USUAL_ROOTS:
            continue
        if root in _OPTIONAL_OBJECTS:
            if value == {}:
                yield _empty(root)
            if root in SNAPSHOT_BUCKETS and not profile.allow_snapshot_buckets:
                message = f"content type {profile.content_type!r} does not set allowSnapshotBuckets"
                yield Issue(pointer(root), "V2-BUCKET", message)
            if root == "_metadata" and isinstance(value, dict):
                yield from _metadata_issues(value, record.get("data"))
        elif is_association(root):
            if value == []:
                yield _empty(root)
            for issue in _shape_issues(_ASSOCIATIONS, value):
                yield Issue(pointer(root) + issue.path, "V2-ASSOCIATED", issue.message)
        else:
            yield from unknown_roots([root], profile)


def unknown_roots(roots: Iterable[str], profile: Profile) -> Iterator[Issue]:
    """A fault for each that a record cannot have. It may be a misspelt option of the write that sent it."""
    for root in roots:
        if not (is_root(root) or root in profile.extra_roots):
            if root in _WRITE_OPTIONS:
                hint = "; this is an option of a request, and no part of a record"
            else:
                hint = suggestion(root, (*ROOTS, *_WRITE_OPTIONS)) or "; content goes in data"
            yield Issue(pointer(root), "V2-UNKNOWN-ROOT", "unknown root" + hint)


def _metadata_issues(metadata: JsonObject, data: Json) -> Iterator[Issue]:
    for key, value in metadata.items():
        if key == "private":
            if not isinstance(value, dict) or not all(isinstance(own, dict) for own in value.values()):
                message = "private is reserved for the service, which keeps an object per caller there"
                yield Issue("/_metadata/private", "V2-METADATA", message)
        elif isinstance(data, dict) and key in data:
            yield Issue(pointer("_metadata", key), "V2-METADATA", "this key is also in data")


def _system_issues(system: JsonObject) -> Iterator[Issue]:
    if system.get("lifecycle") == []:
        yield _empty("_system", "lifecycle")
    if system.get("provenance") == {}:
        yield _empty("_system", "provenance")
    if ("deletion" in system) != (system.get("state") == "deleted"):
        message = "deletion is present when state is 'deleted', and only then"
        yield Issue("/_system/deletion", "V2-DELETION", message)


def _discriminator_issue(record: JsonObject, discriminator: Discriminator) -> Issue | None:
    value = field_at(record, discriminator.path)
    code = "V2-DISCRIMINATOR"
    if value is MISSING and discriminator.default is not None:
        code, message = "V2-DISCRIMINATOR-DEFAULT", f"is absent, so it is taken as {discriminator.default!r}"
    elif value is MISSING:
        message = "is required" if discriminator.required else ""
    elif not isinstance(value, str) or not value:
        message = "must be a non-empty string"
    elif discriminator.allowed is not None and value not in discriminator.allowed:
        message = f"must be one of {', '.join(map(repr, discriminator.allowed))}"
    else:
        return None
    name = path_text(discriminator.path)
    return (
        Issue(pointer(*discriminator.path), code, f"the discriminator {name} {message}") if message else None
    )
