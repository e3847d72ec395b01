"""The manual covers the product, and its commands work."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from memorix_api.app import ENDPOINTS
from memorix_api.demo import load_demo
from memorix_data.errors import Code
from memorix_data.settings import Settings
from tests.shared import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
SOURCE = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "memorix_data").rglob("*.py"))


def test_every_route_is_documented():
    lines = {f"{each.method} {each.path.replace(':path}', '}')}" for each in ENDPOINTS if each.docs.reply}
    assert {line for line in lines if not re.search(rf"`{re.escape(line)}[`? \[]", MANUAL)} == set()


def test_every_setting_is_documented():
    assert {name for name in Settings.model_fields if f"`MEMORIX_{name.upper()}`" not in MANUAL} == set()


def test_every_error_code_is_documented_with_its_status():
    page = (ROOT / "docs" / "errors.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^\| (\d{3}) \| `(\w+)`", page) == [(str(code.status), code.name) for code in Code]


def test_every_issue_code_is_documented():
    codes = set(re.findall(r'"((?:V2|META)(?:-[A-Z]+)+)"', SOURCE))
    assert len(codes) > 20
    assert {code for code in codes if f"`{code}`" not in MANUAL} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


async def test_the_readmes_commands_work_beside_the_demo(app, api, server, org, tmp_path):
    await load_demo(app, Settings(admin_key=None), api.org)
    curls, commands = re.findall(r"(?s)```sh\n(.*?)```", PAGES[0].read_text(encoding="utf-8"))
    (tmp_path / ".curlrc").write_text(
        f'header = "x-memorix-org-id: {org}"\nwrite-out = "\\n"\nnoproxy = "*"\n'
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {
        "CURL_HOME": str(tmp_path),
        "MEMORIX_URL": server.url,
        "MEMORIX_ORG": org,
        "PATH": path,
    }

    def run(script):
        command = ["sh", "-ec", script.replace("http://127.0.0.1:8080", server.url)]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    ensured, written, read = map(json.loads, run(curls).splitlines())
    assert (ensured["warnings"], written["status"], read["data"]) == ([], "created", {"status": "lent"})
    answer = run(commands)
    assert "Turin" in answer and "Oslo" not in answer
