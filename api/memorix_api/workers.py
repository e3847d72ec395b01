"""The worker processes, which share one listening socket.

Each has a pipe to the first process. The worker sends on it once: None when it is ready, or a sentence
if it cannot start. It stops when the pipe closes, which is both how it is told to and how it learns
that the first process was killed.
"""

import asyncio
import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from multiprocessing.connection import Connection, wait

import structlog
from prometheus_client.multiprocess import mark_process_dead

from memorix_api import observability
from memorix_data.errors import MemorixError, StartupError
from memorix_data.settings import Settings

_REQUEST_GRACE_SECONDS = 20
_STOP_SECONDS = 50
_LOOK_SECONDS = 2
# glibc would raise these to 32 MiB and more, and each driver thread's arena would then keep the buffers
# of its largest replies, which doubles what large pages cost. It reads them as a process starts.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**22), "MALLOC_TRIM_THRESHOLD_": str(2**23)}

log = structlog.get_logger()


class Workers:
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._listener = listener
        self._workers: list[_Worker] = []

    def start(self) -> None:
        """Return once every worker serves. The demo is loaded before any of them takes a request."""
        for name, value in _ALLOCATOR.items():
            os.environ.setdefault(name, value)
        if self._settings.demo:
            self._add(demo=True).wait_until_ready()
        others = [self._add() for _ in range(self._settings.workers - len(self._workers))]
        for worker in others:
            worker.wait_until_ready()

    def supervise(self, until: Callable[[], bool] | None = None) -> None:
        """Replace each worker that dies, for as long as it takes, or `until` that is true."""
        while not (until and until()):
            if len(self._workers) == self._settings.workers:
                wait([worker.process.sentinel for worker in self._workers], _LOOK_SECONDS if until else None)
            for worker in [worker for worker in self._workers if not worker.process.is_alive()]:
                log.error("worker died", pid=worker.process.pid, exit_code=worker.process.exitcode)
                self._workers.remove(worker)
                worker.pipe.close()
                mark_process_dead(worker.process.pid)  # type: ignore[no-untyped-call]
            if len(self._workers) < self._settings.workers:
                try:
                    self._add().wait_until_ready()
                except StartupError as error:
                    log.error("worker did not start", reason=str(error))
                    time.sleep(1)

    def stop(self) -> None:
        """Return once every worker has answered its requests and committed its queued writes."""
        self._listener.close()
        for worker in self._workers:
            worker.pipe.close()
        deadline = time.monotonic() + _STOP_SECONDS
        for worker in self._workers:
            worker.process.join(max(0, deadline - time.monotonic()))
            if worker.process.is_alive():
                log.error("worker did not stop in time", pid=worker.process.pid)
                worker.process.kill()
                worker.process.join()

    def _add(self, *, demo: bool = False) -> "_Worker":
        worker = _Worker(self._settings.model_copy(update={"demo": demo}), self._listener)
        self._workers.append(worker)
        return worker


class _Worker:
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pipe, far_end = spawn.Pipe()
        self.process = spawn.Process(target=_work, args=(settings, listener, far_end))
        with far_end:
            self.process.start()

    def wait_until_ready(self) -> None:
        try:
            refusal = self.pipe.recv()
        except (EOFError, OSError):
            refusal = "A worker ended as it started: see the log above."
        if refusal is not None:
            raise StartupError(refusal)


def _tune_interpreter() -> None:
    # A flush holds many thousands of short-lived objects, which the default thresholds scan again and again.
    gc.freeze()
    gc.set_threshold(200_000, 20, 20)
    # The driver's threads need the interpreter several times in each round trip. At the default interval,
    # each time costs 5 ms while the event loop is busy, and MongoDB sits idle.
    sys.setswitchinterval(0.0005)


def _work(settings: Settings, listener: socket.socket, pipe: "Connection[str | None, None]") -> None:
    # A terminal signals every process; the first one decides the order in which they stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    observability.configure(settings)

    # Imported here, so that the first process stays small.
    import uvicorn

    from memorix_api.app import create_app
    from memorix_api.demo import load_demo
    from memorix_api.protocol import Protocol

    app = create_app(settings)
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
    server = uvicorn.Server(config)

    def stop(*_: object) -> None:
        server.should_exit = True

    def stop_when_the_pipe_closes() -> None:
        wait([pipe])
        stop()

    def report(refusal: str | None) -> None:
        with suppress(OSError):
            pipe.send(refusal)

    async def serve() -> None:
        async with app.router.lifespan_context(app), AsyncExitStack() as beside:
            if settings.demo:
                await load_demo(app, settings)
            if settings.grpc_port:
                from memorix_api.grpc.serving import serving

                # The listener's own address, which open mode has checked to be loopback.
                await beside.enter_async_context(serving(app, listener.getsockname()[0], settings.grpc_port))
            _tune_interpreter()
            report(None)
            await server.serve([listener])

    signal.signal(signal.SIGTERM, stop)  # uvicorn raises it again, before the queues are drained
    threading.Thread(target=stop_when_the_pipe_closes, daemon=True).start()
    try:
        with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
            runner.run(serve())
    except* (StartupError, MemorixError) as refusals:
        report(str(_first(refusals)))
    except* Exception as bugs:
        log.error("worker failed", exc_info=bugs)
        raise SystemExit(1) from None


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
