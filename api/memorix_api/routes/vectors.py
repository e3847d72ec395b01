"""Callers' own vectors."""

from memorix_api import shapes
from memorix_api.calls import Call
from memorix_api.routing import Docs, Router
from memorix_data.format.values import JsonObject
from memorix_data.rules.vectors import VectorsRequest
from memorix_data.scope import Grant

router = Router("Queries")

_ITEM = {"objectType": "risks", "contentType": "snapshots", "recordId": "register/riskId/R-1"}
_VECTORS = {"model": "m1", "items": [_ITEM | {"vector": [0.1, 0.2, 0.3]}]}


@router.route("PUT /api/data/vectors", Grant.WRITE, Docs(shapes.Results, _VECTORS))
async def put_vectors(call: Call, body: VectorsRequest) -> JsonObject:
    """Store your own vectors for up to 1,000 records"""
    return await call.runtime.vectors.put(call.scope, body)
