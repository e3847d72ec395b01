"""What the client raises."""

from typing import NamedTuple

from memorix_client.replies import JsonObject


class Issue(NamedTuple):
    path: str
    """A JSON pointer into the request."""
    code: str
    message: str


class ServiceError(Exception):
    """A refusal. Branch on `code`; `body` is the whole reply, with keys such as `currentRevision`."""

    def __init__(self, body: JsonObject, status: int | None = None) -> None:
        super().__init__(body, status)
        self.body = body
        self.status = status
        self.code: str = body["code"]
        self.message: str = body["message"]
        self.issues = [Issue(each["path"], each["code"], each["message"]) for each in body.get("issues", ())]
        self.next: str | None = body.get("next")
        self.request_id: str | None = body.get("request_id")

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class UnreachableError(ServiceError):
    """No answer came. Unless the connection was refused, a write may have committed."""


class ServiceWarning(UserWarning):
    """A reply's warning, from an iterator that does not hand over the reply itself."""

    def __init__(self, path: str, code: str, message: str) -> None:
        super().__init__(path, code, message)
        self.path, self.code, self.message = path, code, message

    def __str__(self) -> str:
        return f"{self.path}: {self.message} [{self.code}]"
