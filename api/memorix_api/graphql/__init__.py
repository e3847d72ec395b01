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

    The mutations of one document commit one by one: a refusal stops the rest, but does not undo the earlier
    ones. In a `JSON` literal a bare word is a string; send keys such as `$ref` in a variable. Introspection
    is on.

    **Objects**, here and in the MCP tools:

    - A type stands for its leading content type and default variant. An agent that does not see that one
      works on the first that it does see, and the ids say so: `org:type/contentType:recordId`. A `ref` may
      also be `org::agent::type:recordId`.
    - A `key` holds no `:`, and is generated if omitted. A deleted key comes back with only the new fields.
      `name` becomes the title, and is by default the field `name` or `title`, else the key.
    - `id` and `type` cannot be written, filtered or sorted as fields; a record's own are hidden, and survive
      merges. An update stores null, and replaces a nested object whole. There is no `stepId`, `takeOver` or
      `expectedRevision`.
    - `match` and `sort` read a field as its declared type, and missing values sort last. A key like
      `$._system.modifiedAt` reads the envelope. `limit` is 20 by default and 200 at most, and a page may end
      early, so add the number of objects received to `offset`.
    - `where` is at most 4 deep, with 32 leaves, and `in` takes 100 values. `as` casts to `text`, `number`,
      `datetime` or `boolean`, and a value that fails the cast does not match. `ne` also matches an absent
      field, and `between` is inclusive.

    **Limits.** A document has at most 1,048,576 characters, 10,000 tokens, and 1,000 selections 20 deep. An
    operation has at most 50 aliases, and 8 repeats of a field. Variables that are used more than once may
    total 32 MiB, and no further field runs once the reply passes that.
    """
    await import_aside("memorix_api.graphql.execution")
    from memorix_api.graphql.execution import execute

    reply = await execute(call, body, warnings)
    return reply | {"extensions": with_warnings({}, warnings)} if warnings else reply
