"""The object store over GraphQL."""

from typing import Annotated, Any, NotRequired

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from memorix_api.calls import Call
from memorix_api.lazy_import import import_aside
from memorix_api.routing import Docs, Needs, Router, with_warnings
from memorix_data.errors import Issue, MemorixError
from memorix_data.format.shapes import Shape
from memorix_data.format.values import Json, JsonObject, parse_json

router = Router("Agents")

_EXAMPLE = {"query": '{ findObjects(memoryRef: "default::market", type: "competitor") { objects total } }'}


def _members(value: Json) -> Json:
    """Clients spell no members as "" or [], and some send the object as JSON text."""
    if value in ("", []):
        return None
    try:
        return parse_json(value.encode()) if isinstance(value, str) else value
    except MemorixError:
        raise ValueError("expected an object, or one as JSON text") from None


_Members = Annotated[JsonObject | None, BeforeValidator(_members)]


class GraphqlRequest(Shape):
    query: str
    variables: _Members = None
    operation_name: str | None = None
    extensions: _Members = Field(None, description="Only `runId` is read: the run of the mutations.")


class GraphqlReply(TypedDict):
    data: NotRequired[dict[str, Any] | None]
    errors: NotRequired[list[dict[str, Any]]]
    extensions: NotRequired[dict[str, Any]]


@router.route("POST /graphql", Needs.A_KEY, Docs(_EXAMPLE, reply=GraphqlReply))
async def run_graphql(call: Call, body: GraphqlRequest, warnings: list[Issue]) -> JsonObject:
    """Create, read, merge, delete and find flat objects

    A refused operation is in `errors`, with its code in `extensions.code`. Warnings are in the reply's
    own `extensions.warnings`.
    """
    await import_aside("memorix_api.graphql.execution")
    from memorix_api.graphql.execution import execute

    reply = await execute(call, body, warnings)
    return reply | {"extensions": with_warnings({}, warnings)} if warnings else reply
