"""Words and meaning together. A model that knows three topics stands in for a real one."""

import asyncio
import threading
from dataclasses import replace

import httpx
import numpy as np
import pytest

from memorix_api.app import create_app
from memorix_data.services import background, notes
from memorix_data.services.vectors import embedder, models, passages
from memorix_data.settings import Settings
from tests.api.agents import call_tool
from tests.service import object_type, pack, record
from tests.services.keywords.searching import answer, names
from tests.shared import shipped_pack

tokenizers = pytest.importorskip("tokenizers")
TOPICS = ({"car", "vehicle", "van"}, {"dog", "puppy"}, {"tea"})
TEXTS = {"both": "red car", "meaning": "a vehicle", "words": "red dog", "neither": "tea"}


class Topics:
    def __init__(self):
        self.released = threading.Event()

    def embed(self, texts, batch_size=None):
        if any("slow" in text for text in texts):
            assert self.released.wait(60)
        words = [set(text.replace('"', "").split()) for text in texts]
        return [np.array([len(topic & each) for topic in TOPICS]) for each in words]


@pytest.fixture(scope="module")
def model():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    words.enable_truncation(256)
    return models.Model(Topics(), passages.Splitter(words))


@pytest.fixture(scope="module")
async def api(module_api, mongo_url, model):
    """The models are named after the org, so this worker embeds no other."""
    working, broken = module_api.org, f"{module_api.org}-broken"
    embeddings = [
        {"id": name, "objectType": name, "contentType": "snapshots", "model": by, "paths": ["text"]}
        for name, by in (("things", working), ("unlucky", broken))
    ]
    types = map(object_type, ("things", "plain", "unlucky"))
    await module_api.ensure(pack(*types, extensions={"embeddings": embeddings}))
    others = [record(name, {"text": "red car"}, f"{name}/snapshots") for name in ("plain", "unlucky")]
    await module_api.batch([*(record(name, {"text": text}) for name, text in TEXTS.items()), *others])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models, "_open", lambda source: {"a/working": model}[source])
        patch.setattr(embedder, "_PAUSE_SECONDS", 0.1)
        patch.setattr(background, "_PAUSE_SECONDS", 0.1)
        sources = f"{working}=a/working,{broken}=a/broken"
        app = create_app(Settings(mongo_url=mongo_url, embedding_models=sources, log_level="error"))
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http,
        ):
            asked = replace(module_api, http=http)
            await embedded(asked)
            yield asked


async def embedded(api):
    query = {"find": "things", "search": {"text": "car", "mode": "vector", "wait": 60}}
    assert (await api.post("/v1/query", query))["indexing"] == {"pending": 0}


async def test_hybrid_finds_by_words_and_by_meaning(api):
    reply = await answer(api, "red car", "hybrid", find="things")
    assert names(reply)[0] == "both" and set(names(reply)) == {"both", "meaning", "words"}
    records = dict(zip(names(reply), reply["records"], strict=True))
    assert (records["both"]["score"], records["meaning"]["score"]) == (1, 0.7)
    assert records["meaning"]["passages"] == [{"path": "data.text", "text": "a vehicle"}]
    assert names(await answer(api, "red car", "keyword", find="things")) == ["both", "words"]
    assert names(await answer(api, "red car", "vector", find="things")) == ["both", "meaning"]


async def test_only_words_give_a_count(api):
    reply = await answer(api, "red car", "hybrid", find="things", count=True)
    assert (len(reply["records"]), reply["total"]) == (3, 2)
    query = {"find": "things", "search": {"text": "car", "mode": "vector"}, "count": True}
    assert (await api.refused("POST", "/v1/query", query))["issues"][0]["path"] == "/count"


async def test_a_phrase_a_filter_and_an_identifier_bind_the_meaning_too(api):
    assert names(await answer(api, '"red car"', "hybrid", find="things")) == ["both"]
    where = {"text": {"$prefix": "a "}}
    assert names(await answer(api, "red car", "hybrid", find="things", where=where)) == ["meaning"]
    await api.write(record("van", {"text": "tea"}))
    assert names(await answer(api, "van", "hybrid", find="things", limit=1)) == ["van"]


async def test_a_record_with_no_vector_yet_is_found_by_its_words_and_counted(api, model):
    await embedded(api)
    await api.write(record("new", {"text": "slow puppy"}))
    try:
        reply = await answer(api, "puppy", "hybrid", find="things")
        assert (names(reply), reply["indexing"]) == (["new", "words"], {"pending": 1})
    finally:
        model.encoder.released.set()
    await embedded(api)


async def test_a_record_that_is_unlike_the_text_has_only_its_words(api):
    reply = await answer(api, "red van", "hybrid", find="things", where={"text": {"$eq": "red dog"}})
    assert [each["score"] for each in reply["records"]] == [0.3]


async def test_the_past_is_ranked_by_a_vector_that_came_later_and_warns_only_of_a_new_text(api, model):
    model.encoder.released.clear()
    await api.write(record("past", {"text": "slow tea", "old": True}))
    then = {"atTxTime": (await api.post("/v1/snapshot", {"find": "things"}))["atTxTime"]}
    then |= {"find": "things", "where": {"old": {"$eq": True}}}
    model.encoder.released.set()
    await embedded(api)
    reply = await answer(api, "tea", "vector", **then)
    assert (names(reply), reply["warnings"]) == (["past"], [])
    await api.write(record("past", {"text": "dog"}))
    await embedded(api)
    for mode in ("vector", "hybrid"):
        reply = await answer(api, "puppy", mode, **then)
        assert [each["passages"] for each in reply["records"]] == [
            [{"path": "data.text", "text": "slow tea"}]
        ]
        assert [each["code"] for each in reply["warnings"]] == ["RANKED_BY_PRESENT"]


async def test_a_model_that_does_not_load_leaves_the_keywords(api):
    reply = await answer(api, "car", "hybrid")
    assert set(names(reply)) == {"both", "meaning", "plain", "unlucky"}
    assert [(each["path"], each["code"]) for each in reply["warnings"]] == [
        ("/search/mode", "EMBEDDINGS_UNAVAILABLE")
    ]
    error = await api.refused("POST", "/v1/query", {"search": {"text": "car", "mode": "vector"}})
    assert (error["code"], error["issues"][0]["path"]) == ("EMBEDDINGS_UNAVAILABLE", "/search/mode")


async def test_recall_waits_for_the_vector_of_a_new_note(api, model, monkeypatch):
    monkeypatch.setattr(notes, "_VECTOR_WAIT_SECONDS", 60)
    memory = shipped_pack("memory")
    memory["extensions"]["embeddings"][0]["model"] = api.org
    await api.ensure(memory)
    model.encoder.released.clear()
    kept = await call_tool(api, "remember", text="a slow puppy")
    asyncio.get_running_loop().call_later(0.3, model.encoder.released.set)
    [item] = (await call_tool(api, "recall", text="dog"))["items"]
    assert item["id"] == kept["id"]
    await call_tool(api, "hadron_delete_object", ref=kept["id"])
