"""The service's own embeddings. A model that counts letters stands in wherever meaning does not matter."""

import asyncio
import re
import threading
import time
from contextlib import asynccontextmanager
from string import ascii_lowercase

import httpx
import numpy as np
import pytest
from prometheus_client import REGISTRY
from pydantic import ValidationError

from memorix_api.app import create_app
from memorix_data.services import background
from memorix_data.services.vectors import backlog, embedder, lag, models, passages
from memorix_data.settings import Settings
from memorix_data.storage import records
from memorix_data.storage.failures import unavailable
from memorix_data.storage.layout import database_name
from tests.service import Api, content_type, object_type, pack, record
from tests.services.search.asking import ask, names, store
from tests.services.vectors.storing import item, scored, send
from tests.shared import KEV_DATES, kev, shipped_pack

tokenizers = pytest.importorskip("tokenizers")
WHOLE = 16
"""The words that the stand-in reads at once."""
ASKED = "a question"
"""It is embedded even while the stand-in is stalled."""


class Letters:
    def __init__(self):
        self.texts = []
        self.running = threading.Event()
        self.running.set()
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
        words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        words.enable_truncation(WHOLE)
        self.loaded = models.Model(self, passages.Splitter(words))

    def embed(self, texts, batch_size=None):
        self.texts += texts
        assert texts == [ASKED] or self.running.wait(60)
        return [np.array([text.count(each) for each in ascii_lowercase]) for text in texts]


@pytest.fixture
def letters(monkeypatch):
    model = Letters()
    monkeypatch.setattr(models, "_open", lambda source: model.loaded)
    monkeypatch.setattr(models, "find_spec", lambda name: True)
    monkeypatch.setattr(embedder, "_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(background, "_PAUSE_SECONDS", 0.1)
    yield model
    model.running.set()


@pytest.fixture
def worker(mongo_url, org):
    """Starts another worker in this process. The model's name is the org's, so it embeds no other."""

    @asynccontextmanager
    async def start(source="some/model"):
        app = create_app(Settings(mongo_url=mongo_url, embedding_models=f"{org}={source}", log_level="error"))
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http,
        ):
            yield Api(http, org)

    return start


def embedded(model, *paths):
    embedding = {
        "id": "e",
        "objectType": "things",
        "contentType": "snapshots",
        "model": model,
        "paths": paths,
    }
    things = object_type("things", content_type(privateMetadata=["secret"]))
    return pack(things, extensions={"embeddings": [embedding]})


async def until(expected, read, seconds=30):
    deadline = time.monotonic() + seconds
    while (found := await read()) != expected and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    assert found == expected


def matches(api, word):
    """The records whose text has just the letters of `word`."""

    async def read():
        near = [word.count(each) for each in ascii_lowercase]
        return names((await ask(api, vector={"near": near, "model": api.org, "minScore": 1}))["records"])

    return read


def waiting(model):
    async def read():
        return REGISTRY.get_sample_value("memorix_embedding_backlog", {"model": model})

    return read


async def test_two_workers_embed_each_text_once_whoever_wrote_it(api, letters, worker):
    await api.ensure(embedded(api.org, "text"))
    await store(api, a={"text": "before"})
    async with worker() as one, worker():
        await until(["a"], matches(api, "before"))
        await store(api, a={"text": "before", "other": 1}, b={"text": "during"}, c={})
        await until(["b"], matches(api, "during"))
        await store(one, b={"text": "changed"})
        await until(["b"], matches(api, "changed"))
        await store(api, b={"text": " "})
        await until([], matches(api, "changed"))
        refusal = (await send(one, item("a", [1] * 26), model=api.org))["results"][0]["error"]
        assert "the service makes these vectors" in refusal["message"]
    assert letters.texts == ["before", "during", "changed"]


async def test_it_catches_up_after_a_restart_a_new_pack_and_a_new_model(api, letters, worker):
    await api.ensure(pack())
    await store(api, a={"text": "one", "more": "two"})
    async with worker():
        await api.ensure(embedded(api.org, "text"))
        await until(["a"], matches(api, "one"))
        await api.ensure(embedded(api.org, "more", "text"))
        await until(["a"], matches(api, "onetwo"))
    await store(api, b={"text": "missed"})
    async with worker():
        await until(["b"], matches(api, "missed"))
    assert letters.texts == ["one", "two\none", "missed"]
    async with worker("another/model"):
        await until(5, lambda: asyncio.sleep(0, len(letters.texts)))


