"""The checks that a content type puts on a write. `writing.py` runs them, in the order given here."""

from collections.abc import Hashable
from dataclasses import dataclass

from memorix_data.errors import Code, Issue, MemorixError, RevisionConflict, pointer
from memorix_data.format.address import Address
from memorix_data.format.envelope import validate_record
from memorix_data.format.paths import field_at
from memorix_data.format.profiles import Profile
from memorix_data.format.values import MISSING, Json, JsonObject, is_number, same, type_name
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.claims import canonical
from memorix_data.metadata.value_types import type_test
from memorix_data.rules.commands import Slot
from memorix_data.rules.requests import Options
from memorix_data.rules.visibility import shown, writer_of
from memorix_data.rules.work import lease_lost

_MOST_ISSUES = 100


@dataclass(slots=True)
class Author:
    """Who makes a change, on what conditions, and by which way in."""

    caller: str
    options: Options
    ingress: str


def descriptor_of(content_type: ContentType) -> Profile:
    if content_type.profile is None:
        message = f"{content_type.object_type}/{content_type.id} has no descriptor in the installed packs."
        raise MemorixError(Code.METADATA_DESCRIPTOR_MISSING, message)
    return content_type.profile


def check_envelope(content_type: ContentType, record: JsonObject) -> None:
    if issues := validate_record(record, descriptor_of(content_type)).issues:
        raise MemorixError.of(Code.RECORD_INVALID, issues)


def check_writer(content_type: ContentType, address: Address, caller: str) -> None:
    if (writer := content_type.writer) is not None:
        allowed = writer if isinstance(writer, str) else writer.get(address.variant, caller)
        if allowed != caller:
            message = f"Only {allowed!r} may write {address}; the caller is {caller!r}."
            raise MemorixError(Code.WRITER_NOT_OWNER, message)


def check_access(
    content_type: ContentType, address: Address, slot: Slot, author: Author, claim: Json
) -> None:
    """Writer, owner and revision. `claim` is the `_metadata` that the request itself sent."""
    check_writer(content_type, address, author.caller)
    options = author.options
    if options.lease not in (None, slot.lease):
        raise lease_lost()
    expected = options.expected_revision
    if content_type.owned and slot.row and not (options.take_over and expected is not None):
        # The row is read as the caller sees it, so that a refusal tells nothing of private metadata.
        owner = _owner(shown(slot.row, author.caller).get("_metadata"), writer_of(slot.row))
        claimant = options.step_id or _owner(claim, author.caller)
        if not same(owner, claimant):
            raise MemorixError(
                Code.ADDRESS_OWNED, f"{address} is owned by {owner!r:.200}, not {claimant!r:.200}."
            )
    if expected is not None and expected != slot.revision:
        current = slot.revision if slot.live else 0
        if expected != current:
            raise RevisionConflict(expected, current)


def _owner(metadata: Json, caller: str | None) -> Json:
    return (isinstance(metadata, dict) and (metadata.get("stepId") or metadata.get("writtenBy"))) or caller


def check_content(content_type: ContentType, variant: str, record: JsonObject) -> list[Issue]:
    """Enums, then the variant's schema, then strict fields. Gives the warnings of the other fields' types."""
    issues: list[Issue] = []
    refusals: list[Issue] = []
    warnings: list[Issue] = []
    for declared in content_type.fields:
        value = field_at(record, declared.path)
        if value is MISSING or value is None:
            continue
        if declared.enum is not None and (type(value) is not str or value not in declared.enum):
            issues += enum_issues(value, declared.enum, pointer(*declared.path))
        if (fits := type_test(declared.value_type)) and not fits(value):
            message = f"this {type_name(value)} is not of the field's valueType, {declared.value_type:.100}"
            found = refusals if declared.strict else warnings
            found.append(Issue(pointer(*declared.path), "VALUE_TYPE", message))
    if issues:
        raise MemorixError.of(Code.WRITE_ENUM_INVALID, issues[:_MOST_ISSUES])
    schema = content_type.schemas.get(variant)
    if schema and (issues := schema(record["data"])):
        raise MemorixError.of(Code.CONTENT_INVALID, issues)
    if refusals:
        raise MemorixError.of(Code.CONTENT_INVALID, refusals[:_MOST_ISSUES])
    return warnings[:_MOST_ISSUES]


def enum_issues(value: Json, allowed: tuple[Json, ...], at: str) -> list[Issue]:
    places = (
        ((f"{at}/{n}", each) for n, each in enumerate(value)) if isinstance(value, list) else [(at, value)]
    )
    listed = set(map(_enum_key, allowed))
    issues = []
    for place, each in places:
        if each is not None and _enum_key(each) not in listed:
            message = f"{each!r:.100} is not one of {', '.join(map(repr, allowed)):.500}"
            issues.append(Issue(place, Code.WRITE_ENUM_INVALID.name, message))
            if len(issues) == _MOST_ISSUES:
                break
    return issues


def _enum_key(value: Json) -> Hashable:
    """`1` and `1.0` are one value, and `true` is another."""
    return value if isinstance(value, str) or is_number(value) else (canonical(value),)
