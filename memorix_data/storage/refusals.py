"""What a deployment will not do for the service, however sound the request."""

import re
from typing import Any

from pymongo.errors import OperationFailure

from memorix_data.errors import Code, MemorixError

UNAUTHORIZED = 13
ATLAS_REFUSED = 8000
_AUTHENTICATION_FAILED = 18
_COMMAND = re.compile(r"not authorized on \S+ to execute command \{ ?(\w+)")
_ATLAS_ACTION = re.compile(r"not allowed to do action \[(\w+)\]")
_ROLES = {"shardCollection": "enableSharding", "appendOplogNote": "clusterManager"}


class DeploymentRefusal(MemorixError):
    """Only the operator can mend it, which its code's own hint would not say."""

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"next": "Pass this message to whoever operates the service."}


def refusal_of(error: BaseException) -> DeploymentRefusal | None:
    """The missing right, or the limit of an Atlas tier, if that is what the driver's error means."""
    if not isinstance(error, OperationFailure):
        return None
    if error.code == _AUTHENTICATION_FAILED:
        return DeploymentRefusal(Code.FORBIDDEN, "MongoDB no longer accepts the credentials in --mongo-url.")
    if error.code not in (UNAUTHORIZED, ATLAS_REFUSED):
        return None
    said = str((error.details or {}).get("errmsg", ""))
    # Only the command's name is passed on: the rest of the message quotes its documents.
    named = _COMMAND.search(said) or _ATLAS_ACTION.search(said)
    if named or error.code == UNAUTHORIZED:
        command = named[1] if named else "a command"
        role = _ROLES.get(command, "readWriteAnyDatabase")
        message = f"MongoDB does not let the service's user run {command}: grant it the role {role}."
        return DeploymentRefusal(Code.FORBIDDEN, message)
    return DeploymentRefusal(Code.LIMIT_EXCEEDED, f"Atlas refused this: {said:.300}")
