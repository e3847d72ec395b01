"""Keys, scopes and open mode."""

import asyncio
import hashlib
from dataclasses import replace

import bson
import httpx
import pytest

from memorix_api.app import ENDPOINTS, create_app
from memorix_api.routing import Needs, Resource
from memorix_data.scope import Grant
from memorix_data.services.access import KEY_SECONDS
from memorix_data.settings import Settings
from tests.api.table import GUARDED, finding, name_of, send
from tests.service import CONTENT, Api, content_type, object_type, pack, record, running_service
from tests.shared import shipped_pack

ADMIN_KEY = "the-admin-key-of-these-tests"
SCOPES = ["read", "write", "metadata", "purge"]
AGENTS = "/api/metadata/agents"
PUBLIC = {
    "/health",
    "/ready",
    "/metrics",
    "/openapi.json",
    "/docs",
    "/docs/{name}",
    "/",
    "/explorer/{name:path}",
}
CHECKED_INSIDE = {"/graphql", "/mcp"}


@pytest.fixture(scope="module")
async def keyed(mongo_url):
    app = create_app(
        Settings(
            mongo_url=mongo_url,
            admin_key=ADMIN_KEY,
            log_level="warning",
            mcp_origins="https://App.example:443/, http://localhost:6274",
        )
    )
    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://memorix.example") as client,
    ):
        yield client


@pytest.fixture(scope="module")
def service(mongo_url, tmp_path_factory):
    """Another worker, in a process of its own."""
    with running_service(mongo_url, tmp_path_factory.mktemp("keyed"), admin_key=ADMIN_KEY) as running:
        yield running


@pytest.fixture
def admin(keyed, org, mongo):
    yield Api(keyed, org).acting(key=ADMIN_KEY)
    mongo["memorix-system"]["keys"].delete_many({"orgId": {"$regex": f"^{org}"}})


async def holder(admin, scopes=SCOPES, **request):
    """The admin's org, as the holder of a new key asks for it."""
    made = await admin.post(
        "/api/keys", {"orgId": admin.org, "caller": "holder", "scopes": scopes, **request}
    )
    return admin.acting(key=made["key"])


def test_the_application_serves_its_route_table_and_nothing_else(app):
    assert all(isinstance(route.app, Resource) for route in app.routes)
    served = [endpoint for route in app.routes for endpoint in route.app.endpoints.values()]
    assert sorted(map(name_of, served)) == sorted(map(name_of, ENDPOINTS))
    assert {name_of(each) for each in ENDPOINTS if each not in GUARDED} == {f"GET {path}" for path in PUBLIC}
    assert {each.path for each in ENDPOINTS if each.needs is Needs.A_KEY} == CHECKED_INSIDE


def test_only_a_route_that_reads_is_open_to_the_read_scope():
    posts = {name_of(each) for each in GUARDED if each.needs is Grant.READ and each.method != "GET"}
    # A function checks `write` itself, if it has to queue the question.
    asking = "POST /api/v1/agent-functions/agents/{agentId:path}/functions/{id:path}/run"
    assert posts == {"POST /v1/query", "POST /v1/snapshot", "POST /v1/compare", asking}
    assert all(
        each.needs is Grant.ADMIN for each in GUARDED if each.path.startswith(("/api/keys", "/api/orgs"))
    )


