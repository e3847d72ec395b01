"""A skill as one function, on both clients."""

import asyncio
import re
import runpy
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack

import httpx
import pytest

from memorix_api.demo import load_demo
from memorix_client import AsyncClient, Client, ServiceError
from memorix_data.rules import work
from memorix_data.settings import Settings
from tests.service import record
from tests.services.work.queues import PACK, things
from tests.shared import ROOT

WANTED = {"object_type": "things", "content_type": "analysis", "variant": "size", "source": "snapshots"}

# It notes each subject that it starts on. The victim then hangs, holding its leases.
PROCESS = f"""
import os, sys, time
from memorix_client import Client

url, org, role, log = sys.argv[1:]
started = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def double(inputs):
    os.write(started, f"{{inputs[0]['recordId']}}\\n".encode())
    if role == "victim" and os.fstat(started).st_size > 1000:
        time.sleep(120)
    return {{"double": 2 * inputs[0]["data"]["n"]}}

Client(url, org=org).run_skill(double, **{WANTED}, concurrency=50, lease_seconds=8, until_done=True)
"""


@pytest.fixture
def blocking(server, org):
    with Client(server.url, org=org) as client:
        client.ensure(PACK)
        yield client


@pytest.fixture
async def awaiting(app, api):
    await api.ensure(PACK)
    async with AsyncClient("http://localhost", org=api.org, transport=httpx.ASGITransport(app)) as client:
        yield client


def test_four_processes_finish_everything_and_repeat_only_the_leases_of_one_that_is_killed(
    blocking, server, org, tmp_path
):
    for start in (0, 1000):
        blocking.batch(record(n, {"n": n}) for n in range(start, start + 1000))
    logs = {role: tmp_path / role for role in ("victim", "a", "b", "c")}
    with ExitStack() as running:

        def start(role):
            command = [sys.executable, "-c", PROCESS, server.url, org, role, logs[role]]
            process = running.enter_context(subprocess.Popen(command))
            running.callback(process.kill)
            return process

        def has_started(role, size):
            return logs[role].exists() and logs[role].stat().st_size > size

        victim = start("victim")
        while not has_started("victim", 1200) and victim.poll() is None:
            time.sleep(0.02)
        others = [start(role) for role in "abc"]
        while not any(has_started(role, 0) for role in "abc") and others[0].poll() is None:
            time.sleep(0.02)
        victim.kill()
        assert [each.wait(120) for each in others] == [0, 0, 0]

    results = list(blocking.records("things", "analysis", page_size=1000))
    assert {(each["recordId"], each["data"]["double"], each["revision"]) for each in results} == {
        (f"s/k/{n}", 2 * n, 1) for n in range(2000)
    }
    by_the_victim = Counter(logs["victim"].read_text().split())
    by_the_others = Counter(each for role in "abc" for each in logs[role].read_text().split())
    assert set(by_the_victim.values()) == set(by_the_others.values()) == {1}
    assert 0 < len(by_the_victim.keys() & by_the_others.keys()) <= 50
    assert [(each["pending"], each["leased"], each["parked"]) for each in blocking.queues()] == [(0, 0, 0)]


async def test_subjects_that_always_fail_are_parked_and_the_rest_finish(awaiting, monkeypatch):
    monkeypatch.setattr(work, "FIRST_PAUSE", 1000)
    wrong = {"none": None, "set": {"x": {1}}, "nan": {"x": float("nan")}, "variant": {"template": "other"}}
    await awaiting.batch(things("raises", *wrong, *range(10)))

    async def measure(inputs):
        name = inputs[0]["concept"]["title"]
        if name == "raises":
            raise KeyError("size \ud83d")
        return wrong.get(name, {"size": len(name)})

    counts = await awaiting.run_skill(measure, **WANTED, concurrency=8, until_done=True)
    assert counts == {"done": 10, "failed": 25, "lost": 0}
    [queue] = await awaiting.queues()
    assert (queue["pending"], queue["parked"]) == (0, 5)
    assert {each["recordId"][4:]: each["error"][:25] for each in queue["errors"]} == {
        "raises": r"KeyError: 'size \ud83d'",
        "none": "The skill returned NoneTy",
        "set": "The skill's data cannot b",
        "nan": "RECORD_INVALID: /data/x: ",
        "variant": "RECORD_INVALID: /variant:",
    }


