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
    """Start a run that changes or deletes the records that match

    Send `set` and `remove`, or `map`, or `delete`. An output of `map` with no value leaves its path as it is.
    `where` reads what is stored, before any migration that a record lacks.

    A record that stops matching before its turn is `unchanged`, and one created after the start is left out.
    One that starts to match may be changed; if that would pass `maxRecords`, the run fails there. A dry run
    of this, or of a landing, does not find a unique value that repeats between its steps.
    """
    return await call.runtime.bulk.update(call.scope, body)


@router.route("GET /api/runs", Grant.READ, Docs())
async def list_runs(call: Call, query: RunListing) -> Page[Run]:
    """List runs, newest first"""
    return await call.runtime.runs.listed(call.scope, query)


@router.route("GET /api/runs/{id}", Grant.READ, Docs(parameters=_RUN, after=_OPEN))
async def get_run(call: Call) -> Run:
    """Read a run's state, counts and failures

    A failure holds codes and paths, never content, and goes when its record is erased. A run that `failed` as
    a whole has an `error`.
    """
    return await call.runtime.runs.get(call.scope, call.path("id"))


@router.route(
    "PUT /api/runs/{id}", Grant.WRITE, Docs({"kind": "import", "leaseSeconds": 600}, parameters=_RUN)
)
async def open_run(call: Call, body: OpenRequest) -> Run:
    """Open a client's run, or renew its lease

    A run whose lease lapses has `failed`. Another caller's id, a `tick` that the pipeline has had, and a
    pipeline that is running are `RUN_EXISTS`.
    """
    return await call.runtime.runs.open(call.scope, call.path("id"), body)


@router.route(
    "POST /api/runs/{id}/finish", Grant.WRITE, Docs({"state": "done"}, parameters=_RUN, after=_OPEN)
)
async def finish_run(call: Call, body: FinishRequest) -> Run:
    """End a client's run

    `marks` replaces its pipeline's.
    """
    return await call.runtime.runs.finish(call.scope, call.path("id"), body)


@router.route(
    "POST /api/runs/{id}/undo",
    Grant.WRITE,
    Docs({"dryRun": True}, (200, 202), optional_body=True, parameters=_RUN, after=_OPEN),
)
async def undo_run(call: Call, body: RunRequest) -> Started | Preview:
    """Start a run that puts each record and link back as it was before this one

    Each new revision is valid from the time of the first one that it takes back. Last-observed times, sweep
    times and a pipeline's marks go back too, unless something later has moved them.

    A record that only later runs changed is put back once those have been undone. One that an earlier undo
    put back is `unchanged`, so an undo can be repeated. Further mutations under the undone run are
    `RUN_CLOSED`.
    """
    return await call.runtime.bulk.undo(call.scope, call.path("id"), body)


@router.route("POST /api/runs/{id}/cancel", Grant.WRITE, Docs(parameters=_RUN, after=_OPEN))
async def cancel_run(call: Call) -> Run:
    """Stop a run between commits

    Revoking the run's key stops it too.
    """
    return await call.runtime.runs.cancel(call.scope, call.path("id"))


@router.route("GET /api/pipelines/{id:path}", Grant.READ, Docs(parameters={"id": "tidy-projects"}))
async def get_pipeline(call: Call) -> Pipeline:
    """Read a pipeline's latest marks and its last run"""
    return await call.runtime.runs.pipeline(call.scope, call.path("id"))
