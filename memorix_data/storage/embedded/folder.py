"""The data folder: its lock, its secrets, and the server version that wrote it."""

import json
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from memorix_data.errors import StartupError

LOOPBACK = "127.0.0.1"
USER = "memorix"


@dataclass(frozen=True, slots=True, repr=False)
class Server:
    """What is kept from one run to the next."""

    version: str
    port: int
    password: str

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def url(self) -> str:
        return f"mongodb://{USER}:{self.password}@{self.address}/?directConnection=true"


@dataclass(frozen=True, slots=True)
class Folder:
    """`mongodb/` in the data folder. Only its owner can enter it."""

    path: Path

    @property
    def database(self) -> Path:
        return self.path / "db"

    @property
    def log(self) -> Path:
        return self.path / "mongod.log"

    @property
    def lock(self) -> Path:
        return self.path / "service.lock"

    @property
    def key_file(self) -> Path:
        return self.path / "key"

    @property
    def _server_file(self) -> Path:
        return self.path / "server.json"

    def last_server(self) -> Server | None:
        try:
            return Server(**json.loads(self._server_file.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):  # it holds nothing that cannot be made again
            return None

    def next_server(self, version: str) -> Server:
        """The last run's port and password where they still serve. Refuses another release series."""
        last = self.last_server()
        if last is None:
            return Server(version, free_port(), secrets.token_urlsafe(24))
        if _series(last.version) != _series(version):
            raise StartupError(
                f"The data in {self.path.parent} was written by MongoDB {last.version}, not {version}: "
                f"name a {_series(last.version)} mongod in MEMORIX_MONGOD, or use another --data-dir."
            )
        return Server(version, free_port(last.port), last.password)

    def record(self, server: Server) -> None:
        _write_privately(self._server_file, json.dumps(asdict(server)))
        _write_privately(self.path / "url", server.url)

    def new_key(self) -> str:
        """The secret of the replica set's members, which mongod demands once it checks credentials."""
        key = secrets.token_hex(32)
        _write_privately(self.key_file, key)
        return key


def private_folder(data_dir: Path) -> Folder:
    folder = Folder(data_dir.expanduser().resolve() / "mongodb")
    try:
        folder.database.mkdir(parents=True, exist_ok=True)
        folder.path.chmod(0o700)
    except OSError as error:
        raise _unwritable(data_dir, error) from error
    return folder


@contextmanager
def locked_folder(data_dir: Path) -> Iterator[Folder]:
    """The folder, held against other services. The system frees the lock however this process ends."""
    folder = private_folder(data_dir)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(folder.lock, timeout=0, thread_local=False))
        except Timeout:
            raise StartupError(
                f"The data folder {data_dir} is in use: stop the other service, or the MCP clients that "
                "started it, or pass another --data-dir."
            ) from None
        except OSError as error:
            raise _unwritable(data_dir, error) from error
        yield folder


def _unwritable(data_dir: Path, error: OSError) -> StartupError:
    return StartupError(
        f"The data folder {data_dir} cannot be written ({error.strerror}): pass another --data-dir."
    )


def _series(version: str) -> str:
    return version.rpartition(".")[0]


def free_port(preferred: int = 0) -> int:
    try:
        probe = socket.create_server((LOOPBACK, preferred))
    except OSError:
        probe = socket.create_server((LOOPBACK, 0))
    with probe:
        return int(probe.getsockname()[1])


def _write_privately(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_text(text, encoding="ascii")
    draft.replace(path)
