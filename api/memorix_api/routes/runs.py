"""Runs: changing records in bulk, and taking it back."""

from memorix_api.calls import Call
from memorix_api.routing import Docs, Router
from memorix_data.rules.requests import RunRequest, UpdateRequest
from memorix_data.scope import Grant
from memorix_data.services.replies import Page
from memorix_data.services.runs.replies import Pipeline, Preview, Run, Started
from memorix_data.services.runs.service import FinishRequest, OpenRequest, RunListing

router = Router("Runs")

_RUN = {"id": "docs-example"}
_OPEN = "PUT /api/runs/{id}"
_UPDATE = {
    "find": "competitor",
    "where": {"data.stage": {"$eq": "series-a"}},
    "set": {"data.stage": "series-b"},
    "maxRecords": 100,
    "dryRun": True,
}


@router.route("POST /api/data/update", Grant.WRITE, Docs(_UPDATE, (200, 202)))
async def update_records(call: Call, body: UpdateRequest) -> Started | Preview:
    """Start a run that changes or deletes the records that match"""
    return await call.runtime.bulk.update(call.scope, body)


@router.route("GET /api/runs", Grant.READ, Docs())
async def list_runs(call: Call, query: RunListing) -> Page[Run]:
    """List runs, newest first"""
    return await call.runtime.runs.listed(call.scope, query)


@router.route("GET /api/runs/{id}", Grant.READ, Docs(parameters=_RUN, after=_OPEN))
async def get_run(call: Call) -> Run:
    """Read a run's state, counts and failures"""
    return await call.runtime.runs.get(call.scope, call.path("id"))


@router.route(
    "PUT /api/runs/{id}", Grant.WRITE, Docs({"kind": "import", "leaseSeconds": 600}, parameters=_RUN)
)
async def open_run(call: Call, body: OpenRequest) -> Run:
    """Open a client's run, or renew its lease"""
    return await call.runtime.runs.open(call.scope, call.path("id"), body)


@router.route(
    "POST /api/runs/{id}/finish", Grant.WRITE, Docs({"state": "done"}, parameters=_RUN, after=_OPEN)
)
async def finish_run(call: Call, body: FinishRequest) -> Run:
    """End a client's run"""
    return await call.runtime.runs.finish(call.scope, call.path("id"), body)


@router.route(
    "POST /api/runs/{id}/undo",
    Grant.WRITE,
    Docs({"dryRun": True}, (200, 202), optional_body=True, parameters=_RUN, after=_OPEN),
)
async def undo_run(call: Call, body: RunRequest) -> Started | Preview:
    """Start a run that puts each record and link back as it was before this one"""
    return await call.runtime.bulk.undo(call.scope, call.path("id"), body)


@router.route("POST /api/runs/{id}/cancel", Grant.WRITE, Docs(parameters=_RUN, after=_OPEN))
async def cancel_run(call: Call) -> Run:
    """Stop a run between commits"""
    return await call.runtime.runs.cancel(call.scope, call.path("id"))


@router.route("GET /api/pipelines/{id:path}", Grant.READ, Docs(parameters={"id": "tidy-projects"}))
async def get_pipeline(call: Call) -> Pipeline:
    """Read a pipeline's latest marks and its last run"""
    return await call.runtime.runs.pipeline(call.scope, call.path("id"))
