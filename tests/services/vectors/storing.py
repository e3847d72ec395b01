"""Storing vectors, and asking for the nearest."""

from tests.services.search.asking import ask, names

VECTORS = "/api/data/vectors"


def item(name, vector, route="things/snapshots", **more):
    owner, content = route.split("/")
    return {"objectType": owner, "contentType": content, "recordId": f"s/k/{name}", "vector": vector, **more}


async def send(api, *items, model="m"):
    return await api.ok("PUT", VECTORS, {"model": model, "items": list(items)})


async def put(api, route="things/snapshots", model="m", **vectors):
    reply = await send(api, *(item(name, vector, route) for name, vector in vectors.items()), model=model)
    assert reply["counts"]["failed"] == 0, reply


def scored(records):
    return list(zip(names(records), (each["score"] for each in records), strict=True))


async def nearest(api, near, find="things", k=None, **query):
    vector = {"near": near, "model": "m", "k": k}
    return names((await ask(api, find, vector=vector, **query))["records"])
