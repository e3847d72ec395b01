"""A small HTTP client, so that the cores go to the service."""

import http.client
import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from faults.journal import ORG

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 120
BROKEN = (OSError, http.client.HTTPException)


class Connection:
    def __init__(self, port: int, org: str = ORG) -> None:
        self._headers = {"x-memorix-org-id": org}
        self._http = http.client.HTTPConnection(LOOPBACK, port, timeout=60)

    def send(self, method: str, path: str, body: Any = None, **query: Any) -> tuple[int, Any]:
        """Once, whatever becomes of it."""
        target = f"{path}?{urlencode(query)}" if query else path
        try:
            self._http.request(
                method, target, None if body is None else json.dumps(body).encode(), self._headers
            )
            response = self._http.getresponse()
            return response.status, json.loads(response.read())
        except BROKEN:
            self.close()
            raise

    def insist(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Send until it is answered. A run that exists was started by a request whose answer was lost."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(*BROKEN):
                status, reply = self.send(method, path, body, **query)
                if status < 300 or reply["code"] in ("RUN_EXISTS", "RECORD_NOT_FOUND"):
                    return reply
                if status not in (429, 503):
                    raise RuntimeError(f"{method} {path} answered {status}: {reply}")
            time.sleep(0.1)
        raise TimeoutError(f"{method} {path} went unanswered for {PATIENCE_SECONDS} s.")

    def items(self, path: str, **query: Any) -> list[Any]:
        """Every page of a list. That of a missing record is empty."""
        items: list[Any] = []
        while True:
            page = self.insist("GET", path, **query)
            items += page.get("items", ())
            if not page.get("nextCursor"):
                return items
            query["cursor"] = page["nextCursor"]

    def close(self) -> None:
        self._http.close()
