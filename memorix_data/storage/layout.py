"""Which database and collection holds what, and under which key."""

from dataclasses import dataclass

from memorix_data.format.address import CATEGORIES, Address
from memorix_data.format.address import database_name as database_name
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.storage.driver import Client, Collection

STORAGE_FORMAT = 2
"""The version of what docs/storage.md describes."""

OPERATIONAL = "operational"
NUL = "\0"


def database_names(org: str) -> list[str]:
    return [database_name(org, category) for category in (*CATEGORIES, OPERATIONAL)]


def collection_name(content_type: ContentType) -> str:
    return f"{content_type.object_type}-{content_type.id}"


def row_key(record_id: str, variant: str) -> str:
    """NUL sorts first, so the order of keys is the order of record ids, then of variants."""
    return f"{record_id}\0{variant}"


def split_row_key(key: str) -> tuple[str, str]:
    record_id, _, variant = key.partition(NUL)
    return record_id, variant


def address_key(address: Address) -> str:
    """Starts the keys of a row's revisions and vectors, and names the row in the ledger and in edges."""
    return NUL.join(address)


def revision_key(address: Address, revision: int) -> str:
    return f"{address_key(address)}\0{revision:012d}"


def directory_key(address: Address) -> str:
    return NUL.join((address.record_id, address.object_type, address.content_type, address.variant))


def directory_address(key: str) -> Address:
    record_id, object_type, content_type, variant = key.split(NUL)
    return Address(object_type, content_type, record_id, variant)


def under(*parts: str) -> JsonObject:
    """The condition that matches the keys that begin with these whole parts."""
    prefix = NUL.join(parts)
    return {"$gte": prefix + "\0", "$lt": prefix + "\1"}


# Building a collection's handle costs about as much as validating a record. The key is the client's identity,
# since clients of one deployment compare equal even when one is closed; a handle keeps its client alive.
_HANDLES: dict[tuple[int, str, str, str], Collection] = {}
_MOST_HANDLES = 4096


@dataclass(frozen=True, slots=True)
class Tenant:
    """One org's collections."""

    client: Client
    org: str

    def collection(self, category: str, name: str) -> Collection:
        key = (id(self.client), self.org, category, name)
        if key not in _HANDLES:
            if len(_HANDLES) == _MOST_HANDLES:
                _HANDLES.clear()
            _HANDLES[key] = self.client[database_name(self.org, category)][name]
        return _HANDLES[key]

    def rows(self, content_type: ContentType) -> Collection:
        return self.collection(content_type.category, collection_name(content_type))

    def revisions(self, category: str) -> Collection:
        return self.collection(category, "revisions")

    def edges(self, category: str) -> Collection:
        return self.collection(category, "relationships")

    def ledger(self, category: str) -> Collection:
        return self.collection(category, "deletions")

    def vectors(self, category: str) -> Collection:
        return self.collection(category, "vectors")

    @property
    def directory(self) -> Collection:
        return self.collection(OPERATIONAL, "record-directory")

    @property
    def packs(self) -> Collection:
        return self.collection(OPERATIONAL, "packs")

    @property
    def pack_history(self) -> Collection:
        return self.collection(OPERATIONAL, "pack-history")

    @property
    def routes(self) -> Collection:
        return self.collection(OPERATIONAL, "routes")

    @property
    def queues(self) -> Collection:
        return self.collection(OPERATIONAL, "queues")

    @property
    def tasks(self) -> Collection:
        return self.collection(OPERATIONAL, "tasks")

    @property
    def fences(self) -> Collection:
        return self.collection(OPERATIONAL, "fences")

    @property
    def runs(self) -> Collection:
        return self.collection(OPERATIONAL, "runs")

    @property
    def tallies(self) -> Collection:
        return self.collection(OPERATIONAL, "run-tallies")

    @property
    def journal(self) -> Collection:
        return self.collection(OPERATIONAL, "run-journal")

    @property
    def pipelines(self) -> Collection:
        return self.collection(OPERATIONAL, "pipelines")

    @property
    def of_runs(self) -> list[Collection]:
        """These are created with the org's first run."""
        return [self.runs, self.tallies, self.journal, self.pipelines]
