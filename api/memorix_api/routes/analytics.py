"""The packs' rollups."""

from memorix_api.calls import Call
from memorix_api.routing import Docs, Router
from memorix_data.errors import Code, MemorixError
from memorix_data.format.values import parse_json
from memorix_data.scope import Grant
from memorix_data.services.analytics import AnalyticsPage, AnalyticsRun, Computed
from memorix_data.services.replies import Results

router = Router("Analytics")


# An id may hold a slash, so the longer path comes first.
@router.route("POST /api/data/analytics/{id:path}/run", Grant.WRITE, Docs(parameters={"id": "team-risks"}))
async def run_analytics(call: Call, query: AnalyticsRun) -> Results:
    """Compute a rollup, and patch its values into the records that it targets"""
    if (body := await call.body()) and parse_json(body):
        raise MemorixError(Code.BAD_REQUEST, "This route takes its parameters in the query string.")
    return await call.runtime.analytics.run(call.scope, call.path("id"), query)


@router.route("GET /api/data/analytics/{id:path}", Grant.READ, Docs(parameters={"id": "risk-overview"}))
async def compute_analytics(call: Call, query: AnalyticsPage) -> Computed:
    """Compute a rollup from one snapshot, now or at a past moment"""
    return await call.runtime.analytics.compute(call.scope, call.path("id"), query)
