"""The object store over GraphQL."""

from typing import Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from memorix_api.calls import Call
from memorix_api.lazy_import import import_aside
from memorix_api.routing import Docs, Needs, Router, with_warnings
from memorix_data.errors import Issue
from memorix_data.format.shapes import Shape
from memorix_data.format.values import JsonObject

router = Router("Agents")

_EXAMPLE = {"query": '{ findObjects(memoryRef: "default::market", type: "competitor") { objects total } }'}


class GraphqlRequest(Shape):
    query: str
    variables: JsonObject | None = None
    operation_name: str | None = None
    extensions: JsonObject | None = Field(None, description="Ignored.")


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

    reply = await execute(call, body.query, body.variables or {}, body.operation_name, warnings)
    return reply | {"extensions": with_warnings({}, warnings)} if warnings else reply
