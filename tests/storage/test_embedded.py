import json
import os
import resource
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import psutil
import pytest
from pymongo import MongoClient
from pymongo.errors import OperationFailure

from faults.processes import until
from memorix_data.errors import StartupError
from memorix_data.settings import Settings
from memorix_data.storage.deployment import check_deployment
from memorix_data.storage.embedded import embedded_mongodb, find_mongod, install, process
from memorix_data.storage.embedded.folder import locked_folder

MONGOD = Settings().mongod


def server_process(data_dir):
    return psutil.Process(int((data_dir / "mongodb/db/mongod.lock").read_text()))


def refusal(data_dir, mongod=MONGOD):
    with pytest.raises(StartupError) as caught, embedded_mongodb(data_dir, mongod):
        pass
    return str(caught.value)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


class TestWhileItRuns:
    @pytest.fixture(scope="class")
    @staticmethod
    def running(tmp_path_factory):
        data_dir = tmp_path_factory.mktemp("a folder é")
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
        with embedded_mongodb(data_dir, MONGOD) as url:
            yield data_dir, url

    def test_it_listens_on_loopback_and_wants_credentials_that_only_this_user_can_read(self, running):
        data_dir, url = running
        links = server_process(data_dir).net_connections()
        assert {link.laddr.ip for link in links if link.status == "LISTEN"} == {"127.0.0.1"}
        stranger = MongoClient("127.0.0.1", urlsplit(url).port, directConnection=True)
        with stranger, pytest.raises(OperationFailure, match="requires authentication"):
            stranger.any.thing.find_one()
        for name in (".", "url", "key", "server.json"):
            assert (data_dir / "mongodb" / name).stat().st_mode & 0o077 == 0
        assert (data_dir / "mongodb/url").read_text() == url

    @pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows another process's limits")
    def test_its_file_limit_is_raised(self, running):
        soft, hard = server_process(running[0]).rlimit(resource.RLIMIT_NOFILE)
        assert soft == hard

    def test_a_second_service_is_refused_and_leaves_the_first_alone(self, running):
        data_dir, url = running
        assert f"The data folder {data_dir} is in use" in refusal(data_dir)
        check_deployment(url)

    def test_wrong_or_missing_credentials_are_named_but_not_printed(self, running):
        address = f"127.0.0.1:{urlsplit(running[1]).port}"
        with pytest.raises(StartupError, match="refused the credentials") as caught:
            check_deployment(f"mongodb://memorix:hunter2@{address}/?directConnection=true")
        assert "hunter2" not in str(caught.value)
        with pytest.raises(StartupError, match="does not let this user in"):
            check_deployment(f"mongodb://{address}/?directConnection=true")

    def test_it_comes_back_at_the_same_url_after_a_kill(self, running):
        data_dir, url = running
        with MongoClient(url, journal=True) as client:
            client.kept.things.insert_one({"_id": 1})
        killed = server_process(data_dir)
        killed.kill()
        with MongoClient(url, serverSelectionTimeoutMS=120_000) as client:
            assert until("mongod to recover", client.kept.things.find_one) == {"_id": 1}
        assert server_process(data_dir) != killed

    @pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives a thread a priority of its own")
    def test_only_its_housekeeping_yields_busy_cores_after_a_restart_too(self, running):
        def nicer():
            threads = (psutil.Process(each.id) for each in server_process(running[0]).threads())
            names = {each.name().split("-")[0] for each in threads if each.nice() > os.nice(0)}
            return len(names) > 1 and names

        assert until("the threads to be tuned", nicer, 10) == {"Checkpointer", "eviction"}


