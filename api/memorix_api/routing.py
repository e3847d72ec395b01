"""Declaring routes. One declaration drives access, parsing and the OpenAPI document.

A handler takes a `Call`, and may take `query` and `body`, each annotated with its shape. What
reading the request warns of joins the reply's `warnings`, unless the handler takes `warnings` to place them
itself. FastAPI's own dependency and encoding machinery would cost more than most of these handlers do, so it
is not used.
"""

import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import BaseModel
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Send
from starlette.types import Scope as AsgiScope

from memorix_api import conditions
from memorix_api.calls import Call, claims_of
from memorix_api.departure import while_connected
from memorix_api.gateway import EXCHANGE
from memorix_api.replies import Reply
from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.decimals import parse_with_warnings
from memorix_data.format.shapes import parse
from memorix_data.format.values import Json, parse_json
from memorix_data.rules.requests import Options, WriteRequest
from memorix_data.scope import Grant, Scope

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Mapping[str, object] | ASGIApp]])

_NOBODY = Scope()


class Needs(Enum):
    """For a route that no one grant guards."""

    NOTHING = auto()
    """It serves nothing of any org."""
    A_KEY = auto()
    """Each operation behind it checks its own grant."""


_WRITING = (Grant.WRITE, Grant.METADATA, Grant.PURGE, Needs.A_KEY)


@dataclass(frozen=True, slots=True)
class Described:
    """`body: Annotated[Json, Described(Shape)]` documents a body that the service validates itself."""

    shape: Any


@dataclass(frozen=True, slots=True)
class Docs:
    """What the OpenAPI document says of a route, beside its handler's docstring and shapes."""

    example: Json = None
    """A body. On the demo an example works, and takes nothing away. What it makes is named `docs-example`."""
    statuses: tuple[int, ...] = (200,)
    reply: Any = None
    """The shape of the reply, for a handler whose return type does not give it."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Request headers of its own, and what each means."""
    etag: str | None = None
    """What the reply's `ETag` is for, if it has one."""
    doubles: bool = True
    """Whether it stores a body's decimals as doubles, and so warns of those that a double cannot hold."""
    media_type: str = "application/json"
    also_text: bool = False
    """Whether it can reply with plain text instead."""
    body_media_type: str | None = None
    """For a handler that reads the body itself."""
    optional_body: bool = False
    """Whether no body stands for `{}`."""
    parameters: Mapping[str, Json] = field(default_factory=dict)
    """The example's values for the path and the query string."""
    after: str | None = None
    """The route whose example makes what this one's needs."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    method: str
    path: str
    needs: Grant | Needs
    handler: Callable[..., Awaitable[Mapping[str, object] | ASGIApp]]
    query: type[BaseModel] | None
    body: type[BaseModel] | Described | None
    tag: str
    docs: Docs
    takes_warnings: bool

    async def answer(self, call: Call) -> ASGIApp:
        arguments, warnings = await self._read(call)
        if self.takes_warnings:
            arguments["warnings"], warnings = warnings, []
        work = self.handler(call, **arguments)
        # A handler that reads the body itself needs `receive` for that.
        watched = self.needs in _WRITING and (self.body or self.query)
        answer = await (while_connected(call.receive, work) if watched else work)
        if callable(answer):
            return answer
        created = 201 in self.docs.statuses and answer.get("status") == "created"
        started = 202 in self.docs.statuses and "dryRun" not in answer
        status = 201 if created else 202 if started else 200
        return Reply.json(with_warnings(answer, warnings) if warnings else answer, status)

    async def _read(self, call: Call) -> tuple[dict[str, Any], list[Issue]]:
        arguments: dict[str, Any] = {}
        warnings: list[Issue] = []
        expected, writes = None, self.needs in _WRITING
        if self.docs.headers is conditions.ON_A_RECORD:
            expected = conditions.expected_revision(call, warnings)
        elif self.method != "GET" and writes:
            warnings += conditions.ignored(call, self.docs.headers)
        if self.query:
            parameters = conditions.expecting(expected, call.parameters())
            arguments["query"] = parse(self.query, parameters, strict=False)
        elif call.asgi["query_string"] and isinstance(self.needs, Grant):
            parse(_NoParameters, call.parameters())
        if self.body:
            text = await call.body() or (b"{}" if self.docs.optional_body else b"")
            value, rounded = (
                parse_with_warnings(text) if writes and self.docs.doubles else (parse_json(text), [])
            )
            value = conditions.expecting(expected, value)
            arguments["body"] = value if isinstance(self.body, Described) else parse(self.body, value)
            warnings += rounded
        return arguments, warnings


def with_warnings(reply: Mapping[str, Any], warnings: Iterable[Issue]) -> dict[str, Any]:
    return {**reply, "warnings": [*reply.get("warnings", ()), *(each.to_json() for each in warnings)]}


class _NoParameters(BaseModel, extra="forbid"):
    pass


@dataclass(slots=True)
class Router:
    tag: str
    endpoints: list[Endpoint] = field(default_factory=list)

    def route(
        self, line: str, needs: Grant | Needs, docs: Docs | None = None
    ) -> Callable[[Handler], Handler]:
        """Declare the handler of a `line` like "GET /api/data/subject". OpenAPI lists those with `docs`."""

        def declare(handler: Handler) -> Handler:
            method, path = line.split()
            shapes = inspect.get_annotations(handler)
            described = replace(docs, reply=docs.reply or shapes["return"]) if docs else Docs()
            body = shapes.get("body")
            if get_origin(body) is Annotated:
                body = get_args(body)[1]
            query = shapes.get("query")
            if _takes_a_revision(body or query):
                described = replace(described, headers=conditions.ON_A_RECORD)
            self.endpoints.append(
                Endpoint(method, path, needs, handler, query, body, self.tag, described, "warnings" in shapes)
            )
            return handler

        return declare


def _takes_a_revision(shape: object) -> bool:
    return shape == Described(WriteRequest) or (isinstance(shape, type) and issubclass(shape, Options))


@dataclass(frozen=True, slots=True)
class Resource:
    """The endpoints of one path, as an ASGI application."""

    endpoints: dict[str, Endpoint]
    bodies: Counter[str]

    async def __call__(self, asgi: AsgiScope, receive: Receive, send: Send) -> None:
        endpoint = self.endpoints.get("GET" if asgi["method"] == "HEAD" else asgi["method"])
        if endpoint is None:
            raise MemorixError(
                Code.METHOD_NOT_ALLOWED, "This route has no such method.", allow=list(self.endpoints)
            )
        exchange, runtime, scope = asgi[EXCHANGE], asgi["app"].state.runtime, _NOBODY
        exchange.route = endpoint.path
        if endpoint.needs is not Needs.NOTHING:
            scope = await runtime.access.scope_for(claims_of(exchange))
            exchange.org = scope.org
            if isinstance(endpoint.needs, Grant):
                scope.require(endpoint.needs)
        call = Call(runtime, scope, asgi, receive, exchange, self.bodies)
        try:
            reply = await endpoint.answer(call)
            await reply(asgi, receive, send)
        finally:
            call.release()


def routes_of(endpoints: Iterable[Endpoint]) -> list[Route]:
    resources: dict[str, Resource] = {}
    bodies: Counter[str] = Counter()
    for endpoint in endpoints:
        resources.setdefault(endpoint.path, Resource({}, bodies)).endpoints[endpoint.method] = endpoint
    return [Route(path, resource) for path, resource in resources.items()]
