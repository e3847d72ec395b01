"""Every error code, with its HTTP status and a hint at what to do next."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, unique
from typing import Any

from typing_extensions import TypedDict


@unique
class Code(Enum):
    """The one list of error codes. A member's name is the code that callers see."""

    BAD_JSON = 400, "Send the body as one JSON value."
    BAD_ENCODING = 400, "Send a whole gzip stream, or the plain body with no Content-Encoding."
    BAD_REQUEST = 400, "Correct the parameters named; /docs lists what each route takes."
    BAD_CURSOR = 400, "Send the cursor unchanged with the same query, or start again without one."
    QUERY_INVALID = 400, "Correct the query at the pointer given."
    ROUTE_UNSAFE_ORG = 400, "Use 1 to 43 of a-z, 0-9, '.', '_' and '-', starting with a letter or digit."
    ROUTE_UNSAFE_OBJECT_TYPE = 400, "Name an object type with a-z, 0-9 and '-', starting with a letter."
    ROUTE_UNSAFE_CONTENT_TYPE = 400, "Name a content type with a-z, 0-9 and '-', starting with a letter."
    ROUTE_RESERVED_RELATIONSHIPS = 400, "Link records with POST /api/data/relationships."
    ROUTE_UNKNOWN_OBJECT_TYPE = 400, "Declare the object type with POST /api/metadata/ensure."
    ROUTE_UNKNOWN_CONTENT_TYPE = 400, "Declare the content type with POST /api/metadata/ensure."
    ROUTE_CATEGORY_MISMATCH = 400, "Leave dataCategory out, or send the object type's own."
    METADATA_DESCRIPTOR_MISSING = 400, "Give the content type a profile and POST /api/metadata/ensure."
    UNAUTHENTICATED = 401, "Send a valid key as 'Authorization: Bearer <key>'."
    FORBIDDEN = 403, "Use a key for this org and caller that has the scope needed."
    NOT_FOUND = 404, "Check the path and the id; /docs lists the routes."
    AGENT_NOT_FOUND = 404, "GET /api/metadata/agents lists the installed agents."
    RECORD_NOT_FOUND = 404, "Check the address, the variant included."
    METHOD_NOT_ALLOWED = 405, "Use a method from the Allow header."
    REQUEST_TIMEOUT = 408, "Nothing was written. Send the request again, without pauses."
    CATALOG_CONFLICT = 409, "Change the pack so that it agrees with the other packs and the stored records."
    WRITER_NOT_OWNER = 409, "Write as the caller that the content type names, or use your own content type."
    ADDRESS_OWNED = 409, "Write as the row's owner, or send takeOver with expectedRevision."
    REVISION_CONFLICT = 409, "Read the record again and retry with its current revision."
    LEASE_LOST = 409, "Drop the task: it is done, or another holds it. Claim again."
    UNIQUE_CONFLICT = 409, "Use another value, or first change or delete the record that holds it."
    BATCH_ABORTED = 409, "Nothing was written. Correct the items named and send the batch again."
    SWEEP_TOO_LARGE = 409, "Nothing was deleted. Check that keep is complete, or raise maxDeletes."
    UPDATE_TOO_LARGE = 409, "Narrow where, or raise maxRecords."
    IRREVERSIBLE = 409, "Nothing was changed. Send allowErase to delete these records for good."
    RUN_EXISTS = 409, "Use another run id, or wait for the run that is named to end."
    RUN_CLOSED = 409, "Go on under a new run id."
    OBJECT_EXISTS = 409, "Update the object, or create it under another key."
    DELETE_NEEDS_HARD = 409, "This type keeps no deleted bodies: pass hard to erase the object."
    ORG_NOT_EMPTY = 409, "Import into a new org, or remove this one first."
    CURSOR_EXPIRED = 410, "Start a new feed with no cursor, then list the records to catch up."
    HISTORY_PRUNED = 410, "Ask for a time after the prune."
    CATALOG_STALE = 412, "GET /api/metadata/raw again, redo the edit and send the new ETag."
    LIMIT_EXCEEDED = 413, "Send less at a time."
    UNSUPPORTED_ENCODING = 415, "Send the body as gzip, or plain with no Content-Encoding."
    PACK_INVALID = 422, "Correct the issues listed and ensure the pack again."
    RECORD_INVALID = 422, "Correct the envelope at the places listed."
    CONTENT_INVALID = 422, "Make data fit the content type's schema; see GET /api/metadata/effective."
    WRITE_ENUM_INVALID = 422, "Use one of the field's declared values."
    MAPPING_FAILED = 422, "Correct the payload, or the mapping at the output named."
    PROPERTY_READ_ONLY = 422, "Give the property's binding a reverse, or patch the record itself."
    RELATIONSHIP_INVALID = 422, "Name a declared relationship, and link existing members of its abstracts."
    NOT_RUNNABLE = 422, "Correct the declaration at the places listed, and ensure its pack again."
    QUERY_TOO_EXPENSIVE = 422, "Narrow the filter, or declare the field so that it is indexed."
    EMBEDDINGS_UNAVAILABLE = 422, "Search with your own vector as near, or ask the operator for the model."
    IMPORT_INVALID = 422, "Send a whole, unaltered export."
    BUSY = 429, "Nothing was written. Retry after the time in Retry-After."
    INTERNAL = 500, "This is a fault in the service. Report it with the request id."
    STORAGE_FORMAT_UNSUPPORTED = 501, "Run the release that wrote this data, or a later one."
    INDEX_NOT_READY = 503, "Search again after the time in Retry-After; the index is being built meanwhile."
    STORAGE_UNAVAILABLE = 503, "Retry after the time in Retry-After. A write may have committed."

    def __init__(self, status: int, hint: str) -> None:
        self.status = status
        self.hint = hint


