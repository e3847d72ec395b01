"""What a subject's target is made from, for a skill and for a function, and whether it still is."""

import hashlib
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import orjson

from memorix_data.format.address import Address
from memorix_data.format.limits import Limit
from memorix_data.format.paths import field_at
from memorix_data.format.values import JsonObject, is_number
from memorix_data.metadata.catalog import Catalog, ContentType
from memorix_data.metadata.functions import Function, FunctionRead
from memorix_data.rules.work import BASED_ON, READS, Queue, Standing
from memorix_data.storage import driver, records
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import NUL, Tenant, directory_address, row_key, split_row_key, under

MOST_OF_A_TYPE = 100
"""The records of a read that names no subject."""
_LIVE = {"_system.state": {"$ne": "deleted"}}
_SIZE = {"$bsonSize": {"$unsetField": {"field": "_markdown", "input": "$$ROOT"}}}
_VARIANT = {"$arrayElemAt": [{"$split": ["$_id", NUL]}, 1]}
_OUTLINE = {"revision": True, "_system.createdAt": True, "size": _SIZE}


class Pending(NamedTuple):
    record_id: str
    revision: int
    """Of its first source; 0 for an orphan."""
    reason: Literal["missing", "stale", "orphaned"]


_Outlines: TypeAlias = dict[Address, JsonObject]
_Steps: TypeAlias = AsyncGenerator[tuple[str, list[Pending]], None]
"""Each step of a walk: the last record id that it met, and what it found."""


@dataclass(frozen=True, slots=True)
class FromSources:
    """A skill's. Each subject with a row of the first source has work, on the sources that it has."""

    target: ContentType
    variant: str
    sources: tuple[ContentType, ...]

    @property
    def queue(self) -> Queue:
        sources = tuple((each.id, each.default_variant) for each in self.sources)
        return Queue(self.target.object_type, self.target.id, self.variant, sources)

    async def standings(self, tenant: Tenant, ids: Collection[str], session: Session) -> dict[str, Standing]:
        read: defaultdict[str, _Outlines] = defaultdict(dict)
        for source in self.sources:
            for address, row in (await self._chosen(tenant, source, ids, session)).items():
                if source is self.sources[0] or address.record_id in read:
                    read[address.record_id][address] = row
        written = await self._written(tenant, read, session)
        return {
            record_id: _standing(
                rows, {at.content_type: row["revision"] for at, row in rows.items()}, written.get(record_id)
            )
            for record_id, rows in read.items()
        }

    async def unfinished(self, tenant: Tenant, after: str | None) -> _Steps:
        """The subjects after `after` that are not done."""
        first, *others = self.sources
        async for revisions in records.subject_revisions(tenant, first, after):
            if not revisions:
                return
            based_on = {record_id: {first.id: revision} for record_id, revision in revisions.items()}
            for source in others:
                for address, row in (await self._chosen(tenant, source, revisions, None)).items():
                    based_on[address.record_id][source.id] = row["revision"]
            written = await self._written(tenant, revisions, None)
            left = [
                Pending(each, revision, "stale" if each in written else "missing")
                for each, revision in revisions.items()
                if written.get(each) != based_on[each]
            ]
            yield next(reversed(revisions)), left

    async def orphans(self, tenant: Tenant, after: str | None) -> _Steps:
        """The subjects after `after` that have a target, and no row of the first source."""
        async for rows in records.walk(tenant, self.target, [], "" if after is None else under(after)["$lt"]):
            ids = [address.record_id for address, _ in rows if address.variant == self.variant]
            sourced = {at.record_id for at, _ in await records.live_rows(tenant, self.sources[0], ids, [])}
            # The step may have ended among its last subject's variants, before this one.
            if met := [at.record_id for at, _ in rows if at.record_id != rows[-1][0].record_id] + ids:
                yield max(met), [Pending(each, 0, "orphaned") for each in ids if each not in sourced]

    async def _chosen(
        self, tenant: Tenant, source: ContentType, ids: Collection[str], session: Session | None
    ) -> _Outlines:
        """Each subject's row in the default variant, else its first. A target is never its own input."""
        chosen: dict[str, tuple[Address, JsonObject]] = {}
        for address, row in (await _outlines(tenant, source, _of_subjects(source, ids), session)).items():
            is_target = source is self.target and address.variant == self.variant
            if not is_target and (
                address.record_id not in chosen or address.variant == source.default_variant
            ):
                chosen[address.record_id] = address, row
        return dict(chosen.values())

    async def _written(
        self, tenant: Tenant, ids: Iterable[str], session: Session | None
    ) -> dict[str, JsonObject]:
        return {
            record_id: {each.id: said[each.id] for each in self.sources if is_number(said.get(each.id))}
            for record_id, said in (await _based_on(tenant, self.target, self.variant, ids, session)).items()
        }


