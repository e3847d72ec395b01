"""A request's body as it arrives: in time, and inflated."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from memorix_data.errors import Code, MemorixError
from memorix_data.format.limits import MIB, Limit

_STALL_SECONDS = 30
_SLOWEST_RATE = 16 * 1024
_GZIP = 16 + zlib.MAX_WBITS
# Some programs name their charset in this header, and send the body as it is.
_PLAIN = {"", "identity", "utf-8", "utf8"}


def uploaded(receive: Receive, encoding: str | None, *, bounded: bool) -> AsyncIterator[bytes]:
    """No body may stall. A `bounded` one may neither trickle nor pass the body limit as it is sent."""
    chunks = _arriving(receive, bounded)
    if encoding is None:
        return chunks
    codings = [name for each in encoding.lower().split(",") if (name := each.strip()) not in _PLAIN]
    if codings not in ([], ["gzip"], ["x-gzip"]):
        raise MemorixError(Code.UNSUPPORTED_ENCODING, f"The Content-Encoding {encoding!r:.100} is not read.")
    return _inflated(chunks) if codings else chunks


async def _arriving(receive: Receive, bounded: bool) -> AsyncIterator[bytes]:
    more, size, patience = True, 0, float(_STALL_SECONDS)
    while more:
        asked = time.monotonic()
        try:
            async with asyncio.timeout(patience):
                message = await receive()
        except TimeoutError:
            fault = f"came slower than {_SLOWEST_RATE:,} bytes a second, or stalled" if bounded else "stalled"
            raise MemorixError(Code.REQUEST_TIMEOUT, f"The body {fault}, after {size:,} bytes.") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, more = message.get("body", b""), message.get("more_body", False)
        size += len(chunk)
        if bounded:
            Limit.BODY.check(size)
            # Waiting spends patience and bytes earn it back, but a quick start buys no later trickle.
            patience = min(patience - (time.monotonic() - asked) + len(chunk) / _SLOWEST_RATE, _STALL_SECONDS)
        yield chunk


async def _inflated(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A mebibyte at most at a time, however far a chunk inflates. A gzip file may have several members."""
    member = zlib.decompressobj(_GZIP)
    async for chunk in chunks:
        rest = chunk
        while rest:
            if member.eof:
                member = zlib.decompressobj(_GZIP)
            try:
                piece = member.decompress(rest, MIB)
            except zlib.error as error:
                raise MemorixError(Code.BAD_ENCODING, f"The body is not valid gzip ({error}).") from None
            rest = member.unused_data if member.eof else member.unconsumed_tail
            yield piece
            await asyncio.sleep(0)
    if not member.eof:
        raise MemorixError(Code.BAD_ENCODING, "The body ends before its gzip stream does.")
