"""The options that every command takes, before or after its name, and the one place that reports errors."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, NoReturn, TypeVar
from urllib.parse import urlsplit

import typer
from typer import Option

from memorix_cli import output
from memorix_cli.errors import CommandError

if TYPE_CHECKING:
    from memorix_client import Client

T = TypeVar("T")
DEFAULT_URL = "http://127.0.0.1:8080"
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]


@dataclass(frozen=True)
class Invocation:
    url: str = DEFAULT_URL
    has_url: bool = False
    """Whether the user named it."""
    org: str | None = None
    key: str | None = field(default=None, repr=False)
    caller: str | None = None
    json: bool = False
    cleanup: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def client(self) -> "Client":
        return self._connect()

    @cached_property
    def patient_client(self) -> "Client":
        """For one request that takes as long as the data is large, and would start again if given up."""
        return self._connect(timeout=None)

    def _connect(self, **options: Any) -> "Client":
        from httpx import InvalidURL

        from memorix_client import Client

        try:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(f"--url is {self.url!r}, not a URL like {DEFAULT_URL}")
            return self.cleanup.enter_context(
                Client(self.url, org=self.org, key=self.key, caller=self.caller, **options)
            )
        except (ValueError, InvalidURL) as error:
            raise CommandError(f"Cannot connect: {error}.") from None

    def show(self, result: T, for_people: Callable[[T], None]) -> None:
        (output.document if self.json else for_people)(result)

    def fail(self, body: dict[str, Any]) -> NoReturn:
        if self.json:
            typer.echo(output.as_json(body), nl=False, err=True)
        else:
            output.error(body)
        raise typer.Exit(1)


def common_options(
    context: typer.Context,
    url: Annotated[
        str | None, Option(envvar="MEMORIX_URL", help="The service.", show_default=DEFAULT_URL)
    ] = None,
    org: Annotated[
        str | None, Option(envvar="MEMORIX_ORG", help="The tenant.", show_default="the key's, or default")
    ] = None,
    key: Annotated[str | None, Option(envvar="MEMORIX_KEY", help="The API key, if keys are on.")] = None,
    caller: Annotated[str | None, Option(envvar="MEMORIX_CALLER", help="Who is acting.")] = None,
    json: Annotated[bool, Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    given = {"url": url, "org": org, "key": key, "caller": caller, "json": json or None}
    # This runs before the command's name and again after it, where a variable must not undo an earlier flag.
    changes: dict[str, Any] = {
        name: value
        for name, value in given.items()
        if value is not None and not (context.obj and _is_from_variable(context, name))
    }
    if "url" in changes:
        changes["has_url"] = True
    context.obj = replace(context.obj or Invocation(), **changes)


def _is_from_variable(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "ENVIRONMENT"


def command(function: Callable[Concatenate[Invocation, ...], None]) -> Callable[..., None]:
    """Give `function` the common options as its first argument, and end a user's mistake with a message."""
    common = inspect.signature(common_options).parameters
    _, *own = inspect.signature(function).parameters.values()

    @wraps(function)
    def run(**arguments: Any) -> None:
        from memorix_client import ServiceError

        context = arguments["context"]
        common_options(**{name: arguments.pop(name) for name in common})
        invocation: Invocation = context.obj
        try:
            with invocation.cleanup:
                function(invocation, **arguments)
        except (CommandError, ServiceError) as error:
            invocation.fail(error.body)
        except BrokenPipeError:
            raise  # typer ends quietly, as `memorix query | head` expects
        except OSError as error:
            invocation.fail(CommandError(f"{error.filename or 'A file'}: {error.strerror or error}.").body)
        except UnicodeEncodeError:
            invocation.fail(CommandError("An argument is not valid Unicode text.").body)
        except RecursionError:
            invocation.fail(CommandError("The input is nested too deeply.").body)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *common.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
