"""The fault harness's checker passes every correct history of a record, and fails each doctored one."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faults.checker import violations
from faults.journal import POLICIES, Journal, Operation
from faults.stored import Kept, State, Trace, View

STORY = ["write", "patch", "delete", "patch", "write", "read", "patch", "patch"]
MUTATIONS = ["write", "patch", "delete"]


class History:
    """A correct service's work on one record, a second apart. `?` commits unanswered, and `!` never does."""

    def __init__(self, policy, actions=STORY, lasting=0.5):
        self.key, self.journal, self.kept = (policy, "a"), Journal(), Kept()
        self.operations, self.revision, self.data = self.journal.operations, 0, None
        for time, step in enumerate(actions):
            action, token = step.rstrip("?!"), f"t{time}"
            data = {"write": {"written": token}, "patch": {f"c{time % 3}": token}}.get(action, {})
            sent = Operation(token, action, self.key, data, started=time, ended=time + lasting)
            answer = {} if step.endswith("!") else self._apply(sent)
            self.operations.append(sent if step.endswith("?") else replace(sent, **answer))

    def _apply(self, sent):
        kept, before, policy = self.kept, self.data, self.key[0]
        if before is None and sent.action != "write":
            return {"outcome": "RECORD_NOT_FOUND"}
        if sent.action == "read":
            return {"outcome": "found", "revision": self.revision, "data": before}
        revision = self.revision = self.revision + 1
        self.data = {"write": sent.data, "patch": (before or {}) | sent.data, "delete": None}[sent.action]
        if self.data or policy == "logical":
            state = State(revision, frozenset((self.data or {}).items()), bool(self.data))
            kept.history.append(Trace(sent.token, state))
        elif policy == "tracked":
            kept.ledger.append(Trace(sent.token, State(revision), body=frozenset(before.items())))
            kept.history = []
        else:
            kept.history, self.revision = [], 0
        self.journal.feed.append((self.key, revision if kept.history else None))
        self.settle()
        return {
            "outcome": "deleted" if not self.data else "updated" if before else "created",
            "revision": revision,
        }

    def settle(self):
        self.kept.row = self.kept.history[-1].state if self.kept.history else None

    def edit(self, index, **changes):
        self.operations[index] = replace(self.operations[index], **changes)

    def add(self, action, outcome, started=20, **more):
        more = {"key": self.key, "ended": started + 1} | more
        self.operations.append(Operation("extra", action, outcome=outcome, started=started, **more))

    def verdict(self, *views):
        return "\n".join(violations(self.journal, {self.key: self.kept}, views))


@settings(max_examples=300)
@given(
    st.sampled_from(POLICIES),
    st.lists(
        st.sampled_from(["read", *(each + end for each in MUTATIONS for end in ("", "?", "!"))]), max_size=12
    ),
    st.sampled_from([0.5, 3.5]),
)
def test_any_correct_history_passes_however_its_requests_overlap(policy, actions, lasting):
    assert History(policy, actions, lasting).verdict() == ""


@pytest.mark.parametrize("policy", POLICIES)
def test_an_unanswered_write_may_commit_after_later_ones(policy):
    history = History(policy, ["write", "read", "write?", "read", "delete"])
    history.edit(2, started=-2, ended=-1)
    assert history.verdict() == ""


FAULTS = []
DISORDER = "not linearizable"


def planted(expected, policies=POLICIES):
    def register(plant):
        FAULTS.extend(pytest.param(p, plant, expected, id=f"{plant.__name__}-{p}") for p in policies)

    return register


@planted("is lost")
def last_write_rolled_back(history):
    history.kept.history.pop()
    history.settle()


@planted("is lost")
def whole_record_vanished(history):
    history.kept.history.clear()
    history.settle()


@planted("is lost", ["tracked"])
def ledger_entry_vanished(history):
    history.kept.ledger.clear()


@planted("applied twice")
def retried_after_its_commit(history):
    history.kept.history.append(history.kept.history[-1])


@planted("refused or never sent")
def refused_but_stored(history):
    history.edit(-1, outcome="BUSY")


