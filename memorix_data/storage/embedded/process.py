"""Starting and ending the mongod process."""

import json
import math
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from memorix_data.errors import StartupError
from memorix_data.storage.embedded.folder import LOOPBACK, Folder
from memorix_data.storage.embedded.install import environment
from memorix_data.storage.open_files import RAISE_THE_LIMIT

REPLICA_SET = "memorix"
_STOP_SECONDS = 60
_LOG_BYTES = 16 * 2**20
_EVICTORS = min(4, math.ceil((os.cpu_count() or 1) / 2))
_EVICTION = (
    # Percent of the cache. At the default of 5, a large run writes out a page for nearly every record.
    "eviction_dirty_target=20",
    "eviction_dirty_trigger=40",
    # By default, a checkpoint begins by writing pages out on four threads, which may be all the cores.
    "eviction_checkpoint_target=0",
    f"eviction=(threads_min={_EVICTORS},threads_max={_EVICTORS})",
)
_HOUSEKEEPERS = ("Checkpointer", "eviction-")
_HOUSEKEEPING_NICENESS = 10


def start(mongod: Path, folder: Folder, port: int) -> subprocess.Popen[bytes]:
    raise_file_limit()
    if folder.log.exists() and folder.log.stat().st_size > _LOG_BYTES:
        folder.log.replace(folder.log.with_suffix(".log.1"))
    options = [
        _mark(folder),
        f"--bind_ip={LOOPBACK}",
        f"--port={port}",
        f"--replSet={REPLICA_SET}",
        f"--keyFile={folder.key_file}",
        "--oplogSize=1024",  # MB; the default is a twentieth of the disk
        f"--wiredTigerEngineConfigString={','.join(_EVICTION)}",
        "--zstdDefaultCompressionLevel=1",  # at the default of 6, writing pages out holds up requests
        "--quiet",
        "--slowOpSampleRate=0",  # the log of slow operations would quote records
        "--setParameter=enableLocalhostAuthBypass=false",
        "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",  # there is no other node to wait for
        *([] if sys.platform == "win32" else ["--nounixsocket"]),
    ]
    with folder.log.open("ab") as log:
        # In a session of its own, so that Ctrl+C cannot stop it before the queued writes are in.
        return subprocess.Popen(
            [mongod, *options],
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def put_requests_first(process: subprocess.Popen[bytes]) -> bool:
    """Have the threads that write pages out yield busy cores, where Linux allows it. No commit waits for
    them, since it goes to the journal. False while they have yet to start.
    """
    if sys.platform != "linux":
        return True
    found = set()
    for thread in Path(f"/proc/{process.pid}/task").glob("*"):
        with suppress(OSError):  # it has ended, or is nicer already
            name = (thread / "comm").read_text()
            if kinds := set(filter(name.startswith, _HOUSEKEEPERS)):
                found |= kinds
                os.setpriority(os.PRIO_PROCESS, int(thread.name), _HOUSEKEEPING_NICENESS)
    return len(found) == len(_HOUSEKEEPERS)


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def stop_orphan(folder: Folder) -> None:
    """End the mongod that a killed service left on this folder. The caller holds the folder's lock."""
    try:
        orphan = psutil.Process(int((folder.database / "mongod.lock").read_bytes()))
        if _mark(folder) not in orphan.cmdline():  # the pid has passed to another program
            return
        orphan.terminate()
    except (OSError, ValueError, psutil.Error):
        return
    with suppress(psutil.NoSuchProcess):
        for _ in range(_STOP_SECONDS * 10):
            # In a container whose first process reaps nothing, it stays a zombie.
            if orphan.status() == psutil.STATUS_ZOMBIE and orphan.num_threads() <= 1:
                return
            with suppress(psutil.TimeoutExpired):
                orphan.wait(0.1)
                return
        orphan.kill()


def failure(process: subprocess.Popen[bytes], folder: Folder) -> StartupError:
    """Why mongod has exited, from the last error in its log."""
    reason = f"exit code {process.returncode}"
    last_run = folder.log.read_bytes().rpartition(b'"MongoDB starting"')[2]
    if b"Too many open files" in last_run:
        return out_of_files(folder)
    for line in last_run.splitlines():
        with suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            if entry["s"] in "EF":
                reason = " ".join(entry["msg"].split())
    return StartupError(f"The embedded MongoDB stopped as it started ({reason}): see {folder.log}.")


def out_of_files(folder: Folder) -> StartupError:
    return StartupError(
        f"The data in {folder.path.parent} needs more open files than the limit of {file_limit():,}: "
        f"{RAISE_THE_LIMIT}."
    )


def file_limit() -> int:
    """The open files that a process started from this one may have. 0 is no limit."""
    if sys.platform == "win32":
        return 0
    import resource

    return max(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 0)


def raise_file_limit() -> None:
    """mongod, which inherits the limit, needs five open files a collection and aborts when it runs out."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, 64_000, 10_240):  # macOS refuses its own hard limit
        if wanted >= soft:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return


def _mark(folder: Folder) -> str:
    return f"--dbpath={folder.database}"
