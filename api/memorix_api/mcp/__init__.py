"""Tools for language models, over the Model Context Protocol."""

from starlette.types import ASGIApp

from memorix_api.calls import Call
from memorix_api.lazy_import import import_aside
from memorix_api.routing import Needs, Router
from memorix_data.format.values import parse_json

router = Router("Agents")


@router.route("POST /mcp", Needs.A_KEY)
async def run_mcp(call: Call) -> ASGIApp:
    """The streamable HTTP transport. The protocol describes itself, so OpenAPI leaves it out."""
    await import_aside("memorix_api.mcp.server")
    from memorix_api.mcp.server import Turn

    return Turn.of(call, parse_json(await call.body()))
