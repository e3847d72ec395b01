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
    """Compute a rollup, and patch its values into the records that it targets

    The same values again are `unchanged`, but a trend's times move with the moment asked. The scopes `7` and
    `"7"` would share a target, so both fail.
    """
    if (body := await call.body()) and parse_json(body):
        raise MemorixError(Code.BAD_REQUEST, "This route takes its parameters in the query string.")
    return await call.runtime.analytics.run(call.scope, call.path("id"), query)


@router.route("GET /api/data/analytics/{id:path}", Grant.READ, Docs(parameters={"id": "risk-overview"}))
async def compute_analytics(call: Call, query: AnalyticsPage) -> Computed:
    """Compute a rollup from one snapshot, now or at a past moment

    There is an item for each text, number or boolean that the records have at the scope's property. Its
    `values` hold:

    - For a group or a split, `{bucket: count}`. With `buckets`, just those, zeros included; else the largest
      first, and `none` for null or absent. A group's split is `{the group's bucket: {bucket: count}}`.
    - For coverage, a share from 0 to 1. It is null of no records, as is a ratio over 0, and a derived value
      of a null. Ratios are computed before derived keys.
    - For leaders, `[{objectType, recordId, title, value}]`. With `countOf`, or for several scopes, they rank
      at most 100,000 records a page.
    - For transitions, `[{from, to, count}]` of the rollup's present records that existed then.
    - For a trend, `[{at, value}]`, oldest first, and ending at the moment asked.

    A page takes one query for all measures and coverage, one for each group, split and unwind, and up to
    three for each list of leaders. The first page of the present reads the current rows, unless the org is
    written to meanwhile; all else reads every revision. A part that looks back before a prune is
    `HISTORY_PRUNED`, and so is a window with no `timeProperty`. A rollup with unknown keys other than `name`,
    `label`, `description`, `notes` and a group's `subject` is `NOT_RUNNABLE`.
    """
    return await call.runtime.analytics.compute(call.scope, call.path("id"), query)
