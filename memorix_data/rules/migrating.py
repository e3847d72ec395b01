"""Bringing old content up to date.

Nothing marks a migrated row. Each migration has a time that the fences put between two writes, and content
lacks it exactly if it was written before then. So every new revision of a row has to start from `migrated`.
"""

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.address import Address
from memorix_data.format.paths import BlockedPathError, field_at, with_values, without_values
from memorix_data.format.times import parse_instant, timestamp
from memorix_data.format.values import JsonObject, same
from memorix_data.metadata.catalog import ContentType, Migration
from memorix_data.rules.visibility import public

CONTENT_WRITTEN_AT = "contentWrittenAt"
"""In the revision of a logical delete, which gives old content a new time without migrating it."""


def lacking(content_type: ContentType, row: JsonObject) -> list[Migration]:
    if not content_type.migrations:
        return []
    written = parse_instant(row["_system"].get("writtenAt")) or 0
    return [each for each in content_type.migrations if written < each.since]


def migrated(content_type: ContentType, row: JsonObject) -> JsonObject:
    """A row, a past revision or a kept body, with what it lacks applied. It is `row` if nothing changes."""
    due, result = lacking(content_type, row), row
    if not due:
        return row
    # A filter reads the variant from the row's key, which a kept body does not have.
    variant = field_at(row, content_type.discriminator.path) if content_type.discriminator else ""
    variant = variant if isinstance(variant, str) else content_type.default_variant
    address = Address(content_type.object_type, content_type.id, row["recordId"], variant)
    for migration in due:
        result = _applied(migration, result, address)
    if result is row or same(result, row):
        return row
    return dated(result, timestamp(due[-1].since))


def dated(row: JsonObject, written_at: str) -> JsonObject:
    return row | {"_system": row["_system"] | {"writtenAt": written_at}}


def is_outdated(content_type: ContentType, row: JsonObject) -> bool:
    """Whether a migration has yet to change it. Writing the same content then takes a revision, to say so."""
    try:
        return migrated(content_type, row) is not row
    except MemorixError:
        return True


def _applied(migration: Migration, row: JsonObject, address: Address) -> JsonObject:
    record = public(row)
    if not migration.passes(address.keyed(record)):
        return row
    try:
        found = migration.mapping.execute(record)
        values = [(path, found[name]) for path, name in migration.outputs if name in found]
        result = with_values(without_values(row, migration.removals), values)
    except BlockedPathError as error:
        raise _failure(migration, error.path, str(error)) from None
    except MemorixError as error:
        path = next(path for path, name in migration.outputs if name == error.details["outputPath"])
        raise _failure(migration, path, error.message) from None
    if not isinstance(result.get("data"), dict):
        raise _failure(migration, ("data",), "data has to stay an object.")
    return result


def _failure(migration: Migration, path: tuple[str, ...], cause: str) -> MemorixError:
    message = f"The stored record cannot take the migration {migration.id!r}, so write it whole. {cause}"
    issue = Issue(pointer(*path), Code.MAPPING_FAILED.name, message)
    return MemorixError(Code.MAPPING_FAILED, message, [issue], migrationId=migration.id)
