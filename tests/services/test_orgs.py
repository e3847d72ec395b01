"""Exporting, importing, listing and removing orgs."""

import asyncio
import hashlib
import itertools
import json
from dataclasses import replace

import httpx
import psutil
import pytest
from pymongo.errors import OperationFailure

from memorix_data.errors import MemorixError, StartupError
from memorix_data.format import times
from memorix_data.runtime import Runtime
from memorix_data.scope import EVERY_GRANT, Scope
from memorix_data.services import orgs
from memorix_data.services.catalogs import outlast_leases
from memorix_data.settings import Settings
from memorix_data.storage import driver, secrets
from memorix_data.storage.layout import database_name, database_names
from tests.service import CONTENT, Api, content_type, object_type, pack, record, running_service
from tests.shared import KEV_DATES, kev, shipped_pack

ODD = {
    "z": 1.0,
    "a": [1, True, -0.0, 1e300, 2**63 - 1, -(2**63), None],
    "ref": {"$id": "b", "x": 1, "$ref": "a"},
    "a.b": {"": "é\u2028\0😀\r\n", "$binary": {"base64": "AA==", "subType": "00"}, "_id": 1},
}
PACK = pack(object_type("things", content_type(deletion={"mode": "tracked", "keepBody": True})))


async def exported(api):
    response = await api.send("GET", f"/api/orgs/{api.org}/export")
    assert response.status_code == 200, response.text
    return response.content


async def imported(api, export):
    return await api.http.post(f"/api/orgs/{api.org}/import", content=export)


async def removed(api):
    return await api.ok("DELETE", f"/api/orgs/{api.org}", confirm=api.org)


async def listed(api):
    return next((each for each in (await api.get("/api/orgs"))["items"] if each["id"] == api.org), None)


def collections(mongo, org):
    return [
        (name.removeprefix(org.replace(".", "~")), each, sorted(mongo[name][each].index_information()))
        for name in database_names(org)
        for each in sorted(mongo[name].list_collection_names())
    ]


def fences(mongo, org):
    return mongo[database_name(org, "operational")]["fences"]


def resealed(lines):
    """These lines, with counts and a checksum that match them."""
    names = [json.loads(line)["in"] for line in lines[1:]]
    text = b"".join(line + b"\n" for line in lines)
    trailer = {
        "counts": {name: names.count(name) for name in names},
        "sha256": hashlib.sha256(text).hexdigest(),
    }
    return text + json.dumps(trailer).encode()


@pytest.fixture(scope="module")
async def export(module_api):
    await module_api.ensure(pack(*PACK["objectTypes"], object_type("dropped", content_type("raw"))))
    await module_api.batch([record("odd", ODD), record("gone"), record("left", route="dropped/raw")])
    await module_api.delete(record("gone"))
    await module_api.ensure(PACK)
    return await exported(module_api)


async def test_a_copy_under_another_name_is_the_same_to_the_byte(export, module_api, http, new_org, mongo):
    copy = Api(http, new_org(".x-memorix-event"))
    reply = (await imported(copy, export)).json()
    assert reply["counts"] == json.loads(export.splitlines()[-1])["counts"]
    assert json.dumps((await copy.read(record("odd")))["data"]) == json.dumps(ODD)
    assert await exported(copy) == export
    assert collections(mongo, copy.org) == collections(mongo, module_api.org)
    assert (await copy.write(record("gone")))["record"]["revision"] == 3
    assert await listed(copy) | {"bytes": 0} == {"id": copy.org, "state": "ready", "records": 3, "bytes": 0}


