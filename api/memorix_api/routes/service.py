"""The service itself: health, metrics and the API's documentation."""

from importlib.resources import files

from memorix_api import observability
from memorix_api.calls import Call
from memorix_api.replies import Reply
from memorix_api.routing import Docs, Needs, Router
from memorix_data.errors import Code, MemorixError
from memorix_data.services import replies

router = Router("Service")

_SWAGGER_FILES = {
    "swagger-ui-bundle.js": "text/javascript",
    "swagger-ui.css": "text/css",
    "favicon-32x32.png": "image/png",
}
_DOCS_PAGE = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Memorix API</title>
<link rel="icon" href="docs/favicon-32x32.png">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="api"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#api", validatorUrl: null, deepLinking: true})</script>
</html>
"""


@router.route("GET /health", Needs.NOTHING, Docs())
async def health(call: Call) -> replies.Ok:
    """200 while the process lives"""
    return {"ok": True}


@router.route("GET /ready", Needs.NOTHING, Docs())
async def ready(call: Call) -> replies.Ok:
    """200 while MongoDB takes writes"""
    await call.runtime.check_ready()
    return {"ok": True}


@router.route("GET /metrics", Needs.NOTHING, Docs(media_type="text/plain", reply=str))
async def metrics(call: Call) -> Reply:
    """Prometheus metrics, of all workers together"""
    body, media_type = observability.metrics_text()
    return Reply(body, media_type=media_type)


@router.route("GET /openapi.json", Needs.NOTHING)
async def openapi(call: Call) -> Reply:
    return Reply.json(call.asgi["app"].openapi())


@router.route("GET /docs", Needs.NOTHING)
async def docs(call: Call) -> Reply:
    return Reply(_DOCS_PAGE, media_type="text/html; charset=utf-8")


@router.route("GET /docs/{name}", Needs.NOTHING)
async def docs_asset(call: Call) -> Reply:
    name = call.path("name")
    if name not in _SWAGGER_FILES:
        raise MemorixError(Code.NOT_FOUND, "There is no such file.")
    return Reply(
        files("fastapi_swagger.resources").joinpath(name).read_bytes(), media_type=_SWAGGER_FILES[name]
    )
