import json
import uuid

import pytest

from memorix_cli.pipelines import sessions
from memorix_client import Client
from tests.cli.conftest import Memorix
from tests.provider import providing
from tests.service import content_type, drop_org, object_type, pack


@pytest.fixture(autouse=True)
def _no_pause_between_attempts(monkeypatch):
    monkeypatch.setattr(sessions, "FIRST_PAUSE", 0)


@pytest.fixture
def provider():
    with providing() as server:
        yield server


@pytest.fixture
def stranger():
    """Another origin."""
    with providing() as server:
        yield server


@pytest.fixture(scope="package")
def shared_org(mongo):
    org = f"t{uuid.uuid4().hex[:12]}"
    yield org
    drop_org(mongo, org)


class Feed:
    """A source, a mapping and a pipeline of one name. Tests share an org, as its collections are dear."""

    def __init__(self, client, memorix, provider):
        self.client, self.memorix, self.provider = client, memorix, provider
        self.name = f"f{uuid.uuid4().hex[:8]}"

    def declare(self, source=None, then=(), more=None, **step):
        route = {"objectType": "things", "contentType": "snapshots", "endpoint": "/things"}
        mapping = {"id": self.name, "purpose": "source", "sourceId": self.name, **route}
        declared = pack(
            object_type("things", content_type(deletion="logical")),
            sources=[{"id": self.name, "baseUrl": f"{self.provider.url}/v1", **(source or {})}],
            mappings=[mapping | {"map": {"data": {"op": "path", "path": "$"}}}],
            pipelines=[
                {"id": self.name, "steps": [{"land": self.name, "identityPath": "id", **step}, *then]}
            ],
        )
        for kind, entries in (more or {}).items():
            declared[kind] = declared.get(kind, []) + entries
        return self.client.ensure(declared)["warnings"]

    def hold(self, *ids):
        self.client.land(self.name, [{"id": each} for each in ids], identity_path="id")

    def run(self, *arguments, secrets="", status=0):
        allow = self.provider.url + secrets
        self.result = self.memorix("run", self.name, "--allow", allow, *arguments, "--json", status=status)
        return json.loads(self.result.stdout)

    def failure(self, *arguments, **options):
        """The run's error, as the service has it, after checking that it deleted and marked nothing."""
        marks = self.marks()
        report = self.run(*arguments, status=1, **options)
        run = self.client.run(report["runId"])
        assert (run["state"], run["counts"]["deleted"], self.marks()) == ("failed", 0, marks)
        assert run["error"] == report["error"]
        return run["error"]

    def marks(self):
        return list(self.client.pipeline(self.name)["marks"].values())

    def ids(self):
        found = self.client.query({"find": "things", "where": {"recordId": {"$prefix": f"{self.name}/"}}})
        return {each["data"]["id"] for each in found}


@pytest.fixture(scope="package")
def client(server, shared_org):
    with Client(server.url, org=shared_org) as made:
        yield made


@pytest.fixture
def feed(server, client, shared_org, provider):
    return Feed(client, Memorix({"MEMORIX_URL": server.url, "MEMORIX_ORG": shared_org}), provider)
