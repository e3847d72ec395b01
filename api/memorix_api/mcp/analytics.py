"""The tool for the packs' rollups."""

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from memorix_api.mcp.tools import Effect, Result, fitted, tool
from memorix_data.format.shapes import Text, parse
from memorix_data.format.values import JsonObject
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.analytics import AnalyticsPage


class _Request(AnalyticsPage):
    id: Text = Field(description="One of the `analytics` that describeCatalog lists.")
    cursor: SkipJsonSchema[None] = None


@tool("runAnalytics", _Request, Effect.READS)
async def run_analytics(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Result:
    """Compute a rollup that a pack declares: counts, groups, leaders, trends and the like. It writes nothing.

    Returns {at, items: [{scope, values}], truncated, warnings}. A rollup with a scope has an item for each
    of its values; `scope` picks one. `atValidTime` (RFC 3339) asks what the values were then. Read the
    warnings before you trust a zero.
    """
    request = parse(_Request, arguments)
    reply: JsonObject = dict(await runtime.analytics.compute(scope, request.id, request))
    reply["truncated"] = reply.pop("nextCursor") is not None
    return fitted(reply, "items")


TOOLS = (run_analytics,)