def test_tasks_run_together_and_outlast_their_leases(blocking):
    blocking.batch(things("a", "b", "c"))
    together, stolen = threading.Barrier(3, timeout=30), []

    async def slow(inputs):
        if together.wait() == 0:
            stolen.extend(blocking.claim(**WANTED, wait=3)["items"])
        return {}

    counts = blocking.run_skill(slow, **WANTED, concurrency=3, lease_seconds=2, until_done=True)
    assert (counts, stolen) == ({"done": 3, "failed": 0, "lost": 0}, [])


def test_a_task_that_ends_under_its_skill_is_dropped_and_a_stop_finishes_the_one_under_way(blocking):
    blocking.batch(things("a", "b", "c"))
    stop = threading.Event()

    def measure(inputs):
        if inputs[0]["recordId"] == "s/k/a":
            blocking.delete("things", "snapshots", "s/k/a", purge=True)
        else:
            stop.set()
        return {}

    assert blocking.run_skill(measure, **WANTED, stop=stop) == {"done": 1, "failed": 0, "lost": 1}
    assert [(each["pending"], each["leased"]) for each in blocking.queues()] == [(1, 0)]
    with pytest.raises(ServiceError, match="WRITER_NOT_OWNER"):
        blocking.run_skill(measure, **WANTED | {"variant": "guarded"})


async def test_a_cancelled_skill_finishes_the_task_under_way(awaiting):
    await awaiting.batch(things("a", "b"))
    started, cancelled = threading.Event(), threading.Event()

    def measure(inputs):
        started.set()
        return {"waited": cancelled.wait(30)}

    running = asyncio.create_task(awaiting.run_skill(measure, **WANTED))
    await asyncio.to_thread(started.wait, 30)
    running.cancel()
    cancelled.set()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert [each["data"]["waited"] async for each in awaiting.records("things", "analysis")] == [True]
    assert [(each["pending"], each["leased"]) for each in await awaiting.queues()] == [(1, 0)]


def test_a_result_outlasts_an_outage(blocking, server, org):
    blocking.batch(things("a"))
    outages = [httpx.ConnectError("refused")]

    def meddle(request):
        if request.url.path.endswith("/batch") and outages:
            raise outages.pop()

    with Client(server.url, org=org, event_hooks={"request": [meddle]}) as client:
        counts = client.run_skill(lambda inputs: {}, **WANTED, until_done=True)
    assert (outages, counts["done"]) == ([], 1)


def test_an_interrupt_during_a_claim_loses_no_task(blocking, server, org):
    blocking.batch(things("a"))
    main = threading.main_thread().ident

    def interrupt(response):
        if b'"lease"' in response.read():
            signal.pthread_kill(main, signal.SIGINT)

    hooks = {"response": [interrupt]}
    with Client(server.url, org=org, event_hooks=hooks) as client, pytest.raises(KeyboardInterrupt):
        client.run_skill(lambda inputs: {"size": 1}, **WANTED)
    assert [each["data"]["size"] for each in blocking.records("things", "analysis")] == [1]


async def test_the_manuals_skill_and_the_example_work_on_the_demo(app, api, server, monkeypatch):
    await load_demo(app, Settings(admin_key=None), api.org)
    client = Client(server.url, org=api.org, caller="story-skill")
    script = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/skills.md").read_text("utf-8"))[1]
    assert len(script.splitlines()) <= 10
    monkeypatch.setattr("memorix_client.Client", lambda *_, **__: client)
    with client:
        exec(script, {})
        sizes = client.records("projects", "analysis", variant="size")
        assert [each["data"]["size"] for each in sizes][:3] == ["large", "small", "small"]

        asked = ("projects", "tell-progress", "tracker/project/P-1")
        assert client.run_function(*asked)["status"] == "queued"
        tell_progress = runpy.run_path(str(ROOT / "examples/tell_progress.py"))["tell_progress"]
        client.run_skill(tell_progress, agent_id=asked[0], function_id=asked[1], until_done=True)
        assert (
            client.run_function(*asked)["answer"]["data"]["text"]
            == "The project is active. It is 21 days late."
        )
