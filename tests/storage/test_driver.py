import threading

from pymongo.client_session import ClientSession
from pymongo.read_concern import ReadConcern

from memorix_data.storage import driver
from memorix_data.storage.layout import Tenant


async def test_a_transaction_is_aborted_off_the_event_loop(runtime, org, monkeypatch):
    threads, abort = [], ClientSession.abort_transaction

    def recorded(session):
        threads.append(threading.current_thread())
        abort(session)

    monkeypatch.setattr(ClientSession, "abort_transaction", recorded)
    fences = Tenant(runtime.client, org).fences
    await fences.insert_one({"_id": 0})
    async with driver.transaction(runtime.client, ReadConcern("snapshot")) as session:
        await fences.delete_one({}, session=session)
    assert await fences.count_documents({}) == 1
    assert threads and threading.current_thread() not in threads
