"""Vectors, and the head that numbers each set's writes so that a cache can ask for just what it lacks."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from memorix_data.format.address import Address
from memorix_data.format.limits import MIB
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.effects import VectorHead, VectorSet, VectorStored
from memorix_data.rules.vectors import FLOAT, StoreVector
from memorix_data.storage import driver
from memorix_data.storage.codec import encode
from memorix_data.storage.driver import Collection, Session
from memorix_data.storage.failures import patiently
from memorix_data.storage.layout import NUL, Tenant, row_key, under
from memorix_data.storage.writing.writes import Writes

_STEP_BYTES = 2 * MIB
_OVERHEAD_BYTES = 512
_READ_BYTES = 16 * MIB
"""Holds any one document."""
_MEASURED_AT_ONCE = 50_000
_MOST_HEADS = 1000
VECTORS = ("vector", "more")
"""The fields that `vectors_in` reads."""


def _key(address: Address, model: str) -> str:
    return NUL.join((*address, model))


def _row_key(key: str) -> str:
    return row_key(*key.split(NUL)[2:4])


def vectors_in(stored: JsonObject, dimensions: int) -> bytes:
    """A row's vectors, end to end. Those of another length are as good as none."""
    first: bytes = stored["vector"]
    return first + stored.get("more", b"") if len(first) == dimensions * FLOAT.itemsize else b""


def _head_key(vector_set: VectorSet) -> str:
    return NUL.join((vector_set.object_type, vector_set.content_type, "", vector_set.model))


class OutdatedError(Exception):
    """Vectors have been stored since the reader last looked."""


