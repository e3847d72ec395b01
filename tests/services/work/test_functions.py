"""Functions: their reads, their answers and their queues."""

import asyncio

import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.metadata.validation import validate_pack
from memorix_data.scope import Grant, Scope
from memorix_data.services.work.shapes import RunRequest
from tests.api.agents import call_tool
from tests.service import collections_holding, content_type, object_type, pack, record
from tests.services.work.queues import BY_TEMPLATE, Skill, things

SAME = {"sameSubject": True}


def function(name="tell", reads=(SAME,), **more):
    shown = {"question": "How is it?", "page": "main", "composes": False, "pageStory": True}
    return {"id": name, **shown, "reads": list(reads), **more}


def pack_with(*functions, story=True):
    told = [content_type("story", "tracked", discriminator=BY_TEMPLATE)] if story else []
    analysis = content_type("analysis", discriminator=BY_TEMPLATE)
    return pack(
        object_type(
            "things", content_type("snapshots", "untracked"), analysis, *told, functions=list(functions)
        ),
        object_type("visits", content_type("snapshots", "untracked"), category="event"),
    )


def path(name="tell", agent="main"):
    return f"/api/v1/agent-functions/agents/{agent}/functions/{name}/run"


async def ask(api, subject="a", name="tell", **more):
    response = await api.send("POST", path(name), {"recordId": f"s/k/{subject}", **more})
    reply = response.json()
    assert response.status_code == (202 if reply.get("status") == "queued" else 200), reply
    return reply


@pytest.fixture
async def teller(api):
    await api.ensure(pack_with(function(template="tale")))
    await api.batch(things("a", "b", n=1))
    return Skill(api, {"agentId": "main", "functionId": "tell"})


async def test_a_question_is_queued_once_and_its_answer_holds_until_a_read_changes(api, teller):
    assert await teller.claim() == []
    first, *others = await asyncio.gather(*(ask(api) for _ in range(5)))
    assert first == {"status": "queued", "question": "How is it?", "reads": [await api.read(record("a"))]}
    assert others == [first] * 4
    [task] = await teller.claim()
    assert (task["inputs"], list(task["basedOn"]), task["reason"]) == (first["reads"], ["reads"], "missing")
    waiting = asyncio.create_task(ask(api, wait=30))
    assert (await teller.claim(), await teller.counts()) == ([], (0, 1, 0))
    await teller.finish(task)
    answer = await api.read(task["draft"])
    assert await waiting == {"status": "answered", "question": "How is it?", "answer": answer}
    assert (answer["data"], answer["concept"]["title"]) == ({"template": "tale"}, "a")

    # The same revision of another record is not the same read.
    await api.delete(record("a"))
    await api.batch(things("a", n=2))
    assert await teller.claim() == []
    stale = await ask(api)
    assert (stale["status"], stale["answer"]) == ("queued", answer)
    by_its_queue = Skill(api, {"objectType": "things", "contentType": "story", "variant": "tale"})
    [task] = await by_its_queue.claim()
    await api.batch(things("a", n=3))
    assert (await ask(api))["status"] == "queued"
    await teller.finish(task)
    assert [(each["reason"], each["inputs"][0]["data"]) for each in await teller.claim()] == [
        ("stale", {"n": 3})
    ]


async def test_a_parked_question_has_failed_until_its_reads_change(api, teller, short_pauses):
    await ask(api)
    waiting = asyncio.create_task(ask(api, wait=30))
    await teller.park("no model")
    assert await waiting == {"status": "failed", "question": "How is it?", "error": "no model"}
    assert await api.post("/api/work/retry", teller.wanted) == {"retried": 1}
    await teller.park()
    assert await teller.claim() == []
    await api.batch(things("a", n=2))
    assert (await ask(api))["status"] == "queued"
    assert [each["attempt"] for each in await teller.claim()] == [1]


async def test_an_error_is_erased_with_any_record_that_was_read(api, mongo, short_pauses):
    await api.ensure(pack_with(function(reads=[SAME | {"objectType": "visits"}])))
    visits = [
        record(
            f"to-{each}", {}, "visits/snapshots", subject={"objectType": "things", "recordId": f"s/k/{each}"}
        )
        for each in "abc"
    ]
    await api.batch([*things(*"abc"), *visits])
    teller = Skill(api, {"agentId": "main", "functionId": "tell"})
    for each in "ab":
        await ask(api, each)
        await teller.park(f"marker-{each}")
    await ask(api, "c")
    [held] = await teller.claim()
    for each in "ac":
        await api.ok("DELETE", "/api/data/subject", objectType="visits", recordId=f"s/k/to-{each}")
    assert collections_holding(mongo, api.org, "marker-a") == set()
    late = await api.refused("POST", "/api/work/fail", {"lease": held["lease"], "error": "marker-c"})
    assert (late["code"], (await ask(api, "b"))["error"]) == ("LEASE_LOST", "marker-b")
    assert [each["inputs"] for each in await teller.claim()] == [[], []]


async def test_a_model_asks_through_a_tool(api, teller):
    asked = {"agentId": "main", "id": "tell", "recordId": "s/k/a"}
    assert await call_tool(api, "runFunction", **asked, wait=0) == await ask(api)
    assert (await call_tool(api, "runFunction", **asked, wait=0, maxChars=300))["leftOut"] == {"reads": 1}
    await teller.finish(*await teller.claim())
    assert (await call_tool(api, "runFunction", **asked))["answer"]["data"] == {"template": "tale"}


