"""Access keys."""

from memorix_api.calls import Call
from memorix_api.replies import Reply
from memorix_api.routing import Docs, Router
from memorix_data.format.shapes import Shape
from memorix_data.scope import Grant
from memorix_data.services import replies
from memorix_data.services.access import KeyRequest

router = Router("Keys")

_KEY = {"orgId": "docs-example", "caller": "nightly-lander", "scopes": ["read", "write"]}


class KeysQuery(Shape):
    org_id: str | None = None


@router.route("POST /api/keys", Grant.ADMIN, Docs(_KEY, (201,), reply=replies.NewKey))
async def create_key(call: Call, body: KeyRequest) -> Reply:
    """Make a key, which is shown only this once"""
    return Reply.json(await call.runtime.access.create_key(call.scope, body), 201)


@router.route("GET /api/keys", Grant.ADMIN, Docs())
async def list_keys(call: Call, query: KeysQuery) -> replies.Items[replies.StoredKey]:
    """List keys"""
    return await call.runtime.access.list_keys(call.scope, query.org_id)


@router.route(
    "DELETE /api/keys/{id}", Grant.ADMIN, Docs(parameters={"id": "the id of a key"}, after="POST /api/keys")
)
async def revoke_key(call: Call) -> replies.Revoked:
    """Revoke a key, on every worker within two seconds"""
    return await call.runtime.access.revoke_key(call.scope, call.path("id"))