@dataclass(frozen=True, slots=True)
class Shelf:
    """Where one set is kept."""

    tenant: Tenant
    content_type: ContentType
    model: str

    @property
    def vector_set(self) -> VectorSet:
        return VectorSet(self.content_type.object_type, self.content_type.id, self.model)

    @property
    def collection(self) -> Collection:
        return self.tenant.vectors(self.content_type.category)

    async def head(self, session: Session | None = None) -> VectorHead:
        found = await driver.find(self.collection, {"_id": _head_key(self.vector_set)}, session=session)
        return _head(found[0]) if found else VectorHead(self.vector_set)

    async def at(
        self, addresses: Iterable[Address], fields: Sequence[str], session: Session | None = None
    ) -> dict[Address, JsonObject]:
        """These fields of the vectors that the rows have. The caller bounds their number."""
        keys = {_key(address, self.model): address for address in addresses}
        where = {"_id": {"$in": list(keys)}}
        found = await driver.find(self.collection, where, projection=fields, session=session) if keys else []
        return {keys[each["_id"]]: each for each in found}

    async def in_steps(
        self, addresses: Iterable[Address], fields: Sequence[str], sequence: int | None = None
    ) -> AsyncIterator[dict[Address, JsonObject]]:
        """`at`, for fields of any size. Raises OutdatedError if the head is not at a given `sequence`."""
        keys, head = {_key(address, self.model): address for address in addresses}, _head_key(self.vector_set)
        more = bool(keys) or sequence is not None
        while more:
            where = {"_id": {"$in": [*keys, head]}}
            page = await driver.find_within(
                self.collection, where, _READ_BYTES, projection=[*fields, "sequence"]
            )
            found, more = {each["_id"]: each for each in page.documents}, page.cut_short
            if found.pop(head, {}).get("sequence") != sequence and sequence is not None:
                raise OutdatedError
            yield {keys.pop(key): each for key, each in found.items()}

    async def sizes(self, head: VectorHead) -> AsyncIterator[tuple[int, int]]:
        """How many vectors the set has and the bytes of their rows' keys, a part of the set at a time."""
        sums = {
            "_id": None,
            "rows": {"$sum": 1},
            "more": {"$sum": {"$binarySize": "$more"}},
            "keys": {"$sum": {"$strLenBytes": "$_id"}},
        }
        name = NUL.join(self.vector_set)
        for start in range(0, head.sequence, _MEASURED_AT_ONCE):
            part = {"set": name, "sequence": {"$gt": start, "$lte": start + _MEASURED_AT_ONCE}}
            for each in await driver.aggregate(self.collection, [{"$match": part}, {"$group": sums}]):
                count = each["rows"] + each["more"] // (head.dimensions * FLOAT.itemsize)
                yield count, each["keys"] - each["rows"] * len(name.encode())

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator["Snapshot"]:
        # Across shards, an ordinary read may see a transaction's head before it sees its vectors.
        async with driver.session_of(self.tenant.client, snapshot=True) as session:
            async with patiently():
                head = await self.head(session)
            yield Snapshot(self, head, session)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A set as it stood at one moment."""

    shelf: Shelf
    head: VectorHead
    session: Session

    async def after(self, sequence: int, fields: Sequence[str] = ()) -> AsyncIterator[dict[str, JsonObject]]:
        """These fields of the vectors written after `sequence`, by row key, a few megabytes at a time."""
        step = _STEP_BYTES // (self.head.dimensions * FLOAT.itemsize + _OVERHEAD_BYTES)
        options = {"projection": ["sequence", *fields], "sort": [("sequence", 1)], "limit": step}
        while sequence < self.head.sequence:
            where = {"set": NUL.join(self.head.vector_set), "sequence": {"$gt": sequence}}
            async with patiently():
                page = await driver.find_within(
                    self.shelf.collection, where, _READ_BYTES, session=self.session, **options
                )
            if not page.documents:
                return
            yield {_row_key(each["_id"]): each for each in page.documents}
            sequence = page.documents[-1]["sequence"]


def _head(document: JsonObject) -> VectorHead:
    object_type, content_type, _, model = document["_id"].split(NUL)
    vector_set = VectorSet(object_type, content_type, model)
    return VectorHead(vector_set, document["dimensions"], document["sequence"])


async def stored_models(tenant: Tenant, content_type: ContentType) -> set[str]:
    where = {"_id": under(content_type.object_type, content_type.id, "")}
    heads = await driver.find(tenant.vectors(content_type.category), where, limit=_MOST_HEADS)
    return {_head(each).vector_set.model for each in heads}


async def load_heads(
    tenant: Tenant, commands: Iterable[StoreVector], session: Session
) -> dict[VectorSet, VectorHead]:
    wanted: defaultdict[Shelf, list[Address]] = defaultdict(list)
    for command in commands:
        wanted[Shelf(tenant, command.content_type, command.model)].append(command.address)
    heads = {}
    for shelf, addresses in wanted.items():
        head = heads[shelf.vector_set] = await shelf.head(session)
        held = await shelf.at(addresses, ["digest", "createdAt"], session)
        head.held = {address: (each["digest"], each["createdAt"]) for address, each in held.items()}
    return heads


def store(writes: Writes, tenant: Tenant, effect: VectorStored, now: Instant) -> None:
    vectors, head = tenant.vectors(effect.content_type.category), effect.head
    key = _key(effect.address, head.vector_set.model)
    first, *more = effect.passages.vectors or (b"",)
    document = {
        "_id": key,
        "set": NUL.join(head.vector_set),
        "sequence": effect.sequence,
        "vector": first,
        "digest": effect.digest,
        "revision": effect.revision,
        "createdAt": effect.created_at,
        "writtenAt": now,
    }
    if effect.passages.spans:
        document["spans"] = effect.passages.spans
    if more:
        document["more"] = b"".join(more)
    writes.replace(vectors, key, encode(document), upsert=True)
    if effect.sequence == head.sequence:
        # Two transactions that store in one set conflict here, so sequences are in commit order.
        change = {"$set": {"dimensions": head.dimensions, "sequence": head.sequence}}
        writes.update(vectors, _head_key(head.vector_set), change, upsert=True)
