"""The tool for the packs' rollups."""

from memorix_api.mcp.fitting import Listing, fitted
from memorix_api.mcp.tools import Effect, tool
from memorix_data.format.shapes import Text, parse
from memorix_data.format.values import JsonObject
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.analytics import AnalyticsPage


class _Request(AnalyticsPage):
    id: Text
    cursor: None = None


@tool("runAnalytics", _Request, Effect.READS, untold=["cursor"], bare=["atTxTime", "scope", "limit"])
async def run_analytics(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """Compute one of the `analytics` that describeCatalog lists. It writes nothing.

    Returns {at, items: [{scope, values}], truncated, warnings}. `atValidTime` (RFC 3339) asks what the
    values were then. Read the warnings before you trust a zero.
    """
    request = parse(_Request, arguments)
    reply: JsonObject = dict(await runtime.analytics.compute(scope, request.id, request))
    reply["truncated"] = reply.pop("nextCursor") is not None
    return Listing(reply, ["items"], "name one scope", uncut=fitted(reply, "items"))


TOOLS = (run_analytics,)
