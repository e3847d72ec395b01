"""The work of skills, and the functions that they answer."""

from starlette.types import ASGIApp

from memorix_api.calls import Call
from memorix_api.departure import while_connected
from memorix_api.replies import Reply
from memorix_api.routing import Docs, Router
from memorix_data.scope import Grant
from memorix_data.services.replies import Items
from memorix_data.services.work import shapes

router = Router("Work")

_QUEUE = {"objectType": "projects", "contentType": "analysis", "variant": "docs-example"}
_LEASE = {"lease": "the lease of a claimed task"}


@router.route("GET /api/work", Grant.READ, Docs())
async def list_queues(call: Call) -> Items[shapes.QueueStatus]:
    """See how each queue stands, with its errors"""
    return await call.runtime.work.status(call.scope)


@router.route(
    "POST /api/work/claim", Grant.WRITE, Docs(_QUEUE | {"source": "snapshots", "limit": 1}, doubles=False)
)
async def claim_work(call: Call, body: shapes.ClaimRequest) -> shapes.Claimed:
    """Lease pending subjects that nobody holds, with their inputs

    - A task is done when its target is written with the task's `basedOn` in `_system.provenance`, as `draft`
      has it. The draft also carries the `lease`, so it is `LEASE_LOST` once the task has passed to another. A
      lease that runs out counts as a failure, with no pause.
    - An `untracked` delete starts the revisions again, so delete the target along with such a source: else a
      new source may pass for done. Erasing an input ends the lease, and erases the error.
    - Of a source's variants the default counts, else the first. What `where` passes over stays pending for
      other claims; with `$has` or `$related`, each claim reads all of that again.
    - A queue's first claim starts a search of the existing subjects, as does a claim with another `source`.
      Until that ends, a claim may come back empty with `nextIn: 0`.
    - To answer a function, send `agentId` and `functionId`, and no `source` or `where`. The `inputs` are then
      its reads, in their order.
    """
    return await call.runtime.work.claim(call.scope, body)


@router.route("POST /api/work/extend", Grant.WRITE, Docs(_LEASE, after="POST /api/work/claim"))
async def extend_lease(call: Call, body: shapes.ExtendRequest) -> shapes.Extended:
    """Keep a lease for longer"""
    return await call.runtime.work.extend(call.scope, body)


@router.route(
    "POST /api/work/fail",
    Grant.WRITE,
    Docs(_LEASE | {"error": "The model timed out."}, after="POST /api/work/claim"),
)
async def fail_task(call: Call, body: shapes.FailRequest) -> shapes.GivenBack:
    """Give a task back, to be tried after a pause, or parked at its fifth failure"""
    return await call.runtime.work.fail(call.scope, body)


@router.route("POST /api/work/retry", Grant.WRITE, Docs(_QUEUE))
async def retry_work(call: Call, body: shapes.RetryRequest) -> shapes.Retried:
    """Free a queue's parked subjects

    The admin key may retry any writer's.
    """
    return await call.runtime.work.retry(call.scope, body)


@router.route(
    "POST /api/v1/agent-functions/agents/{agentId:path}/functions/{id:path}/run",
    Grant.READ,
    Docs(
        {"recordId": "tracker/project/P-1"},
        statuses=(200, 202),
        reply=shapes.FunctionRun,
        parameters={"agentId": "projects", "id": "tell-progress"},
    ),
)
async def run_function(call: Call, body: shapes.RunRequest) -> ASGIApp:
    """Get a function's answer for a subject, or queue the question for a skill

    The reply is 202 while the question is queued, which takes the scope `write` too.

    It is `failed` if the task is parked. Any stored `answer` comes along, even a stale one.

    In another object type, `sameSubject` also reads the records whose `subject` names this one. A function
    never reads its own answer, and its reads hold at most 10,000 records and 32 MiB. One that reads an
    undeclared type, or has no `story` with a discriminator to answer in, is `NOT_RUNNABLE`.
    """
    asking = call.runtime.functions.run(call.scope, call.path("agentId"), call.path("id"), body)
    reply = await while_connected(call.receive, asking)
    return Reply.json(reply, 202 if reply["status"] == "queued" else 200)
