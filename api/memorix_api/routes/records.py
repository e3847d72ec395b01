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

    Any other root of the envelope may be sent too: `subject`, `context`, `_metadata`, `_markdown`, `_audit`,
    `_history`, `associated<Name>`, and, where the descriptor allows, `analytics`, `enrichment` and
    `insights`.

    - Of `_system`, you may set `state`, `observedAt`, `lifecycle`, `provenance` (but for its `caller`), and
      `_datasource`'s `origin`, `channel`, `originRecordId`, `originAt` and `sources`. The rest is ignored, as
      is `revision`. A new event without `observedAt` gets the write time. An `observedAt` equal to the stored
      one counts as not sent, so a record that was read and sent back is valid from its write time.
    - Key order is no change, but a type is: `1`, `1.0` and `true` all differ. Provenance other than `basedOn`
      is not content, and `observedAt` is content only on events.
    - `_markdown` carries over if its source is `ai` or `content`. Rendered markdown that does not fit beside
      the record is cut short.
    - NaN, infinity, an integer past 64 bits, NUL in a key and half a surrogate pair are refused. An array of
      over a million numbers can fit the 4 MiB of JSON and still pass the 15 MiB of BSON.
    - Private metadata stays private even if a later pack stops listing it, and another caller's write leaves
      it as it is.
    - On a write, patch, delete, restore or write through an abstract, `If-Match: "3"` stands for
      `expectedRevision: 3`, and `If-None-Match: *` for 0. One that disagrees with the request is 400. Any
      other form, or either header on a batch, a landing, GraphQL or MCP, gets the warning `HEADER_IGNORED`.

    `CONTENT_INVALID` lists up to 50 faults; for a very large record or a recursive schema, only one.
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
    """Set and remove paths of a record

    Removals come first, and are noted in `_history`. A patch cannot touch the address, the discriminator or
    what the service owns. Setting `_system.state` to `deleted` is a delete, as it is in a whole write.
    """
    return await call.runtime.content.patch(call.scope, body)


@router.route(
    "DELETE /api/data/content", Grant.WRITE, Docs(parameters=_ADDRESS, after="POST /api/data/content")
)
async def delete_record(call: Call, query: DeleteRequest) -> replies.Deleted:
    """Delete a record under its content type's policy

    `purge` also needs the `purge` scope.

    A purge also reaches a record that is already deleted, or whose type has been dropped. Explicit links go
    with a subject's last row. A delete takes a revision, and a later write takes the next, so an old
    `expectedRevision` never matches; only `untracked` starts again at 1.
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

    A batch that is not atomic commits in parts, and takes as long as it needs. Once the request has been
    answered, or its client has gone, nothing more of it starts to commit.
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
