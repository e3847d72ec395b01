"""An org as a release stored it opens whole, from its databases and from its export, and work goes on.

Its packs hold keys that the release kept and did not run. They act only once the pack is ensured anew.
"""

import json

import pytest

from memorix_data.metadata.expiry import expiry_of
from memorix_data.storage.layout import STORAGE_FORMAT, database_name
from tests.released import stored
from tests.released.org import APRIL, AWKWARD, AWKWARD_ID, FEBRUARY, ORG, link, row, vessel
from tests.service import CONTENT, collections_holding, content_type, drop_org, object_type, pack, record

SOURCES = [(release, source) for release in stored.pinned() for source in ("dump", "export")]


@pytest.fixture(scope="module", params=SOURCES, ids=lambda each: f"{each[0].name}-{each[1]}")
def origin(request):
    return request.param


@pytest.fixture(scope="module")
def release(origin):
    return origin[0]


def load(mongo, collection):
    database, name = mongo[collection["database"]], collection["collection"]
    if database.name != stored.SYSTEM:
        database.create_collection(name)
    if collection["indexes"]:
        database.command("createIndexes", name, indexes=collection["indexes"])
    if collection["documents"]:
        database[name].insert_many(collection["documents"])


@pytest.fixture(scope="module")
async def opened(origin, mongo, mongo_url):
    """A service that started on the release's data, and its wrong answers before any test wrote."""
    release, source = origin
    secrets = mongo[stored.SYSTEM]["secrets"]
    ours = list(secrets.find())
    secrets.delete_many({})
    try:
        for collection in stored.collections(release):
            if source == "dump" or collection["database"] == stored.SYSTEM:
                load(mongo, collection)
        async with stored.serving(mongo_url) as api:
            if source == "export":
                await api.post(f"/api/orgs/{ORG}/import", (release / "export.jsonl").read_bytes())
            wrong = []
            for kept in stored.read_lines(release / "answers.jsonl"):
                wrong += stored.wrong_answer(kept, await stored.ask(api, kept["request"]))
            yield api, wrong
    finally:
        drop_org(mongo, ORG)
        mongo[stored.SYSTEM]["keys"].delete_many({"orgId": ORG})
        # Services that are already running sign their cursors with the earlier secret.
        for secret in ours:
            secrets.replace_one({"_id": secret["_id"]}, secret, upsert=True)


@pytest.fixture
def api(opened):
    return opened[0]


def statuses(reply):
    return {each["recordId"].removeprefix("s/k/"): each["status"] for each in reply["results"]}


def test_every_read_has_the_releases_answer_and_its_cursors_go_on(opened):
    assert not opened[1], "\n".join(opened[1])


async def test_a_stored_expiry_rule_is_dormant(opened, runtime):
    catalog = await runtime.catalogs.current(ORG)
    declared = [each for owner in catalog.declarations["objectTypes"] for each in owner["contentTypes"]]
    assert any(map(expiry_of, declared))
    assert [each.id for each in catalog.content_types() if each.expiry] == []


async def test_its_keys_keep_their_callers_and_scopes(api, release):
    keys = {
        name: api.acting(key=key) for name, key in json.loads((release / "keys.json").read_bytes()).items()
    }
    hull = row("ada", "vessels/analysis")
    assert (await keys["surveyor"].read(hull))["_metadata"]["scratch"] == "Look under the bow."
    assert "scratch" not in (await keys["visitor"].read(hull))["_metadata"]
    patch = hull | {"set": {"data.rust": 3}}
    assert (await keys["visitor"].refused("PATCH", CONTENT, patch))["code"] == "FORBIDDEN"
    assert (await keys["revoked"].refused("PATCH", CONTENT, patch))["code"] == "UNAUTHENTICATED"
    assert (await api.refused("PATCH", CONTENT, patch))["code"] == "WRITER_NOT_OWNER"
    patched = (await keys["surveyor"].ok("PATCH", CONTENT, patch))["record"]
    assert (patched["revision"], patched["_metadata"]["scratch"]) == (2, "Look under the bow.")


async def test_a_record_that_is_read_and_sent_back_is_unchanged(api):
    odd = await api.read(row("odd", "notices/snapshots", recordId=AWKWARD_ID))
    assert json.dumps(odd["data"]) == json.dumps(AWKWARD)
    assert (await api.write(odd))["status"] == "unchanged"


async def test_deleted_records_come_back_at_their_next_revision(api):
    permit = (await api.restore(row("bo", "vessels/permits"), stepId="clearance"))["record"]
    assert (permit["revision"], permit["data"]) == (3, {"zone": "bo"})
    assert (await api.write(record("bo", route="vessels/memos")))["record"]["revision"] == 3
    assert (await api.write(record("bo", route="vessels/raw")))["record"]["revision"] == 1
    purged = row("di", "vessels/permits", stepId="clearance")
    assert (await api.refused("POST", f"{CONTENT}/restore", purged))["code"] == "RECORD_NOT_FOUND"


