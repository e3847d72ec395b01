"""A database user with few rights, and a deployment with limits of its own."""

import re
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx
import pytest
from pymongo.errors import OperationFailure

from memorix_api.app import create_app
from memorix_data.errors import Code
from memorix_data.settings import Settings
from memorix_data.storage.layout import database_names
from memorix_data.storage.refusals import refusal_of
from tests.service import CONTENT, Api, pack, record


@pytest.fixture
def signed_in(mongo, mongo_url, org):
    """The service as a database user of this role, or of one that has just these actions."""
    address = urlsplit(mongo_url)
    if not address.username:
        pytest.skip("this MongoDB checks no credentials")

    @asynccontextmanager
    async def service(*actions, roles=()):
        privileges = [{"resource": {"db": "", "collection": ""}, "actions": list(actions)}] if actions else []
        mongo.admin.command("createRole", org, privileges=privileges, roles=list(roles))
        mongo.admin.command("createUser", org, pwd="x", roles=[org])
        url = address._replace(netloc=f"{org}:x@{address.netloc.rpartition('@')[2]}").geturl()
        app = create_app(Settings(mongo_url=url, admin_key=None, log_level="warning"))
        http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        async with app.router.lifespan_context(app), http:
            yield Api(http, org)

    yield service
    mongo.admin.command("dropUser", org)
    mongo.admin.command("dropRole", org)


async def test_reading_and_writing_any_database_is_enough_to_clear_an_import_and_remove_an_org(
    signed_in, mongo
):
    async with signed_in(roles=["readWriteAnyDatabase"]) as api:
        error = await api.refused("POST", f"/api/orgs/{api.org}/import", b"no export\n")
        assert error["code"] == "IMPORT_INVALID"
        await api.ensure(pack())
        await api.ok("DELETE", f"/api/orgs/{api.org}", confirm=api.org)
    assert set(database_names(api.org)).isdisjoint(mongo.list_database_names())


async def test_a_missing_right_is_named_and_blocks_nothing(api, signed_in):
    await api.ensure(pack())
    await api.write(record("a"))
    async with signed_in("find", "insert", "update") as limited:
        for command, request in [
            ("drop", ("DELETE", f"/api/orgs/{api.org}?confirm={api.org}")),
            ("drop", ("POST", f"/api/orgs/{api.org}/import", b"")),
            ("aggregate", ("GET", "/api/data/changes")),
            (
                "(bulkWrite|delete)",
                ("DELETE", f"{CONTENT}?objectType=things&contentType=snapshots&recordId=s/k/a"),
            ),
        ]:
            error = await limited.refused(*request)
            assert error["status"] == 403 and "operates the service" in error["next"]
            assert re.search(f"run {command}: grant it the role readWriteAnyDatabase", error["message"])
        await limited.write(record("b"))


@pytest.mark.parametrize(
    ("said", "code", "expected"),
    [
        ("Max database name length is 38 bytes.", Code.LIMIT_EXCEEDED, "38 bytes"),
        ("user is not allowed to do action [insert] on [a.b]", Code.FORBIDDEN, "run insert"),
        (
            '(Unauthorized) not authorized on a to execute command { find: "secret" }',
            Code.FORBIDDEN,
            "run find",
        ),
    ],
)
def test_what_atlas_refuses_is_passed_on_without_the_command(said, code, expected):
    refusal = refusal_of(OperationFailure(said, 8000, {"errmsg": said}))
    assert refusal.code is code and expected in refusal.message and "secret" not in refusal.message
