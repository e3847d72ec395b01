"""`python -m faults`. Exits with 1 on any violation, and then keeps the evidence, data and logs."""

import argparse
import shutil
import signal
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from faults.run import Verdict, run
from faults.scenarios import DEPLOYMENTS, LONG, SCENARIOS, Dose
from memorix_data.settings import Settings
from memorix_data.storage.embedded import find_mongod


def main() -> int:
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinding stops what was started
    mongod = find_mongod(Settings().mongod)
    root = Path(tempfile.mkdtemp(prefix="memorix-faults-"))
    print(f"Working in {root}", flush=True)
    figures: dict[str, dict[str, str]] = {}
    failed = False
    for name in dict.fromkeys(options.only or SCENARIOS):
        if doses := _doses(SCENARIOS[name], options):
            (folder := root / name).mkdir()
            with DEPLOYMENTS[name](folder, mongod) as deployment:
                verdict = run(deployment, doses, options.seed)
            print(
                f"{name}: {len(verdict.violations)} violations",
                *verdict.violations[:20],
                sep="\n",
                flush=True,
            )
            figures[name] = _figures(verdict)
            failed |= bool(verdict.violations)
    print(f"\n| | {' | '.join(figures)} |\n|---{'|---' * len(figures)}|")
    for label in next(iter(figures.values()), ()):
        print(f"| {label} | {' | '.join(column[label] for column in figures.values())} |")
    if not failed:
        shutil.rmtree(root)
    return int(failed)


def _options() -> argparse.Namespace:
    faults = sorted({dose.fault.__name__ for doses in SCENARIOS.values() for dose in doses})
    parser = argparse.ArgumentParser("python -m faults", description="Strike parts of a loaded service.")
    parser.add_argument("--only", choices=SCENARIOS, action="append", help="run this scenario")
    parser.add_argument("--fault", choices=faults, action="append", help="strike only so")
    parser.add_argument("--short", type=int, help="the number of short faults of each kind")
    parser.add_argument("--long", type=int, help=f"the number of faults of {LONG} s of each kind")
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_args()


def _doses(doses: list[Dose], options: argparse.Namespace) -> list[Dose]:
    return [
        Dose(
            fault,
            short if options.short is None else options.short,
            long if options.long is None else (LONG,) * options.long,
        )
        for fault, short, long in doses
        if not options.fault or fault.__name__ in options.fault
    ]


def _figures(verdict: Verdict) -> dict[str, str]:
    journal, recoveries = verdict.journal, verdict.recoveries or [0]
    outcomes = Counter(each.outcome for each in journal.operations if each.action != "read")
    counts = {
        "Faults": len(verdict.recoveries),
        "Acknowledged mutations": sum(each.acknowledged for each in journal.operations),
        "Refused": sum(count for outcome, count in outcomes.items() if outcome.isupper()),
        "Outcome unknown": outcomes["unknown"],
        "Reads": len(journal.operations) - outcomes.total(),
        "Snapshots": len(journal.snapshots),
        "Claims": len(journal.claims),
        "Runs": verdict.runs,
        "Violations": len(verdict.violations),
    }
    recovery = f"{statistics.median(recoveries):.1f} s, {max(recoveries):.1f} s"
    return {label: f"{count:,}" for label, count in counts.items()} | {"Recovery: median, worst": recovery}


if __name__ == "__main__":
    raise SystemExit(main())
