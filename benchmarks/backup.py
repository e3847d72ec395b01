"""What export and import cost, and that their memory does not grow with the org."""

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import httpx

from benchmarks import memorix
from benchmarks.processes import Server

SIZES = (20_000, 100_000)


def _watched(server: Server, work: Callable[[], object]) -> str:
    """The time that `work` takes, and the worker's peak memory meanwhile."""
    done, samples = threading.Event(), [server.worker_megabytes()]

    def sample() -> None:
        while not done.wait(0.05):
            samples.append(server.worker_megabytes())

    threading.Thread(target=sample, daemon=True).start()
    started = time.perf_counter()
    work()
    done.set()
    return f"{time.perf_counter() - started:.0f} s, {max(samples):.0f} MB"


def _export(client: httpx.Client, org: str, file: Path) -> None:
    with client.stream("GET", f"/api/orgs/{org}/export") as response, file.open("wb") as output:
        output.writelines(response.raise_for_status().iter_bytes())


def _import(client: httpx.Client, org: str, file: Path) -> None:
    with file.open("rb") as content:
        client.post(f"/api/orgs/{org}/import", content=content).raise_for_status()


def report(mongo_url: str, scratch: Path) -> None:
    with memorix.service(mongo_url, scratch) as server:
        for size in SIZES:
            memorix.new_org(server, f"size-{size}").holding(size)
    print("| Records | File | Export | Import |\n|---|---|---|---|")
    for size in SIZES:
        with (
            memorix.service(mongo_url, scratch) as server,
            httpx.Client(base_url=server.url, headers=memorix.ADMIN, timeout=600) as client,
            NamedTemporaryFile(dir=scratch) as temporary,
        ):
            file = Path(temporary.name)
            exported = _watched(server, partial(_export, client, f"size-{size}", file))
            imported = _watched(server, partial(_import, client, f"copy-{size}", file))
            print(f"| {size:,} | {file.stat().st_size / 1e6:.0f} MB | {exported} | {imported} |")
    print()
