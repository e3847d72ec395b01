"""How one method serves both clients.

A method is a generator that does no I/O. It yields steps, and the client that runs it performs them,
blocking or awaiting. `call` and `iterator` give each client's view of the method its own type.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import wraps
from inspect import getdoc, iscoroutinefunction, signature
from types import GenericAlias
from typing import (
    IO,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    Unpack,
    get_args,
    get_origin,
    overload,
)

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
        _, _, value = get_args(steps.__annotations__["return"])
        self._blocking = _method(steps, "_finish", value)
        self._awaiting = _method(steps, "_finish", GenericAlias(Coroutine, (Any, Any, value)))

    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, T]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return (self._awaiting if _awaits(owner) else self._blocking).__get__(client, owner)


class iterator(Generic[P, T]):
    """A method that returns an iterator, or on the async client an async one. It fetches as it is read."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Items[T]]) -> None:
        yielded, _, _ = get_args(steps.__annotations__["return"])
        value = get_args(get_args(yielded)[-1])
        self._blocking = _method(steps, "_iterate", GenericAlias(Iterator, value))
        self._awaiting = _method(steps, "_iterate", GenericAlias(AsyncIterator, value))

    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, AsyncIterator[T]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, Iterator[T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return (self._awaiting if _awaits(owner) else self._blocking).__get__(client, owner)


def _awaits(client_class: type) -> bool:
    return iscoroutinefunction(getattr(client_class, "_finish", None))


def _method(steps: Callable[..., Any], runner: str, returns: Any) -> Any:
    """`steps` as one client's method. Its signature, which `help` shows, has what that client returns."""

    @wraps(steps)
    def method(client: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(client, runner)(steps(client, *args, **kwargs))

    method.__annotations__ = steps.__annotations__ | {"return": returns}
    method.__signature__ = signature(steps).replace(return_annotation=returns)  # type: ignore[attr-defined]
    for annotation in steps.__annotations__.values():
        origin: object = get_origin(annotation)
        if origin is Unpack:
            options = ", ".join(get_args(annotation)[0].__annotations__)
            method.__doc__ = f"{getdoc(steps) or ''}\n\nIt also takes: {options}.".lstrip()
    return method
