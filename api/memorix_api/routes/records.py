"""Records, one at a time and in batches."""

from typing import Annotated

from memorix_api.calls import Call
from memorix_api.replies import Reply
from memorix_api.routing import Described, Docs, Router
from memorix_data.format.values import Json
from memorix_data.rules.requests import (
    BatchRequest,
    DeleteRequest,
    PatchRequest,
    RestoreRequest,
    WriteRequest,
)
from memorix_data.scope import Grant
from memorix_data.services import replies
from memorix_data.services.reader import (
    DeletionsRequest,
    DirectoryRequest,
    HistoryRequest,
    OneRequest,
    SubjectRequest,
)

router = Router("Records")

_SUBJECT = {"objectType": "competitor", "recordId": "quillvolt"}
_IN_THE_DEMO = {**_SUBJECT, "contentType": "snapshots"}
_ADDRESS = {**_IN_THE_DEMO, "recordId": "docs-example"}
_RECORD = {
    **_ADDRESS,
    "concept": {
        "title": "Example Inc.",
        "identifiers": {"primary": {"issuer": "web", "kind": "domain", "value": "example.com"}},
    },
    "data": {"name": "Example Inc.", "stage": "seed"},
}
_SET = {"set": {"data.fundingUsd": 14_000_000}}


@router.route("POST /api/data/content", Grant.WRITE, Docs(_RECORD, (200, 201)))
async def write_record(
    call: Call, body: Annotated[Json, Described(WriteRequest)]
) -> replies.Written | replies.Deleted:
    """Create or replace a record

    With no `recordId`, the primary identifier gives one. Content equal to what is stored is `unchanged`.
    """
    return await call.runtime.content.write(call.scope, body)


@router.route(
    "GET /api/data/content/one",
    Grant.READ,
    Docs(reply=replies.Record, etag="The revision, for `If-Match`.", parameters=_IN_THE_DEMO),
)
async def get_record(call: Call, query: OneRequest) -> Reply:
    """Read a record"""
    record = await call.runtime.reader.one(call.scope, query)
    return Reply.json(record, etag=f'"{record["revision"]}"')


@router.route("PATCH /api/data/content", Grant.WRITE, Docs({**_IN_THE_DEMO, **_SET}))
async def patch_record(call: Call, body: PatchRequest) -> replies.Written | replies.Deleted:
    """Set and remove paths of a record"""
    return await call.runtime.content.patch(call.scope, body)


@router.route(
    "DELETE /api/data/content", Grant.WRITE, Docs(parameters=_ADDRESS, after="POST /api/data/content")
)
async def delete_record(call: Call, query: DeleteRequest) -> replies.Deleted:
    """Delete a record under its content type's policy

    `purge` also needs the `purge` scope.
    """
    return await call.runtime.content.delete(call.scope, query)


@router.route(
    "POST /api/data/content/batch",
    Grant.WRITE,
    Docs({"items": [_RECORD, {"op": "patch", **_ADDRESS, **_SET}]}),
)
async def write_batch(call: Call, body: BatchRequest) -> replies.Results:
    """Write, patch, delete and restore up to 1,000 records, in order

    An item that is refused fails alone, unless the batch is `atomic`.
    """
    return await call.runtime.content.batch(call.scope, body)


@router.route(
    "POST /api/data/content/restore",
    Grant.WRITE,
    Docs({**_IN_THE_DEMO, "revision": 1}, (200, 201), reply=replies.Written),
)
async def restore_record(call: Call, body: RestoreRequest) -> replies.Written | replies.Deleted:
    """Undelete a record, or write an old revision again"""
    return await call.runtime.content.restore(call.scope, body)


@router.route("GET /api/data/content/history", Grant.READ, Docs(parameters=_IN_THE_DEMO))
async def get_history(call: Call, query: HistoryRequest) -> replies.Page[replies.Revision]:
    """List a record's revisions, newest first"""
    return await call.runtime.reader.history(call.scope, query)


@router.route("GET /api/data/subject", Grant.READ, Docs(parameters=_SUBJECT))
async def get_subject(call: Call, query: SubjectRequest) -> replies.SubjectView:
    """Read every content type and variant of one subject"""
    return await call.runtime.reader.subject(call.scope, query)


@router.route("GET /api/data/directory", Grant.READ, Docs(parameters={"value": "R-1"}))
async def look_up(call: Call, query: DirectoryRequest) -> replies.Items[replies.DirectoryEntry]:
    """Find subjects by record id or by identifier, across object types"""
    return await call.runtime.reader.directory(call.scope, query)


@router.route("GET /api/data/deletions", Grant.READ, Docs(parameters={"objectType": "projects"}))
async def list_deletions(call: Call, query: DeletionsRequest) -> replies.Page[replies.StoredLedgerEntry]:
    """List the deletion ledger, oldest first"""
    return await call.runtime.reader.deletions(call.scope, query)
