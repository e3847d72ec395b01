"""What a release offered may only grow."""

import copy
import json

import pytest

from tests.api.agents import call_tool
from tests.released.growth import breaks, now_text
from tests.released.stored import RELEASES, pinned
from tests.released.surface import read_surface
from tests.service import Api, pack, record

PARTS = (
    "openapi.json",
    "schema.graphql",
    "mcp.json",
    "cli.json",
    "client.json",
    "settings.json",
    "errors.json",
)
FEW_ROUTES = (
    "GET /health",
    "GET /api/keys",
    "POST /api/data/content",
    "POST /api/data/land",
    "POST /v1/query",
)
GONE = object()
SCHEMAS = "#/components/schemas/"


def released(release, part):
    text = (release / part).read_text(encoding="utf-8")
    return json.loads(text) if part.endswith(".json") else text


def edited(part, path, value):
    """The first release's part, and the same with `value` at `path`."""
    before = released(RELEASES / "79123b8", part)
    if isinstance(before, str):
        assert path in before
        return before, before.replace(path, value)
    if part == "openapi.json":
        before = {key: each for key, each in before.items() if key in FEW_ROUTES or key.startswith(SCHEMAS)}
    holder = after = copy.deepcopy(before)
    for key in path[:-1]:
        holder = holder[key]
    if value is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return before, after


@pytest.fixture(scope="module")
async def today(http):
    return await read_surface(Api(http, "default"))


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("release", pinned(), ids=lambda folder: folder.name)
def test_all_that_a_release_offered_is_still_offered(today, release, part):
    assert breaks(part, released(release, part), today[part]) == []


async def test_an_argument_that_is_described_as_text_is_still_taken_as_an_object(today, api):
    await api.ensure(pack())
    proven = set()

    async def call(tool, **arguments):
        proven.update(f"{tool} > {name}" for name, value in arguments.items() if isinstance(value, dict))
        return await call_tool(api, tool, **arguments)

    things = {"memoryUrn": "main", "type": "things"}
    made = [await call("hadron_create_object", **things, fields={"n": n, "kind": "a"}) for n in range(4)]
    assert (await call("hadron_update_object", ref=made[3]["id"], fields={"kind": "b"}))["kind"] == "b"
    filters = {"match": {"kind": "a"}, "where": {"path": ["n"], "gt": 0}, "sort": {"n": "desc"}}
    assert (await call("hadron_find_objects", **things, **filters))["objects"] == [made[2], made[1]]

    envelope = record("seven", {"n": 7}, _system={"observedAt": "2020-01-01T00:00:00.000Z"})
    written = (await call("writeRecord", **envelope))["record"]
    assert (written["data"], written["_system"]["observedAt"][:4]) == ({"n": 7}, "2020")
    vectors = [
        {"objectType": "things", "contentType": "snapshots", "recordId": each, "vector": [1, 0]}
        for each in (written["recordId"], made[0]["id"].rpartition(":")[2])
    ]
    await api.ok("PUT", "/api/data/vectors", {"model": "own", "items": vectors})
    for tool, more in ("findRecords", {}), ("semanticSearch", {"vector": {"near": [1, 0], "model": "own"}}):
        found = await call(tool, find="things", where={"n": {"$eq": 7}}, **more)
        assert [each["data"] for each in found["records"]] == [{"n": 7}]
    for release in pinned():
        assert now_text(released(release, "mcp.json"), today["mcp.json"]) <= proven


