"""Talking to the service in tests, and starting it as a process."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import bson
import httpx

from faults.processes import until
from memorix_data.storage.embedded.folder import free_port
from memorix_data.storage.layout import database_names

CONTENT = "/api/data/content"


@dataclass(frozen=True)
class Api:
    """One org's view of the service. The named methods assert success and return the reply's JSON."""

    http: httpx.AsyncClient
    org: str
    headers: dict = field(default_factory=dict)

    def acting(self, caller=None, agents=None, key=None):
        sent = {
            "x-memorix-caller": caller,
            "x-memorix-agent-ids": agents,
            "authorization": key and f"Bearer {key}",
        }
        return replace(self, headers=self.headers | {name: value for name, value in sent.items() if value})

    async def send(self, method, path, body=None, headers=None, **params):
        """The raw response. A body of bytes goes as it is; any other is dumped leniently, NaN and all."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"x-memorix-org-id": self.org, **self.headers, **(headers or {})}
        return await self.http.request(method, path, content=content, params=params or None, headers=headers)

    async def ok(self, method, path, body=None, headers=None, **params):
        response = await self.send(method, path, body, headers, **params)
        assert response.is_success, response.text[:2000]
        return response.json()

    async def refused(self, method, path, body=None, headers=None, **params):
        """The error's body, with the HTTP status added as `status`."""
        response = await self.send(method, path, body, headers, **params)
        assert response.is_error, response.text[:2000]
        error = response.json()
        assert error["code"] and error["message"] and error["request_id"]
        return error | {"status": response.status_code}

    async def get(self, path, **params):
        return await self.ok("GET", path, **params)

    async def post(self, path, body, **params):
        return await self.ok("POST", path, body, **params)

    async def pages(self, path, **params):
        """Every item of a paged route."""
        items, cursor = [], {}
        while True:
            page = await self.get(path, **params, **cursor)
            items += page["items"]
            if page["nextCursor"] is None:
                return items
            cursor = {"cursor": page["nextCursor"]}

    async def ensure(self, pack, **params):
        return await self.post("/api/metadata/ensure", pack, **params)

    async def write(self, envelope):
        return await self.post(CONTENT, envelope)

    async def batch(self, items, **options):
        return await self.post(f"{CONTENT}/batch", {"items": items, **options})

    async def land(self, mapping_id, payloads, **options):
        return await self.post("/api/data/land", {"mappingId": mapping_id, "payloads": payloads, **options})

    async def patch(self, record, **request):
        return await self.ok("PATCH", CONTENT, address(record) | request)

    async def delete(self, record, **params):
        return await self.ok("DELETE", CONTENT, **address(record), **params)

    async def restore(self, record, **request):
        return await self.post(f"{CONTENT}/restore", address(record) | request)

    async def read(self, record, **params):
        """The record, or None if there is none."""
        response = await self.send("GET", f"{CONTENT}/one", **address(record), **params)
        if response.status_code == 404 and response.json()["code"] == "RECORD_NOT_FOUND":
            return None
        assert response.status_code == 200, response.text[:2000]
        return response.json()

    async def history(self, record, **params):
        return await self.pages(f"{CONTENT}/history", **address(record), **params)


def address(record):
    return {key: record[key] for key in ("objectType", "contentType", "recordId", "variant") if key in record}


def content_type(name="snapshots", deletion=None, buckets=False, **more):
    profile = {"allowSnapshotBuckets": buckets}
    if deletion:
        profile["deletion"] = {"mode": deletion} if isinstance(deletion, str) else deletion
    return {"id": name, "profile": profile, **more}


def object_type(name="things", *content_types, category="entity", **more):
    declared = list(content_types) or [content_type()]
    return {"id": name, "name": name, "dataCategory": category, "contentTypes": declared, **more}


def pack(*object_types, agent="main", **more):
    return {
        "format": "memorix-metadata/1",
        "agentId": agent,
        "agents": [{"id": agent, "name": agent}],
        "objectTypes": list(object_types) or [object_type()],
        **more,
    }


def record(name, data=None, route="things/snapshots", **more):
    """An envelope whose record id is `s/k/{name}`."""
    owner, content = route.split("/")
    return {
        "objectType": owner,
        "contentType": content,
        "recordId": f"s/k/{name}",
        "concept": {
            "title": str(name),
            "identifiers": {"primary": {"issuer": "s", "kind": "k", "value": str(name)}},
        },
        "data": {} if data is None else data,
        **more,
    }


def collections_holding(mongo, org, marker):
    """The names of the org's collections in which the text `marker` is stored."""
    return {
        name
        for database in map(mongo.get_database, database_names(org))
        for name in database.list_collection_names()
        if any(marker.encode() in bson.encode(document) for document in database[name].find())
    }


def drop_org(mongo, org):
    for name in database_names(org):
        mongo.drop_database(name)


@dataclass(frozen=True)
class Service:
    url: str
    process: subprocess.Popen
    log: Path

    def log_with(self, text):
        """The log, once it holds the text. A line may be written after the reply that it belongs to."""
        return until(f"{text!r} in the log", lambda: text in (log := self.log.read_text()) and log, 30)


@contextmanager
def running_service(mongo_url, folder, **settings):
    """`python -m memorix_api`, with `settings` as its MEMORIX_* variables, until it is ready."""
    settings = {"port": free_port(), "mongo_url": mongo_url, **settings}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MEMORIX_")}
    variables = inherited | {f"MEMORIX_{name.upper()}": str(value) for name, value in settings.items()}
    log = folder / "service.log"
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "memorix_api"], env=variables, stdout=output, stderr=output
        )
    try:
        service = Service(f"http://127.0.0.1:{settings['port']}", process, log)
        _wait_until_ready(service)
        yield service
    finally:
        process.terminate()
        process.wait(60)


def _wait_until_ready(service):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline and service.process.poll() is None:
        try:
            if httpx.get(f"{service.url}/ready", timeout=30).is_success:
                return
        except httpx.TransportError:
            time.sleep(0.1)
    raise AssertionError(f"the service did not start:\n{service.log.read_text()}")
