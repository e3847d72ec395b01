"""Carries MCP between standard input and output and a service's `/mcp`, without rewriting a message."""

import asyncio
import json
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
from mcp import types
from mcp.shared import inbound

from memorix_data.errors import StartupError

_TIMEOUT = httpx.Timeout(300, connect=10)


def relay(locate: Callable[[], str], headers: Mapping[str, str], *, proxies: bool) -> None:
    """Return once the input has ended and each request is answered. `locate` gives the service's URL."""

    async def run() -> None:
        encoded = {name.encode(): value.encode() for name, value in headers.items()}
        async with httpx.AsyncClient(headers=encoded, timeout=_TIMEOUT, trust_env=proxies) as http:
            await _Session(http, locate).run()

    asyncio.run(run())


@dataclass(slots=True)
class _Session:
    http: httpx.AsyncClient
    locate: Callable[[], str]
    version: str | None = None
    """The protocol's, where a handshake has settled it."""
    under_way: dict[str | int, asyncio.Task[None]] = field(default_factory=dict)

    async def run(self) -> None:
        lines = _input_lines()
        async with asyncio.TaskGroup() as tasks:
            while line := await lines.get():
                if not line.strip():
                    continue
                try:
                    message = json.loads(line)
                except (ValueError, RecursionError):
                    _write(_error(None, types.PARSE_ERROR, "This line is not JSON."))
                    continue
                match message:
                    case {"method": str(), "id": str() | int() as request_id}:
                        self.under_way[request_id] = tasks.create_task(self._answer(line, message))
                    case {
                        "method": "notifications/cancelled",
                        "params": {"requestId": str() | int() as ended},
                    }:
                        # Its connection closes, which is how the service learns of it.
                        if task := self.under_way.pop(ended, None):
                            task.cancel()
                    case {"method": str()} if "id" not in message:
                        pass  # the service keeps no session that a notification could change
                    case _:
                        _write(_error(None, types.INVALID_REQUEST, "Expected one JSON-RPC request."))

    async def _answer(self, line: bytes, request: dict[str, Any]) -> None:
        try:
            url = (await asyncio.to_thread(self.locate)).rstrip("/")
            response = await self.http.post(f"{url}/mcp", content=line, headers=self._headers(request))
            reply = self._reply(request, response)
        except StartupError as error:
            reply = _error(request["id"], types.INTERNAL_ERROR, str(error))
        except httpx.HTTPError as error:
            said = f"No answer from {url}: {str(error) or type(error).__name__}."
            if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                said += " A write may have committed, so read first."
            reply = _error(request["id"], types.INTERNAL_ERROR, said)
        self.under_way.pop(request["id"], None)
        _write(reply)

    def _headers(self, request: dict[str, Any]) -> dict[str, str]:
        """Over HTTP, the protocol wants some of a message repeated in headers."""
        repeated = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: self.version,
            inbound.MCP_METHOD_HEADER: request["method"],
        }
        match request.get("params"):
            case {"_meta": {types.PROTOCOL_VERSION_META_KEY: version}, **params}:
                repeated[inbound.MCP_PROTOCOL_VERSION_HEADER] = version
                repeated[inbound.MCP_NAME_HEADER] = params.get("name")
        return {
            name: inbound.encode_header_value(value.encode(errors="replace").decode())
            for name, value in repeated.items()
            if isinstance(value, str)
        }

    def _reply(self, request: dict[str, Any], response: httpx.Response) -> bytes:
        """What the service refuses before the protocol, such as a bad key, becomes the request's error."""
        body: Any = None
        with suppress(ValueError):
            body = response.json()
        match body:
            case {"jsonrpc": _, "result": result}:
                if request["method"] == "initialize":
                    self.version = result["protocolVersion"]
                return response.content
            case {"jsonrpc": _, "error": _}:
                return json.dumps(body | {"id": request["id"]}).encode()
            case {"code": code, "message": message}:
                return _error(request["id"], types.INTERNAL_ERROR, f"{code}: {message}", data=body)
        said = f"{response.url} answered {response.status_code}, but not as the Memorix service does."
        return _error(request["id"], types.INTERNAL_ERROR, said)


def _input_lines() -> asyncio.Queue[bytes]:
    """They end with an empty one. The thread that waits for them never holds up an exit."""
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def read() -> None:
        # A reader of its own: at exit, the interpreter would abort on the busy lock of `sys.stdin`.
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            for line in stream:
                loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    return lines


def _error(request_id: str | int | None, code: int, message: str, **more: Any) -> bytes:
    error = {"code": code, "message": message, **more}
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "error": error}).encode()


def _write(message: bytes) -> None:
    with suppress(BrokenPipeError):  # the client has gone, so its input ends too
        sys.stdout.buffer.write(message.strip() + b"\n")
        sys.stdout.buffer.flush()
