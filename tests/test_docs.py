"""The manual is short, covers the product, and agrees with the code."""

import re
from typing import get_args

import pytest
from typer.main import get_command

from memorix_api.app import ENDPOINTS
from memorix_api.mcp.server import TOOLS
from memorix_cli.main import app as command_tree
from memorix_client import Client
from memorix_data.errors import Code
from memorix_data.format.limits import MIB, Limit
from memorix_data.mapping.operations import OPERATIONS
from memorix_data.mapping.transforms import TRANSFORMS
from memorix_data.metadata.fields import MOST_INDEXES
from memorix_data.operators.buckets import Unit
from memorix_data.operators.measures import MeasureName
from memorix_data.operators.table import WORDS
from memorix_data.scope import Grant
from memorix_data.services.runs.carrier import RUN_STEP
from memorix_data.settings import Settings
from tests.manual import MANUAL, PAGES, TEXTS, named, rows
from tests.shared import ROOT

SOURCE = "\n".join(
    path.read_text(encoding="utf-8")
    for folder in ("memorix_data", "api")
    for path in (ROOT / folder).rglob("*.py")
)
# These describe the project and not how to use it, so they need not open with an example.
ESSAYS = {"architecture", "faults", "performance", "storage"}


def commands(group, path=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield path + name, command


COMMANDS = dict(commands(get_command(command_tree)))


def test_the_manual_is_under_25000_words():
    assert len(MANUAL.split()) < 25_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXTS[page.stem]):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in TEXTS["README"]] == []


def test_each_page_starts_with_an_example():
    openings = {name: text.partition("\n## ")[0] for name, text in TEXTS.items() if name not in ESSAYS}
    assert [name for name, text in openings.items() if "```" not in text and "![" not in text] == []


def test_every_route_is_documented():
    lines = {f"{each.method} {each.path.replace(':path}', '}')}" for each in ENDPOINTS if each.docs.reply}
    patterns = {line: re.sub(r"\{\w+\}", r"[^/\\s]+", line) + r"[`?\s]" for line in lines}
    assert {line for line, pattern in patterns.items() if not re.search(pattern, MANUAL)} == set()


def test_the_settings_are_listed_with_their_defaults():
    listed = {
        variable.strip("`"): default.strip("`") for variable, default, _ in rows("operating", "Variable")
    }
    defaults = {
        f"MEMORIX_{name.upper()}": str(field.default).lower() if isinstance(field.default, int | str) else ""
        for name, field in Settings.model_fields.items()
    }
    assert listed == defaults | {"MEMORIX_DATA_DIR": listed["MEMORIX_DATA_DIR"]}  # it depends on the system
    options = {f"MEMORIX_{each.name.upper()}" for each in COMMANDS["serve"].params}
    assert set(list(listed)[:8]) == options, "the page says that the first eight are options"


def test_every_error_code_is_listed_with_its_status():
    listed = [(int(status), code.strip("`")) for status, code, _ in rows("errors", "Status")]
    assert listed == [(code.status, code.name) for code in Code]


def test_every_limit_is_listed_with_its_size():
    listed = {}
    for name, most in rows("access", "Limit"):
        number, mebi = re.match(r"([\d,]+)( Mi)?", most).groups()
        listed[name.lower()] = int(number.replace(",", "")) * (MIB if mebi else 1)
    assert listed == {each.label.partition(" (")[0]: each.most for each in Limit}


def test_the_rules_of_packs_and_envelopes_are_listed():
    pattern = r"((?:V2|META)(?:-[A-Z]+)+)"
    assert set(re.findall(f"`{pattern}`", TEXTS["errors"])) == set(re.findall(f'"{pattern}"', SOURCE))


def test_every_code_that_the_manual_names_is_in_the_source():
    codes = set(re.findall(r"`([A-Z]+(?:_[A-Z]+)+)`", MANUAL))
    variables = ("MEMORIX_", "MOTOR_")
    assert {code for code in codes if code not in SOURCE and not code.startswith(variables)} == set()


def test_every_code_in_the_source_is_in_the_manual():
    codes = set(re.findall(r'"([A-Z]{2,}(?:_[A-Z]+)+)"', SOURCE))
    others = {"PROMETHEUS_MULTIPROC_DIR", "RECORD_ID", "REQUESTS_CA_BUNDLE", "SO_REUSEPORT"}
    assert {code for code in codes - others if code not in MANUAL} == set()


def test_every_command_is_listed():
    assert named("cli", "For", 1) == set(COMMANDS)


def test_every_command_and_option_has_help():
    assert [name for name, command in COMMANDS.items() if not command.help] == []
    options = [each for command in COMMANDS.values() for each in command.params if each.opts[0][0] == "-"]
    assert [each.opts for each in options if not each.help] == []


def test_every_option_that_the_manual_names_exists():
    known = {
        name
        for command in COMMANDS.values()
        for each in command.params
        for name in each.opts + each.secondary_opts
    }
    text = "\n".join(text for name, text in TEXTS.items() if name not in ESSAYS)
    assert set(re.findall(r"`(?:memorix [\w ]+)?(--[a-z-]+)\b", text)) - known == {"--help"}


def test_every_tool_is_listed():
    assert named("agents", "For", 1) == set(TOOLS)


def test_every_method_of_the_client_is_listed():
    assert named("client", "For", 1) == {name for name in dir(Client) if not name.startswith("_")}


def test_the_query_language_is_listed():
    assert named("queries", "Operator") >= {f"${word}" for word in WORDS}
    assert [
        word for word in (*get_args(Unit), *get_args(MeasureName)) if f"`{word}`" not in TEXTS["queries"]
    ] == []


def test_the_mapping_language_is_listed():
    assert named("landing", "`op`") == set(OPERATIONS)
    assert [name for name in TRANSFORMS if f"`{name}`" not in TEXTS["landing"]] == []


def test_every_scope_is_listed():
    assert named("access", "Scope") == set(Grant) - {Grant.ADMIN}


def test_every_metric_is_listed():
    made = re.findall(r'(Counter|Gauge|Histogram)\(\s*"(memorix_\w+)"', SOURCE)
    assert named("operating", "Metric") == {name + "_total" * (kind == "Counter") for kind, name in made}


def test_the_manual_says_how_many_fields_are_indexed():
    assert f"Only {MOST_INDEXES} fields of a content type get an index" in TEXTS["packs"]


def test_the_manual_says_how_long_a_runs_step_is():
    assert f"each step of up to {RUN_STEP} records" in " ".join(TEXTS["migrations"].split())
