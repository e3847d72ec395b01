"""Whether what is stored is one serial order of the journal that keeps every acknowledgement.

A mutation whose outcome is unknown may have committed at any time after it was sent, or never.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from faults.journal import Key, Mutation
from faults.stored import Deletion, Kept, Listing, Served, State

_REFUSALS = ("RECORD_NOT_FOUND", "BUSY")


def violations(
    journal: Sequence[Mutation], kept: Mapping[Key, Kept], served: Mapping[Key, Served]
) -> list[str]:
    by_key: dict[Key, list[Mutation]] = defaultdict(list)
    for mutation in journal:
        by_key[mutation.key].append(mutation)
    found = list(_torn_batches(journal, kept))
    for key in sorted({*by_key, *kept, *served}):
        each = kept.get(key, Kept())
        faults = (
            *_Address(key[0], by_key[key], each).faults(),
            *_disagreements(key[0], each),
            *_misreports(each, served.get(key, Served())),
        )
        found += [f"{' '.join(key)}: {fault}" for fault in faults]
    return found


def _disagreements(policy: str, kept: Kept) -> Iterator[str]:
    """Row, history, directory and ledger, held against each other."""
    row = kept.row
    if row != (kept.history[-1] if kept.history else None):
        yield "the row is not the last revision in its history"
    if kept.listing != (row and Listing(row.title, row.deleted)):
        yield "the directory disagrees with the row"
    if kept.ledger and policy != "tracked":
        yield "a ledger entry exists under this policy"
    if policy != "logical" and any(state.deleted for state in kept.history):
        yield "a deleted row was kept"
    first = kept.ledger[-1].revision + 1 if kept.ledger else 1
    revisions = [state.revision for state in kept.history]
    if revisions != list(range(first, first + len(revisions))):
        yield f"the history holds revisions {revisions}, not a run from {first}"
    if any(later.revision < earlier.revision + 2 for earlier, later in pairwise(kept.ledger)):
        yield "the ledger deletes twice with no write between"


def _misreports(kept: Kept, served: Served) -> Iterator[str]:
    present = kept.row if kept.row and not kept.row.deleted else None
    pairs: dict[str, tuple[Any, Any]] = {
        "row": (served.row, present),
        "history": ([(s, s.token) for s in served.history], [(s, s.token) for s in kept.history]),
        "ledger": (served.ledger, kept.ledger),
        "directory": (served.listed, present is not None),
    }
    for name, (answer, truth) in pairs.items():
        if answer != truth:
            yield f"the API's {name} is not what is stored"


def _torn_batches(journal: Sequence[Mutation], kept: Mapping[Key, Kept]) -> Iterator[str]:
    """Only `logical` keeps every trace, so only its items tell whether an unanswered batch committed."""
    stored = {state.token for each in kept.values() for state in each.history}
    fates: dict[str, set[bool]] = defaultdict(set)
    for mutation in journal:
        if mutation.atomic_batch and (mutation.policy == "logical" or mutation.token in stored):
            fates[mutation.atomic_batch].add(mutation.token in stored)
    yield from (f"atomic batch {batch} committed in part" for batch, fate in fates.items() if len(fate) > 1)


class _Address:
    """One address's mutations, held against what is kept for it."""

    def __init__(self, policy: str, mutations: list[Mutation], kept: Kept) -> None:
        self._policy, self._mutations, self._kept = policy, mutations, kept
        self._by_token = {mutation.token: mutation for mutation in mutations}
        self._acknowledged = [mutation for mutation in mutations if mutation.acknowledged]
        self._deletes = [each for each in mutations if each.action == "delete" and each.possible]
        traces: list[Deletion | State] = [*kept.ledger, *kept.history]
        self._traces = [(each.revision, each.token) for each in traces]

    def faults(self) -> Iterator[str]:
        strangers = list(self._strangers())
        yield from strangers or (*self._losses(), *self._disorder(), *self._wrong_contents())
        yield from self._wrong_refusals()

    def _strangers(self) -> Iterator[str]:
        seen = set()
        for revision, token in self._traces:
            mutation = self._by_token.get(token)
            if mutation is None or not mutation.possible:
                yield f"revision {revision} is by {token}, which was refused or never sent"
            elif token in seen:
                yield f"{token} was applied twice"
            elif mutation.acknowledged and mutation.revision != revision:
                yield f"{token} was acknowledged at revision {mutation.revision} but stored at {revision}"
            seen.add(token)

    def _losses(self) -> Iterator[str]:
        """Each acknowledged mutation is stored, unless a delete can have erased it."""
        stored = {token for _, token in self._traces}
        for mutation in self._acknowledged:
            if mutation.token not in stored and not self._may_be_erased(mutation):
                yield f"{mutation.token}, acknowledged at revision {mutation.revision}, is lost"

    def _may_be_erased(self, mutation: Mutation) -> bool:
        if self._policy == "logical":
            return False
        if self._policy == "tracked":
            ledger = self._kept.ledger
            return mutation.action != "delete" and bool(ledger) and mutation.revision < ledger[-1].revision
        survivors = [self._by_token[state.token] for state in self._kept.history]
        reborn_by = min((each.settled for each in survivors), default=float("inf"))
        return mutation.started < reborn_by and self._may_be_deleted(mutation.started, reborn_by)

    def _may_be_deleted(self, start: float, end: float) -> bool:
        return any(delete.started < end and delete.settled > start for delete in self._deletes)

    def _disorder(self) -> Iterator[str]:
        """No revision is given twice, and none goes to a request sent after a higher one was answered."""
        known = {(each.revision, each.token) for each in self._acknowledged}
        if self._policy == "untracked":
            yield from self._disorder_between_deletes()
            known = set()
        ordered = sorted(known.union(self._traces))
        latest_start = 0.0
        for index, (revision, token) in enumerate(ordered):
            mutation = self._by_token[token]
            if index and ordered[index - 1][0] == revision:
                yield f"revision {revision} was given to both {ordered[index - 1][1]} and {token}"
            if mutation.settled < latest_start:
                yield f"revisions went backwards before {token}, at revision {revision}"
            latest_start = max(latest_start, mutation.started)
        gaps = ordered[-1][0] - len(ordered) if ordered else 0
        placed = {token for _, token in ordered}
        if gaps > sum(each.outcome == "unknown" and each.token not in placed for each in self._mutations):
            yield f"{gaps} revisions were taken by no mutation"

    def _disorder_between_deletes(self) -> Iterator[str]:
        """`untracked` starts again at 1, so two revisions compare only if no delete can lie between."""
        kept = [each for each in self._acknowledged if each.action != "delete"]
        for earlier, later in pairwise(sorted(kept, key=lambda each: each.started)):
            repeats = later.revision == earlier.revision
            backwards = later.revision < earlier.revision and earlier.ended < later.started
            if (repeats or backwards) and not self._may_be_deleted(
                earlier.started, max(earlier.ended, later.ended)
            ):
                yield f"revisions repeat or go backwards from {earlier.token} to {later.token}"

    def _wrong_contents(self) -> Iterator[str]:
        """Each kept revision is its mutation applied to the one before, and so is each ledger body."""
        data: dict[str, Any] | None = None
        for state in self._kept.history:
            mutation = self._by_token[state.token]
            status = "deleted" if mutation.action == "delete" else "created" if data is None else "updated"
            if data is None and mutation.action != "write":
                yield f"{mutation.token} changed a record that did not exist"
            elif (state.data, state.deleted) != (mutation.applied_to(data or {}), status == "deleted"):
                yield f"revision {state.revision} is not {mutation.token} applied to the one before"
            elif mutation.acknowledged and mutation.outcome != status:
                yield f"{mutation.token} was answered {mutation.outcome}, not {status}"
            data = None if state.deleted else state.data
        by_revision = {each.revision: each for each in self._acknowledged}
        for deletion in self._kept.ledger:
            body = _replayed(by_revision, deletion.revision - 1)
            if body is not None and body != deletion.data:
                yield f"the body deleted at revision {deletion.revision} is not what was acknowledged"

    def _wrong_refusals(self) -> Iterator[str]:
        writes = [each for each in self._acknowledged if each.action == "write"]
        for mutation in self._mutations:
            if not mutation.possible and mutation.outcome not in _REFUSALS:
                yield f"{mutation.token} was answered {mutation.outcome}"
            elif mutation.outcome == "RECORD_NOT_FOUND":
                written = max(
                    (each.started for each in writes if each.ended < mutation.started), default=None
                )
                if written is not None and not self._may_be_deleted(written, mutation.ended):
                    yield f"{mutation.token} did not find a record that had been acknowledged"


def _replayed(by_revision: Mapping[int, Mutation], revision: int) -> dict[str, Any] | None:
    """The data at a revision, or None if a step since the last whole write went unanswered."""
    data: dict[str, Any] = {}
    while mutation := by_revision.get(revision):
        data = mutation.applied_to({}) | data
        if mutation.action == "write":
            return data
        revision -= 1
    return None
