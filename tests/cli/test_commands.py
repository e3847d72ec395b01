import json
from pathlib import Path

import httpx

from tests.service import running_service
from tests.shared import ROOT


def found(tickets, *options):
    return [record["data"]["id"] for record in tickets.json("query", *options)["records"]]


def test_a_query_is_built_from_options_or_given_whole(tickets, write):
    assert found(tickets, "tickets", "-w", "points>=2", "--sort", "points:desc") == ["T3", "T2"]
    assert found(tickets, "tickets", "-w", "open=true", "-w", "title != Ticket 2") == ["T3"]
    assert found(tickets, "tickets", "-w", "title~=t 1", "-w", '{"id": {"$prefix": "T"}}') == ["T1"]
    whole = write("q.json", {"find": "tickets", "where": {"points": {"$lt": 3}}, "limit": 1}, "utf-16")
    assert found(tickets, f"@{whole}") == ["T1"]
    assert found(tickets, f"@{whole}", "--all") == ["T1", "T2"]
    shown = tickets("query", "tickets", "-s", "points", "--limit", 1)
    assert shown.stdout.splitlines()[2].split()[-1] == "1"
    assert "--all" in shown.stderr
    assert "--where points=many: " in tickets("query", "tickets", "-w", "points=many", status=1).stderr


def test_a_query_s_usual_spellings_do_not_silently_match_nothing(tickets):
    assert found(tickets, "tickets", "-w", "title~=2") == ["T2"]
    assert found(tickets, "tickets", "-w", "id==T1") == ["T1"]
    assert found(tickets, "tickets", "--sort", "points:DESC") == ["T3", "T2", "T1"]
    assert ":desc" in tickets("query", "tickets", "--sort", "points:down", status=1).stderr


def test_a_table_shows_all_that_the_query_asked_for(tickets):
    assert tickets("query", "tickets", "-s", "@datasource").stdout.splitlines()[2].split()[-1] == "desk"
    assert "rowsReturned" in tickets("query", '{"find": "tickets", "trace": true}').stdout
    assert tickets("query", "tickets", "-w", "points=9", "--group-by", "open").stdout == "No records match.\n"


def test_a_narrow_terminal_gets_each_row_as_a_list(tickets):
    tickets.env |= {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "20"}
    shown = tickets("query", "tickets", "-w", "points=1").stdout
    assert shown.splitlines() == ["desk/id/T1", "  title: Ticket 1", "  points: 1"]


def test_an_identifier_given_as_a_record_id_is_answered_with_the_id(tickets):
    for name in ("get", "history"):
        assert "desk/id/T1" in tickets(name, "tickets", "T1", status=1).stderr
        assert "desk/id" not in tickets(name, "tickets", "T9", status=1).stderr


def test_stored_text_cannot_drive_the_terminal(tickets, write):
    tickets("land", write("a.json", [{"id": "T1", "title": "[red]:smile:\x1b]0;x\x07\n"}]))
    for arguments in (["query", "tickets"], ["get", "tickets", "desk/id/T1"]):
        assert r"[red]:smile:\x1b]0;x\x07\n" in tickets(*arguments).stdout


def test_a_record_is_shown_with_its_history_and_deleted_once_confirmed(tickets, write):
    address = ("tickets", "desk/id/T1")
    tickets("--caller", "kim", "land", write("a.json", [{"id": "T1", "title": "Ticket 1", "points": 5}]))
    newest = tickets("history", *address).stdout.splitlines()[2].split()
    assert (newest[0], newest[3], newest[5:]) == ("2", "kim", ["data.open,", "data.points"])
    assert newest[4].startswith("land-")
    tickets("delete", *address, answer="n\n", status=1)
    assert tickets.json("get", "tickets/snapshots", address[1], "--revision", 1)["data"]["points"] == 1
    assert "(logical)" in tickets("delete", *address, answer="y\n").stdout
    assert "RECORD_NOT_FOUND" in tickets("get", *address, status=1).stderr
    assert "deleted" in tickets("get", *address, "--deleted").stdout
    tickets("delete", *address, "--purge", "--yes")
    tickets("get", *address, "--deleted", status=1)
    assert "RECORD_NOT_FOUND" in tickets("history", *address, status=1).stderr
    assert "did you mean 'tickets'" in tickets("get", "ticket", "x", status=1).stderr


def test_a_plan_shows_the_diff_and_the_records_at_risk_and_installs_nothing(tickets, write):
    pack = json.loads(Path("pack.json").read_bytes())
    pack["objectTypes"][0]["contentTypes"][0]["schema"][""]["properties"]["points"]["maximum"] = 2
    plan = tickets("pack", "plan", write("stricter.json", pack)).stdout
    assert "(breaking)" in plan
    assert "desk/id/T3 [CONTENT_INVALID]" in plan
    assert "unchanged, at revision 1" in tickets("pack", "ensure", "pack.json").stdout
    refused = tickets("pack", "ensure", write("bad.json", pack | {"format": 1}), status=1).stderr
    assert "/format" in refused


def test_a_flag_outranks_a_variable_on_either_side_of_the_command(tickets):
    assert [node["id"] for node in tickets.json("topology")["nodes"]] == ["tickets"]
    assert tickets.json("--org", "cli-unused", "topology")["nodes"] == []
    assert tickets.json("topology", "--org", "cli-unused")["nodes"] == []


def test_the_topology_is_a_table_or_a_diagram(memorix):
    memorix("pack", "ensure", ROOT / "packs" / "projects.json")
    rows = [row.split() for row in memorix("topology").stdout.splitlines()]
    assert ["projects", "milestones", "relationship", "HAS_MILESTONE"] in rows
    assert "-->" in memorix("topology", "--mermaid").stdout
    assert "-->" in memorix.json("topology", "--mermaid")["mermaid"]


