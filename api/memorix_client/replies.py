"""The shapes of replies. They are plain dicts with the service's own keys, and may hold more."""

from typing import Any, Literal, NamedTuple, NotRequired, TypeAlias, TypedDict

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]


class Record(TypedDict("_With", {"with": NotRequired[dict[str, list[JsonObject]]]})):
    format: str
    recordId: str
    revision: int
    objectType: str
    contentType: str
    dataCategory: Literal["entity", "event", "knowledge"]
    concept: JsonObject
    data: JsonObject
    _system: JsonObject
    subject: NotRequired[JsonObject]
    context: NotRequired[JsonObject]
    analytics: NotRequired[JsonObject]
    enrichment: NotRequired[JsonObject]
    insights: NotRequired[JsonObject]
    _metadata: NotRequired[JsonObject]
    _markdown: NotRequired[JsonObject]
    _audit: NotRequired[JsonObject]
    _history: NotRequired[list[JsonObject]]
    properties: NotRequired[JsonObject]
    score: NotRequired[float]
    passages: NotRequired[list[JsonObject]]


class WriteReply(TypedDict):
    """A write has `record` and `warnings`; a delete has `mode` and `revision`."""

    status: Literal["created", "updated", "unchanged", "deleted"]
    record: NotRequired[Record]
    warnings: NotRequired[list[JsonObject]]
    mode: NotRequired[str]
    revision: NotRequired[int]


class ItemResult(TypedDict):
    status: Literal["created", "updated", "unchanged", "deleted", "failed"]
    recordId: NotRequired[str]
    variant: NotRequired[str]
    revision: NotRequired[int]
    stale: NotRequired[bool]
    warnings: NotRequired[list[JsonObject]]
    error: NotRequired[JsonObject]


class BatchReply(TypedDict):
    results: list[ItemResult]
    counts: dict[str, int]
    warnings: NotRequired[list[JsonObject]]
    """The request's own, and one for each kind in the results. Only an older service leaves it out."""
    records: NotRequired[list[Record]]
    """With `coverage`, only on a dry run of a landing."""
    coverage: NotRequired[dict[str, dict[str, int]]]
    irreversible: NotRequired[int]
    """On a dry run of a sweep: the deletes that could not be undone."""


class EnsureReply(TypedDict):
    ok: bool
    agentId: str
    noop: bool
    revision: int
    checksum: str
    changes: list[JsonObject]
    warnings: list[JsonObject]
    impact: NotRequired[list[JsonObject]]
    runId: NotRequired[str]


class RawPack(NamedTuple):
    pack: JsonObject
    etag: str


class Page(TypedDict):
    items: list[JsonObject]
    nextCursor: str


class Group(TypedDict):
    key: list[Json]
    count: int
    measures: NotRequired[JsonObject]


class QueryPage(TypedDict):
    records: NotRequired[list[Record]]
    related: NotRequired[list[JsonObject]]
    groups: NotRequired[list[Group]]
    total: NotRequired[int]
    stats: NotRequired[JsonObject]
    indexing: NotRequired[JsonObject]
    approximate: NotRequired[bool]
    atTxTime: NotRequired[str]
    warnings: NotRequired[list[JsonObject]]
    nextCursor: str | None


class HeldPath(TypedDict):
    """`[]` in `path` stands for an array's elements. `share` is of the sampled records, from 0 to 1."""

    path: str
    types: list[str]
    share: float
    declared: bool
    examples: list[Json]


class HeldPaths(TypedDict):
    sampled: int
    items: list[HeldPath]
    truncated: bool
