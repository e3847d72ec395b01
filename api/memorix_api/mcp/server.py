"""The protocol side of the tools. Each request stands alone, so any worker can answer it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import orjson
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

from memorix_api.calls import Call
from memorix_api.departure import while_connected
from memorix_api.gateway import as_refusal
from memorix_api.mcp import analytics, functions, memory, objects, records, writing
from memorix_api.mcp.tools import INSTRUCTIONS, Effect, Result, Tool, advice
from memorix_api.routing import with_warnings
from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.limits import MIB
from memorix_data.format.shapes import suggestion
from memorix_data.format.values import Json, JsonObject, check_storable

TOOLS = {
    tool.name: tool
    for each in (memory, objects, records, writing, analytics, functions)
    for tool in each.TOOLS
}

_TURN = "memorix.mcp"
_LARGEST_ENVELOPE = MIB
# As on every route, the body is JSON and so is the reply, whatever the request's headers say.
_JSON_HEADERS = {b"content-type": b"application/json", b"accept": b"application/json, text/event-stream"}


@dataclass(frozen=True, slots=True)
class Turn:
    """One message, as an ASGI application.

    A tool's arguments go around the protocol library. Its JSON reader would answer a value that cannot be
    stored with a bare parse error, where the service names the place. So does a structured result, which it
    would copy value by value.
    """

    call: Call
    envelope: bytes
    arguments: JsonObject
    warnings: list[Issue]
    structured: list[orjson.Fragment] = field(default_factory=list)
    """The tool's result, once it has one."""

    @classmethod
    def of(cls, call: Call, message: Json, warnings: Sequence[Issue] = ()) -> "Turn":
        arguments: JsonObject = {}
        match message:
            case {"method": "tools/call", "params": {"arguments": dict(arguments)} as params}:
                message = message | {"params": params | {"arguments": {}}}
        check_storable(message, Code.BAD_REQUEST)
        envelope = orjson.dumps(message)
        if len(envelope) > _LARGEST_ENVELOPE:
            limit = f"Beside a tool's arguments, a message has at most {_LARGEST_ENVELOPE:,} bytes."
            raise MemorixError(Code.LIMIT_EXCEEDED, limit)
        placed = [replace(each, path=each.path.removeprefix("/params/arguments")) for each in warnings]
        return cls(call, envelope, arguments, placed)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": self.envelope}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        start: Message = {}

        async def send_whole(message: Message) -> None:
            if not self.structured:
                await send(message)
            elif message["type"] == "http.response.start":
                start.update(message)
            else:
                reply = orjson.loads(message["body"])
                reply["result"]["structuredContent"] = self.structured[0]
                body = orjson.dumps(reply)
                sized = dict(start["headers"]) | {b"content-length": b"%d" % len(body)}
                await send({**start, "headers": list(sized.items())})
                await send({**message, "body": body})

        headers = [each for each in scope["headers"] if each[0] not in (*_JSON_HEADERS, b"content-length")]
        scope = {**scope, _TURN: self, "headers": [*headers, *_JSON_HEADERS.items()]}
        # The gateway has already judged Host and Origin, so the library's own guard stays off.
        manager = StreamableHTTPSessionManager(_SERVER, json_response=True, stateless=True)

        async def serve() -> None:
            async with manager.run():
                await manager.handle_request(scope, replay, send_whole)

        await while_connected(receive, serve())


def _listed(tool: Tool) -> types.Tool:
    annotations = types.ToolAnnotations(
        read_only_hint=tool.effect is Effect.READS,
        destructive_hint=tool.effect in (Effect.OVERWRITES, Effect.ADDS_OR_OVERWRITES),
        idempotent_hint=tool.effect not in (Effect.ADDS, Effect.ADDS_OR_OVERWRITES),
        open_world_hint=False,
    )
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=tool.schema, annotations=annotations
    )


LISTED = [_listed(tool) for tool in TOOLS.values()]


async def _list_tools(
    context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    return types.ListToolsResult(tools=LISTED)


async def _call_tool(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    """A refusal is a result with `isError`, which a model gets to read."""
    if params.name not in TOOLS:
        hint = suggestion(params.name, TOOLS) or f"; the tools are {', '.join(TOOLS)}."
        raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name[:100]!r}{hint}")
    assert context.request is not None
    turn: Turn = context.request.scope[_TURN]
    try:
        answer = await TOOLS[params.name].answer(turn.call, turn.arguments, turn.warnings)
    except Exception as error:
        request_id = turn.call.exchange.request_id
        refusal = as_refusal(error, request_id)
        return _result(
            turn, refusal.to_json() | {"next": advice(refusal.code), "request_id": request_id}, True
        )
    if not turn.warnings:
        return _result(turn, answer)
    if TOOLS[params.name] not in objects.TOOLS and not isinstance(answer, str):
        return _result(turn, with_warnings(answer, turn.warnings))
    # Any key of a flat object may be one of its fields, so its warnings stand beside it.
    result = _result(turn, answer)
    result.content.append(types.TextContent(text=orjson.dumps(with_warnings({}, turn.warnings)).decode()))
    return result


def _result(turn: Turn, answer: Result, is_error: bool = False) -> types.CallToolResult:
    if isinstance(answer, str):
        return types.CallToolResult(content=[types.TextContent(text=answer)])
    text = orjson.dumps(answer)
    turn.structured.append(orjson.Fragment(text))
    return types.CallToolResult(content=[types.TextContent(text=text.decode())], is_error=is_error)


_SERVER = Server(
    "memorix",
    version=version("memorix-data"),
    instructions=INSTRUCTIONS,
    get_tool_input_schema=lambda name: TOOLS[name].schema if name in TOOLS else None,
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
)
