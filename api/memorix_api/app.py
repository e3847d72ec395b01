"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import NoReturn

from fastapi import FastAPI, Request
from starlette.exceptions import HTTPException

from memorix_api import explorer, graphql, mcp, observability
from memorix_api.gateway import Gateway
from memorix_api.openapi import openapi_document
from memorix_api.routes import keys, landing, metadata, orgs, queries, records, service, vectors
from memorix_api.routing import Endpoint, routes_of
from memorix_data.format.values import JsonObject
from memorix_data.runtime import Runtime
from memorix_data.settings import Settings

# Paths are tried in order, so the busiest come first.
_ROUTERS = (
    records.router,
    queries.router,
    graphql.router,
    mcp.router,
    landing.router,
    vectors.router,
    metadata.router,
    keys.router,
    orgs.router,
    service.router,
    explorer.router,
)
ENDPOINTS: tuple[Endpoint, ...] = tuple(endpoint for router in _ROUTERS for endpoint in router.endpoints)
"""The route table: the application serves nothing else."""


class _Application(FastAPI):
    def openapi(self) -> JsonObject:
        return _document()


@cache
def _document() -> JsonObject:
    return openapi_document(ENDPOINTS)


async def _to_gateway(request: Request, error: Exception) -> NoReturn:
    """The gateway renders the framework's errors like any other."""
    raise error


def create_app(settings: Settings | None = None) -> FastAPI:
    """The service. With no settings, they are read from the environment."""
    settings = settings or Settings()
    observability.configure(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with Runtime.open(settings) as runtime:
            app.state.runtime = runtime
            yield

    app = _Application(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    app.router.routes.extend(routes_of(ENDPOINTS))
    app.add_exception_handler(HTTPException, _to_gateway)
    app.add_middleware(Gateway, is_open=settings.admin_key is None)
    return app
