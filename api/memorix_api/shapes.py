"""The shapes of replies, for the OpenAPI document. The tests hold real replies against them."""

from typing import Any, Generic, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from memorix_data.format.envelope import Concept, Envelope

Item = TypeVar("Item")
Status = Literal["created", "updated", "unchanged", "deleted"]


class Issue(TypedDict):
    """One fault or warning. `path` is a JSON pointer."""

    path: str
    code: str
    message: str


class ItemError(TypedDict):
    code: str
    message: str
    issues: NotRequired[list[Issue]]
    next: NotRequired[str]
    currentRevision: NotRequired[int]


class Error(ItemError):
    request_id: str


class Ok(TypedDict):
    ok: bool


class Items(TypedDict, Generic[Item]):
    items: list[Item]


class Page(TypedDict, Generic[Item]):
    items: list[Item]
    nextCursor: str | None


class WriteRequest(TypedDict):
    """A record to write. It may hold any other root of an envelope too."""

    objectType: str
    contentType: str
    concept: Concept
    data: dict[str, Any]
    recordId: NotRequired[str]
    expectedRevision: NotRequired[int]
    reason: NotRequired[str]
    stepId: NotRequired[str]
    takeOver: NotRequired[bool]


class Written(TypedDict):
    status: Status
    record: Envelope
    warnings: list[Issue]


class Deleted(TypedDict):
    status: Literal["deleted"]
    mode: Literal["logical", "tracked", "untracked"]
    revision: int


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
    index: NotRequired[int]
    error: NotRequired[ItemError]


class Results(TypedDict):
    results: list[ItemResult]
    counts: Counts
    truncated: NotRequired[bool]


class Landed(Results):
    """A dry run adds `records` and `coverage`."""

    records: NotRequired[list[Envelope]]
    coverage: NotRequired[dict[str, dict[str, int]]]


class Discovered(TypedDict):
    relationshipDefinitionId: str
    scanned: int
    edges: int
    failed: list[ItemResult]


class Revision(TypedDict):
    revision: int
    action: Literal["create", "update", "patch", "restore", "delete"]
    caller: str
    reason: str | None
    writtenAt: str
    validFrom: str
    record: Envelope


class SubjectView(TypedDict):
    objectType: str
    recordId: str
    title: str
    contents: dict[str, list[Envelope]]
    missingRequired: list[str]


class DirectoryEntry(TypedDict):
    objectType: str
    recordId: str
    dataCategory: str
    title: str
    contentTypes: list[str]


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
    purge: NotRequired[bool]
    body: NotRequired[Envelope]


class Change(_Addressed):
    action: Literal["write", "delete"]
    revision: NotRequired[int]


class PendingSubject(TypedDict):
    recordId: str
    sourceRevision: int
    reason: Literal["missing", "stale"]


class PackChange(TypedDict):
    kind: Literal["added", "removed", "changed"]
    path: str
    breaking: bool


class ImpactExample(TypedDict):
    recordId: str
    variant: str
    code: str
    path: NotRequired[str]


class Impact(TypedDict):
    objectType: str
    contentType: str
    scanned: int
    complete: bool
    failing: int
    examples: list[ImpactExample]


class Ensured(Ok):
    agentId: str
    noop: bool
    revision: int
    checksum: str
    changes: list[PackChange]
    warnings: list[Issue]
    impact: NotRequired[list[Impact]]


class EnsuredAll(Ok):
    results: list[Ensured]
    impact: NotRequired[list[Impact]]


class InstalledPack(TypedDict):
    agentId: str
    revision: int
    checksum: str | None
    installedAt: str
    caller: str
    action: NotRequired[Literal["ensure", "uninstall"]]


class Effective(TypedDict):
    agentIds: list[str]
    objectTypes: list[dict[str, Any]]
    abstractTypes: list[dict[str, Any]]
    relationshipDefinitions: list[dict[str, Any]]
    mappings: list[dict[str, Any]]
    views: list[dict[str, Any]]


class Topology(TypedDict):
    nodes: list[dict[str, Any]]
    edges: list[dict[str, Any]]


class Key(TypedDict):
    id: str
    orgId: str
    caller: str
    scopes: list[str]
    agentIds: list[str] | None
    createdAt: str


class NewKey(Key):
    key: str
