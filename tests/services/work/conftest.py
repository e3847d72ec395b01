import pytest

from memorix_data.rules import work
from tests.services.work.queues import PACK, QUEUE, Skill


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(work, "FIRST_PAUSE", 1000)


@pytest.fixture
async def skill(api):
    await api.ensure(PACK)
    return Skill(api, QUEUE | {"source": "snapshots"})
