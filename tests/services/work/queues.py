"""An org with things to analyse, and a skill's view of its queue."""

from dataclasses import dataclass

from tests.service import Api, content_type, object_type, pack, record

BY_TEMPLATE = {"path": "data.template", "required": True}
QUEUE = {"objectType": "things", "contentType": "analysis", "variant": "size"}
PACK = pack(
    object_type(
        "things",
        content_type("snapshots", "logical"),
        content_type("raw", "tracked", privateMetadata=["token"]),
        content_type("analysis", "logical", discriminator=BY_TEMPLATE, writer={"guarded": "guard"}),
    )
)


def things(*names, **data):
    return [record(name, data) for name in names]


def names(tasks):
    return sorted(task["recordId"].removeprefix("s/k/") for task in tasks)


@dataclass
class Skill:
    api: Api
    wanted: dict

    async def claim(self, **more):
        return (await self.api.post("/api/work/claim", self.wanted | more))["items"]

    async def finish(self, *tasks):
        reply = await self.api.batch([task["draft"] for task in tasks])
        assert not reply["counts"]["failed"], reply

    async def fail(self, task, error="no"):
        return await self.api.post("/api/work/fail", {"lease": task["lease"], "error": error})

    async def park(self, error="no"):
        for _ in range(5):
            [task] = await self.claim(wait=20)
            await self.fail(task, error)

    async def status(self):
        [queue] = (await self.api.get("/api/work"))["items"]
        return queue

    async def counts(self):
        queue = await self.status()
        return queue["pending"], queue["leased"], queue["parked"]