async def test_an_export_has_every_stored_document_and_a_checksum_that_any_tool_can_check(
    export, module_api, mongo
):
    *lines, trailer = export.splitlines(keepends=True)
    stored = {
        f"{name.rpartition('-')[2]}/{each}": count
        for name in database_names(module_api.org)
        for each in mongo[name].list_collection_names()
        if each != "fences" and (count := mongo[name][each].count_documents({}))
    }
    assert json.loads(trailer) == {"counts": stored, "sha256": hashlib.sha256(b"".join(lines)).hexdigest()}
    assert export.isascii() and module_api.org.encode() not in export


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\n" + text.replace("\n", " \r\n\r\n").rstrip()).encode("utf-8-sig"),
    ],
    ids=["powershell", "editor"],
)
async def test_the_way_a_file_was_saved_or_is_sent_makes_no_difference(api, export, saved, monkeypatch):
    monkeypatch.setattr(orgs, "_PIECE_BYTES", 1001)
    assert (await imported(api, saved(export.decode()))).status_code == 200
    assert await exported(api) == export


def edited(old, new):
    return lambda lines: resealed([line.replace(old, new) for line in lines[:-1]])


FAULTS = {
    "is empty": lambda lines: b"\n",
    "Line 1 is not the header": lambda lines: b"\n".join(lines[1:]),
    "cut short": lambda lines: b"\n".join(lines[:-1]),
    "is not JSON at column": lambda lines: b"\n".join(lines)[:-200],
    "checksum that does not match": lambda lines: b"\n".join(lines).replace(b'"z":1.0', b'"z":2.0'),
    "counts 1 in entity/deletions, but the file has 0": lambda lines: b"\n".join(lines[:-2] + lines[-1:]),
    "follows the checksum": lambda lines: b"\n".join(lines * 2),
    "a document is repeated": lambda lines: resealed([*lines[:-1], lines[-2]]),
    "later release": edited(b'"storageFormat":2', b'"storageFormat":3'),
    "'operational/fences', which cannot come here": edited(b"entity/deletions", b"operational/fences"),
    "packs and routes were altered": edited(b'"category":"entity"', b'"category":"a/b"'),
    "some are missing": edited(b"objectTypes", b'objectTypes\\":1,\\"x'),
    "or was altered": edited(b"9223372036854775807", b"9223372036854775808"),
}


@pytest.mark.parametrize("cause", FAULTS)
async def test_a_faulty_file_is_refused_and_leaves_nothing(api, export, mongo, cause):
    refusal = (await imported(api, FAULTS[cause](export.splitlines()))).json()
    assert refusal["code"] == "IMPORT_INVALID" and cause in refusal["message"], refusal
    assert collections(mongo, api.org) == []


async def test_an_org_that_has_had_a_pack_is_not_empty(module_api, export):
    assert (await imported(module_api, export)).json()["code"] == "ORG_NOT_EMPTY"
    assert await exported(module_api) == export


async def test_no_write_after_an_import_is_dated_before_the_export(api, export):
    header, *lines, _ = export.splitlines()
    ahead = json.dumps(json.loads(header) | {"written": "2100-01-01T00:00:00.000Z"}).encode()
    await imported(api, resealed([ahead, *lines]))
    assert (await api.write(record("new")))["record"]["_system"]["writtenAt"] == "2100-01-01T00:00:00.000Z"


class Upload:
    """An import that has sent everything but its checksum, and waits."""

    def __init__(self, api, export):
        self.api, self.export, self.go_on = api, export, asyncio.Event()

    async def started(self, mongo):
        self.reply = asyncio.create_task(imported(self.api, self._chunks()))
        while not mongo[database_name(self.api.org, "entity")]["deletions"].find_one():
            assert not self.reply.done()
            await asyncio.sleep(0.02)
        return self

    async def _chunks(self):
        body, trailer = self.export.split(b'{"counts"')
        yield body + b"\n".ljust(orgs._PIECE_BYTES)
        await self.go_on.wait()
        yield b'{"counts"' + trailer

    async def finished(self):
        self.go_on.set()
        return await self.reply


