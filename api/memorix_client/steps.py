"""How one method serves both clients.

A method is a generator that does no I/O. It yields steps, and the client that runs it performs them,
blocking or awaiting. `call` and `iterator` give each client's view of the method its own type.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import IO, Any, Concatenate, Generic, ParamSpec, Protocol, TypeAlias, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Request:
    """Answered with an `httpx.Response`, or with the `httpx.RequestError` that prevented one."""

    method: str
    path: str
    params: Mapping[str, Any] = field(default_factory=dict)
    body: bytes | None = None
    headers: Mapping[str, bytes] = field(default_factory=dict)
    repeatable: bool = False
    """Whether doing it twice leaves what doing it once does."""
    upload: Iterable[bytes] | None = None
    download: IO[bytes] | None = None


@dataclass(frozen=True, slots=True)
class Pause:
    seconds: float


@dataclass(frozen=True, slots=True)
class Item(Generic[T]):
    """A value for whoever iterates."""

    value: T


Steps: TypeAlias = Generator[Request | Pause, Any, T]
Items: TypeAlias = Generator[Request | Pause | Item[T], Any, None]


class Blocking(Protocol):
    def _iterate(self, steps: Items[T]) -> Iterator[T]: ...
    def _finish(self, steps: Steps[T]) -> T: ...


class Awaiting(Protocol):
    def _iterate(self, steps: Items[T]) -> AsyncIterator[T]: ...
    async def _finish(self, steps: Steps[T]) -> T: ...


def as_item(steps: Steps[T]) -> Items[T]:
    yield Item((yield from steps))


class call(Generic[P, T]):
    """A method that returns a value, or on the async client a coroutine."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        self.steps = steps

    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, T]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self.steps if client is None else _bound(self.steps.__get__(client), client._finish)


class iterator(Generic[P, T]):
    """A method that returns an iterator, or on the async client an async one. It fetches as it is read."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Items[T]]) -> None:
        self.steps = steps

    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, AsyncIterator[T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, Iterator[T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self.steps if client is None else _bound(self.steps.__get__(client), client._iterate)


def _bound(method: Callable[..., Any], run: Callable[[Any], Any]) -> Callable[..., Any]:
    return wraps(method)(lambda *args, **kwargs: run(method(*args, **kwargs)))
