"""One real mongod for the whole run, and a fresh org for each test.

`MEMORIX_TEST_MONGO_URL` names a replica set to use in place of an embedded one.
"""

import gc
import os
import tempfile
import uuid
from collections import Counter
from pathlib import Path

import httpx
import pymongo
import pytest
from hypothesis import HealthCheck, settings

from memorix_api.app import create_app
from memorix_data.settings import Settings
from memorix_data.storage.embedded import embedded_mongodb
from tests.service import Api, drop_org, running_service

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

LONGEST_FILES = {
    *("test_embedding.py", "test_outage.py", "test_server.py", "test_generated.py", "test_model.py"),
    *("test_migrations.py", "test_on_a_replica_set.py", "test_against_a_model.py"),
}


def pytest_collection_modifyitems(config, items):
    """When several processes share the files, none should be left with a long one at the end."""
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


def pytest_collection_finish():
    """As in a worker of the service, the garbage collector need not walk all that was imported."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    """A run that skipped tests ends by saying why."""
    yield
    skipped = terminalreporter.stats.get("skipped", ())
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if reasons:
        told = "; ".join(f"{count} because {reason}" for reason, count in reasons.most_common())
        terminalreporter.write_line(f"Tests skipped: {told}.", yellow=True)


@pytest.fixture(scope="session")
def mongo_url():
    if url := os.environ.get("MEMORIX_TEST_MONGO_URL"):
        yield url
        return
    # Most of a test's time goes to creating collections, which is far quicker in memory.
    memory = Path("/dev/shm")
    roomy = memory.is_dir() and os.statvfs(memory).f_bavail * os.statvfs(memory).f_frsize > 4 * 2**30
    with (
        tempfile.TemporaryDirectory(prefix="memorix-tests-", dir=memory if roomy else None) as folder,
        embedded_mongodb(Path(folder), Settings().mongod) as url,
    ):
        with pymongo.MongoClient(url) as client:
            # Dropping a database waits for the journal's next flush, by default 100 ms away.
            client.admin.command("setParameter", 1, journalCommitInterval=5)
        yield url


@pytest.fixture(scope="session")
def mongo(mongo_url):
    """A plain client, for looking at what is stored."""
    with pymongo.MongoClient(mongo_url) as client:
        yield client


@pytest.fixture(scope="session")
def app(mongo_url):
    """The application, in open mode. `http` runs it."""
    return create_app(Settings(mongo_url=mongo_url, admin_key=None, log_level="warning"))


@pytest.fixture(scope="session")
async def http(app):
    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client,
    ):
        yield client


@pytest.fixture(scope="session")
def runtime(app, http):
    return app.state.runtime


@pytest.fixture(scope="session")
def server(mongo_url, tmp_path_factory):
    """The real command, with two workers, in open mode."""
    with running_service(mongo_url, tmp_path_factory.mktemp("server"), workers=2) as service:
        yield service


@pytest.fixture(scope="session")
async def workers(mongo_url, tmp_path_factory):
    """Clients of two separate processes, for tests that must know which worker answers."""
    with (
        running_service(mongo_url, tmp_path_factory.mktemp("first")) as first,
        running_service(mongo_url, tmp_path_factory.mktemp("second")) as second,
    ):
        async with (
            httpx.AsyncClient(base_url=first.url, timeout=60) as one,
            httpx.AsyncClient(base_url=second.url, timeout=60) as other,
        ):
            yield one, other


@pytest.fixture
def new_org(mongo):
    """Makes org names, whose data is dropped after the test."""
    names = []

    def name(suffix=""):
        names.append(f"t{uuid.uuid4().hex[:12]}{suffix}")
        return names[-1]

    yield name
    for org in names:
        drop_org(mongo, org)


@pytest.fixture
def org(new_org):
    return new_org()


@pytest.fixture
def api(http, org):
    """The service, in this process, as a fresh org."""
    return Api(http, org)


@pytest.fixture(scope="module")
def module_api(http, mongo):
    """The same, with one org for all the tests of a file."""
    org = f"t{uuid.uuid4().hex[:12]}"
    yield Api(http, org)
    drop_org(mongo, org)
