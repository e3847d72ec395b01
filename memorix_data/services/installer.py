"""Changing an org's packs: ensure and uninstall."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import orjson

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format import times
from memorix_data.format.limits import Limit
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata import diff
from memorix_data.metadata.catalog import Catalog
from memorix_data.metadata.editions import edition_of
from memorix_data.metadata.validation import validate_pack
from memorix_data.rules.stranding import displaced_routes
from memorix_data.scope import Grant, Scope
from memorix_data.services import replies
from memorix_data.services.catalogs import compiled, outlast_leases
from memorix_data.services.conforming import Conforming
from memorix_data.services.impact import impact_of
from memorix_data.services.metadata import agent_not_found, effective_tag, matches_tag
from memorix_data.storage import packs, routes, runs
from memorix_data.storage.driver import Client, Session
from memorix_data.storage.layout import Tenant
from memorix_data.storage.packs import Installed, PackRevision
from memorix_data.storage.writing import fences, org_locks
from memorix_data.storage.writing.provision import drop_unused_indexes, provision

T = TypeVar("T")
_MOST_PACKS = 100
_DEPEND_ON_OTHERS = (
    "META-REF-ABSTRACT",
    "META-REF-CONTENT",
    "META-REF-MAPPING",
    "META-REF-OBJECT",
    "META-REF-PROPERTY",
    "META-REF-SOURCE",
    "META-BIND-PROP",
    "META-BIND-REVERSE",
    "META-BIND-TYPE",
    "META-MAP-PURPOSE",
    "META-ANALYTICS",
)
"""The faults that another pack's new revision can mend."""


@dataclass(frozen=True, slots=True)
class _Transition:
    """From one state of an org's packs to the next."""

    installed: Installed
    revisions: list[PackRevision]
    before: Catalog
    after: Catalog


class Installer:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def ensure(
        self,
        scope: Scope,
        body: Json,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        dry_run: bool = False,
        migrate: bool = False,
    ) -> replies.Ensured | replies.EnsuredAll:
        """Install a pack or an array of them, all or none. No later write commits under the old ones."""
        scope.require(Grant.METADATA)
        if migrate and not dry_run:
            scope.require(Grant.READ)
            scope.require(Grant.WRITE)
        tenant, several = Tenant(self._client, scope.org), isinstance(body, list)
        sent = body if several else [body]
        if not 0 < len(sent) <= _MOST_PACKS:
            raise MemorixError.at(Code.BAD_REQUEST, "", f"an array holds 1 to {_MOST_PACKS} packs")
        for pack in sent:
            if isinstance(pack, dict) and isinstance(pack.get("agentId"), str):
                scope.require_agent(pack["agentId"])

        async def attempt(installed: Installed) -> replies.Ensured | replies.EnsuredAll:
            warnings = await asyncio.to_thread(_validated, sent, installed, several)
            _check_tags(if_match, if_none_match, scope, installed, [pack["agentId"] for pack in sent])
            revisions = [
                await _revision_for(tenant, scope, installed, pack["agentId"], pack) for pack in sent
            ]
            transition = await _transition(installed, revisions)
            if not dry_run and _expires_sooner(transition):
                scope.require(Grant.WRITE)
                scope.require(Grant.PURGE)
            conforming = Conforming(tenant, scope, transition.after, installed.migrations)
            placed = {f"/{n}" if several else "": pack for n, pack in enumerate(sent)}
            await conforming.survey(transition.before, placed, migrate=migrate)
            results = [
                _result(installed, each, warnings[n] + conforming.warnings.get(n, []))
                for n, each in enumerate(revisions)
            ]
            reply = replies.EnsuredAll(ok=True, results=results, warnings=[]) if several else results[0]
            if dry_run:
                await _check_rows(tenant, transition)
                reply["dryRun"] = True
                reply["impact"] = await impact_of(transition.before, conforming)
            else:
                await _install(tenant, transition, conforming)
                if conforming.run_id:
                    reply["runId"] = conforming.run_id
            return reply

        return await self._change(tenant, attempt)

    async def uninstall(
        self, scope: Scope, agent_id: str, *, if_match: str | None = None, if_none_match: str | None = None
    ) -> replies.Uninstalled:
        """Remove an agent's pack. Its records stay, and come back when their types are declared again."""
        scope.require(Grant.METADATA)
        scope.require_agent(agent_id)
        tenant = Tenant(self._client, scope.org)

        async def attempt(installed: Installed) -> replies.Uninstalled:
            if agent_id not in installed.packs:
                raise agent_not_found(agent_id)
            _check_tags(if_match, if_none_match, scope, installed, [agent_id])
            revision = await _revision_for(tenant, scope, installed, agent_id, None)
            await _install(tenant, await _transition(installed, [revision]))
            return {"ok": True, "agentId": agent_id, "revision": revision.revision}

        return await self._change(tenant, attempt)

    async def _change(self, tenant: Tenant, attempt: Callable[[Installed], Awaitable[T]]) -> T:
        while True:
            installed = await packs.load_installed(tenant)
            if not installed.token:
                await org_locks.make_way(tenant)
            try:
                reply = await attempt(installed)
            except fences.CatalogMovedError:
                continue  # another change won, so this one is judged again against its result
            await outlast_leases()
            return reply