async def test_nothing_shows_or_can_be_changed_until_an_import_is_verified(api, export, mongo):
    upload = await Upload(api, export).started(mongo)
    assert (await listed(api))["state"] == "importing"
    assert (await api.get("/api/metadata/agents"))["items"] == []
    refusals = [
        await api.refused("GET", CONTENT, objectType="things"),
        await api.refused("POST", CONTENT, record("new")),
        await api.refused("GET", "/api/metadata/history", agentId="main"),
        await api.refused("GET", "/api/metadata/raw", agentId="main", revision=1),
        await api.refused("GET", f"/api/orgs/{api.org}/export"),
        await api.refused("POST", "/api/metadata/ensure", PACK),
        await api.refused("POST", f"/api/orgs/{api.org}/import", export),
    ]
    assert [each["status"] for each in refusals] == [400, 400, 404, 404, 404, 429, 429]
    assert (await api.get("/api/data/directory", recordId="s/k/odd"))["items"] == []
    assert (await upload.finished()).status_code == 200
    assert await exported(api) == export


async def test_an_import_that_was_overtaken_cannot_touch_the_org_again(api, export, mongo):
    upload = await Upload(api, export).started(mongo)
    await removed(api)
    await api.ensure(pack(agent="other"))
    expected = await exported(api)
    assert (await upload.finished()).status_code == 429
    assert await exported(api) == expected


async def test_of_imports_and_an_ensure_at_once_one_wins(api, export):
    ensure = api.send("POST", "/api/metadata/ensure", pack(agent="other"))
    first, second, ensured = await asyncio.gather(imported(api, export), imported(api, export), ensure)
    assert {each.status_code for each in (first, second, ensured)} <= {200, 409, 429}
    agents = [each["agentId"] for each in (await api.get("/api/metadata/agents"))["items"]]
    assert agents == ["main"] * (first.is_success + second.is_success) + ["other"] * ensured.is_success != []


async def test_a_lost_connection_leaves_nothing(server, org, export, mongo):
    async with httpx.AsyncClient(base_url=server.url, timeout=60) as client:
        upload = await Upload(Api(client, org), export).started(mongo)
        upload.reply.cancel()
    async with asyncio.timeout(60):
        while mongo[database_name(org, "operational")].list_collection_names():
            await asyncio.sleep(0.05)
    assert collections(mongo, org) == []


async def test_what_a_killed_worker_left_is_cleared_by_the_next_import_or_ensure(
    http, new_org, export, mongo, mongo_url, tmp_path
):
    again, ensured = Api(http, new_org()), Api(http, new_org())
    with running_service(mongo_url, tmp_path) as service:
        async with httpx.AsyncClient(base_url=service.url, timeout=60) as client:
            uploads = [
                await Upload(replace(api, http=client), export).started(mongo) for api in (again, ensured)
            ]
            for process in [*psutil.Process(service.process.pid).children(recursive=True), service.process]:
                process.kill()
            for upload in uploads:
                upload.reply.cancel()
    for api in (again, ensured):
        assert (await listed(api))["state"] == "importing"
        fences(mongo, api.org).update_one({"_id": 0}, {"$set": {"hold.until": times.now()}})  # its lease ends
    assert (await imported(again, export)).status_code == 200
    assert await exported(again) == export
    assert (await ensured.ensure(PACK))["revision"] == 1
    assert await ensured.pages(CONTENT, objectType="things") == []


async def test_an_export_that_cannot_be_finished_says_why_and_cannot_be_imported(
    api, module_api, export, runtime, monkeypatch
):
    async def expired(collection, session):
        raise OperationFailure("SnapshotTooOld", 239)
        yield

    monkeypatch.setattr(driver, "raw_batches", expired)
    chunks = []
    with pytest.raises(MemorixError):
        async for chunk in runtime.orgs.export(Scope(grants=EVERY_GRANT), module_api.org):
            chunks.append(chunk)
    assert "minSnapshotHistoryWindowInSeconds" in (await imported(api, b"".join(chunks))).json()["message"]