async def test_writes_pass_a_stalled_model_and_overtaken_vectors_never_commit(api, letters, worker, mongo):
    await api.ensure(embedded(api.org, "text"))
    await store(api, a={"text": "old"}, b={"text": "erased"})
    letters.running.clear()
    async with worker() as one:
        await until(2, lambda: asyncio.sleep(0, len(letters.texts)))
        await store(one, a={"text": "new"}, c={"text": "later"})
        await one.delete(record("b"), purge=True)
        await until(4, waiting(api.org))
        letters.running.set()
        await until(0, waiting(api.org))
        assert await matches(api, "new")() == ["a"]
    stored = mongo[database_name(api.org, "entity")].vectors
    assert sorted(each["sequence"] for each in stored.find({"vector": {"$exists": True}})) == [1, 2]


async def test_an_outage_and_a_full_backlog_lose_nothing(api, letters, worker, monkeypatch):
    rows_by_key, outages = records.rows_by_key, [unavailable()] * 2

    async def failing_at_first(*arguments):
        if outages:
            raise outages.pop()
        return await rows_by_key(*arguments)

    monkeypatch.setattr(records, "rows_by_key", failing_at_first)
    monkeypatch.setattr(backlog, "MOST_WAITING", 2)
    await api.ensure(embedded(api.org, "text"))
    async with worker():
        await store(api, a={"text": "first"})
        await until(["a"], matches(api, "first"))
        await store(api, **{f"{n:02}": {"text": "many"} for n in range(50)})
        await until([f"{n:02}" for n in range(50)], matches(api, "many"))
    assert not outages


async def test_private_metadata_is_neither_embedded_nor_matched(api, letters, worker):
    await api.ensure(embedded(api.org, "_metadata.secret", "_metadata.note", "data"))
    await api.write(record("a", {"z": [7, True], "y": "told"}, _metadata={"secret": "hush", "note": "open"}))
    async with worker() as one:
        await until(["a"], matches(api, "opentold"))
        assert letters.texts == ["open\ntold\n7"]
        reply = await ask(one, vector={"text": "hush OPEN", "alpha": 0})
        assert scored(reply["records"]) == [("a", 0.5)]


async def test_alpha_weighs_the_cosine_against_the_share_of_words_found(api, letters, worker):
    texts = {"a": "listen", "b": "silent night owl", "c": "Silent", "d": "box"}
    await api.ensure(embedded(api.org, "text"))
    await store(api, **{name: {"text": text, "unread": "silent"} for name, text in texts.items()})
    async with worker() as one:
        await until(["d"], matches(api, "box"))
        query, *vectors = letters.embed(["silent", *texts.values()])
        cosines = [each @ query / np.linalg.norm(each) / np.linalg.norm(query) for each in vectors]
        for alpha in (1, 0.6, 0):
            scores = alpha * np.array(cosines) + (1 - alpha) * np.array([0, 1, 1, 0])
            expected = sorted(zip(texts, scores, strict=True), key=lambda each: -each[1])[:3]
            reply = await ask(one, vector={"text": "silent", "alpha": alpha, "k": 3})
            assert scored(reply["records"]) == [(name, pytest.approx(score)) for name, score in expected]


async def test_a_long_text_scores_as_its_best_passage_and_an_earlier_releases_is_embedded_again(
    api, letters, worker, mongo
):
    async def search(one):
        reply = await ask(one, search={"text": "zz", "mode": "vector", "wait": 30})
        return [(each["score"], each["passages"]) for each in reply["records"]]

    await api.ensure(embedded(api.org, "start", "rest"))
    await store(api, long={"start": "a " * 3 * WHOLE, "rest": "z " * 2 * WHOLE + "b " * 2 * WHOLE})
    async with worker() as one:
        [(score, [passage])] = expected = await search(one)
        assert (score, passage["path"], passage["text"].split()) == (1, "data.rest", ["z"] * WHOLE)
    assert max(len(text.split()) for text in letters.texts) == WHOLE
    mongo[database_name(api.org, "entity")]["vectors"].update_many({}, {"$unset": {"more": 1, "spans": 1}})
    async with worker() as one:
        await until(expected, lambda: search(one))


async def test_every_worker_counts_the_records_whose_vectors_lag(api, letters, worker, monkeypatch):
    async def pending(wait=0):
        asked = {"text": ASKED, "mode": "vector", "wait": wait}
        return {(await ask(each, search=asked))["indexing"]["pending"] for each in (one, other)}

    monkeypatch.setattr(records, "_WALK_STEP", 2)
    await api.ensure(embedded(api.org, "text"))
    await store(api, a={"text": "cab"}, b={"text": "bad"}, c={"text": "ace"}, silent={})
    async with worker() as one, worker() as other:
        assert await pending(30) == {0}
        letters.running.clear()
        await store(api, a={"text": "new"}, b={"text": "bad", "n": 1}, d={"text": "add"}, e={"text": "ebb"})
        assert await pending() == await pending(0.1) == {3}
        await api.delete(record("e"))
        await api.ensure(pack(object_type("others"), agent="other"))
        assert await pending() == {2}
        async with worker() as other:
            assert await pending() == {2}
            letters.running.set()
            assert await pending(30) == {0}