def _validated(sent: Sequence[Json], installed: Installed, several: bool) -> list[list[Issue]]:
    """Each pack's warnings. Raises every pack's faults at once."""
    current = {agent_id: each.pack for agent_id, each in installed.packs.items() if each.pack}
    prefixes = [f"/{n}" if several else "" for n in range(len(sent))]
    validations = [validate_pack(pack, current.values()) for pack in sent]
    repeated: list[Issue] = []
    if several and all(issue.code in _DEPEND_ON_OTHERS for each in validations for issue in each.issues):
        # All are sound in themselves, so each can be judged beside the others, which its references may name.
        agents = [pack["agentId"] for pack in sent]
        together = current | dict(zip(agents, sent, strict=True))
        validations = [validate_pack(pack, together.values()) for pack in sent]
        repeated = [
            Issue(f"/{n}/agentId", "META-DUPLICATE", "the array has two packs of this agent")
            for n, agent_id in enumerate(agents)
            if agent_id in agents[:n]
        ]
    issues = [
        issue.under(at) for at, each in zip(prefixes, validations, strict=True) for issue in each.issues
    ]
    issues += repeated
    if issues:
        raise MemorixError.of(Code.PACK_INVALID, issues)
    return [
        [each.under(at) for each in found.warnings] for at, found in zip(prefixes, validations, strict=True)
    ]


def _check_tags(
    if_match: str | None,
    if_none_match: str | None,
    scope: Scope,
    installed: Installed,
    agent_ids: Iterable[str],
) -> None:
    """If-Match holds the tag of each pack as it was read raw, or the tag of the effective metadata."""
    current = [installed.packs[agent_id] for agent_id in agent_ids if agent_id in installed.packs]
    for each in current:
        if if_none_match and matches_tag(if_none_match, each.tag):
            message = (
                f"If-None-Match fails: agent {each.agent_id!r} is installed, at revision {each.revision}."
            )
            raise MemorixError(Code.CATALOG_STALE, message)
    if if_match is None or (if_match != "*" and matches_tag(if_match, effective_tag(installed.token, scope))):
        return
    if not current or not all(matches_tag(if_match, each.tag) for each in current):
        raise MemorixError(Code.CATALOG_STALE, "The pack has changed since the ETag in If-Match was read.")