def test_it_stops_with_the_block_and_keeps_its_data_on_a_new_port(tmp_path):
    with embedded_mongodb(tmp_path, MONGOD) as first, MongoClient(first) as client:
        client.kept.things.insert_one({"_id": 1})
        mongod, version = server_process(tmp_path), client.server_info()["version"]
    assert not mongod.is_running()
    assert json.loads((tmp_path / "mongodb/server.json").read_text())["version"] == version

    with socket.socket() as squatter:
        squatter.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        squatter.bind(("127.0.0.1", urlsplit(first).port))
        squatter.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        with embedded_mongodb(tmp_path, MONGOD) as second, MongoClient(second) as client:
            assert urlsplit(second).port != urlsplit(first).port
            client.kept.things.insert_one({"_id": 2})
            assert client.kept.things.count_documents({}) == 2


def test_a_pid_that_has_passed_to_another_program_is_not_ended(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander, locked_folder(tmp_path) as folder:
        (folder.database / "mongod.lock").write_text(f"{bystander.pid}\n")
        process.stop_orphan(folder)
        assert bystander.poll() is None


def test_data_from_another_release_series_is_refused(tmp_path):
    (tmp_path / "mongodb").mkdir()
    (tmp_path / "mongodb/server.json").write_text('{"version": "99.0.1", "port": 0, "password": "x"}')
    assert "was written by MongoDB 99.0.1" in refusal(tmp_path)


def test_a_data_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot be written (Not a directory)" in refusal(tmp_path / "file")


def test_a_mongod_that_stops_as_it_starts_is_reported_with_its_log(tmp_path):
    (tmp_path / "mongodb/db").mkdir(parents=True)
    (tmp_path / "mongodb/db/storage.bson").write_text("damaged")
    sentence = refusal(tmp_path)
    assert "stopped as it started" in sentence
    assert sentence.endswith("mongodb/mongod.log.")
    assert "\n" not in sentence


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("exit 132", "is not a mongod that runs on this machine"),
        ("echo See SERVER-121912; exit 1", "refuses this Linux kernel"),
        ("echo db version v6.0.9", "6.0.9 is too old"),
    ],
)
def test_an_unusable_mongod_is_refused(tmp_path, text, expected):
    assert expected in refusal(tmp_path, script(tmp_path / "mongod", text))


@pytest.mark.skipif(sys.platform != "linux", reason="sets a tunable of glibc")
def test_it_runs_without_per_cpu_caches_whatever_the_environment_says(tmp_path, monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.pthread.rseq=0")
    with embedded_mongodb(tmp_path, MONGOD) as url, MongoClient(url) as client:
        assert not client.admin.command("serverStatus")["tcmalloc"].get("usingPerCPUCaches")


def test_a_missing_mongod_is_named(tmp_path):
    assert "MEMORIX_MONGOD names" in refusal(tmp_path, tmp_path / "absent")


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """An empty cache, and a mock channel that has no packages and answers with `status`."""

    class Channel(BaseHTTPRequestHandler):
        status = 200

        def do_GET(self):
            self.send_response(self.status if self.path.endswith("/repodata.json") else 404)
            self.send_header("content-length", "2")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(b"{}")

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Channel) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(install, "CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
        monkeypatch.setattr(install, "user_cache_path", lambda name: tmp_path / name)
        monkeypatch.setitem(os.environ, "NO_PROXY", "127.0.0.1")
        yield Channel
        server.shutdown()


@pytest.mark.parametrize(("status", "expected"), [(200, "has no MongoDB"), (403, "could not be downloaded")])
def test_a_failed_install_names_the_other_ways_to_run(channel, status, expected):
    channel.status = status
    with pytest.raises(StartupError, match=f"{expected}.*--mongo-url.*Compose") as caught:
        find_mongod(None)
    assert "\n" not in str(caught.value)


def test_an_interrupted_install_is_not_taken_for_a_whole_one(channel, tmp_path):
    prefix = tmp_path / "memorix" / f"mongodb-{install.SERIES}"
    (prefix / "bin").mkdir(parents=True)
    program = script(prefix / "bin/mongod", "")
    (prefix / "installed").touch()
    assert find_mongod(None) == program
    (prefix / "installed").unlink()
    with pytest.raises(StartupError, match="has no MongoDB"):
        find_mongod(None)
