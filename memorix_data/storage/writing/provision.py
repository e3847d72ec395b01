"""Creating collections and indexes. A write transaction never does: across shards it cannot."""

import asyncio
import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product

import pymongo
from pymongo import IndexModel
from pymongo.errors import OperationFailure

from memorix_data.format.paths import Path
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.storage import clock, driver
from memorix_data.storage.driver import Collection
from memorix_data.storage.failures import patiently, translated
from memorix_data.storage.layout import Tenant
from memorix_data.storage.open_files import room_for
from memorix_data.storage.queries.edges import BY_DEFINITION
from memorix_data.storage.writing import fences
from memorix_data.storage.writing.unique import locks_of

_BUILD_SECONDS = 3600
_AT_ONCE = 4
_NAMESPACE_EXISTS = 48
_FIELD_INDEX = "field-"
_COMPRESSED: JsonObject = {"storageEngine": {"wiredTiger": {"configString": "block_compressor=zstd"}}}
"""Envelopes repeat each other, and markdown repeats `data`. The default leaves three times the bytes."""


def _sparse(path: str, *others: str) -> IndexModel:
    """An index that costs nothing for the documents that lack `path`."""
    return IndexModel(
        [(key, 1) for key in (path, *others)], partialFilterExpression={path: {"$exists": True}}
    )


_DIRECTORY = [IndexModel("values"), _sparse("subject.recordId")]
_LEDGER = [
    IndexModel([("address", 1), ("revision", -1)]),
    IndexModel([("objectType", 1), ("_id", 1)]),
    _sparse("body.recordId"),
    _sparse("body.subject.recordId"),
]
_VECTORS = [IndexModel([("set", 1), ("sequence", 1)])]
# Edges are listed in the order of their keys, so an index that ends in `_id` gives a page without a sort.
_EDGES = [
    *(_sparse(end, "relationshipDefinitionId", "_id") for end in ("from.recordId", "to.recordId", "value")),
    # Every edge has a `relationshipId`. Asking for that keeps this index out of the plans that seek an end.
    IndexModel([("relationshipDefinitionId", 1), ("_id", 1)], partialFilterExpression=BY_DEFINITION),
    _sparse("address"),
]
_RUNS = [
    IndexModel([("startedAt", 1), ("_id", 1)]),
    _sparse("pipelineId", "startedAt", "_id"),
    _sparse("tick", "pipelineId"),
    _sparse("carried"),
]
_JOURNAL = [_sparse("subject.recordId")]
_TALLIES = [_sparse("failures.address")]
_SUPERSEDED = (
    "from.recordId_1_relationshipDefinitionId_1",
    "to.recordId_1_relationshipDefinitionId_1",
    "value_1",
)
"""The indexes that edges had in the first release."""


def field_index_name(path: Path) -> str:
    dotted = ".".join(path)
    return f"{_FIELD_INDEX}{dotted[:60]}-{hashlib.blake2b(dotted.encode(), digest_size=4).hexdigest()}"


async def provision(
    tenant: Tenant, content_types: Sequence[ContentType], known: Iterable[ContentType]
) -> None:
    """Make ready everything that writes to `content_types` need, beyond what the `known` routes have."""
    ready = {each.category for each in known}
    growing: list[tuple[Collection, list[IndexModel]]] = []
    fixed = [] if ready else [tenant.packs, tenant.pack_history, tenant.routes]
    if any(each.unique for each in content_types):
        fixed.append(locks_of(tenant))
    if not ready:
        growing.append((tenant.directory, _DIRECTORY))
    for category in sorted({each.category for each in content_types} - ready):
        growing += [
            (tenant.revisions(category), []),
            (tenant.vectors(category), _VECTORS),
            (tenant.ledger(category), _LEDGER),
            (tenant.edges(category), _EDGES),
        ]
    outdated = [edges for edges in map(tenant.edges, sorted(ready)) if await _has_superseded(edges)]
    growing += [(edges, _EDGES) for edges in outdated]
    for each in content_types:
        fields = [
            IndexModel([(".".join(path), 1), ("_id", 1)], name=field_index_name(path))
            for path in each.indexed
        ]
        growing.append((tenant.rows(each), [_sparse("subject.recordId", "_id"), *fields]))
    await provide(tenant, fixed, growing)
    with translated(), pymongo.timeout(_BUILD_SECONDS):
        for edges, name in product(outdated, _SUPERSEDED):
            with suppress(OperationFailure):  # another worker has dropped it
                await edges.drop_index(name)


