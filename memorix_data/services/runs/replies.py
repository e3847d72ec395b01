"""What the routes of runs answer."""

from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from memorix_data.errors import IssueJson
from memorix_data.format.values import JsonObject
from memorix_data.rules.runs import RunState
from memorix_data.services.replies import Counts, Record, shaped_as


class FailureIssue(TypedDict):
    path: str
    code: str


class FailureError(TypedDict):
    code: str
    issues: list[FailureIssue]


class Failure(TypedDict):
    """A record's has its address, and a link's its id. An item that addressed nothing has neither."""

    objectType: NotRequired[str]
    contentType: NotRequired[str]
    recordId: NotRequired[str]
    variant: NotRequired[str]
    relationshipId: NotRequired[str]
    error: FailureError


Failures = list[Annotated[JsonObject, shaped_as(Failure)]]


class Run(TypedDict):
    runId: str
    kind: str
    caller: str
    state: RunState
    startedAt: str
    updatedAt: str
    counts: Annotated[dict[str, int], shaped_as(Counts)]
    failures: Annotated[Failures, Field(description="The first 100.")]
    matched: NotRequired[Annotated[int, Field(description="The records that an update found at its start.")]]
    error: NotRequired[Annotated[Any, Field(description="Why the run as a whole failed.")]]
    pipelineId: NotRequired[str]
    tick: NotRequired[str | int]
    undoes: NotRequired[str]
    undoneBy: NotRequired[str]


class Pipeline(TypedDict):
    pipelineId: str
    marks: dict[str, Any]
    lastRun: Run | None


class Started(TypedDict):
    runId: str
    warnings: list[IssueJson]


class Example(TypedDict):
    objectType: str
    contentType: str
    recordId: str
    variant: str
    paths: Annotated[list[str], Field(description="Those that differ, if there is a record on both sides.")]
    before: Record | None
    after: Record | None


class Preview(TypedDict):
    dryRun: bool
    matched: int
    counts: Annotated[dict[str, int], shaped_as(Counts)]
    irreversible: Annotated[int, Field(description="The deletes that could not be undone.")]
    failures: Failures
    examples: list[Annotated[JsonObject, shaped_as(Example)]]
    warnings: list[IssueJson]
