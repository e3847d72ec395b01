"""Operating: erasure, pruning, and whole orgs."""

from pydantic import Field

from memorix_api.calls import Call
from memorix_api.replies import Stream
from memorix_api.routing import Docs, Router
from memorix_data.format.shapes import Shape
from memorix_data.scope import Grant
from memorix_data.services import replies
from memorix_data.services.retention import EraseRequest, PruneRequest

router = Router("Operating")

_JSON_LINES = "application/x-ndjson"
_ERASE = {"objectType": "competitor", "recordId": "quillvolt", "dryRun": True}
_COPY = {"id": "docs-example"}
_PRUNE = {"objectType": "competitor", "before": "2025-01-01T00:00:00Z", "dryRun": True}


class Confirmation(Shape):
    confirm: str = Field(description="The org's name again.")


@router.route("DELETE /api/data/subject", Grant.PURGE, Docs(parameters=_ERASE))
async def erase_subject(call: Call, query: EraseRequest) -> replies.Erased:
    """Erase a subject: all its rows, history and kept bodies, and the rows about it

    `rows` counts the subject's own, of dropped types too; `rowsAbout` those whose `subject` names it; and
    `keptBodies` the bodies that the ledger kept of either. A large erasure commits in steps. An object type
    that is unknown, and of which nothing is stored, is refused as a misspelling.

    Runs forget the addresses of the `untracked` records among these, which no ledger keeps.
    """
    return await call.runtime.retention.erase(call.scope, query)


@router.route("POST /api/data/prune", Grant.PURGE, Docs(_PRUNE))
async def prune(call: Call, body: PruneRequest) -> replies.Pruned:
    """Drop the revisions and edges that were superseded before a time

    A query for an earlier time is then `HISTORY_PRUNED`.

    A revision goes if a higher one was both written and valid by `before`, and so does a version of a link,
    once every content type of its `from` end is pruned that far. A discovered edge or an identifier value
    goes if only dropped revisions gave rise to it. A `before` in the future counts as now. Pruning runs in
    short steps beside other writes; if it is cut short, send it again.
    """
    return await call.runtime.retention.prune(call.scope, body)


@router.route("GET /api/orgs", Grant.ADMIN, Docs())
async def list_orgs(call: Call) -> replies.Items[replies.Org]:
    """List the orgs, with their sizes

    An org begins with its first ensure or import. `records` counts rows, and `bytes` is the size on disk at
    MongoDB's last checkpoint.
    """
    return await call.runtime.orgs.listed(call.scope)


@router.route(
    "DELETE /api/orgs/{id}",
    Grant.ADMIN,
    Docs(parameters=_COPY | {"confirm": "docs-example"}, after="POST /api/orgs/{id}/import"),
)
async def remove_org(call: Call, query: Confirmation) -> replies.Removed:
    """Revoke an org's keys and drop all its data

    Repeating this finishes a removal that was cut short. If the database user may not drop collections, it is
    refused before it changes anything, as is an import.
    """
    return await call.runtime.orgs.remove(call.scope, call.path("id"), query.confirm)


@router.route(
    "GET /api/orgs/{id}/export",
    Grant.ADMIN,
    Docs(media_type=_JSON_LINES, reply=str, parameters={"id": "default"}),
)
async def export_org(call: Call) -> Stream:
    """Stream one consistent moment of an org as JSON Lines

    If it fails midway, the connection is cut, the last line is `{error}` where the cause is known, and the
    file cannot be imported.
    """
    return Stream(call.runtime.orgs.export(call.scope, call.path("id")), _JSON_LINES)


@router.route(
    "POST /api/orgs/{id}/import",
    Grant.ADMIN,
    Docs(body_media_type=_JSON_LINES, parameters=_COPY, after="GET /api/orgs/{id}/export"),
)
async def import_org(call: Call) -> replies.Imported:
    """Load an export, of any size, into an empty org

    A cut or altered file leaves the org empty.

    Until the checksum has been verified the org reads as empty, and an ensure or another import is `BUSY`. If
    the worker dies or the sender stalls, the next of those after 15 seconds clears what was loaded. A BOM,
    UTF-16, CRLF and blank lines make no difference, but reformatting a line does.

    Cursors and keys do not carry over. A running run that a key started is cancelled in the copy, unless the
    org there has that key.
    """
    return await call.runtime.orgs.restore(call.scope, call.path("id"), call.chunks())
