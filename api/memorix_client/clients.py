"""The two clients. They differ only in how they wait."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar, Unpack

import httpx

from memorix_client.analytics import Analytics
from memorix_client.landing import Landing
from memorix_client.metadata import Metadata
from memorix_client.objects import Objects
from memorix_client.operating import Operating
from memorix_client.pipelines import Pipelines
from memorix_client.queries import Queries
from memorix_client.records import Records
from memorix_client.runs import Runs
from memorix_client.shifts import SkillOptions
from memorix_client.skills import Skill, work_awaiting, work_blocking
from memorix_client.steps import Item, Items, Pause, Request, Steps, as_item
from memorix_client.work import Work

T = TypeVar("T")
HttpT = TypeVar("HttpT", httpx.Client, httpx.AsyncClient)

_CONNECT_SECONDS = 5
_UPLOAD_CHUNK = 256 * 1024


class _Base(
    Metadata, Records, Landing, Runs, Queries, Analytics, Objects, Operating, Pipelines, Work, Generic[HttpT]
):
    _http_class: type[HttpT]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8080",
        *,
        org: str | None = None,
        key: str | None = None,
        caller: str | None = None,
        agent_ids: Sequence[str] | None = None,
        retries: int = 5,
        timeout: float | None = 120,
        **http_options: Any,
    ) -> None:
        """`org` and `caller` are by default the key's. `agent_ids` names the agents whose types it sees.

        `timeout` is the seconds to wait for the service to send or take data; a very large import may need
        None. `http_options`, such as `verify` or `transport`, go to httpx.

        `retries` is how often a request is sent again, after `Retry-After` and a random pause that doubles.
        After a 429, that is any request but an import. After a 503 or a lost connection, it is reads, `write`
        and a `batch` of writes with no expected revision, `ensure` with no `if_match`, `land`, `complete`,
        links, `discover`, `put_vectors`, `prune` and `remove_org`. If the first attempt did commit, the reply
        says `unchanged`. A refused connection or a timeout is never retried.
        """
        headers = {
            "content-type": "application/json",
            "authorization": key and f"Bearer {key}",
            "x-memorix-org-id": org,
            "x-memorix-caller": caller,
            "x-memorix-agent-ids": None if agent_ids is None else ",".join(agent_ids),
        }
        for name, value in headers.items():
            # httpx's own error would quote the value, which may be a key.
            if value is not None and not (value.isprintable() and value == value.strip()):
                raise ValueError(f"the {name} header cannot hold a control character, or a space at an end")
        self._url, self._retries = url, retries
        self._http: HttpT = self._http_class(
            base_url=url,
            headers={name.encode(): text.encode() for name, text in headers.items() if text is not None},
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            **http_options,
        )

    def _build(self, request: Request, upload: Iterator[bytes] | AsyncIterator[bytes]) -> httpx.Request:
        return self._http.build_request(
            request.method,
            request.path,
            params=request.params,
            headers={name.encode(): value for name, value in request.headers.items()},
            content=request.body if request.upload is None else upload,
        )


class Client(_Base[httpx.Client]):
    """A blocking client. Threads may share one."""

    _http_class = httpx.Client

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run_skill(self, skill: Skill, **options: Unpack[SkillOptions]) -> dict[str, int]:
        """Work a queue until stopped, and count the tasks. Ctrl-C lets those under way finish first.

        `skill` takes a task's input records and returns its `data`; it may be async. Name the queue by
        `object_type`, `content_type` and `variant`, with its `source` and an optional `where`; or name a
        function by `agent_id` and `function_id`.

        It works on `concurrency` tasks at once (1), extends their leases of `lease_seconds` (60), waits out
        an outage, and logs to `memorix.skill`. It returns once the event `stop` is set, within three seconds
        if idle; with `until_done`, once every subject is done or parked. For `docker stop`, first call
        `signal.signal(signal.SIGTERM, signal.default_int_handler)`.
        """
        return work_blocking(self, skill, options)

    def _finish(self, steps: Steps[T]) -> T:
        (result,) = self._iterate(as_item(steps))
        return result

    def _iterate(self, steps: Items[T]) -> Iterator[T]:
        answer = None
        while step := _next(steps, answer):
            answer = self._perform(step) if isinstance(step, Request) else None
            if isinstance(step, Pause):
                time.sleep(step.seconds)
            elif isinstance(step, Item):
                yield step.value

    def _perform(self, request: Request) -> httpx.Response | httpx.RequestError:
        try:
            response = self._http.send(self._build(request, _chunks(request.upload or ())), stream=True)
            try:
                if request.download and response.is_success:
                    for chunk in response.iter_bytes():
                        request.download.write(chunk)
                else:
                    response.read()
            finally:
                response.close()
        except httpx.RequestError as error:
            return error
        return response


class AsyncClient(_Base[httpx.AsyncClient]):
    """The same methods as `Client`, to `await` or to read with `async for`."""

    _http_class = httpx.AsyncClient

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def run_skill(self, skill: Skill, **options: Unpack[SkillOptions]) -> dict[str, int]:
        """As `Client.run_skill`. Cancelling it lets the tasks under way finish first."""
        return await work_awaiting(self, skill, options)

    async def _finish(self, steps: Steps[T]) -> T:
        (result,) = [value async for value in self._iterate(as_item(steps))]
        return result

    async def _iterate(self, steps: Items[T]) -> AsyncIterator[T]:
        answer = None
        while step := _next(steps, answer):
            answer = await self._perform(step) if isinstance(step, Request) else None
            if isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
            elif isinstance(step, Item):
                yield step.value

    async def _perform(self, request: Request) -> httpx.Response | httpx.RequestError:
        try:
            upload = _read_in_thread(_chunks(request.upload or ()))
            response = await self._http.send(self._build(request, upload), stream=True)
            try:
                if request.download and response.is_success:
                    async for chunk in response.aiter_bytes():
                        await asyncio.to_thread(request.download.write, chunk)
                else:
                    await response.aread()
            finally:
                await response.aclose()
        except httpx.RequestError as error:
            return error
        return response


def _next(steps: Items[T], answer: object) -> Request | Pause | Item[T] | None:
    try:
        return steps.send(answer)
    except StopIteration:
        return None


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A file iterates by lines, which are too small to send one by one."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _UPLOAD_CHUNK:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


async def _read_in_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(next, chunks, b""):
        yield chunk
