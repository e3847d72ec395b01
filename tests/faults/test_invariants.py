"""The fault harness's checks that span records each pass a correct history, and fail a doctored one."""

import pytest

from faults.checker import bad_answers, violations
from faults.journal import ACCOUNTS, Claim, Exchange, Journal, Operation, Pause, Snapshot
from faults.runs import wrong_runs
from faults.stored import Kept, State, Trace


class World:
    """Acknowledged writes, stored as a correct service stores them. Each takes a tenth of a second."""

    def __init__(self):
        self.journal, self.records = Journal(), {}

    def write(self, content_type, record_id, at, lease=None, **data):
        key, token = (content_type, record_id), f"t{len(self.journal.operations)}"
        kept, data = self.records.setdefault(key, Kept()), data | {"written": token}
        revision = len(kept.history) + 1
        answer = {"outcome": "updated" if kept.row else "created", "revision": revision, "ended": at + 0.1}
        self.journal.operations.append(
            Operation(token, "write", key, data, lease=lease, started=at, **answer)
        )
        self.journal.feed.append((key, revision))
        kept.row = State(revision, frozenset(data.items()), live=True)
        kept.history.append(Trace(token, kept.row, f"{at:04.1f}"))

    def verdict(self):
        return "\n".join(violations(self.journal, self.records, []))


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize(
    ("at", "seen", "expected"),
    [
        ("01.0", [(1, 100), (1, 100)], ""),
        ("03.0", [(2, 90), (2, 110)], ""),
        ("03.0", [(2, 90), (1, 100)], "has the total 990"),
        ("03.0", [(1, 100), (1, 100)], "but the history another"),
    ],
)
def test_a_snapshot_has_the_total_and_the_revisions_of_its_time(world, at, seen, expected):
    for account in ACCOUNTS:
        world.write("accounts", account, 0, balance=100)
    world.write("accounts", ACCOUNTS[0], 2, balance=90)
    world.write("accounts", ACCOUNTS[1], 2, balance=110)
    world.journal.parked += ACCOUNTS
    accounts = dict.fromkeys(ACCOUNTS, (1, 100)) | dict(zip(ACCOUNTS, seen, strict=False))
    world.journal.snapshots.append(Snapshot(at, accounts))
    assert expected in world.verdict() if expected else world.verdict() == ""


@pytest.mark.parametrize(("released", "shared"), [(1, False), (2.05, False), (3, True), (None, True)])
def test_a_unique_value_is_taken_only_once_it_can_have_been_given_up(world, released, shared):
    world.write("names", "first", 0, name="a")
    world.write("names", "second", 2, name="a")
    if released:
        world.write("names", "first", released, name="b")
    assert world.verdict() == ("t0 and t1 held the unique value a at once" if shared else "")


@pytest.mark.parametrize(
    ("attempt", "claimed", "writes", "expected"),
    [
        (2, 3, [("new", 4)], ""),
        (2, 1.3, [("new", 4)], "leased again while its lease lasted"),
        (1, 3, [("new", 4)], "was leased twice"),
        (2, 3, [("old", 4)], "a lease that had passed to another"),
        (2, 3, [("old", 2), ("new", 4)], "analysed twice"),
        (2, 3, [], "is not analysed"),
    ],
)
def test_a_task_has_one_holder_and_is_done_once(world, attempt, claimed, writes, expected):
    world.write("accounts", "a", 0)
    world.journal.claims += [
        Claim("a", 1, 1, "old", 1, 1.1),
        Claim("a", 1, attempt, "new", claimed, claimed + 0.1),
    ]
    for lease, at in writes:
        world.write("analysis", "a", at, lease, of=1)
    assert expected in world.verdict() if expected else world.verdict() == ""


@pytest.mark.parametrize(
    ("port", "seconds", "status", "code", "is_bad"),
    [
        (1, 14, 503, "STORAGE_UNAVAILABLE", False),
        (1, 16, 503, "STORAGE_UNAVAILABLE", True),
        (2, 16, 503, "STORAGE_UNAVAILABLE", False),
        (2, 21, 503, "STORAGE_UNAVAILABLE", True),
        (1, 1, 500, "INTERNAL", True),
        (1, 60, 0, "NO_ANSWER", True),
        (1, 1, 0, "", False),
    ],
)
def test_an_outage_is_told_in_time_unless_the_worker_was_paused(port, seconds, status, code, is_bad):
    journal = Journal(
        exchanges=[Exchange(port, "/", 0, seconds, status, code)], onsets=[0.5, 30], pauses=[Pause(2, 1, 5)]
    )
    assert len(list(bad_answers(journal))) == is_bad


@pytest.mark.parametrize(
    ("state", "updated", "history", "expected"),
    [
        ("done", 1, [("run", "1,")], []),
        ("failed", 1, [("run", "1,")], ["did not count"]),
        ("done", 2, [("run", "1,")], ["did not count"]),
        ("done", 1, [], ["has the revision None"]),
        ("done", 1, [("run", "1,"), ("run", "1,1,")], ["has the revision ('run', '1,1,')"]),
    ],
)
def test_a_run_changes_and_counts_each_record_once(state, updated, history, expected):
    ended = {"runId": "run", "state": state, "counts": {"updated": updated, "failed": 0}}
    found = wrong_runs([("run", "1,")], [ended], {"a": history})
    assert all(part in each for part, each in zip(expected, found, strict=True))


@pytest.mark.parametrize(("next_served", "faults"), [(11, 0), (16, 1)])
def test_a_query_may_run_out_of_time_only_as_an_outage_ends(next_served, faults):
    journal = Journal()
    journal.exchanges.append(Exchange(1, "/v1/query", 0, 10, 422, "QUERY_TOO_EXPENSIVE"))
    journal.exchanges.append(Exchange(1, "/v1/query", 10.5, next_served, 200, ""))
    assert len(list(bad_answers(journal))) == faults
