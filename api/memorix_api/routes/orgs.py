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
    """Erase a subject: all its rows, history and kept bodies, and the rows about it"""
    return await call.runtime.retention.erase(call.scope, query)


@router.route("POST /api/data/prune", Grant.PURGE, Docs(_PRUNE))
async def prune(call: Call, body: PruneRequest) -> replies.Pruned:
    """Drop the revisions and edges that were superseded before a time

    A query for an earlier time is then `HISTORY_PRUNED`.
    """
    return await call.runtime.retention.prune(call.scope, body)


@router.route("GET /api/orgs", Grant.ADMIN, Docs())
async def list_orgs(call: Call) -> replies.Items[replies.Org]:
    """List the orgs, with their sizes"""
    return await call.runtime.orgs.listed(call.scope)


@router.route(
    "DELETE /api/orgs/{id}",
    Grant.ADMIN,
    Docs(parameters=_COPY | {"confirm": "docs-example"}, after="POST /api/orgs/{id}/import"),
)
async def remove_org(call: Call, query: Confirmation) -> replies.Removed:
    """Revoke an org's keys and drop all its data"""
    return await call.runtime.orgs.remove(call.scope, call.path("id"), query.confirm)


@router.route(
    "GET /api/orgs/{id}/export",
    Grant.ADMIN,
    Docs(media_type=_JSON_LINES, reply=str, parameters={"id": "default"}),
)
async def export_org(call: Call) -> Stream:
    """Stream one consistent moment of an org as JSON Lines"""
    return Stream(call.runtime.orgs.export(call.scope, call.path("id")), _JSON_LINES)


@router.route(
    "POST /api/orgs/{id}/import",
    Grant.ADMIN,
    Docs(body_media_type=_JSON_LINES, parameters=_COPY, after="GET /api/orgs/{id}/export"),
)
async def import_org(call: Call) -> replies.Imported:
    """Load an export, of any size, into an empty org

    A cut or altered file leaves the org empty.
    """
    return await call.runtime.orgs.restore(call.scope, call.path("id"), call.chunks())
