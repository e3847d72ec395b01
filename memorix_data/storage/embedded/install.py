"""Where the mongod program comes from."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from memorix_data.errors import StartupError

CHANNEL = "conda-forge"
SERIES = "8.0"
_OTHER_WAYS = "pass --mongo-url, name a mongod in MEMORIX_MONGOD, or use Docker Compose"


def find_mongod(mongod: Path | None) -> Path:
    """The program named, else the one in the user's cache, which is installed there on first use."""
    if mongod is None:
        return _cached(user_cache_path("memorix"))
    found = shutil.which(mongod.expanduser())
    if found is None:
        raise StartupError(f"MEMORIX_MONGOD names {mongod}, which is not a program.")
    return Path(found).absolute()


def environment() -> dict[str, str]:
    """MongoDB 8's allocator crashes on Linux 6.19 to 7.0.13 if it has the kernel's restartable sequences.

    Some releases then refuse every later kernel too, so glibc is told to keep them. The last setting wins.
    """
    tunables = f"{os.environ.get('GLIBC_TUNABLES', '')}:glibc.pthread.rseq=1"
    return os.environ | {"GLIBC_TUNABLES": tunables.lstrip(":")}


def version_of(mongod: Path) -> str:
    try:
        answer = subprocess.run(
            [mongod, "--version"], env=environment(), capture_output=True, timeout=60
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        answer = b""
    found = re.match(rb"db version v(\d+\.\d+\.\d+)", answer)
    if b"SERVER-121912" in answer:  # glibc is too old to keep them
        raise StartupError(
            f"{mongod} refuses this Linux kernel, as MongoDB 8 may from 6.19 (SERVER-121912): run its latest "
            f"release on Linux 7.0.14 or later, or {_OTHER_WAYS}."
        )
    if found is None:
        raise StartupError(f"{mongod} is not a mongod that runs on this machine: {_OTHER_WAYS}.")
    return found[1].decode()


def _cached(cache: Path) -> Path:
    prefix = cache / f"mongodb-{SERIES}"
    program = prefix / ("Library/bin/mongod.exe" if os.name == "nt" else "bin/mongod")
    whole = prefix / "installed"
    if whole.exists() and program.exists():
        return program
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "install.lock"):
            if not (whole.exists() and program.exists()):
                shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
                print(f"Installing MongoDB {SERIES} from conda-forge into {prefix}, once.", file=sys.stderr)
                asyncio.run(_install(prefix, cache / "downloads"))
                whole.touch()
                shutil.rmtree(cache / "downloads", ignore_errors=True)
    except OSError as error:
        raise StartupError(
            f"MongoDB cannot be installed into {cache} ({error.strerror}): {_OTHER_WAYS}."
        ) from error
    return program


async def _install(prefix: Path, downloads: Path) -> None:
    import rattler  # large, and needed once
    from rattler.exceptions import SolverError

    try:
        records = await rattler.solve(
            [CHANNEL],
            [f"mongodb {SERIES}.*"],
            gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
    except SolverError as error:
        raise StartupError(f"conda-forge has no MongoDB {SERIES} for this machine: {_OTHER_WAYS}.") from error
    except Exception as error:  # rattler's errors share no base class
        cause = str(error).partition("\n")[0]
        raise StartupError(
            f"MongoDB could not be downloaded ({cause}): check the network, {_OTHER_WAYS}."
        ) from error
