"""Queries, abstracts, relationships and vectors."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from typing import Any, Literal, Unpack
from urllib.parse import quote

from memorix_client.connection import Connection, Time, paged, wire
from memorix_client.errors import ServiceWarning
from memorix_client.records import Mutation
from memorix_client.replies import BatchReply, Group, HeldPaths, Json, JsonObject, QueryPage, Record
from memorix_client.steps import Items, Steps, call, iterator
from memorix_client.tables import LARGEST_PAGE, Columns, is_ranked

_RELATIONSHIPS = "/api/data/relationships"
_FRAMES_TO_THE_LOOP = 5
"""From a page's fetch, through `paged` and the client, to the code that iterates."""


class Queries(Connection):
    @iterator
    def query(self, query: Mapping[str, Json]) -> Items[Record]:
        """Every record that matches. The query's `limit` is the size of a page."""
        if _gives_groups(query):
            raise ValueError(
                "groupBy and measures give groups in place of records; use groups or query_pages"
            )
        return _contents(self._fetch("/v1/query", query), "records")

    @iterator
    def groups(self, query: Mapping[str, Json]) -> Items[Group]:
        """Every group of a query that has `groupBy` or `measures`."""
        if not _gives_groups(query):
            raise ValueError("a query with neither groupBy nor measures has no groups; use query")
        return _contents(self._fetch("/v1/query", query), "groups")

    @call
    def paths(self, object_type: str, content_type: str | None = None) -> Steps[HeldPaths]:
        """What a sample of live records really holds: each path, with its types and examples."""
        return self._get("/api/data/paths", object_type=object_type, content_type=content_type)

    @call
    def query_page(self, query: Mapping[str, Json]) -> Steps[QueryPage]:
        """One page, with its `related`, `total`, `groups` and `warnings`."""
        return self._send("POST", "/v1/query", query, repeatable=True)

    @iterator
    def query_pages(self, query: Mapping[str, Json]) -> Items[QueryPage]:
        return paged(self._fetch("/v1/query", query), None)

    @call
    def search(
        self,
        /,
        text: str,
        find: str | None = None,
        *,
        where: Mapping[str, Json] | None = None,
        mode: Literal["hybrid", "keyword", "vector"] | None = None,
        wait: float | None = None,
        limit: int = 10,
        **query: Json,
    ) -> Steps[QueryPage]:
        """The best matches, in every type unless `find` names one. Other query keys go in snake_case."""
        body = wire(
            find=find, search=wire(text=text, mode=mode, wait=wait), where=where, limit=limit, **query
        )
        return self._send("POST", "/v1/query", body, repeatable=True)

    @iterator
    def snapshot(self, query: Mapping[str, Json]) -> Items[QueryPage]:
        """The pages of a query, all as of one `atTxTime`."""
        return paged(self._fetch("/v1/snapshot", query), None)

    @call
    def query_table(self, query: Mapping[str, Json]) -> Steps[Any]:
        """Every page of one snapshot, or the groups, as a `pyarrow.Table`. It needs the extra `files`."""
        if find_spec("pyarrow") is None:
            raise ModuleNotFoundError("query_table needs pyarrow: in the clone, pip install '.[files]'")
        fetch = _telling(
            self._fetch("/v1/query" if is_ranked(query) else "/v1/snapshot", {"limit": LARGEST_PAGE, **query})
        )
        page = yield from fetch(None)
        columns = Columns(query)
        rows = list(columns.rows(page))
        while cursor := page["nextCursor"]:
            page = yield from fetch(cursor)
            rows += columns.rows(page)
        return columns.arrow(rows)

    @iterator
    def compare(
        self, query: Mapping[str, Json], before: Mapping[str, Time], after: Mapping[str, Time]
    ) -> Items[JsonObject]:
        """Pages of `added`, `removed` and `changed` between two `{atValidTime?, atTxTime?}`."""

        def fetch(cursor: str | None) -> Steps[Json]:
            body = {"query": {**query, **wire(cursor=cursor)}, "from": before, "to": after}
            return self._send("POST", "/v1/compare", body, repeatable=True)

        return paged(fetch, None)

    @iterator
    def abstract(self, abstract_id: str, *, page_size: int | None = None) -> Items[JsonObject]:
        """The members of an abstract or platform interface, each with its `properties`."""
        return self._listing(f"/api/data/abstracts/{quote(abstract_id, safe='')}", limit=page_size)

    @call
    def patch_abstract(
        self,
        abstract_id: str,
        object_type: str,
        record_id: str,
        set: Mapping[str, Json],
        **mutation: Unpack[Mutation],
    ) -> Steps[JsonObject]:
        """Write properties through their reverse bindings, atomically."""
        body = wire(object_type=object_type, record_id=record_id, set=set, **mutation)
        return self._send(
            "PATCH", f"/api/data/abstracts/{quote(abstract_id, safe='')}", body, repeatable=False
        )

    @iterator
    def view(self, view_id: str, *, page_size: int | None = None) -> Items[JsonObject]:
        """The items of a view's remembered fetch."""
        path = f"/api/data/views/{quote(view_id, safe='')}"
        return _contents(lambda cursor: self._get(path, limit=page_size, cursor=cursor), "items")

    @call
    def relate(
        self,
        items: Iterable[Mapping[str, Json]],
        *,
        observed_at: Time | None = None,
        run_id: str | None = None,
    ) -> Steps[BatchReply]:
        """Link and unlink: `{op?, relationshipDefinitionId, from, to, data?}` each."""
        listed = list(items)
        only_links = all(item.get("op", "link") == "link" for item in listed)
        body = wire(items=listed, observed_at=observed_at, run_id=run_id)
        return self._send("POST", _RELATIONSHIPS, body, repeatable=only_links)

    @iterator
    def relationships(
        self,
        record_id: str | None = None,
        *,
        object_type: str | None = None,
        definition_id: str | None = None,
        direction: str | None = None,
        page_size: int | None = None,
    ) -> Items[JsonObject]:
        """Edges, explicit and discovered. `object_type` narrows a `record_id` that several types hold."""
        filters = wire(record_id=record_id, relationship_definition_id=definition_id, direction=direction)
        return self._listing(_RELATIONSHIPS, **filters, object_type=object_type, limit=page_size)

    @call
    def discover(self, definition_id: str, *, run_id: str | None = None) -> Steps[JsonObject]:
        """Run a definition's discovery rules on the records that are older than them."""
        body = wire(relationship_definition_id=definition_id, run_id=run_id)
        return self._send("POST", f"{_RELATIONSHIPS}/discover", body, repeatable=True)

    @call
    def put_vectors(
        self, model: str, items: Iterable[Mapping[str, Json]], *, run_id: str | None = None
    ) -> Steps[JsonObject]:
        """Store your own vectors: an address and `vector` each."""
        body = wire(model=model, items=list(items), run_id=run_id)
        return self._send("PUT", "/api/data/vectors", body, repeatable=True)

    def _fetch(self, path: str, query: Mapping[str, Json]) -> Callable[[str | None], Steps[Json]]:
        return lambda cursor: self._send("POST", path, {**query, **wire(cursor=cursor)}, repeatable=True)


def _gives_groups(query: Mapping[str, Json]) -> bool:
    return bool(query.get("groupBy") or query.get("measures"))


def _contents(fetch: Callable[[str | None], Steps[Json]], key: str) -> Items[Json]:
    """What the pages hold under `key`."""
    return paged(_telling(fetch), key)


def _telling(fetch: Callable[[str | None], Steps[Json]]) -> Callable[[str | None], Steps[Json]]:
    """Each warning of the pages is issued once, as a `ServiceWarning`."""
    told: list[JsonObject] = []

    def telling(cursor: str | None) -> Steps[Json]:
        page = yield from fetch(cursor)
        for each in page.get("warnings", ()):
            if each not in told:
                told.append(each)
                warning = ServiceWarning(each["path"], each["code"], each["message"])
                warnings.warn(warning, stacklevel=_FRAMES_TO_THE_LOOP)
        return page

    return telling
