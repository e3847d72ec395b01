"""`memorix mcp`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from memorix_cli.errors import CommandError
from memorix_cli.invocation import Invocation, command


@command
def mcp(
    invocation: Invocation,
    data_dir: Annotated[
        Path | None, Option(help="Whose service to use, without --url.", show_default="your data folder")
    ] = None,
    max_chars: Annotated[int, Option(min=1, help="The default size of a reading tool's result.")] = 16_000,
) -> None:
    """Speak MCP on standard input and output.

    Without --url it uses the service of the data folder, or starts one that ends after its last client.

    A `memorix serve` on that folder has to start first, and is left running. If a service ends, the next
    message starts another.
    """
    from memorix_cli.relay import relay

    _ = invocation.client  # refuses a URL, or a header, that cannot be sent
    given = {
        "x-memorix-org-id": invocation.org,
        "x-memorix-caller": invocation.caller,
        "authorization": invocation.key and f"Bearer {invocation.key}",
        "x-memorix-max-chars": str(max_chars),
    }
    headers = {name: value for name, value in given.items() if value}
    if not invocation.has_url:
        relay(_local_service(invocation, data_dir), headers, proxies=False)
    elif data_dir:
        raise CommandError("--data-dir and --url (or MEMORIX_URL) both name a service; give one.")
    else:
        relay(lambda: invocation.url, headers, proxies=True)


def _local_service(invocation: Invocation, data_dir: Path | None) -> Callable[[], str]:
    """Its address is looked up for each message, so the session outlives any one service."""
    from memorix_api.on_demand import service_url
    from memorix_api.server import settings_from
    from memorix_data.errors import StartupError
    from memorix_data.storage.embedded.sharing import Sharing

    try:
        settings = settings_from({"data_dir": data_dir})
        if settings.mongo_url:
            raise StartupError("With MEMORIX_MONGO_URL, run `memorix serve` and pass its address as --url.")
        sharing = Sharing.of(settings.data_dir)
        invocation.cleanup.enter_context(sharing.joined())
        echo(f"The memory in {settings.data_dir} is served at {service_url(sharing)}", err=True)
    except StartupError as error:
        raise CommandError(str(error)) from None
    return lambda: service_url(sharing)
