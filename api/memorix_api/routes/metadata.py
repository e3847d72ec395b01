"""Packs."""

from typing import Annotated, Literal

from pydantic import Field

from memorix_api.calls import Call
from memorix_api.replies import Reply
from memorix_api.routing import Described, Docs, Router
from memorix_data.format.shapes import Shape, Text
from memorix_data.format.values import Json
from memorix_data.metadata.shapes import Pack
from memorix_data.metadata.topology import Topology, mermaid
from memorix_data.rules.requests import Revision
from memorix_data.scope import Grant
from memorix_data.services import replies
from memorix_data.services.metadata import Tagged

router = Router("Metadata")

_PACK = {
    "format": "memorix-metadata/1",
    "agentId": "docs-example",
    "agents": [{"id": "docs-example", "name": "Example"}],
    "objectTypes": [
        {
            "id": "docs-examples",
            "name": "Example",
            "dataCategory": "entity",
            "contentTypes": [{"id": "snapshots", "profile": {"allowSnapshotBuckets": True}}],
        }
    ],
}

_CONDITIONS = {
    "If-Match": "The `ETag` of the pack as it was read. A change since then refuses the request, with 412.",
    "If-None-Match": "`*` refuses the request, with 412, if the agent is installed.",
}
_CACHED = {"If-None-Match": "An `ETag` that the caller has; the reply is 304 if it is still current."}


class EnsureQuery(Shape):
    dry_run: bool = Field(
        False, description="Change nothing, and report the stored records that would suffer."
    )
    migrate: bool = Field(False, description="Apply the migrations that the org has not had, by a run.")


class AgentQuery(Shape):
    agent_id: Text


class RawQuery(AgentQuery):
    revision: Revision | None = None


class TopologyQuery(Shape):
    format: Literal["json", "mermaid"] = Field("json", description="`mermaid` replies with plain text.")


def _tagged(found: Tagged) -> Reply:
    return (
        Reply(b"", 304, {"etag": found.tag}) if found.body is None else Reply.json(found.body, etag=found.tag)
    )


@router.route(
    "POST /api/metadata/ensure",
    Grant.METADATA,
    Docs(_PACK, headers=_CONDITIONS),
)
async def ensure(
    call: Call, query: EnsureQuery, body: Annotated[Json, Described(Pack | list[Pack])]
) -> replies.Ensured | replies.EnsuredAll:
    """Install an agent's pack, in place of its last one

    An array of packs installs atomically.

    It may hold 100, each judged beside the others' new revisions. The same pack again is a `noop`.

    - `null` for an optional key reads as omitted. An id has at most 200 characters, and an agent's no comma.
      A pack has at most 1,000 fields on an object type, and 50,000 keys and array entries outside its
      schemas, enums and expressions.
    - `changes` names declarations by id, so reordering is no change. Breaking ones include a dropped type,
      property or mapping, a narrower enum, a unique or strict field, a new writer, a sooner expiry and a
      deletion policy that keeps less. A changed schema is breaking unless it certainly accepts all that the
      old one did.
    - A dry run's `impact` has, for each content type whose rules change, how many records were `scanned`, are
      `failing` or `expiring`, and 20 examples. It stops at 100,000 records of a type or after 20 seconds, and
      `complete` says whether it got to the end.
    - `migrate` needs the scopes `read` and `write` too, and replies with a `runId`. With `dryRun`, `impact`
      counts the records `migrating`, and shows three as `migrated`. Sending it again names the run while that
      goes on, and starts another if it was cancelled or had failures. A migration of a content type with no
      rows counts as applied at once. One cannot change the address, `_system`, `_markdown`, `_history` or
      private metadata, and its run obeys `writer` and `owner`.
    """
    return await call.runtime.installer.ensure(
        call.scope,
        body,
        if_match=call.header("if-match"),
        if_none_match=call.header("if-none-match"),
        dry_run=query.dry_run,
        migrate=query.migrate,
    )


@router.route(
    "GET /api/metadata/raw",
    Grant.READ,
    Docs(reply=Pack, etag="For `If-Match` on ensure and uninstall.", parameters={"agentId": "risks"}),
)
async def get_pack(call: Call, query: RawQuery) -> Reply:
    """Read a pack as it was installed"""
    return _tagged(await call.runtime.metadata.raw(call.scope, query.agent_id, query.revision))


@router.route(
    "DELETE /api/metadata/raw",
    Grant.METADATA,
    Docs(headers=_CONDITIONS, parameters={"agentId": "docs-example"}, after="POST /api/metadata/ensure"),
)
async def uninstall(call: Call, query: AgentQuery) -> replies.Uninstalled:
    """Uninstall a pack; its records stay"""
    return await call.runtime.installer.uninstall(
        call.scope,
        query.agent_id,
        if_match=call.header("if-match"),
        if_none_match=call.header("if-none-match"),
    )


@router.route(
    "GET /api/metadata/effective",
    Grant.READ,
    Docs(
        statuses=(200, 304),
        headers=_CACHED,
        reply=replies.Effective,
        etag="For `If-None-Match` here, and `If-Match` on ensure.",
    ),
)
async def get_effective(call: Call) -> Reply:
    """Read the packs merged, as this caller sees them"""
    return _tagged(await call.runtime.metadata.effective(call.scope, call.header("if-none-match")))


@router.route("GET /api/metadata/topology", Grant.READ, Docs(also_text=True, reply=Topology))
async def get_topology(call: Call, query: TopologyQuery) -> Topology | Reply:
    """Read the object types and what joins them"""
    topology = await call.runtime.metadata.topology(call.scope)
    if query.format == "mermaid":
        return Reply(mermaid(topology).encode(), media_type="text/plain; charset=utf-8")
    return topology


@router.route("GET /api/metadata/agents", Grant.READ, Docs())
async def list_agents(call: Call) -> replies.Items[replies.InstalledPack]:
    """List the installed agents"""
    return await call.runtime.metadata.agents(call.scope)


@router.route("GET /api/metadata/history", Grant.READ, Docs(parameters={"agentId": "risks"}))
async def get_pack_history(call: Call, query: AgentQuery) -> replies.Items[replies.InstalledPack]:
    """List an agent's revisions, newest first"""
    return await call.runtime.metadata.history(call.scope, query.agent_id)
