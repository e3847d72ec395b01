"""What landers and skills use beyond single records."""

from memorix_api.calls import Call
from memorix_api.routing import Docs, Router
from memorix_data.rules.requests import (
    AbstractPatchRequest,
    CompleteRequest,
    DiscoverRequest,
    LandRequest,
    LinksRequest,
    SweepRequest,
)
from memorix_data.scope import Grant
from memorix_data.services import replies
from memorix_data.services.feeds import ChangesRequest, PendingRequest

router = Router("Landers and skills")

_PAYLOAD = {"key": "P-6", "name": "Data export", "phase": "BACKLOG", "team": "platform", "budget": "20000"}
_LAND = {"mappingId": "tracker-projects", "payloads": [_PAYLOAD], "dryRun": True}
_SWEEP = {"mappingId": "tracker-projects", "keep": ["tracker/project/P-1"], "maxDeletes": 10, "dryRun": True}
_PENDING = {"objectType": "projects", "contentType": "analysis", "variant": "budget", "source": "snapshots"}
_THROUGH = {"objectType": "risks", "recordId": "register/risk/R-1", "set": {"status": "open"}}
_LINK = {
    "relationshipDefinitionId": "DEPENDS_ON",
    "from": {"recordId": "tracker/project/P-1"},
    "to": {"recordId": "tracker/project/P-4"},
}


@router.route("POST /api/data/land", Grant.WRITE, Docs(_LAND))
async def land(call: Call, body: LandRequest) -> replies.Results | replies.Previewed:
    """Run a source mapping on up to 10,000 payloads, and write the results

    A payload's record is the mapped `recordId`; else the mapped primary identifier, whose `issuer` is by
    default the `sourceId`, and whose `kind` is the last segment of `identityPath`, or `id`; else the value at
    `identityPath`. The numbers `101` and `101.0` are one id, unless a record already has the latter. Its
    title is the mapped one; else the value at `titlePath`; else the one that it has; else its identity's
    value.

    - Of payloads for one record, the last that passes the checks lands. Across requests the last wins too,
      but each is written.
    - An array that the mapping builds is replaced whole, without its missing elements. Inside another
      output's value, digits index what is already there.
    - A mapped `_system.observedAt` goes before the request's, which still decides against a sweep, and
      between payloads of equal time. A payload that deletes leaves no time if the policy is `untracked`, or
      if there is no row.
    - A time in the future never makes anything stale. Landing again with the right one dates the records
      anew, but what a sweep deleted stays visible at valid times before the wrong one.
    - `warnings` has one for each kind among the results. A dry run adds the `records`, up to 32 MiB, and each
      output's `coverage`.
    """
    return await call.runtime.landing.land(call.scope, body)


@router.route("POST /api/data/sweep", Grant.WRITE, Docs(_SWEEP))
async def sweep(call: Call, body: SweepRequest) -> replies.Results:
    """Delete what a mapping landed and its source no longer has

    Stale records stay, and do not count towards `maxDeletes`. A dry run also counts the `irreversible`
    deletes, which no undo could take back.
    """
    return await call.runtime.landing.sweep(call.scope, body)


@router.route("POST /api/data/complete", Grant.WRITE, Docs({"mappingId": "project-slug"}))
async def complete(call: Call, body: CompleteRequest) -> replies.Results:
    """Fill missing paths with a completion mapping

    It overwrites nothing, not even null. The reply lists the first 10,000 results, but its counts are whole.
    """
    return await call.runtime.landing.complete(call.scope, body)


@router.route("GET /api/data/pending", Grant.READ, Docs(parameters=_PENDING))
async def list_pending(call: Call, query: PendingRequest) -> replies.Page[replies.PendingSubject]:
    """List the subjects that a skill has yet to work on

    A page may be short or empty before the end. With `orphans`, the items are `orphaned`, at revision 0.
    """
    return await call.runtime.feeds.pending(call.scope, query)


@router.route("GET /api/data/changes", Grant.READ, Docs())
async def list_changes(call: Call, query: ChangesRequest) -> replies.Page[replies.Change]:
    """Follow changes in commit order

    With no cursor the feed starts now. `nextCursor` is never null.

    Each write and delete comes once, as an address with no body; an erased row's has no `revision`. A cursor
    works on any worker and after restarts, as far back as MongoDB's oplog reaches.
    """
    return await call.runtime.feeds.changes(call.scope, query)


@router.route("PATCH /api/data/abstracts/{id:path}", Grant.WRITE, Docs(_THROUGH, parameters={"id": "RISK"}))
async def write_through(call: Call, body: AbstractPatchRequest) -> replies.WrittenThrough:
    """Write an abstract's properties through to their records, all or none"""
    return await call.runtime.content.write_through(call.scope, call.path("id"), body)


@router.route("POST /api/data/relationships", Grant.WRITE, Docs({"items": [_LINK]}))
async def link(call: Call, body: LinksRequest) -> replies.Results:
    """Link and unlink subjects"""
    return await call.runtime.linking.link(call.scope, body)


@router.route(
    "POST /api/data/relationships/discover",
    Grant.WRITE,
    Docs({"relationshipDefinitionId": "OWNED_BY"}),
)
async def discover(call: Call, body: DiscoverRequest) -> replies.Discovered:
    """Find the edges in records that are older than a discovery rule"""
    return await call.runtime.linking.discover(call.scope, body)
