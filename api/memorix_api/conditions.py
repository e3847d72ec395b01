"""`If-Match` and `If-None-Match` on requests that change things. Neither is ever dropped silently."""

import re
from collections.abc import Container

from memorix_api.calls import Call
from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.values import Json

ON_A_RECORD = {
    "If-Match": 'Stands for `expectedRevision`: a revision in quotes, like `"3"`, as in its `ETag`.',
    "If-None-Match": "`*` stands for `expectedRevision: 0`: the record must not exist.",
}
_NAMES = {b"if-match": "If-Match", b"if-none-match": "If-None-Match"}
_REVISION = re.compile(rb'"([0-9]{1,18})"')


def expected_revision(call: Call, warnings: list[Issue]) -> int | None:
    """The revision that the headers stand for. One in any other form joins `warnings`."""
    headers, expected = call.exchange.headers, None
    if (tag := headers.get(b"if-match")) is not None:
        if revision := _REVISION.fullmatch(tag.strip()):
            expected = int(revision[1])
        else:
            warnings.append(_ignored("If-Match", 'it takes one revision in double quotes, like "3"'))
    if (tag := headers.get(b"if-none-match")) is not None:
        if tag.strip() != b"*":
            warnings.append(_ignored("If-None-Match", "it takes only *, for a record that must not exist"))
        elif expected:
            raise MemorixError(Code.BAD_REQUEST, "If-Match expects a revision, and If-None-Match no record.")
        else:
            expected = 0
    return expected


def expecting(revision: int | None, request: Json) -> Json:
    """A body or a query string's parameters, with the `expectedRevision` that the headers stand for."""
    if revision is None or not isinstance(request, dict):
        return request
    sent = request.get("expectedRevision")
    if sent is None:
        return request | {"expectedRevision": revision}
    if sent not in (revision, str(revision)):
        message = f"this differs from {revision}, which If-Match or If-None-Match stands for"
        raise MemorixError.at(Code.BAD_REQUEST, "/expectedRevision", message)
    return request


def ignored(call: Call, honoured: Container[str]) -> list[Issue]:
    """A warning for each condition that was sent to a route that does not take it."""
    return [
        _ignored(name, "it guards one record or pack, on the routes that /docs lists it for")
        for key, name in _NAMES.items()
        if key in call.exchange.headers and name not in honoured
    ]


def _ignored(name: str, reason: str) -> Issue:
    return Issue("", "HEADER_IGNORED", f"{name} was ignored: {reason}")
