"""`python -m faults`. Exits with 1 on any violation, and then keeps the journals, data and logs."""

import argparse
import shutil
import signal
import statistics
import tempfile
from pathlib import Path

from faults.run import Plan, Verdict, run
from faults.scenarios import SCENARIOS
from memorix_data.settings import Settings
from memorix_data.storage.embedded import find_mongod

COLUMNS = (
    "Scenario",
    "Kills",
    "Acknowledged",
    "Outcome unknown",
    "Runs",
    "503",
    "429",
    "Broken connections",
    "Slowest 503",
    "Recovery, median and worst",
    "Violations",
)


def main() -> int:
    parser = argparse.ArgumentParser("python -m faults", description="Kill parts of a loaded service.")
    parser.add_argument("--only", choices=SCENARIOS, action="append", help="run this scenario")
    parser.add_argument("--kills", type=int, default=5, help="in each scenario (default: %(default)s)")
    parser.add_argument("--mutations", type=int, default=25_000, help="in each (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinding stops what was started

    plan = Plan(options.kills, options.mutations, options.seed)
    mongod = find_mongod(Settings().mongod)
    root = Path(tempfile.mkdtemp(prefix="memorix-faults-"))
    print(f"Working in {root}\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    failed = False
    for name in options.only or SCENARIOS:
        (folder := root / name).mkdir(exist_ok=True)
        with SCENARIOS[name](folder, mongod) as scenario:
            verdict = run(scenario, plan, folder)
        print(_row(name, verdict), *verdict.violations[:20], sep="\n", flush=True)
        failed |= bool(verdict.violations)
    if failed:
        return 1
    shutil.rmtree(root)
    return 0


def _row(name: str, verdict: Verdict) -> str:
    tally, recoveries = verdict.tally, verdict.recoveries
    counts = (len(recoveries), tally.acknowledged, verdict.unknown, verdict.runs)
    cells = (
        f"`{name}`",
        *(f"{count:,}" for count in (*counts, *(tally.replies[reply] for reply in ("503", "429", "broken")))),
        f"{tally.slowest_503:.1f} s" if tally.replies["503"] else "",
        f"{statistics.median(recoveries):.1f} s, {max(recoveries):.1f} s" if recoveries else "",
        str(len(verdict.violations)),
    )
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    raise SystemExit(main())
