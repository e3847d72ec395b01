"""One request's reads: of one tenant, at one moment, under one time limit."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field
from typing import TypeAlias

from pymongo.errors import DocumentTooLarge, OperationFailure

from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import invalid
from memorix_data.grammar.query import PRESENT
from memorix_data.grammar.shapes import Moment
from memorix_data.storage import driver
from memorix_data.storage.codec import decode
from memorix_data.storage.driver import Collection
from memorix_data.storage.failures import READ_SECONDS, too_expensive
from memorix_data.storage.layout import Tenant
from memorix_data.storage.read_limits import reading

Pipeline: TypeAlias = list[JsonObject]
Batches: TypeAlias = AsyncGenerator[list[JsonObject], None]

_UNKNOWN_ZONE = 40485


@dataclass(slots=True)
class Run:
    """A pipeline that was sent, for a trace."""

    collection: Collection
    pipeline: Pipeline
    delivered: int = 0
    finished: bool = False


@dataclass(slots=True)
class Read:
    tenant: Tenant
    moment: Moment = PRESENT
    deadline: float = field(default_factory=lambda: time.monotonic() + READ_SECONDS)
    runs: list[Run] = field(default_factory=list)

    def milliseconds_left(self) -> int:
        left = int((self.deadline - time.monotonic()) * 1000)
        if left <= 0:
            raise too_expensive()
        return left

    def at_moment(self) -> JsonObject:
        """Matches the revisions, and the versions of links, that were written and valid by then."""
        bounds = {"writtenAt": self.moment.at_tx_time, "validFrom": self.moment.at_valid_time}
        return {key: {"$lte": instant} for key, instant in bounds.items() if instant is not None}

    async def batches(self, collection: Collection, pipeline: Pipeline) -> Batches:
        """The pipeline's result, a bounded batch at a time. Close it, to free the cursor."""
        run = Run(collection, pipeline)
        self.runs.append(run)
        # One shard commits before another, and only a transaction's cursor always waits for the second.
        client = self.tenant.client
        waits = self.moment.at_tx_time is not None and (await driver.describe(client)).sharded
        try:
            with driver.reading_transaction(client) if waits else nullcontext() as session:
                found = driver.batches(collection, pipeline, self.milliseconds_left(), session)
                async with aclosing(found) as batches:
                    async for batch in batches:
                        run.delivered += len(batch)
                        yield batch
                        self.milliseconds_left()
        except DocumentTooLarge:
            raise too_expensive("size limit") from None
        except OperationFailure as error:
            if error.code == _UNKNOWN_ZONE:
                raise invalid("/groupBy", "MongoDB does not know this time zone by that name") from None
            raise
        run.finished = True

    async def whole(self, collection: Collection, pipeline: Pipeline) -> list[JsonObject]:
        """The result of a pipeline whose size the caller bounds."""
        return [document async for batch in self.batches(collection, pipeline) for document in batch]

    async def count(self, collection: Collection, pipeline: Pipeline) -> int:
        return sum(each["count"] for each in await self.whole(collection, [*pipeline, {"$count": "count"}]))

    async def explain(self, collection: Collection, pipeline: Pipeline) -> JsonObject:
        """Run the pipeline, and tell how MongoDB did it."""
        command = {"aggregate": collection.name, "pipeline": pipeline, "cursor": {}}
        async with reading(collection, "queries"):
            reply = await collection.database.command(
                {"explain": command, "verbosity": "executionStats", "maxTimeMS": self.milliseconds_left()},
                codec_options=collection.codec_options,
            )
        return decode(reply)


_NOT_EXECUTED = {"command", "parsedQuery", "filter", "rejectedPlans", "allPlansExecution", "$match"}


def reported(explanation: Json, key: str) -> Iterator[Json]:
    """Each value of `key` in the plan that ran. Its layout differs by engine and topology."""
    if isinstance(explanation, list):
        for each in explanation:
            yield from reported(each, key)
    elif isinstance(explanation, dict):
        if key in explanation:
            yield explanation[key]
            if key.startswith("total"):  # the parts of a total are not counted again
                return
        for name, each in explanation.items():
            if name not in _NOT_EXECUTED:
                yield from reported(each, key)