def test_objects_are_created_found_updated_and_deleted(memorix):
    memory = f"{memorix.env['MEMORIX_ORG']}::market"
    memorix("pack", "ensure", ROOT / "packs" / "market.json")
    ref = memorix.json("object", "create", memory, "competitor", '{"name": "Acme"}', "--object-key", "acme")[
        "id"
    ]
    assert "seed" in memorix("object", "update", ref, '{"stage": "seed"}').stdout
    assert (
        "1 of 1 object"
        in memorix("object", "find", memory, "competitor", "--match", '{"stage": "seed"}').stdout
    )
    memorix("object", "delete", ref, "--hard", status=1)
    assert memorix.json("object", "get", ref)["name"] == "Acme"
    memorix("object", "delete", ref, "--hard", "--yes")
    assert "RECORD_NOT_FOUND" in memorix("object", "get", ref, status=1).stderr


def test_an_export_imports_even_as_powershell_saves_it(tickets, write, new_org):
    tickets("export", "backup.jsonl")
    export = Path("backup.jsonl").read_text(encoding="utf-8")
    assert "Overwrite" in tickets("export", "backup.jsonl", status=1).stderr
    before = tickets.json("query", "tickets")["records"]
    tickets.env["MEMORIX_ORG"] = new_org()
    assert "IMPORT_INVALID" in tickets("import", write("cut.jsonl", export[:-80]), status=1).stderr
    tickets("import", write("resaved.jsonl", export.replace("\n", "\r\n") + "\r\n", "utf-16"))
    assert tickets.json("query", "tickets")["records"] == before


def test_a_failed_export_leaves_the_last_one_alone(memorix, write):
    memorix("export", write("backup.jsonl", "good"), "--yes", "--org", "Not An Org", status=1)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("backup.jsonl", "good")]


def test_a_key_is_created_used_listed_and_revoked(offline, mongo_url, org, tmp_path):
    admin = "an-admin-key-for-this-test-alone-0123456789"
    with running_service(mongo_url, tmp_path, admin_key=admin) as service:
        offline.env |= {"MEMORIX_URL": service.url, "MEMORIX_ORG": org, "MEMORIX_KEY": admin}
        key = offline("keys", "create", "kim", "--scope", "read").stdout.strip()
        assert offline.json("topology", "--key", key)["nodes"] == []
        assert "FORBIDDEN" in offline("keys", "list", "--key", key, status=1).stderr
        key_id, *listed = offline("keys", "list").stdout.splitlines()[2].split()
        assert listed == [org, "kim", "read"]
        offline("keys", "revoke", key_id, status=1)
        offline("keys", "revoke", key_id, "--yes")
        assert "UNAUTHENTICATED" in offline("topology", "--key", key, status=1).stderr


def test_discover_links_older_records_and_names_those_that_it_cannot(memorix, write):
    memorix("load", write("teams.json", [{"id": "billing"}]))
    crowd = [str(n) for n in range(10_001)]
    memorix("load", write("tickets.json", [{"id": "T1", "team": ["billing"]}, {"id": "T2", "team": crowd}]))
    memorix("pack", "ensure", ROOT / "examples/tutorial/routing.json")
    linked = ("query", "tickets", "--related", "HANDLED_BY")
    assert "T1" not in memorix(*linked).stdout
    done = memorix("discover", "HANDLED_BY", status=1)
    assert done.stdout == "1 edge in 2 records\n"
    assert done.stderr.startswith("tickets/id/T2: ") and "LIMIT_EXCEEDED" in done.stderr
    assert "T1" in memorix(*linked).stdout


def test_discover_says_when_its_edges_lead_nowhere(memorix, write):
    memorix("load", write("teams.json", [{"id": "B", "name": "Billing"}]))
    memorix("load", write("tickets.json", [{"id": "T1", "Team": "B"}]))
    memorix("pack", "ensure", ROOT / "examples/tutorial/routing.json")
    assert "Check the rule's paths" in memorix("discover", "HANDLED_BY").stderr
    memorix("load", write("tickets.json", [{"id": "T1", "team": "B"}, {"id": "T2", "team": "Billing"}]))
    done = memorix("discover", "HANDLED_BY")
    assert (done.stdout, "missing for 1 of them" in done.stderr) == ("2 edges in 2 records\n", True)
    memorix("load", write("teams.json", [{"id": "Billing"}]))
    assert memorix("discover", "HANDLED_BY").stderr == ""


def test_discover_and_import_wait_for_as_long_as_the_service_works(offline, write, monkeypatch):
    waits = []

    def answer(_, request):
        waits.append(request.extensions["timeout"]["read"])
        return httpx.Response(403, json={"code": "FORBIDDEN", "message": "No."})

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", answer)
    for command in (["discover", "USES"], ["import", write("org.jsonl", "{}"), "--org", "a"], ["topology"]):
        offline(*command, "--url", "http://unused.invalid", status=1)
    assert waits == [None, None, 120]


def test_an_installed_pack_is_listed_printed_edited_and_ensured_again(tickets, write):
    assert tickets("pack", "show").stdout.splitlines()[2].split()[:2] == ["desk", "1"]
    shown = tickets("pack", "show", "desk").stdout
    assert "unchanged" in tickets("pack", "ensure", write("desk.json", shown)).stdout
    tickets("pack", "ensure", write("desk.json", shown.replace('"Tickets"', '"Cases"')))
    assert tickets.json("pack", "show", "desk")["objectTypes"][0]["name"] == "Cases"
    assert tickets.json("pack", "show")["items"][0]["revision"] == 2
    assert "AGENT_NOT_FOUND" in tickets("pack", "show", "nobody", status=1).stderr
