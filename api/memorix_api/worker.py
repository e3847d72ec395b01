"""What runs in the processes that `workers.py` starts: a worker, or the background process."""

import asyncio
import gc
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TypeAlias

import structlog
import uvicorn

from memorix_api import observability
from memorix_api.protocol import Protocol
from memorix_data.errors import MemorixError, StartupError
from memorix_data.runtime import Duties, Runtime
from memorix_data.settings import Settings

Pipe: TypeAlias = "Connection[str | None, None]"

_REQUEST_GRACE_SECONDS = 20
_BACKGROUND_NICENESS = 10
"""Requests come first on busy cores. Any nicer, and a starved run would keep its records locked for long."""

log = structlog.get_logger()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """None: uvicorn would take a Ctrl+C that follows the order to stop as one to drop its requests."""
        yield


def serve(settings: Settings, listener: socket.socket, pipe: Pipe) -> None:
    # Imported here, so that the background process stays small.
    from memorix_api.app import create_app
    from memorix_api.demo import load_demo

    app = create_app(settings, Duties.EMBEDDING)
    config = uvicorn.Config(
        app,
        lifespan="off",  # entered below, where a failure can still be put in a sentence
        http=Protocol,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than proxies and clients keep idle connections
        timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS,
    )
    server = _Server(config)

    def stop() -> None:
        server.should_exit = True

    async def work() -> None:
        async with app.router.lifespan_context(app), AsyncExitStack() as beside:
            if settings.demo:
                await load_demo(app, settings)
            if settings.grpc_port:
                from memorix_api.grpc.serving import serving

                # The listener's own address, which open mode has checked to be loopback.
                await beside.enter_async_context(serving(app, listener.getsockname()[0], settings.grpc_port))
            _ready(pipe)
            await server.serve([listener])

    with _supervised(pipe, stop), asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(work())


def do_duties(settings: Settings, pipe: Pipe) -> None:
    observability.configure(settings)
    stopped = threading.Event()
    _yield_busy_cores()

    async def work() -> None:
        async with Runtime.open(settings, Duties.WRITING):
            _ready(pipe)
            await asyncio.to_thread(stopped.wait)

    with _supervised(pipe, stopped.set):
        asyncio.run(work())


def _yield_busy_cores() -> None:
    if sys.platform != "win32":
        os.nice(_BACKGROUND_NICENESS)
    if sys.platform == "linux":
        # It may share the cores out by session first, where this process would use up the workers' share.
        os.setsid()
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_BACKGROUND_NICENESS))


@contextmanager
def _supervised(pipe: Pipe, stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` when the pipe closes, and send on it why the work inside could not start."""

    def watch() -> None:
        wait([pipe])
        stop()

    signal.signal(signal.SIGTERM, lambda *_: stop())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except* (StartupError, MemorixError) as refusals:
        _report(pipe, str(_first(refusals)))
    except* Exception as bugs:
        log.error("worker failed", exc_info=bugs)
        raise SystemExit(1) from None


def _ready(pipe: Pipe) -> None:
    # A flush holds many thousands of short-lived objects, which the default thresholds scan again and again.
    gc.freeze()
    gc.set_threshold(200_000, 20, 20)
    # The driver's threads need the interpreter several times in each round trip. At the default interval,
    # each time costs 5 ms while the event loop is busy, and MongoDB sits idle.
    sys.setswitchinterval(0.0005)
    _report(pipe, None)


def _report(pipe: Pipe, refusal: str | None) -> None:
    with suppress(OSError):
        pipe.send(refusal)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
