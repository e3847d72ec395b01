"""Search: how well it ranks, through HTTP with the defaults, and how fast it is beside tantivy alone.

`python -m benchmarks.search --size 50000` runs it on a smaller scale.
"""

import argparse
import asyncio
import json
import math
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Coroutine, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import orjson
import psutil
import pymongo
import tantivy
import uvloop

from benchmarks import notes
from benchmarks.processes import serving
from benchmarks.records import pack
from memorix_client import Client
from memorix_data.errors import Code, MemorixError
from memorix_data.rules.requests import BatchRequest
from memorix_data.runtime import Runtime
from memorix_data.scope import EVERY_GRANT, Scope
from memorix_data.settings import Settings
from memorix_data.storage.embedded import embedded_mongodb

CRANFIELD = Path(__file__).parent.parent.parent / "shared/data/cranfield"
MODES = ("keyword", "vector", "hybrid")
K = 10
STEP = 1000
VOCABULARY = 100_000
WORDS = 150
ROUTE = {"objectType": "texts", "contentType": "snapshots"}
BARE = "tantivy alone, and reading those ten by id"

Judged = tuple[list[dict], list[tuple[str, set[str]]]]
"""Records, and questions with the identifiers of the records that answer them."""


def envelope(key: str, title: str, **data: object) -> dict:
    primary = {"issuer": "bench", "kind": "n", "value": key}
    return ROUTE | {"concept": {"title": title, "identifiers": {"primary": primary}}, "data": data}


def cranfield(folder: Path) -> Judged:
    documents, questions = (
        map(json.loads, (folder / f"{name}.jsonl").read_text().splitlines())
        for name in ("documents", "questions")
    )
    records = [envelope(each["id"], each["title"] or each["id"], text=each["text"]) for each in documents]
    return records, [(each["text"], set(each["relevant"])) for each in questions]


def written(entries: list[tuple[str, ...]]) -> Judged:
    keyed = {f"n{number}": entry for number, entry in enumerate(entries)}
    records = [envelope(key, key, text=text) for key, (text, *_) in keyed.items()]
    return records, [(question, {key}) for key, (_, *questions) in keyed.items() for question in questions]


def ndcg(client: Client, mode: str, question: str, relevant: set[str]) -> float:
    reply = client.search(question, "texts", mode=mode, limit=K)
    assert not reply["warnings"], reply["warnings"]
    keys = [each["concept"]["identifiers"]["primary"]["value"] for each in reply["records"]]
    gains = [1 / math.log2(place + 2) for place in range(K)]
    return sum(gain for gain, key in zip(gains, keys, strict=False) if key in relevant) / sum(
        gains[: len(relevant)]
    )


def quality(mongo_url: str, scratch: Path, folder: Path = CRANFIELD) -> None:
    sets = {
        "Short notes (model-labelled)": written(notes.NOTES),
        "Chat (model-labelled)": written(notes.CHAT),
    }
    if folder.is_dir():
        sets = {"Cranfield": cranfield(folder)} | sets
    else:
        print(f"Cranfield is left out: there is no {folder}.\n")
    variables = {"MEMORIX_MONGO_URL": mongo_url, "MEMORIX_EMBEDDING_MODELS": "minilm"}
    command = [Path(sys.executable).with_name("memorix"), "serve", "--port", "{port}"]
    embedding = ROUTE | {"id": "texts", "model": "minilm", "paths": ["data.text"]}
    print(f"| nDCG@{K} | Questions | {' | '.join(MODES)} |\n|---|---|---|---|---|")
    with serving(command, variables, scratch / "search.log") as server:
        for number, (name, (records, questions)) in enumerate(sets.items()):
            with Client(server.url, org=f"judged-{number}", timeout=120) as client:
                client.ensure(pack(["texts"], []) | {"extensions": {"embeddings": [embedding]}})
                for start in range(0, len(records), STEP):
                    client.batch(records[start : start + STEP])
                if all(client.search("any", wait=60)["indexing"]["pending"] for _ in range(15)):
                    sys.exit("The records were not embedded in time.")
                means = (statistics.mean(ndcg(client, mode, *each) for each in questions) for mode in MODES)
                print(
                    f"| {name} | {len(questions)} | {' | '.join(f'{each:.3f}' for each in means)} |",
                    flush=True,
                )
    print()


