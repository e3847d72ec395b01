"""Reading by address: one record, its history, a subject, the directory and the ledger."""

from functools import partial
from itertools import groupby
from typing import Annotated

from pydantic import Field

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Address, Subject, checked_key
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import PageSize, SentTime, Shape, Text
from memorix_data.format.times import parse_instant, timestamp
from memorix_data.format.values import JsonObject
from memorix_data.metadata.visible import Visible
from memorix_data.packed import reshaped
from memorix_data.planning.cursors import Cursors
from memorix_data.planning.differences import changed_paths
from memorix_data.rules.commands import not_found
from memorix_data.rules.mutations import locate
from memorix_data.rules.requests import Addressed, Revision
from memorix_data.rules.visibility import is_deleted, shown
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.catalogs import Catalogs
from memorix_data.storage import records
from memorix_data.storage.driver import Client
from memorix_data.storage.failures import too_expensive
from memorix_data.storage.layout import Tenant, row_key
from memorix_data.storage.pointreads import PointReads


class Paged(Shape):
    limit: PageSize = 100
    cursor: str | None = Field(None, description="The last page's `nextCursor`.")


class OneRequest(Addressed):
    markdown: bool = False
    include_deleted: bool = False
    revision: Revision | None = None


class HistoryRequest(Paged, Addressed):
    pass


class SubjectRequest(Shape):
    object_type: str
    record_id: Text


class DirectoryRequest(Shape):
    record_id: Text | None = None
    value: Annotated[Text | None, Field(description="An identifier's value, in place of `recordId`.")] = None
    kind: Text | None = None
    issuer: Text | None = None
    include_deleted: bool = Field(False, description="Also finds logically deleted records.")


class DeletionsRequest(Paged):
    object_type: str
    content_type: str | None = None
    record_id: Text | None = None
    since: SentTime | None = None


class Reader:
    def __init__(self, client: Client, catalogs: Catalogs, cursors: Cursors) -> None:
        self._client = client
        self._catalogs = catalogs
        self._cursors = cursors
        self._point_reads = PointReads()

    async def one(self, scope: Scope, request: OneRequest) -> replies.Record:
        scope.require(Grant.READ)
        content_type, address = locate(await self._catalogs.visible(scope), request)
        tenant, key = Tenant(self._client, scope.org), row_key(address.record_id, address.variant)
        if request.revision is None:
            row = await self._point_reads.row(tenant.rows(content_type), key, markdown=request.markdown)
        else:
            row = await records.revision_of(tenant, content_type, address, request.revision)
        if row is None or (is_deleted(row) and not request.include_deleted):
            raise not_found(address, request.revision)
        return shown(row, scope.caller, markdown=request.markdown)

    async def history(self, scope: Scope, request: HistoryRequest) -> replies.Page[replies.Revision]:
        scope.require(Grant.READ)
        content_type, address = locate(await self._catalogs.visible(scope), request)
        bound_to = ("history", scope.org, *address)
        before = self._cursors.open(request.cursor, *bound_to) if request.cursor else None
        tenant = Tenant(self._client, scope.org)
        page = await records.history_page(tenant, content_type, address, before, request.limit)
        older = [*page.documents, page.following][1:]
        items = await reshaped(partial(_revision, caller=scope.caller), page.documents, older)
        cursor = self._cursors.seal(items[-1]["revision"], *bound_to) if page.cut_short else None
        return {"items": items, "nextCursor": cursor}

    async def subject(self, scope: Scope, request: SubjectRequest) -> replies.SubjectView:
        scope.require(Grant.READ)
        visible, tenant = await self._catalogs.visible(scope), Tenant(self._client, scope.org)
        leading = visible.route(request.object_type)
        record_id = checked_key(request.record_id, Limit.RECORD_ID, "/recordId")
        content_types = visible.only(visible.object_type(request.object_type).content_types)
        listed = {address[:2] for address, _ in await records.directory_entries(tenant, [record_id])}
        contents: dict[str, list[JsonObject]] = {}
        budget = Limit.PAGE.most
        for name, content_type in content_types.items():
            if (request.object_type, name) in listed:
                page = await records.rows_of_subject(tenant, content_type, record_id, budget)
                if page.cut_short:
                    raise too_expensive("size limit of one page; list its content types one by one")
                budget -= page.size
                if page.documents:
                    contents[name] = await reshaped(partial(shown, caller=scope.caller), page.documents)
        if not contents:
            raise MemorixError(
                Code.RECORD_NOT_FOUND, f"There is no subject {record_id!r} in {request.object_type}."
            )
        return {
            "objectType": request.object_type,
            "recordId": record_id,
            "title": (contents.get(leading.id) or next(iter(contents.values())))[0]["concept"]["title"],
            "contents": contents,
            "missingRequired": [
                name for name, each in content_types.items() if each.required and name not in contents
            ],
        }

    async def directory(
        self, scope: Scope, request: DirectoryRequest
    ) -> replies.Items[replies.DirectoryEntry]:
        scope.require(Grant.READ)
        visible, tenant = await self._catalogs.visible(scope), Tenant(self._client, scope.org)
        deleted_too = request.include_deleted
        if request.record_id and not (request.value or request.kind or request.issuer):
            entries = await records.directory_entries(
                tenant, [checked_key(request.record_id, Limit.RECORD_ID, "/recordId")], deleted_too
            )
        elif request.value and not request.record_id:
            subjects = {
                Subject(address.object_type, address.record_id)
                for address, entry in await records.directory_entries_holding(
                    tenant, request.value, deleted_too
                )
                if visible.sees_row(address)
                and any(_identifies(each, request) for each in entry["identifiers"])
            }
            entries = await records.directory_entries(
                tenant, {subject.record_id for subject in subjects}, deleted_too
            )
            entries = [each for each in entries if (each[0].object_type, each[0].record_id) in subjects]
        else:
            raise MemorixError(
                Code.BAD_REQUEST, "Send either recordId, or value with an optional kind and issuer."
            )
        return {"items": _subjects(visible, [each for each in entries if visible.sees_row(each[0])])}

    async def deletions(
        self, scope: Scope, request: DeletionsRequest
    ) -> replies.Page[replies.StoredLedgerEntry]:
        scope.require(Grant.READ)
        visible = await self._catalogs.visible(scope)
        owner = visible.object_type(request.object_type)
        names = list(visible.only(owner.content_types))
        if request.content_type is not None:
            names = [visible.route(owner.id, request.content_type).id]
        record_id = request.record_id and checked_key(request.record_id, Limit.RECORD_ID, "/recordId")
        bound_to = ("deletions", scope.org, owner.id, request.content_type, record_id, request.since)
        after = self._cursors.open(request.cursor, *bound_to) if request.cursor else ""
        wanted = records.LedgerFilter(owner, names, record_id, parse_instant(request.since))
        page = await records.ledger_page(Tenant(self._client, scope.org), wanted, after, request.limit)
        items = await reshaped(partial(_deletion, caller=scope.caller), page.documents)
        cursor = self._cursors.seal(page.documents[-1]["id"], *bound_to) if page.cut_short else None
        return {"items": items, "nextCursor": cursor}


