"""From a request to a command: the route is checked and the address found, before any row is read."""

from collections.abc import Iterable
from itertools import islice

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.address import Address, checked_key
from memorix_data.format.envelope import UNSTORABLE, unknown_roots
from memorix_data.format.limits import Limit
from memorix_data.format.paths import Path, field_at
from memorix_data.format.shapes import parse
from memorix_data.format.times import parse_instant, timestamp
from memorix_data.format.values import Json, JsonObject, check_storable
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.rules.checks import Author, check_envelope, descriptor_of
from memorix_data.rules.commands import Command
from memorix_data.rules.deleting import Delete
from memorix_data.rules.drafts import FORMAT, draft_of, enveloped, invalid
from memorix_data.rules.patching import Patch, writable_path
from memorix_data.rules.requests import Addressed, DeleteRequest, Options, PatchRequest, RestoreRequest
from memorix_data.rules.writing import Restore, Write, observation_in, variant_of
from memorix_data.scope import Grant, Scope

NO_OPTIONS = Options.model_validate({})
_OPTION_KEYS = frozenset(field.alias for field in Options.model_fields.values())
# A query adds `score` and `properties` to the records that it returns.
_NOT_RECORD_KEYS = _OPTION_KEYS | {"variant", "score", "properties"}


def address_in(content_type: ContentType, record_id: str, variant: str | None = None) -> Address:
    return Address(
        content_type.object_type,
        content_type.id,
        checked_key(record_id, Limit.RECORD_ID, "/recordId"),
        content_type.default_variant if variant is None else checked_key(variant, Limit.VARIANT, "/variant"),
    )


def locate(visible: Visible, request: Addressed) -> tuple[ContentType, Address]:
    content_type = visible.route(request.object_type, request.content_type)
    return content_type, address_in(content_type, request.record_id, request.variant)


def writable_route(visible: Visible, object_type: str, content_type: str | None) -> ContentType:
    route = visible.route(object_type, content_type)
    descriptor_of(route)
    return route


def adopted_id(identifier: Json) -> str | None:
    """The record id that a whole identifier gives."""
    if not isinstance(identifier, dict):
        return None
    issuer, kind, value = identifier.get("issuer"), identifier.get("kind"), identifier.get("value")
    whole = type(issuer) is type(kind) is type(value) is str and issuer and kind and value
    return f"{issuer}/{kind}/{value}" if whole else None


def address_of(draft: JsonObject, content_type: ContentType, record_id: str) -> Address:
    """The address that a draft is written to. Its faults are the record's, not a parameter's."""
    variant = variant_of(draft, content_type)
    checked_key(record_id, Limit.RECORD_ID, "/recordId", Code.RECORD_INVALID)
    if content_type.discriminator:
        checked_key(variant, Limit.VARIANT, pointer(*content_type.discriminator.path), Code.RECORD_INVALID)
    return Address(content_type.object_type, content_type.id, record_id, variant)


def plan_write(visible: Visible, scope: Scope, envelope: Json, ingress: str = "content") -> Write | Delete:
    content_type = _route_of(visible, envelope)
    options = NO_OPTIONS
    if not _NOT_RECORD_KEYS.isdisjoint(envelope):
        options = parse(Options, {key: envelope[key] for key in envelope if key in _OPTION_KEYS})
    if envelope.get("format", FORMAT) != FORMAT:
        raise invalid("/format", "V2-FORMAT", f"expected {FORMAT!r}")
    if "_id" in envelope:
        raise invalid("/_id", "V2-UNKNOWN-ROOT", "a record has no _id; its identity is recordId")
    author = Author(scope.caller, options, ingress)
    draft = draft_of({key: value for key, value in envelope.items() if key not in _NOT_RECORD_KEYS})
    address = address_of(draft, content_type, _record_id(envelope, draft, content_type, author))
    variant = envelope.get("variant")
    if field_at(draft, ("_system", "state")) == "deleted" and isinstance(variant, str | None):
        _check_deletion(content_type, draft, observation_in(draft))
        if variant is not None:
            address = address_in(content_type, address.record_id, variant)
        observed_at = parse_instant(observation_in(draft))
        return Delete(content_type, address, author, observed_at=observed_at, claim=draft.get("_metadata"))
    if envelope.get("variant", address.variant) != address.variant:
        raise invalid("/variant", "V2-DISCRIMINATOR", f"data names the variant {address.variant!r}")
    return Write(content_type, address, author, draft)


def _check_deletion(content_type: ContentType, roots: Iterable[str], observed_at: Json) -> None:
    """A write or patch that deletes makes no record to check, yet a misspelt guard must not be lost."""
    issues = list(islice(unknown_roots(roots, descriptor_of(content_type)), 100))
    if observed_at is not None and parse_instant(observed_at) is None:
        issues.append(Issue("/_system/observedAt", "V2-TYPE", "expected a time, like 2025-05-01T00:00:00Z"))
    if issues:
        raise MemorixError.of(Code.RECORD_INVALID, issues)


