import asyncio
import threading
from contextlib import closing

import bson
import pytest
from pymongo import MongoClient
from pymongo.client_session import ClientSession
from pymongo.errors import OperationFailure
from pymongo.message import _GetMore
from pymongo.read_concern import ReadConcern

from faults.processes import Node, until
from memorix_data.errors import MemorixError
from memorix_data.grammar.shapes import Moment
from memorix_data.settings import Settings
from memorix_data.storage import driver, failures
from memorix_data.storage.embedded import find_mongod
from memorix_data.storage.failures import translated
from memorix_data.storage.layout import Tenant, database_names
from memorix_data.storage.leases import Lease
from memorix_data.storage.queries.read import Read
from memorix_data.storage.writing import fences, transactions


async def test_a_transaction_is_aborted_off_the_event_loop(runtime, org, monkeypatch):
    threads, abort = [], ClientSession.abort_transaction

    def recorded(session):
        threads.append(threading.current_thread())
        abort(session)

    monkeypatch.setattr(ClientSession, "abort_transaction", recorded)
    held = Tenant(runtime.client, org).fences
    await held.insert_one({"_id": 0})
    async with driver.transaction(runtime.client, ReadConcern("snapshot")) as session:
        await held.delete_one({}, session=session)
    assert await held.count_documents({}) == 1
    assert threads and threading.current_thread() not in threads


async def test_an_abandoned_transaction_is_aborted(runtime, mongo_url, org, monkeypatch):
    monkeypatch.setattr(driver, "APPLICATION", org)
    monkeypatch.setattr(transactions, "_ABANDONED_SECONDS", 0)
    with MongoClient(mongo_url, appname=org) as dead, dead.start_session() as session:
        held = dead[database_names(org)[0]].fences
        held.insert_one({"_id": 0})
        session.start_transaction()
        held.delete_one({}, session=session)
        await transactions.abort_abandoned(runtime.client)
        with pytest.raises(OperationFailure, match="aborted"):
            session.commit_transaction()


def test_a_server_that_is_still_loading_its_signing_keys_is_an_outage():
    with pytest.raises(MemorixError, match="out of reach"), translated():
        raise OperationFailure("No keys found for HMAC", 211)


@pytest.fixture(scope="module")
def testable(tmp_path_factory):
    """A client of a mongod that takes MongoDB's test commands."""
    folder = tmp_path_factory.mktemp("mongod")
    options = [f"--dbpath={folder}", "--replSet=rs", "--setParameter=enableTestCommands=1"]
    node = Node([find_mongod(Settings().mongod), *options], folder / "log")
    try:
        until("mongod", lambda: node.command("replSetInitiate"))
        until("a primary", node.is_primary)
        with closing(driver.connect(f"mongodb://{node.address}/?directConnection=true")) as client:
            yield client
    finally:
        node.kill()


async def test_a_lease_whose_wait_for_a_majority_is_interrupted_is_asked_for_again(testable):
    interrupted = {
        "failCommands": ["findAndModify"],
        "writeConcernError": {"code": 262, "errmsg": "interrupted"},
        "errorLabels": ["RetryableWriteError"],
    }
    await testable.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=interrupted)
    assert await Lease(testable, "job", "me").hold(10)


@pytest.mark.parametrize(
    ("silent", "code"),
    [(["aggregate"], "QUERY_TOO_EXPENSIVE"), (["aggregate", "count"], "STORAGE_UNAVAILABLE")],
)
async def test_a_read_that_runs_out_of_time_is_an_outage_if_a_trivial_one_does_too(testable, silent, code):
    timed_out = {"failCommands": silent, "errorCode": 50, "appName": driver.APPLICATION}
    await testable.admin.command(
        "configureFailPoint", "failCommand", mode={"times": len(silent)}, data=timed_out
    )
    tenant = Tenant(testable, "silent")
    with pytest.raises(MemorixError) as refusal:
        await Read(tenant).count(tenant.directory, [])
    assert refusal.value.code.name == code


async def test_a_read_of_the_past_waits_for_a_shard_that_has_yet_to_commit(testable, monkeypatch):
    async def sharded(_):
        return driver.Deployment(sharded=True, has_bulk_write=True)

    monkeypatch.setattr(driver, "describe", sharded)
    monkeypatch.setattr(driver, "_BATCH_ROWS", 1)  # as through mongos, the first batch does not meet it
    tenant = Tenant(testable, "org")
    revisions = tenant.revisions("entity")
    await revisions.insert_many([{"_id": number} for number in range(5)])
    async with driver.transaction(testable, ReadConcern("snapshot")) as session:
        await revisions.insert_one({"_id": "prepared"}, session=session)
        prepared = await testable.admin.command("prepareTransaction", session=session)
        await tenant.fences.insert_one({})  # as the pin does
        read = asyncio.create_task(Read(tenant, Moment(atTxTime=1)).whole(revisions, []))
        await asyncio.wait([read], timeout=0.2)
        at = prepared["prepareTimestamp"]
        await testable.admin.command("commitTransaction", commitTimestamp=at, session=session)
    assert len(await read) == 6


async def test_an_export_waits_for_a_shard_that_has_yet_to_commit(testable, monkeypatch):
    async def exported():
        async with driver.session_of(testable, snapshot=True) as session:
            return [bson.decode_all(batch) async for batch in driver.raw_batches(revisions, session)]

    def as_mongos_asks(*arguments, ask=_GetMore.as_command, **options):
        command, database = ask(*arguments, **options)
        command.pop("readConcern", None)
        return command, database

    monkeypatch.setattr(_GetMore, "as_command", as_mongos_asks)
    monkeypatch.setattr(driver, "_RAW_BATCH_ROWS", 2)
    tenant = Tenant(testable, "exported")
    revisions = tenant.revisions("entity")
    await revisions.insert_many([{"_id": key} for key in "abcdefgh"])
    async with driver.transaction(testable, ReadConcern("snapshot")) as session:
        await revisions.insert_one({"_id": "prepared"}, session=session)
        prepared = await testable.admin.command("prepareTransaction", session=session)
        await tenant.fences.insert_one({})  # so that the snapshot is later
        read = asyncio.create_task(exported())
        await asyncio.wait([read], timeout=0.2)
        at = prepared["prepareTimestamp"]
        await testable.admin.command("commitTransaction", commitTimestamp=at, session=session)
    keys = [[each["_id"] for each in batch] for batch in await read]
    assert keys == [["a", "b"], ["c", "d"], ["e", "f"], ["g", "h"], ["prepared"]]


async def test_a_pin_gives_up_in_time_even_while_it_looks_for_abandoned_transactions(
    runtime, org, monkeypatch
):
    tenant = Tenant(runtime.client, org)
    await fences.erect(tenant)
    async with driver.transaction(runtime.client, ReadConcern("snapshot")) as session:
        await fences.enter(tenant, session)
        monkeypatch.setattr(fences, "abort_abandoned", lambda _: asyncio.Future())
        monkeypatch.setattr(failures, "PATIENCE_SECONDS", 0.2)
        pin = asyncio.create_task(fences.pin(tenant, None))
        await asyncio.wait([pin], timeout=5)
        with pytest.raises(MemorixError, match="out of reach"):
            pin.result()