def _deletion(entry: JsonObject, caller: str) -> JsonObject:
    item = {key: value for key, value in entry.items() if key != "_id"}
    return item | {"body": shown(item["body"], caller)} if "body" in item else item


def _revision(entry: JsonObject, older: JsonObject | None, caller: str) -> replies.Revision:
    row = entry["record"]
    earlier = older["record"] if older and older["record"]["revision"] == row["revision"] - 1 else None
    compared = (shown(each, caller, markdown=True) for each in (earlier, row) if each)
    return {
        "revision": row["revision"],
        "action": entry["action"],
        "caller": entry["caller"],
        "reason": entry.get("reason"),
        "runId": entry.get("runId"),
        "writtenAt": timestamp(entry["writtenAt"]),
        "validFrom": timestamp(entry["validFrom"]),
        "paths": changed_paths(*compared) if earlier else None,
        "record": shown(row, caller),
    }


def _identifies(identifier: JsonObject, request: DirectoryRequest) -> bool:
    return (
        request.value in (identifier["value"], identifier.get("normalizedValue"))
        and request.kind in (None, identifier["kind"])
        and request.issuer in (None, identifier.get("issuer"))
    )


def _subjects(visible: Visible, entries: list[tuple[Address, JsonObject]]) -> list[replies.DirectoryEntry]:
    """Directory entries, one for each row, gathered by subject. The leading content type gives the title."""

    def subject_of(entry: tuple[Address, JsonObject]) -> Subject:
        return Subject(entry[0].object_type, entry[0].record_id)

    items: list[replies.DirectoryEntry] = []
    for subject, rows in groupby(sorted(entries, key=subject_of), subject_of):
        titles: dict[str, str] = {}
        held = list(rows)
        live = [(address, entry) for address, entry in held if "deleted" not in entry]
        for address, entry in live or held:
            titles.setdefault(address.content_type, entry["title"])
        leading = visible.route(subject.object_type)
        title = titles.get(leading.id) or next(iter(titles.values()))
        items.append(
            {
                "objectType": subject.object_type,
                "recordId": subject.record_id,
                "dataCategory": leading.category,
                "title": title,
                "contentTypes": list(titles),
            }
        )
        if not live:
            items[-1]["deleted"] = True
    return items
