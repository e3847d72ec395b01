"""The top 20 of vectors that fit the cache only at a byte a number: how fast, and how much of it is right.

`python -m benchmarks.quantized 100000` runs the timed part on a smaller scale, with a cache to match.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import orjson
import pymongo
import uvloop

from benchmarks.search import CRANFIELD, cranfield, meanwhile
from benchmarks.vectors import PACK, SHARES, STEP, K, note, put
from memorix_data.rules.requests import BatchRequest
from memorix_data.runtime import Runtime
from memorix_data.scope import EVERY_GRANT, Scope
from memorix_data.settings import Settings
from memorix_data.storage.embedded import embedded_mongodb

KERNELS = ("", "Haswell", "Zen", "SkylakeX")
"""OpenBLAS's own choice may be a poor one. A kernel that the processor lacks fails, and is passed over."""
BARE = """
import sys, timeit, numpy as np
from benchmarks.vectors import bare
rows, dimensions = map(int, sys.argv[1:])
matrix = np.tile(np.random.default_rng(1).random((rows // 100, dimensions), np.float32), (100, 1))
print(np.median(timeit.repeat(lambda: bare(matrix, matrix[0]), number=1, repeat=25)))
"""


def bare_seconds(shape: tuple[int, ...]) -> dict[str, float]:
    """In processes of their own, since OpenBLAS picks its kernel as it loads."""
    found = {}
    for kernel in KERNELS:
        variables = os.environ | ({"OPENBLAS_CORETYPE": kernel} if kernel else {})
        command = [sys.executable, "-c", BARE, *map(str, shape)]
        if (ran := subprocess.run(command, env=variables, capture_output=True, check=False)).returncode == 0:
            found[kernel or "default"] = float(ran.stdout)
    return found


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


async def fill(runtime: Runtime, scope: Scope, matrix: np.ndarray) -> None:
    """Copies of what the service stores for one record, less the history and directory."""
    await runtime.installer.ensure(scope, PACK)
    await runtime.content.batch(scope, BatchRequest(items=[note(0)]))
    await put(runtime, scope, matrix[:1], 0)
    with pymongo.MongoClient(runtime.settings.mongo_url.get_secret_value()) as mongo:
        database = mongo[f"{scope.org}-memorix-entity"]
        rows, vectors = database["notes-snapshots"], database["vectors"]
        row, stored = rows.find_one(), vectors.find_one({"set": {"$exists": True}})

        def copy_rows(numbers: Iterable[int]) -> None:
            rows.insert_many(
                row | note(n) | {"_id": f"bench/n/{n}\0", "recordId": f"bench/n/{n}"} for n in numbers
            )

        def copy_vectors(numbers: Iterable[int]) -> None:
            key = stored["_id"].replace("/0", "/{}")
            vectors.insert_many(
                stored | {"_id": key.format(n), "sequence": n + 1, "vector": matrix[n].tobytes()}
                for n in numbers
            )

        for first in range(1, len(matrix), 10 * STEP):
            numbers = range(first, min(first + 10 * STEP, len(matrix)))
            await asyncio.gather(*(asyncio.to_thread(copy, numbers) for copy in (copy_rows, copy_vectors)))
        vectors.update_one({"dimensions": {"$exists": True}}, {"$set": {"sequence": len(matrix)}})
        mongo.admin.command("fsync")


async def asked(
    runtime: Runtime, scope: Scope, matrix: np.ndarray, nears: np.ndarray, share: int = 1000, **clause: object
) -> tuple[float, float]:
    """The median seconds, and the share of the true top that was found. A tie for last place counts."""
    where = {"bucket": {"$lt": share}} if share < 1000 else None
    taken, found = [], []
    for near in nears:
        vector = {"near": near.tolist(), "model": "random", "k": K, **clause}
        started = time.perf_counter()
        reply = await runtime.search.query(scope, {"find": "notes", "where": where, "vector": vector})
        orjson.dumps(reply)
        taken.append(time.perf_counter() - started)
        assert reply.get("approximate", False) != clause.get("exact", False)
        found.append([each["data"]["number"] for each in reply["records"]])
    cosines = np.where(np.arange(len(matrix)) % 1000 < share, nears @ matrix.T, -1)
    right = sum(
        (row[got] >= np.partition(row, -K)[-K]).sum() for row, got in zip(cosines, found, strict=True)
    )
    return statistics.median(taken), right / (K * len(nears))


