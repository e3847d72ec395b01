"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from fastapi import FastAPI
from fastapi.telemetry import TelemetryConfig
from starlette.types import ASGIApp

from memorix_api import explorer, graphql, mcp, observability
from memorix_api.dispatch import Dispatch
from memorix_api.gateway import Gateway
from memorix_api.openapi import openapi_document
from memorix_api.routes import (
    analytics,
    keys,
    landing,
    metadata,
    orgs,
    pipelines,
    queries,
    records,
    runs,
    service,
    vectors,
    work,
)
from memorix_api.routing import Endpoint, routes_of
from memorix_data.format.values import JsonObject
from memorix_data.runtime import Duties, Runtime
from memorix_data.settings import Settings

_ROUTERS = (
    records.router,
    queries.router,
    analytics.router,
    work.router,
    graphql.router,
    mcp.router,
    landing.router,
    runs.router,
    pipelines.router,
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
        root = self.state.settings.root_path
        return _document() | {"servers": [{"url": root}]} if root else _document()

    def build_middleware_stack(self) -> ASGIApp:
        """The gateway alone: it renders every error, and FastAPI's own five layers would only add cost."""
        settings = self.state.settings
        return Gateway(Dispatch(self.router, settings.root_path), settings)


@cache
def _document() -> JsonObject:
    return openapi_document(ENDPOINTS)


def create_app(settings: Settings | None = None, duties: Duties = Duties.ALL) -> FastAPI:
    """The service. With no settings, they are read from the environment."""
    settings = settings or Settings()
    observability.configure(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with Runtime.open(settings, duties) as runtime:
            app.state.runtime = runtime
            yield

    # FastAPI's own telemetry would record query strings, which hold record ids.
    telemetry: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False}
    app = _Application(lifespan=lifespan, openapi_url=None, redirect_slashes=False, telemetry=telemetry)
    app.router.routes.extend(routes_of(ENDPOINTS))
    app.state.settings = settings
    return app
