"""One request, as a route sees it."""

from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.types import Receive
from starlette.types import Scope as AsgiScope

from memorix_api.gateway import Exchange
from memorix_api.uploads import uploaded
from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format.limits import Limit
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope
from memorix_data.services.access import Claims

_BODY_BYTES_PER_ORG = 4 * Limit.BODY.most
_BODY_BYTES_PER_WORKER = 8 * Limit.BODY.most
_SMALL_BODY_BYTES = 64 * 1024
_SMALL_BODY_OVERDRAFT = 1.25
"""Small bodies may pass both budgets by this factor, so that large ones never shut them out."""
_MOST_PARAMETERS = 50


@dataclass(slots=True)
class Call:
    runtime: Runtime
    scope: Scope
    asgi: AsgiScope
    receive: Receive
    exchange: Exchange
    bodies: Counter[str]
    """The bytes of request bodies that each org has in this worker."""
    held: int = 0

    def header(self, name: str) -> str | None:
        return header_text(self.exchange, name.encode())

    def path(self, name: str) -> str:
        return str(self.asgi["path_params"][name])

    def parameters(self) -> dict[str, str]:
        try:
            query = self.asgi["query_string"].decode()
            pairs = parse_qsl(query, keep_blank_values=True, errors="strict", max_num_fields=_MOST_PARAMETERS)
        except ValueError:
            message = f"The query string has to be UTF-8, with at most {_MOST_PARAMETERS} parameters."
            raise MemorixError(Code.BAD_REQUEST, message) from None
        parameters = dict(pairs)
        if len(parameters) < len(pairs):
            [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
            raise MemorixError.at(Code.BAD_REQUEST, pointer(name), "this parameter is given more than once")
        return parameters

    def chunks(self, *, bounded: bool = False) -> AsyncIterator[bytes]:
        """The body as it arrives, inflated. Unless `bounded`, it may be of any size and take any time."""
        return uploaded(self.receive, self.header("content-encoding"), bounded=bounded)

    async def body(self) -> bytes:
        """The whole body. It is refused as soon as it passes its limit, or a budget of memory."""
        Limit.BODY.check(int(self.exchange.headers.get(b"content-length", 0)))
        parts = []
        async for chunk in self.chunks(bounded=True):
            parts.append(chunk)
            self._hold(len(chunk))
        return b"".join(parts)

    def _hold(self, size: int) -> None:
        if not size:
            return
        self.held += size
        self.bodies[self.scope.org] += size
        Limit.BODY.check(self.held)
        allowance = _SMALL_BODY_OVERDRAFT if self.held <= _SMALL_BODY_BYTES else 1
        if self.bodies[self.scope.org] > _BODY_BYTES_PER_ORG * allowance:
            raise MemorixError(Code.BUSY, "This org has too many large requests under way.")
        if self.bodies.total() > _BODY_BYTES_PER_WORKER * allowance:
            raise MemorixError(Code.BUSY, "The service has too many large requests under way.")

    def release(self) -> None:
        if self.held:
            self.bodies[self.scope.org] -= self.held
            if not self.bodies[self.scope.org]:
                del self.bodies[self.scope.org]


def header_text(exchange: Exchange, name: bytes) -> str | None:
    value = exchange.headers.get(name)
    try:
        return None if value is None else value.decode()
    except UnicodeDecodeError:
        raise MemorixError(Code.BAD_REQUEST, f"The header {name.decode()} has to be UTF-8.") from None


def claims_of(exchange: Exchange) -> Claims:
    scheme, _, key = (header_text(exchange, b"authorization") or "").partition(" ")
    agents = header_text(exchange, b"x-memorix-agent-ids")
    agent_ids = tuple(dict.fromkeys(filter(None, map(str.strip, agents.split(","))))) if agents else None
    return Claims(
        key=key.strip() if scheme.lower() == "bearer" else None,
        org=header_text(exchange, b"x-memorix-org-id"),
        caller=header_text(exchange, b"x-memorix-caller") or None,
        agent_ids=agent_ids or None,
    )
