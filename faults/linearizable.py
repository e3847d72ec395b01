"""Whether one record's operations have a serial order that keeps real time and gives every answer.

This is Wing and Gong's search, which visits each set of operations and state once.
"""

import heapq
from collections.abc import Iterator, Sequence
from math import inf

from faults.journal import Operation
from faults.stored import Kept, State

_OBSERVATIONS = ("found", "unchanged", "RECORD_NOT_FOUND", "REVISION_CONFLICT")
_MOST_STEPS = 500_000


def perform(operation: Operation, state: State) -> tuple[str, int, State]:
    """What a correct service does: its outcome, the revision that it tells, and the state that it leaves."""
    action, current = operation.action, state.revision if state.live else 0
    if action != "write" and not state.live:
        return "RECORD_NOT_FOUND", 0, state
    if action == "read":
        return "found", current, state
    if operation.expected not in (None, current, state.revision):
        return "REVISION_CONFLICT", current, state
    revision = state.revision + 1
    if action == "delete":
        return "deleted", revision, State(0 if operation.key[0] == "untracked" else revision)
    data = frozenset(((dict(state.data) if action == "patch" else {}) | operation.data).items())
    if data == state.data:
        return "unchanged", current, state
    return "updated" if state.live else "created", revision, State(revision, data, live=True)


def disorder(operations: Sequence[Operation], kept: Kept) -> Iterator[str]:
    """An unanswered mutation may have committed at any time after it was sent or, if not kept, never."""
    traces = {each.token: each for each in kept.traces}
    final = kept.row or (kept.ledger[-1].state if kept.ledger else State())
    operations = sorted(operations, key=lambda each: each.started)
    certain = [
        each
        for each in operations
        if each.acknowledged or each.outcome in _OBSERVATIONS or each.token in traces
    ]
    erases = bool(operations) and operations[0].key[0] in ("tracked", "untracked")
    doubtful = [
        e for e in operations if erases and e.possible and not e.acknowledged and e.token not in traces
    ]

    def after(operation: Operation, state: State) -> State | None:
        """None if the operation cannot have met this state."""
        outcome, revision, left = perform(operation, state)
        if operation.outcome != "unknown" and (operation.outcome, operation.revision) != (outcome, revision):
            return None
        if outcome == "found" and operation.data != dict(state.data):
            return None
        trace = traces.get(operation.token)
        as_kept = not trace or (left == trace.state != state and trace.body in (None, state.data))
        return left if as_kept else None

    # `done` and `used` have a bit for each certain and doubtful operation. Plainer explanations come first.
    frontier, furthest = [(0, 0, 0, 0, 0, State())], 0
    seen: set[tuple[int, int, State]] = set()
    while frontier and len(seen) < _MOST_STEPS:
        *_, done, used, state = heapq.heappop(frontier)
        first = (~done & (done + 1)).bit_length() - 1
        if first == len(certain) and state == final:
            return
        furthest, moves, deadline = max(furthest, first), [], inf
        for index in range(first, len(certain)):
            if certain[index].started > deadline:
                break
            if not done >> index & 1:
                deadline = min(deadline, certain[index].settled)
                if (left := after(certain[index], state)) is not None:
                    moves.append((done | 1 << index, used, left))
        # An operation that changes nothing loses nothing by going first.
        if looks := [move for move in moves if move[2] == state]:
            moves = looks[:1]
        else:
            for index, each in enumerate(doubtful):
                if each.started <= deadline and not used >> index & 1:
                    moves.append((done, used | 1 << index, perform(each, state)[2]))
        for move in moves:
            if move not in seen and (move[2] != state or looks):
                seen.add(move)
                heapq.heappush(frontier, (move[1].bit_count(), -move[0].bit_count(), len(seen), *move))
    if frontier:
        yield f"no serial order was found in {_MOST_STEPS:,} steps"
    else:
        stuck = certain[furthest].token if furthest < len(certain) else "the stored row"
        yield f"it is not linearizable: no serial order explains {stuck}"
