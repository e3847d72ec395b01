"""A warm top 20 by the service, against NumPy's bare product and selection over the same vectors.

It stores seeded random vectors through the write path, calls the service in this process and encodes each
reply. The cases take turns, each figure is a median, and every answer is checked against NumPy's.
"""

import statistics
import time
from collections import defaultdict

import numpy as np
import orjson

from benchmarks.records import pack
from memorix_data.rules.requests import BatchRequest
from memorix_data.rules.vectors import VectorsRequest
from memorix_data.runtime import Runtime
from memorix_data.scope import Scope

K = 20
STEP = 1000
BARE = "bare NumPy"
AFTER_A_WRITE = "no filter, just after a vector was stored"
SHARES = {"no filter": 1000, "filter keeps 50%": 500, "filter keeps 5%": 50, "filter keeps 0.1%": 1}
ROUTE = {"objectType": "notes", "contentType": "snapshots"}
PACK = pack(["notes"], [{"path": "data.bucket", "valueType": "number"}])


def note(number: int) -> dict:
    primary = {"issuer": "bench", "kind": "n", "value": str(number)}
    data = {"number": number, "bucket": number % 1000, "text": "lorem ipsum " * 20}
    return ROUTE | {"concept": {"title": str(number), "identifiers": {"primary": primary}}, "data": data}


async def put(runtime: Runtime, scope: Scope, vectors: np.ndarray, first: int) -> None:
    items = [
        ROUTE | {"recordId": f"bench/n/{number}", "vector": vector}
        for number, vector in enumerate(vectors.tolist(), first)
    ]
    reply = await runtime.vectors.put(scope, VectorsRequest(model="random", items=items))
    assert reply["counts"]["created"] + reply["counts"]["updated"] == len(items), reply["counts"]


def bare(matrix: np.ndarray, near: np.ndarray) -> np.ndarray:
    scores = matrix @ near
    best = np.argpartition(scores, -K)[-K:]
    return best[np.argsort(-scores[best])]


async def timed(runtime: Runtime, scope: Scope, matrix: np.ndarray, near: np.ndarray, share: int) -> float:
    query = {"find": "notes", "vector": {"near": near.tolist(), "model": "random", "k": K}}
    if share < 1000:
        query["where"] = {"bucket": {"$lt": share}}
    started = time.perf_counter()
    reply = await runtime.search.query(scope, query)
    orjson.dumps(reply)
    taken = time.perf_counter() - started
    cosines = np.where(np.arange(len(matrix)) % 1000 < share, matrix @ near / np.linalg.norm(near), -1)
    found = [each["data"]["number"] for each in reply["records"]]
    assert np.allclose(cosines[found].clip(0), np.sort(cosines)[: -K - 1 : -1].clip(0), atol=1e-6)
    return taken


async def report(
    runtime: Runtime, scope: Scope, size: int = 100_000, dimensions: int = 384, rounds: int = 200
) -> None:
    await runtime.installer.ensure(scope, PACK)
    random = np.random.default_rng(1)
    matrix = random.standard_normal((size, dimensions), np.float32)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    for first in range(0, size, STEP):
        await runtime.content.batch(scope, BatchRequest(items=[note(first + n) for n in range(STEP)]))
    started = time.perf_counter()
    for first in range(0, size, STEP):
        await put(runtime, scope, matrix[first : first + STEP], first)
    print(f"Stored {size / (time.perf_counter() - started):,.0f} vectors a second.")
    cold = await timed(runtime, scope, matrix, matrix[0], 1000)
    print(f"The first query took {cold:.1f} s, and cached {runtime.vectors.matrices.size / 2**20:.0f} MiB.\n")

    samples = defaultdict(list)
    for _ in range(rounds):
        near = random.standard_normal(dimensions, np.float32)
        started = time.perf_counter()
        bare(matrix, near)
        samples[BARE].append(time.perf_counter() - started)
        for name, share in SHARES.items():
            samples[name].append(await timed(runtime, scope, matrix, near, share))
    for _ in range(rounds // 4):
        near = random.standard_normal(dimensions, np.float32)
        matrix[0] = near / np.linalg.norm(near)
        await put(runtime, scope, matrix[:1], 0)
        samples[AFTER_A_WRITE].append(await timed(runtime, scope, matrix, near, 1000))
    print(f"| Top {K} of {size:,} × {dimensions} | ms | Ratio |\n|---|---|---|")
    for name, taken in samples.items():
        median = statistics.median(taken)
        print(f"| {name} | {1000 * median:.1f} | {median / statistics.median(samples[BARE]):.2f} |")
