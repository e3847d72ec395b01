"""HTTP/1.1 as uvicorn speaks it, with offers of an upgrade declined and a bound on a request's head."""

import asyncio

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from memorix_data.format.limits import MIB

_HEAD_SECONDS = 30
_HEAD_BYTES = MIB


class _Parser(httptools.HttpRequestParser):
    unread: bytes = b""
    """What followed a head that offered an upgrade. httptools stops there, and skips the body."""

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        try:
            super().feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self.unread = data[upgrade.args[0] :]


class Protocol(HttpToolsProtocol):
    """A request that offers an upgrade is parsed again without the offer, as RFC 9110 allows."""

    parser: _Parser
    _plain_head = b""
    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._new_parser()
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        while self._plain_head:
            again, self._plain_head = self._plain_head + self.parser.unread, b""
            self._new_parser()
            super().data_received(again)
        # Any byte cancels uvicorn's own timer: one of a head, or of a body that has been refused.
        if self.cycle is None or self.cycle.response_complete:
            self._await_head()
        if self.scope and "method" not in self.scope:
            self._head_bytes += len(data)
            if self._head_bytes > _HEAD_BYTES:
                self.send_400_response(f"The request's headers pass {_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        if self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers):
            version = self.parser.get_http_version().encode()
            line = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, version)
            kept = (b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
            self._plain_head = b"".join([line, *kept, b"\r\n"])
        else:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._plain_head:
            super().on_message_complete()

    def _new_parser(self) -> None:
        self.parser = _Parser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn sets its own

    def _await_head(self) -> None:
        self._head_timer = self._head_timer or self.loop.call_later(_HEAD_SECONDS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
        self._head_timer, self._head_bytes = None, 0
