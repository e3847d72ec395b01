"""A run is a named set of mutations: who may add to it, its state, and what it tells of a failure."""

import secrets
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import orjson

from memorix_data.errors import Code, MemorixError
from memorix_data.format.address import Address
from memorix_data.format.times import MILLISECOND, Instant
from memorix_data.format.values import JsonObject
from memorix_data.rules.commands import Command, EntryName, Lane, Outcome, RowCommand, State, row_entry
from memorix_data.scope import Grant, Scope

RunState: TypeAlias = Literal["running", "done", "failed", "cancelled"]

STATUSES = ("created", "updated", "unchanged", "deleted", "failed")
MOST_FAILURES = 100
SILENCE = 60_000 * MILLISECOND
"""A run that was never opened is done this long after its last mutation."""
UNOPENED = "mutations"
"""The kind of such a run."""
_MOST_ISSUES = 10
_LONGEST_PATH = 200


@dataclass(frozen=True, slots=True)
class Part:
    """A command's place in a run."""

    run_id: str
    scope: Scope
    carried: bool = False
    """Whether the service sends it, for a run that it carries on. It then runs once, however often sent."""


class RunRefusal(MemorixError):
    """The run takes nothing from this caller, so the refusal is not counted in it."""


def new_run(
    scope: Scope, kind: str, now: Instant, *, run_id: str | None = None, request: JsonObject | None = None
) -> JsonObject:
    """A run as it is stored. The service carries on one that has a `request`."""
    run = {
        "_id": run_id or f"{kind}-{secrets.token_hex(6)}",
        "kind": kind,
        "caller": scope.caller,
        "keyId": scope.key_id,
        "state": "running",
        "startedAt": now,
        "updatedAt": now,
    }
    if request is not None:
        work = {"request": request, "agentIds": scope.agent_ids, "grants": sorted(scope.grants)}
        run |= {"carried": True, "work": orjson.dumps(work).decode()}
    return run


def check_caller(run: JsonObject, scope: Scope) -> None:
    if run["caller"] != scope.caller and Grant.ADMIN not in scope.grants:
        raise RunRefusal(Code.FORBIDDEN, f"The run {run['_id']!r} belongs to the caller {run['caller']!r}.")


def check_open(run: JsonObject, part: Part) -> None:
    check_caller(run, part.scope)
    if "undoneBy" in run or run["state"] == "cancelled" or (part.carried and "carried" not in run):
        raise closed(run, run["state"])
    if "carried" in run and not part.carried:
        raise RunRefusal(Code.RUN_EXISTS, f"The service is carrying on the run {run['_id']!r}.")


def closed(run: JsonObject, state: RunState) -> RunRefusal:
    how = "was undone" if "undoneBy" in run else "was cancelled" if state == "cancelled" else "has ended"
    return RunRefusal(Code.RUN_CLOSED, f"The run {run['_id']!r} {how}.")


def state_of(run: JsonObject, now: Instant, active_at: Instant) -> RunState:
    """Lapses and silences are not stored. `active_at` is the time of the run's last mutation."""
    stored: RunState = run["state"]
    if stored != "running" or "carried" in run:
        return stored
    if "leaseUntil" in run:
        return "running" if now <= run["leaseUntil"] else "failed"
    return "running" if now < active_at + SILENCE else "done"


def failure_of(command: Command, error: MemorixError) -> JsonObject:
    """Where and why, with no message: a message may quote the record."""
    address = command.address if isinstance(command, RowCommand | Refused) else None
    # The name of a key in `_metadata` may be private too.
    issues = [
        {
            "path": "/_metadata"
            if each.path.startswith("/_metadata")
            else each.to_json()["path"][:_LONGEST_PATH],
            "code": each.code,
        }
        for each in error.issues[:_MOST_ISSUES]
    ]
    return {
        **(address.to_json() if address else error.about),
        "error": {"code": error.code.name, "issues": issues},
    }


@dataclass(slots=True)
class Refused(Command):
    """Stands for what failed before it could be decided, so that its run counts it."""

    lane: ClassVar[Lane] = Lane.WRITE
    error: MemorixError
    address: Address | None = None
    name: EntryName = ()

    @property
    def record_ids(self) -> tuple[str, ...]:
        return ()

    @property
    def entry_name(self) -> EntryName:
        return row_entry(self.address) if self.address else self.name

    def decide(self, state: State) -> Outcome:
        raise self.error
