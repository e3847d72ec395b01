"""How the processes of one machine share a data folder's service: where it answers, and who uses it.

A process counts as present while it holds a lock, so one that is killed leaves nothing that misleads.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from memorix_data.storage.embedded.folder import Folder, private_folder


@dataclass(frozen=True, slots=True)
class Sharing:
    folder: Folder

    @classmethod
    def of(cls, data_dir: Path) -> "Sharing":
        return cls(private_folder(data_dir))

    @property
    def log(self) -> Path:
        """Of the last service that a client started."""
        return self.folder.path / "service.log"

    @contextmanager
    def announced(self, url: str) -> Iterator[None]:
        """For the service, while it answers at `url`."""
        with self._turn():
            self._address.write_text(url, encoding="utf-8")
            held = self._lock("address").acquire()
        with held:
            yield

    def withdraw_if_unused(self) -> bool:
        """For the service. Once this is true, no client has its address or can learn it."""
        with self._turn():
            for file in self.folder.path.glob("client-*.lock"):
                if _is_held(file):
                    return False
                file.unlink(missing_ok=True)
            self._address.unlink(missing_ok=True)
            return True

    @contextmanager
    def joined(self) -> Iterator[None]:
        """For a client, while it needs the service."""
        lock = self._lock(f"client-{secrets.token_hex(8)}")
        with self._turn():
            lock.acquire()
        try:
            yield
        finally:
            with self._turn():
                lock.release()
                Path(lock.lock_file).unlink(missing_ok=True)

    def url(self) -> str | None:
        """Where the folder's service answers, if one does."""
        with self._turn():
            answers = self._address.exists() and _is_held(self.folder.path / "address.lock")
            return self._address.read_text(encoding="utf-8") if answers else None

    def starting(self) -> BaseFileLock:
        """Held by the one client that may look for a service's absence, and start one."""
        return self._lock("starting")

    def is_taken(self) -> bool:
        """Whether a service has the folder, though it may be starting or stopping."""
        return _is_held(self.folder.lock)

    @property
    def _address(self) -> Path:
        return self.folder.path / "address"

    def _turn(self) -> BaseFileLock:
        """Looking at a lock takes it for a moment, which another onlooker must not see."""
        return self._lock("turn")

    def _lock(self, name: str) -> BaseFileLock:
        return FileLock(self.folder.path / f"{name}.lock", thread_local=False)


def _is_held(file: Path) -> bool:
    try:
        with FileLock(file, timeout=0):
            return False
    except Timeout:
        return True
