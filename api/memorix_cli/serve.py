"""`memorix serve`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option


def serve(
    host: Annotated[
        str | None,
        Option(help="Where to listen. Beyond loopback, set MEMORIX_ADMIN_KEY.", show_default="127.0.0.1"),
    ] = None,
    port: Annotated[int | None, Option(help="The port to listen on.", show_default="8080")] = None,
    grpc_port: Annotated[int | None, Option(help="Also answer queries over gRPC, on this port.")] = None,
    root_path: Annotated[
        str | None, Option(help="The path under which a proxy publishes the service, such as /memorix.")
    ] = None,
    mongo_url: Annotated[
        str | None, Option(help="A replica set or sharded cluster.", show_default="an embedded MongoDB")
    ] = None,
    data_dir: Annotated[
        Path | None,
        Option(help="Where the embedded MongoDB keeps its data.", show_default="your data folder"),
    ] = None,
    workers: Annotated[int | None, Option(help="Worker processes.", show_default="1")] = None,
    demo: Annotated[
        bool, Option("--demo", help="Load example packs and records if the org 'default' has no packs.")
    ] = False,
) -> None:
    """Run the service. Each option is also a MEMORIX_* variable, such as MEMORIX_MONGO_URL."""
    from memorix_api.server import main  # the other commands start faster without it

    raise typer.Exit(
        main(
            host=host,
            port=port,
            grpc_port=grpc_port,
            root_path=root_path,
            mongo_url=mongo_url,
            data_dir=data_dir,
            workers=workers,
            demo=demo or None,
        )
    )
