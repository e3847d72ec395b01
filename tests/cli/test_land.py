import json
from pathlib import Path

from memorix_data.format.values import same
from tests.shared import shared_file


def ids(memorix):
    return [record["data"]["id"] for record in memorix.json("query", "tickets")["records"]]


def counts(summary):
    return {status: count for status, count in summary["counts"].items() if count}


def test_four_commands_take_a_kev_file_to_an_answer(memorix):
    kev = shared_file("data/kev/kev-2025-08-25.json")
    memorix("pack", "infer", kev, "--items", "vulnerabilities", "-o", "kev.pack.json")
    assert "kev: installed as revision 1" in memorix("pack", "ensure", "kev.pack.json").stdout
    assert memorix("land", kev, "--items", "vulnerabilities").stdout == "1,404 created\n"
    where = ["-w", "knownRansomwareCampaignUse=Known", "--group-by", "vendorProject", "--count"]
    answer = memorix("query", "vulnerabilities", *where).stdout.splitlines()
    assert (answer[2].split(), answer[-1]) == (["Microsoft", "99"], "293 records in all")


def test_numbers_stay_exact_and_failures_are_saved_with_their_reasons(tickets, write):
    lines = [
        '{"id": "T4", "points": 1.0}',
        "",
        f'{{"id": "T5", "points": {2**70}}}',
        "{oops",
        '{"points": 1}',
    ]
    summary = tickets.json("land", write("more.jsonl", "\r\n".join(lines), "utf-16"), status=1)
    assert counts(summary) == {"created": 1, "failed": 3}
    assert same(tickets.json("get", "tickets", "desk/id/T4")["data"], {"id": "T4", "points": 1.0})
    saved = {
        each["line"]: each for each in map(json.loads, Path("more.failed.jsonl").read_bytes().splitlines())
    }
    assert (saved[3]["payload"]["points"], "64 bits" in saved[3]["error"]["message"]) == (2**70, True)
    assert (saved[4]["text"], saved[4]["error"]["code"]) == ("{oops", "BAD_JSON")
    assert saved[5]["error"]["code"] == "MAPPING_FAILED"

    corrected = write("fixed.jsonl", json.dumps(saved[5] | {"payload": {"id": "T6"}}))
    assert counts(tickets.json("land", corrected, "--items", "payload")) == {"created": 1}


def test_a_blank_or_absent_title_gives_way_to_the_identity(tickets, write):
    tickets("land", write("untitled.json", [{"id": "T1", "title": ""}, {"id": "T2"}]))
    titles = [record["concept"]["title"] for record in tickets.json("query", "tickets")["records"]]
    assert titles == ["T1", "T2", "Ticket 3"]


def test_a_sync_deletes_only_once_it_is_confirmed(tickets, write):
    fewer = write("fewer.json", [{"id": "T1"}])
    dry = tickets.json("land", fewer, "--sync", "--dry-run")
    assert (counts(dry), dry["coverage"]["data"]["present"]) == ({"updated": 1, "deleted": 2}, 1)
    assert "Delete 2 records" in tickets("land", fewer, "--sync", answer="n\n", status=1).stderr
    assert "--yes" in tickets("land", fewer, "--sync", status=1).stderr
    assert "SWEEP_TOO_LARGE" in tickets("land", fewer, "--sync", "-y", "--max-deletes", 1, status=1).stderr
    assert ids(tickets) == ["T1", "T2", "T3"]
    assert "1 unchanged, 2 deleted" in tickets("land", fewer, "--sync", answer="y\n").stdout
    assert ids(tickets) == ["T1"]


def test_a_sync_deletes_nothing_after_a_failed_payload_a_cut_file_or_an_empty_one(tickets, write):
    files = {
        "failed.json": ([{"id": "T1"}, {"id": "T2", "points": "many"}], "some payloads failed"),
        "line.jsonl": ('{"id": "T1"}\n{"id": "T2", ', "some payloads failed"),
        "cut.json": ('[{"id": "T1"}, ', "not JSON"),
        "empty.json": ([], "--max-deletes"),
    }
    for name, (content, cause) in files.items():
        assert cause in tickets("land", write(name, content), "--sync", "--yes", status=1).stderr
    assert ids(tickets) == ["T1", "T2", "T3"]


def test_the_mapping_is_named_unless_there_is_just_one(memorix, write):
    name = write("a.json", [{"id": 1}])
    assert "no source mapping" in memorix("land", name, status=1).stderr
    for agent in ("one", "two"):
        memorix("pack", "infer", name, "--agent", agent, "--type", agent, "-o", f"{agent}.json")
    memorix("pack", "ensure", "one.json", "two.json")
    assert "--mapping: one-one, two-two" in memorix("land", name, status=1).stderr
    assert memorix("land", name, "-m", "two-two").stdout == "1 created\n"


def test_of_several_mappings_a_file_takes_the_one_inferred_from_it(tickets, write):
    january = write("office-2025-01.json", {"desks": [{"id": 1}]})
    tickets("pack", "infer", january, "--items", "desks", "-o", "desks.json")
    tickets("pack", "ensure", "desks.json")
    february = write("office-2025-02.json", {"desks": [{"id": 2}], "rooms": [{"id": 3}]})
    landed = tickets("land", february, "--items", "desks")
    assert landed.stdout == "1 created\n"
    assert landed.stderr.startswith("Landing through the mapping office-desks.\n")
    assert "Pass --mapping" in tickets("land", february, "--items", "rooms", status=1).stderr


def test_the_service_s_warnings_about_a_landing_and_its_sweep_are_printed(tickets, write):
    pack = json.loads(Path("pack.json").read_bytes())
    pack["mappings"][0]["id"] = "renamed"
    tickets("pack", "ensure", write("pack.json", pack))
    rows = [{"id": "T9", "title": title} for title in ("First", "Second")]
    told = tickets("land", write("twice.json", rows), "--sync", "--yes").stderr
    assert "line 2: a later payload is also 'desk/id/T9'" in told
    assert "[MAPPING_VANISHED]" in told


def test_a_refused_row_is_told_by_its_line_and_its_field(memorix, write):
    rows = write("hives.csv", "id,kg/yr: v1.2\nH1,1\nH2,20\nH3,\n")
    declared = memorix.json("pack", "infer", rows)
    schema = declared["objectTypes"][0]["contentTypes"][0]["schema"][""]
    schema["properties"]["kg/yr: v1.2"]["maximum"] = 10
    schema["required"].append("kg/yr: v1.2")
    memorix("pack", "ensure", write("pack.json", declared))
    told = memorix("land", rows, status=1).stderr
    assert "\nline 3, data.kg/yr: v1\\.2: 20 is " in told and '\nline 4, data: "kg/yr: v1.2" is ' in told
    assert "/payloads" not in told
