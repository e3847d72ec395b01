"""One org's worth of source mappings, so that each test can have a mapping, and records, of its own."""

from dataclasses import dataclass

from tests.service import Api, content_type, object_type, pack, record
from tests.services.test_landing import mapping, path

POLICIES = ("logical", "tracked", "untracked")
JANUARY, FEBRUARY, MARCH, APRIL = (f"2025-0{month}-01T00:00:00Z" for month in range(1, 5))
FUTURE = "2152-01-01T00:00:00Z"
OUTPUTS = {"data.v": path("v"), "_system.state": path("state"), "_system.observedAt": path("at")}


@dataclass(frozen=True)
class Source:
    api: Api
    name: str
    policy: str

    def declared(self, outputs=OUTPUTS, **more):
        own = {"sourceId": self.name, "contentType": self.policy}
        return mapping(self.name, "source", self.policy, outputs) | own | more

    def row(self, key):
        return record("", route=f"{self.policy}/{self.policy}", recordId=f"{self.name}/id/{key}")

    async def send(self, payloads, at=None, **options):
        return await self.api.land(self.name, payloads, identityPath="id", observedAt=at, **options)

    async def land(self, values, at=None, **options):
        return statuses(await self.send([{"id": key, "v": v} for key, v in values.items()], at, **options))

    async def sweep(self, keys, at=None, **options):
        keep = [self.row(key)["recordId"] for key in keys]
        request = {"mappingId": self.name, "keep": keep, "maxDeletes": 99, "observedAt": at, **options}
        return await self.api.post("/api/data/sweep", request)

    async def present(self, **time):
        query = {"find": self.policy, "where": {"recordId": {"$prefix": f"{self.name}/"}}, **time}
        found = (await self.api.post("/v1/query", query))["records"]
        return {each["recordId"].rpartition("/")[2]: each["data"]["v"] for each in found}

    async def revision(self, key):
        return (await self.api.read(self.row(key), includeDeleted=True))["revision"]


def landers(*mappings):
    rules = {"schema": {"": {"properties": {"v": {"not": {"const": "bad"}}}}}}
    types = [object_type(policy, content_type(policy, policy, **rules)) for policy in POLICIES]
    return pack(*types, mappings=list(mappings))


def statuses(reply):
    return ["stale" if each.get("stale") else each["status"] for each in reply["results"]]


def warned(reply):
    return [(each["code"], each["path"]) for each in reply["warnings"]]
