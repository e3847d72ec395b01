"""The plain reads, over a release's dump in mongomock-motor, so with no mongod.

The mock has no sessions and few of MongoDB's expressions, and takes `true` for `1`. Nothing here writes.
"""

import json
import re

import bson
import httpx
import pytest
from bson.raw_bson import RawBSONDocument
from mongomock_motor import AsyncMongoMockClient, AsyncMongoMockCollection

from memorix_api.app import create_app
from memorix_data.planning.cursors import Cursors
from memorix_data.runtime import Runtime
from memorix_data.settings import Settings
from memorix_data.storage import driver
from tests.released import stored
from tests.released.org import ORG
from tests.service import Api

RELEASE = stored.RELEASES / "79123b8"
# Sorts, which views have too, groups, the past, vectors, and a path through a key that starts with `$`.
BEYOND_THE_MOCK = re.compile(r'"(sort|groupBy|atValidTime|atTxTime|vector)"|/views/|\.\$')
ANSWERS = [
    kept
    for kept in stored.read_lines(RELEASE / "answers.jsonl")
    if not BEYOND_THE_MOCK.search(json.dumps(kept["request"]))
]


class RawCursor:
    """The mock yields dicts, where the service asks motor for undecoded documents."""

    cursor_id = 1

    def __init__(self, cursor):
        self.cursor, self.alive = cursor, True

    def __aiter__(self):
        return self

    async def __anext__(self):
        document = await anext(self.cursor, None)
        if document is None:
            self.alive = False
            raise StopAsyncIteration
        return RawBSONDocument(bson.encode(document))

    async def to_list(self, _length):
        return [document async for document in self]

    async def close(self):
        self.alive = False


def raw(method):
    return lambda *arguments, **options: RawCursor(method(*arguments, **options))


@pytest.fixture(scope="module")
async def api():
    client = AsyncMongoMockClient()
    for each in stored.collections(RELEASE):
        for document in each["documents"]:
            await client[each["database"]][each["collection"]].insert_one(document)
    secret = (await client[stored.SYSTEM]["secrets"].find_one({"_id": "cursors"}))["secret"]
    settings = Settings(admin_key=None, log_level="warning")
    app = create_app(settings)
    app.state.runtime = Runtime(settings, client, Cursors(secret))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("find", "aggregate"):
            patch.setattr(AsyncMongoMockCollection, name, raw(getattr(AsyncMongoMockCollection, name)))
        patch.setattr(driver, "confirmed", lambda collection: collection)  # the mock has no members to ask
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
            yield Api(http, ORG)


@pytest.mark.parametrize("kept", ANSWERS, ids=lambda kept: kept["request"]["path"])
async def test_a_plain_read_has_the_releases_answer(api, kept):
    assert stored.wrong_answer(kept, await stored.ask(api, kept["request"])) == []
