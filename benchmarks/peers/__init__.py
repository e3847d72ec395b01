"""What a user would otherwise put in front of MongoDB, each with its best ordinary settings."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from benchmarks.load import Load
from benchmarks.processes import serving
from benchmarks.records import BULK, PAGE, STATUSES, STORED, TEAMS, fields, json_types

_HERE = Path(__file__).parent
# Parse Server's /batch needs the router that it was released with.
_NPM = {"dependencies": {"parse-server": "9.10.0", "express": "5"}, "overrides": {"router": "2.2.0"}}
_PIP = ["eve==2.3.1", "gunicorn"]
_WHERE = quote('{"team":"') + "@PICK@" + quote('"}')


def _durable(mongo_url: str, database: str) -> str:
    parts = urlsplit(mongo_url)
    return parts._replace(
        path=f"/{database}", query=f"{parts.query}&authSource=admin&w=majority&journal=true"
    ).geturl()


def _items(key: str, start: int = 0) -> list[dict[str, Any]]:
    return [fields(key, number) for number in range(start, start + BULK)]


def _fill(url: str, headers: dict[str, str], body: Callable[[list[dict[str, Any]]], Any]) -> Iterator[Any]:
    """Store the records that are read, and give each reply."""
    with httpx.Client(headers=headers, timeout=600) as client:
        for start in range(0, STORED, BULK):
            yield client.post(url, json=body(_items("stored", start))).raise_for_status().json()


@contextmanager
def parse_server(mongo_url: str, scratch: Path) -> Iterator[dict[str, Load]]:
    folder = scratch / "parse"
    if not (folder / "node_modules").exists():
        folder.mkdir(exist_ok=True)
        (folder / "package.json").write_text(json.dumps(_NPM))
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund"], cwd=folder, check=True)
    variables = {
        "MONGO_URL": _durable(mongo_url, "parse"),
        "NODE_ENV": "production",
        "NODE_PATH": str(folder / "node_modules"),
    }
    headers = {"x-parse-application-id": "bench", "x-parse-rest-api-key": "rest"}
    kinds = {
        "string": "String",
        "integer": "Number",
        "number": "Number",
        "boolean": "Boolean",
        "array": "Array",
    }
    schema = {
        "fields": {name: {"type": kinds[kind], "required": True} for name, kind in json_types().items()},
        "indexes": {name: {name: 1} for name in ("status", "team")},
    }

    def batch(name: str, items: list[dict[str, Any]]) -> Any:
        return {
            "requests": [{"method": "POST", "path": f"/parse/classes/{name}", "body": each} for each in items]
        }

    with serving(["node", _HERE / "parse_server.js", "{port}"], variables, folder / "parse.log") as server:
        url, master = server.url, headers | {"x-parse-master-key": "master"}
        for name in ("Stored", "Written"):
            httpx.post(
                f"{url}/parse/schemas/{name}", json=schema, headers=master, timeout=60
            ).raise_for_status()
        replies = _fill(f"{url}/parse/batch", headers, lambda items: batch("Stored", items))
        ids = [each["success"]["objectId"] for reply in replies for each in reply]
        one, many = json.dumps(fields("@NEW@", 1)), json.dumps(batch("Written", _items("@NEW@")))
        yield {
            "create": Load(url, "POST", "/parse/classes/Written", "objectId", headers, one),
            "get": Load(url, "GET", "/parse/classes/Stored/@PICK@", "description", headers, picks=ids),
            "list": Load(
                url,
                "GET",
                f"/parse/classes/Stored?limit={PAGE}&where={_WHERE}",
                "description",
                headers,
                picks=TEAMS,
            ),
            "bulk": Load(
                url, "POST", "/parse/batch", "success", headers, many, records=BULK, unwanted='"error"'
            ),
        }


def _plain_loads(url: str, ids: list[str], listing: str) -> dict[str, Load]:
    return {
        "create": Load(url, "POST", "/written", "_id", body=json.dumps(fields("@NEW@", 1))),
        "get": Load(url, "GET", "/stored/@PICK@", "description", picks=ids),
        "list": Load(url, "GET", listing, "description", picks=TEAMS),
        "bulk": Load(url, "POST", "/written", "_id", body=json.dumps(_items("@NEW@")), records=BULK),
    }


def _stored_ids(url: str) -> list[str]:
    return [each["_id"] for reply in _fill(f"{url}/stored", {}, list) for each in reply["_items"]]


@contextmanager
def eve(mongo_url: str, scratch: Path) -> Iterator[dict[str, Load]]:
    folder = scratch / "eve"
    if not (folder / "bin" / "gunicorn").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *_PIP], check=True)
    schema: dict[str, Any] = {
        name: {"type": "list" if kind == "array" else kind, "required": True}
        for name, kind in json_types().items()
    }
    schema["status"]["allowed"] = STATUSES
    variables = {
        "MONGO_URL": _durable(mongo_url, "eve"),
        "SCHEMA": json.dumps(schema),
        "PYTHONPATH": str(_HERE),
    }
    command = [
        folder / "bin" / "gunicorn",
        "--threads=2",
        "--timeout=600",
        "--keep-alive=600",
        "-b127.0.0.1:{port}",
        "eve_app:app",
    ]
    with serving(command, variables, folder / "eve.log") as server:
        yield _plain_loads(server.url, _stored_ids(server.url), f"/stored?max_results={PAGE}&where={_WHERE}")


@contextmanager
def bare(mongo_url: str, scratch: Path) -> Iterator[dict[str, Load]]:
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "--no-access-log",
        "--timeout-keep-alive=600",
        "--port={port}",
        f"--app-dir={_HERE}",
        "bare_app:app",
    ]
    with serving(command, {"MONGO_URL": _durable(mongo_url, "bare")}, scratch / "bare.log") as server:
        yield _plain_loads(server.url, _stored_ids(server.url), f"/stored?limit={PAGE}&team=@PICK@")
