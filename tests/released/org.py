"""The pinned org: the writes that make it, and the reads whose answers are kept."""

from tests.released import packs
from tests.service import CONTENT, address, record

ORG = "pinned.org"
ADMIN_KEY = "the-admin-key-of-the-pinned-org"
JANUARY, FEBRUARY, MARCH, APRIL = (f"2025-0{month}-01T00:00:00Z" for month in (1, 2, 3, 4))
AWKWARD = {
    "a.b": {"$gt": 1, "": [[], {}, None]},
    "$ref": "x",
    "reference": {"$ref": "vessels", "$id": 1},
    "lookalikes": [{"$oid": "0" * 24}, {"$date": "2025-01-01T00:00:00Z"}, {"$numberLong": "1"}],
    "numbers": [1, 1.0, True, -0.0, 2**31, 2**63 - 1, -(2**63), 1e308, 5e-324],
    "text": "nul \0, line \u2028, 港 🚢, <b>*",
    "_id": "mine",
}
AWKWARD_ID = "a/b%2F?c=d&é 港"


def row(name, route="vessels/snapshots", **more):
    """The address of `record(name)`."""
    return address(record(name, route=route)) | more


def vessel(name, tons, home="oslo", state="moored"):
    """A payload for the mapping `vessels`."""
    return {"id": name, "callSign": f"LA {name}", "tons": tons, "home": home, "state": state}


def link(definition, source, target, **more):
    ends = {"from": {"recordId": f"s/k/{source}"}, "to": {"recordId": f"s/k/{target}"}}
    return {"relationshipDefinitionId": definition, **ends, **more}


def _all_done(reply):
    assert reply["results"] and not reply["counts"]["failed"], reply


async def fill(api):
    """Returns the secrets of its keys, and a transaction time halfway."""
    await api.ensure([packs.FIRST, packs.CUSTOMS, packs.UNINSTALLED])
    lander = api.acting("lander")
    _all_done(await lander.land("old-vessels", [vessel("hulk", 40)], observedAt=JANUARY))
    await api.write(record("north", {"color": "red"}, "buoys/snapshots"))
    await api.write(record("tall", {"reach": 30}, "cranes/snapshots"))
    await api.ensure(packs.SECOND)
    await api.ok("DELETE", "/api/metadata/raw", agentId="yard")

    ports = [{"id": "oslo", "depth": 11}, {"id": "bergen", "depth": 11.0}]
    _all_done(await lander.land("ports", ports, observedAt=JANUARY))
    fleet = [vessel("ada", 900), vessel("bo", 120), vessel("cy", 75, "bergen"), vessel("di", 300, "nowhere")]
    _all_done(await lander.land("vessels", fleet, observedAt=JANUARY))
    links = [
        link("TOWS", "bo", "ada", data={"line": 1}),
        link("TOWS", "bo", "di"),
        link("TWINNED", "oslo", "bergen"),
    ]
    _all_done(await api.post("/api/data/relationships", {"items": links, "observedAt": JANUARY}))
    halfway = (await api.post("/v1/snapshot", {"find": "vessels"}))["atTxTime"]

    fleet = [vessel("ada", 950, "bergen", "at-sea"), vessel("bo", 120), vessel("di", 300, "nowhere")]
    _all_done(await lander.land("vessels", fleet, observedAt=MARCH, reason="The March register."))
    keep = [f"s/k/{each['id']}" for each in fleet]
    sweep = {"mappingId": "vessels", "keep": keep, "maxDeletes": 1, "observedAt": MARCH}
    _all_done(await lander.post("/api/data/sweep", sweep))
    _all_done(await lander.post("/api/data/complete", {"mappingId": "slugs", "recordIds": ["s/k/di"]}))
    await lander.patch(
        row("di"), remove=["data.state"], set={"data.flag": "NO"}, patchId="p-1", reason="Laid up."
    )
    links = [link("TOWS", "bo", "ada", data={"line": 2}), link("TOWS", "bo", "di", op="unlink")]
    _all_done(await api.post("/api/data/relationships", {"items": links, "observedAt": MARCH}))

    await _write_beside(api)
    await _write_events_and_knowledge(api)
    vectors = [row(name, vector=each) for name, each in {"ada": [1, 0], "bo": [3, 4], "di": [0, 1]}.items()]
    _all_done(await api.ok("PUT", "/api/data/vectors", {"model": "toy", "items": vectors}))

    keys = {}
    for caller, scopes in {"surveyor": ["read", "write"], "visitor": ["read"], "revoked": ["read"]}.items():
        made = await api.post("/api/keys", {"orgId": ORG, "caller": caller, "scopes": scopes})
        keys[caller] = made["key"]
    await api.ok("DELETE", f"/api/keys/{made['id']}")
    return keys, halfway


