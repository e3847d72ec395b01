"""Which subjects a caller can see at a moment, and the values by which edges can name them."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable
from dataclasses import dataclass, field

from memorix_data.format.address import Address, Subject
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.planning.plan import Source
from memorix_data.storage.layout import directory_address, under
from memorix_data.storage.queries.read import Pipeline, Read
from memorix_data.storage.queries.rows import Wanted, in_address_order

_KEYS_AT_ONCE = 1000
_IDENTIFIERS = Wanted(fields=("recordId", "concept.identifiers"))


@dataclass(slots=True)
class Subjects:
    """Remembers what it has read, so that one request asks about a subject once."""

    read: Read
    visible: Visible
    _names: dict[Subject, set[str]] = field(default_factory=dict)

    def routes(self, object_type: str) -> dict[str, ContentType]:
        owner = self.visible.catalog.object_types.get(object_type)
        return self.visible.only(owner.content_types) if owner else {}

    async def names_of(self, subjects: Collection[Subject]) -> dict[Subject, set[str]]:
        """The record id and identifier values of each subject that has a row which the caller sees."""
        unknown = sorted(set(subjects) - self._names.keys())
        self._names |= {subject: set() for subject in unknown}
        for start in range(0, len(unknown), _KEYS_AT_ONCE):
            some = unknown[start : start + _KEYS_AT_ONCE]
            await (self._learn_present(some) if self.read.moment.is_present else self._learn_past(some))
        return {subject: self._names[subject] for subject in subjects if self._names[subject]}

    async def named(self, values: Collection[str], object_types: Collection[str]) -> dict[str, list[Subject]]:
        """The subjects of these types that each value names."""
        if not values:
            return {}
        ever = {"$or": [{"values": {"$in": list(values)}}, *({"_id": under(value)} for value in values)]}
        candidates = {
            Subject(address.object_type, address.record_id)
            async for address, _ in self._entries(ever, "_id")
            if address.object_type in object_types
        }
        found = defaultdict(list)
        for subject, names in (await self.names_of(sorted(candidates))).items():
            for name in names:
                found[name].append(subject)
        return {value: found[value] for value in values}

    async def _entries(self, where: JsonObject, wanted: str) -> AsyncIterator[tuple[Address, JsonObject]]:
        pipeline: Pipeline = [{"$match": where}, {"$project": {wanted: 1}}]
        async for batch in self.read.batches(self.read.tenant.directory, pipeline):
            for entry in batch:
                yield directory_address(entry["_id"]), entry

    async def _learn_present(self, subjects: list[Subject]) -> None:
        ranges = [{"_id": under(each.record_id, each.object_type)} for each in subjects]
        async for address, entry in self._entries({"$or": ranges, "deleted": None}, "identifiers"):
            if address.content_type in self.routes(address.object_type):
                self._learn(Subject(address.object_type, address.record_id), entry["identifiers"])

    async def _learn_past(self, subjects: list[Subject]) -> None:
        for object_type, record_ids in by_object_type(subjects).items():
            for route in self.routes(object_type).values():
                source = Source(route, record_ids=record_ids)
                async for batch in in_address_order(self.read, source, _IDENTIFIERS):
                    for row in batch:
                        held = row["concept"]["identifiers"]
                        identifiers = [held["primary"], *held.get("alternates", ())]
                        self._learn(Subject(object_type, row["recordId"]), identifiers)

    def _learn(self, subject: Subject, identifiers: list[JsonObject]) -> None:
        values = (each[key] for each in identifiers for key in ("value", "normalizedValue") if key in each)
        self._names[subject].update([subject.record_id, *values])


def by_object_type(subjects: Iterable[Subject]) -> dict[str, frozenset[str]]:
    record_ids = defaultdict(set)
    for subject in subjects:
        record_ids[subject.object_type].add(subject.record_id)
    return {object_type: frozenset(record_ids[object_type]) for object_type in sorted(record_ids)}
