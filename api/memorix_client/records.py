"""Writing and reading records by address."""

from collections.abc import Iterable, Mapping
from typing import TypedDict, Unpack

from memorix_client.connection import Connection, Time, wire
from memorix_client.replies import BatchReply, Json, JsonObject, Page, Record, WriteReply
from memorix_client.steps import Items, Steps, call, iterator

_CONTENT = "/api/data/content"


class Mutation(TypedDict, total=False):
    """What every change to a record may carry."""

    expected_revision: int | None
    """0: the record must not exist."""
    reason: str | None
    step_id: str | None
    take_over: bool | None
    run_id: str | None
    lease: str | None


class AddressedMutation(Mutation, total=False):
    variant: str | None


def _address(object_type: str, content_type: str, record_id: str) -> JsonObject:
    return wire(object_type=object_type, content_type=content_type, record_id=record_id)


def _is_plain_write(item: Mapping[str, Json]) -> bool:
    """Whether sending `item` again would find it `unchanged`, and not be refused for having worked."""
    deletes = isinstance(system := item.get("_system"), dict) and system.get("state") == "deleted"
    guarded = "expectedRevision" in item or "lease" in item
    return item.get("op", "write") == "write" and not guarded and not deletes


class Records(Connection):
    @call
    def write(self, record: Mapping[str, Json], **mutation: Unpack[Mutation]) -> Steps[WriteReply]:
        """Create or replace a record."""
        body = {**record, **wire(**mutation)}
        return self._send("POST", _CONTENT, body, repeatable=_is_plain_write(body))

    @call
    def patch(
        self,
        object_type: str,
        content_type: str,
        record_id: str,
        *,
        set: Mapping[str, Json] | None = None,
        remove: list[str] | None = None,
        patch_id: str | None = None,
        **mutation: Unpack[AddressedMutation],
    ) -> Steps[WriteReply]:
        """Set and remove dotted paths, such as `data.status`."""
        changes = wire(set=set, remove=remove, patch_id=patch_id, **mutation)
        body = _address(object_type, content_type, record_id) | changes
        return self._send("PATCH", _CONTENT, body, repeatable=False)

    @call
    def delete(
        self,
        object_type: str,
        content_type: str,
        record_id: str,
        *,
        purge: bool = False,
        observed_at: Time | None = None,
        **mutation: Unpack[AddressedMutation],
    ) -> Steps[WriteReply]:
        """Delete by the content type's policy, or with `purge` erase every trace."""
        address = _address(object_type, content_type, record_id)
        return self._delete(_CONTENT, **address, purge=purge or None, observed_at=observed_at, **mutation)

    @call
    def restore(
        self,
        object_type: str,
        content_type: str,
        record_id: str,
        *,
        revision: int | None = None,
        **mutation: Unpack[AddressedMutation],
    ) -> Steps[WriteReply]:
        """Undelete a record, or write an old revision again."""
        body = _address(object_type, content_type, record_id) | wire(revision=revision, **mutation)
        return self._send("POST", f"{_CONTENT}/restore", body, repeatable=False)

    @call
    def batch(
        self, items: Iterable[Mapping[str, Json]], *, atomic: bool = False, run_id: str | None = None
    ) -> Steps[BatchReply]:
        """Up to 1,000 mutations, each of its `op`. Unless `atomic`, a failed item does not raise."""
        listed = list(items)
        body = wire(items=listed, atomic=atomic, run_id=run_id)
        return self._send("POST", f"{_CONTENT}/batch", body, repeatable=all(map(_is_plain_write, listed)))

    @call
    def get(
        self,
        object_type: str,
        content_type: str,
        record_id: str,
        *,
        variant: str | None = None,
        revision: int | None = None,
        markdown: bool | None = None,
        include_deleted: bool | None = None,
    ) -> Steps[Record]:
        """One record. Raises `RECORD_NOT_FOUND`."""
        options = wire(variant=variant, revision=revision, markdown=markdown, include_deleted=include_deleted)
        return self._get(f"{_CONTENT}/one", **_address(object_type, content_type, record_id), **options)

    @iterator
    def records(
        self,
        object_type: str,
        content_type: str | None = None,
        *,
        record_id: str | None = None,
        variant: str | None = None,
        subject_id: str | None = None,
        state: str | None = None,
        markdown: bool | None = None,
        page_size: int | None = None,
    ) -> Items[Record]:
        """A content type's records (by default the leading one's), in address order."""
        filters = wire(record_id=record_id, variant=variant, state=state) | {"subject.recordId": subject_id}
        route = wire(object_type=object_type, content_type=content_type)
        return self._listing(_CONTENT, **route, **filters, markdown=markdown, limit=page_size)

    @iterator
    def history(
        self,
        object_type: str,
        content_type: str,
        record_id: str,
        *,
        variant: str | None = None,
        page_size: int | None = None,
    ) -> Items[JsonObject]:
        """A record's revisions, newest first."""
        address = _address(object_type, content_type, record_id)
        return self._listing(f"{_CONTENT}/history", **address, variant=variant, limit=page_size)

    @call
    def subject(self, object_type: str, record_id: str) -> Steps[JsonObject]:
        """Every content type and variant under one record id."""
        return self._get("/api/data/subject", object_type=object_type, record_id=record_id)

    @call
    def directory(
        self,
        *,
        record_id: str | None = None,
        value: str | None = None,
        kind: str | None = None,
        issuer: str | None = None,
        include_deleted: bool | None = None,
    ) -> Steps[list[JsonObject]]:
        """The subjects that have this record id, or an identifier with this value."""
        named = {"record_id": record_id, "value": value, "kind": kind, "issuer": issuer}
        return self._items("/api/data/directory", **named, include_deleted=include_deleted)

    @iterator
    def deletions(
        self,
        object_type: str,
        content_type: str | None = None,
        *,
        record_id: str | None = None,
        since: Time | None = None,
        page_size: int | None = None,
    ) -> Items[JsonObject]:
        """The deletion ledger's entries."""
        route = wire(object_type=object_type, content_type=content_type)
        return self._listing(
            "/api/data/deletions", **route, record_id=record_id, since=since, limit=page_size
        )

    @iterator
    def pending(
        self,
        object_type: str,
        content_type: str,
        *,
        source: str,
        variant: str | None = None,
        page_size: int | None = None,
        orphans: bool | None = None,
    ) -> Items[JsonObject]:
        """The subjects whose `content_type` row is missing or stale; with `orphans`, has no `source` left."""
        route = wire(object_type=object_type, content_type=content_type, orphans=orphans)
        return self._listing("/api/data/pending", **route, source=source, variant=variant, limit=page_size)

    @call
    def changes(
        self,
        cursor: str | None = None,
        *,
        object_type: str | None = None,
        wait: int | None = None,
        limit: int | None = None,
    ) -> Steps[Page]:
        """The changes after `cursor`, or from now. Store `nextCursor` once they are dealt with."""
        return self._get("/api/data/changes", cursor=cursor, object_type=object_type, wait=wait, limit=limit)
