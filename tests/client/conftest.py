import uuid

import pytest

from memorix_client import Client
from tests.service import drop_org
from tests.shared import shipped_pack


@pytest.fixture(scope="module")
def org_name(mongo):
    name = f"t{uuid.uuid4().hex[:12]}"
    yield name
    drop_org(mongo, name)


@pytest.fixture(scope="module")
def client(server, org_name):
    """One org per module, with the example packs. Tests keep apart by record id."""
    with Client(server.url, org=org_name, caller="kim") as client:
        client.ensure_all([shipped_pack("projects"), shipped_pack("market")])
        yield client