class Prose:
    """Seeded words whose frequencies follow Zipf's law, the commoner being the shorter."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(1)
        letters = np.array(list("bcdfghjklmnpqrtvwxzaou"))
        lengths = (int(3 + math.log10(rank + 1) * 1.3) for rank in range(VOCABULARY))
        self._words = np.array(["".join(self._random.choice(letters, each)) for each in lengths], object)
        self._shares = np.cumsum(1 / np.arange(1, VOCABULARY + 1))

    def text(self, words: int, commonest: int = 0) -> str:
        drawn = self._random.uniform(self._shares[commonest - 1] if commonest else 0, self._shares[-1], words)
        return " ".join(self._words[np.searchsorted(self._shares, drawn)])


def copies(stored: dict, prose: Prose, size: int) -> Iterator[dict]:
    """Rows as the service stores them, without the history and directory that a search does not read."""
    for number in range(size):
        made = envelope(str(number), prose.text(5), bucket=number % 1000, text=prose.text(WORDS))
        record_id = f"bench/n/{number}"
        yield stored | made | {"_id": f"{record_id}\0", "recordId": record_id}


def bare_index(rows: pymongo.collection.Collection) -> tantivy.Index:
    schema = tantivy.SchemaBuilder().add_text_field("key", stored=True, tokenizer_name="raw")
    index = tantivy.Index(schema.add_text_field("text", tokenizer_name="en_stem").build())
    writer = index.writer(num_threads=1)
    for row in rows.find({}, ["concept.title", "data.text"]):
        writer.add_document(
            tantivy.Document(key=row["_id"], text=[row["concept"]["title"], row["data"]["text"]])
        )
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    return index


async def asked(runtime: Runtime, scope: Scope, text: str, **more: object) -> tuple[float, list[dict]]:
    query = {"find": "texts", "search": {"text": text, "mode": "keyword"}, "limit": K, **more}
    started = time.perf_counter()
    reply = await runtime.search.query(scope, query)
    orjson.dumps(reply)
    return time.perf_counter() - started, reply["records"]


async def until_ready(runtime: Runtime, scope: Scope) -> None:
    while True:
        try:
            await asked(runtime, scope, "any")
            return
        except MemorixError as error:
            if error.code is not Code.INDEX_NOT_READY:
                raise


async def meanwhile(runtime: Runtime, scope: Scope, find: str, filling: Coroutine) -> None:
    """Waits for a cache to be filled, while other queries go on."""
    before, started, waits = psutil.Process().memory_info().rss, time.perf_counter(), []
    task = asyncio.create_task(filling)
    while not task.done():
        began = time.perf_counter()
        await runtime.search.query(scope, {"find": find, "limit": 1})
        waits.append(1000 * (time.perf_counter() - began))
        await asyncio.wait([task], timeout=0.05)
    await task
    grown = (psutil.Process().memory_info().rss - before) / 2**20
    print(
        f"The cache took {time.perf_counter() - started:.1f} s to fill; the process grew by {grown:.0f} MiB."
    )
    print(f"Meanwhile other queries took {statistics.median(waits):.0f} ms, and at most {max(waits):.0f} ms.")


async def speed(runtime: Runtime, scope: Scope, size: int = 500_000, rounds: int = 300) -> None:
    """Calls the service in this process, and encodes each reply. Cases take turns; figures are medians."""
    await runtime.installer.ensure(scope, pack(["texts"], [{"path": "data.bucket", "valueType": "number"}]))
    await runtime.content.batch(scope, BatchRequest(items=[envelope("first", "first", text="first")]))
    prose, samples, shared = Prose(), defaultdict(list), []
    with pymongo.MongoClient(runtime.settings.mongo_url.get_secret_value()) as mongo:
        rows = mongo[f"{scope.org}-memorix-entity"]["texts-snapshots"]
        made = copies(rows.find_one(), prose, size)
        while some := list(islice(made, 10 * STEP)):
            rows.insert_many(some)
        await meanwhile(runtime, scope, "texts", until_ready(runtime, scope))
        print(f"The index counts as {runtime.indexes.size / 2**20:.0f} MiB.\n")
        index = await asyncio.to_thread(bare_index, rows)
        searcher = index.searcher()
        for number in range(rounds):
            text = prose.text(2 + number % 4, commonest=30)  # those stand for the filler words
            started = time.perf_counter()
            hits = searcher.search(index.parse_query(text, ["text"]), K, count=False).hits
            keys = [searcher.doc(at)["key"][0] for _, at in hits]
            list(rows.find({"_id": {"$in": keys}}))
            samples[BARE].append(time.perf_counter() - started)
            taken, records = await asked(runtime, scope, text)
            samples["no filter"].append(taken)
            tied = searcher.search(index.parse_query(text, ["text"]), 100 * K, count=False).hits
            leading = {searcher.doc(at)["key"][0] for score, at in tied if score >= 0.999 * hits[-1][0]}
            shared += (f"{each['recordId']}\0" in leading for each in records)
            for name, share in (
                (("filter keeps 50%", 500), ("filter keeps 0.1%", 1)) if number % 3 == 0 else ()
            ):
                samples[name].append((await asked(runtime, scope, text, where={"bucket": {"$lt": share}}))[0])
    for number in range(rounds // 10):
        await runtime.content.batch(
            scope, BatchRequest(items=[envelope("first", "first", text=f"w{number}")])
        )
        taken, [_] = await asked(runtime, scope, f"w{number}")
        samples["just after a write"].append(taken)
    print(f"| Keyword top {K} of {size:,} | ms | Ratio |\n|---|---|---|")
    for name, taken in samples.items():
        median = statistics.median(taken)
        print(f"| {name} | {1000 * median:.1f} | {median / statistics.median(samples[BARE]):.2f} |")
    print(
        f"\nOf the service's ten, {statistics.mean(shared):.1%} were among tantivy's or tied with its last."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--only", choices=("quality", "speed"))
    parser.add_argument("--size", type=int, default=500_000, help="records of 1 KB")
    parser.add_argument("--rounds", type=int, default=300, help="questions timed")
    parser.add_argument("--cranfield", type=Path, default=CRANFIELD, help="the collection's folder")
    options = parser.parse_args()

    async def timed(url: str) -> None:
        async with Runtime.open(Settings(mongo_url=url)) as runtime:
            await speed(runtime, Scope(grants=EVERY_GRANT), options.size, options.rounds)

    with tempfile.TemporaryDirectory() as folder, embedded_mongodb(Path(folder), Settings().mongod) as url:
        if options.only != "speed":
            quality(url, Path(folder), options.cranfield)
        if options.only != "quality":
            uvloop.run(timed(url))


if __name__ == "__main__":
    main()