async def test_the_count_of_lagging_records_levels_off_and_is_exact_again_below_that(
    api, letters, worker, monkeypatch
):
    async def pending(wait=0):
        return (await ask(one, search={"text": ASKED, "mode": "vector", "wait": wait}))["indexing"]["pending"]

    monkeypatch.setattr(records, "_WALK_STEP", 2)
    monkeypatch.setattr(lag, "_MOST_KEYS", 3)
    letters.running.clear()
    await api.ensure(embedded(api.org, "text"))
    await store(api, **{name: {"text": name} for name in "cdefg"})
    async with worker() as one:
        assert await pending() == 3
        await store(api, **{name: {"text": name} for name in "abz"})
        counts = [await pending()]
        for name in "azcbged":
            await api.delete(record(name))
            counts.append(await pending())
        assert counts == [3, 3, 3, 3, 3, 3, 2, 1]
        letters.running.set()
        assert await pending(30) == 0


async def test_a_pack_cannot_load_a_model(api, letters, worker, monkeypatch):
    opened = []
    monkeypatch.setattr(models, "_open", lambda source: opened.append(source) or letters.loaded)
    await api.ensure(embedded("elsewhere", "text"))
    async with worker() as one:
        await store(one, a={"text": "a"})
        error = await one.refused("POST", "/v1/query", {"find": "things", "vector": {"text": "a"}})
    assert (error["code"], error["issues"][0]["path"]) == ("EMBEDDINGS_UNAVAILABLE", "/vector/model")
    assert (opened, letters.texts) == (["some/model"], [])


async def test_a_model_that_does_not_load_leaves_the_service_working(api, worker, tmp_path):
    pytest.importorskip("fastembed")
    await api.ensure(embedded(api.org, "text"))
    async with worker(tmp_path) as one:
        await store(one, a={"text": "a"})
        error = await one.refused("POST", "/v1/query", {"find": "things", "vector": {"text": "a"}})
    assert error["code"] == "EMBEDDINGS_UNAVAILABLE" and "did not load" in error["message"]


def test_the_setting_names_repositories_and_folders(monkeypatch, tmp_path):
    assert Settings().embedding_models == {}
    monkeypatch.setenv("MEMORIX_EMBEDDING_MODELS", f"minilm, mine=owner/repository,local={tmp_path}")
    expected = {"minilm": "Xenova/all-MiniLM-L6-v2", "mine": "owner/repository", "local": str(tmp_path)}
    assert Settings().embedding_models == expected
    for bad in ("unheard-of", "=owner/repository", f"local={tmp_path}/absent"):
        with pytest.raises(ValidationError):
            Settings(embedding_models=bad)


async def test_a_plain_description_finds_log4shell_with_the_real_model(api, worker):
    pytest.importorskip("fastembed")
    catalog, declared = kev(KEV_DATES[-1])["vulnerabilities"], shipped_pack("kev")
    # Its likeliest rivals: those that share a telling word with the text.
    entries = [
        each for each in catalog if re.search(r"\b(Java|[Ll]og(ging|4j2)?)\b", each["shortDescription"])
    ]
    declared["extensions"]["embeddings"][0]["model"] = api.org
    await api.ensure(declared)
    await api.land("kev-entries", entries)
    text = "a Java logging library lets attackers run code through a crafted log message"
    async with worker(Settings(embedding_models="minilm").embedding_models["minilm"]) as one:
        await until(True, lambda: asyncio.sleep(0, bool(embedded_texts(api.org))), seconds=300)
        await until(0, waiting(api.org), seconds=300)
        reply = await ask(one, "vulnerabilities", vector={"text": text, "k": 5})
        found = [each["data"]["cveID"] for each in reply["records"]]
        assert found[0] == "CVE-2021-44228"
        await one.delete(reply["records"][0])
        reply = await ask(one, "Vulnerability", vector={"text": text, "k": 5})
        assert len(reply["records"]) == 5
        assert "CVE-2021-44228" not in [each["data"]["cveID"] for each in reply["records"]]
    assert embedded_texts(api.org) > 30


def embedded_texts(model):
    return REGISTRY.get_sample_value("memorix_embedded_texts_total", {"model": model})
