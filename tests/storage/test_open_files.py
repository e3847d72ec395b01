"""The embedded MongoDB under a low limit of open files."""

import asyncio
import re
import subprocess
import sys

import httpx
import pytest
from pymongo import MongoClient

from memorix_api.app import create_app
from memorix_data.settings import Settings
from memorix_data.storage.embedded import embedded_mongodb, replica_set
from tests.service import Api, object_type, pack, record

ENSURE = "/api/metadata/ensure"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
async def answers(folder):
    """What a service with files for two small orgs answers. It has stopped by the time they are read."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replica_set, "file_limit", lambda: 170)
        with embedded_mongodb(folder, Settings().mongod) as url, MongoClient(url) as mongo:
            app = create_app(Settings(mongo_url=url, admin_key=None, log_level="warning"))
            http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
            async with app.router.lifespan_context(app), http:
                apis = [Api(http, f"org{n}") for n in range(5)]
                ensures = await asyncio.gather(*(api.send("POST", ENSURE, pack()) for api in apis))
                api = next(api for api, ensure in zip(apis, ensures, strict=True) if ensure.is_success)
                await api.write(record("a"))
                export = (await api.send("GET", f"/api/orgs/{api.org}/export")).content
                return {
                    "ensures": ensures,
                    "rename": await api.send("POST", ENSURE, pack(object_type() | {"name": "Renamed"})),
                    "import": await api.send("POST", "/api/orgs/copy/import", export),
                    "orgs": [name for name in mongo.list_database_names() if name.endswith("operational")],
                }


def test_of_ensures_at_once_those_that_would_pass_the_limit_are_refused_and_create_nothing(answers):
    assert sorted(each.status_code for each in answers["ensures"]) == [200, 200, 413, 413, 413]
    refused = next(each.json() for each in answers["ensures"] if each.is_error)
    assert re.search(r"needs \d+ more open files.*limit of 170: raise the hard limit", refused["message"])
    assert len(answers["orgs"]) == 2


def test_an_import_is_refused_too_and_an_ensure_that_needs_no_file_is_not(answers):
    assert "limit of 170" in answers["import"].json()["message"]
    assert answers["rename"].is_success


def test_a_folder_that_is_over_the_limit_gets_a_sentence_at_start(answers, folder):
    start = (
        "import resource, sys; from memorix_api.server import main\n"
        "from memorix_data.storage.embedded.folder import free_port\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (140, 140))\n"
        "sys.exit(main(data_dir=sys.argv[1], port=free_port()))"
    )
    done = subprocess.run([sys.executable, "-c", start, folder], capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert re.fullmatch(
        r"The data in .* needs more open files than the limit of 140: raise .*\n", done.stderr
    )
