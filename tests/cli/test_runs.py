"""`memorix update`, `undo` and `runs`, and the run of a landing."""

import re

from memorix_client import Client


def points(memorix):
    return [each["data"].get("points") for each in memorix.json("query", "tickets")["records"]]


def test_an_update_shows_what_it_would_change_asks_and_can_be_undone(tickets):
    change = (
        "update",
        "tickets",
        "-w",
        "points>=2",
        "--not",
        "id=T3",
        "--set",
        "points=8",
        "--set",
        "title=8",
    )
    declined = tickets(*change, answer="n\n", status=1)
    assert re.search(r"T2 +data.points +2 +8\s+\S+T2 +data.title +\"Ticket 2\" +\"8\"", declined.stdout)
    assert "Change 1 record?" in declined.stderr and "nothing was changed" in declined.stderr
    assert tickets.json(*change, "--dry-run")["matched"] == 1 and points(tickets) == [1, 2, 3]
    run_id = re.search(r"Run (\S+) done: 1 updated", tickets(*change, answer="y\n").stdout)[1]
    assert points(tickets) == [1, 8, 3]
    assert tickets.json("undo", run_id, "--yes")["counts"]["updated"] == 1
    assert points(tickets) == [1, 2, 3]
    assert re.search(rf"undo .* done .*\s+{run_id} +update +anonymous +undone", tickets("runs").stdout)

    refused = tickets("update", "tickets", "--set", "points=many", "--yes", status=1)
    assert "T1: CONTENT_INVALID at /data/points" in refused.stderr
    assert "Say what to change" in tickets("update", "tickets", status=1).stderr
    assert "UPDATE_TOO_LARGE" in tickets("update", "tickets", "--delete", "--max-records", 2, status=1).stderr


def test_a_landing_with_its_sync_is_one_run(tickets, write):
    damaged = write("tickets.json", [{"id": "T1", "title": "?", "points": 9, "open": True}])
    assert tickets.json("land", damaged, "--sync", "--dry-run")["runId"] is None
    run_id = re.search(r"memorix undo ([\w-]+)", tickets("land", damaged, "--sync", "--yes").output)[1]
    assert tickets("runs", run_id).stdout == f"Run {run_id} done: 1 updated, 2 deleted\n"
    tickets("undo", run_id, "--yes")
    assert points(tickets) == [1, 2, 3]


def test_yes_alone_deletes_nothing_for_good(tickets, write):
    declared = tickets.json("pack", "infer", "tickets.json", "--agent", "desk")
    declared["objectTypes"][0]["contentTypes"][0]["profile"]["deletion"] = {"mode": "tracked"}
    tickets("pack", "ensure", write("pack.json", declared))
    delete = ("update", "tickets", "-w", "points=1", "--delete")
    assert "--allow-erase" in tickets(*delete, "--yes", status=1).stderr
    assert "for good" in tickets(*delete, answer="y\n").stderr
    assert points(tickets) == [2, 3]


def test_ctrl_c_says_that_the_run_goes_on_and_how_to_cancel_it(memorix, server, org, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    with Client(server.url, org=org) as client:
        client.open_run("long", "import")
        assert client.wait_for_run("long", timeout=0.1)["state"] == "running"
    monkeypatch.setattr(Client, "wait_for_run", interrupted)
    told = memorix("runs", "long", "--watch", status=130).stderr
    assert "goes on" in told
    assert "cancelled" in memorix(*re.search(r"`memorix (runs long --cancel)`", told)[1].split()).stdout


def test_a_landing_is_done_despite_refusals_and_fails_only_if_it_is_cut_short(tickets, write):
    mixed = write("mixed.json", [{"id": "T4"}, {"id": "T5", "points": "many"}])
    run_id = tickets.json("land", mixed, status=1)["runId"]
    assert tickets("runs", run_id).stdout == f"Run {run_id} done: 1 created, 1 failed\n"
    tickets("land", write("one.json", [{"id": "T4"}]), "--sync", "--max-deletes", 1, "--yes", status=1)
    last = tickets.json("runs")["items"][0]
    assert (last["state"], last["error"]) == ("failed", {"code": "SWEEP_TOO_LARGE"})