async def test_landing_goes_on_and_formerly_adopts_nothing(api):
    lander = api.acting("lander")
    late = await lander.land("vessels", [vessel("ada", 1), vessel("cy", 1)], observedAt=FEBRUARY)
    assert [(each["status"], each["stale"]) for each in late["results"]] == [("unchanged", True)] * 2
    fleet = [vessel("ada", 960, "oslo"), vessel("bo", 120), vessel("cy", 75), vessel("eve", 10)]
    landed = await lander.land("vessels", fleet, observedAt=APRIL)
    assert statuses(landed) == {"ada": "updated", "bo": "unchanged", "cy": "created", "eve": "created"}
    assert [each["revision"] for each in landed["results"]] == [3, 1, 3, 1]
    based = await api.pages(
        "/api/data/relationships", recordId="s/k/ada", relationshipDefinitionId="BASED_AT"
    )
    assert [edge["to"]["recordId"] for edge in based] == ["s/k/oslo"]
    keep = [each["recordId"] for each in landed["results"]]
    sweep = {"mappingId": "vessels", "keep": keep, "maxDeletes": 9, "observedAt": APRIL}
    assert statuses(await lander.post("/api/data/sweep", sweep)) == {"di": "deleted"}
    assert await api.read(row("hulk"))
    restored = (await lander.restore(row("di")))["record"]
    assert (restored["data"]["flag"], len(restored["_history"])) == ("NO", 1)


async def test_links_and_vectors_go_on(api):
    items = [link("TOWS", "bo", "ada", data={"line": 2}), link("TOWS", "bo", "di")]
    linked = await api.post("/api/data/relationships", {"items": items})
    assert [each["status"] for each in linked["results"]] == ["unchanged", "created"]
    items = [row("twin", vector=[-1, 0]), row("hulk", vector=[1, 2, 3])]
    put = await api.ok("PUT", "/api/data/vectors", {"model": "toy", "items": items})
    assert [each["status"] for each in put["results"]] == ["created", "failed"]
    near = {"find": "vessels", "vector": {"near": [-1, 0.5], "model": "toy", "k": 2}}
    assert [each["recordId"] for each in (await api.post("/v1/query", near))["records"]] == [
        "s/k/twin",
        "s/k/di",
    ]


async def test_unique_strict_and_migrations_refuse_and_change_nothing(api):
    data = {"callSign": "LA ada", "tons": "light"}
    assert (await api.write(record("triplet", data, "vessels/snapshots")))["record"]["data"] == data
    patched = (await api.patch(row("twin"), set={"data.flag": "SE"}))["record"]
    assert patched["data"] == {"callSign": "LA ada", "tons": "heavy", "flag": "SE"}


async def test_a_rule_with_two_paths_makes_no_edge(api):
    await api.write(record("third", {"vessel": "s/k/bo", "port": "s/k/oslo", "at": APRIL}, "calls/snapshots"))
    edges = await api.pages("/api/data/relationships", recordId="s/k/bo")
    assert {edge["relationshipDefinitionId"] for edge in edges} == {"BASED_AT", "TOWS", "MADE"}


async def test_another_pack_brings_a_dropped_type_back_and_wakes_no_key(api):
    snapshots = content_type("snapshots", "logical", buckets=True)
    await api.ensure(pack(object_type("buoys", snapshots), agent="lights"))
    assert (await api.read(row("north", "buoys/snapshots")))["data"] == {"color": "red"}
    await api.write(record("quadruplet", {"callSign": "LA ada", "tons": "none"}, "vessels/snapshots"))
    assert (await api.read(row("fog", "notices/snapshots")))["revision"] == 1, "it was not to expire"
    assert "analytics" not in await api.read(row("oslo", "ports/snapshots"))


async def test_an_erased_subject_leaves_no_content(api, mongo):
    assert collections_holding(mongo, ORG, "height")
    await api.ok("DELETE", "/api/data/subject", objectType="tides", recordId="s/k/high")
    assert not collections_holding(mongo, ORG, "height")


async def test_the_same_pack_ensured_anew_wakes_formerly(api):
    same = await api.get("/api/metadata/raw", agentId="harbor")
    assert [(await api.ensure(same))["noop"] for _ in range(2)] == [False, True]
    sweep = {"mappingId": "vessels", "keep": [], "maxDeletes": 9, "dryRun": True}
    assert statuses(await api.acting("lander").post("/api/data/sweep", sweep))["hulk"] == "deleted"


@pytest.mark.parametrize(
    ("released", "today"),
    [
        ({"revision": 1}, {}),
        ({"revision": 1}, {"revision": True}),
        ({"items": [1]}, {"items": [1, 2]}),
        ({"data": {"n": 1.0}}, {"data": {"n": 1}}),
        ({"data": {}}, {"data": {"more": 1}}),
        ({"nextCursor": "a"}, {"nextCursor": None}),
        ({"score": 0.6}, {"score": 0.61}),
    ],
)
def test_a_changed_answer_is_noticed_and_an_added_key_is_not(released, today):
    assert list(stored.differences(released, today))
    assert not list(stored.differences(released, released | {"warnings": []}))


async def test_the_start_marks_the_deployment_and_its_orgs_so_that_an_older_release_refuses_them(
    opened, mongo
):
    marks = [
        *mongo[stored.SYSTEM]["secrets"].find(),
        *mongo[database_name(ORG, "operational")]["fences"].find(),
    ]
    assert [each["format"] for each in marks] == [STORAGE_FORMAT] * 9
