"""Tools for language models, over the Model Context Protocol."""

from starlette.types import ASGIApp

from memorix_api.calls import Call
from memorix_api.lazy_import import import_aside
from memorix_api.routing import Needs, Router
from memorix_data.errors import Issue
from memorix_data.format.decimals import parse_with_warnings

router = Router("Agents")


@router.route("POST /mcp", Needs.A_KEY)
async def run_mcp(call: Call, warnings: list[Issue]) -> ASGIApp:
    """The streamable HTTP transport. The protocol describes itself, so OpenAPI leaves it out."""
    await import_aside("memorix_api.mcp.server")
    from memorix_api.mcp.server import Turn

    message, rounded = parse_with_warnings(await call.body())
    return Turn.of(call, message, warnings + rounded)
