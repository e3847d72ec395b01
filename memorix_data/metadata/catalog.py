"""The catalog: an org's packs, merged and compiled once into immutable values."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from memorix_data.errors import Issue
from memorix_data.format.paths import Path
from memorix_data.format.profiles import Discriminator, Profile
from memorix_data.format.times import Instant
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.expiry import Expiry
from memorix_data.grammar.predicates import Term
from memorix_data.mapping import CompiledMapping

Side = Literal["from", "to"]
SchemaCheck = Callable[[Json], list[Issue]]
"""Takes a record's `data`; gives its faults, with pointers from the record's root."""


@dataclass(frozen=True, slots=True)
class Field:
    path: Path
    """From the record's root."""
    value_type: str
    enum: tuple[Json, ...] | None = None
    refers_to: str | None = None
    strict: bool = False
    """Whether a value of another type is refused, and not only warned of."""


@dataclass(frozen=True, slots=True, eq=False)
class Migration:
    id: str
    since: Instant
    """Content written before this lacks it."""
    passes: Callable[[Json], bool]
    mapping: CompiledMapping
    outputs: tuple[tuple[Path, str], ...]
    """The mapping's, in the order in which they are set."""
    removals: tuple[Path, ...]


@dataclass(frozen=True, slots=True)
class DiscoveryRule:
    """Keeps edges in step with the values at `path` in one content type's rows."""

    definition_id: str
    id: str
    path: Path
    side: Side
    """The end of the edge that the row's subject takes."""


@dataclass(frozen=True, slots=True)
class RecordRule:
    """Makes an edge of each row that passes, between the subjects that its values at `paths` name."""

    definition_id: str
    id: str
    paths: tuple[Path, Path]
    """Of the `from` end, and of the `to` end."""
    digest: str
    """Changes with the paths and the filter."""
    passes: Callable[[Json], bool] = field(compare=False)


Rule: TypeAlias = DiscoveryRule | RecordRule


@dataclass(frozen=True, slots=True)
class Embedding:
    id: str
    object_type: str
    content_type: str
    model: str
    paths: tuple[Path, ...]


@dataclass(frozen=True, slots=True)
class Searched:
    """The text that a search by keywords reads."""

    paths: tuple[Path, ...] = (("concept", "title"), ("concept", "identifiers"), ("data",))
    language: str = "english"


@dataclass(frozen=True, slots=True, eq=False)
class ContentType:
    """One route, with every rule that a write to it must pass."""

    object_type: str
    id: str
    category: str
    profile: Profile | None
    """None only in a stored pack that lacks the descriptor."""
    agents: frozenset[str] = frozenset()
    """The agents whose packs declare it."""
    required: bool = False
    schemas: Mapping[str, SchemaCheck] = field(default_factory=dict)
    """By variant; `""` where there is no discriminator."""
    writer: str | Mapping[str, str] | None = None
    owned: bool = False
    private_keys: frozenset[str] = frozenset()
    fields: tuple[Field, ...] = ()
    indexed: tuple[Path, ...] = ()
    """The declared fields that have an index."""
    discovery: tuple[Rule, ...] = ()
    expiry: Expiry | None = None
    searched: Searched = field(default_factory=Searched)
    unique: tuple[Term, ...] = ()
    """The unique fields, as `$eq` reads them."""
    migrations: tuple[Migration, ...] = ()
    """Those that the org has applied, in order."""

    @property
    def discriminator(self) -> Discriminator | None:
        return self.profile.discriminator if self.profile else None

    @property
    def default_variant(self) -> str:
        return (self.discriminator and self.discriminator.default) or ""


@dataclass(frozen=True, slots=True, eq=False)
class ObjectType:
    id: str
    name: str
    category: str
    content_types: Mapping[str, ContentType]
    leading: str
    agents: frozenset[str]


@dataclass(frozen=True, slots=True)
class Binding:
    """How one member fills one abstract property. With both `mapping` and `path`, the mapping reads."""

    content_type: str
    path: Path | None = None
    mapping: CompiledMapping | None = None
    """Its output named like the property gives the value."""
    reverse_path: Path | None = None
    reverse_mapping: CompiledMapping | None = None
    mapping_id: str | None = None


