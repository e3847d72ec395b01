"""A release's files: its databases as they were on disk, and what it answered from them."""

import json
from collections.abc import Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import bson
import httpx
from bson import json_util
from bson.raw_bson import DEFAULT_RAW_BSON_OPTIONS

from memorix_api.app import create_app
from memorix_data.settings import Settings
from tests.released.org import ADMIN_KEY, ORG
from tests.service import Api

RELEASES = Path(__file__).parent.parent / "fixtures" / "released"
SYSTEM = "memorix-system"
_EXACT = ("data", "_metadata", "_history", "objects", "key")
"""Below these keys is what a caller stored, to which no release may add."""


def pinned():
    return sorted(folder for folder in RELEASES.iterdir() if folder.is_dir())


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@asynccontextmanager
async def serving(mongo_url):
    """A service of its own, with keys on, as the admin of the pinned org."""
    app = create_app(Settings(mongo_url=mongo_url, admin_key=ADMIN_KEY, log_level="warning"))
    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http,
    ):
        yield Api(http, ORG).acting(key=ADMIN_KEY)


def dump(mongo):
    """For each collection, a line that names it and its indexes, then a line for each document."""
    for database in map(mongo.get_database, sorted(mongo.list_database_names())):
        if "memorix" in database.name:
            for name in sorted(database.list_collection_names()):
                indexes = [index for index in database[name].list_indexes() if index["name"] != "_id_"]
                yield {"database": database.name, "collection": name, "indexes": indexes}
                for document in database.get_collection(name, DEFAULT_RAW_BSON_OPTIONS).find().sort("_id"):
                    line = _extended(document)
                    assert bson.encode(_stored(json.loads(json.dumps(line)))) == document.raw
                    yield line


def _extended(value):
    """Extended JSON, with the `$` of a stored key doubled, so that no record can pass for a BSON value."""
    if isinstance(value, Mapping):
        return {f"${key}" if key.startswith("$") else key: _extended(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_extended(each) for each in value]
    if type(value) in (str, int, float, bool, type(None)):
        return value
    return json_util.default(value, json_util.CANONICAL_JSON_OPTIONS)


def _stored(value):
    if isinstance(value, list):
        return [_stored(each) for each in value]
    if not isinstance(value, dict):
        return value
    if any(key.startswith("$") and not key.startswith("$$") for key in value):
        return json_util.loads(json.dumps(value))
    return {key.removeprefix("$"): _stored(each) for key, each in value.items()}


def collections(release):
    """Each dumped collection, as `{database, collection, indexes, documents}`."""
    found = []
    for line in read_lines(release / "dump.jsonl"):
        if "_id" in line:
            found[-1]["documents"].append(_stored(line))
        else:
            found.append(line | {"documents": []})
    return found


async def ask(api, request):
    response = await api.acting(request.get("caller")).send(
        request["method"], request["path"], request.get("body"), **request.get("params", {})
    )
    reply = response.json()
    if response.is_error:
        reply = {"code": reply["code"]}
    elif request["path"] == "/mcp":
        reply = reply["result"]["structuredContent"]
    return {"status": int(response.status_code), "reply": reply}


def differences(released, today, at="", exact=False):
    """Where `today` is not the answer `released`. It may have more keys, and other cursors."""
    key = at.rpartition("/")[2]
    if exact or key in _EXACT:
        same = json.dumps(released) == json.dumps(today)
    elif isinstance(released, dict) and isinstance(today, dict):
        for name, value in released.items():
            if name in today:
                yield from differences(value, today[name], f"{at}/{name}")
            else:
                yield f"{at}/{name} is gone"
        return
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from differences(*pair, f"{at}/{index}")
        return
    elif key == "nextCursor":
        same = type(released) is type(today)
    elif key == "score":
        same = abs(released - today) < 1e-6
    else:
        same = type(released) is type(today) and released == today
    if not same:
        yield f"{at} was {released!r:.300}, and is {today!r:.300}"


def wrong_answer(kept, today):
    """The differences from a line of `answers.jsonl`. A pack as installed has to be the very same."""
    is_pack = kept["request"]["path"] == "/api/metadata/raw"
    found = differences({"status": kept["status"], "reply": kept["reply"]}, today, exact=is_pack)
    return [f"{json.dumps(kept['request'])}: {each}" for each in found]
