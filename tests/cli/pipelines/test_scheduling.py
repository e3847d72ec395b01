"""Schedulers, with the clock passed in. Its times lie ahead, since no tick before an install is due."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from memorix_cli.pipelines.allowance import Allowance
from memorix_cli.pipelines.scheduling import Scheduler
from memorix_client import ServiceError
from memorix_data.storage.layout import database_name


def at(text):
    return datetime.fromisoformat(f"2093-{text}Z")


def schedule(feed, *lines, **more):
    entries = [{"id": f"s{n}", "pipelineId": feed.name, "cron": line, **more} for n, line in enumerate(lines)]
    return feed.declare(more={"schedules": entries})


def scheduler(feed, events=None, agent="main"):
    return Scheduler(
        feed.client, [agent], Allowance([feed.provider.url]), [].append if events is None else events.append
    )


def look(keeper, now):
    wake = keeper.look(now)
    keeper.wait(60)
    return wake


def ticks(feed):
    runs = list(feed.client.runs(pipeline_id=feed.name))
    assert {each["state"] for each in runs} <= {"done"}
    return sorted(each["tick"][5:16] for each in runs if "tick" in each)


def test_three_schedulers_give_one_run_a_tick(feed, provider):
    schedule(feed, "*/5 * * * *")
    keepers = [scheduler(feed) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for minute in (0, 1, 5, 10, 14, 15):
            list(pool.map(look, keepers, [at(f"01-01T00:{minute:02}")] * 3))
    assert ticks(feed) == ["01-01T00:00", "01-01T00:05", "01-01T00:10", "01-01T00:15"]
    assert len(provider.asked) == 4


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("03-28T23:00", ["03-28T01:30", "03-29T01:00"]),  # 02:30 does not come, so the tick is at 03:00
        ("10-24T23:00", ["10-24T00:30", "10-25T00:30"]),  # 02:30 comes twice
    ],
)
def test_a_daily_schedule_runs_once_on_a_night_when_the_clocks_change(feed, start, expected):
    schedule(feed, "30 2 * * *", timeZone="Europe/Oslo")
    for step in range(12):
        look(scheduler(feed), at(start) + step * timedelta(minutes=20))
    assert ticks(feed) == expected


def test_ticks_that_were_missed_give_one_run_and_none_is_due_from_before_the_install(feed):
    schedule(feed, "0 * * * *", "30 * * * *")
    [listed, _] = feed.client.schedules()
    since = datetime.fromisoformat(listed["since"])
    assert since < datetime.fromisoformat(listed["nextTick"]) and listed["lastRun"] is None
    look(scheduler(feed), since)
    look(scheduler(feed, agent="other"), at("01-01T00:00"))
    assert ticks(feed) == []
    assert look(scheduler(feed), at("01-01T00:29:57")) == at("01-01T00:30")
    for _ in range(2):
        look(scheduler(feed), at("01-09T07:45"))
    assert ticks(feed) == ["01-01T00:00", "01-09T07:30"]
    schedule(feed, "0 * * * *")
    [listed] = feed.client.schedules()
    assert listed["since"] == listed["lastRun"]["startedAt"]


def test_a_tick_waits_for_the_run_before_it(feed, provider):
    schedule(feed, "* * * * *")
    release = threading.Event()
    provider.answer = lambda _: release.wait(60) and []
    first, second = scheduler(feed), scheduler(feed)
    for minute in range(3):
        for keeper in (first, second):
            keeper.look(at(f"01-01T00:0{minute}"))
    release.set()
    first.wait(60)
    look(second, at("01-01T00:02:30"))
    assert ticks(feed) == ["01-01T00:00", "01-01T00:02"]


def test_what_an_earlier_release_stored_runs_only_once_it_is_ensured_again(feed, mongo, shared_org):
    schedule(feed, "* * * * *")
    stored = mongo[database_name(shared_org, "operational")]["packs"]
    assert stored.update_one({"_id": "main"}, {"$unset": {"edition": ""}}).modified_count == 1
    look(scheduler(feed), at("01-01T00:00"))
    assert "ensure the pack again" in feed.memorix("run", feed.name, status=1).stderr
    schedule(feed, "* * * * *")
    look(scheduler(feed), at("01-01T00:01"))
    assert ticks(feed) == ["01-01T00:01"]


def test_a_scheduler_outlasts_an_outage_and_says_once_what_cannot_run(feed, monkeypatch):
    assert [each["path"] for each in schedule(feed, "61 * * * *")] == ["/schedules/0/cron"]
    [listed] = feed.client.schedules()
    assert (listed["nextTick"], listed["error"]["code"]) == (None, "NOT_RUNNABLE")
    down, refused = (ServiceError({"code": "X", "message": "Down."}, status) for status in (503, 401))
    replies, events = iter([down, down, [listed], [listed], refused]), []

    def schedules():
        if isinstance(reply := next(replies), ServiceError):
            raise reply
        return reply

    keeper = scheduler(feed, events)
    monkeypatch.setattr(feed.client, "schedules", schedules)
    monkeypatch.setattr(keeper.stop, "wait", lambda _: None)
    with pytest.raises(ServiceError):
        keeper.keep(lambda: at("01-01T00:00"))
    assert [each["message"] for each in events] == ["Down. [X]", listed["error"]["message"]]


def test_the_command_keeps_a_schedule_and_a_signal_ends_its_run_as_cancelled(feed, provider, monkeypatch):
    schedule(feed, "* * * * * *")
    fetching = threading.Event()

    def without_end(asked):
        fetching.set()
        return {"items": [{"id": asked.number("p")}], "next": f"?p={asked.number('p') + 1}"}

    provider.answer = without_end
    for name, value in (
        feed.memorix.env | {"MEMORIX_ALLOW": provider.url, "MEMORIX_AGENTS": "main x"}
    ).items():
        monkeypatch.setenv(name, value)
    command = [Path(sys.executable).with_name("memorix"), "scheduler", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        fetching.wait(60)
        process.send_signal(signal.SIGTERM)
        events = list(map(json.loads, process.communicate(timeout=60)[0].splitlines()))
    assert (process.returncode, events[-1]["state"]) == (0, "cancelled")
    assert "The agent 'x' has no schedule yet." in [each["message"] for each in events]
    assert feed.client.run(events[-1]["runId"])["error"]["code"] == "STOPPED"
