"""Requests that name a record by `ref`, an object's id, in place of its type and record id."""

from collections.abc import Sequence
from dataclasses import dataclass

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format.limits import Limit
from memorix_data.format.shapes import Shape, parse
from memorix_data.format.values import Json, JsonObject
from memorix_data.rules.objects import Ref, narrowed
from memorix_data.rules.requests import BatchRequest, LinksRequest
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.catalogs import Catalogs
from memorix_data.services.content import Content
from memorix_data.services.linking import Linking
from memorix_data.services.reader import HistoryRequest, Reader, SubjectRequest

_SUBJECT = ("objectType", "recordId")
_RECORD = (*_SUBJECT, "contentType")


class _Named(Shape):
    ref: str


@dataclass(frozen=True, slots=True)
class Refs:
    """Each method takes its route's request. A ref that names no type refuses all of it."""

    catalogs: Catalogs
    reader: Reader
    content: Content
    linking: Linking

    async def subject(self, scope: Scope, request: JsonObject) -> replies.SubjectView:
        scope.require(Grant.READ)
        scope, request = await self._spelled(scope, request, _SUBJECT)
        return await self.reader.subject(scope, parse(SubjectRequest, request))

    async def history(self, scope: Scope, request: JsonObject) -> replies.Page[replies.Revision]:
        scope.require(Grant.READ)
        scope, request = await self._spelled(scope, request, _RECORD)
        return await self.reader.history(scope, parse(HistoryRequest, request))

    async def write(self, scope: Scope, envelope: JsonObject) -> replies.Written | replies.Deleted:
        scope.require(Grant.WRITE)
        return await self.content.write(*await self._spelled(scope, envelope, _RECORD))

    async def batch(self, scope: Scope, request: BatchRequest) -> replies.Results:
        scope.require(Grant.WRITE)
        Limit.BATCH.check(len(request.items), "/items")
        items = [
            await self._part(scope, item, _RECORD, pointer("items", n))
            for n, item in enumerate(request.items)
        ]
        return await self.content.batch(scope, request.model_copy(update={"items": items}))

    async def link(self, scope: Scope, request: LinksRequest) -> replies.Results:
        scope.require(Grant.WRITE)
        Limit.BATCH.check(len(request.items), "/items")
        items = [dict(item) if isinstance(item, dict) else item for item in request.items]
        for n, item in enumerate(items):
            for end in ("from", "to"):
                if isinstance(item, dict) and end in item:
                    item[end] = await self._part(scope, item[end], _SUBJECT, pointer("items", n, end))
        return await self.linking.link(scope, request.model_copy(update={"items": items}))

    async def _part(self, scope: Scope, part: Json, keys: Sequence[str], at: str) -> Json:
        """One of a request's many parts, which are all in one org."""
        try:
            if (ref := _ref_in(part)) and ref.org != scope.org:
                scope.require_org(ref.org)
                message = f"this is in the org {ref.org[:80]!r}, and the request is for {scope.org!r}"
                raise MemorixError.at(Code.BAD_REQUEST, "/ref", message)
            return (await self._spelled(scope, part, keys))[1]
        except MemorixError as error:
            raise error.under(at) from None

    async def _spelled(self, scope: Scope, request: Json, keys: Sequence[str]) -> tuple[Scope, Json]:
        """The request with `keys` for its ref. A content type beside it picks another of the subject's."""
        if (ref := _ref_in(request)) is None:
            return scope, request
        others = {key: value for key, value in request.items() if key != "ref"}
        scope = narrowed(scope, ref.org, ref.agent)
        address = ref.locate(await self.catalogs.visible(scope))[1].to_json()
        for key in _SUBJECT:
            if others.get(key, address[key]) != address[key]:
                raise MemorixError.at(Code.BAD_REQUEST, pointer(key), f"ref names another: {address[key]!r}")
        return scope, {key: address[key] for key in keys} | others


def _ref_in(request: Json) -> Ref | None:
    has_one = isinstance(request, dict) and "ref" in request
    return Ref.parse(parse(_Named, {"ref": request["ref"]}).ref) if has_one else None
