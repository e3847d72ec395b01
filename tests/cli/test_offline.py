import json
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.shared import ROOT, shipped_pack, spec_examples


def inferred(offline, write, rows, *options):
    return json.loads(offline("pack", "infer", write("Support Tickets 2025-01.json", rows), *options).stdout)


def test_an_inferred_pack_has_a_loose_schema_typed_fields_and_an_identity(offline, write):
    rows = [
        {
            "at": f"2025-01-0{n}T00:00:00Z",
            "ticketId": n,
            "owner": {"name": "Kim"},
            "closed": None,
            "x": "x" * 200,
        }
        for n in (1, 2)
    ]
    pack = inferred(offline, write, rows)
    (object_type,), (mapping,) = pack["objectTypes"], pack["mappings"]
    assert (pack["agentId"], object_type["id"]) == ("support-tickets", "support-tickets")
    assert {field["path"]: field["valueType"] for field in object_type["fields"]} == {
        "data.at": "datetime",
        "data.ticketId": "number",
        "data.owner.name": "string",
    }
    schema = object_type["contentTypes"][0]["schema"][""]
    assert schema["required"] == ["ticketId"]
    assert (schema["properties"]["ticketId"], schema["properties"]["closed"]) == ({"type": "number"}, {})
    assert mapping["map"]["concept.identifiers.primary.kind"]["value"] == "ticketId"
    assert offline.json("pack", "validate", write("pack.json", pack))["results"] == []


def test_inference_asks_for_an_identity_that_it_cannot_find(offline, write):
    name = write("a.json", [{"code": "x"}, {"code": "x"}])
    assert "--identity-path" in offline("pack", "infer", name, status=1).stderr
    assert "did you mean 'code'" in offline("pack", "infer", name, "--identity-path", "cod", status=1).stderr
    assert "repeat an identity" in offline("pack", "infer", name, "--identity-path", "code").stderr


def test_inference_does_not_overwrite_a_pack_unasked(offline, write):
    offline("pack", "infer", write("a.json", [{"id": 1}]), "-o", write("pack.json", "edited"), status=1)
    assert Path("pack.json").read_text() == "edited"


def test_a_folder_of_packs_is_judged_file_by_file(offline, write):
    write("good.json", shipped_pack("market"), "utf-16")
    write("bad.json", shipped_pack("market") | {"format": "other"})
    write("cut.json", '{\n"format": ')
    report = offline.json("pack", "validate", ".", status=1)
    assert (report["checked"], report["invalid"]) == (3, 2)
    assert [(each["file"], each["issues"][0]["path"]) for each in report["results"]] == [
        ("bad.json", "/format"),
        ("cut.json", ""),
    ]
    assert (
        "cut.json is not JSON at line 2, column 11"
        in offline("pack", "validate", "cut.json", status=1).stdout
    )


def test_packs_conflict_only_when_judged_together(offline, write):
    rival = shipped_pack("market") | {"agentId": "rival", "agents": [{"id": "rival"}]}
    rival["objectTypes"][0]["dataCategory"] = "event"
    files = write("a.json", shipped_pack("market")), write("b.json", rival)
    offline("pack", "validate", *files)
    assert "CATALOG_CONFLICT" in offline("pack", "validate", *files, "--together", status=1).stdout


def test_records_are_judged_alone_or_under_a_pack(offline, write):
    pack, record = spec_examples()
    rows = [
        record,
        record | {"data": {"status": "lost"}},
        record | {"context": {}},
        record | {"contentType": "x"},
    ]
    name = write("rows.jsonl", "\n".join(map(json.dumps, rows)))

    def codes(*options):
        results = offline.json("record", "validate", name, *options, status=1)["results"]
        return {each["file"]: each["issues"][0]["code"] for each in results}

    assert codes() == {"rows.jsonl:3": "V2-EMPTY", "rows.jsonl:4": "V2-BUCKET"}
    assert codes("--pack", write("pack.json", pack)) == {
        "rows.jsonl:2": "WRITE_ENUM_INVALID",
        "rows.jsonl:3": "V2-EMPTY",
        "rows.jsonl:4": "ROUTE_UNKNOWN_CONTENT_TYPE",
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["land", "absent.json"], "absent.json: No such file"),
        (["land", "."], "no file of a known format"),
        (["pack", "validate", "."], "has no .json file"),
        (["export", "absent/backup.jsonl"], "cannot be written as a file"),
        (["export", ".", "--yes"], "cannot be written as a file"),
        (["topology", "--url", "localhost:8080"], "not a URL like"),
        (["topology", "--url", "http://127.0.0.1:port"], "Cannot connect"),
        (["topology", "--key", "a\nb"], "authorization header"),
        (["query", "notes", "--where", "status"], "has no operator"),
        (["query", "{find: notes}"], "not JSON at line 1, column 2"),
        (["object", "create", "a::b", "c", "[]"], "has to be a JSON object"),
    ],
)
def test_a_mistake_gets_a_message_that_names_its_cause(offline, arguments, cause):
    assert cause in offline(*arguments, status=1).stderr


def test_a_service_that_is_not_running_is_an_error_that_scripts_can_read(offline):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        result = offline(
            "--json", "--url", f"http://127.0.0.1:{unheard.getsockname()[1]}", "topology", status=1
        )
    assert (result.stdout, json.loads(result.stderr)["code"]) == ("", "UNREACHABLE")


def test_standard_input_is_read_in_any_encoding():
    command = [sys.executable, "-c", "from memorix_cli.main import main; main()", "pack", "infer", "-"]
    done = subprocess.run(command, input='[{"né": 1}]'.encode("utf-16"), capture_output=True, check=True)
    assert json.loads(done.stdout)["objectTypes"][0]["fields"][0]["path"] == "data.né"


def test_help_loads_no_heavy_library():
    code = "import sys, memorix_cli.main as m; m.app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "memorix_cli.serve" in loaded
    assert loaded.isdisjoint({"httpx", "fastapi", "pydantic", "pymongo", "genson", "ijson", "rich"})
    assert loaded.isdisjoint({"clevercsv", "openpyxl", "pyarrow", "ruamel", "xlsxwriter"})


def test_the_version_is_the_projects(offline):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert offline("--version").stdout == f"memorix {version}\n"
