"""A pipeline from a provider on loopback, against `memorix land` of the same payloads from a file."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import memorix
from benchmarks.processes import Server, serving
from benchmarks.records import fields, pack

RECORDS = 40_000
PAGE_SIZES = (100, 1000)


def _publish(folder: Path) -> None:
    payloads = [fields(f"T-{number}", number) for number in range(RECORDS)]
    (folder / "all.jsonl").write_text("\n".join(map(json.dumps, payloads)))
    for size in PAGE_SIZES:
        for start in range(0, RECORDS, size):
            following = f"/{size}-{start + size}.json" if start + size < RECORDS else None
            page = {"items": payloads[start : start + size], "next": following}
            (folder / f"{size}-{start}.json").write_text(json.dumps(page))


def _rate(server: Server, name: str, provider: str, size: int, command: list[str]) -> float:
    """Of the whole command, its start included, in an org of its own."""
    org = memorix.new_org(server, name)
    route = {"objectType": "fetched", "contentType": "snapshots", "endpoint": f"/{size}-0.json"}
    mapping = {"id": "fetched", "purpose": "source", "sourceId": "provider", **route}
    declared = {
        "agentId": "fetcher",
        "sources": [{"id": "provider", "baseUrl": provider}],
        "mappings": [mapping | {"map": {"data": {"op": "path", "path": "$"}}}],
        "pipelines": [{"id": "fetch", "steps": [{"land": "fetched", "identityPath": "key"}]}],
    }
    org.post("/api/metadata/ensure", pack(["fetched"], []) | declared)
    variables = {"MEMORIX_URL": server.url, "MEMORIX_KEY": org.headers["authorization"].split()[1]}
    arguments = [Path(sys.executable).with_name("memorix"), *command, "--json"]
    started = time.perf_counter()
    done = subprocess.run(arguments, env=os.environ | variables, stdout=subprocess.PIPE, check=True)
    seconds, report = time.perf_counter() - started, json.loads(done.stdout)
    if report.get("steps", [report])[0]["counts"]["created"] != RECORDS:
        sys.exit("The service did not store every record.")
    return RECORDS / seconds


def report(mongo_url: str, scratch: Path, runs: int) -> None:
    with TemporaryDirectory(dir=scratch) as name, memorix.service(mongo_url, scratch) as server:
        _publish(folder := Path(name))
        files = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}"]
        with serving(files, {}, folder / "provider.log") as provider:
            land = ["land", str(folder / "all.jsonl"), "-m", "fetched", "--identity-path", "key"]
            run = ["run", "fetch", "--allow", provider.url]
            ways = {"`memorix land`, JSON Lines": (0, land)}
            ways |= {f"`memorix run`, pages of {size:,}": (size, run) for size in PAGE_SIZES}
            turns = [
                [_rate(server, f"t{turn}-{way[0]}", provider.url, *way) for way in ways.values()]
                for turn in range(runs)
            ]
    rates = [statistics.median(each) for each in zip(*turns, strict=True)]
    print(f"| {RECORDS:,} records | Per second | Ratio |\n|---|---|---|")
    for label, rate in zip(ways, rates, strict=True):
        print(f"| {label} | {rate:,.0f} | {rate / rates[0]:.2f}× |")
    print()