async def _write_beside(api):
    twin = record("twin", {"callSign": "LA ada", "tons": "heavy"}, "vessels/snapshots", analytics={"rank": 2})
    twin["concept"]["identifiers"]["alternates"] = [{"issuer": "imo", "kind": "hull", "value": "9000001"}]
    await api.write(twin)
    based_on = {"provenance": {"basedOn": {"snapshots": 1}}}
    hull = record("ada", {"template": "hull", "rust": 2}, "vessels/analysis", _system=based_on)
    await api.acting("surveyor").write(hull | {"_metadata": {"scratch": "Look under the bow.", "open": 1}})
    cargo = record("ada", {"template": "cargo"}, "vessels/analysis", _metadata={"scratch": "Count again."})
    await api.acting("purser").write(cargo)
    told = {"content": "# West, then north", "source": "ai"}
    await api.write(record("ada", {"template": "voyage"}, "vessels/story", _markdown=told))
    await api.write(record("ada", {"owed": 12.5}, "vessels/duties", _system={"state": "archived"}))
    for name in ("ada", "bo", "di"):
        await api.write(record(name, {"zone": name}, "vessels/permits", stepId="clearance"))
    await api.delete(row("bo", "vessels/permits"), stepId="clearance", reason="Lapsed.")
    await api.delete(row("di", "vessels/permits"), stepId="clearance", purge=True)
    for content in ("memos", "raw"):
        for name in ("ada", "bo"):
            await api.write(record(name, {"says": name}, f"vessels/{content}"))
        await api.delete(row("bo", f"vessels/{content}"))


async def _write_events_and_knowledge(api):
    for name, at in {"first": "2025-02-01T01:00:00+02:00", "second": "2025-01-31T23:30:00Z"}.items():
        data = {"vessel": "s/k/ada", "port": "s/k/oslo", "at": at}
        about = {"objectType": "vessels", "recordId": "s/k/ada"}
        await api.write(
            record(name, data, "calls/snapshots", subject=about, _system={"observedAt": FEBRUARY})
        )
    for height, at in enumerate((JANUARY, FEBRUARY, MARCH)):
        await api.write(record("high", {"height": height}, "tides/snapshots", _system={"observedAt": at}))
    now = (await api.post("/v1/snapshot", {"find": "tides"}))["atTxTime"]
    assert (await api.post("/api/data/prune", {"objectType": "tides", "before": now}))["counts"]["revisions"]
    await api.write(record("fog", {"text": "Fog.", "until": JANUARY}, "notices/snapshots"))
    await api.write(record("odd", AWKWARD, "notices/snapshots", recordId=AWKWARD_ID))


def _get(path, caller=None, **params):
    return {"method": "GET", "path": path, "params": params} | ({"caller": caller} if caller else {})


def _post(path, **body):
    return {"method": "POST", "path": path, "body": body}


def _query(find, **more):
    return _post("/v1/query", find=find, **more)


def _tool(name, **arguments):
    call = {"name": name, "arguments": {"memoryUrn": f"{ORG}::harbor", **arguments}}
    return _post("/mcp", jsonrpc="2.0", id=1, method="tools/call", params=call)


