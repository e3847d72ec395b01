"""Which stored records a new catalog would refuse, hide or expire."""

import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from itertools import starmap
from operator import attrgetter

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format import times
from memorix_data.format.address import Address
from memorix_data.format.paths import Path
from memorix_data.format.values import Json, JsonObject, same
from memorix_data.grammar.evaluation import matcher
from memorix_data.grammar.predicates import NOTHING
from memorix_data.metadata.catalog import Catalog, ContentType
from memorix_data.pacing import paced
from memorix_data.planning.differences import changed_paths
from memorix_data.rules.checks import check_content, check_envelope
from memorix_data.rules.commands import Slot, State
from memorix_data.rules.conforming import plan_migration
from memorix_data.rules.migrating import migrated
from memorix_data.rules.uniqueness import values_in
from memorix_data.rules.visibility import public, shown
from memorix_data.rules.writing import check_variant
from memorix_data.scope import Grant, Scope
from memorix_data.services.conforming import Conforming
from memorix_data.storage import records
from memorix_data.storage.layout import Tenant

MOST_ROWS = 100_000
"""The scan of one content type stops here, or when the whole scan has taken `MOST_SECONDS`."""
MOST_SECONDS = 20
_MOST_EXAMPLES = 20
_MOST_MIGRATED = 3
_EXPIRED = "RECORD_EXPIRED"


async def impact_of(before: Catalog, conforming: Conforming) -> list[JsonObject]:
    """One entry for each content type that has rows, and is migrated, dropped or gets other rules."""
    tenant, after = conforming.tenant, conforming.catalog
    old = {(each.object_type, each.id): each for each in before.content_types()}
    deadline = time.monotonic() + MOST_SECONDS
    impact = []
    for key, stored in {**before.dropped, **old}.items():
        new, migrating = after.declared(*key), key in conforming.migrating
        if new and (migrating or not (key in old and _same_rules(before, old[key], after, new))):
            due = (each.compiled() for each in conforming.applying if migrating and each.route == key)
            trial = _Trial(conforming.scope, replace(new, migrations=(*new.migrations, *due)), migrating)
            entry = await _scan(tenant, stored, trial.judge, deadline) | trial.migrations
        elif key in old and not new:
            known = stored.object_type in after.object_types
            code = Code.ROUTE_UNKNOWN_CONTENT_TYPE if known else Code.ROUTE_UNKNOWN_OBJECT_TYPE
            entry = await _scan(tenant, stored, _hidden_as(code), deadline)
        else:
            continue
        if entry["scanned"]:
            impact.append({"objectType": stored.object_type, "contentType": stored.id, **entry})
    return impact


_Values = dict[bytes, Path]
"""A row's unique values: the digest of each, and its place."""
_Faults = dict[Address, JsonObject]
_Judge = Callable[[Address, JsonObject], _Faults]
"""A row's fault, and those that it causes in earlier rows."""


def _hidden_as(code: Code) -> _Judge:
    return lambda address, _row: {address: {"code": code.name}}