@planted(DISORDER)
def deleted_record_came_back(history):
    history.add("delete", "deleted", revision=history.revision + 1)


@planted(DISORDER)
def revision_given_twice(history):
    history.edit(1, revision=1)


@planted(DISORDER)
def later_request_got_a_lower_revision(history):
    history.edit(6, started=20, ended=21)


@planted(DISORDER)
def revision_taken_by_no_mutation(history):
    del history.operations[1]


@planted(DISORDER)
def patch_overwrote_another(history):
    token, state, *_ = history.kept.history.pop()
    history.kept.history.append(Trace(token, state._replace(data=state.data - {("c0", "t6")})))
    history.settle()


@planted(DISORDER, ["tracked"])
def wrong_body_in_the_ledger(history):
    history.kept.ledger[0] = history.kept.ledger[0]._replace(body=frozenset())


@planted(DISORDER)
def creation_called_an_update(history):
    history.edit(4, outcome="updated")


@planted(DISORDER)
def stale_read(history):
    history.edit(5, started=20, ended=21)


@planted(DISORDER)
def read_of_data_that_nobody_wrote(history):
    history.edit(5, data={"written": "nobody"})


@planted(DISORDER)
def read_that_went_back_during_a_slow_write(history):
    history.edit(-1, ended=30)
    before, last = (each.state for each in history.kept.history[-2:])
    history.add("read", "found", 20, revision=last.revision, data=dict(last.data))
    history.add("read", "found", 22, revision=before.revision, data=dict(before.data))


@planted(DISORDER)
def live_record_not_found(history):
    history.add("patch", "RECORD_NOT_FOUND")


@planted(DISORDER)
def condition_ignored(history):
    history.edit(-1, expected=history.revision - 2)


@planted(DISORDER)
def condition_refused_though_it_held(history):
    history.add("patch", "REVISION_CONFLICT", expected=history.revision, revision=history.revision)


@planted(DISORDER)
def new_content_called_unchanged(history):
    history.add("write", "unchanged", data={"written": "extra"}, revision=history.revision)


@planted("was answered CONTENT_INVALID")
def unexpected_refusal(history):
    history.add("write", "CONTENT_INVALID")


@planted("not the last revision")
def row_behind_its_history(history):
    history.kept.row = history.kept.history[-2].state


@planted("not a run from")
def hole_in_the_history(history):
    del history.kept.history[-2]


@planted("ledger entry exists", ["logical", "untracked"])
def stray_ledger_entry(history):
    history.kept.ledger.append(Trace("t2", State(3)))


@planted("deleted row was kept", ["tracked", "untracked"])
def erased_row_kept(history):
    history.kept.history.insert(0, Trace("t2", State(3)))


@planted("committed in part")
def atomic_batch_torn(history):
    history.edit(-1, outcome="unknown", atomic_batch="b")
    history.add("write", "unknown", key=("logical", "b"), atomic_batch="b")


@planted("the change feed gave")
def event_skipped(history):
    del history.journal.feed[-2]


@planted("the change feed gave", ["logical", "tracked"])
def event_repeated(history):
    history.journal.feed.insert(0, history.journal.feed[0])


@planted("did not give its erasure", ["tracked", "untracked"])
def event_of_a_write_that_left_nothing(history):
    history.journal.feed.append(((history.key[0], "b"), 1))


@pytest.mark.parametrize(("policy", "plant", "expected"), FAULTS)
def test_a_planted_fault_is_found(policy, plant, expected):
    history = History(policy)
    assert history.verdict() == ""
    plant(history)
    assert expected in history.verdict()


def test_a_view_has_to_show_each_live_row_once_and_nothing_else():
    history = History("logical")

    def verdict(*values):
        return history.verdict(View("it", POLICIES, "written", [(history.key, each) for each in values]))

    assert verdict("t4") == ""
    assert "it lacks" in verdict()
    assert "which no row has" in verdict("t4", "t0")
    assert "which no row has" in verdict("t4", "t4")
