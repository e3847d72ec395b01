"""This service against its peers and against itself, on one mongod. Prints the tables as markdown."""

import argparse
import os
import platform
import shutil
import statistics
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path

import psutil
import pymongo
import uvloop

from benchmarks import (
    backup,
    edges,
    files,
    memorix,
    pages,
    peers,
    pipelines,
    quantized,
    queries,
    questions,
    runs,
    search,
    skills,
    tools,
    vectors,
)
from benchmarks.load import Figures, Turns, median
from memorix_data.runtime import Runtime
from memorix_data.scope import EVERY_GRANT, Scope
from memorix_data.settings import Settings
from memorix_data.storage.embedded import embedded_mongodb

SCRATCH = Path(__file__).parent.parent / ".scratch"
WHOLE_RUNS = 3
WORK = {
    "create": "Create, one a request",
    "get": "Get by id",
    "list": "Filtered list, 100 of 50,000",
    "bulk": "Bulk, 500 a request (records)",
}
PEERS = {"Parse Server": peers.parse_server, "Eve": peers.eve, "Bare FastAPI + motor": peers.bare}


def table(*rows: list[str]) -> None:
    header, *body = rows
    print(
        "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body]),
        end="\n\n",
        flush=True,
    )


def ratios(figures: dict[str, Figures], *pairs: tuple[str, str]) -> None:
    table(
        ["Work", "Per second (p50 / p99 ms)", "Against", "Per second (p50 / p99 ms)", "Ratio"],
        *(
            [a, str(figures[a]), b, str(figures[b]), f"{figures[a].rate / figures[b].rate:.2f}×"]
            for a, b in pairs
        ),
    )


def against_peers(mongo_url: str, turns: Turns) -> None:
    """The medians of several whole runs, and the range of their ratios."""
    wholes = [_one_run(mongo_url, turns) for _ in range(WHOLE_RUNS)]
    rows = []
    for work, label in WORK.items():
        figures = [run[work] for run in wholes]
        row = [label, *(str(median([each[name] for each in figures])) for name in figures[0])]
        for name in ("Parse Server", "Eve"):
            gains = [each["Memorix"].rate / each[name].rate for each in figures]
            row.append(f"{statistics.median(gains):.1f}× ({min(gains):.1f}–{max(gains):.1f})")
        rows.append(row)
    table(["Per second (p50 / p99 ms)", "Memorix", *PEERS, "Against Parse", "Against Eve"], *rows)


def _one_run(mongo_url: str, turns: Turns) -> dict[str, dict[str, Figures]]:
    """Every server starts anew, on empty databases."""
    with pymongo.MongoClient(mongo_url) as mongo:
        for name in set(mongo.list_database_names()) - {"admin", "config", "local"}:
            mongo.drop_database(name)
    with ExitStack() as running:
        loads = {"Memorix": memorix.loads(running.enter_context(memorix.service(mongo_url, SCRATCH)))}
        loads |= {name: running.enter_context(start(mongo_url, SCRATCH)) for name, start in PEERS.items()}
        return {work: turns.compare({name: each[work] for name, each in loads.items()}) for work in WORK}


def against_itself(mongo_url: str, turns: Turns) -> None:
    with memorix.service(mongo_url, SCRATCH) as server:
        org, wide = memorix.new_org(server, "plain"), memorix.new_org(server, "wide", object_types=200)
        figures = turns.compare(
            {
                "Create": org.create(),
                "Update 8 hot ids": org.update_hot(),
                "Create, 200 object types": wide.create(),
            }
        )
        batched, landed = memorix.new_org(server, "batched"), memorix.new_org(server, "landed")
        figures |= turns.compare(
            {"Bulk": batched.bulk(), "Land": landed.land(), "Land unchanged": landed.land_again()}
        )
    pairs = [("Update 8 hot ids", "Create"), ("Create, 200 object types", "Create")]
    ratios(figures, *pairs, ("Land", "Bulk"), ("Land unchanged", "Bulk"))


def at_scale(mongo_url: str, turns: Turns) -> None:
    with memorix.service(mongo_url, SCRATCH) as server:
        orgs = {size: memorix.new_org(server, f"size-{size}").holding(size) for size in (100_000, 1_000_000)}
        figures = turns.compare({f"Get, {size:,} stored": org.get() for size, org in orgs.items()})
        figures |= turns.compare({f"Create, {size:,} stored": org.create() for size, org in orgs.items()})
        memory = server.worker_megabytes()
    ratios(figures, *((f"{work}, 1,000,000 stored", f"{work}, 100,000 stored") for work in ("Create", "Get")))
    print(f"Having stored and served them all, the worker holds {memory:.0f} MB.\n")


def with_costs(mongo_url: str, turns: Turns) -> None:
    pairs = ((f"{work}, {how}", work) for how in ("in a run", "unique") for work in ("Create", "Bulk"))
    ratios(runs.costs(mongo_url, SCRATCH, turns), *pairs)


def in_process(report: Callable[[Runtime, Scope], Awaitable[None]]) -> Callable[[str, Turns], None]:
    async def run(mongo_url: str) -> None:
        async with Runtime.open(Settings(mongo_url=mongo_url)) as runtime:
            await report(runtime, Scope(grants=EVERY_GRANT))
        print()

    return lambda mongo_url, _: uvloop.run(run(mongo_url))


PARTS: dict[str, Callable[[str, Turns], None]] = {
    "peers": against_peers,
    "itself": against_itself,
    "scale": at_scale,
    "costs": with_costs,
    "queries": in_process(queries.report),
    "questions": in_process(questions.report),
    "edges": in_process(edges.report),
    "vectors": in_process(vectors.report),
    "million": in_process(quantized.million),
    "recall": lambda mongo_url, _: uvloop.run(quantized.recall(mongo_url)),
    "ranking": lambda mongo_url, _: search.quality(mongo_url, SCRATCH),
    "keywords": in_process(search.speed),
    "tools": in_process(tools.report),
    "pipelines": lambda mongo_url, turns: pipelines.report(mongo_url, SCRATCH, turns.runs),
    "pages": lambda mongo_url, _: pages.report(mongo_url, SCRATCH),
    "skills": lambda mongo_url, _: skills.report(mongo_url, SCRATCH),
    "files": lambda mongo_url, _: files.report(mongo_url, SCRATCH),
    "runs": lambda mongo_url, _: runs.report(mongo_url, SCRATCH),
    "backup": lambda mongo_url, _: backup.report(mongo_url, SCRATCH),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; may be repeated")
    parser.add_argument("--runs", type=int, default=3, help="turns for each server and kind of work")
    parser.add_argument("--seconds", type=float, default=6, help="length of a turn")
    options = parser.parse_args()
    parts = options.only or list(PARTS)
    for tool in ["wrk", *(["node", "npm"] if "peers" in parts else [])]:
        if not shutil.which(tool):
            sys.exit(f"The benchmark needs {tool} on the PATH.")
    SCRATCH.mkdir(exist_ok=True)
    memory = psutil.virtual_memory().total / 2**30
    machine = f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GiB"
    print(f"{machine}, Python {platform.python_version()}\n")
    for part in parts:
        with (
            tempfile.TemporaryDirectory(dir=SCRATCH) as data,
            embedded_mongodb(Path(data), Settings().mongod) as url,
        ):
            PARTS[part](url, Turns(options.runs, options.seconds))


main()
