"""What the lean routing saves: three routes of one worker, declared again in FastAPI's own way."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Query, Request
from starlette.routing import Mount

from benchmarks import memorix
from benchmarks.load import Turns
from benchmarks.tables import ratios
from memorix_api.app import create_app
from memorix_api.calls import claims_of
from memorix_api.gateway import EXCHANGE
from memorix_data.scope import Scope
from memorix_data.services.reader import OneRequest

_PREFIX = "/fastapi"


def application() -> FastAPI:
    """Both kinds of route pass the same gateway, check the same key and call the same service method."""
    app, own = create_app(), FastAPI()

    async def scope_of(request: Request) -> Scope:
        return await app.state.runtime.access.scope_for(claims_of(request.scope[EXCHANGE]))

    Scoped, Sent = Annotated[Scope, Depends(scope_of)], Annotated[dict[str, Any], Body()]

    # With a return type, FastAPI has pydantic write the JSON, which is its quickest way.
    @own.get("/api/data/content/one")
    async def get(scope: Scoped, query: Annotated[OneRequest, Query()]) -> dict[str, Any]:
        return await app.state.runtime.reader.one(scope, query)

    @own.post("/api/data/content")
    async def create(scope: Scoped, body: Sent) -> dict[str, Any]:
        return await app.state.runtime.content.write(scope, body)

    @own.post("/v1/query")
    async def page(scope: Scoped, body: Sent) -> dict[str, Any]:
        return await app.state.runtime.search.query(scope, body)

    app.router.routes.insert(0, Mount(_PREFIX, own))
    return app


def report(mongo_url: str, scratch: Path, turns: Turns) -> None:
    command = [sys.executable, "-m", "uvicorn", "--factory", f"{__name__}:application", "--port={port}"]
    command += ["--no-access-log", f"--app-dir={Path(__file__).parent.parent}"]
    figures, pairs = {}, []
    with memorix.service(mongo_url, scratch, *command) as server:
        loads = memorix.loads(server)
        for name, work in (("Create", "create"), ("Get", "get"), ("Filtered list", "list")):
            lean, own = loads[work], f"{name}, FastAPI's way"
            figures |= turns.compare({name: lean, own: replace(lean, path=_PREFIX + lean.path)})
            pairs.append((name, own))
    ratios(figures, *pairs)
