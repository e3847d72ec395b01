"""What the rules decide, for storage to apply. The effects of one command commit together or not at all."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from memorix_data.format.address import Address, Subject
from memorix_data.format.times import Instant
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType
from memorix_data.rules.discovery import Found

Clock: TypeAlias = Literal["observedAt", "releasedAt"]


@dataclass(slots=True)
class Revised:
    """A row takes its next revision. A logical delete is one of these."""

    content_type: ContentType
    address: Address
    before: JsonObject | None
    row: JsonObject
    size: int
    """The record's bytes as JSON."""
    entry: JsonObject
    """What the history says of this revision, beside the record."""
    edges: tuple[Found, ...]


@dataclass(slots=True)
class Erased:
    """A row goes, with its revisions, directory entry, vectors and discovered edges."""

    content_type: ContentType
    address: Address
    ledger_entry: JsonObject | None
    valid_from: Instant
    purge: bool
    """Earlier ledger entries lose their bodies."""
    swept: bool = False


@dataclass(slots=True)
class Observed:
    """A row gets a last-observed time, which is no part of it and makes no revision."""

    address: Address
    at: Instant | None
    clock: Clock = "observedAt"
    put_back: bool = False
    """It replaces a later time too, and None removes it."""


@dataclass(slots=True)
class Swept:
    """A mapping's sweep time changes."""

    content_type: ContentType
    mapping_id: str
    before: Instant | None
    times: dict[str, Instant]
    """Those of all the route's mappings, afterwards."""


@dataclass(frozen=True, slots=True)
class Stamped:
    """A stored revision, or ledger entry, gets notes that are no part of its record."""

    category: str
    in_ledger: bool
    key: str
    notes: JsonObject


@dataclass(frozen=True, slots=True)
class BodyDropped:
    """One ledger entry loses its body."""

    category: str
    entry_id: str


@dataclass(slots=True)
class Link:
    """One version of an explicit link."""

    relationship_id: str
    definition_id: str
    category: str
    source: Subject
    target: Subject
    version: int
    linked: bool
    data: JsonObject | None
    valid_from: Instant


@dataclass(slots=True)
class Rediscovered:
    """A row that has not changed gets the edges that today's rules find in it."""

    content_type: ContentType
    address: Address
    edges: tuple[Found, ...]


class VectorSet(NamedTuple):
    """The vectors that can be compared: one content type's, under one model name."""

    object_type: str
    content_type: str
    model: str


@dataclass(slots=True)
class VectorHead:
    vector_set: VectorSet
    dimensions: int = 0
    """0 until the set has had a vector."""
    sequence: int = 0
    """Counts the set's writes."""
    held: dict[Address, tuple[str, Instant]] = field(default_factory=dict)
    """For the rows that a round addresses: the vector's digest, and when the row first had one."""


class Passages(NamedTuple):
    """A row's vectors in one set. A caller's own is one vector, with no span."""

    vectors: tuple[bytes, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()
    """Where each vector's passage starts and ends in the row's text."""


@dataclass(slots=True)
class VectorStored:
    content_type: ContentType
    address: Address
    head: VectorHead
    sequence: int
    passages: Passages
    digest: str
    revision: int
    created_at: Instant


Effect: TypeAlias = (
    Revised | Erased | Observed | Swept | Stamped | BodyDropped | Link | Rediscovered | VectorStored
)
