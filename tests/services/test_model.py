"""Random mutations under each deletion policy, against a plain model."""

import asyncio
import itertools
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from memorix_data.format.envelope import validate_record
from tests.service import CONTENT, address, content_type, object_type, pack, record

POLICIES = {
    "logical": "logical",
    "tracked": "tracked",
    "kept": {"mode": "tracked", "keepBody": True},
    "untracked": "untracked",
}
NOT_FOUND, CONFLICT = "RECORD_NOT_FOUND", "REVISION_CONFLICT"


@dataclass
class Model:
    """One address. A state is (title, data); each method returns the status or the error code."""

    policy: str
    revision: int = 0
    live: tuple | None = None
    history: dict = field(default_factory=dict)
    ledger: list = field(default_factory=list)

    def write(self, state, expected=None):
        if expected not in (None, self.revision) and (self.live or expected):
            return CONFLICT
        if state == self.live:
            return "unchanged"
        status, self.live, self.revision = "updated" if self.live else "created", state, self.revision + 1
        self.history[self.revision] = state
        return status

    def patch(self, key, value):
        return self.write((self.live[0], self.live[1] | {key: value})) if self.live else NOT_FOUND

    def delete(self, purge):
        if not (self.live or (purge and (self.history or self.ledger))):
            return NOT_FOUND
        state, self.live, self.revision = self.live, None, self.revision + 1
        if self.policy == "logical" and not purge:
            self.history[self.revision] = state
            return "deleted"
        self.history = {}
        if purge:
            self.ledger = [(revision, None) for revision, _ in self.ledger]
        if self.policy == "untracked":
            self.revision = 0
        else:
            self.ledger.append((self.revision, state if self.policy == "kept" and not purge else None))
        return "deleted"

    def restore(self, revision):
        bodies = dict(self.ledger)
        if revision:
            state = self.history.get(revision) or bodies.get(revision + 1)
        else:
            state = self.history.get(self.revision) or bodies.get(self.revision)
        return self.write(state) if state else NOT_FOUND


NAMES = st.sampled_from("ab")
WRITES = st.tuples(
    st.just("write"),
    NAMES,
    st.tuples(st.sampled_from(["One", "Two"]), st.dictionaries(st.sampled_from("xy"), st.integers(0, 1))),
    st.none() | st.none() | st.integers(0, 3),
)
PATCHES = st.tuples(st.just("patch"), NAMES, st.sampled_from("xy"), st.integers(0, 1))
DELETES = st.tuples(st.just("delete"), NAMES, st.sampled_from([False, False, True]))


def state_of(stored):
    return stored["concept"]["title"], stored["data"]


def machine_for(api, policy, run, mongo):
    runs = itertools.count()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.prefix = f"{policy}{next(runs)}"
            self.models = {name: Model(policy) for name in "ab"}

        def envelope(self, name):
            return record(self.prefix + name, route=f"things/{policy}")

        def item(self, op, name, *arguments):
            one = self.envelope(name)
            if op == "write":
                (one["concept"]["title"], one["data"]), expected = arguments
                return one | {"expectedRevision": expected}
            more = (
                {"set": {f"data.{arguments[0]}": arguments[1]}} if op == "patch" else {"purge": arguments[0]}
            )
            return {"op": op, **address(one), **more}

        @rule(steps=st.lists(WRITES | PATCHES | DELETES, min_size=1, max_size=4))
        def mutate(self, steps):
            results = run(api.batch([self.item(*step) for step in steps]))["results"]
            expected = [getattr(self.models[name], op)(*arguments) for op, name, *arguments in steps]
            assert [
                each["error"]["code"] if "error" in each else each["status"] for each in results
            ] == expected
            for name in {step[1] for step in steps}:
                run(self.compare(name))

        @rule(name=NAMES, revision=st.none() | st.integers(1, 4))
        def restore(self, name, revision):
            request = address(self.envelope(name)) | {"revision": revision}
            reply = run(api.send("POST", f"{CONTENT}/restore", request)).json()
            assert reply.get("code", reply.get("status")) == self.models[name].restore(revision)
            run(self.compare(name))

        async def compare(self, name):
            model, one = self.models[name], self.envelope(name)
            stored = await api.read(one)
            assert (stored and (state_of(stored), stored["revision"])) == (
                model.live and (model.live, model.revision)
            )
            rows = list(
                mongo[f"{api.org}-memorix-entity"][f"things-{policy}"].find({"_id": one["recordId"] + "\0"})
            )
            assert [validate_record(row).ok for row in rows] == [True] * bool(model.history)
            assert {
                each["revision"]: state_of(each["record"]) for each in await api.history(one)
            } == model.history
            listed = (await api.get("/api/data/directory", recordId=one["recordId"]))["items"]
            assert [each["title"] for each in listed] == ([model.live[0]] if model.live else [])
            entries = await api.pages("/api/data/deletions", **address(one))
            assert [
                (each["revision"], each.get("body") and state_of(each["body"])) for each in entries
            ] == model.ledger

    return Machine


@pytest.mark.parametrize("policy", POLICIES)
async def test_the_service_agrees_with_the_model(module_api, mongo, policy):
    await module_api.ensure(pack(object_type("things", *(content_type(*each) for each in POLICIES.items()))))
    loop = asyncio.get_running_loop()
    machine = machine_for(
        module_api, policy, lambda call: asyncio.run_coroutine_threadsafe(call, loop).result(), mongo
    )
    await asyncio.to_thread(
        run_state_machine_as_test, machine, settings=settings(max_examples=15, stateful_step_count=12)
    )
