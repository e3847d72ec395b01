"""The tool for the packs' functions."""

from memorix_api.mcp.fitting import Listing, fitted
from memorix_api.mcp.tools import Effect, tool
from memorix_data.format.shapes import Text, parse
from memorix_data.format.values import JsonObject
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.work.shapes import RunRequest, Wait


class _Request(RunRequest):
    agent_id: Text
    id: Text
    object_type: str | None = None
    wait: Wait = 10


@tool("runFunction", _Request, Effect.QUEUES)
async def run_function(runtime: Runtime, scope: Scope, arguments: JsonObject) -> Listing:
    """Ask a function from describeCatalog. If queued, repeat."""
    request = parse(_Request, arguments)
    reply: JsonObject = dict(await runtime.functions.run(scope, request.agent_id, request.id, request))
    uncut = fitted(reply, "reads") if "reads" in reply else None
    return Listing(reply, ["answer.data", "reads"], "use findRecords with select", uncut=uncut)


TOOLS = (run_function,)
