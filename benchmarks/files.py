"""Tables in and out through the command: its rates against JSON Lines, and its peak memory."""

import csv
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks import memorix
from benchmarks.records import STATUSES, TEAMS

ROWS = int(os.environ.get("BENCH_ROWS", 1_000_000))
LANDED = int(os.environ.get("BENCH_LANDED", ROWS))
"""Fewer make a quicker run. Reading is measured on all the rows either way."""

_COMMAND = "from memorix_cli.main import main; main()"
_READ = """
import sys
from pathlib import Path
from memorix_cli.sources.options import Reading
from memorix_cli.sources.source import Source
assert sum(not each.fault for each in Source([Path(sys.argv[1])], Reading())) == int(sys.argv[2])
"""


def _row(number: int) -> dict[str, Any]:
    return {
        "id": f"T{number:07}",
        "name": f"Ticket {number}, of the operations queue",
        "status": STATUSES[number % len(STATUSES)],
        "team": TEAMS[number % len(TEAMS)],
        "zip": f"{number % 99_991:05}",
        "priority": number % 5,
        "estimate": number % 4001 / 4,
        "billable": number % 2 == 0,
        "opened": f"{2020 + number % 5}-{number % 12 + 1:02}-{number % 28 + 1:02}",
    }


def _write(folder: Path, count: int) -> None:
    with (
        (folder / "tickets.csv").open("w", newline="") as table,
        (folder / "tickets.jsonl").open("w") as lines,
    ):
        writer = csv.writer(table)
        writer.writerow(_row(0))
        for row in map(_row, range(count)):
            writer.writerow(row.values())
            lines.write(json.dumps(row) + "\n")


def _run(label: str, rows: int, folder: Path, code: str, *arguments: str, **variables: str) -> float:
    """Prints a process's rate and peak memory, and returns the rate."""
    started, command = time.perf_counter(), [sys.executable, "-c", code, *arguments]
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE) as process:
        watched, megabytes = psutil.Process(process.pid), 0.0
        while process.poll() is None:
            time.sleep(0.05)
            with suppress(psutil.Error):
                megabytes = max(megabytes, watched.memory_info().rss / 1e6)
        said = process.communicate()[0].decode()
    if process.returncode or (code is _COMMAND and f"{rows:,} " not in said):
        sys.exit(f"{label} failed: {said}")
    rate = rows / (time.perf_counter() - started)
    print(f"| {label} | {rows:,} | {rate:,.0f} | {megabytes:.0f} MB |", flush=True)
    return rate


def report(mongo_url: str, scratch: Path) -> None:
    print("| Work | Rows | Per second | Peak memory |\n|---|---|---|---|")
    with TemporaryDirectory(dir=scratch) as name, memorix.service(mongo_url, scratch) as server:
        _write(folder := Path(name), ROWS)
        read = {
            kind: _run(f"Read and type {kind}", ROWS, folder, _READ, f"tickets.{kind}", str(ROWS))
            for kind in ("jsonl", "csv")
        }
        if LANDED != ROWS:
            _write(folder, LANDED)
        key = memorix.ADMIN["authorization"].removeprefix("Bearer ")

        def command(label: str, org: str, *arguments: str) -> float:
            variables = {"MEMORIX_URL": server.url, "MEMORIX_KEY": key, "MEMORIX_ORG": org}
            return _run(label, LANDED, folder, _COMMAND, *arguments, **variables)

        landed = {kind: command(f"Load {kind}", kind, "load", f"tickets.{kind}") for kind in read}
        for kind in ("csv", "parquet"):
            command(f"Query to {kind}", "csv", "query", "tickets", "-o", f"out.{kind}")
    print(f"\nCSV is read at {read['csv'] / read['jsonl']:.2f}× the rate of JSON Lines, ", end="")
    print(f"and lands at {landed['csv'] / landed['jsonl']:.2f}×.\n")
