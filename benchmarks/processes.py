"""Starting a server on loopback for as long as a benchmark needs it."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from memorix_data.storage.embedded.folder import free_port


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    def worker_megabytes(self) -> float:
        """The resident size of its largest child process."""
        return max(self._megabytes())

    def all_megabytes(self) -> float:
        """That of all its children. A run grows the background process, which starts as the smaller one."""
        return sum(self._megabytes())

    def _megabytes(self) -> list[float]:
        return [each.memory_info().rss / 1e6 for each in psutil.Process(self.pid).children(recursive=True)]


@contextmanager
def serving(command: Sequence[str | Path], variables: Mapping[str, str], log: Path) -> Iterator[Server]:
    """Run `command`, in which `{port}` stands for a free port, until it accepts connections."""
    port = free_port()
    arguments = [str(each).replace("{port}", str(port)) for each in command]
    with (
        log.open("wb") as output,
        subprocess.Popen(
            arguments, env=os.environ | dict(variables), stdout=output, stderr=output, cwd=log.parent
        ) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _accepts(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{arguments[0]} did not start; see {log}.")
                time.sleep(0.2)
            yield Server(f"http://127.0.0.1:{port}", process.pid)
        finally:
            process.terminate()


def _accepts(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0
