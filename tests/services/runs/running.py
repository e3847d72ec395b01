"""An org with a type for each deletion policy, and ways to start runs in it and to wait for them."""

import asyncio
import uuid
from dataclasses import dataclass

from tests.service import Api, content_type, object_type, pack, record

UPDATE = "/api/data/update"
POLICIES = {
    "logical": "logical",
    "kept": {"mode": "tracked", "keepBody": True},
    "tracked": "tracked",
    "untracked": "untracked",
}
_RULES = {"schema": {"": {"properties": {"n": {"type": "number", "maximum": 10**6}}}}}
PACK = pack(
    *(
        object_type(name, content_type(name, policy, privateMetadata=["note"], **_RULES))
        for name, policy in POLICIES.items()
    ),
    object_type("guarded", content_type("guarded", "logical", writer="keeper")),
    object_type("owned", content_type("owned", "logical", owner="step")),
)
_TWO_NOUGHTS = {"op": "template", "template": "{n}00", "vars": {"n": {"op": "path", "path": "data.n"}}}
TIMES_100 = {"data.n": {"op": "cast", "to": "number", "expr": _TWO_NOUGHTS}}


def fresh():
    return uuid.uuid4().hex[:12]


def counted(run):
    return {status: count for status, count in run["counts"].items() if count}


def failed(run):
    return {each["recordId"].rpartition("-")[2]: each["error"]["code"] for each in run["failures"]}


async def ended(api, started):
    async with asyncio.timeout(60):
        while (run := await api.get(f"/api/runs/{started['runId']}"))["state"] == "running":
            await asyncio.sleep(0.03)
    return run


async def undo(api, run_id, **options):
    """A dry run's reply, or the run once it is done."""
    return await _carried(api, f"/api/runs/{run_id}/undo", options)


async def _carried(api, path, request):
    response = await api.send("POST", path, request)
    assert response.status_code == (200 if request.get("dryRun") else 202), response.text
    if request.get("dryRun"):
        return response.json()
    run = await ended(api, response.json())
    assert run["state"] == "done", run
    return run


@dataclass(frozen=True)
class Some:
    """One test's records, in an org that it shares."""

    api: Api
    find: str = "logical"
    prefix: str = ""

    def __post_init__(self):
        object.__setattr__(self, "prefix", self.prefix or fresh())

    def row(self, key, n=None, **more):
        return record(
            f"{self.prefix}-{key}", {} if n is None else {"n": n}, f"{self.find}/{self.find}", **more
        )

    async def write(self, values, **options):
        reply = await self.api.batch([self.row(key, n) for key, n in values.items()], **options)
        assert not reply["counts"]["failed"], reply

    def request(self, where=None, **edit):
        own = {"recordId": {"$prefix": f"s/k/{self.prefix}-"}}
        return {"find": self.find, "where": own | (where or {}), "maxRecords": 1000, **edit}

    async def update(self, where=None, **edit):
        return await _carried(self.api, UPDATE, self.request(where, **edit))

    async def present(self, **time):
        query = {"find": self.find, "where": self.request()["where"], "limit": 1000, **time}
        found = (await self.api.post("/v1/query", query))["records"]
        return {each["recordId"].rpartition("-")[2]: each["data"].get("n") for each in found}
