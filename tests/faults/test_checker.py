"""The fault harness's checker passes every serial history, and fails each planted fault."""

from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faults.checker import violations
from faults.journal import POLICIES, Mutation
from faults.stored import Deletion, Kept, Listing, Served, State

STORY = ["write", "patch", "delete", "patch", "write", "patch", "patch"]


class History:
    """A correct service's work on one address. An action that ends in `?` commits but is not answered."""

    def __init__(self, policy, actions=STORY):
        self.key, self.journal, self.kept = (policy, "a"), [], Kept()
        self.revision = 0
        for time, action in enumerate(actions):
            mutation = Mutation(f"c{time % 3}-{time}", action.rstrip("?"), policy, "a", time, time + 0.5)
            answered = replace(mutation, **self._apply(mutation))
            self.journal.append(mutation if action.endswith("?") else answered)

    def _apply(self, mutation):
        kept, policy = self.kept, mutation.policy
        live = kept.row if kept.row and not kept.row.deleted else None
        if not live and mutation.action != "write":
            return {"outcome": "RECORD_NOT_FOUND"}
        revision = self.revision = self.revision + 1
        deleted = mutation.action == "delete"
        if deleted and policy != "logical":
            kept.ledger += [Deletion(revision, mutation.token, live.data)] if policy == "tracked" else []
            kept.history = []
            self.revision *= policy == "tracked"
        else:
            data = mutation.applied_to(live.data if live else {})
            kept.history.append(State(revision, "title", data, deleted, mutation.token))
        self.settle()
        return {"outcome": "deleted" if deleted else "updated" if live else "created", "revision": revision}

    def settle(self):
        row = self.kept.row = self.kept.history[-1] if self.kept.history else None
        self.kept.listing = row and Listing(row.title, row.deleted)

    def served(self):
        kept = deepcopy(self.kept)
        row = kept.row if kept.row and not kept.row.deleted else None
        return Served(row, kept.history, kept.ledger, row is not None)

    def edit(self, index, **changes):
        self.journal[index] = replace(self.journal[index], **changes)

    def verdict(self, served=None):
        return "\n".join(violations(self.journal, {self.key: self.kept}, {self.key: served or self.served()}))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from(POLICIES),
    st.lists(st.sampled_from(["write", "patch", "delete", "write?", "patch?", "delete?"]), max_size=12),
)
def test_any_serial_history_passes(policy, actions):
    assert History(policy, actions).verdict() == ""


FAULTS = []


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


@planted("is lost", ["untracked"])
def deleted_record_came_back(history):
    history.journal.append(Mutation("c9-9", "delete", "untracked", "a", 9, 10, "deleted", 4))


@planted("given to both", ["tracked"])
def erased_revision_given_twice(history):
    history.edit(1, revision=1)


@planted("repeat or go backwards", ["untracked"])
def erased_untracked_revision_given_twice(history):
    history.edit(1, revision=1)


@planted("went backwards")
def later_request_got_a_lower_revision(history):
    history.edit(5, started=20, ended=21)


@planted("taken by no mutation", ["tracked"])
def revision_skipped(history):
    del history.journal[1]


@planted("applied twice")
def retried_after_its_commit(history):
    last = history.kept.row
    history.kept.history.append(replace(last, revision=last.revision + 1))
    history.settle()


@planted("refused or never sent")
def refused_but_stored(history):
    history.edit(-1, outcome="BUSY")


@planted("but stored at")
def acknowledged_at_another_revision(history):
    history.edit(-1, revision=99)


@planted("applied to the one before")
def patch_overwrote_another(history):
    history.kept.history[-1].data.pop("c2")


@planted("not what was acknowledged", ["tracked"])
def wrong_body_in_the_ledger(history):
    history.kept.ledger[0].data.clear()


@planted("not created")
def creation_called_an_update(history):
    history.edit(4, outcome="updated")


@planted("did not find a record")
def stale_read(history):
    history.journal.append(Mutation("c9-9", "patch", history.key[0], "a", 9, 10, "RECORD_NOT_FOUND"))


@planted("was answered unchanged")
def unexpected_answer(history):
    history.edit(3, outcome="unchanged")


@planted("not the last revision")
def row_behind_its_history(history):
    history.kept.row = history.kept.history[-2]


@planted("not a run from")
def hole_in_the_history(history):
    del history.kept.history[-2]


@planted("directory disagrees")
def directory_entry_missing(history):
    history.kept.listing = None


@planted("committed in part", ["logical"])
def atomic_batch_torn(history):
    history.edit(-1, outcome="unknown", atomic_batch="b")
    history.journal.append(Mutation("c9-9", "write", "logical", "b", 6, 7, atomic_batch="b"))


@pytest.mark.parametrize(("policy", "plant", "expected"), FAULTS)
def test_a_planted_fault_is_found(policy, plant, expected):
    history = History(policy)
    assert history.verdict() == ""
    plant(history)
    assert expected in history.verdict()


@pytest.mark.parametrize("wrong", [{"row": None}, {"history": []}, {"ledger": []}, {"listed": False}])
def test_an_api_that_disagrees_with_the_collections_is_found(wrong):
    history = History("tracked")
    assert "is not what is stored" in history.verdict(replace(history.served(), **wrong))
