"""Putting one kind of request under load with wrk, and comparing several in turns."""

import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

CONNECTIONS = 32
_SCRIPT = Path(__file__).with_name("load.lua")


@dataclass(frozen=True)
class Load:
    """In `path` and `body`, @NEW@ becomes fresh random text, @NOW@ the time and @PICK@ one of `picks`.

    @TURN@ goes through `picks` in order, and is the same throughout a request.
    """

    url: str
    method: str
    path: str
    wanted: str
    """Text that every reply has to hold, beside a status under 300."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str = ""
    picks: Sequence[str] = ()
    unwanted: str = ""
    """Text that no reply may hold."""
    postponed: str = ""
    """Text of a refusal that asks to be sent again. Such replies are counted apart."""
    records: int = 1
    """How many records one request counts for."""


@dataclass(frozen=True)
class Figures:
    rate: float
    p50_ms: float
    p99_ms: float
    postponed: float = 0

    def __str__(self) -> str:
        note = f", {self.postponed:.0%} postponed" if self.postponed else ""
        return f"{self.rate:,.0f} ({self.p50_ms:,.0f} / {self.p99_ms:,.0f}){note}"

    @property
    def latency(self) -> str:
        return f"{self.p50_ms:.1f} / {self.p99_ms:.1f}"


def measure(load: Load, seconds: float, connections: int = CONNECTIONS) -> Figures:
    """Any wrong, lost or late reply ends the benchmark."""
    headers = {"content-type": "application/json", **load.headers}
    with tempfile.TemporaryDirectory() as folder:
        texts = {"path": load.path, "body": load.body, "picks": "\n".join(load.picks)}
        texts |= {"wanted": load.wanted, "unwanted": load.unwanted, "postponed": load.postponed}
        for name, text in texts.items():
            Path(folder, name).write_text(text)
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{int(seconds) + 300}",
            "--timeout=240",
            f"-s{_SCRIPT}",
        ]
        command += [f"-H{name}: {value}" for name, value in headers.items()]
        command += [load.url, "--", folder, load.method, str(seconds), str(random.getrandbits(48))]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    answered, elapsed, p50, p99, postponed, faults, *sample = output.rpartition("RESULT ")[2].split()
    if int(faults) or not int(answered):
        sys.exit(f"{load.method} {load.url}{load.path}: {faults} of {answered} failed: {' '.join(sample)}")
    rate = (int(answered) - int(postponed)) * load.records / float(elapsed)
    return Figures(rate, int(p50) / 1000, int(p99) / 1000, int(postponed) / int(answered))


@dataclass(frozen=True)
class Turns:
    runs: int
    seconds: float

    def compare(self, loads: Mapping[str, Load]) -> dict[str, Figures]:
        """Each load's medians. After a warm-up they take turns, so that drift in the machine falls on all."""
        for load in loads.values():
            measure(load, min(self.seconds, 2), CONNECTIONS if load.records == 1 else 2)
        runs: dict[str, list[Figures]] = {name: [] for name in loads}
        for _ in range(self.runs):
            for name, load in loads.items():
                runs[name].append(measure(load, self.seconds))
                print(f"  {name}: {runs[name][-1]}", file=sys.stderr)
        return {name: median(figures) for name, figures in runs.items()}


def median(runs: Sequence[Figures]) -> Figures:
    return Figures(
        *(statistics.median(getattr(each, name) for each in runs) for name in ("rate", "p50_ms", "p99_ms"))
    )
