"""One scenario from start to verdict."""

import pickle
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from random import Random

from faults import chunks
from faults.checker import bad_answers, violations
from faults.connection import Connection
from faults.deployments import Deployment
from faults.journal import PACK, Journal
from faults.load import Load
from faults.processes import until
from faults.runs import Runs
from faults.scenarios import Dose
from faults.stored import read_kept, read_views
from faults.strikes import Strike

_RECOVERY_SECONDS = 50  # short of the minute after which MongoDB itself frees a dead transaction's locks
_SHORT_SECONDS = (0.3, 2)


@dataclass
class Verdict:
    journal: Journal = field(default_factory=Journal)
    recoveries: list[float] = field(default_factory=list)
    """For each fault, the seconds from its end until every client had been served again."""
    runs: int = 0
    violations: list[str] = field(default_factory=list)


def run(deployment: Deployment, doses: Sequence[Dose], seed: int) -> Verdict:
    """Strike in a random order, each time once all clients are served. Every wait has a limit."""
    verdict, random, ports = Verdict(), Random(seed), [each.port for each in deployment.services]
    faults = [
        (dose.fault, seconds)
        for dose in doses
        for seconds in (*dose.long, *(random.uniform(*_SHORT_SECONDS) for _ in range(dose.short)))
    ]
    random.shuffle(faults)
    with closing(Connection(ports[0])) as api:
        api.insist("POST", "/api/metadata/ensure", PACK)
    if deployment.router:
        chunks.spread(deployment.router)

    journal = verdict.journal
    load, runs = Load(ports, journal, seed, slowness=2 if deployment.router else 1), Runs(ports)
    try:
        with runs.running(), load.running():
            _recover(load)
            for fault, seconds in faults:
                journal.onsets.append(started := time.monotonic())
                fault(Strike(deployment, journal, random, seconds))
                lasted = time.monotonic() - started
                verdict.recoveries.append(recovery := _recover(load))
                print(
                    f"{started:.1f}: {fault.__name__} for {lasted:.1f} s, then {recovery:.1f} s", flush=True
                )
        load.finish()
    except TimeoutError as stalled:
        (deployment.folder / "evidence.pickle").write_bytes(pickle.dumps(journal))
        verdict.violations = [str(stalled), *bad_answers(journal)]
        return verdict

    records = read_kept(deployment.url, ports[0], {each.key for each in journal.operations})
    evidence = journal, records, read_views(deployment.url, ports)
    (deployment.folder / "evidence.pickle").write_bytes(pickle.dumps(evidence))
    verdict.runs, verdict.violations = len(runs.ended), violations(*evidence) + runs.violations()
    return verdict


def _recover(load: Load) -> float:
    healed = time.monotonic()
    until("the service to recover", partial(load.served_since, healed), _RECOVERY_SECONDS)
    return time.monotonic() - healed
