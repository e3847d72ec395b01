"""The processes that the harness starts and kills. All listen on loopback."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil
from pymongo import MongoClient
from pymongo.errors import PyMongoError

from faults.connection import LOOPBACK, Connection
from memorix_data.storage.embedded.folder import free_port
from memorix_data.storage.embedded.install import environment

T = TypeVar("T")


def until(what: str, probe: Callable[[], T | None], seconds: float = 120) -> T:
    """The probe's first true answer. Failing to connect counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError, PyMongoError, psutil.NoSuchProcess):
            if answer := probe():
                return answer
        time.sleep(0.1)
    raise TimeoutError(f"Waited {seconds:.0f} s for {what}.")


class Node:
    """A mongod or mongos."""

    def __init__(self, command: Sequence[str | Path], log: Path) -> None:
        self.port = port = free_port()
        self.address = f"{LOOPBACK}:{port}"
        self._command = [*command, f"--port={port}", f"--bind_ip={LOOPBACK}", "--nounixsocket", "--quiet"]
        self._log = log
        self.start()

    def start(self) -> None:
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, env=environment(), stdout=log, stderr=log)
        self.pid = self._process.pid

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def connect(self) -> MongoClient[dict[str, Any]]:
        return MongoClient(self.address, directConnection=True, serverSelectionTimeoutMS=500)

    def command(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        with self.connect() as client:
            return dict(client.admin.command(*arguments, **options))

    def is_primary(self) -> bool:
        return bool(self.command("hello")["isWritablePrimary"])


class Service:
    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.process, self.port = process, port

    def workers(self) -> list[psutil.Process]:
        """The processes that take requests."""
        return [each for each in self._children("--multiprocessing-fork") if self._listens(each)]

    def background(self) -> list[psutil.Process]:
        """The process that carries runs on. A worker that is starting has no socket either."""
        return [each for each in self._children("--multiprocessing-fork") if not self._listens(each)]

    def pids(self) -> set[int]:
        return {each.pid for each in self._children("--multiprocessing-fork")}

    def _listens(self, child: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return any(each.laddr.port == self.port for each in child.net_connections())
        return False

    def mongods(self) -> list[psutil.Process]:
        return self._children("--replSet=memorix")

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"The service ended with status {self.process.returncode}.")
        with closing(Connection(self.port)) as connection:
            return connection.send("GET", "/ready")[0] == 200

    def _children(self, argument: str) -> list[psutil.Process]:
        return [child for child in psutil.Process(self.process.pid).children() if argument in child.cmdline()]


@contextmanager
def service(folder: Path, **settings: object) -> Iterator[Service]:
    """The real service with one worker, configured by these settings alone."""
    port = free_port()
    settings |= {"port": port, "log_level": "warning"}
    variables = {name: value for name, value in os.environ.items() if not name.startswith("MEMORIX_")}
    variables |= {f"MEMORIX_{name.upper()}": str(value) for name, value in settings.items()}
    with (folder / "service.log").open("ab") as log:
        command = [sys.executable, "-m", "memorix_api"]
        with subprocess.Popen(command, env=variables, stdout=log, stderr=log) as process:
            try:
                running = Service(process, port)
                until("the service to be ready", running.is_ready)
                yield running
            finally:
                process.terminate()
