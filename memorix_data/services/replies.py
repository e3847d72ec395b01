"""What the service methods return. OpenAPI is made from these, and the tests hold real replies to them."""

from typing import Annotated, Any, Generic, Literal, NotRequired, TypeVar

from pydantic import Field, GetPydanticSchema
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from memorix_data.errors import IssueJson
from memorix_data.format.envelope import Envelope
from memorix_data.format.values import JsonObject
from memorix_data.rules.commands import Status

Item = TypeVar("Item")


def shaped_as(shape: Any) -> GetPydanticSchema:
    """Describes a value that is passed on as it is stored, and so is not built key by key."""
    return GetPydanticSchema(lambda _, schema_of: schema_of(shape))


Record = Annotated[JsonObject, shaped_as(Envelope)]


class ItemError(TypedDict):
    code: str
    message: str
    issues: NotRequired[list[IssueJson]]
    next: NotRequired[str]
    currentRevision: NotRequired[int]


class Ok(TypedDict):
    ok: bool


class Items(TypedDict, Generic[Item]):
    items: list[Item]


class Page(TypedDict, Generic[Item]):
    items: list[Item]
    nextCursor: str | None


class Written(TypedDict):
    status: Status
    record: Record
    warnings: list[IssueJson]


class Deleted(TypedDict):
    status: Literal["deleted"]
    mode: Literal["logical", "tracked", "untracked"]
    revision: int
    recordId: str
    variant: str
    purge: NotRequired[bool]
    warnings: list[IssueJson]


class Counts(TypedDict):
    created: int
    updated: int
    unchanged: int
    deleted: int
    failed: int


class ItemResult(TypedDict):
    status: Status | Literal["failed"]
    recordId: NotRequired[str]
    variant: NotRequired[str]
    revision: NotRequired[int]
    relationshipId: NotRequired[str]
    stale: NotRequired[bool]
    warnings: NotRequired[list[IssueJson]]
    index: NotRequired[int]
    error: NotRequired[ItemError]


class Results(TypedDict):
    results: list[Annotated[JsonObject, shaped_as(ItemResult)]]
    counts: Annotated[dict[str, int], shaped_as(Counts)]
    warnings: Annotated[
        list[IssueJson], Field(description="The request's own, and one for each kind in results.")
    ]
    truncated: NotRequired[bool]
    dryRun: NotRequired[bool]
    irreversible: NotRequired[Annotated[int, Field(description="In a sweep's dry run: deletes for good.")]]


class WrittenThrough(Results):
    status: Status
    objectType: str
    recordId: str


class Previewed(Results):
    """A landing's dry run."""

    records: list[Record]
    coverage: dict[str, dict[str, int]]


class Discovered(TypedDict):
    relationshipDefinitionId: str
    scanned: int
    edges: int
    failed: list[Annotated[JsonObject, shaped_as(ItemResult)]]


class Revision(TypedDict):
    revision: int
    action: Literal["create", "update", "patch", "restore", "delete"]
    caller: str
    reason: str | None
    runId: str | None
    writtenAt: str
    validFrom: str
    paths: Annotated[list[str] | None, Field(description="What it changed; null if none before it is kept.")]
    record: Record


class SubjectView(TypedDict):
    objectType: str
    recordId: str
    title: str
    contents: dict[str, list[Record]]
    missingRequired: list[str]


class DirectoryEntry(TypedDict):
    objectType: str
    recordId: str
    dataCategory: str
    title: str
    contentTypes: list[str]
    deleted: NotRequired[Annotated[bool, Field(description="Present if it has no live record.")]]


class _Addressed(TypedDict):
    objectType: str
    contentType: str
    recordId: str
    variant: str


class LedgerEntry(_Addressed):
    format: Literal["memorix-deletion/1"]
    id: str
    revision: int
    deletedAt: str
    by: str
    via: Literal["content", "patch"]
    patchId: NotRequired[str]
    reason: NotRequired[str]
    runId: NotRequired[str]
    purge: NotRequired[bool]
    body: NotRequired[Record]


StoredLedgerEntry = Annotated[JsonObject, shaped_as(LedgerEntry)]


class Change(_Addressed):
    action: Literal["write", "delete"]
    revision: NotRequired[int]


class PendingSubject(TypedDict):
    recordId: str
    sourceRevision: int
    reason: Literal["missing", "stale", "orphaned"]


class PackChange(TypedDict):
    kind: Literal["added", "removed", "changed"]
    path: str
    breaking: bool


class ImpactExample(TypedDict):
    recordId: str
    variant: str
    code: str
    path: NotRequired[str]
    holder: NotRequired[str]


class MigratedExample(TypedDict):
    recordId: str
    variant: str
    paths: list[str]
    before: JsonObject
    after: JsonObject


class Impact(TypedDict):
    objectType: str
    contentType: str
    scanned: int
    complete: bool
    failing: int
    expiring: int
    examples: list[ImpactExample]
    migrating: NotRequired[int]
    migrated: NotRequired[list[MigratedExample]]


class Ensured(Ok):
    agentId: str
    noop: bool
    revision: int
    checksum: str
    changes: list[Annotated[JsonObject, shaped_as(PackChange)]]
    warnings: list[IssueJson]
    dryRun: NotRequired[bool]
    impact: NotRequired[list[Annotated[JsonObject, shaped_as(Impact)]]]
    runId: NotRequired[str]


class EnsuredAll(Ok):
    results: list[Ensured]
    warnings: list[IssueJson]
    dryRun: NotRequired[bool]
    impact: NotRequired[list[Annotated[JsonObject, shaped_as(Impact)]]]
    runId: NotRequired[str]


class Uninstalled(Ok):
    agentId: str
    revision: int


class InstalledPack(TypedDict):
    agentId: str
    revision: int
    checksum: str | None
    installedAt: str
    caller: str
    version: NotRequired[Any]
    action: NotRequired[Literal["ensure", "uninstall"]]


class Effective(TypedDict):
    agentIds: list[str]
    objectTypes: list[dict[str, Any]]
    abstractTypes: list[dict[str, Any]]
    relationshipDefinitions: list[dict[str, Any]]
    mappings: list[dict[str, Any]]
    views: list[dict[str, Any]]


class Key(TypedDict):
    id: str
    orgId: str
    caller: str
    scopes: list[str]
    agentIds: list[str] | None
    createdAt: str


StoredKey = Annotated[JsonObject, shaped_as(Key)]


class NewKey(Key):
    key: str


class Revoked(Ok):
    id: str


class ErasedCounts(TypedDict):
    rows: int
    rowsAbout: int
    keptBodies: int


class Erased(TypedDict):
    objectType: str
    recordId: str
    dryRun: bool
    counts: Annotated[dict[str, int], shaped_as(ErasedCounts)]


class PrunedCounts(TypedDict):
    revisions: int
    edges: int


class Pruned(TypedDict):
    objectType: str
    contentTypes: list[str]
    before: str
    dryRun: bool
    counts: PrunedCounts


class Org(TypedDict):
    id: str
    state: Literal["ready", "empty", "importing", "removing"]
    records: int
    bytes: int


class Removed(Ok):
    id: str
    revokedKeys: int


class Imported(Ok):
    id: str
    counts: dict[str, int]
