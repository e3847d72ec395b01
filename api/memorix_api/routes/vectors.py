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
    """Store your own vectors for up to 1,000 records

    - An item may add `variant`, and `expectedRevision`: the revision that the vector describes.
    - The record has to be live, and the caller its `writer`, if it has one. It takes no new revision.
    - A vector has 1 to 8,192 numbers, kept as 32-bit floats, and not all zero. The first one fixes the length
      for its content type and model name.
    - Where the service itself embeds a content type, it refuses your vectors under that model's name.
    """
    return await call.runtime.vectors.put(call.scope, body)
