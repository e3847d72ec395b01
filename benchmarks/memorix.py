"""This service as shipped: a key, a schema, an enum, two declared fields, history and directory."""

import json
import secrets
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx

from benchmarks.load import CONNECTIONS, Load
from benchmarks.processes import Server, serving
from benchmarks.records import BULK, PAGE, STATUSES, STORED, TEAMS, fields, json_types, pack

_ADMIN_KEY = secrets.token_urlsafe(32)
ADMIN = {"authorization": f"Bearer {_ADMIN_KEY}"}
_CONTENT = "/api/data/content"
_PICKS = 200_000


def _pack(object_types: int) -> dict[str, Any]:
    schema = {"type": "object", "required": list(json_types())}
    schema["properties"] = {name: {"type": kind} for name, kind in json_types().items()}
    declared = [
        {"path": "data.status", "valueType": "string", "enum": STATUSES},
        {"path": "data.team", "valueType": "string"},
    ]
    outputs = {f"data.{name}": {"op": "path", "path": name} for name in json_types()}
    mapping = {"id": "tickets", "purpose": "source", "sourceId": "desk", "map": outputs}
    names = ["tickets", *(f"other-{number}" for number in range(1, object_types))]
    return pack(names, declared, schema={"": schema}) | {
        "sources": [{"id": "desk"}],
        "mappings": [mapping | {"objectType": "tickets", "contentType": "snapshots"}],
    }


def _envelope(key: str, number: int, make: Callable[[str, int], dict[str, Any]] = fields) -> dict[str, Any]:
    data = make(key, number)
    concept = {
        "title": data["name"],
        "identifiers": {"primary": {"issuer": "desk", "kind": "key", "value": key}},
    }
    return {"objectType": "tickets", "contentType": "snapshots", "concept": concept, "data": data}


def _stored_key(number: int) -> str:
    """Scattered among the random keys of new records, as real ids would be."""
    return f"{number * 2654435761 % 2**31:08x}{number:08x}"


@dataclass(frozen=True)
class Org:
    """One org of a running service, and the loads that can be put on it."""

    url: str
    headers: dict[str, str]
    stored: int = 0

    def post(self, path: str, body: Any) -> Any:
        return (
            httpx.post(self.url + path, json=body, headers=self.headers, timeout=600)
            .raise_for_status()
            .json()
        )

    def holding(self, count: int, data: Callable[[str, int], dict[str, Any]] = fields) -> "Org":
        def fill(start: int) -> int:
            items = [_envelope(_stored_key(number), number, data) for number in range(start, start + 1000)]
            return int(self.post(f"{_CONTENT}/batch", {"items": items})["counts"]["created"])

        with ThreadPoolExecutor(3) as pool:
            if sum(pool.map(fill, range(0, count, 1000))) != count:
                sys.exit("The service did not store every record.")
        return replace(self, stored=count)

    def _posting(self, path: str, body: Any, wanted: str, **more: Any) -> Load:
        return Load(self.url, "POST", path, wanted, self.headers, json.dumps(body), **more)

    def create(self) -> Load:
        return self._posting(_CONTENT, _envelope("@NEW@", 1), '"status":"created"')

    def update_hot(self) -> Load:
        keys, envelope = [f"hot-{number}" for number in range(8)], _envelope("@PICK@", 1)
        self.post(f"{_CONTENT}/batch", {"items": [_envelope(key, 1) for key in keys]})
        envelope["data"]["key"] = "@NEW@"
        return self._posting(_CONTENT, envelope, '"status":"updated"', picks=keys)

    def get(self) -> Load:
        path = f"{_CONTENT}/one?objectType=tickets&contentType=snapshots&recordId=desk/key/@PICK@"
        picks = [_stored_key(number) for number in range(0, self.stored, max(1, self.stored // _PICKS))]
        return Load(self.url, "GET", path, '"description"', self.headers, picks=picks)

    def list(self) -> Load:
        query = {"find": "tickets", "where": {"team": {"$eq": "@PICK@"}}, "limit": PAGE}
        return self._posting("/v1/query", query, '"nextCursor":"', picks=TEAMS)

    def bulk(self) -> Load:
        items = [_envelope("@NEW@", number) for number in range(BULK)]
        return self._posting(f"{_CONTENT}/batch", {"items": items}, f'"created":{BULK}', records=BULK)

    def land(self) -> Load:
        return self._posting("/api/data/land", _landing(["@NEW@"] * BULK), f'"created":{BULK}', records=BULK)

    def land_again(self) -> Load:
        """There are more feeds than connections, so that none is landed twice at once."""
        feeds = [f"feed{number}" for number in range(2 * CONNECTIONS)]
        for feed in feeds:
            self.post("/api/data/land", _landing([f"{feed}-{number}" for number in range(BULK)]))
        request = _landing([f"@TURN@-{number}" for number in range(BULK)])
        return self._posting("/api/data/land", request, f'"unchanged":{BULK}', records=BULK, picks=feeds)


def observed_now(landing: Load) -> Load:
    """A payload that came too late would be less work, so none may."""
    body = json.dumps(json.loads(landing.body) | {"observedAt": "@NOW@"})
    return replace(landing, body=body, unwanted='"stale"')


def _landing(keys: list[str]) -> dict[str, Any]:
    payloads = [fields(key, number) for number, key in enumerate(keys)]
    return {"mappingId": "tickets", "payloads": payloads, "identityPath": "key", "titlePath": "name"}


def new_org(server: Server, name: str, object_types: int = 2) -> Org:
    admin = Org(server.url, ADMIN)
    key = admin.post("/api/keys", {"orgId": name, "caller": "bench", "scopes": ["read", "write", "metadata"]})
    org = Org(server.url, {"authorization": f"Bearer {key['key']}"})
    org.post("/api/metadata/ensure", _pack(object_types))
    return org


@contextmanager
def service(mongo_url: str, scratch: Path, *command: str) -> Iterator[Server]:
    variables = {"MEMORIX_MONGO_URL": mongo_url, "MEMORIX_ADMIN_KEY": _ADMIN_KEY}
    shipped = [Path(sys.executable).with_name("memorix"), "serve", "--port", "{port}"]
    with serving(command or shipped, variables, scratch / "memorix.log") as server:
        yield server


def loads(server: Server) -> dict[str, Load]:
    read, written = new_org(server, "read").holding(STORED), new_org(server, "written")
    return {"create": written.create(), "get": read.get(), "list": read.list(), "bulk": written.bulk()}
