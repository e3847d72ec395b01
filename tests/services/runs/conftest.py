import pytest

from tests.services.runs.running import PACK, Some


@pytest.fixture(scope="module")
async def shared(module_api):
    await module_api.ensure(PACK)
    return module_api


@pytest.fixture
def some(shared):
    return Some(shared)
