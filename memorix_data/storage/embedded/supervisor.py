"""Keeping the embedded MongoDB running."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog

from memorix_data.errors import StartupError
from memorix_data.storage.deployment import check_version
from memorix_data.storage.embedded import process
from memorix_data.storage.embedded.folder import Folder, Server, locked_folder
from memorix_data.storage.embedded.install import find_mongod, version_of
from memorix_data.storage.embedded.replica_set import has_enough_files, try_set_up

_START_SECONDS = 600  # recovery after a crash replays the journal and opens every collection
_LONGEST_PAUSE = 10.0

log = structlog.get_logger()


@contextmanager
def embedded_mongodb(data_dir: Path, mongod: Path | None = None) -> Iterator[str]:
    """Run a mongod on `data_dir` and yield its URL. If it dies it is started again, at the same URL."""
    with locked_folder(data_dir) as folder:
        program = find_mongod(mongod)
        version = version_of(program)
        check_version(version)
        process.stop_orphan(folder)
        server = folder.next_server(version)
        key = folder.new_key()
        supervisor = _Supervisor(program, folder, server)
        try:
            supervisor.wait_until_ready(key)
            folder.record(server)
            if not has_enough_files(server):
                raise process.out_of_files(folder)
            supervisor.start()
            yield server.url
        finally:
            supervisor.stop()


class _Supervisor(threading.Thread):
    def __init__(self, program: Path, folder: Folder, server: Server) -> None:
        super().__init__(name="mongod-supervisor", daemon=True)
        self._program, self._folder, self._server = program, folder, server
        self._stopping = threading.Event()
        self._mongod = self._launch()

    def wait_until_ready(self, key: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not try_set_up(self._server, key):
            if self._mongod.poll() is not None:
                raise process.failure(self._mongod, self._folder)
            if time.monotonic() > deadline:
                raise StartupError(
                    f"The embedded MongoDB was not ready after {_START_SECONDS} s: see {self._folder.log}."
                )
            time.sleep(0.1)

    def run(self) -> None:
        pause, launched, tuned = 0.0, time.monotonic(), False
        while not self._stopping.wait(0.2):
            if self._mongod.poll() is None:
                tuned = tuned or process.put_requests_first(self._mongod)
                continue
            log.error("mongod died", exit_code=self._mongod.returncode, log=str(self._folder.log))
            # One that keeps dying, of a full disk say, is tried ever more slowly.
            short_lived = time.monotonic() - launched < _LONGEST_PAUSE
            pause = min(pause * 2 + 0.1, _LONGEST_PAUSE) if short_lived else 0.0
            if self._stopping.wait(pause):
                return
            launched, tuned = time.monotonic(), False
            try:
                self._mongod = self._launch()
            except OSError as error:
                log.error("mongod could not be started", reason=error.strerror)

    def stop(self) -> None:
        self._stopping.set()
        if self.is_alive():
            self.join()
        process.stop(self._mongod)

    def _launch(self) -> subprocess.Popen[bytes]:
        return process.start(self._program, self._folder, self._server.port)
