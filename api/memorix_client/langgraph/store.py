"""LangGraph's operations, as requests of the client."""

import asyncio
import warnings
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice, takewhile

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from memorix_client.clients import Client
from memorix_client.errors import ServiceError, ServiceWarning
from memorix_client.langgraph import records
from memorix_client.langgraph.filters import conditions
from memorix_client.replies import JsonObject, Record

_MOST = 1000
"""Items in a batch or a page of the service's."""
_VECTOR_WAIT_SECONDS = 2
_OVERTAKEN = ("RECORD_NOT_FOUND", "REVISION_CONFLICT")
"""A delete of nothing, or a refresh of what has since been deleted or put again."""
_OF_SCHEMAS = ("PATH_UNKNOWN", "TYPE_MISMATCH")
"""Warnings that say nothing of values that have no schema."""


class MemorixStore(BaseStore):
    """A store in the client's org. `fields` are the paths that a query reads, unless a put names its own.

    Items are records of the type `langgraph-items`, and a delete erases one with its history. Once the pack
    is installed, the scopes `read` and `write` suffice. The async methods run the client in a thread. A batch
    is not atomic.

    - A query searches by keywords, and by meaning too if the service runs `minilm`. Up to 1,000 matches come
      first. The other items follow with no score, oldest first, as all do without a query.
    - Filters are strict about types: `True` is not 1, `"5"` is not above 4, and an absent value fails a
      comparison. A list that holds objects has to be matched whole, with `$eq`.
    - A TTL is in minutes by the client's clock, plus up to 1%. An expired item is never returned. A read
      renews it by a write, unless `refresh_ttl` is false.
    - `list_namespaces` lists those that hold an item, of up to 100,000 under the prefix.
    """

    supports_ttl = True

    def __init__(
        self, client: Client, *, ttl: TTLConfig | None = None, fields: Sequence[str] | None = None
    ) -> None:
        if not isinstance(client, Client):
            raise TypeError("MemorixStore takes a memorix_client.Client, for its async methods too")
        self.ttl_config = ttl
        self._client, self._fields = client, fields
        self._is_installed = False

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, reads see none of their batch's puts, and a key's last put wins."""
        ops = list(ops)
        for op in ops:
            validate_op_namespace(op)
            if isinstance(op, SearchOp | ListNamespacesOp) and min(op.limit, op.offset) < 0:
                raise ValueError("limit and offset cannot be negative")
        self._install()
        now = _now()
        results: list[Result] = []
        refreshes: dict[str, JsonObject | None] = {}
        puts: dict[str, JsonObject] = {}
        for op in ops:
            found: list[Record] = []
            match op:
                case GetOp():
                    found = self._get(op, now)
                    results.append(Item(**records.item_fields(found[0])) if found else None)
                case SearchOp():
                    found = list(islice(self._matches(op, now), op.offset, op.offset + op.limit))
                    results.append(
                        [SearchItem(**records.item_fields(each), score=each.get("score")) for each in found]
                    )
                case ListNamespacesOp():
                    results.append(self._namespaces(op, now))
                case PutOp():
                    put = records.mutation(op, self._fields, now)
                    puts[put["recordId"]] = put
                    results.append(None)
                case _:
                    raise TypeError(f"a {type(op).__name__} is not an operation of a store")
            if isinstance(op, GetOp | SearchOp) and op.refresh_ttl:
                refreshes |= {each["recordId"]: records.refresh(each, now) for each in found}
        self._write([each for each in (refreshes | puts).values() if each])
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """In a thread, so that one store serves any event loop, and code that has none."""
        return await asyncio.to_thread(self.batch, list(ops))

    def _install(self) -> None:
        """A pack that is there stays as it is, since its owner may have changed its language or model."""
        if not self._is_installed:
            try:
                self._client.raw_pack(records.AGENT)
            except ServiceError as error:
                if error.code != "AGENT_NOT_FOUND":
                    raise
                self._client.ensure(records.PACK)
            self._is_installed = True

    def _get(self, op: GetOp, now: datetime) -> list[Record]:
        try:
            record = self._client.get(
                records.TYPE, records.CONTENT_TYPE, records.record_id(op.namespace, op.key)
            )
        except ServiceError as error:
            if error.code != "RECORD_NOT_FOUND":
                raise
            return []
        return [] if records.expires_by(record, now) else [record]

    def _matches(self, op: SearchOp, now: datetime) -> Iterator[Record]:
        """Those that match the query, best first, and then the others, oldest first."""
        query = _query(op.namespace_prefix, now, conditions(op.filter or {}))
        query["limit"] = min(op.offset + op.limit, _MOST)
        best: list[Record] = []
        if op.query and not op.query.isspace():
            page = self._client.query_page(
                query | {"search": {"text": op.query, "wait": _VECTOR_WAIT_SECONDS}}
            )
            for each in page["warnings"]:
                if each["code"] not in _OF_SCHEMAS:
                    warnings.warn(ServiceWarning(each["path"], each["code"], each["message"]), stacklevel=1)
            best = page["records"]
        yield from best
        given = {each["recordId"] for each in best}
        pages = self._client.query_pages(query | {"sort": [{"path": "_system.createdAt"}]})
        yield from (each for page in pages for each in page["records"] if each["recordId"] not in given)

    def _namespaces(self, op: ListNamespacesOp, now: datetime) -> list[tuple[str, ...]]:
        wanted = op.match_conditions or ()
        prefix = next((each.path for each in wanted if each.match_type == "prefix"), ())
        query = _query(list(takewhile(lambda label: label != "*", prefix)), now)
        pages = self._client.query_pages(query | {"groupBy": ["data.namespace"]})
        held = (records.labels(group["key"][0]) for page in pages for group in page["groups"])
        cut = {each[: op.max_depth] for each in held if all(_fits(each, one) for one in wanted)}
        return sorted(cut)[op.offset : op.offset + op.limit]

    def _write(self, items: Sequence[JsonObject]) -> None:
        for start in range(0, len(items), _MOST):
            for result in self._client.batch(items[start : start + _MOST])["results"]:
                if result["status"] == "failed" and result["error"]["code"] not in _OVERTAKEN:
                    raise ServiceError(result["error"])


def _now() -> datetime:
    return datetime.now(UTC)


def _query(prefix: Sequence[str], now: datetime, more: Iterable[JsonObject] = ()) -> JsonObject:
    """The service deletes an expired record only within a minute."""
    live = {"data.namespace": {"$prefix": records.joined(prefix)}, "$not": {"data.expiresAt": {"$lte": now}}}
    return {"find": records.TYPE, "where": {"$and": [live, *more]}}


def _fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    size = len(condition.path)
    if len(namespace) < size:
        return False
    part = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, part, strict=True))
