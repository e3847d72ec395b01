"""The manual's examples work, and print what it shows.

In a `console` block, a line of `...` stands for any lines. Times and run ids differ from run to run.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from urllib.parse import parse_qsl

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from memorix_api.demo import load_demo
from memorix_cli.main import app as command_tree
from memorix_data.metadata.shapes import KINDS
from memorix_data.settings import Settings
from tests.manual import MANUAL, TEXTS, examples
from tests.service import content_type, object_type, pack, record
from tests.shared import ROOT

URL = "http://127.0.0.1:8080"
RUN_ID = re.compile(r"\b[a-z]+-[0-9a-f]{12}\b")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z")
RUNNABLE = ("console", "http", "python")
HELPDESK = json.loads(examples(TEXTS["packs"], "json")[0][1])


class Reader:
    """Follows a page's examples, in one org."""

    def __init__(self, api, url):
        self.api, self.url = api, url
        self.variables = {"MEMORIX_URL": url, "MEMORIX_ORG": api.org, "MEMORIX_KEY": "", "MEMORIX_CALLER": ""}
        self.run_ids = {}

    async def follow(self, page):
        for language, code in examples(TEXTS[page], *RUNNABLE):
            if language == "http":
                await self.send(code)
            elif language == "python":
                assert f'Client("{URL}"' in code
                exec(code.replace(f'"{URL}"', f"{self.url!r}, org={self.api.org!r}"), {})
            else:
                for step in re.split(r"(?m)^\$ ", code)[1:]:
                    self.type(*step.split("\n", 1))

    async def send(self, request):
        line, _, body = request.strip().partition("\n\n")
        method, target = line.split()
        path, _, query = target.partition("?")
        reply = await self.api.ok(method, path, json.loads(body) if body else None, **dict(parse_qsl(query)))
        assert not reply.get("warnings") and not reply.get("counts", {}).get("failed"), reply
        assert reply.get("items") != [] and reply.get("records") != [], request

    def type(self, command, shown):
        program, *arguments = shlex.split(RUN_ID.sub(lambda found: self.run_ids[found[0]], command))
        if program == "memorix":
            result = CliRunner().invoke(command_tree, arguments, env=self.variables, catch_exceptions=False)
            status, printed = result.exit_code, result.output
        else:
            words = [sys.executable if program == "python" else program, *arguments]
            done = subprocess.run(words, env=os.environ | self.variables, capture_output=True, text=True)
            status, printed = done.returncode, done.stdout + done.stderr
        pattern = "".join(
            r"(?:.*\n)*" if line == "..." else re.escape(line) + r"\n" for line in steady(shown).splitlines()
        )
        assert re.fullmatch(pattern, steady(printed)), f"$ {command}\n{printed}"
        shows_an_error = re.search(r"(?m)^(?!Warning).*\[[A-Z_]+\]$", shown)
        assert status == (1 if shows_an_error else 0), f"$ {command}\n{printed}"
        self.run_ids |= zip(RUN_ID.findall(shown), RUN_ID.findall(printed), strict=False)


def steady(output):
    return re.sub(r"(?m) +$", "", TIME.sub("TIME", RUN_ID.sub("RUN", output)))


@pytest.fixture
def reader(api, server, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return Reader(api, server.url)


async def test_the_tutorial_goes_as_it_says(reader, monkeypatch):
    monkeypatch.chdir("examples/tutorial")
    await reader.follow("tutorial")
    assert len(await reader.api.pages("/api/runs", kind="undo")) == 1


@pytest.mark.parametrize(
    "page", [page for page, text in TEXTS.items() if page != "tutorial" and examples(text, *RUNNABLE)]
)
async def test_a_pages_examples_work_on_the_demo(app, reader, page):
    await load_demo(app, Settings(admin_key=None), reader.api.org)
    await reader.follow(page)


@pytest.mark.parametrize("page", ["packs", "migrations", "landing", "pipelines", "search", "skills"])
async def test_a_pages_additions_to_the_helpdesk_pack_install_without_warnings(api, page):
    parts = [json.loads(code) for _, code in examples(TEXTS[page], "json")]
    assert parts
    for part in parts:
        assert part.keys() & {*KINDS, "extensions"}
        assert (await api.ensure(HELPDESK | part))["warnings"] == []


async def test_the_relationship_and_its_second_rule_each_make_an_edge(api):
    part, rule = (json.loads(code) for _, code in examples(TEXTS["relationships"], "json"))
    part["relationshipDefinitions"][0]["discoveryRules"].append(rule)
    merges = object_type("merges", content_type(deletion="logical", buckets=True))
    ensured = await api.ensure([pack(merges), HELPDESK | part])
    assert [each["warnings"] for each in ensured["results"]] == [[], []]
    tickets = {"T1": {}, "T2": {"duplicateOf": "T1"}, "T3": {}}
    await api.batch(
        [record(name, {"status": "open"} | data, "tickets/snapshots") for name, data in tickets.items()]
        + [record("M1", {"closed": "T3", "kept": "T1", "confirmed": True}, "merges/snapshots")]
    )
    edges = await api.pages("/api/data/relationships")
    found = {(each["ruleId"], each["from"]["recordId"], each["to"]["recordId"]) for each in edges}
    assert found == {("named", "s/k/T2", "s/k/T1"), ("merged", "s/k/T3", "s/k/T1")}


async def test_the_readmes_curl_commands_work_beside_the_demo(app, api, server, tmp_path):
    await load_demo(app, Settings(admin_key=None), api.org)
    [script] = [code for _, code in examples(TEXTS["README"], "sh") if code.startswith("curl")]
    (tmp_path / ".curlrc").write_text(
        f'header = "x-memorix-org-id: {api.org}"\nwrite-out = "\\n"\nnoproxy = "*"\n'
    )
    printed = subprocess.check_output(
        ["sh", "-ec", script.replace(URL, server.url)], env=os.environ | {"CURL_HOME": str(tmp_path)}
    )
    ensured, written, read = map(json.loads, printed.splitlines())
    assert (ensured["warnings"], written["status"], read["data"]) == ([], "created", {"status": "lent"})


async def test_the_arguments_shown_for_tools_are_taken(api):
    shown = [json.loads(code) for _, code in examples(TEXTS["agents"], "json")][1:]
    for name, arguments in zip(["remember", "declareType"], shown, strict=True):
        call = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments},
        }
        result = (await api.post("/mcp", call))["result"]
        assert not result.get("isError"), result


async def test_the_error_shown_is_what_the_service_sends(api):
    await api.ensure(HELPDESK)
    [(_, shown)] = examples(TEXTS["errors"], "json")
    sent = await api.refused(
        "POST", "/api/data/content", record("T1", {"status": "shut"}, "tickets/snapshots")
    )
    assert json.loads(shown) | {"status": 422, "request_id": sent["request_id"]} == sent


def test_the_commands_that_cannot_be_run_here_are_at_least_well_formed():
    lines = re.findall(
        r"(?m)^(?:\w+=\S+ )?memorix ([^#&>\n]*)", "".join(code for _, code in examples(MANUAL, "sh"))
    )
    assert lines
    for line in lines:
        command, words = get_command(command_tree), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("memorix", words)
