"""FastAPI and motor with no rules, history or transaction: what the framework and one insert cost."""

import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from motor.motor_asyncio import AsyncIOMotorClient

database: Any = AsyncIOMotorClient(os.environ["MONGO_URL"]).get_default_database()


@asynccontextmanager
async def indexed(_: FastAPI) -> AsyncIterator[None]:
    for name in ("stored", "written"):
        for field in ("status", "team"):
            await database[name].create_index(field)
    yield


app = FastAPI(lifespan=indexed)


def reply(value: Any) -> Response:
    return Response(orjson.dumps(value), media_type="application/json")


@app.post("/{name}")
async def create(name: str, request: Request) -> Response:
    sent = orjson.loads(await request.body())
    documents = [{"_id": uuid.uuid4().hex, **each} for each in (sent if isinstance(sent, list) else [sent])]
    await database[name].insert_many(documents)
    return reply({"_items": [{"_id": each["_id"]} for each in documents]})


@app.get("/stored/{key}")
async def get(key: str) -> Response:
    return reply(await database.stored.find_one({"_id": key}))


@app.get("/stored")
async def page(team: str, limit: int) -> Response:
    return reply(await database.stored.find({"team": team}, limit=limit).to_list(None))
