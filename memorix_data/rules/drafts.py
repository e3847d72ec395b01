"""A draft is the part of a record that its writer decides. The service adds the rest."""

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.paths import Path, field_at, without_values
from memorix_data.format.times import as_rfc_3339
from memorix_data.format.values import Json, JsonObject, same
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.checks import Author
from memorix_data.rules.visibility import shown

FORMAT = "memorix-record/2"
SERVICE = "memorix-data"

_OWNED_ROOTS = frozenset(
    {"_id", "format", "recordId", "revision", "objectType", "contentType", "dataCategory"}
)
_WRITABLE_SYSTEM = ("state", "observedAt", "lifecycle", "provenance", "_datasource")
_WRITABLE_DATASOURCE = ("origin", "channel", "originRecordId", "originAt", "sources")
_BUCKETS = frozenset({"context", "_metadata", "_audit", "analytics", "enrichment", "insights", "_markdown"})
_ALTERNATES = ("concept", "identifiers", "alternates")
_ORIGINAL_MARKDOWN = ("ai", "content")


def invalid(at: str, code: str, message: str) -> MemorixError:
    return MemorixError.of(Code.RECORD_INVALID, [Issue(at, code, message)])


def is_writable(path: Path) -> bool:
    """Whether a patch or a mapping may set this path."""
    match path:
        case ("_system", "_datasource", key, *_):
            return key in _WRITABLE_DATASOURCE
        case ("_system",) | ("_system", "_datasource") | ("_system", "provenance", "caller", *_):
            return False
        case ("_system", key, *_):
            return key in _WRITABLE_SYSTEM
        case ("_metadata", "private", *_):
            return False
    return path[0] not in _OWNED_ROOTS


def draft_of(record: JsonObject) -> JsonObject:
    """A record without what the service owns. Values of the wrong type stay, for the validator to name."""
    draft = {key: value for key, value in record.items() if key not in _OWNED_ROOTS}
    system = draft.get("_system")
    if isinstance(system, dict):
        system = draft["_system"] = _only(system, _WRITABLE_SYSTEM)
        if isinstance(system.get("_datasource"), dict):
            system["_datasource"] = _only(system["_datasource"], _WRITABLE_DATASOURCE)
    return draft


def draft_from(row: JsonObject, caller: str) -> JsonObject:
    """A stored row, as this caller may edit it."""
    return draft_of(shown(row, caller, markdown=has_original_markdown(row)))


def has_original_markdown(record: JsonObject) -> bool:
    return "_markdown" in record and record["_markdown"]["source"] in _ORIGINAL_MARKDOWN


def carried_over(draft: JsonObject, row: JsonObject) -> JsonObject:
    """A whole write's draft, with what it omits and the stored row hands on."""
    draft = dict(draft)
    if "_history" in row:
        draft.setdefault("_history", row["_history"])
    if has_original_markdown(row):
        draft.setdefault("_markdown", row["_markdown"])
    if isinstance(system := draft.get("_system", {}), dict):
        draft["_system"] = _only(row["_system"], ("state", "observedAt", "lifecycle")) | system
    return draft


def enveloped(
    draft: JsonObject, content_type: ContentType, address: Address, author: Author, times: tuple[str, str]
) -> JsonObject:
    """The draft as a whole record at revision 1, without empty buckets or rendered markdown.

    `times` are when the record was created and when it is written.
    """
    record: JsonObject = {
        "format": FORMAT,
        "recordId": address.record_id,
        "revision": 1,
        "objectType": address.object_type,
        "contentType": address.content_type,
        "dataCategory": content_type.category,
    }
    for key, value in draft.items():
        if key != "_system" and (value or not _is_empty_bucket(key, value)):
            record[key] = value
    if field_at(record, _ALTERNATES) == []:
        record = without_values(record, [_ALTERNATES])
    if "_markdown" in record and field_at(record, ("_markdown", "source")) == "json":
        del record["_markdown"]
    if author.options.step_id and isinstance(metadata := record.get("_metadata", {}), dict):
        record["_metadata"] = {**metadata, "stepId": author.options.step_id}
    record["_system"] = _system(draft.get("_system", {}), content_type, author, times)
    return record


def _is_empty_bucket(key: str, value: Json) -> bool:
    return value in ({}, []) and (key in _BUCKETS or key.startswith("associated"))


def _system(sent: Json, content_type: ContentType, author: Author, times: tuple[str, str]) -> Json:
    if not isinstance(sent, dict):
        return sent
    created_at, now = times
    system = {"state": "active", "createdAt": created_at, "modifiedAt": now, "writtenAt": now, **sent}
    if content_type.category == "event":
        system.setdefault("observedAt", now)
    system = _respelt(system, "observedAt")
    if system.get("lifecycle") == []:
        del system["lifecycle"]
    elif isinstance(system.get("lifecycle"), list):
        system["lifecycle"] = [_respelt(each, "processedAt") for each in system["lifecycle"]]
    if isinstance(provenance := sent.get("provenance", {}), dict):
        system["provenance"] = {**provenance, "caller": author.caller}
    if isinstance(source := sent.get("_datasource", {}), dict):
        basis = "declared" if "origin" in source else "caller"
        owned = {"service": SERVICE, "ingress": author.ingress, "basis": basis, "recordedAt": now}
        system["_datasource"] = owned | _respelt(
            _without(source, "sources") if source.get("sources") == [] else source, "originAt"
        )
    return system


def _respelt(values: Json, key: str) -> Json:
    return values | {key: as_rfc_3339(values[key])} if isinstance(values, dict) and key in values else values


def has_same_content(row: JsonObject, other: JsonObject, *, timed: bool) -> bool:
    """Whether writing one over the other is no change. If `timed`, their `observedAt` counts."""
    return row["data"] == other["data"] and same(_content(row, timed), _content(other, timed))


def _content(row: JsonObject, with_observed_at: bool) -> JsonObject:
    content = {key: value for key, value in row.items() if key not in _OWNED_ROOTS}
    if not has_original_markdown(row):
        content.pop("_markdown", None)
    system = row["_system"]
    content["_system"] = [
        system["state"],
        system.get("lifecycle"),
        system.get("provenance", {}).get("basedOn"),
        _only(system.get("_datasource", {}), _WRITABLE_DATASOURCE),
        system.get("observedAt") if with_observed_at else None,
    ]
    return content


def _only(values: JsonObject, keys: tuple[str, ...]) -> JsonObject:
    return {key: values[key] for key in keys if key in values}


def _without(values: JsonObject, unwanted: str) -> JsonObject:
    return {key: value for key, value in values.items() if key != unwanted}