async def test_every_form_of_a_read(api):
    reads = {
        "leading": ([SAME], ["snapshots a"]),
        "variants": ([SAME | {"contentType": "analysis"}], ["analysis a $x", "analysis a y"]),
        "template": ([SAME | {"contentType": "analysis", "template": "$x"}], ["analysis a $x"]),
        "fixed": ([{"recordId": "s/k/b"}, {"recordId": "s/k/none"}], ["snapshots b"]),
        "about": ([SAME | {"objectType": "visits"}], ["snapshots v1"]),
        "of-a-template": ([{"contentType": "analysis", "template": "y"}], ["analysis a y", "analysis b y"]),
        "twice": ([SAME, {}], ["snapshots a", "snapshots b"]),
        "many": ([{"objectType": "visits"}], [f"snapshots {n}" for n in range(100, 200)]),
        "nothing": ([], []),
        "stories": ([{"contentType": "story"}, SAME | {"contentType": "story"}], ["story b other"]),
    }
    assert (await api.ensure(pack_with(*(function(name, each) for name, (each, _) in reads.items()))))["ok"]
    about = {"objectType": "things", "recordId": "s/k/a"}
    rows = [
        *things("a", "b"),
        *(record(n, {"template": t}, "things/analysis") for n, t in [("a", "$x"), ("a", "y"), ("b", "y")]),
        *(
            record(n, {"template": t}, "things/story")
            for n, t in [("a", "stories"), ("b", "stories"), ("b", "other")]
        ),
        *(record(n, {}, "visits/snapshots") for n in range(100, 205)),
        record("v1", {}, "visits/snapshots", subject=about),
        record("v2", {}, "visits/snapshots", subject=about | {"recordId": "s/k/b"}),
    ]
    assert (await api.batch(rows))["counts"]["created"] == len(rows)
    for name, (_, wanted) in reads.items():
        found = (await ask(api, name=name))["reads"]
        told = [
            f"{each['contentType']} {each['concept']['title']} {each['data'].get('template', '')}"
            for each in found
        ]
        assert [each.strip() for each in told] == wanted, name
    for name in ("stories", "nothing"):
        teller = Skill(api, {"agentId": "main", "functionId": name})
        await teller.finish(*await teller.claim())
        assert (await ask(api, name=name))["status"] == "answered"


async def test_what_cannot_be_asked_says_why(api, teller, runtime, mongo):
    for route, body, code in [
        (path(agent="other"), {}, "AGENT_NOT_FOUND"),
        (path("tel"), {}, "NOT_FOUND"),
        (path(), {"objectType": "visits"}, "NOT_FOUND"),
        (path(), {"recordId": "s/k/nobody"}, "RECORD_NOT_FOUND"),
        (path(), {"recordId": "a\0"}, "BAD_REQUEST"),
    ]:
        assert (await api.refused("POST", route, {"recordId": "s/k/a"} | body))["code"] == code
    for more in ({"source": "snapshots"}, {"where": {"n": {"$eq": 1}}}):
        assert (await api.refused("POST", "/api/work/claim", teller.wanted | more))["code"] == "BAD_REQUEST"

    reader, request = Scope(api.org, grants=frozenset({Grant.READ})), RunRequest(recordId="s/k/a")
    with pytest.raises(MemorixError) as refusal:
        await runtime.functions.run(reader, "main", "tell", request)
    assert (refusal.value.code, await teller.claim()) == (Code.FORBIDDEN, [])
    await ask(api)
    await teller.finish(*await teller.claim())
    assert (await runtime.functions.run(reader, "main", "tell", request))["status"] == "answered"

    # As a release that ran no functions stored it.
    mongo[f"{api.org}-memorix-operational"]["packs"].update_one({}, {"$unset": {"edition": 1}})
    await api.ensure(pack(object_type("others"), agent="other"))
    assert (await api.refused("POST", path(), {"recordId": "s/k/a"}))["code"] == "NOT_RUNNABLE"
    await api.ensure(pack_with(function(template="tale")))
    assert (await ask(api))["status"] == "answered"


UNFIT = [
    (pack_with(function(), story=False), "/0"),
    (pack_with(function(template="t" * 300)), "/0"),
    (pack_with(function("first", template="tell"), function()), "/1"),
    (pack_with(function(reads=[{"objectType": "others"}])), "/0/reads/0/objectType"),
    (pack_with(function(reads=[SAME, {"contentType": "raw"}])), "/0/reads/1/contentType"),
    (pack_with(function(reads=[{"template": "x"}])), "/0/reads/0/template"),
    (pack_with(function(reads=[{"recordId": ""}])), "/0/reads/0/recordId"),
]


async def test_a_function_that_cannot_run_installs_with_a_warning_that_is_also_given_offline(api):
    for unfit, at in UNFIT:
        warned = [(f"/objectTypes/0/functions{at}", "META-NOT-RUN")]
        assert [(each.path, each.code) for each in validate_pack(unfit).warnings] == warned
        await api.ensure(unfit)
        refusal = await api.refused("POST", path(), {"recordId": "s/k/a"})
        assert (refusal["status"], refusal["code"]) == (422, "NOT_RUNNABLE")
        assert [(each["path"], each["code"]) for each in refusal["issues"]] == warned
