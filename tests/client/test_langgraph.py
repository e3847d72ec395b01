"""The LangGraph store. Its oracle is LangGraph's own `InMemoryStore`."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

import pytest
from langgraph.store.base import (
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    MatchCondition,
    PutOp,
    SearchOp,
)
from langgraph.store.memory import InMemoryStore

from memorix_client import AsyncClient, Client, ServiceError
from memorix_client.langgraph import MemorixStore, records

LABELS = ["a", "ab", "é /", "*"]
KEYS = ["k", "", ".k", "a.k\0", "long" * 500]
NAMES = ["x", "x.y", "y", "$z"]
# Python takes True for 1 and the service does not, so no number here is 0 or 1.
SCALARS = [None, True, False, 2, 2.0, -3.5, "", "2", "red fox"]
EVERYTHING = 1000


@pytest.fixture(scope="module")
def client(server, org_name):
    with Client(server.url, org=org_name) as client:
        yield client


@pytest.fixture
def store(client):
    return MemorixStore(client)


@pytest.fixture
def later(monkeypatch):
    """Sets the store's clock to so many minutes after the test's start."""
    start = datetime.now(UTC)

    def move(minutes):
        monkeypatch.setattr("memorix_client.langgraph.store._now", lambda: start + timedelta(minutes=minutes))

    move(0)
    return move


def keys(items):
    return [each.key for each in items]


class Draws(random.Random):
    def labels(self, least):
        return tuple(self.choices(LABELS, [4, 2, 1, 1], k=self.randint(least, 2)))

    def value(self, depth=2):
        match self.randrange(4 if depth else 2):
            case 2:
                return self.choices(SCALARS, k=self.randrange(2))
            case 3:
                return self.object(self.value, depth - 1, NAMES)
        return self.choice(SCALARS)

    def object(self, part, depth, names):
        return {name: part(depth) for name in self.sample(names, self.randrange(3))}

    def test(self, depth):
        match self.randrange(4 if depth else 3):
            case 1 | 2:
                return {self.choice(["$eq", "$ne"]): self.value(1)}
            case 3:
                return self.object(self.test, depth - 1, NAMES[:-1])
        return self.choice([*SCALARS, [], [2]])

    def op(self, root):
        match self.randrange(10):
            case 0 | 1 | 2:
                value = self.object(self.value, 2, NAMES) | {"n": self.randrange(5)}
                return PutOp(
                    (root, *self.labels(0)), self.choice(KEYS), value, self.choice([None, False, ["x"]])
                )
            case 3:
                return PutOp((root, *self.labels(0)), self.choice(KEYS), None)
            case 4:
                return GetOp((root, *self.labels(0)), self.choice(KEYS))
            case 5:
                ends = (
                    MatchCondition("prefix", (root, *self.labels(0))),
                    MatchCondition("suffix", self.labels(0)),
                )
                return ListNamespacesOp(
                    ends, self.choice([None, 1, 2]), self.randint(1, 9), self.randrange(2)
                )
        wanted = self.object(self.test, 2, NAMES)
        if self.random() < 0.3:
            wanted["n"] = {
                each: self.uniform(0, 4) // 0.5 / 2 for each in self.sample(["$gt", "$gte", "$lt", "$lte"], 2)
            }
        return SearchOp(
            (root, *self.labels(0)[:1]), wanted, EVERYTHING, query=self.choice([None, None, "fox"])
        )


def comparable(op, result):
    """The oracle orders namespaces by when it first heard of them, and without a model it ranks nothing."""
    if isinstance(op, SearchOp):
        return sorted((each.namespace, each.key, repr(each.value)) for each in result)
    return result and (result.namespace, result.key, repr(result.value)) if isinstance(op, GetOp) else result


def without_empty_namespaces(oracle):
    """The oracle lists every namespace that it was ever asked about."""
    fresh = InMemoryStore()
    fresh.batch([PutOp(each.namespace, each.key, each.value) for each in oracle.search((), limit=EVERYTHING)])
    return fresh


@pytest.mark.parametrize("seed", range(2))
async def test_any_batches_give_what_langgraphs_own_store_gives(store, seed):
    draws, oracle, answered = Draws(seed), InMemoryStore(), set()
    for step in range(50):
        ops = [draws.op(f"root{seed}") for _ in range(draws.randint(1, 6))]
        listed, results = without_empty_namespaces(oracle), oracle.batch(ops)
        given = await store.abatch(ops) if step % 2 else store.batch(ops)
        for op, ours, theirs in zip(ops, given, results, strict=True):
            if isinstance(op, ListNamespacesOp):
                [theirs] = listed.batch([op])
            assert comparable(op, ours) == comparable(op, theirs), op
            answered.add((type(op), bool(theirs)))
    assert len(answered) == 7  # each kind of read has found something, and nothing


def test_a_nested_filter_wants_an_object(store):
    oracle, values = InMemoryStore(), [*SCALARS, 0, [], [{}], {}, {"y": None}, {"y": 2}]
    for each in (store, oracle):
        each.batch([PutOp(("nested",), str(n), {"x": value}) for n, value in enumerate(values)])
        each.put(("nested",), "absent", {})
    for wanted in (
        {"x": {}},
        {"x": {"y": None}},
        {"x": {"y": {"$ne": 2}}},
        {"x": None},
        {"x": {"$ne": None}},
    ):
        ours, theirs = (keys(each.search(("nested",), filter=wanted, limit=99)) for each in (store, oracle))
        assert sorted(ours) == sorted(theirs) != []


def test_a_namespace_pages_in_the_oracles_order(store):
    oracle = InMemoryStore()
    for each in (store, oracle):
        for n, key in enumerate("edcbad"):
            each.put(("pages",), key, {"n": n})
        each.delete(("pages",), "c")
        each.put(("pages",), "c", {})
    for limit, offset in ((10, 0), (2, 1), (2, 4), (0, 0), (1, 9)):
        ours, theirs = (each.search(("pages",), limit=limit, offset=offset) for each in (store, oracle))
        assert keys(ours) == keys(theirs)


def test_a_batch_and_a_search_may_pass_the_services_pages(store, monkeypatch):
    monkeypatch.setattr("memorix_client.langgraph.store._MOST", 3)
    store.batch([PutOp(("many",), str(n), {"text": "fig" if n % 2 else "nut"}) for n in range(8)])
    for query in (None, "fig"):
        assert sorted(keys(store.search(("many",), query=query))) == list("01234567")


async def test_a_query_ranks_what_is_indexed_and_the_rest_follows_with_no_score(client):
    store = MemorixStore(client, fields=["notes[*].text"])
    await store.aput(("ranked",), "hidden", {"notes": [{"text": "pizza"}]}, index=False)
    await store.aput(("ranked",), "other field", {"food": "pizza"})
    await store.aput(("ranked",), "by default", {"notes": [{"text": "pizzas"}]})
    await store.aput(("ranked",), "whole", {"food": {"best": "cold pizza"}}, index=["$"])
    await store.aput(("ranked-not",), "elsewhere", {"food": "cold pizza"}, index=["food"])
    found = await store.asearch(("ranked",), query="Cold pizza?")
    assert keys(found) == ["whole", "by default", "hidden", "other field"]
    assert found[0].score > found[1].score > 0 and found[2].score is found[3].score is None
    assert keys(await store.asearch(("ranked",), query="cold pizza", offset=1, limit=2)) == keys(found)[1:3]
    for query in ("food", " ", "?"):
        assert [each.score for each in await store.asearch(("ranked",), query=query)] == [None] * 4


def test_an_item_lives_for_its_ttl_after_it_was_last_read(client, later):
    store, space = MemorixStore(client, ttl={"default_ttl": 10}), ("ttl",)
    for key in ("got", "found", "peeked"):
        store.put((*space, key), key, {})
    store.put(space, "forever", {}, ttl=None)
    first = store.get((*space, "got"), "got")
    later(9)
    assert store.get((*space, "got"), "got") == store.get((*space, "got"), "got") == first
    assert store.search((*space, "found")) and store.get((*space, "peeked"), "peeked", refresh_ttl=False)
    record = client.get(records.TYPE, records.CONTENT_TYPE, records.record_id(first.namespace, "got"))
    assert record["revision"] == 2  # of three reads, one had to write
    later(18)
    assert store.get((*space, "peeked"), "peeked") is None
    assert keys(store.search(space, refresh_ttl=False)) == ["got", "found", "forever"]
    assert store.get((*space, "got"), "got", refresh_ttl=False) == first
    later(20)
    assert store.list_namespaces(prefix=space) == [space]


def test_a_late_refresh_gives_no_ttl_to_an_item_that_was_put_again(store, later, monkeypatch):
    store.put(("race",), "k", {"n": 1}, ttl=10)
    refresh = records.refresh

    def overtaken(*arguments):
        store.delete(("race",), "k")
        store.put(("race",), "k", {"n": 2})
        return refresh(*arguments)

    later(5)
    monkeypatch.setattr(records, "refresh", overtaken)
    assert store.get(("race",), "k").value == {"n": 1}
    later(60)
    assert store.get(("race",), "k", refresh_ttl=False).value == {"n": 2}


async def test_first_calls_install_a_pack_that_runs_and_leave_an_edited_one(server, org, runtime):
    with Client(server.url, org=org) as client:
        await asyncio.gather(*(MemorixStore(client).aput(("a",), key, {}) for key in "abc"))
        [content_type] = (await runtime.catalogs.current(org)).content_types()
        assert content_type.expiry and content_type.searched.paths == (("data", "text"),)
        client.edit_pack(
            records.AGENT, lambda pack: pack["extensions"]["search"][0].update(language="french")
        )
        assert len(MemorixStore(client).search(())) == 3
        assert len(client.pack_history(records.AGENT)) == 2


@pytest.mark.parametrize(
    ("op", "error", "said"),
    [
        (PutOp(("a.b",), "k", {}), InvalidNamespaceError, "periods"),
        (PutOp(("a",), "k", {"n": 2**64}), ServiceError, "/value/n"),
        (PutOp(("a",), "k", {"s": {1}}), TypeError, "not JSON"),
        (SearchOp(("a",), {"n": {"$in": [1]}}), ValueError, "operators"),
        (SearchOp(("a",), {"n": [{"a": 1}]}), ValueError, "object in a list"),
        (SearchOp(("a",), {"n\\": {"a": 1}}), ValueError, "backslash"),
        (SearchOp(("a",), limit=-1), ValueError, "negative"),
    ],
)
def test_what_cannot_be_done_is_refused(store, op, error, said):
    with pytest.raises(error, match=said):
        store.batch([op])


def test_the_async_client_is_refused():
    with pytest.raises(TypeError, match="async methods too"):
        MemorixStore(AsyncClient())