async def test_kev_exported_while_writes_go_on_answers_as_it_did_at_that_moment(api, new_org, runtime):
    await api.ensure(shipped_pack("kev"))
    releases = [kev(date) for date in KEV_DATES]
    for release in releases:
        await api.land("kev-entries", release["vulnerabilities"], observedAt=release["dateReleased"])
    pair, rounds = [releases[-1]["vulnerabilities"][n] for n in (0, -1)], []

    async def write():
        for n in itertools.count(1):
            await api.land("kev-entries", [each | {"shortDescription": f"round {n}"} for each in pair])
            rounds.append(n)

    writing, chunks = asyncio.create_task(write()), []
    async for chunk in runtime.orgs.export(Scope(grants=EVERY_GRANT), api.org):
        chunks.append(chunk)
        seen = len(rounds)
        while len(rounds) == seen:  # so writes commit between any two parts of the export
            await asyncio.sleep(0.005)
    writing.cancel()
    copy = replace(api, org=new_org())
    assert (await imported(copy, b"".join(chunks))).status_code == 200

    async def records(asked, **moment):
        found, cursor = [], {}
        while cursor != {"cursor": None}:
            page = await asked.post(
                "/v1/query", {"find": "vulnerabilities", "limit": 1000, **moment, **cursor}
            )
            found, cursor = found + page["records"], {"cursor": page["nextCursor"]}
        return found

    then, present = json.loads(chunks[0])["written"], await records(copy)
    assert present == await records(api, atTxTime=then) != await records(api)
    for release, size in zip(releases, (1252, 1342, 1404), strict=True):
        past = await records(copy, atValidTime=release["dateReleased"])
        assert len(past) == size and past == await records(api, atValidTime=release["dateReleased"])


async def test_an_org_that_is_being_written_to_is_removed_whole(workers, org, mongo):
    one, other = (Api(client, org) for client in workers)
    await one.ensure(PACK)
    key = await one.post("/api/keys", {"orgId": org, "caller": "a", "scopes": ["read"]})
    written = asyncio.Event()

    async def write(api, name):
        numbers = itertools.count()
        while (response := await api.send("POST", CONTENT, record(name, {"n": next(numbers)}))).is_success:
            written.set()
        return response.json()["code"]

    writers = asyncio.gather(*(write(api, n) for n, api in enumerate([one, other] * 3)))
    await written.wait()
    assert (await one.refused("DELETE", f"/api/orgs/{org}", confirm="other"))["code"] == "BAD_REQUEST"
    assert key["id"] in str(await one.get("/api/keys", orgId=org))
    assert sum(each["revokedKeys"] for each in await asyncio.gather(removed(one), removed(other))) == 1
    assert set(await writers) == {"ROUTE_UNKNOWN_OBJECT_TYPE"}
    assert (collections(mongo, org), await listed(one)) == ([], None)
    assert (await removed(one))["ok"]
    assert (await other.ensure(PACK))["revision"] == 1
    assert (await one.write(record(0)))["record"]["revision"] == 1


async def test_an_org_in_a_newer_format_is_refused_and_left_alone(api, mongo):
    await api.ensure(PACK)
    fences(mongo, api.org).update_many({}, {"$set": {"format": 3}})
    await outlast_leases()
    for method, path, body in [
        ("POST", CONTENT, record("a")),
        ("POST", "/v1/query", {"find": "things"}),
        ("POST", "/api/metadata/ensure", PACK),
        ("GET", f"/api/orgs/{api.org}/export", None),
    ]:
        refusal = await api.refused(method, path, body)
        assert refusal["code"] == "STORAGE_FORMAT_UNSUPPORTED" and "format 3" in refusal["message"]


async def test_a_deployment_in_a_newer_format_is_refused_at_start(mongo, mongo_url, org, monkeypatch):
    system = database_name(org, "operational")  # other tests share the real one
    monkeypatch.setattr(secrets, "SYSTEM_DATABASE", system)
    mongo[system]["secrets"].insert_one({"_id": "cursors", "secret": b"s", "format": 3})
    with pytest.raises(StartupError, match="storage format 3"):
        async with Runtime.open(Settings(mongo_url=mongo_url)):
            pass