def _printable(text: str) -> str:
    """Spell out lone surrogates, so that an error about bad text is itself valid JSON."""
    return text.encode(errors="backslashreplace").decode()


def pointer(*segments: str | int) -> str:
    """The JSON pointer (RFC 6901) to a place."""
    return "".join("/" + str(segment).replace("~", "~0").replace("/", "~1") for segment in segments)


class IssueJson(TypedDict):
    """One fault or warning. `path` is a JSON pointer into the request."""

    path: str
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Issue:
    path: str
    code: str
    message: str

    def under(self, prefix: str) -> "Issue":
        return Issue(prefix + self.path, self.code, self.message)

    def to_json(self) -> IssueJson:
        return {"path": _printable(self.path), "code": self.code, "message": _printable(self.message)}


class MemorixError(Exception):
    """A refusal that the caller can act on. `details` become extra keys of the reply."""

    def __init__(self, code: Code, message: str, issues: Iterable[Issue] = (), **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.issues = tuple(issues)
        self.details = details
        self.about: dict[str, str] = {}
        """The record that a batch's item had been found to address, if it got that far."""

    @classmethod
    def at(cls, code: Code, path: str, message: str) -> "MemorixError":
        """An error with one fault, at the pointer `path`."""
        return cls.of(code, [Issue(path, code.name, message)])

    @classmethod
    def of(cls, code: Code, issues: Iterable[Issue]) -> "MemorixError":
        """An error whose message is the first of its faults."""
        first, *others = issues
        message = f"{first.path}: {first.message}" if first.path else first.message
        return cls(code, f"{message} (and {len(others)} more)" if others else message, [first, *others])

    def under(self, prefix: str) -> "MemorixError":
        """The same error, seen from a request that holds this one at the pointer `prefix`."""
        issues = [issue.under(prefix) for issue in self.issues] or [
            Issue(prefix, self.code.name, self.message)
        ]
        message = prefix + self.message if self.message.startswith("/") else self.message
        return MemorixError(self.code, message, issues, **self.details)

    def to_json(self) -> dict[str, Any]:
        body = {"code": self.code.name, "message": _printable(self.message), **self.details}
        if self.issues:
            body["issues"] = [issue.to_json() for issue in self.issues]
        return body | {"next": self.code.hint}


class RevisionConflict(MemorixError):
    def __init__(self, expected: int, current: int) -> None:
        found = f"it is at revision {current}" if current else "it does not exist"
        wanted = f"revision {expected}" if expected else "no record"
        super().__init__(Code.REVISION_CONFLICT, f"Expected {wanted}, but {found}.", currentRevision=current)


class StartupError(Exception):
    """The service cannot start. The message is one sentence for the operator."""
