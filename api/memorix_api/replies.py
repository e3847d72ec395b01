"""Replies as bytes, and the one place that renders an error."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

import orjson
from starlette.types import Receive, Scope, Send

from memorix_data.errors import Code, MemorixError
from memorix_data.format.values import Json

_ERROR_HEADERS = {
    Code.BUSY: {"retry-after": "1"},
    Code.INDEX_NOT_READY: {"retry-after": "1"},
    Code.REQUEST_TIMEOUT: {"connection": "close"},
    Code.UNSUPPORTED_ENCODING: {"accept-encoding": "gzip"},
    Code.STORAGE_UNAVAILABLE: {"retry-after": "2"},
    Code.UNAUTHENTICATED: {"www-authenticate": "Bearer"},
}


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    media_type: str = "application/json"

    @classmethod
    def json(cls, value: Json, status: int = 200, **headers: str) -> "Reply":
        return cls(orjson.dumps(value), status, headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name.encode(), value.encode()) for name, value in self.headers.items()]
        if self.status != 304:
            headers += [
                (b"content-type", self.media_type.encode()),
                (b"content-length", b"%d" % len(self.body)),
            ]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


@dataclass(frozen=True, slots=True)
class Stream:
    """A reply of any length. A failure before its first chunk is an ordinary error; a later one cuts it."""

    chunks: AsyncGenerator[bytes, None]
    media_type: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self.chunks) as chunks:
            chunk: bytes | None = await anext(chunks)
            headers = [(b"content-type", self.media_type.encode())]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            left = asyncio.create_task(_disconnection(receive))
            try:
                while chunk is not None and not left.done() and scope["method"] != "HEAD":
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    chunk = await anext(chunks, None)
            finally:
                left.cancel()
        await send({"type": "http.response.body", "body": b""})


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def error_reply(error: MemorixError, request_id: str) -> Reply:
    headers = dict(_ERROR_HEADERS.get(error.code, ()))
    if error.code is Code.METHOD_NOT_ALLOWED:
        headers["allow"] = ", ".join(error.details["allow"])
    return Reply(orjson.dumps(error.to_json() | {"request_id": request_id}), error.code.status, headers)