class _Trial:
    """Judges a route's rows, in address order, as the new pack and its run would."""

    def __init__(self, scope: Scope, route: ContentType, migrating: bool) -> None:
        self.migrations: JsonObject = {"migrating": 0, "migrated": []} if migrating else {}
        self._scope, self._route, self._now = scope, route, times.now()
        self._is_due = matcher(route.expiry.due(self._now) if route.expiry else NOTHING)
        self._holders: dict[bytes, Address] = {}
        self._moved: dict[Address, tuple[_Values, _Values]] = {}
        """The unique values of each row that would change them, before and after."""

    def judge(self, address: Address, row: JsonObject) -> _Faults:
        if self._is_due(row):
            return {address: {"code": _EXPIRED}}
        held = self._values(address, row)
        try:
            result = self._result(address, row)
        except MemorixError as error:
            # The place and not the message, which would quote content to a key that may not read it.
            fault = {"code": error.code.name, "path": error.issues[0].path if error.issues else ""}
            return {address: fault} | self._keep(address, held)
        wanted = self._values(address, result)
        faults = self._keep(address, {key: held[key] for key in held.keys() & wanted.keys()})
        for key, path in wanted.items():
            if (holder := self._holders.get(key, address)) != address:
                return faults | {address: _duplicate(path, holder)} | self._keep(address, held)
        self._holders |= dict.fromkeys(wanted, address)
        if wanted != held:
            self._moved[address] = held, wanted
        if result is not row:
            self.migrations["migrating"] += 1
            if Grant.READ in self._scope.grants and len(self.migrations["migrated"]) < _MOST_MIGRATED:
                before, after = (shown(each, self._scope.caller) for each in (row, result))
                example = {"paths": changed_paths(before, after), "before": before, "after": after}
                self.migrations["migrated"].append(_named(address) | example)
        return faults

    def _values(self, address: Address, row: JsonObject) -> _Values:
        return {each.digest: each.term.path for each in values_in(self._route, address, row)}

    def _keep(self, address: Address, values: _Values) -> _Faults:
        """Leave a row its values. A row that would have taken one fails, and keeps its own in turn."""
        faults, keeping = {}, [(address, values)]
        for keeper, kept in keeping:
            for key, path in kept.items():
                taker = self._holders.setdefault(key, keeper)
                if taker in self._moved and key not in self._moved[taker][0]:
                    held, wanted = self._moved.pop(taker)
                    for each in wanted.keys() - held.keys():
                        del self._holders[each]
                    self._holders[key], faults[taker] = keeper, _duplicate(path, keeper)
                    keeping.append((taker, held))
                    self.migrations["migrating"] -= 1
                    examples = self.migrations["migrated"]
                    examples[:] = (each for each in examples if each | _named(taker) != each)
        return faults

    def _result(self, address: Address, row: JsonObject) -> JsonObject:
        """The row as the run would leave it. Raises what the new pack says against that."""
        route = self._route
        if self.migrations:
            state = State(self._now, {address: Slot(row, row["revision"])})
            outcome = plan_migration(route, address, self._scope.caller).decide(state)
            if outcome.row and outcome.status == "updated":
                return outcome.row
        # Its next write starts from what the org's earlier migrations make of it.
        record = public(row if self.migrations else migrated(self._route, row))
        check_envelope(route, record)
        check_variant(route, address, record)
        check_content(route, address.variant, record)
        return row


def _duplicate(path: Path, holder: Address) -> JsonObject:
    return {"code": Code.UNIQUE_CONFLICT.name, "path": pointer(*path), "holder": holder.record_id}


def _named(address: Address) -> JsonObject:
    return {"recordId": address.record_id, "variant": address.variant}


async def _scan(tenant: Tenant, stored: ContentType, judge: _Judge, deadline: float) -> JsonObject:
    entry: JsonObject = {"scanned": 0, "complete": True, "failing": 0, "expiring": 0, "examples": []}
    async with aclosing(records.walk(tenant, stored, None)) as steps:
        async for rows in steps:
            if entry["scanned"] and (entry["scanned"] >= MOST_ROWS or time.monotonic() > deadline):
                return entry | {"complete": not rows}
            entry["scanned"] += len(rows)
            for faults in await paced(starmap(judge, rows)):
                for address, fault in faults.items():
                    entry["failing"] += 1
                    entry["expiring"] += fault["code"] == _EXPIRED
                    if len(entry["examples"]) < _MOST_EXAMPLES:
                        entry["examples"].append(_named(address) | fault)
    return entry


def _same_rules(before: Catalog, old: ContentType, after: Catalog, new: ContentType) -> bool:
    rules = attrgetter("profile", "fields", "expiry", "unique")
    return rules(old) == rules(new) and same(_schemas(before, old), _schemas(after, new))


def _schemas(catalog: Catalog, content_type: ContentType) -> list[Json]:
    return [
        declared["schema"]
        for pack in catalog.packs.values()
        for owner in pack.get("objectTypes") or ()
        for declared in owner["contentTypes"]
        if (owner["id"], declared["id"]) == (content_type.object_type, content_type.id)
        and declared.get("schema")
    ]
