"""Which subjects a caller can see at a moment, and the values by which edges can name them."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable
from dataclasses import dataclass, field

from memorix_data.format.address import Address, Subject
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.metadata.visible import Visible
from memorix_data.planning.plan import Source
from memorix_data.storage.layout import directory_address, directory_key, under
from memorix_data.storage.queries.read import Pipeline, Read
from memorix_data.storage.queries.rows import Wanted, in_address_order

_KEYS_AT_ONCE = 1000
_MOST_ROUTES = 8
_IDENTIFIERS = Wanted(fields=("recordId", "concept.identifiers"))


@dataclass(slots=True)
class Subjects:
    """Remembers what it has read, so that one request asks about a subject once."""

    read: Read
    visible: Visible
    _names: dict[Subject, set[str]] = field(default_factory=dict)
    _showing: set[Subject] = field(default_factory=set)
    """Those that a value was found to name. Their other names need not have been read."""
    _routes: dict[str, dict[str, ContentType]] = field(default_factory=dict)

    def routes(self, object_type: str) -> dict[str, ContentType]:
        if object_type not in self._routes:
            owner = self.visible.catalog.object_types.get(object_type)
            self._routes[object_type] = self.visible.only(owner.content_types) if owner else {}
        return self._routes[object_type]

    async def showing(self, subjects: set[Subject]) -> set[Subject]:
        """Those that have a row which the caller sees."""
        return (subjects & self._showing).union(await self.names_of(subjects - self._showing))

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
        either = [{"values": {"$in": list(values)}}, *self._keyed(values, object_types)]
        found: defaultdict[str, set[Subject]] = defaultdict(set)
        if self.read.moment.is_present:
            async for subject, identifiers in self._live(either):
                if subject.object_type in object_types:
                    self._showing.add(subject)
                    for name in _names(subject, identifiers):
                        found[name].add(subject)
        else:
            ever = {
                Subject(address.object_type, address.record_id)
                async for address, _ in self._entries({"$or": either}, "_id")
                if address.object_type in object_types
            }
            for subject, names in (await self.names_of(ever)).items():
                for name in names:
                    found[name].add(subject)
        return {value: sorted(found[value]) for value in values}

    def _keyed(self, record_ids: Collection[str], object_types: Iterable[str]) -> list[JsonObject]:
        """Between them, these match the directory's entries for such subjects, and maybe for others."""
        routes = [route for name in object_types for route in self.routes(name).values()]
        if len(routes) > _MOST_ROUTES or any(route.discriminator for route in routes):
            return [{"_id": under(each)} for each in record_ids]
        # MongoDB plans a list of whole keys far faster than as many ranges.
        rows = (Address(route.object_type, route.id, each, "") for route in routes for each in record_ids)
        return [{"_id": {"$in": list(map(directory_key, rows))}}]

    async def _entries(self, where: JsonObject, wanted: str) -> AsyncIterator[tuple[Address, JsonObject]]:
        pipeline: Pipeline = [{"$match": where}, {"$project": {wanted: 1}}]
        async for batch in self.read.batches(self.read.tenant.directory, pipeline):
            for entry in batch:
                yield directory_address(entry["_id"]), entry

    async def _live(self, either: list[JsonObject]) -> AsyncIterator[tuple[Subject, list[JsonObject]]]:
        """The subject and identifiers of each such row that the caller sees now."""
        async for address, entry in self._entries({"$or": either, "deleted": None}, "identifiers"):
            if address.content_type in self.routes(address.object_type):
                yield Subject(address.object_type, address.record_id), entry["identifiers"]

    async def _learn_present(self, subjects: list[Subject]) -> None:
        either = [each for name, ids in by_object_type(subjects).items() for each in self._keyed(ids, [name])]
        asked = set(subjects)
        async for subject, identifiers in self._live(either):
            if subject in asked:
                self._names[subject].update(_names(subject, identifiers))

    async def _learn_past(self, subjects: list[Subject]) -> None:
        for object_type, record_ids in by_object_type(subjects).items():
            for route in self.routes(object_type).values():
                source = Source(route, record_ids=record_ids)
                async for batch in in_address_order(self.read, source, _IDENTIFIERS):
                    for row in batch:
                        held = row["concept"]["identifiers"]
                        identifiers = [held["primary"], *held.get("alternates", ())]
                        subject = Subject(object_type, row["recordId"])
                        self._names[subject].update(_names(subject, identifiers))


def _names(subject: Subject, identifiers: list[JsonObject]) -> list[str]:
    values = (each[key] for each in identifiers for key in ("value", "normalizedValue") if key in each)
    return [subject.record_id, *values]


def by_object_type(subjects: Iterable[Subject]) -> dict[str, frozenset[str]]:
    record_ids = defaultdict(set)
    for subject in subjects:
        record_ids[subject.object_type].add(subject.record_id)
    return {object_type: frozenset(record_ids[object_type]) for object_type in sorted(record_ids)}
