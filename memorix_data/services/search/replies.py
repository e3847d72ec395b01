"""What queries and listings return."""

from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from memorix_data.errors import IssueJson
from memorix_data.format.envelope import SubjectReference
from memorix_data.format.values import JsonObject
from memorix_data.services.replies import shaped_as


class Passage(TypedDict):
    path: str
    text: str


class FoundRecord(TypedDict("_With", {"with": NotRequired[dict[str, list[dict[str, Any]]]]})):
    """A record's envelope, or the paths of it that `select` names."""

    objectType: str
    contentType: str
    recordId: str
    revision: int
    data: dict[str, Any]
    properties: NotRequired[dict[str, Any]]
    score: NotRequired[float]
    passages: NotRequired[list[Passage]]


Found = Annotated[JsonObject, shaped_as(FoundRecord)]


class Edge(TypedDict("_From", {"from": SubjectReference})):
    to: SubjectReference
    relationshipId: str
    relationshipDefinitionId: str
    data: NotRequired[dict[str, Any]]
    ruleId: NotRequired[str]
    via: NotRequired[SubjectReference]


class Related(TypedDict):
    type: str
    direction: Literal["out", "in", "both"]
    records: list[Found]
    edges: list[Annotated[JsonObject, shaped_as(Edge)]]
    truncated: bool
    related: NotRequired[list["Related"]]


class Group(TypedDict):
    key: list[Any]
    count: int
    measures: NotRequired[dict[str, Any]]


class Stats(TypedDict):
    path: Literal["IndexScan", "Scan"]
    indexes: list[str]
    rowsScanned: int
    rowsFilteredOut: int
    typeMismatches: int
    rowsReturned: int
    durationUs: int


class Indexing(TypedDict):
    """`pending` counts the records whose vectors lag behind their text."""

    pending: int


class Answer(TypedDict):
    records: list[Found]
    related: list[Annotated[JsonObject, shaped_as(Related)]]
    nextCursor: str | None
    warnings: list[IssueJson]
    total: NotRequired[int]
    indexing: NotRequired[Indexing]
    approximate: NotRequired[bool]
    groups: NotRequired[list[Annotated[JsonObject, shaped_as(Group)]]]
    stats: NotRequired[Annotated[JsonObject, shaped_as(Stats)]]


class Snapshot(Answer):
    atTxTime: str


class ChangedRecord(TypedDict):
    objectType: str
    contentType: str
    recordId: str
    variant: str
    paths: list[str]
    before: Found
    after: Found


class Comparison(TypedDict):
    added: list[Found]
    removed: list[Found]
    changed: list[Annotated[JsonObject, shaped_as(ChangedRecord)]]
    nextCursor: str | None
    warnings: list[IssueJson]


class Member(TypedDict):
    objectType: str
    recordId: str
    properties: dict[str, Any]


class ViewPage(TypedDict):
    items: list[Member]
    nextCursor: str | None
    warnings: list[IssueJson]


class HeldPath(TypedDict):
    """`[]` in `path` stands for an array's elements. `share` is of the sampled records, from 0 to 1."""

    path: str
    types: list[str]
    share: float
    declared: bool
    examples: list[Any]


class HeldPaths(TypedDict):
    sampled: int
    items: list[HeldPath]
    truncated: bool
