"""The shapes of the requests that change records."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from memorix_data.format.envelope import Concept
from memorix_data.format.shapes import SentTime, Shape, Text

Revision = Annotated[int, Field(ge=1, lt=10**12)]
Note = Annotated[str, Field(max_length=4096)]
RunId = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,64}$")]


class InRun(Shape):
    run_id: RunId | None = Field(None, description="The run that this belongs to. History shows it.")


class Attributed(InRun):
    """Why a change is made, and by which step."""

    reason: Note | None = Field(None, description="Kept in the history or the ledger.")
    step_id: Annotated[Text, Field(max_length=1024)] | None = Field(
        None, description="Stands for `_metadata.stepId`, which names the owner."
    )


class Options(Attributed):
    """What every mutation of one record takes."""

    expected_revision: Annotated[int, Field(ge=0, lt=2**63)] | None = Field(
        None, description="Refuse unless the record is at this revision; 0 means that it must not exist."
    )
    take_over: bool = Field(False, description="With `expectedRevision`, passes the owner check.")
    lease: Text | None = Field(None, description="Refuse unless this lease still holds the record's task.")


class Addressed(Shape):
    object_type: str
    content_type: str
    record_id: Text
    variant: str | None = Field(
        None, description="The discriminator's value; by default its default, else ''."
    )


@with_config(ConfigDict(extra="allow"))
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
    runId: NotRequired[str]
    lease: NotRequired[str]


class PatchRequest(Options, Addressed):
    set: dict[str, Any] = Field({}, description=r"Values by dotted path; `\.` is a literal dot.")
    remove: list[str] = Field([])
    patch_id: Note | None = None


class DeleteRequest(Options, Addressed):
    purge: bool = Field(False, description="Erase the record and every kept body, whatever the policy.")
    observed_at: SentTime | None = Field(None, description="When the deletion became true.")


class RestoreRequest(Options, Addressed):
    revision: Revision | None = Field(
        None, description="An old revision to write again; by default, undelete."
    )


class BatchRequest(InRun):
    items: list[Any] = Field(
        description="Envelopes, or patch, delete and restore requests that say so in `op`."
    )
    atomic: bool = False


class MappingRequest(Attributed):
    mapping_id: str

    @property
    def options(self) -> Options:
        """Those of each record that the mapping changes."""
        return Options.model_validate({"reason": self.reason, "stepId": self.step_id})


class LandRequest(MappingRequest):
    payloads: list[Any]
    identity_path: Text | Annotated[list[Text], Field(min_length=1, max_length=32)] | None = Field(
        None, description="Where a payload holds its id, or the parts of it, if the mapping gives none."
    )
    identity_hash: bool = Field(False, description="In its place, a hash of the payload's content.")
    rows: bool = Field(False, description="Each payload is `{recordId, data}`: a row of an exported table.")
    title_path: Text | None = None
    observed_at: SentTime | None = Field(None, description="When the provider published these payloads.")
    dry_run: bool = False


class SweepRequest(MappingRequest):
    keep: list[str] = Field(description="The record ids that the source still has.")
    max_deletes: Annotated[int, Field(ge=0)]
    observed_at: SentTime | None = None
    dry_run: bool = False


class CompleteRequest(MappingRequest):
    record_ids: list[Text] | None = Field(None, description="By default, every record of the mapping's type.")


class AbstractPatchRequest(Options):
    object_type: str
    record_id: Text
    set: dict[str, Any] = Field(min_length=1, description="Values by abstract property.")


class End(Shape):
    record_id: Text
    object_type: str | None = Field(
        None, description="Needed only where two member types hold this record id."
    )


class LinkItem(Shape):
    op: Literal["link", "unlink"] = "link"
    relationship_definition_id: str
    source: End = Field(alias="from")
    to: End
    data: dict[str, Any] | None = None


class LinksRequest(InRun):
    items: list[Any]
    observed_at: SentTime | None = None


class DiscoverRequest(InRun):
    relationship_definition_id: str


class RunRequest(Attributed):
    """What starts a run that the service carries on. Its `runId` names the new run."""

    take_over: bool = Field(False, description="Passes the owner check.")
    allow_erase: bool = Field(False, description="Allows deletes that cannot be undone.")
    dry_run: bool = False


class UpdateRequest(RunRequest):
    find: Text = Field(description="An object type, or `objectType/contentType`.")
    where: dict[str, Any] | None = Field(None, description="As in a query.")
    max_records: Annotated[int, Field(ge=0, lt=2**63)]
    set: dict[str, Any] = Field({}, description="Values by dotted path, as in a patch.")
    remove: list[str] = Field([])
    map: dict[str, Any] = Field({}, description="A mapping's `map`, which reads the record.")
    delete: bool = False