async def provide(
    tenant: Tenant, fixed: Sequence[Collection], growing: Sequence[tuple[Collection, list[IndexModel]]]
) -> None:
    """Create what is missing of these collections and indexes. The `growing` ones are sharded."""
    sharded = (await driver.describe(tenant.client)).sharded
    turns = asyncio.Semaphore(_AT_ONCE)

    async def create(collection: Collection, indexes: list[IndexModel], shard: bool) -> None:
        async with turns:
            await _create(collection, indexes, shard)

    await clock.now(tenant.client)  # a worker that could not go on to use them creates none
    async with room_for(tenant.client, [*((each, []) for each in (tenant.fences, *fixed)), *growing]):
        await fences.erect(tenant)
        with translated(), pymongo.timeout(_BUILD_SECONDS):
            # All end before a failure is raised, so none is created after the caller has cleared up.
            for failure in await asyncio.gather(
                *(create(collection, [], False) for collection in fixed),
                *(create(collection, indexes, sharded) for collection, indexes in growing),
                return_exceptions=True,
            ):
                if failure:
                    raise failure


async def provision_runs(tenant: Tenant) -> None:
    """An org that never names a run spends no files on them. The index made last says that all is there."""
    async with patiently():
        if _RUNS[-1].document["name"] in await tenant.runs.index_information():
            return
    sharded = (await driver.describe(tenant.client)).sharded
    wanted = [
        (tenant.journal, _JOURNAL),
        (tenant.pipelines, []),
        (tenant.tallies, _TALLIES),
        (tenant.runs, _RUNS),
    ]
    async with room_for(tenant.client, wanted):
        with translated(), pymongo.timeout(_BUILD_SECONDS):
            for collection, indexes in wanted:
                await _create(collection, indexes, sharded and collection is tenant.journal)


async def _has_superseded(edges: Collection) -> bool:
    async with patiently():
        return not (await edges.index_information()).keys().isdisjoint(_SUPERSEDED)


async def _create(collection: Collection, indexes: list[IndexModel], shard: bool) -> None:
    try:
        await _create_with(collection, _COMPRESSED)
    except OperationFailure:  # Atlas does not let its users choose a compressor
        await _create_with(collection, {})
    if indexes:
        # By default a build waits for every voting member, even one that is down.
        await collection.create_indexes(indexes, commitQuorum="majority")
    if shard:
        # Ranges, not hashes: pages, a row's revisions and a subject's entries are all runs of `_id`.
        await collection.database.client.admin.command(
            "shardCollection", collection.full_name, key={"_id": 1}
        )


async def _create_with(collection: Collection, options: JsonObject) -> None:
    """One that exists keeps the options that it has."""
    try:
        await collection.database.command("create", collection.name, **options)
    except OperationFailure as error:
        if error.code != _NAMESPACE_EXISTS:
            raise


async def drop_unused_indexes(tenant: Tenant, content_type: ContentType) -> None:
    """Those of fields that are no longer declared, even from before the content type was dropped."""
    rows, used = tenant.rows(content_type), set(map(field_index_name, content_type.indexed))
    with translated():
        for name in await rows.index_information():
            if name.startswith(_FIELD_INDEX) and name not in used:
                with suppress(OperationFailure):  # another worker has dropped it, or it stays unused
                    await rows.drop_index(name)
