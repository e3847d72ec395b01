"""Long computations give way."""

import asyncio

from memorix_data import pacing


async def test_other_tasks_run_between_slow_items(monkeypatch):
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", -1)
    order = []

    def work(name):
        for number in range(2):
            order.append(name)
            yield number

    assert await asyncio.gather(pacing.paced(work("a")), pacing.paced(work("b"))) == [[0, 1], [0, 1]]
    assert order == ["a", "b", "a", "b"]
