"""The requests about work, and their replies."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from memorix_data.errors import IssueJson
from memorix_data.format.shapes import PageSize, Shape, Text
from memorix_data.services.replies import Record

LeaseSeconds = Annotated[float, Field(gt=0, le=86_400, description="How long the lease lasts from now.")]
Wait = Annotated[float, Field(ge=0, le=60)]
_MOST_SOURCES = 10


class QueueRequest(Shape):
    """A queue is named by what its skill writes, or by its function."""

    object_type: str | None = None
    content_type: str | None = Field(None, description="What the skill writes.")
    variant: str | None = Field(None, description="By default the discriminator's default, else ''.")
    agent_id: str | None = Field(None, description="With `functionId`, in place of `contentType`.")
    function_id: str | None = None


def _listed(source: Any) -> Any:
    return [source] if isinstance(source, str) else source


class ClaimRequest(QueueRequest):
    source: (
        Annotated[
            list[str],
            Field(min_length=1, max_length=_MOST_SOURCES),
            BeforeValidator(_listed, json_schema_input_type=str | list[str]),
        ]
        | None
    ) = Field(None, description="The content type that the skill reads, or several.")
    where: dict[str, Any] | None = Field(None, description="A query's `where`, on the first source.")
    limit: PageSize = 10
    lease_seconds: LeaseSeconds = 60
    wait: Wait = Field(0, description="Seconds to wait for a first task.")


class ExtendRequest(Shape):
    lease: Text
    lease_seconds: LeaseSeconds = 60


class FailRequest(Shape):
    lease: Text
    error: Text = Field(description="Its first 2,000 characters are kept.")


class RetryRequest(QueueRequest):
    record_ids: Annotated[list[Text], Field(max_length=1000)] | None = Field(
        None, description="By default, every parked subject."
    )


class RunRequest(Shape):
    record_id: Text
    object_type: str | None = Field(None, description="Needed only if several types have this function.")
    wait: Wait = Field(0, description="Seconds to wait for a skill to answer.")


class LeasedTask(TypedDict):
    """`draft` is the write that finishes it, once `data` is filled in."""

    lease: str
    recordId: str
    reason: Literal["missing", "stale"]
    attempt: int
    inputs: list[Record]
    basedOn: dict[str, Any]
    draft: dict[str, Any]


class Claimed(TypedDict):
    """`nextIn` is the seconds until another claim may find more, or null if only a change can make work."""

    items: list[LeasedTask]
    nextIn: float | None
    warnings: list[IssueJson]


class Extended(TypedDict):
    lease: str
    until: str


class GivenBack(TypedDict):
    """`retryIn` is the pause in seconds, or null if the subject is now parked."""

    attempt: int
    parked: bool
    retryIn: float | None


class Retried(TypedDict):
    retried: int


class TaskError(TypedDict):
    recordId: str
    attempts: int
    parked: bool
    error: str


class QueueStatus(TypedDict):
    """A subject is in one of the three counts. While `counting`, `pending` is not exact: ask again."""

    objectType: str
    contentType: str
    variant: str
    source: list[str]
    functionId: str | None
    pending: int
    leased: int
    parked: int
    counting: bool
    errors: list[TaskError]


class FunctionRun(TypedDict):
    """`answer` is a story record. Unless the status is `answered`, it was made from other revisions."""

    status: Literal["answered", "queued", "failed"]
    question: str
    answer: NotRequired[Record]
    reads: NotRequired[list[Record]]
    error: NotRequired[str]