def reads(halfway):
    hull, one, history = row("ada", "vessels/analysis"), f"{CONTENT}/one", f"{CONTENT}/history"
    brief = {"select": ["data.tons"]}
    objects = f'{{ findObjects(memoryRef: "{ORG}::harbor", type: "vessels") {{ objects total }} }}'
    return [
        *(_get(f"/api/metadata/{each}") for each in ("agents", "effective", "topology")),
        *(_get("/api/metadata/raw", agentId=agent) for agent in ("harbor", "customs", "yard")),
        _get("/api/metadata/raw", agentId="harbor", revision=1),
        *(_get("/api/metadata/history", agentId=agent) for agent in ("harbor", "yard")),
        _get("/api/keys", orgId=ORG),
        _get(one, **row("ada"), markdown=True),
        _get(one, **row("ada"), revision=1),
        _get(one, **row("cy")),
        _get(one, **row("cy"), includeDeleted=True),
        _get(one, **row("ada", "vessels/story", variant="voyage"), markdown=True),
        _get(one, **row("odd", "notices/snapshots", recordId=AWKWARD_ID)),
        _get(one, **row("bo", "vessels/raw")),
        _get(one, **row("north", "buoys/snapshots")),
        _get(one, **row("tall", "cranes/snapshots")),
        *(_get(one, caller, **hull) for caller in ("surveyor", "purser")),
        *(_get(history, caller, **hull) for caller in ("surveyor", None)),
        *(_get(history, **row(name)) for name in ("ada", "cy", "di")),
        _get(history, **row("di"), limit=2),
        _get(history, **row("high", "tides/snapshots")),
        _get(history, **row("bo", "vessels/memos")),
        *(_get(CONTENT, objectType=each) for each in ("vessels", "ports", "tides", "notices")),
        _get(CONTENT, objectType="vessels", limit=3),
        _get(CONTENT, objectType="vessels", state="deleted"),
        _get(CONTENT, "purser", objectType="vessels", contentType="analysis"),
        _get(CONTENT, objectType="calls", **{"subject.recordId": "s/k/ada"}),
        *(_get("/api/data/subject", objectType="vessels", recordId=f"s/k/{name}") for name in ("ada", "bo")),
        _get("/api/data/directory", recordId="s/k/ada"),
        _get("/api/data/directory", value="9000001", kind="hull"),
        _get("/api/data/directory", value="cy"),
        _get("/api/data/deletions", objectType="vessels"),
        _get("/api/data/deletions", objectType="vessels", limit=2),
        _get("/api/data/pending", objectType="vessels", contentType="analysis", source="snapshots"),
        _get("/api/data/abstracts/Vessel"),
        _get("/api/data/abstracts/Entity"),
        _get("/api/data/views/heaviest"),
        *(_get("/api/data/relationships", recordId=f"s/k/{name}") for name in ("ada", "bo", "oslo")),
        _get("/api/data/relationships", relationshipDefinitionId="CALLED_AT"),
        _query("vessels", where={"callSign": {"$eq": "LA ada"}}, count=True, **brief),
        _query("vessels", where={"$or": [{"tons": {"$lt": 100}}, {"state": {"$exists": False}}]}, **brief),
        _query("vessels", where={"@datasource": {"$eq": "registry"}}, **brief),
        _query("vessels", sort=[{"path": "tons", "order": "desc"}], limit=3, **brief),
        _query("vessels", groupBy=["state"]),
        _query("vessels/duties"),
        _query("Vessel", where={"tons": {"$gte": 300}}, **brief),
        _query("calls", sort=[{"path": "at"}], select=["data.at"]),
        _query("notices", where={r"a\.b.$gt": {"$eq": 1}}, select=["data.numbers"]),
        _query("tides", atValidTime=FEBRUARY),
        *(
            _query("vessels", expand=["BASED_AT", "TOWS", "MADE", "CALLED_AT"], **moment, **brief)
            for moment in ({}, {"atValidTime": FEBRUARY}, {"atTxTime": halfway})
        ),
        _query("ports", where={"recordId": {"$eq": "s/k/bergen"}}, expand=["TWINNED"], select=["data.depth"]),
        _query("vessels", vector={"near": [1, 0], "model": "toy", "k": 3}, **brief),
        _post("/v1/snapshot", find="vessels", atTxTime=halfway, limit=3, **brief),
        _post("/v1/compare", query={"find": "vessels", **brief}, to={}, **{"from": {"atTxTime": halfway}}),
        _post("/graphql", query=objects),
        _tool("hadron_find_objects", type="ports"),
        _tool("readSubject", objectType="ports", recordId="s/k/oslo"),
    ]