async def _revision_for(
    tenant: Tenant, scope: Scope, installed: Installed, agent_id: str, pack: JsonObject | None
) -> PackRevision:
    """The installed revision if `pack` is the same and none of its keys is dormant, else the next."""
    checksum = hashlib.sha256(orjson.dumps(pack, option=orjson.OPT_SORT_KEYS)).hexdigest() if pack else None
    current, edition = installed.packs.get(agent_id), edition_of(pack or {})
    if current and current.checksum == checksum and current.edition >= edition:
        return current
    last = [current] if current else await packs.pack_history(tenant, agent_id, limit=1)
    revision = last[0].revision + 1 if last else 1
    now = times.timestamp(times.now())
    return PackRevision(agent_id, revision, pack, checksum, now, scope.caller, edition=edition)


async def _transition(installed: Installed, revisions: list[PackRevision]) -> _Transition:
    following, changed = dict(installed.packs), []
    for each in revisions:
        current = following.get(each.agent_id)
        if each is not current:
            last = max((other.position for other in following.values()), default=0)
            following[each.agent_id] = replace(each, position=current.position if current else last + 1)
            changed.append(following[each.agent_id])
    before = await asyncio.to_thread(compiled, installed)
    after = await asyncio.to_thread(compiled, replace(installed, packs=following)) if changed else before
    Limit.CONTENT_TYPES.check(len(after.content_types()), "/objectTypes")
    return _Transition(installed, changed, before, after)


def _expires_sooner(transition: _Transition) -> bool:
    earlier = {(each.object_type, each.id): each.expiry for each in transition.before.content_types()}
    return any(
        each.expiry and each.expiry.is_sooner_than(earlier.get((each.object_type, each.id)))
        for each in transition.after.content_types()
    )


def _result(installed: Installed, revision: PackRevision, warnings: list[Issue]) -> replies.Ensured:
    current = installed.packs.get(revision.agent_id)
    return {
        "ok": True,
        "agentId": revision.agent_id,
        "noop": revision is current,
        "revision": revision.revision,
        "checksum": revision.checksum or "",
        "changes": diff.changes(current.pack if current else None, revision.pack or {}),
        "warnings": [warning.to_json() for warning in warnings],
    }


async def _check_rows(tenant: Tenant, transition: _Transition, session: Session | None = None) -> None:
    for displaced in displaced_routes(transition.installed.routes, transition.after):
        if await routes.has_rows(tenant, displaced.route, session):
            raise displaced.conflict()


async def _install(tenant: Tenant, transition: _Transition, conforming: Conforming | None = None) -> None:
    if not (transition.revisions or (conforming and conforming.is_needed)):
        return
    await _check_rows(tenant, transition)  # first here, so that a refusal creates nothing
    declared = transition.after.content_types()
    old = {(each.category, each.object_type, each.id): each for each in transition.before.content_types()}
    pairs = ((old.get((each.category, each.object_type, each.id)), each) for each in declared)
    unready = [
        new for was, new in pairs if was is None or (was.indexed, was.unique) != (new.indexed, new.unique)
    ]
    await provision(tenant, unready, transition.installed.routes)
    if conforming and conforming.has_run:
        await runs.provide(tenant)

    async def save(session: Session) -> None:
        await _check_rows(tenant, transition, session)
        displaced = displaced_routes(transition.installed.routes, transition.after)
        for each in displaced:
            if each.successor and each.successor.category != each.route.category:
                await routes.move_ledger(tenant, each.route, each.successor.category, session)
        kept = [each.successor for each in displaced if each.successor]
        forgotten = [each.route for each in displaced if not each.successor]
        await routes.save_routes(tenant, [*kept, *declared], forgotten, session)
        for revision in transition.revisions:
            await packs.save_pack(tenant, revision, session)
        if conforming:
            await conforming.save(session)

    await fences.change_catalog(tenant, transition.installed.token, save)
    if conforming and conforming.has_run:
        await runs.announce(tenant)
    known = set(map(routes.route_key, transition.installed.routes))
    for each in unready:
        if routes.route_key(each) in known:
            await drop_unused_indexes(tenant, each)