async def test_every_route_refuses_no_key_another_tenants_key_and_a_key_without_the_scope(admin):
    await admin.ensure(shipped_pack("market"))
    await admin.write(record("secret", {"name": "Secret", "stage": "seed"}, "competitor/snapshots"))
    before = (await admin.send("GET", f"/api/orgs/{admin.org}/export")).content
    stranger = await holder(admin, orgId=f"{admin.org}-other")
    lacking = {grant: await holder(admin, [each for each in SCOPES if each != grant]) for grant in Grant}
    for endpoint in GUARDED:
        refused = [
            (replace(admin, headers={}), 401),
            (admin.acting(key="mx_unknown"), 401),
            (replace(admin, headers={"authorization": f"Basic {ADMIN_KEY}"}), 401),
            (stranger, 403),
            (lacking[Grant.ADMIN].acting("another-caller"), 403),
            *([] if endpoint.needs is Needs.A_KEY else [(lacking[endpoint.needs], 403)]),
        ]
        for api, status in refused:
            response = await send(api, endpoint)
            code = "UNAUTHENTICATED" if status == 401 else "FORBIDDEN"
            assert (response.status_code, response.json()["code"]) == (status, code), name_of(endpoint)
        if endpoint.needs is Needs.A_KEY:
            body = finding(endpoint, f"{admin.org}::market")
            assert "Secret" in (await send(lacking[Grant.WRITE], endpoint, body)).text
            for api in (lacking[Grant.READ], replace(stranger, org=f"{admin.org}-other")):
                reply = (await send(api, endpoint, body)).text
                assert "FORBIDDEN" in reply and "Secret" not in reply, name_of(endpoint)
    assert (await admin.send("GET", f"/api/orgs/{admin.org}/export")).content == before


async def test_a_key_with_just_the_scope_is_let_in(admin):
    holders = {scope: await holder(admin, [scope]) for scope in SCOPES}
    both = await holder(admin, ["read", "write"])
    for endpoint in GUARDED:
        if endpoint.needs in holders and not endpoint.path.endswith(("/api/metadata/ensure", "/run")):
            changes_runs = endpoint.tag in ("Runs", "Work") and endpoint.needs is Grant.WRITE
            status = (await send(both if changes_runs else holders[endpoint.needs], endpoint)).status_code
            assert status not in (401, 403), name_of(endpoint)


async def test_purging_needs_its_own_scope_on_every_route_that_can_purge(admin):
    await admin.ensure(pack())
    writer = await holder(admin, ["read", "write"])
    await writer.write(record("a"))
    purge = {"objectType": "things", "contentType": "snapshots", "recordId": "s/k/a", "purge": True}
    assert (await writer.refused("DELETE", CONTENT, **purge))["status"] == 403
    assert (await writer.batch([{"op": "delete", **purge}]))["results"][0]["error"]["code"] == "FORBIDDEN"
    assert await writer.read(record("a"))


async def test_a_key_fixes_the_org_and_the_caller(admin, keyed):
    await admin.ensure(pack())
    written = await keyed.post(CONTENT, json=record("a"), headers=(await holder(admin)).headers)
    assert written.json()["record"]["_system"]["provenance"]["caller"] == "holder"
    assert await admin.read(record("a"))


async def test_a_key_with_agents_changes_only_their_packs(admin):
    await admin.ensure(pack(agent="theirs"))
    own = await holder(admin, agentIds=["mine"])
    mine = pack(object_type("others"), agent="mine")
    for body in (pack(agent="theirs"), [mine, pack(agent="theirs")]):
        assert (await own.refused("POST", "/api/metadata/ensure", body))["status"] == 403
    assert (await own.refused("DELETE", "/api/metadata/raw", agentId="theirs"))["status"] == 403
    assert (await own.ensure(mine))["revision"] == 1
    assert (await own.ok("DELETE", "/api/metadata/raw", agentId="mine"))["ok"]


async def test_a_key_is_shown_once_and_stored_as_its_hash(admin, mongo):
    made = await admin.post("/api/keys", {"orgId": admin.org, "caller": "a", "scopes": ["read"]})
    key = made.pop("key")
    assert (await admin.get("/api/keys", orgId=admin.org))["items"] == [made]
    stored = mongo["memorix-system"]["keys"].find_one({"id": made["id"]})
    assert stored["_id"] == hashlib.sha256(key.encode()).hexdigest()
    assert key.encode() not in bson.encode(stored)
    assert (await admin.acting(key=stored["_id"]).refused("GET", AGENTS))["status"] == 401


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"scopes": ["admin"]}, "BAD_REQUEST"),
        ({"scopes": []}, "BAD_REQUEST"),
        ({"orgId": "A"}, "ROUTE_UNSAFE_ORG"),
    ],
)
async def test_a_key_that_would_not_mean_what_it_says_is_refused(admin, change, code):
    request = {"orgId": admin.org, "caller": "a", "scopes": ["metadata"]} | change
    assert (await admin.refused("POST", "/api/keys", request))["code"] == code


