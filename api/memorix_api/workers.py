"""The worker processes, which share one listening socket, and one more for runs and expiry.

Each has a pipe to the first process. The worker sends on it once: None when it is ready, or a sentence
if it cannot start. It stops when the pipe closes, which is both how it is told to and how it learns
that the first process was killed.
"""

import multiprocessing
import os
import signal
import socket
import time
from collections import Counter
from collections.abc import Callable
from multiprocessing.connection import Connection, wait

import structlog
from prometheus_client.multiprocess import mark_process_dead

from memorix_data.errors import StartupError
from memorix_data.settings import Settings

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
        self._add(None)
        if self._settings.demo:
            self._add(self._listener, demo=True).wait_until_ready()
        while missing := self._missing():
            self._add(missing[0])
        for worker in self._workers:
            worker.wait_until_ready()

    def supervise(self, until: Callable[[], bool] | None = None) -> None:
        """Replace each process that dies, for as long as it takes, or `until` that is true."""
        while not (until and until()):
            if not self._missing():
                wait([worker.process.sentinel for worker in self._workers], _LOOK_SECONDS if until else None)
            for worker in [worker for worker in self._workers if not worker.process.is_alive()]:
                log.error("worker died", pid=worker.process.pid, exit_code=worker.process.exitcode)
                self._workers.remove(worker)
                worker.pipe.close()
                mark_process_dead(worker.process.pid)  # type: ignore[no-untyped-call]
            if missing := self._missing():
                try:
                    self._add(missing[0]).wait_until_ready()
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

    def _missing(self) -> list[socket.socket | None]:
        """The listener of each process that has to be started. The background process has none."""
        wanted = Counter({self._listener: self._settings.workers, None: 1})
        return list((wanted - Counter(worker.listener for worker in self._workers)).elements())

    def _add(self, listener: socket.socket | None, *, demo: bool = False) -> "_Worker":
        worker = _Worker(self._settings.model_copy(update={"demo": demo}), listener)
        self._workers.append(worker)
        return worker


class _Worker:
    def __init__(self, settings: Settings, listener: socket.socket | None) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.listener = listener
        self.pipe, far_end = spawn.Pipe()
        self.process = spawn.Process(target=_work, args=(settings, listener, far_end))
        self._is_ready = False
        with far_end:
            self.process.start()

    def wait_until_ready(self) -> None:
        try:
            refusal = None if self._is_ready else self.pipe.recv()
        except (EOFError, OSError):
            refusal = "A worker ended as it started: see the log above."
        if refusal is not None:
            raise StartupError(refusal)
        self._is_ready = True


def _work(settings: Settings, listener: socket.socket | None, pipe: "Connection[str | None, None]") -> None:
    # A terminal signals every process; the first one decides the order in which they stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Imported here, so that the first process stays small.
    from memorix_api import worker

    if listener:
        worker.serve(settings, listener, pipe)
    else:
        worker.do_duties(settings, pipe)
