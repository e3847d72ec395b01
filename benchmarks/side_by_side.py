"""This service against its peers, over several whole runs."""

import statistics
from contextlib import ExitStack
from pathlib import Path

import pymongo

from benchmarks import memorix, peers
from benchmarks.load import Figures, Turns, measure, median
from benchmarks.tables import table

WHOLE_RUNS = 3
WORK = {
    "create": "Create, one a request",
    "get": "Get by id",
    "list": "Filtered list, 100 of 50,000",
    "bulk": "Bulk, 500 a request (records)",
}
LANDINGS = {"unchanged": "Land unchanged", "observed": "The same, with a newer `observedAt`"}
"""No peer has these, so they stand against the peers' bulk."""
ALONE = ("create", "get", "list")
PEERS = {"Parse Server": peers.parse_server, "Eve": peers.eve, "Bare FastAPI + motor": peers.bare}

Run = dict[str, dict[str, Figures]]
"""By kind of work, then by server."""


def report(mongo_url: str, scratch: Path, turns: Turns) -> None:
    """The medians of the whole runs, and the range of their ratios."""
    loaded, lone = zip(*(_one_run(mongo_url, scratch, turns) for _ in range(WHOLE_RUNS)), strict=True)
    names, rows = ["Memorix", *PEERS], []
    for work, label in (WORK | LANDINGS).items():
        figures = [run[work] for run in loaded]
        row = [str(median([each[name] for each in figures])) if name in figures[0] else "" for name in names]
        for name in ("Parse Server", "Eve"):
            theirs = work if work in WORK else "bulk"
            gains = [run[work]["Memorix"].rate / run[theirs][name].rate for run in loaded]
            row.append(f"{statistics.median(gains):.1f}× ({min(gains):.1f}–{max(gains):.1f})")
        rows.append([label, *row])
    table(["Per second (p50 / p99 ms)", *names, "Against Parse", "Against Eve"], *rows)
    table(
        ["A lone client, p50 / p99 ms", *names],
        *(
            [WORK[work], *(median([run[work][name] for run in lone]).latency for name in names)]
            for work in ALONE
        ),
    )


def _one_run(mongo_url: str, scratch: Path, turns: Turns) -> tuple[Run, Run]:
    """Under load, and for a lone client. Every server starts anew, on empty databases."""
    with pymongo.MongoClient(mongo_url) as mongo:
        for name in set(mongo.list_database_names()) - {"admin", "config", "local"}:
            mongo.drop_database(name)
    with ExitStack() as running:
        server = running.enter_context(memorix.service(mongo_url, scratch))
        loads = {"Memorix": memorix.loads(server)}
        loads |= {name: running.enter_context(start(mongo_url, scratch)) for name, start in PEERS.items()}
        loaded, lone = {}, {}
        for work in WORK:
            loaded[work] = turns.compare({name: each[work] for name, each in loads.items()})
            if work in ALONE:
                lone[work] = {name: measure(each[work], turns.seconds / 2, 1) for name, each in loads.items()}
        again = memorix.new_org(server, "landed").land_again()
        for work, load in zip(LANDINGS, (again, memorix.observed_now(again)), strict=True):
            loaded[work] = turns.compare({"Memorix": load})
        return loaded, lone
