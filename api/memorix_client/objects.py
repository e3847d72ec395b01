"""Flat objects, through GraphQL."""

from collections.abc import Mapping
from itertools import count
from typing import TypedDict, Unpack

from memorix_client.connection import Connection, backoff, wire
from memorix_client.errors import ServiceError
from memorix_client.replies import Json, JsonObject
from memorix_client.steps import Pause, Steps, call

_ARGUMENT_TYPES = {
    "memoryRef": "String!",
    "type": "String!",
    "ref": "ID!",
    "fields": "JSON!",
    "key": "String",
    "name": "String",
    "reason": "String",
    "hard": "Boolean",
    "match": "JSON",
    "where": "JSON",
    "sort": "JSON",
    "limit": "Int",
    "offset": "Int",
}


class ObjectSearch(TypedDict, total=False):
    match: Mapping[str, Json] | None
    where: Mapping[str, Json] | None
    sort: Mapping[str, str] | None
    limit: int | None
    offset: int | None


class Objects(Connection):
    @call
    def create_object(
        self,
        memory_ref: str,
        type: str,
        fields: Mapping[str, Json],
        *,
        key: str | None = None,
        name: str | None = None,
        run_id: str | None = None,
    ) -> Steps[JsonObject]:
        """`memory_ref` is `org::agent`. Returns `{id, type, ...fields}`."""
        arguments = wire(memory_ref=memory_ref, type=type, fields=fields, key=key, name=name)
        return self._graphql("mutation", "createObject", arguments, run_id=run_id)

    @call
    def get_object(self, ref: str) -> Steps[JsonObject | None]:
        return self._graphql("query", "object", wire(ref=ref))

    @call
    def update_object(
        self, ref: str, fields: Mapping[str, Json], *, reason: str | None = None, run_id: str | None = None
    ) -> Steps[JsonObject]:
        """Merge `fields` into the object, one level deep."""
        return self._graphql(
            "mutation", "updateObject", wire(ref=ref, fields=fields, reason=reason), run_id=run_id
        )

    @call
    def delete_object(self, ref: str, *, hard: bool = False, run_id: str | None = None) -> Steps[bool]:
        return self._graphql("mutation", "deleteObject", wire(ref=ref, hard=hard), run_id=run_id)

    @call
    def find_objects(self, memory_ref: str, type: str, **search: Unpack[ObjectSearch]) -> Steps[JsonObject]:
        """`{objects, total}`, and `warnings` if there are any."""
        arguments = wire(memory_ref=memory_ref, type=type, **search)
        return self._graphql("query", "findObjects", arguments, "{ objects total }")

    def _graphql(
        self, kind: str, field: str, arguments: JsonObject, selection: str = "", run_id: str | None = None
    ) -> Steps[Json]:
        declared = ", ".join(f"${name}: {_ARGUMENT_TYPES[name]}" for name in arguments)
        passed = ", ".join(f"{name}: ${name}" for name in arguments)
        body = {"query": f"{kind} ({declared}) {{ {field}({passed}) {selection} }}", "variables": arguments}
        if run_id is not None:
            body["extensions"] = wire(run_id=run_id)
        reads = kind == "query"
        for attempt in count():
            reply = yield from self._send("POST", "/graphql", body, repeatable=reads)
            if not reply.get("errors"):
                # Only a search's result has room for warnings: any key of an object may be one of its fields.
                warnings = selection and reply.get("extensions", {}).get("warnings")
                return reply["data"][field] | {"warnings": warnings} if warnings else reply["data"][field]
            first = reply["errors"][0]
            error = ServiceError(
                {"code": "BAD_REQUEST", "message": first["message"], **first.get("extensions", {})}
            )
            # GraphQL reports overload inside a 200, where the retry by status cannot see it.
            passing = error.code == "BUSY" or (reads and error.code == "STORAGE_UNAVAILABLE")
            if not passing or attempt >= self._retries:
                break
            yield Pause(backoff(attempt))
        raise error
