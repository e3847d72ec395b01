"""What every method shares: encoding, retries, errors and paging."""

import json
import random
from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import count
from typing import Any, TypeAlias

import httpx

from memorix_client.errors import ServiceError, UnreachableError
from memorix_client.replies import Json, JsonObject
from memorix_client.steps import Item, Items, Pause, Request, Steps

Time: TypeAlias = datetime | str
"""A datetime with its zone, or RFC 3339 text."""

_LONGEST_PAUSE = 30.0
_LOST_IN_FLIGHT = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)


def encode(value: Json) -> bytes:
    """JSON with nothing rounded or replaced, so that the service can name what it cannot store."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_time_text)
    return text.encode(errors="backslashreplace")  # half a surrogate pair becomes its JSON escape


def _time_text(value: object) -> str:
    if not isinstance(value, datetime):
        raise TypeError(f"a {type(value).__name__} is not JSON")
    return value.isoformat()


def wire(**arguments: Any) -> JsonObject:
    """Keyword arguments under the service's camelCase names, without those that are None."""
    named = {}
    for name, value in arguments.items():
        if value is not None:
            first, *others = name.split("_")
            wire_name = first + "".join(word.title() for word in others)
            named[wire_name] = value.isoformat() if isinstance(value, datetime) else value
    return named


def backoff(attempt: int, first: float = 0.1) -> float:
    """Seconds to wait: doubling, and random so that clients that failed together do not return together."""
    return min(first * 2.0 ** min(attempt, 16), _LONGEST_PAUSE) * random.uniform(0.5, 1)


class Connection:
    _url: str
    _retries: int

    def _exchange(self, request: Request) -> Steps[httpx.Response]:
        for attempt in count():
            answer = yield request
            if isinstance(answer, httpx.Response) and answer.is_success:
                return answer
            if attempt >= self._retries or not _may_retry(request, answer):
                break
            yield Pause(_retry_after(answer) + backoff(attempt))
        if isinstance(answer, httpx.Response):
            raise self._refusal(answer)
        message = f"No answer from {self._url}: {str(answer) or type(answer).__name__}."
        hint = "Check the URL, and that the service is running (`memorix serve`)."
        raise UnreachableError({"code": "UNREACHABLE", "message": message, "next": hint}) from answer

    def _refusal(self, response: httpx.Response) -> ServiceError:
        try:
            return ServiceError(response.json(), response.status_code)
        except (ValueError, KeyError, TypeError):
            return self._foreign(response)

    def _foreign(self, response: httpx.Response) -> ServiceError:
        message = f"{self._url} answered {response.status_code}, but not as the Memorix service does."
        return ServiceError({"code": "UNEXPECTED_REPLY", "message": message}, response.status_code)

    def _json(self, request: Request) -> Steps[Json]:
        response = yield from self._exchange(request)
        try:
            return response.json() if response.content else None
        except ValueError:
            raise self._foreign(response) from None

    def _get(self, path: str, **params: Any) -> Steps[Json]:
        return self._json(Request("GET", path, wire(**params), repeatable=True))

    def _delete(self, path: str, **params: Any) -> Steps[Json]:
        return self._json(Request("DELETE", path, wire(**params)))

    def _send(self, method: str, path: str, body: Json, *, repeatable: bool) -> Steps[Json]:
        return self._json(Request(method, path, body=encode(body), repeatable=repeatable))

    def _listing(self, path: str, **params: Any) -> Items[Json]:
        return paged(lambda cursor: self._get(path, **params, cursor=cursor), "items")

    def _items(self, path: str, **params: Any) -> Steps[list[JsonObject]]:
        return list((yield from self._get(path, **params))["items"])


def paged(fetch: Callable[[str | None], Steps[Json]], key: str | None) -> Items[Json]:
    """What each page holds under `key`, or with no key the pages themselves."""
    cursor = None
    while True:
        page: Mapping[str, Json] = yield from fetch(cursor)
        for value in page.get(key, ()) if key else [page]:
            yield Item(value)
        if not (cursor := page.get("nextCursor")):
            return


def _may_retry(request: Request, answer: httpx.Response | httpx.RequestError) -> bool:
    if request.upload is not None:
        return False
    if isinstance(answer, httpx.Response):
        # A 429 wrote nothing; after a 503 the write may have committed.
        return answer.status_code == 429 or (answer.status_code == 503 and request.repeatable)
    return request.repeatable and request.download is None and isinstance(answer, _LOST_IN_FLIGHT)


def _retry_after(answer: httpx.Response | httpx.RequestError) -> float:
    seconds = answer.headers.get("retry-after", "") if isinstance(answer, httpx.Response) else ""
    return min(float(seconds), _LONGEST_PAUSE) if seconds.isdecimal() else 0
