"""One client of one worker, which journals all that it asks and is told."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

from faults.connection import BROKEN, Connection
from faults.journal import OBJECT_TYPE, ORG, Action, Exchange, Journal, Key, Operation

CONTENT = "/api/data/content"
_METHODS = {"read": "GET", "write": "POST", "patch": "PATCH", "delete": "DELETE"}


class Client:
    def __init__(self, name: str, port: int, journal: Journal, random: Random) -> None:
        self.name, self.journal, self.random = name, journal, random
        self.connection = Connection(port)
        self.last = Exchange(port, "", 0, 0, 0, "")
        self.served = 0.0
        """When it sent its latest request that the service could take."""
        self._tokens = (f"{name}-{count}" for count in itertools.count())

    def token(self) -> str:
        return next(self._tokens)

    def operation(
        self, action: Action, key: Key, data: dict[str, Any] | None = None, **more: Any
    ) -> Operation:
        """Its data holds its token. A patch's is in this client's own field, so a lost update shows."""
        token = self.token()
        signed = {"write": {"written": token}, "patch": {self.name: token}}.get(action, {})
        return Operation(token, action, key, signed and signed | (data or {}), **more)

    def ask(self, method: str, path: str, body: Any = None, **query: Any) -> dict[str, Any]:
        """The reply, which is empty if there was none."""
        started = time.monotonic()
        try:
            status, reply = self.connection.send(method, path, body, **query)
        except BROKEN as error:
            status, reply = 0, {"code": "NO_ANSWER"} if isinstance(error, TimeoutError) else {}
        self.last = Exchange(self.last.port, path, started, time.monotonic(), status, reply.get("code", ""))
        self.journal.exchanges.append(self.last)
        if status not in (0, 429, 503):
            self.served = started
        return dict(reply)

    def send(self, operation: Operation, **more: Any) -> Operation:
        request, method = request_for(operation) | more, _METHODS[operation.action]
        if operation.action == "read":
            reply = self.ask(method, f"{CONTENT}/one", **address_of(operation.key))
        elif operation.action == "delete":
            reply = self.ask(method, CONTENT, **request)
        else:
            reply = self.ask(method, CONTENT, request)
        return self._note([operation], reply)[0]

    def batch(self, operations: Sequence[Operation], *, atomic: bool = False) -> list[Operation]:
        if atomic:
            operations = [replace(each, atomic_batch=operations[0].token) for each in operations]
        items = [{"op": each.action, **request_for(each)} for each in operations]
        return self._note(
            operations, self.ask("POST", f"{CONTENT}/batch", {"items": items, "atomic": atomic})
        )

    def land(self, writes: Sequence[Operation]) -> None:
        """A landing has one reason for all its records."""
        writes = [replace(each, token=token) for token in [self.token()] for each in writes]
        request = {"mappingId": "feed", "payloads": list(map(request_for, writes)), "reason": writes[0].token}
        self._note(writes, self.ask("POST", "/api/data/land", request))

    def _note(self, operations: Sequence[Operation], reply: dict[str, Any]) -> list[Operation]:
        results = (
            reply["results"] if self.last.status == 200 and "results" in reply else [reply] * len(operations)
        )
        done = [
            replace(operation, started=self.last.started, ended=self.last.ended, **_outcome(result))
            for operation, result in zip(operations, results, strict=True)
        ]
        self.journal.operations.extend(done)
        return done


def address_of(key: Key) -> dict[str, Any]:
    return {"objectType": OBJECT_TYPE, "contentType": key[0], "recordId": key[1]}


def request_for(operation: Operation) -> dict[str, Any]:
    options = {"reason": operation.token, "expectedRevision": operation.expected, "lease": operation.lease}
    request = address_of(operation.key) | {name: each for name, each in options.items() if each is not None}
    if operation.action == "write":
        identifier = {"issuer": ORG, "kind": "id", "value": operation.key[1]}
        request["concept"] = {"title": operation.data["written"], "identifiers": {"primary": identifier}}
        request["data"] = operation.data
    elif operation.action == "patch":
        request["set"] = {f"data.{name}": value for name, value in operation.data.items()}
    return request


def _outcome(result: dict[str, Any]) -> dict[str, Any]:
    error = result.get("error", result)
    if not result or error.get("code") in ("STORAGE_UNAVAILABLE", "NO_ANSWER"):
        return {}
    if "code" in error:
        return {"outcome": error["code"], "revision": error.get("currentRevision", 0)}
    if "data" in result:
        return {"outcome": "found", "revision": result["revision"], "data": result["data"]}
    return {"outcome": result["status"], "revision": result.get("record", result)["revision"]}
