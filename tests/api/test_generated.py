"""Requests that Schemathesis makes from the OpenAPI document, against the demo's records."""

import os
import uuid

import httpx
import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from memorix_api.app import ENDPOINTS
from tests.api.table import name_of
from tests.shared import ROOT

EXAMPLES = int(os.environ.get("MEMORIX_TEST_EXAMPLES", "4"))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
REAL = {
    "objectType": "projects",
    "contentType": "snapshots",
    "recordId": "tracker/project/P-1",
    "source": "raw",
    "agentId": "risks",
    "mappingId": "tracker-projects",
    "relationshipDefinitionId": "DEPENDS_ON",
    "find": "projects",
    "wait": 0,
}
# These would take away what the other requests are to meet.
HARMLESS = {"DELETE /api/metadata/raw": {"agentId": "market"}, "DELETE /api/data/subject": {"dryRun": True}}

schemathesis.serializer.alias("application/x-ndjson", "text/plain")


@pytest.fixture(scope="module")
def org(server):
    org = f"t{uuid.uuid4().hex[:12]}"
    export = (ROOT / "tests" / "fixtures" / "format-1.jsonl").read_bytes()
    httpx.post(f"{server.url}/api/orgs/{org}/import", content=export, timeout=60).raise_for_status()
    yield org
    httpx.delete(f"{server.url}/api/orgs/{org}", params={"confirm": org}, timeout=60).raise_for_status()


@pytest.fixture(scope="module")
def document(server):
    return schemathesis.openapi.from_url(f"{server.url}/openapi.json")


def with_real_names(value, real):
    """So that the request gets past routing."""
    if isinstance(value, list):
        return [with_real_names(each, real) for each in value]
    if isinstance(value, dict):
        return {key: real.get(key, with_real_names(each, real)) for key, each in value.items()}
    return value


@pytest.mark.parametrize("endpoint", [each for each in ENDPOINTS if each.docs.reply], ids=name_of)
def test_no_request_is_a_server_error_and_every_reply_fits_its_schema(document, org, endpoint):
    operation = document[endpoint.path.replace(":path}", "}")][endpoint.method]
    real = REAL | HARMLESS.get(name_of(endpoint), {})
    cases = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(st.one_of(cases), st.integers(0, 3))
    def check(case, kind):
        case.headers = {"x-memorix-org-id": org}
        case.query = with_real_names(case.query, real if kind < 3 else {"wait": 0})
        case.body = with_real_names(case.body, real if kind < 3 else {})
        if "orgId" in (case.body if isinstance(case.body, dict) else ()):
            case.body["orgId"] = org
        if "/orgs/" in endpoint.path:  # never an org that a real user of this database might have
            case.path_parameters = {"id": org if endpoint.method == "GET" else f"{org}-absent"}
        elif "/abstracts/" in endpoint.path and kind < 3:
            case.path_parameters = {"id": "RISK"}
        case.call_and_validate(checks=CHECKS, timeout=60)

    check()
