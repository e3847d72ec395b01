"""Callers' own vectors."""

from memorix_api.calls import Call
from memorix_api.routing import Docs, Router
from memorix_data.rules.vectors import VectorsRequest
from memorix_data.scope import Grant
from memorix_data.services import replies

router = Router("Queries")

_ITEM = {"objectType": "risks", "contentType": "snapshots", "recordId": "register/risk/R-1"}
_VECTORS = {"model": "docs-example", "items": [_ITEM | {"vector": [0.1, 0.2, 0.3]}]}


@router.route("PUT /api/data/vectors", Grant.WRITE, Docs(_VECTORS, doubles=False))
async def put_vectors(call: Call, body: VectorsRequest) -> replies.Results:
    """Store your own vectors for up to 1,000 records"""
    return await call.runtime.vectors.put(call.scope, body)
