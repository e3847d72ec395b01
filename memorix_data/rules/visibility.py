"""What a caller sees of a stored row. Private metadata is kept per caller under `_metadata.private`."""

from memorix_data.format.values import MISSING, JsonObject, same

PRIVATE = "private"


def shown(row: JsonObject, caller: str | None, *, markdown: bool = False) -> JsonObject:
    """The record in `row`, with the caller's private metadata back in its place and nobody else's."""
    record = dict(row)
    record.pop("_id", None)
    if not markdown:
        record.pop("_markdown", None)
    metadata = record.get("_metadata")
    if metadata and PRIVATE in metadata:
        record["_metadata"] = {key: value for key, value in metadata.items() if key != PRIVATE}
        record["_metadata"].update(metadata[PRIVATE].get(caller, ()))
        if not record["_metadata"]:
            del record["_metadata"]
    return record


def public(row: JsonObject) -> JsonObject:
    """The record with no private metadata at all: what mappings, filters and sorts may read."""
    return shown(row, None, markdown=True)


def concealed(
    record: JsonObject, caller: str, private_keys: frozenset[str], earlier: JsonObject | None
) -> JsonObject:
    """The inverse of `shown`: the caller's private keys put away, beside the other callers' from `earlier`.

    A key that the caller already keeps private stays so, whatever the packs now say.
    """
    before = earlier.get("_metadata", {}) if earlier else {}
    if not private_keys and PRIVATE not in before:
        return record
    kept = dict(before.get(PRIVATE, {}))
    own_before = kept.pop(caller, {})
    written_by_another = earlier is not None and writer_of(earlier) != caller
    metadata: JsonObject = {}
    for key, value in record.get("_metadata", {}).items():
        # A public value that someone else wrote before its key became private is not this caller's to hide.
        inherited = written_by_another and same(before.get(key, MISSING), value)
        if key in own_before or (key in private_keys and not inherited):
            kept.setdefault(caller, {})[key] = value
        else:
            metadata[key] = value
    if kept:
        metadata[PRIVATE] = kept
    row = {key: value for key, value in record.items() if key != "_metadata"}
    return row | {"_metadata": metadata} if metadata else row


def writer_of(row: JsonObject) -> str | None:
    caller: str | None = row["_system"].get("provenance", {}).get("caller")
    return caller


def is_deleted(row: JsonObject) -> bool:
    return bool(row["_system"]["state"] == "deleted")
