"""The journal, held against what is kept. Each check yields what is wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from math import inf
from typing import NamedTuple

from faults.journal import ACCOUNTS, LEASE_SECONDS, OPENING_BALANCE, Journal, Key, Operation
from faults.linearizable import disorder
from faults.stored import Kept, View

PROMISED_SECONDS = 15
_CLOCK_SLACK_SECONDS = 0.01
_REFUSALS = {"RECORD_NOT_FOUND", "REVISION_CONFLICT", "UNIQUE_CONFLICT", "LEASE_LOST", "BATCH_ABORTED"}
_OUTAGES = {"BUSY", "STORAGE_UNAVAILABLE", "INDEX_NOT_READY"}

Records = Mapping[Key, Kept]


def violations(journal: Journal, records: Records, views: Sequence[View]) -> list[str]:
    operations: dict[Key, list[Operation]] = defaultdict(list)
    for operation in journal.operations:
        operations[operation.key].append(operation)
    events: dict[Key, list[int | None]] = defaultdict(list)
    for key, revision in journal.feed:
        events[key].append(revision)
    found = []
    for key in sorted({*operations, *events, *records}):
        kept = records.get(key, Kept())
        faults = (
            *_strangers(operations[key], kept),
            *_losses(key[0], operations[key], kept),
            *disorder(operations[key], kept),
            *_broken_history(key[0], kept),
            *_wrong_events(key[0], events[key], kept),
        )
        found += [f"{' '.join(key)}: {fault}" for fault in faults]
    for check in (_torn_batches, _wrong_snapshots, _shared_values, _shared_leases, _undone_work):
        found += check(journal, records)
    return [*found, *(fault for view in views for fault in _wrong_view(view, records)), *bad_answers(journal)]


def _strangers(operations: Sequence[Operation], kept: Kept) -> Iterator[str]:
    possible = {each.token for each in operations if each.possible}
    for token, times in Counter(each.token for each in kept.traces).items():
        if token not in possible:
            yield f"{token} is stored, but was refused or never sent"
        elif times > 1:
            yield f"{token} was applied twice"


def _losses(policy: str, operations: Sequence[Operation], kept: Kept) -> Iterator[str]:
    """Each acknowledged mutation is stored, unless a delete can have erased it."""
    stored = {each.token for each in kept.traces}
    last_delete = max((e.settled for e in operations if e.action == "delete" and e.possible), default=-inf)
    in_ledger = kept.ledger[-1].state.revision if kept.ledger else 0
    for each in operations:
        erased = each.started < last_delete if policy == "untracked" else each.revision < in_ledger
        has_to_stay = not erased or (policy, each.action) == ("tracked", "delete")
        if each.acknowledged and has_to_stay and each.token not in stored:
            yield f"{each.token}, acknowledged at revision {each.revision}, is lost"


def _broken_history(policy: str, kept: Kept) -> Iterator[str]:
    if kept.row != (kept.history[-1].state if kept.history else None):
        yield "the row is not the last revision in its history"
    if kept.ledger and policy != "tracked":
        yield "a ledger entry exists under this policy"
    if policy in ("tracked", "untracked") and not all(each.state.live for each in kept.history):
        yield "a deleted row was kept"
    first = kept.ledger[-1].state.revision + 1 if kept.ledger else 1
    revisions = [each.state.revision for each in kept.history]
    if revisions != list(range(first, first + len(revisions))):
        yield f"the history holds revisions {revisions}, not a run from {first}"


def _wrong_events(policy: str, events: Sequence[int | None], kept: Kept) -> Iterator[str]:
    """The feed gives each kept revision once and in order. Before those, it may give erased ones."""
    told, stored = [each for each in events if each], [each.state.revision for each in kept.history]
    erased = told[: len(told) - len(stored)] if policy in ("tracked", "untracked") else []
    if told != erased + stored or (policy == "tracked" and told != sorted(set(told))):
        yield f"the change feed gave the revisions {told}, but the history holds {stored}"
    if told and not kept.row and None not in events:
        yield "the change feed did not give its erasure"


def _wrong_view(view: View, records: Records) -> Iterator[str]:
    rows = {
        key: dict(kept.row.data) for key, kept in records.items() if kept.row and key[0] in view.content_types
    }
    wanted = Counter((key, data[view.path]) for key, data in rows.items() if view.path in data)
    shown = Counter(view.shown)
    yield from (f"{view.name} lacks {each}" for each in wanted - shown)
    yield from (f"{view.name} has {each}, which no row has" for each in shown - wanted)


def _torn_batches(journal: Journal, records: Records) -> Iterator[str]:
    """An item that is not kept says nothing where a delete erases."""
    stored = {trace.token for kept in records.values() for trace in kept.traces}
    fates: dict[str, set[bool]] = defaultdict(set)
    for each in journal.operations:
        if each.atomic_batch and (each.token in stored or each.key[0] not in ("tracked", "untracked")):
            fates[each.atomic_batch].add(each.token in stored)
    yield from (f"atomic batch {batch} committed in part" for batch, fate in fates.items() if len(fate) > 1)


def _wrong_snapshots(journal: Journal, records: Records) -> Iterator[str]:
    """Each has the opening total, and is what the history still says of its time."""
    for at, accounts in journal.snapshots:
        if (total := sum(balance for _, balance in accounts.values())) != OPENING_BALANCE * len(ACCOUNTS):
            yield f"the snapshot at {at} has the total {total}"
        for account, (revision, _) in accounts.items():
            history = records["accounts", account].history
            if revision != max((each.state.revision for each in history if each.written_at <= at), default=0):
                yield f"the snapshot at {at} has revision {revision} of {account}, but the history another"


class _Hold(NamedTuple):
    """A record had a unique value from one mutation until the next, if there was one."""

    value: str
    taker: Operation
    until: float


def _shared_values(journal: Journal, records: Records) -> Iterator[str]:
    sent = {each.token: each for each in journal.operations if each.key[0] == "names"}
    holds: list[_Hold] = []
    for (content_type, _), kept in records.items():
        if content_type == "names":
            steps = [sent[each.token] for each in kept.history if each.token in sent]
            ends = [*(each.started for each in steps[1:]), inf]
            holds += (_Hold(e.data["name"], e, end) for e, end in zip(steps, ends, strict=False) if e.data)
    for one, other in combinations(holds, 2):
        if one.value == other.value and one.taker.key != other.taker.key:
            end = min(one.until, other.until)
            if end == inf or max(one.taker.settled, other.taker.settled) < end:
                yield f"{one.taker.token} and {other.taker.token} held the unique value {one.value} at once"


def _shared_leases(journal: Journal, records: Records) -> Iterator[str]:
    """A task passes on only once it is done or its lease is over, and then the old lease writes nothing."""
    stored = {trace.token for kept in records.values() for trace in kept.history}
    finished = {
        each.lease: each.started for each in journal.operations if each.lease and each.token in stored
    }
    for one, later in pairwise(sorted(journal.claims)):
        if one.record_id == later.record_id:
            written = finished.get(one.lease)
            if one[:3] == later[:3]:
                yield f"attempt {one.attempt} at {one.record_id} was leased twice"
            elif written is not None and written > later.ended:
                yield f"a write of {one.record_id} committed under a lease that had passed to another"
            elif written is None and later.ended + _CLOCK_SLACK_SECONDS < one.started + LEASE_SECONDS:
                yield f"{one.record_id} was leased again while its lease lasted"


def _undone_work(journal: Journal, records: Records) -> Iterator[str]:
    for (content_type, account), kept in records.items():
        if content_type == "accounts" and kept.row:
            done = [
                dict(each.state.data)["of"] for each in records.get(("analysis", account), Kept()).history
            ]
            if done != sorted(set(done)):
                yield f"a revision of {account} was analysed twice, or after a later one"
            if done[-1:] != [kept.row.revision] and account not in journal.parked:
                yield f"the queue is empty, but the last revision of {account} is not analysed"


def bad_answers(journal: Journal) -> Iterator[str]:
    """A request is served, refused by a rule, or soon told of an outage. Only a paused worker may be late."""
    served = [each.ended for each in journal.exchanges if (each.path, each.status) == ("/v1/query", 200)]
    for port, path, started, ended, status, code in journal.exchanges:
        if code == "QUERY_TOO_EXPENSIVE" and any(0 < each - ended < 2 for each in served):
            continue  # its time ran out as the outage ended, and the service then cannot tell the cause
        if code and code not in _REFUSALS | _OUTAGES:
            yield f"{path} was answered {status} {code}"
        elif status == 503:
            woke = (each.ended for each in journal.pauses if each.port == port and each.started < ended)
            waited = ended - max([started, *woke, *(each for each in journal.onsets if each < ended)])
            if waited > PROMISED_SECONDS:
                yield f"{path} waited {waited:.1f} s of an outage for its 503"
    for each in journal.operations:
        if each.outcome.isupper() and each.outcome not in {*_REFUSALS, "BUSY"}:
            yield f"{each.token} was answered {each.outcome}"
