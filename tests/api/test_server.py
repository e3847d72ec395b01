"""The service as a process: starting, refusing to start, being killed and being stopped."""

import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress

import httpx
import psutil
import pytest

from faults.connection import Connection
from faults.journal import OBJECT_TYPE, PACK
from faults.processes import Service, until
from memorix_api.demo import DEMO_PACKS
from memorix_data.storage.embedded.folder import free_port
from tests.service import record

SERVE = [sys.executable, "-m", "memorix_api"]


def environment(**settings):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("MEMORIX_") or name == "MEMORIX_MONGOD"
    }
    return inherited | {f"MEMORIX_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def serving(data_dir, **settings):
    port = free_port()
    with (data_dir / "log").open("ab") as log:
        process = subprocess.Popen(
            SERVE,
            env=environment(data_dir=data_dir, port=port, **settings),
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    with process:
        try:
            announced = process.stdout.readline().decode()
            assert f"http://127.0.0.1:{port}" in announced, (data_dir / "log").read_text()
            yield Service(process, port)
        finally:
            process.terminate()


def call(service, *request, **query):
    with closing(Connection(service.port)) as connection:
        return connection.send(*request, **query)


def write(service, record_id):
    envelope = record(record_id, {"secret": "hunter2"}, f"{OBJECT_TYPE}/tracked", recordId=record_id)
    return call(service, "POST", "/api/data/content", envelope)[0]


def stored(service):
    _, page = call(service, "GET", "/api/data/content", objectType=OBJECT_TYPE, contentType="tracked")
    return {item["recordId"] for item in page["items"]}


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def refusal(tmp_path, command=SERVE, **settings):
    settings = {"data_dir": tmp_path, "port": free_port()} | settings
    ended = subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (1, "")
    [sentence] = ended.stderr.splitlines()
    return sentence


def test_a_taken_port_is_refused_before_anything_is_created(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 is in use" in refusal(tmp_path, port=port)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"host": "0.0.0.0"}, "loopback only.*MEMORIX_ADMIN_KEY"),
        ({"port": "http", "workers": 0}, "MEMORIX_PORT: .*integer.*MEMORIX_WORKERS: .*1"),
        ({"root_path": "/a b", "mcp_origins": "a.example"}, "ROOT_PATH: .*/memorix.*MCP_ORIGINS: .*https://"),
        ({"mongo_url": "no url"}, "not a valid MongoDB URL"),
    ],
)
def test_a_bad_setting_gets_one_sentence(tmp_path, settings, expected):
    assert re.search(expected, refusal(tmp_path, **settings))


def test_an_option_beats_its_variable_and_is_named_as_typed(tmp_path):
    program = "import typer; from memorix_cli.serve import serve; typer.run(serve)"
    sentence = refusal(tmp_path, [sys.executable, "-c", program, "--workers", "0"], workers=2)
    assert sentence.startswith("Invalid setting --workers:")


def test_a_killed_worker_is_replaced_and_the_metrics_still_count_its_requests(tmp_path):
    def counted():
        text = httpx.get(f"http://127.0.0.1:{service.port}/metrics").text
        return float(re.search(r'_count{method="POST",route="/api/data/content",status="201"} (.+)', text)[1])

    with serving(tmp_path, workers=2) as service:
        call(service, "POST", "/api/metadata/ensure", PACK)
        first, second = service.workers()
        for paused in (first, second):  # so that each takes some
            paused.suspend()
            try:
                assert [write(service, f"{paused.pid}/{number}") for number in range(3)] == [201] * 3
                assert counted() == (3 if paused is first else 6)
            finally:
                paused.resume()
        first.kill()
        second.kill()
        until("both to end", lambda: has_ended(first) and has_ended(second))
        assert write(service, "after") == 201
        until("seven writes", lambda: counted() == 7)
        until("two workers", lambda: len(service.workers()) == 2)
    log = (tmp_path / "log").read_text()
    assert log.count('"event":"worker died"') == 2
    assert "hunter2" not in log + (tmp_path / "mongodb/mongod.log").read_text()


def test_runs_are_carried_on_by_a_process_that_takes_no_requests_and_is_replaced_when_it_dies(tmp_path):
    with serving(tmp_path) as service:
        call(service, "POST", "/api/metadata/ensure", PACK)
        assert write(service, "a") == 201
        [background] = service.background()
        assert background.nice() > service.workers()[0].nice()
        assert sys.platform != "linux" or os.getsid(background.pid) == background.pid
        background.suspend()
        update = {"find": f"{OBJECT_TYPE}/tracked", "set": {"data.a": 1}, "runId": "marking", "maxRecords": 1}
        try:
            assert call(service, "POST", "/api/data/update", update)[0] == 202
            assert write(service, "b") == 201
            assert call(service, "GET", "/api/runs/marking")[1]["counts"]["updated"] == 0
        finally:
            background.kill()
        until("the run to end", lambda: call(service, "GET", "/api/runs/marking")[1]["state"] == "done")
        assert call(service, "GET", "/api/runs/marking")[1]["counts"]["updated"] == 1
        assert len(service.workers()) == len(service.background()) == 1


def test_after_a_kill_the_workers_end_and_the_next_start_recovers_the_data_and_loads_no_second_demo(tmp_path):
    def agents(service):
        return httpx.get(f"http://127.0.0.1:{service.port}/api/metadata/agents").json()["items"]

    with serving(tmp_path, demo=True) as service:
        assert len(agents(service)) == len(DEMO_PACKS)
        removed = {"agentId": agents(service)[-1]["agentId"]}
        httpx.delete(f"http://127.0.0.1:{service.port}/api/metadata/raw", params=removed).raise_for_status()
        call(service, "POST", "/api/metadata/ensure", PACK)
        assert write(service, "a") == 201
        [worker], [background], [orphan] = service.workers(), service.background(), service.mongods()
        service.process.kill()
    try:
        until("both to end", lambda: has_ended(worker) and has_ended(background))
        with serving(tmp_path, demo=True) as service:
            assert has_ended(orphan)
            assert stored(service) == {"a"}
            assert len(agents(service)) == len(DEMO_PACKS) - 1
    finally:
        with suppress(psutil.NoSuchProcess):
            orphan.kill()


@pytest.mark.parametrize("stop", ["SIGTERM", "Ctrl+C"])
def test_a_stop_finishes_the_queued_writes_and_ends_mongod_last(tmp_path, stop):
    with serving(tmp_path) as service, ThreadPoolExecutor(20) as threads:
        call(service, "POST", "/api/metadata/ensure", PACK)
        [worker], [mongod] = service.workers(), service.mongods()
        mongod.suspend()  # so that the writes are still waiting when the signal comes
        try:
            writes = [threads.submit(write, service, str(number)) for number in range(20)]
            until("the requests to be taken", lambda: accepted(worker, service.port) == 20)
            call(service, "GET", "/health")  # the worker has read what came before
            if stop == "SIGTERM":
                service.process.terminate()
            else:
                os.killpg(service.process.pid, signal.SIGINT)
            until("the port to close", lambda: not listens(worker))
            if stop == "Ctrl+C":  # a worker may get its own signal after the first process has stopped it
                worker.send_signal(signal.SIGINT)
                assert not wait(writes, timeout=0.5).done
        finally:
            mongod.resume()
        assert [each.result() for each in writes] == [201] * 20
        assert service.process.wait(60) == 0
    assert has_ended(worker) and has_ended(mongod)
    assert "Traceback" not in (tmp_path / "log").read_text()


def accepted(worker, port):
    return sum(link.laddr.port == port and link.status == "ESTABLISHED" for link in worker.net_connections())


def listens(worker):
    return any(link.status == "LISTEN" for link in worker.net_connections())