@dataclass(frozen=True, slots=True)
class Member:
    object_type: str
    content_type: str
    """A subject belongs to the abstract while it has this row, in the default variant."""
    bindings: Mapping[str, Binding]


@dataclass(frozen=True, slots=True)
class Property:
    id: str
    value_type: str
    required: bool = False
    enum: tuple[Json, ...] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Abstract:
    """An abstract type or a platform interface. Members whose types are undeclared are left out."""

    id: str
    properties: Mapping[str, Property]
    members: Mapping[str, Member]
    """By object type."""
    agents: frozenset[str] | None
    """None for a platform interface, which everyone sees."""


@dataclass(frozen=True, slots=True, eq=False)
class Relationship:
    id: str
    directed: bool
    ends: Mapping[Side, frozenset[str]]
    """The object types that each end's abstract admits."""
    agents: frozenset[str]
    abstracts: Mapping[Side, str] = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    """Why some of its rules do not run."""


@dataclass(frozen=True, slots=True, eq=False)
class DeclaredMapping:
    id: str
    purpose: str
    object_type: str
    content_type: str
    source_id: str | None
    compiled: CompiledMapping
    agents: frozenset[str]
    formerly: tuple[str, ...] = ()

    @property
    def ids(self) -> tuple[str, ...]:
        """Its id, and the earlier ones whose records and sweeps it has adopted."""
        return (self.id, *self.formerly)

    @property
    def route(self) -> tuple[str, str]:
        return self.object_type, self.content_type


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """A remembered fetch."""

    id: str
    declaration: JsonObject
    agents: frozenset[str]


@dataclass(frozen=True, slots=True, eq=False)
class DeclaredRollup:
    """An entry of `analytics`. It is parsed when it is asked for, as it may have another tool's shape."""

    declaration: JsonObject
    agents: frozenset[str]
    dormant: bool


@dataclass(frozen=True, slots=True, eq=False)
class Catalog:
    token: str = ""
    """Names this state of the org's packs; every change gets a new one. Empty before the first."""
    packs: Mapping[str, JsonObject] = field(default_factory=dict)
    """As installed, by agent, in order of first install."""
    editions: Mapping[str, int] = field(default_factory=dict)
    """By agent: the edition with which its pack was ensured."""
    object_types: Mapping[str, ObjectType] = field(default_factory=dict)
    abstracts: Mapping[str, Abstract] = field(default_factory=dict)
    relationships: Mapping[str, Relationship] = field(default_factory=dict)
    mappings: Mapping[str, DeclaredMapping] = field(default_factory=dict)
    views: Mapping[str, View] = field(default_factory=dict)
    rollups: Mapping[str, DeclaredRollup] = field(default_factory=dict)
    embeddings: tuple[Embedding, ...] = ()
    dropped: Mapping[tuple[str, str], ContentType] = field(default_factory=dict)
    """Routes that no pack declares any more, by object type and content type. They can only be purged."""
    declarations: JsonObject = field(default_factory=dict)
    """The packs as one normalized document, by kind: what effective metadata is cut from."""

    @property
    def categories(self) -> set[str]:
        """Those whose databases may hold something."""
        return {each.category for each in self.object_types.values()} | {
            each.category for each in self.dropped.values()
        }

    def content_types(self) -> list[ContentType]:
        return [each for owner in self.object_types.values() for each in owner.content_types.values()]

    def declared(self, object_type: str, content_type: str) -> ContentType | None:
        owner = self.object_types.get(object_type)
        return owner.content_types.get(content_type) if owner else None

    def rules_of(self, definition_ids: Container[str]) -> list[tuple[ContentType, Rule]]:
        """These definitions' discovery rules, each with a content type that it reads."""
        placed = ((route, rule) for route in self.content_types() for rule in route.discovery)
        return [(route, rule) for route, rule in placed if rule.definition_id in definition_ids]
