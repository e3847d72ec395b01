"""`memorix mcp`, as a desktop client runs it."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import AsyncExitStack

import httpx
import psutil
import pytest
from mcp import Client, StdioServerParameters

from faults.processes import until
from memorix_data.storage.embedded.folder import free_port
from memorix_data.storage.embedded.sharing import Sharing
from tests.api.agents import tool_call
from tests.api.test_server import environment, serving

COMMAND = [sys.executable, "-c", "from memorix_cli.main import main; main()", "mcp"]


def client(*arguments, mode="auto"):
    command, *leading = COMMAND
    started = StdioServerParameters(command=command, args=[*leading, *map(str, arguments)], env=environment())
    return Client(started, mode=mode)


async def call(session, name, **arguments):
    result = await session.call_tool(name, arguments)
    assert not result.is_error, result.content
    return result.structured_content


def piped(*arguments, lines=(), **settings):
    sent = b"".join(
        (each if isinstance(each, bytes) else json.dumps(each).encode()) + b"\n" for each in lines
    )
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=sent,
        capture_output=True,
        env=environment(**settings),
        timeout=120,
    )


def processes_of(folder):
    """The service that was started on this test's folder, and its mongod."""
    return [
        each
        for each in psutil.process_iter(["cmdline"])
        if any(str(folder) in word for word in each.info["cmdline"] or ())
        and "mcp" not in each.info["cmdline"]
    ]


async def test_clients_share_the_folders_service_and_one_that_they_started_ends_after_the_last(tmp_path):
    sharing = Sharing.of(tmp_path)
    async with AsyncExitStack() as sessions:
        with serving(tmp_path, root_path="/memorix") as service:
            first = await sessions.enter_async_context(client("--data-dir", tmp_path))
            await call(first, "remember", text="The spare key is under the heron")
            assert sharing.url() == f"http://127.0.0.1:{service.port}/memorix"

        # Two clients now find no service, at once.
        recalling = asyncio.create_task(call(first, "recall", text="spare key"))
        pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
        with subprocess.Popen(COMMAND, env=environment(data_dir=tmp_path), **pipes) as doomed:
            [note] = (await recalling)["items"]
            assert note["text"] == "The spare key is under the heron"
            assert sharing.url() in doomed.stderr.readline().decode()
            assert len(processes_of(tmp_path)) == 2
            await sessions.aclose()
            assert not sharing.withdraw_if_unused() and httpx.get(f"{sharing.url()}/ready").is_success
            doomed.kill()
    await asyncio.to_thread(until, "the service to end", lambda: not processes_of(tmp_path))
    assert sharing.url() is None and not sharing.is_taken()


async def test_with_a_url_every_request_gets_one_answer_of_a_bounded_size(server, org):
    async with client("--url", server.url, "--org", org, mode="legacy") as session:
        ref = (await call(session, "remember", text="é" * 20_000))["id"]
    assert ref.startswith(f"{org}:")
    lines = [
        b"{not json",
        b"",
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        tool_call("hadron_get_object", {"ref": ref}),
        tool_call("forget", {}) | {"id": 2},
        {"jsonrpc": "2.0", "id": "3", "method": "ping", "params": {"a": "\ud83d"}},
    ]
    replies = {
        each["id"]: each for each in map(json.loads, piped(lines=lines, url=server.url).stdout.splitlines())
    }
    assert replies.keys() == {None, 1, 2, "3"}
    assert replies[1]["result"]["structuredContent"]["leftOut"]["fields"] > 0
    assert (replies[None]["error"]["code"], replies[2]["error"]["code"]) == (-32700, -32602)
    assert replies["3"]["error"]["data"]["code"] == "BAD_REQUEST"


def test_a_service_that_does_not_answer_is_each_requests_error():
    done = piped("--url", f"http://127.0.0.1:{free_port()}", lines=[tool_call("recall", {"text": "a"})])
    assert "No answer from" in json.loads(done.stdout)["error"]["message"]


def test_a_service_that_cannot_start_says_why(offline, tmp_path):
    offline.env = {"MEMORIX_MONGOD": os.fspath(tmp_path / "absent"), "MEMORIX_MONGO_URL": None}
    result = offline("mcp", "--data-dir", tmp_path, status=1)
    assert "is not a program" in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"MEMORIX_URL": "http://127.0.0.1:1"}, "give one"),
        ({"MEMORIX_MONGO_URL": "mongodb://127.0.0.1:1"}, "--url"),
    ],
)
def test_two_places_for_the_memory_are_refused(offline, tmp_path, variables, said):
    offline.env = variables
    assert said in offline("mcp", "--data-dir", tmp_path, status=1).stderr
