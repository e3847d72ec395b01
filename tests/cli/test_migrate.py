"""`pack plan` and `pack ensure` over stored records that a pack migrates, or makes unique."""

import json
from pathlib import Path

RENAMING = {
    "id": "size",
    "objectType": "tickets",
    "contentType": "snapshots",
    "map": {"data.size": {"op": "path", "path": "data.points"}},
}


def edited(write, *migrations, unique=None):
    pack = json.loads(Path("pack.json").read_text())
    for each in pack["objectTypes"][0]["fields"]:
        each["unique"] = each["path"] == unique
    return write("next.json", pack | {"extensions": {"migrations": list(migrations)}})


def test_a_migration_is_shown_asked_for_and_followed(tickets, write):
    assert "META-NOT-RUN" in tickets("pack", "plan", edited(write, {"id": "sql"})).stderr
    file = edited(write, RENAMING)
    planned = tickets("pack", "plan", file)
    assert "3 records would be migrated" in planned.stdout and "--migrate" in planned.stderr
    assert ["data.size", "(absent)", "1"] in [line.split()[1:] for line in planned.stdout.splitlines()]
    assert (
        "nothing was changed" in tickets("pack", "ensure", file, "--migrate", answer="n\n", status=1).stderr
    )
    assert "META-MIGRATION-DUE" in tickets("pack", "ensure", file).stderr
    other = write("other.json", {"format": "memorix-metadata/1", "agentId": "other"})
    done = tickets("pack", "ensure", file, other, "--migrate", answer="y\n")
    assert "migrate 3 records?" in done.stderr and "done: 3 updated" in done.stdout
    assert "runId" not in tickets.json("pack", "ensure", file, "--migrate")
    [run] = tickets.json("runs", "--kind", "migration")["items"]
    assert "MIGRATION_STAYS" in tickets("undo", run["runId"], "--dry-run").stderr


def test_the_duplicates_of_a_new_unique_field_are_named(tickets, write):
    file = edited(write, unique="data.open")
    assert "T3 [UNIQUE_CONFLICT]" in tickets("pack", "plan", file).stdout
    assert "T3: UNIQUE_CONFLICT at /data/open" in tickets("pack", "ensure", file, status=1).stderr
