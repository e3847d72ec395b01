"""What every request passes through: its id, the guard against web pages, errors, logs and metrics."""

import ipaddress
import random
import re
import time
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from memorix_api import observability
from memorix_api.dispatch import Dispatch
from memorix_api.replies import error_reply
from memorix_data.errors import Code, MemorixError
from memorix_data.settings import Settings

EXCHANGE = "memorix.exchange"
_CLIENT_LEFT = 499
_REQUEST_ID = re.compile(rb"[A-Za-z0-9._-]{1,64}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})


@dataclass(slots=True)
class Exchange:
    """What is known of a request so far. It is in the ASGI scope under `EXCHANGE`."""

    request_id: str
    headers: dict[bytes, bytes]
    route: str = "other"
    org: str | None = None
    status: int | None = None


class Gateway:
    def __init__(self, app: Dispatch, settings: Settings) -> None:
        self._app = app
        self._is_open = settings.admin_key is None
        self._mcp_origins = {origin.encode() for origin in settings.mcp_origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers = time.perf_counter(), dict(scope["headers"])
        sent_id = headers.get(b"x-request-id")
        request_id = (
            sent_id.decode()
            if sent_id and _REQUEST_ID.fullmatch(sent_id)
            else f"{random.getrandbits(96):024x}"
        )
        exchange = scope[EXCHANGE] = Exchange(request_id, headers)

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                exchange.status = message["status"]
                marks = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", ()), *marks]
            await send(message)

        try:
            scope["path"] = self._app.route_path(scope["path"])
            self._guard(scope["path"], headers.get(b"host", b"localhost"), headers.get(b"origin"))
            await self._app(scope, receive, send_marked)
        except ClientDisconnect:
            pass
        except Exception as error:
            refusal = as_refusal(error, request_id)
            # Once a reply has begun, returning without ending it makes the server cut the connection.
            if exchange.status is None:
                await error_reply(refusal, request_id)(scope, receive, send_marked)
        finally:
            method = scope["method"] if scope["method"] in _METHODS else "OTHER"
            seconds = time.perf_counter() - started
            observability.observe(
                request_id, method, exchange.route, exchange.status or _CLIENT_LEFT, seconds, exchange.org
            )
        return None

    def _guard(self, path: str, host: bytes, origin: bytes | None) -> None:
        if self._is_open:
            if not _is_local(host, origin):
                raise MemorixError(
                    Code.FORBIDDEN, "Without keys the service refuses a foreign Host or Origin."
                )
        elif origin is not None and path == "/mcp":  # the protocol requires this, keys or not
            own = (b"http://" + host.lower(), b"https://" + host.lower())
            if origin.lower() not in (*own, *self._mcp_origins):
                raise MemorixError(
                    Code.FORBIDDEN, "/mcp refuses an Origin that is not in MEMORIX_MCP_ORIGINS."
                )


def as_refusal(error: Exception, request_id: str) -> MemorixError:
    if isinstance(error, MemorixError):
        return error
    if isinstance(error, HTTPException) and error.status_code < 500:
        if error.status_code == 404:
            return MemorixError(Code.NOT_FOUND, "There is no such route.")
        return MemorixError(Code.BAD_REQUEST, error.detail)
    observability.log_failure(request_id, error)
    return MemorixError(Code.INTERNAL, "The service met a fault of its own.")


@lru_cache(maxsize=64)
def _is_local(host: bytes, origin: bytes | None) -> bool:
    """Keeps web pages out, whether they point their own name at loopback or post from another site."""
    try:
        served = urlsplit(f"//{host.decode()}")
        page = served if origin is None else urlsplit(origin.decode())
        return _is_loopback(served.hostname) and _is_loopback(page.hostname) and page.port == served.port
    except ValueError:
        return False


def _is_loopback(name: str | None) -> bool:
    return name == "localhost" or ipaddress.ip_address(name or "").is_loopback