def patch_or_delete(patch: Patch, patch_id: str | None = None) -> Patch | Delete:
    command = patch.or_delete(patch_id)
    if command is not patch:
        _check_deletion(
            patch.content_type, dict.fromkeys(path[0] for path in patch.values), patch.observed_at
        )
    return command


def _route_of(visible: Visible, envelope: Json) -> ContentType:
    if not isinstance(envelope, dict):
        raise MemorixError.at(Code.BAD_REQUEST, "", "expected a record envelope, which is an object")
    for key in ("objectType", "contentType"):
        if not isinstance(envelope.get(key), str):
            raise MemorixError.at(Code.BAD_REQUEST, f"/{key}", "a write needs this key, as a string")
    content_type = visible.route(envelope["objectType"], envelope["contentType"])
    if envelope.get("dataCategory", content_type.category) != content_type.category:
        message = f"{content_type.object_type} is in the category {content_type.category!r}"
        raise MemorixError.at(Code.ROUTE_CATEGORY_MISMATCH, "/dataCategory", message)
    descriptor_of(content_type)
    return content_type


def _record_id(envelope: JsonObject, draft: JsonObject, content_type: ContentType, author: Author) -> str:
    if "recordId" in envelope:
        record_id = envelope["recordId"]
        if not isinstance(record_id, str) or not record_id:
            raise invalid("/recordId", "V2-TYPE", "expected a non-empty string")
        return record_id
    if adopted := adopted_id(field_at(draft, ("concept", "identifiers", "primary"))):
        return adopted
    # The envelope's own faults say more than the missing id does, so they come first.
    nowhere = Address(content_type.object_type, content_type.id, "?", "")
    record = enveloped(draft, content_type, nowhere, author, (timestamp(0), timestamp(0)))
    check_storable(record, Code.RECORD_INVALID, UNSTORABLE)
    check_envelope(content_type, record)
    message = "with no recordId, the primary identifier needs its issuer"
    raise invalid("/concept/identifiers/primary/issuer", "V2-REQUIRED", message)


def paths_in(values: JsonObject, remove: list[str]) -> tuple[dict[Path, Json], tuple[Path, ...]]:
    """A request's `set` and `remove`, checked."""
    check_storable(values, Code.RECORD_INVALID, UNSTORABLE, "/set")
    check_storable(remove, Code.RECORD_INVALID, UNSTORABLE, "/remove")
    return (
        {writable_path(text, pointer("set", text)): value for text, value in values.items()},
        tuple(writable_path(text, pointer("remove", n)) for n, text in enumerate(remove)),
    )


def plan_patch(visible: Visible, scope: Scope, request: PatchRequest) -> Patch | Delete:
    content_type, address = locate(visible, request)
    descriptor_of(content_type)
    values, removals = paths_in(request.set, request.remove)
    patch = Patch(content_type, address, Author(scope.caller, request, "patch"), values, removals)
    return patch_or_delete(patch, request.patch_id)


def plan_delete(visible: Visible, scope: Scope, request: DeleteRequest, ingress: str = "content") -> Delete:
    if request.purge:
        scope.require(Grant.PURGE)
    dropped = visible.catalog.dropped.get((request.object_type, request.content_type))
    if request.purge and dropped:
        content_type = dropped
    else:
        content_type = writable_route(visible, request.object_type, request.content_type)
    address = address_in(content_type, request.record_id, request.variant)
    author = Author(scope.caller, request, ingress)
    return Delete(content_type, address, author, request.purge, parse_instant(request.observed_at))


def plan_restore(visible: Visible, scope: Scope, request: RestoreRequest) -> Restore:
    content_type, address = locate(visible, request)
    descriptor_of(content_type)
    return Restore(content_type, address, Author(scope.caller, request, "content"), request.revision)


def plan_item(visible: Visible, scope: Scope, item: Json) -> Command:
    """One item of a batch."""
    if not isinstance(item, dict) or "op" not in item:
        return plan_write(visible, scope, item)
    request = {key: value for key, value in item.items() if key != "op"}
    match item["op"]:
        case "write":
            return plan_write(visible, scope, request)
        case "patch":
            return plan_patch(visible, scope, parse(PatchRequest, request))
        case "delete":
            return plan_delete(visible, scope, parse(DeleteRequest, request))
        case "restore":
            return plan_restore(visible, scope, parse(RestoreRequest, request))
    raise MemorixError.at(Code.BAD_REQUEST, "/op", "expected 'write', 'patch', 'delete' or 'restore'")
