"""One scenario from start to verdict."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from random import Random

from faults.checker import violations
from faults.connection import Connection
from faults.journal import PACK, Journal
from faults.load import Load, Tally
from faults.processes import until
from faults.runs import Runs
from faults.scenarios import Kill, Scenario
from faults.stored import from_api, from_collections

_WARM_UP = 1000
_RECOVERY_SECONDS = 50  # short of the minute after which MongoDB itself frees a dead transaction's locks


@dataclass(frozen=True, slots=True)
class Plan:
    kills: int
    mutations: int
    seed: int


@dataclass(frozen=True, slots=True)
class Verdict:
    tally: Tally
    recoveries: list[float]
    """For each kill, the seconds until every client had been served again."""
    unknown: int
    runs: int
    violations: list[str]


def run(scenario: Scenario, plan: Plan, folder: Path) -> Verdict:
    """Kill at even steps through the load. Every wait has a limit, so a run ends by itself."""
    port, random = scenario.service.port, Random(plan.seed)
    with closing(Connection(port)) as connection:
        status, reply = connection.send("POST", "/api/metadata/ensure", PACK)
    if status != 200:
        raise RuntimeError(f"The pack was refused: {reply}")

    journal = Journal(folder / "journal.jsonl")
    recoveries, runs = [], Runs(port)
    with runs.running(), Load(port, journal, plan.seed).running() as tally:
        try:
            _reach(tally, _WARM_UP)
            scenario.rearrange()
            for number in range(plan.kills):
                _reach(tally, plan.mutations * (number + 1) // (plan.kills + 1))
                time.sleep(random.uniform(0.2, 0.7))
                recoveries.append(_recover(scenario.kills[number % len(scenario.kills)], tally))
            _reach(tally, max(plan.mutations, tally.acknowledged + 1))
        except TimeoutError as stalled:
            return Verdict(tally, recoveries, 0, 0, [str(stalled), *tally.violations])
    until("the service to be ready", scenario.service.is_ready)

    mutations = journal.read()
    kept = from_collections(scenario.mongo_url)
    served = from_api(port, {mutation.key for mutation in mutations})
    return Verdict(
        tally,
        recoveries,
        sum(mutation.outcome == "unknown" for mutation in mutations),
        len(runs.trails) - 1,
        [
            *tally.violations,
            *violations(mutations, kept, served),
            *runs.inspect(scenario.mongo_url),
            *scenario.inspect(),
        ],
    )


def _reach(tally: Tally, acknowledged: int) -> None:
    while (before := tally.acknowledged) < acknowledged:
        until("another acknowledgement", lambda: tally.acknowledged > before)


def _recover(kill: Kill, tally: Tally) -> float:
    before = time.monotonic()
    with kill():
        killed = time.monotonic()
        until("the service to recover", lambda: min(tally.served) > killed, _RECOVERY_SECONDS)
        return time.monotonic() - before