async def test_a_revoked_key_is_refused_by_every_worker_within_two_seconds(admin, service):
    here = await holder(admin)
    async with httpx.AsyncClient(base_url=service.url, timeout=60) as client:
        there = replace(here, http=client)
        assert await there.get(AGENTS) == await here.get(AGENTS)
        [key] = (await admin.get("/api/keys", orgId=admin.org))["items"]
        await admin.ok("DELETE", f"/api/keys/{key['id']}")
        assert (await here.refused("GET", AGENTS))["status"] == 401
        await asyncio.sleep(min(KEY_SECONDS, 2))
        assert (await there.refused("GET", AGENTS))["status"] == 401
    assert (await admin.refused("DELETE", f"/api/keys/{key['id']}"))["status"] == 404


async def test_a_removed_orgs_keys_are_refused_by_every_worker(admin, service):
    async with httpx.AsyncClient(base_url=service.url, timeout=60) as client:
        there = replace(await holder(admin), http=client)
        await there.get(AGENTS)
        await admin.ok("DELETE", f"/api/orgs/{admin.org}", confirm=admin.org)
        assert (await there.refused("GET", AGENTS))["status"] == 401


async def test_no_key_or_record_content_reaches_the_log(admin, service):
    async with httpx.AsyncClient(base_url=service.url, timeout=60) as client:
        api = await holder(replace(admin, http=client))
        await api.ensure(pack(object_type("things", content_type(schema={"": {"maxProperties": 1}}))))
        await api.write(record("marker", {"text": "marker"}, reason="marker"))
        await api.read(record("marker"))
        await api.post("/v1/query", {"find": "things", "where": {"text": {"$eq": "marker"}}})
        await api.refused("POST", CONTENT, record("a", {"marker": 1, "text": "marker"}))
        await api.refused("POST", CONTENT, b'{"marker')
        await api.refused("GET", "/marker")
        await api.acting(key="marker").refused("GET", AGENTS)
        await api.post("/graphql", {"query": '{ marker(ref: "marker") }'})
        await api.send("POST", "/mcp", {"jsonrpc": "2.0", "id": "marker", "method": "marker"})
        await api.ok("DELETE", "/api/data/subject", objectType="things", recordId="s/k/marker")
        await api.get(AGENTS, headers={"x-request-id": "the-last-one"})
    log = service.log_with("the-last-one")
    secrets = ("marker", ADMIN_KEY, api.headers["authorization"].split()[1])
    assert [each for each in secrets if each in log] == []


@pytest.mark.parametrize(
    ("headers", "admitted"),
    [
        ({"host": "localhost:8080", "origin": "http://localhost:8080"}, True),
        ({"host": "127.0.0.1:8080"}, True),
        ({"host": "[::1]:8080"}, True),
        ({"host": "memorix.example:8080"}, False),
        ({"host": "localhost.example"}, False),
        ({"host": "localhost:port"}, False),
        ({"host": "localhost:8080", "origin": "https://memorix.example:8080"}, False),
        ({"host": "localhost:8080", "origin": "http://localhost:3000"}, False),
        ({"host": "localhost:8080", "origin": "null"}, False),
    ],
)
async def test_open_mode_refuses_a_foreign_host_or_origin(http, headers, admitted):
    for path in ("/health", "/api/keys"):
        assert (await http.get(path, headers=headers)).status_code == (200 if admitted else 403)


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://memorix.example", 200),
        ("https://app.example", 200),
        ("http://localhost:6274", 200),
        ("http://app.example", 403),
        ("https://app.example.other.example", 403),
        ("http://localhost:3000", 403),
        ("null", 403),
    ],
)
async def test_with_keys_mcp_takes_only_its_own_origin_and_those_allowed(admin, origin, status):
    ping, headers = {"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"origin": origin}
    for path in ("/mcp", "/mcp/"):
        assert (await admin.send("POST", path, ping, headers)).status_code == status
    assert (await admin.send("GET", AGENTS, headers=headers)).status_code == 200
