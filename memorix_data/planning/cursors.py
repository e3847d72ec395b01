"""Signed cursors: a position that only the request which produced it can resume."""

import base64
import hmac
import zlib
from dataclasses import dataclass, field

import orjson

from memorix_data.errors import Code, MemorixError
from memorix_data.format.values import Json

_SIGNATURE_LENGTH = 24


@dataclass(frozen=True, slots=True)
class Cursors:
    """Cursors are URL-safe, and hold in every process that has the same secret."""

    secret: bytes = field(repr=False)

    def seal(self, position: Json, *bound_to: Json) -> str:
        """A cursor that opens only with the same `bound_to`, key order aside. It is signed, not hidden."""
        body = _text(zlib.compress(orjson.dumps(position)))
        return self._signature(body, bound_to) + body

    def open(self, cursor: str, *bound_to: Json) -> Json:
        """The sealed position, or BAD_CURSOR."""
        signature, body = cursor[:_SIGNATURE_LENGTH], cursor[_SIGNATURE_LENGTH:]
        if not (cursor.isascii() and hmac.compare_digest(signature, self._signature(body, bound_to))):
            message = "the cursor was altered, or comes from another query, org or list of agents"
            raise MemorixError.at(Code.BAD_CURSOR, "/cursor", message)
        return orjson.loads(zlib.decompress(base64.urlsafe_b64decode(body + "==")))

    def _signature(self, body: str, bound_to: Json) -> str:
        # The text is signed, not its bytes: base64 has spare bits, which would let an altered cursor pass.
        signed = orjson.dumps([body, bound_to], option=orjson.OPT_SORT_KEYS)
        return _text(hmac.digest(self.secret, signed, "sha256"))[:_SIGNATURE_LENGTH]


def _text(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")