LAND, WRITTEN = f"{SCHEMAS}LandRequest", f"{SCHEMAS}Written"
NEEDED = {"name": "since", "in": "query", "required": True, "schema": {"type": "string"}}
BREAKS = [
    ("openapi.json", ["GET /health"], GONE, "GET /health: removed"),
    ("openapi.json", ["GET /health", "operationId"], "alive", "operationId was 'health'"),
    ("openapi.json", ["GET /health", "parameters"], [NEEDED], "query since: new, and required"),
    ("openapi.json", ["GET /api/keys", "parameters", 0], GONE, "query orgId: removed"),
    ("openapi.json", ["GET /api/keys", "parameters", 0, "required"], True, "query orgId: now required"),
    ("openapi.json", ["POST /api/data/content", "responses", "201"], GONE, "201: removed"),
    ("openapi.json", [LAND, "properties", "titlePath"], GONE, "titlePath: removed"),
    ("openapi.json", [LAND, "required"], ["dryRun"], "dryRun: now required"),
    ("openapi.json", [LAND, "properties", "dryRun", "default"], True, "dryRun: default was False"),
    ("openapi.json", [LAND, "properties", "mappingId", "type"], "integer", "no longer takes ['string']"),
    ("openapi.json", [LAND, "properties", "mappingId", "enum"], ["a"], "no longer takes ['any']"),
    ("openapi.json", [LAND, "properties", "payloads", "maxItems"], 5, "maxItems is now 5"),
    ("openapi.json", [f"{SCHEMAS}SortEntry", "properties", "order", "enum"], ["asc"], "takes ['desc']"),
    ("openapi.json", [WRITTEN, "properties", "warnings"], GONE, "warnings: removed"),
    ("openapi.json", [WRITTEN, "required"], ["status"], "record: always was True"),
    ("openapi.json", [WRITTEN, "properties", "status", "enum"], ["created"], "lost the values"),
    ("openapi.json", [f"{SCHEMAS}Issue", "properties", "path", "type"], "null", "now also gives ['null']"),
    ("schema.graphql", ", hard: Boolean = null", "", "hard"),
    ("schema.graphql", "object(ref: ID!", "object(ref: ID!, org: ID!", "org"),
    ("schema.graphql", "hard: Boolean = null", "hard: Boolean = true", "hard"),
    ("mcp.json", ["readSubject"], GONE, "readSubject: removed"),
    ("mcp.json", ["findRecords", "properties", "where"], GONE, "where: removed"),
    ("mcp.json", ["findRecords", "required"], ["where"], "where: now required"),
    ("mcp.json", ["findRecords", "properties", "where"], {"type": ["array", "null"]}, "takes ['object']"),
    ("mcp.json", ["writeRecord", "properties", "concept"], {"type": "string"}, "concept > title: removed"),
    ("cli.json", ["memorix pack plan"], GONE, "memorix pack plan: removed"),
    ("cli.json", ["memorix land > -m"], GONE, "-m: removed"),
    ("cli.json", ["memorix land > --sync", "kind"], "value", "kind was 'flag'"),
    ("cli.json", ["memorix land > --url", "variable"], GONE, "variable was 'MEMORIX_URL'"),
    ("cli.json", ["memorix land > argument 2"], {"name": "to", "required": True}, "new, and required"),
    ("cli.json", ["memorix land > argument 2"], {"name": "file"}, "file has moved"),
    ("cli.json", ["memorix history > --limit", "default"], 10, "default was 100"),
    ("cli.json", ["memorix pack infer > --category", "choices"], ["entity", "event"], "['knowledge']"),
    ("client.json", ["RawPack"], GONE, "RawPack: removed"),
    ("client.json", ["AsyncClient.land"], GONE, "AsyncClient.land: removed"),
    ("client.json", ["ServiceError.request_id"], GONE, "request_id: removed"),
    ("client.json", ["UnreachableError", "bases"], ["Exception"], "lost the bases ['ServiceError']"),
    ("client.json", ["Client.land > observed_at"], GONE, "observed_at: removed"),
    ("client.json", ["Client.land > payloads", "position"], 3, "position was 2"),
    ("client.json", ["Client.land > payloads", "byName"], GONE, "byName was True"),
    ("client.json", ["Client > retries", "default"], 0, "default was 5"),
    ("settings.json", ["MEMORIX_QUEUE_SIZE"], GONE, "MEMORIX_QUEUE_SIZE: removed"),
    ("settings.json", ["MEMORIX_PORT", "default"], 80, "default was 8080"),
    ("settings.json", ["MEMORIX_WORKERS", "minimum"], 2, "minimum is now 2"),
    ("errors.json", ["BUSY"], GONE, "BUSY: removed"),
    ("errors.json", ["BUSY", "status"], 503, "status was 429"),
]
GROWTH = [
    ("openapi.json", ["GET /health", "parameters"], [NEEDED | {"required": False}]),
    (
        "openapi.json",
        [LAND, "properties", "run"],
        {"type": "object", "properties": {"id": {}}, "required": ["id"]},
    ),
    ("openapi.json", [LAND, "required"], []),
    ("openapi.json", [WRITTEN, "properties", "runId"], {"type": "string"}),
    ("schema.graphql", "object(ref: ID!", "object(ref: ID!, org: ID"),
    ("cli.json", ["memorix land > argument 1"], {"name": "files", "required": True, "repeats": True}),
    ("client.json", ["Client.land > run_id"], {"byName": True}),
]


@pytest.mark.parametrize(("part", "path", "value", "named"), BREAKS, ids=[each[-1] for each in BREAKS])
def test_each_kind_of_break_is_noticed(part, path, value, named):
    assert named in "\n".join(breaks(part, *edited(part, path, value)))


@pytest.mark.parametrize(("part", "path", "value"), GROWTH)
def test_growth_is_no_break(part, path, value):
    assert breaks(part, *edited(part, path, value)) == []


def test_the_names_of_schemas_play_no_part():
    before = released(RELEASES / "79123b8", "openapi.json")
    renamed = json.loads(json.dumps(before).replace(SCHEMAS, f"{SCHEMAS}Other"))
    assert breaks("openapi.json", before, renamed) == []
