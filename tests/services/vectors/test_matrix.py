"""Whatever is put in a matrix, in whatever order, its bounds hold for each record's best passage."""

import asyncio

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from memorix_data.format.address import Address
from memorix_data.rules.effects import VectorHead, VectorSet
from memorix_data.services.vectors.matrix import Matrix, Probe, best_cosines, directions

DIMENSIONS = 16
PUTS = st.lists(st.dictionaries(st.sampled_from("abcdefgh"), st.integers(0, 4), min_size=1), max_size=6)


@settings(max_examples=150)
@given(PUTS, st.booleans(), st.integers(1, 9), st.integers(0, 99))
def test_the_leaders_bound_every_records_best_cosine(puts, quantized, count, seed):
    random = np.random.default_rng(seed)

    def drawn(rows):
        return random.standard_normal((rows, DIMENSIONS), np.float32).tobytes()

    async def check():
        matrix, held = Matrix(VectorHead(VectorSet("t", "c", "m"), DIMENSIONS), "", 200, quantized), {}
        for lengths in puts:
            vectors = {f"{name}\0": drawn(rows) for name, rows in lengths.items()}
            assert await matrix.put(vectors)
            held |= {Address("t", "c", key[0], ""): each for key, each in vectors.items()}
        held, [direction] = (
            {at: each for at, each in held.items() if each},
            directions([drawn(1)], DIMENSIONS),
        )
        cosines = dict(zip(held, await best_cosines(list(held.values()), direction), strict=True))
        estimate = await matrix.estimate(Probe(direction, exact=True))
        bounds, (leaders, others) = estimate.bounds(held), estimate.leaders(count)
        assert leaders.items() <= bounds.items() and len(leaders) == min(count, len(held))
        for address, cosine in cosines.items():
            assert 0 <= bounds[address] - max(cosine, 0) < (0.05 if quantized else 1e-5)
            assert address in leaders or cosine <= others

    asyncio.run(check())
