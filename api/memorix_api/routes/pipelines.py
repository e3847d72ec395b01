"""What `memorix run` and `memorix scheduler` read."""

from memorix_api.calls import Call
from memorix_api.routing import Docs, Router
from memorix_data.scope import Grant
from memorix_data.services.pipelines import PipelinePlan, PlanRequest, Schedule
from memorix_data.services.replies import Items

router = Router("Pipelines")


@router.route("GET /api/metadata/pipeline", Grant.READ, Docs(parameters={"pipelineId": "tidy-projects"}))
async def plan_pipeline(call: Call, query: PlanRequest) -> PipelinePlan:
    """Get what a runner needs of a pipeline, or why it cannot run"""
    return await call.runtime.pipelines.plan(call.scope, query)


@router.route("GET /api/schedules", Grant.READ, Docs())
async def list_schedules(call: Call) -> Items[Schedule]:
    """List the schedules, each with its next tick and last run"""
    return await call.runtime.pipelines.schedules(call.scope)