@dataclass(frozen=True, slots=True)
class FromReads:
    """A function's. A subject has work only once somebody has asked."""

    function: Function

    @property
    def target(self) -> ContentType:
        return self.function.target

    @property
    def queue(self) -> Queue:
        return Queue(self.target.object_type, self.target.id, self.function.variant)

    async def standings(self, tenant: Tenant, ids: Collection[str], session: Session) -> dict[str, Standing]:
        known = await subjects(tenant, self.target.object_type, ids, session)
        written = await _based_on(tenant, self.target, self.function.variant, known, session)
        found: dict[tuple[FunctionRead, str | None], _Outlines] = {}
        standings = {}
        for record_id in known:
            rows: _Outlines = {}
            for read in self.function.reads:
                subject = record_id if read.same_subject and not read.record_id else None
                if (read, subject) not in found:
                    found[read, subject] = await self._read(tenant, read, subject, session)
                rows |= found[read, subject]
            rows.pop(self.queue.address(record_id), None)  # or each answer would outdate itself
            # An untracked delete starts the revisions again, so a row's birth is a part of its name.
            named = [(*at, row["revision"], row["_system"]["createdAt"]) for at, row in rows.items()]
            based_on = {READS: hashlib.sha256(orjson.dumps(named)).hexdigest()[:32]}
            said = {READS: written[record_id].get(READS)} if record_id in written else None
            standings[record_id] = _standing(rows, based_on, said)
        return standings

    async def _read(
        self, tenant: Tenant, read: FunctionRead, subject: str | None, session: Session
    ) -> _Outlines:
        route, own, named = read.content_type, self.target.object_type, read.record_id or subject
        where = _of_subjects(route, [named]) if named else {}
        if subject and route.object_type != own:
            where = {"$or": [where, {"subject.recordId": subject, "subject.objectType": own}]}
        variants = [] if read.variant is None else [{"$eq": [_VARIANT, {"$literal": read.variant}]}]
        if route is self.target and not named:  # each subject's answer would outdate all the others
            variants.append({"$ne": [_VARIANT, {"$literal": self.function.variant}]})
        where |= {"$expr": {"$and": variants}} if variants else {}
        return await _outlines(
            tenant, route, where, session, Limit.INPUTS.most + 2 if named else MOST_OF_A_TYPE
        )


Recipe: TypeAlias = FromSources | FromReads


def _standing(rows: _Outlines, based_on: JsonObject, written: JsonObject | None) -> Standing:
    return Standing(tuple(rows), sum(row["size"] for row in rows.values()), based_on, written)


def _of_subjects(route: ContentType, ids: Collection[str]) -> JsonObject:
    if route.discriminator and ids:
        return {"$or": [{"_id": under(each)} for each in ids]}
    return {"_id": {"$in": [row_key(each, "") for each in ids]}}


async def _outlines(
    tenant: Tenant, route: ContentType, where: JsonObject, session: Session | None, limit: int = 0
) -> _Outlines:
    rows = await driver.find(
        tenant.rows(route),
        where | _LIVE,
        projection=_OUTLINE,
        sort=[("_id", 1)],
        limit=limit,
        session=session,
    )
    return {Address(route.object_type, route.id, *split_row_key(row["_id"])): row for row in rows}


async def _based_on(
    tenant: Tenant, target: ContentType, variant: str, ids: Iterable[str], session: Session | None
) -> dict[str, JsonObject]:
    """By record id, for the subjects that have a target."""
    where = {"_id": {"$in": [row_key(each, variant) for each in ids]}, **_LIVE}
    rows = await driver.find(tenant.rows(target), where, projection=[".".join(BASED_ON)], session=session)
    said = {split_row_key(row["_id"])[0]: field_at(row, BASED_ON) for row in rows}
    return {record_id: each if isinstance(each, dict) else {} for record_id, each in said.items()}


async def subjects(
    tenant: Tenant, object_type: str, ids: Collection[str], session: Session
) -> dict[str, dict[str, JsonObject]]:
    """For each subject that has a live row: its directory entries, by content type."""
    found: defaultdict[str, dict[str, JsonObject]] = defaultdict(dict)
    if ids:
        where = {"$or": [{"_id": under(each, object_type)} for each in ids], "deleted": {"$exists": False}}
        for entry in await driver.find(
            tenant.directory, where, projection={"values": False}, session=session
        ):
            address = directory_address(entry["_id"])
            found[address.record_id].setdefault(address.content_type, entry)
    return dict(found)


async def rows_at(
    tenant: Tenant, catalog: Catalog, addresses: Sequence[Address], session: Session
) -> Mapping[Address, JsonObject]:
    """Whole live rows, without markdown. The caller has weighed them."""
    keys: defaultdict[tuple[str, str], dict[str, Address]] = defaultdict(dict)
    for address in addresses:
        keys[address[:2]][row_key(address.record_id, address.variant)] = address
    found = {}
    for (object_type, content_type), wanted in keys.items():
        rows = tenant.rows(catalog.object_types[object_type].content_types[content_type])
        where = {"_id": {"$in": list(wanted)}, **_LIVE}
        for row in await driver.find(rows, where, projection={"_markdown": False}, session=session):
            found[wanted[row["_id"]]] = row
    return found
