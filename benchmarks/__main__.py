"""This service against its peers and against itself, on one mongod. Prints the tables as markdown."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import psutil
import uvloop

from benchmarks import (
    backup,
    disk,
    edges,
    files,
    memorix,
    mixed,
    pages,
    pipelines,
    quantized,
    queries,
    questions,
    routing,
    runs,
    search,
    side_by_side,
    skills,
    tools,
    vectors,
)
from benchmarks.load import Turns
from benchmarks.tables import ratios
from memorix_data.runtime import Runtime
from memorix_data.scope import EVERY_GRANT, Scope
from memorix_data.settings import Settings
from memorix_data.storage.embedded import embedded_mongodb

SCRATCH = Path(__file__).parent.parent / ".scratch"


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
        figures |= turns.compare({"Bulk": batched.bulk(), "Land": landed.land()})
    pairs = [("Update 8 hot ids", "Create"), ("Create, 200 object types", "Create")]
    ratios(figures, *pairs, ("Land", "Bulk"))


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
    "peers": lambda mongo_url, turns: side_by_side.report(mongo_url, SCRATCH, turns),
    "disk": lambda mongo_url, _: disk.report(mongo_url, SCRATCH),
    "mixed": lambda mongo_url, turns: mixed.report(mongo_url, SCRATCH, turns),
    "routing": lambda mongo_url, turns: routing.report(mongo_url, SCRATCH, turns),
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
