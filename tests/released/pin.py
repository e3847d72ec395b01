"""Pins the checked-out code as a release: `python -m tests.released.pin NAME`.

It writes tests/fixtures/released/NAME, which the tests hold every later commit to. Never pin one again.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import pymongo

from memorix_data.settings import Settings
from memorix_data.storage.embedded import embedded_mongodb
from tests.released import org, stored
from tests.released.surface import read_surface


def _lines(values):
    return "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values)


def _entry_a_line(table):
    return (
        "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(each)}" for key, each in table.items()) + "\n}\n"
    )


async def _answers(api, requests):
    """A page is followed by the next, so that the release's cursors are kept too."""
    answers = []
    for request in requests:
        while request:
            answers.append({"request": request} | await stored.ask(api, request))
            part = "body" if "body" in request else "params"
            cursor = answers[-1]["reply"].get("nextCursor")
            request = cursor and request | {part: request[part] | {"cursor": cursor}}
    return answers


async def _files(mongo_url):
    async with stored.serving(mongo_url) as api:
        surface = await read_surface(api)
        keys, halfway = await org.fill(api)
        answers = await _answers(api, org.reads(halfway))
        export = (await api.send("GET", f"/api/orgs/{org.ORG}/export")).raise_for_status()
    with pymongo.MongoClient(mongo_url) as mongo:
        dump = _lines(stored.dump(mongo))
    return {
        name: part if isinstance(part, str) else _entry_a_line(part) for name, part in surface.items()
    } | {
        "keys.json": _entry_a_line(keys),
        "answers.jsonl": _lines(answers),
        "export.jsonl": export.text,
        "dump.jsonl": dump,
    }


def main(name):
    with tempfile.TemporaryDirectory() as data, embedded_mongodb(Path(data), Settings().mongod) as url:
        files = asyncio.run(_files(url))
    folder = stored.RELEASES / name
    folder.mkdir(parents=True)
    for file, text in files.items():
        (folder / file).write_bytes(text.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
