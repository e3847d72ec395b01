"""What an ensure does about stored records: the migrations that it applies, and the run that it starts."""

from dataclasses import dataclass, field, replace

from memorix_data.errors import Code, Issue, MemorixError
from memorix_data.format.times import INSTANTS
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import Catalog
from memorix_data.metadata.claims import canonical
from memorix_data.metadata.migrations import UNDECLARED, Applied, body_of, fault_of, migrations_in, times_of
from memorix_data.rules.runs import new_run
from memorix_data.scope import Scope
from memorix_data.storage import clock, routes, runs
from memorix_data.storage.driver import Session
from memorix_data.storage.layout import Tenant
from memorix_data.storage.migrations import divide_time, save_applied
from memorix_data.storage.writing import fences

Route = tuple[str, str]


@dataclass(slots=True)
class Conforming:
    """One attempt's. `survey` fills it in, and `save` stores it in the transaction that stores the packs."""

    tenant: Tenant
    scope: Scope
    catalog: Catalog
    had: list[Applied]
    applying: list[Applied] = field(default_factory=list)
    """Until they are saved, all content lacks them."""
    migrating: list[Route] = field(default_factory=list)
    checking: list[Route] = field(default_factory=list)
    """The routes that have rows and gain a unique field."""
    warnings: dict[int, list[Issue]] = field(default_factory=dict)
    """By the pack's place in the request."""
    run_id: str | None = None
    _empty: set[Route] = field(default_factory=set)

    @property
    def is_needed(self) -> bool:
        return bool(self.applying or self.has_run)

    @property
    def has_run(self) -> bool:
        return bool(self.migrating or self.checking)

    async def survey(self, before: Catalog, sent: dict[str, JsonObject], *, migrate: bool) -> None:
        """`sent` has the request's packs, each under its pointer."""
        had = {each.id: each for each in self.had}
        for place, (prefix, pack) in enumerate(sent.items()):
            for index, declared in enumerate(migrations_in(pack)):
                at = f"{prefix}/extensions/migrations/{index}"
                if earlier := had.get(declared["id"]):
                    _check_unaltered(earlier, declared, at)
                    run = await self._last_run(earlier)
                    if migrate:
                        await self._resume(run, earlier.route)
                    elif await self._has_left_some(run, earlier.route):
                        self._warn(place, at, f"the last run of {earlier.id!r} left some records out")
                elif due := self._runnable(declared, at, migrate):
                    stocked = await self._has_rows(due.route)
                    if migrate or not stocked:
                        had[due.id] = due
                        self.applying.append(due)
                        self.migrating += [due.route] * (stocked and due.route not in self.migrating)
                    else:
                        self._warn(place, at, f"the stored records lack {due.id!r}")
        for each in self.catalog.content_types():
            was, route = before.declared(each.object_type, each.id), (each.object_type, each.id)
            if set(each.unique) - set(was.unique if was else ()) and await self._has_rows(route):
                self.checking.append(route)

    def _warn(self, place: int, at: str, lack: str) -> None:
        issue = Issue(at, "META-MIGRATION-DUE", f"{lack}: ensure with migrate=true to apply it")
        self.warnings.setdefault(place, []).append(issue)

    def _runnable(self, declared: JsonObject, at: str, migrate: bool) -> Applied | None:
        fault = fault_of(declared)
        if not fault and (route := self.catalog.declared(declared["objectType"], declared["contentType"])):
            return Applied(declared["id"], body_of(declared), times_of(route), INSTANTS[-1])
        if migrate:
            fault = fault or Issue("", "META-NOT-RUN", f"this migration cannot run: {UNDECLARED}")
            raise MemorixError.of(Code.NOT_RUNNABLE, [fault.under(at)])
        return None

    async def _last_run(self, applied: Applied) -> JsonObject | None:
        """None too if this ensure goes over its records anyway."""
        if not applied.run_id or applied.route in self.migrating:
            return None
        return await runs.first(self.tenant, {"_id": applied.run_id})

    async def _resume(self, run: JsonObject | None, route: Route) -> None:
        """Join a run that is still at it, or go over the records again if it has left some behind."""
        if run and run["state"] == "running":
            self.run_id = run["_id"]
        elif await self._has_left_some(run, route):
            self.migrating.append(route)

    async def _has_left_some(self, run: JsonObject | None, route: Route) -> bool:
        if run is None or run["state"] == "running":
            return False
        tallies = (await runs.tallies(self.tenant, [run["_id"]]))[run["_id"]]
        is_whole = run["state"] == "done" and not any(each["counts"].get("failed") for each in tallies)
        return not is_whole and await self._has_rows(route)

    async def _has_rows(self, route: Route, session: Session | None = None) -> bool:
        declared = self.catalog.declared(*route)
        if declared and await routes.has_rows(self.tenant, declared, session):
            return True
        self._empty.add(route)
        return False

    async def save(self, session: Session) -> None:
        for route in list(self._empty):
            if await self._has_rows(route, session):
                raise fences.CatalogMovedError  # a first record came meanwhile, so the ensure is judged again
        if self.has_run:
            await self._start(session)
        if changed := {*self.migrating, *(each.route for each in self.applying)}:
            since = await divide_time(self.tenant, session)
            applied = [*self.had, *(replace(each, since=since) for each in self.applying)]
            await save_applied(
                self.tenant,
                (
                    replace(each, run_id=self.run_id) if each.route in self.migrating else each
                    for each in applied
                    if each.route in changed
                ),
                session,
            )

    async def _start(self, session: Session) -> None:
        work = [
            (*route, route in self.migrating, route in self.checking)
            for route in {*self.migrating, *self.checking}
        ]
        # The routes are the pack's own choice, whichever agents the request's header lists.
        scope, now = replace(self.scope, agent_ids=None), await clock.now(self.tenant.client, session)
        run = new_run(
            scope, "migration" if self.migrating else "backfill", now, request={"routes": sorted(work)}
        )
        await runs.insert(self.tenant, run, session)
        self.run_id = run["_id"]


def _check_unaltered(applied: Applied, declared: JsonObject, at: str) -> None:
    if canonical(applied.body) != canonical(body_of(declared)):
        message = f"the org has applied {applied.id!r} with another body; give the change an id of its own"
        raise MemorixError.at(Code.CATALOG_CONFLICT, at, message)
