import json
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from memorix_cli.main import app

CLEARED = dict.fromkeys(["MEMORIX_URL", "MEMORIX_ORG", "MEMORIX_KEY", "MEMORIX_CALLER"])


@dataclass
class Memorix:
    """The command, run in this process. An exception that would be a traceback fails the test."""

    env: dict

    def __call__(self, *arguments, status=0, answer=None):
        result = CliRunner().invoke(
            app, list(map(str, arguments)), input=answer, env=CLEARED | self.env, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def offline():
    return Memorix({})


@pytest.fixture
def memorix(server, org):
    return Memorix({"MEMORIX_URL": server.url, "MEMORIX_ORG": org})


@pytest.fixture
def write(tmp_path):
    def write_file(name, content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return name

    return write_file


@pytest.fixture
def tickets(memorix, write):
    """The command, on an org with three tickets under an inferred pack."""
    rows = [{"id": f"T{n}", "title": f"Ticket {n}", "points": n, "open": n > 1} for n in (1, 2, 3)]
    memorix("pack", "infer", write("tickets.json", rows), "--agent", "desk", "-o", "pack.json")
    memorix("pack", "ensure", "pack.json")
    memorix("land", "tickets.json")
    return memorix
