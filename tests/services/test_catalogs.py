import asyncio

from memorix_data.services import catalogs
from memorix_data.storage.writing import fences
from tests.service import object_type, pack


async def test_a_check_under_way_does_not_undo_an_expiry(api, runtime, monkeypatch):
    own, current_token = catalogs.Catalogs(runtime.client), fences.current_token
    read, changed = asyncio.Event(), asyncio.Event()

    async def slow(tenant, *session):
        token = await current_token(tenant, *session)
        if tenant.org == api.org and not read.is_set():
            read.set()
            await changed.wait()
        return token

    monkeypatch.setattr(fences, "current_token", slow)
    first = asyncio.create_task(own.current(api.org))
    await read.wait()
    await api.ensure(pack(object_type("late")))
    own.expire(api.org)
    monkeypatch.setattr(catalogs, "LEASE_SECONDS", 60)
    changed.set()
    await first
    assert "late" in (await own.current(api.org)).object_types
