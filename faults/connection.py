"""A small HTTP client, so that the cores go to the service."""

import http.client
import json
from typing import Any
from urllib.parse import urlencode

from faults.journal import ORG

BROKEN = (OSError, http.client.HTTPException)


class Connection:
    """It never retries: a request is sent once, whatever becomes of it."""

    def __init__(self, port: int, org: str = ORG) -> None:
        self._headers = {"x-memorix-org-id": org}
        self._http = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def send(self, method: str, path: str, body: Any = None, **query: Any) -> tuple[int, Any]:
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

    def items(self, path: str, **query: Any) -> list[Any]:
        """Every page of a list."""
        items: list[Any] = []
        while True:
            status, page = self.send("GET", path, **query)
            if page.get("code") == "RECORD_NOT_FOUND":
                return items
            if status != 200:
                raise RuntimeError(f"GET {path} {query} answered {status}: {page}")
            items += page["items"]
            if not page.get("nextCursor"):
                return items
            query["cursor"] = page["nextCursor"]

    def close(self) -> None:
        """The next request connects again, perhaps to another worker."""
        self._http.close()
