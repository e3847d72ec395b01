"""One step's pages. A fetch ends without an error only if nothing suggests that the source has more."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import requests
from dlt.sources.helpers.rest_client.client import RESTClient
from dlt.sources.helpers.rest_client.paginators import BasePaginator

from memorix_cli.errors import CommandError
from memorix_cli.keyed import entries, takes_entries
from memorix_cli.numbers import read_number, rounded
from memorix_cli.pages import Pages, scalars_around
from memorix_cli.pipelines import paging, sessions
from memorix_cli.pipelines.allowance import Allowance, Secrets, without_query
from memorix_data.errors import MemorixError
from memorix_data.format.paths import Path, path_text, value_at
from memorix_data.format.values import Json, JsonObject, parse_json
from memorix_data.metadata.pipelines.shapes import Land, SinglePage, Source

_MOST_EMPTY_PAGES = 1000
_PAGING_HINT = "Say how the provider pages, in the step's `paginate`."
_CAUSES = {
    requests.exceptions.SSLError: "TLS failed; its certificate may not be trusted",
    requests.Timeout: "it did not answer in time",
    requests.TooManyRedirects: "it redirects in a loop",
    requests.exceptions.ChunkedEncodingError: "the connection was cut",
    requests.ConnectionError: "the connection was refused or cut",
    requests.exceptions.ContentDecodingError: "its compression is broken",
    UnicodeEncodeError: "a secret holds a character that cannot go in a header",
}


@dataclass(frozen=True, slots=True)
class Page:
    number: int
    document: Json
    payloads: list[Json]
    warnings: list[dict[str, str]]


class Fetch:
    """Making one contacts nobody, and raises unless the runner allows what the step needs."""

    def __init__(self, step: Land, mapping: JsonObject, source: Source, allowance: Allowance) -> None:
        endpoint = mapping["endpoint"]
        joined = f"{source.base_url.rstrip('/')}/{endpoint.lstrip('/')}" if endpoint else source.base_url
        self.url: str = endpoint if endpoint.startswith(("http://", "https://")) else joined
        self._step, self._source, self._keyed = step, source, takes_entries(mapping)
        self._secrets = Secrets(source, self.url, allowance)

    def pages(self, params: JsonObject) -> Iterator[Page]:
        """Raises CommandError, in words that hold no secret, no query and nothing of a payload."""
        with sessions.session_for(self._source, self._secrets) as session:
            reader = _Reader(session, self._step, self.url, keyed=self._keyed)
            try:
                yield from reader.pages(params)
                return
            except CommandError as error:
                body = error.body
            except (requests.RequestException, ValueError, TypeError, AttributeError) as error:
                # The libraries' messages quote URLs and replies.
                unread = "it does not say where the next page is, in the way that `paginate` expects"
                other = "a link is malformed" if isinstance(error, requests.RequestException) else unread
                cause = next((text for kind, text in _CAUSES.items() if isinstance(error, kind)), other)
                body = {
                    "code": "FETCH_FAILED",
                    "message": f"{cause[0].upper()}{cause[1:]}.",
                }
            hidden = self._secrets.hidden
            message = f"Page {reader.number} of {without_query(self.url)}: {body['message']}"
            raise CommandError(hidden(message), hidden(body.get("next", "")), body["code"])


class _Reader(RESTClient):
    """dlt takes a reply with nothing at the selector for an empty page. Here that is an error."""

    def __init__(self, session: requests.Session, step: Land, url: str, *, keyed: bool) -> None:
        super().__init__("", session=session, data_selector="$")
        self.number = 1
        self._step, self._url, self._keyed = step, url, keyed
        self._items = None if step.items is None else paging.path_in(step.items)
        self._document: Json = None
        self._may_repeat_first = False

    def pages(self, params: JsonObject) -> Iterator[Page]:
        declared = paging.paginator(self._step.paginate) if self._step.paginate else None
        query = {name: _spelled(value) for name, value in params.items()}
        seen: dict[str | bytes, int] = {}
        said, empty, count = None, 0, 0
        for data in self.paginate(self._url, params=query, paginator=declared, hooks={"response": []}):
            payloads, warnings = rounded(list(data))
            digest = blake2b(json.dumps(payloads).encode(), digest_size=16).digest()
            earlier = seen.get(data.response.url) or (seen.get(digest) if payloads else None)
            empty = 0 if payloads else empty + 1
            if not earlier:
                seen[data.response.url] = seen[digest] = self.number
                said, count = self._note(said, len(payloads)), count + len(payloads)
                yield Page(self.number, self._document, payloads, warnings)
            elif not (self._may_repeat_first and self.number == 2):
                raise CommandError(f"It is page {earlier} again: paging loops.", _PAGING_HINT, "PAGING_LOOP")
            if empty >= _MOST_EMPTY_PAGES:
                raise CommandError(f"{empty:,} pages in a row were empty.", _PAGING_HINT, "PAGING_LOOP")
            if not (data.paginator.has_next_page and data.request.url):  # some end with an empty link
                break
            self.number += 1
        step = self._step
        wants_part = isinstance(step.paginate, SinglePage) and not (step.sync or step.incremental)
        around = _without(self._document, self._items or ())
        more = paging.more_than(data.response, around, self.number, count, empty=empty > 0)
        if (doubt := (said and said.doubt()) or more) and not wants_part:
            raise CommandError(f"The source may have more: {doubt}.", _PAGING_HINT, "SOURCE_INCOMPLETE")

    def extract_response(self, response: requests.Response, data_selector: Any) -> list[Json]:
        if response.status_code not in (200, 203):
            retried = response.status_code == 429 or response.status_code >= 500
            times = f", after {sessions.ATTEMPTS} attempts" if retried else ""
            raise CommandError(f"The provider answered {response.status_code}{times}.", None, "FETCH_FAILED")
        try:
            self._document = parse_json(response.content, read_number)
        except MemorixError as error:
            is_html = response.content.lstrip().startswith(b"<")
            message = "The reply is HTML or XML, not JSON." if is_html else error.message
            raise CommandError(message, None, "BAD_JSON") from None
        response.encoding = json.detect_encoding(response.content)  # the paginators read it too
        if self._items is None:
            self._items = self._find_items()
        found = value_at(self._document, self._items)
        if isinstance(found, list):
            return found
        if isinstance(found, dict) and (self._step.items or self._keyed):
            return entries(found) if self._keyed else [found]
        message = f"The reply has no payloads at {path_text(self._items) or '$'!r:.200}."
        raise CommandError(message, None, "SOURCE_INCOMPLETE")

    def detect_paginator(self, response: requests.Response, data: Any) -> BasePaginator:
        # What a payload says of a next one is not about paging.
        around = _without(self._document, self._items or ())
        found, self._may_repeat_first = paging.detected(response, around, len(data))
        return found

    def _find_items(self) -> Path:
        lists = [()] if self._keyed else paging.lists_in(self._document)
        if len(lists) != 1:
            named = ", ".join(path_text(each)[:100] for each in lists[:10])
            message = f"The reply has arrays at: {named}." if lists else "The reply has no array of payloads."
            hint = (
                "If that is no error page, say where they are in the step's `items`; `$` is the whole reply."
            )
            raise CommandError(message, hint, "SOURCE_INCOMPLETE")
        return lists[0]

    def _note(self, said: Pages | None, payloads: int) -> Pages:
        """What the pages say around their payloads, as `memorix land` judges it."""
        items = self._items or ()
        said = said or Pages(".".join(items), unit="page", whole="the fetch")
        found = value_at(self._document, items)
        said.begin(self.number)
        said.found(self.number, listed=isinstance(found, list))
        for prefix, value in scalars_around(self._document, ".".join(items)):
            said.see(prefix, "…" if value and isinstance(value, str) else value)
        if self._keyed and isinstance(found, dict) and found.get("error"):  # it would pass for a record
            said.see("error", "…")
        for _ in range(payloads):
            said.count()
        said.end()
        return said


def _without(document: Json, path: Path) -> Json:
    if not path or not isinstance(document, dict):
        return None
    return document | {path[0]: _without(document.get(path[0]), path[1:])}


def _spelled(value: Json) -> Json:
    if isinstance(value, list):
        return list(map(_spelled, value))
    return json.dumps(value) if isinstance(value, bool) else value
