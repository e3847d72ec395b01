"""A data folder's service, for clients that would not have to start one. As a program, it is that service."""

import subprocess
import sys
import time
from pathlib import Path

from memorix_data.errors import StartupError
from memorix_data.storage.embedded.folder import LOOPBACK, free_port
from memorix_data.storage.embedded.sharing import Sharing

_PATIENCE_SECONDS = 900  # the first start installs MongoDB


def service_url(sharing: Sharing) -> str:
    """Where the folder's service answers. If it has none, one starts, and ends after its last client."""
    if url := sharing.url():
        return url
    data_dir, deadline = sharing.folder.path.parent, time.monotonic() + _PATIENCE_SECONDS
    started = None
    with sharing.starting():
        while (url := sharing.url()) is None:
            if time.monotonic() > deadline:
                raise StartupError(f"A service has the data folder {data_dir}, and does not say where it is.")
            if (started is None or started.poll() is not None) and not sharing.is_taken():
                if started:
                    said = sharing.log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")
                    raise StartupError(f"The service did not start: {said[2]} Its log is {sharing.log}.")
                started = _start(data_dir, sharing.log)
            time.sleep(0.1)
    return url


def _start(data_dir: Path, log: Path) -> subprocess.Popen[bytes]:
    """In a session of its own, since a client's host may end the client's whole process group."""
    with log.open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "memorix_api.on_demand", data_dir],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


if __name__ == "__main__":
    from memorix_api.server import main

    sys.exit(main(on_demand=True, data_dir=Path(sys.argv[1]), host=LOOPBACK, port=free_port()))