async def million(runtime: Runtime, scope: Scope, size: int = 1_000_000, dimensions: int = 384) -> None:
    """NumPy is timed before and after the service, and its best median counts."""
    random = np.random.default_rng(1)
    matrix, nears = (unit(random.standard_normal((n, dimensions), np.float32)) for n in (size, 100))
    await fill(runtime, scope, matrix)
    query = {"find": "notes", "vector": {"near": nears[0].tolist(), "k": K}}
    await meanwhile(runtime, scope, "notes", runtime.search.query(scope, query))
    print(f"The matrix counts as {runtime.vectors.matrices.size / 2**20:.0f} MiB.\n")
    before = bare_seconds(matrix.shape)
    figures = {
        name: await asked(runtime, scope, matrix, nears[: 100 if share == 1000 else 30], share)
        for name, share in SHARES.items()
    }
    figures["no filter, `exact`"] = await asked(runtime, scope, matrix, nears[:30], exact=True)
    bare, kernel = min((v, k) for each in (before, bare_seconds(matrix.shape)) for k, v in each.items())
    print(f"| Top {K} of {size:,} × {dimensions} | ms | Speed against NumPy | Recall |\n|---|---|---|---|")
    print(f"| bare NumPy, {kernel} kernel | {1000 * bare:.1f} | 1.00 | |")
    for name, (seconds, share) in figures.items():
        print(f"| {name} | {1000 * seconds:.1f} | {bare / seconds:.2f} | {share:.3f} |")


def tight(mongo_url: str, rows: int) -> Settings:
    """The default cache's bytes for each of a million rows."""
    return Settings(mongo_url=mongo_url, vector_cache_mib=rows * 512 // 10**6 + 1)


async def recall(mongo_url: str, mixed: int = 200_000) -> None:
    """Real embeddings lie closer together than random vectors do. Their blends make a larger, denser set."""
    if not CRANFIELD.is_dir():
        print(f"Recall is left out: there is no {CRANFIELD}.\n")
        return
    records, questions = cranfield(CRANFIELD)
    sentences = sorted({part for each in records for part in each["data"]["text"].split(" . ")}, key=len)
    async with Runtime.open(Settings(mongo_url=mongo_url, embedding_models="minilm")) as runtime:
        model = await runtime.models.ready("minilm")
    matrix, nears = (
        unit(np.array([np.frombuffer(each, np.float32) for each in model.vectors(texts)]))
        for texts in (sentences, [text for text, _ in questions])
    )
    first, second = np.random.default_rng(1).integers(len(matrix), size=(2, mixed))
    sets = {"Cranfield's sentences": matrix, "Means of two of them": unit(matrix[first] + matrix[second])}
    print(f"| MiniLM, {len(nears)} questions | Vectors | Recall of the top {K} |\n|---|---|---|")
    for number, (name, vectors) in enumerate(sets.items()):
        async with Runtime.open(tight(mongo_url, len(vectors))) as runtime:
            await fill(runtime, scope := Scope(f"real-{number}", grants=EVERY_GRANT), vectors)
            _, share = await asked(runtime, scope, vectors, nears)
        print(f"| {name} | {len(vectors):,} | {share:.4f} |")
    print()


async def _smaller(url: str, size: int) -> None:
    async with Runtime.open(tight(url, size)) as runtime:
        await million(runtime, Scope(grants=EVERY_GRANT), size)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, embedded_mongodb(Path(folder), Settings().mongod) as url:
        uvloop.run(_smaller(url, int(sys.argv[1])))
