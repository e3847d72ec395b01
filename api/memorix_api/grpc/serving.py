"""The service `memorix.v1.Memorix`.

A call is handed to the application as a request to its REST route, so access, limits, logs and metrics
are that route's own.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote

import grpc
import orjson
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import BytesValue  # on the wire, the same as both messages
from grpc import StatusCode
from starlette.types import ASGIApp, Message, Scope

from memorix_api.gateway import EXCHANGE
from memorix_data.errors import Code, MemorixError, StartupError
from memorix_data.format.limits import MIB, Limit

_SERVICE = "memorix.v1.Memorix"
_ROUTES = {"Query": "/v1/query", "Snapshot": "/v1/snapshot"}
_HEADERS = {"authorization", "x-memorix-org-id", "x-memorix-agent-ids", "x-memorix-caller", "x-request-id"}
_STATUSES = {
    400: StatusCode.INVALID_ARGUMENT,
    401: StatusCode.UNAUTHENTICATED,
    403: StatusCode.PERMISSION_DENIED,
    404: StatusCode.NOT_FOUND,
    408: StatusCode.DEADLINE_EXCEEDED,
    410: StatusCode.OUT_OF_RANGE,
    413: StatusCode.RESOURCE_EXHAUSTED,
    429: StatusCode.RESOURCE_EXHAUSTED,
    500: StatusCode.INTERNAL,
    501: StatusCode.UNIMPLEMENTED,
    503: StatusCode.UNAVAILABLE,
}
_GRACE_SECONDS = 12
"""A read ends within 10."""
_LONGEST_DETAILS = 7000
"""Past 8 KiB of trailers, a client may drop them, and the status too."""
_LONGEST_CUT_MESSAGE = 500


@asynccontextmanager
async def serving(app: ASGIApp, host: str, port: int) -> AsyncIterator[None]:
    """Serve beside the other workers. On leaving, the calls under way are answered first."""
    # A message a little past the limit gets as far as the application, which names the limit.
    options = [("grpc.so_reuseport", 1), ("grpc.max_receive_message_length", Limit.BODY.most + MIB)]
    # Declared as streams, so that a request is read only once its key has been accepted.
    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        name: grpc.stream_unary_rpc_method_handler(partial(_answer, app, name)) for name in _ROUTES
    }
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(_SERVICE, methods)], options=options
    )
    try:
        server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except RuntimeError:
        raise StartupError(f"gRPC cannot listen on {host}:{port}: pass another --grpc-port.") from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(_GRACE_SECONDS)


@dataclass(slots=True)
class _Call:
    """One call, as the two channels of an ASGI request."""

    context: "grpc.aio.ServicerContext[bytes, bytes]"
    request: Scope
    name: str
    is_read: bool = False
    status: int = 500
    body: list[bytes] = field(default_factory=list)

    async def receive(self) -> Message:
        if self.is_read:
            await asyncio.Future()  # when a client leaves, gRPC cancels the whole call
        self.is_read = True
        self.request[EXCHANGE].route = self.name  # for logs and metrics, even if no reply follows
        message = await self.context.read()
        try:
            body = BytesValue.FromString(message).value if isinstance(message, bytes) else b""
        except DecodeError:
            raise MemorixError(Code.BAD_REQUEST, "The message is not a QueryRequest.") from None
        return {"type": "http.request", "body": body}

    async def send(self, message: Message) -> None:
        self.request[EXCHANGE].route = self.name
        self.status = message.get("status", self.status)
        self.body.append(message.get("body", b""))


async def _answer(
    app: ASGIApp, method: str, _requests: object, context: "grpc.aio.ServicerContext[bytes, bytes]"
) -> bytes:
    # Metadata is ASCII unless its name ends in -bin, which is how a caller in another script travels.
    given = ((name.removesuffix("-bin"), value) for name, value in context.invocation_metadata() or ())
    headers = [
        (name.encode(), value.encode() if isinstance(value, str) else value)
        for name, value in given
        if name in _HEADERS
    ]
    request: Scope = {
        "type": "http",
        "method": "POST",
        "path": _ROUTES[method],
        "query_string": b"",
        "headers": headers,
    }
    call = _Call(context, request, f"/{_SERVICE}/{method}")
    await app(request, call.receive, call.send)
    context.set_trailing_metadata((("x-request-id", request[EXCHANGE].request_id),))
    body = b"".join(call.body)
    if call.status != 200:
        await context.abort(_STATUSES.get(call.status, StatusCode.FAILED_PRECONDITION), _details(body))
    return BytesValue(value=body).SerializeToString()


def _details(error: bytes) -> str:
    """The error's JSON; if that is too long for a trailer, without its issues and with its message cut."""
    if len(quote(error[: _LONGEST_DETAILS + 1], safe=' "{}[]:,/')) <= _LONGEST_DETAILS:
        return error.decode()
    whole = orjson.loads(error)
    brief = {key: whole[key] for key in ("code", "request_id", "next")}
    return orjson.dumps(brief | {"message": whole["message"][:_LONGEST_CUT_MESSAGE]}).decode()
