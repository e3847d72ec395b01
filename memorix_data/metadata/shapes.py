"""The shape of a pack. It types the keys that the service knows; any others are kept as they are."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from memorix_data.format.address import LONGEST_TYPE_ID, is_type_id
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import Text
from memorix_data.metadata.platform import INTERFACES

LONGEST_ID = 200
MOST_FIELDS = 1000
_PRIVATE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def _refusal(code: str, message: str) -> PydanticCustomError:
    return PydanticCustomError(code, "{message}", {"message": message})


def _id(text: str) -> str:
    if _CONTROL.search(text) or len(text) > LONGEST_ID:
        raise _refusal("META-ID", f"an id has at most {LONGEST_ID} characters, and no control characters")
    return text


def _agent_id(text: str) -> str:
    if "," in text or text != text.strip():
        raise _refusal("META-ID", "an agent id goes in a comma list: use no comma, and no space at its ends")
    return text


def _not_platform(text: str) -> str:
    if text in INTERFACES:
        raise _refusal("META-PLATFORM-RESERVED", f"{text!r} is a platform interface; choose another id")
    return text


def _routable(text: str) -> str:
    if not is_type_id(text):
        raise _refusal("META-ID", f"use 1 to {LONGEST_TYPE_ID} of a-z, 0-9 and '-', starting with a letter")
    return text


def _not_relationships(text: str) -> str:
    if text == "relationships":
        raise _refusal("META-ID", "'relationships' is reserved for edges; choose another id")
    return text


def _variant(text: str) -> str:
    if not text or "\0" in text or len(text.encode()) > Limit.VARIANT.most:
        raise ValueError(f"expected a variant: 1 to {Limit.VARIANT.most} bytes of text with no NUL")
    return text


def _private_key(text: str) -> str:
    if text == "private" or not _PRIVATE_KEY.fullmatch(text):
        raise ValueError("expected one key name of letters, digits, '_' and '-', other than 'private'")
    return text


Id = Annotated[Text, AfterValidator(_id)]
Category = Literal["entity", "event", "knowledge"]
ValueType = Literal[
    "string", "number", "boolean", "date", "datetime", "enum", "object", "array", "content",
    "recordId", "unknown",
]  # fmt: skip


class Declaration(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow", alias_generator=to_camel, defer_build=True)


class Described(Declaration):
    name: str | None = None
    description: str | None = None
    notes: Any = None


class StoredDefinition(Declaration):
    """A declaration that is kept whole and served, and that the service does not run."""

    id: Id


class DeletionDeclaration(Declaration):
    model_config = ConfigDict(extra="forbid")
    mode: Literal["logical", "tracked", "untracked"]
    keep_body: bool = Field(False, description="Only with `tracked`: keep the body on the ledger entry.")


class Descriptor(Declaration):
    model_config = ConfigDict(extra="forbid")
    allow_snapshot_buckets: bool = Field(description="Whether records may carry the three buckets.")
    deletion: DeletionDeclaration = DeletionDeclaration.model_construct(mode="tracked")


class DiscriminatorDeclaration(Declaration):
    path: Text
    required: bool | None = None
    default_value: Annotated[str, AfterValidator(_variant)] | None = None


class Origin(Declaration):
    producer: Literal["model", "code", "mixed"] | None = None
    use: Literal["always", "conditional"] | None = None
    record: Any = None


class PresentedValue(Declaration):
    value: Text
    label: str | None = None
    order: float | None = None
    origin: Origin | None = None


class Presentation(Declaration):
    label: str | None = None
    order: float | None = None
    tab: Literal["always", "whenPresent", "hidden"] | None = None
    values: list[PresentedValue] | None = None


class FieldMappingProfile(Declaration):
    id: Id
    format: Literal["memorix-field-map/1"]
    namespace: Text
    field_map: dict[str, Any]
    discriminator_value: str | None = None
    standing_rules: Any = None
    requires_capabilities: Any = None
    provenance: Any = None


class ContentTypeSpec(Described):
    id: Annotated[Text, AfterValidator(_routable), AfterValidator(_not_relationships)]
    profile: Descriptor
    required: bool | None = None
    required_reason: str | None = None
    retention: Any = None
    leading: bool | None = None
    discriminator: DiscriminatorDeclaration | None = None
    schemas: dict[str, Any] | None = Field(
        None, alias="schema", description='A JSON Schema for `data` per variant; `""` with no discriminator.'
    )
    owner: str | None = None
    expires: Any = Field(None, description='`{"after": "30d", "path": "data.expiresAt"}`, or either key.')
    writer: Any = Field(None, description="The one caller that may write, or a map from variant to caller.")
    private_metadata: (
        Annotated[list[Annotated[str, AfterValidator(_private_key)]], Field(min_length=1)] | None
    ) = None
    field_mappings: list[FieldMappingProfile] | None = None
    presentation: Presentation | None = None
    origin: Origin | None = None


class FieldTarget(Declaration):
    object_type: Text


class FieldSpec(Described):
    path: Text
    value_type: Text
    content_type: Text | None = None
    enum: Annotated[list[Any], Field(min_length=1)] | None = None
    refers_to: FieldTarget | None = None
    unique: Any = Field(None, description="`true` refuses a second live record with the same value.")
    strict: Any = Field(None, description="`true` refuses a value that is not of the `valueType`.")


class FunctionRead(Declaration):
    object_type: str | None = None
    content_type: str | None = None
    record_id: str | None = None
    template: str | None = None
    same_subject: bool | None = None


class FunctionSpec(Described):
    id: Id
    question: Text
    page: Text
    composes: bool
    page_story: bool
    reads: list[FunctionRead]
    template: str | None = None
    kind: Literal["spine", "threads"] | None = None


class InterfaceBinding(Declaration):
    interface_id: Text
    property: Text
    property_path: Text
    content_type: Text | None = None


class ObjectTypeDefinition(Described):
    id: Annotated[Text, AfterValidator(_not_platform), AfterValidator(_routable)]
    name: Text
    data_category: Category
    implements: list[Text] | None = None
    interface_bindings: list[InterfaceBinding] | None = None
    abstract_types: list[Text] | None = None
    content_types: list[ContentTypeSpec] = Field(min_length=1)
    fields: Annotated[list[FieldSpec], Field(max_length=MOST_FIELDS)] | None = None
    functions: list[FunctionSpec] | None = None


class AbstractProperty(Described):
    id: Id
    value_type: ValueType
    required: bool | None = None
    enum: Annotated[list[Any], Field(min_length=1)] | None = None


class ReverseBinding(Declaration):
    property_path: Text | None = None
    mapping_id: Text | None = None


class PropertyBinding(Described):
    abstract_property: Text
    content_type: Text | None = None
    property_path: Text | None = None
    concrete_value_type: Text | None = None
    mapping_id: Text | None = None
    reverse: ReverseBinding | None = None


class MemberBinding(Described):
    object_type: Text
    content_type: Text | None = None
    properties: list[PropertyBinding] | None = None


class LegacyAbstractBinding(MemberBinding):
    id: Id | None = None
    abstract_type: Text


class AbstractTypeDefinition(Described):
    id: Annotated[Id, AfterValidator(_not_platform)]
    name: Text
    meaning: Text
    category: Text
    properties: list[AbstractProperty] | None = None
    members: list[MemberBinding] | None = None
    union: bool | None = None


class RelationshipEnd(Declaration):
    abstract_type: Text
    path: Text


class DiscoveryRuleSpec(Described):
    id: Id
    kind: Text
    source_path: Text | None = None
    content_type: Text | None = None
    source_endpoint: Literal["from", "to"] | None = None
    # Other tools' packs may use these keys in ways of their own, so a misfit is only a warning.
    object_type: Any = None
    from_path: Any = None
    to_path: Any = None
    where: Any = None


class RelationshipDefinition(Described):
    id: Id
    name: Text
    meaning: Text
    directionality: Literal["directed", "undirected"]
    from_end: RelationshipEnd = Field(alias="from")
    to: RelationshipEnd
    discovery_rules: list[DiscoveryRuleSpec] = Field(min_length=1)


class MappingDefinition(Described):
    id: Id
    purpose: Literal["source", "abstract", "completion"]
    object_type: Text
    content_type: Text
    source_id: Id | None = None
    endpoint: str | None = None
    abstract_type: Text | None = None
    mode: str | None = None
    trigger: str | None = None
    formerly: Any = Field(None, description="A source mapping's earlier ids, whose records it adopts.")
    map: dict[str, Any] = Field(description="Output path to expression.")
    reverse: dict[str, Any] | None = None


class ViewDefinition(StoredDefinition):
    abstract_type: str | None = None
    properties: list[Text] | None = None
    filter: Any = None
    sort: Any = None
    limit: Annotated[int, Field(ge=1)] | None = None


class EmbeddingDefinition(Described):
    id: Id
    object_type: Text
    content_type: Text
    model: Id
    paths: list[Text] = Field(min_length=1)


class Extensions(Declaration):
    """Custom kinds, each an array of declarations with ids."""

    embeddings: list[EmbeddingDefinition] | None = None


class Pack(Described):
    """An agent's whole catalog."""

    format: Literal["memorix-metadata/1"]
    agent_id: Annotated[Id, AfterValidator(_agent_id)]
    version: str | None = None
    agents: list[StoredDefinition] | None = None
    object_types: list[ObjectTypeDefinition] | None = None
    abstract_types: list[AbstractTypeDefinition] | None = None
    abstract_bindings: list[LegacyAbstractBinding] | None = None
    relationship_definitions: list[RelationshipDefinition] | None = None
    mappings: list[MappingDefinition] | None = None
    views: list[ViewDefinition] | None = None
    writes: list[StoredDefinition] | None = None
    sources: list[StoredDefinition] | None = None
    services: list[StoredDefinition] | None = None
    pipelines: list[StoredDefinition] | None = None
    schedules: list[StoredDefinition] | None = None
    analytics: list[StoredDefinition] | None = None
    kind_declarations: list[StoredDefinition] | None = None
    extensions: Extensions | None = None


WHOLE_KINDS = (
    "mappings", "views", "writes", "sources", "services", "pipelines", "schedules", "analytics",
    "kindDeclarations",
)  # fmt: skip
"""The kinds whose declarations do not add up: two packs that give one id must give the same thing."""
KINDS = ("agents", "objectTypes", "abstractTypes", "relationshipDefinitions", *WHOLE_KINDS)
