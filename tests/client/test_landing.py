from datetime import UTC, datetime


def payload(key, **more):
    return {"key": str(key), "name": f"Project {key}", "phase": "DOING", **more}


def test_a_long_landing_is_split_and_its_errors_count_from_the_start(client):
    payloads = [payload(n) if n != 2400 else {} for n in range(2500)]
    parts = client.land_in_parts("tracker-projects", payloads, dry_run=True)
    assert [part.start for part in parts] == [0, 1000, 2000]
    reply = client.land("tracker-projects", iter(payloads), dry_run=True)
    assert (reply["counts"]["created"], reply["counts"]["failed"]) == (2499, 1)
    assert reply["results"][2400]["error"]["issues"][0]["path"].startswith("/payloads/2400")
    assert reply["results"][-1]["recordId"] == "tracker/project/2499"
    assert len(reply["records"]) == 2499
    assert reply["coverage"]["data.status"] == {"present": 2499, "missing": 0, "failed": 1}


def test_a_heavy_landing_is_split_and_a_payload_past_the_body_limit_fails_alone(client):
    sizes = [3, 3, 3, 33, 0]
    payloads = [payload(f"heavy-{n}", unmapped="x" * size * 2**20) for n, size in enumerate(sizes)]
    parts = list(client.land_in_parts("tracker-projects", payloads, dry_run=True))
    assert [(part.start, len(part.payloads)) for part in parts] == [(0, 2), (2, 1), (3, 1), (4, 1)]
    results = [result for part in parts for result in part.reply["results"]]
    assert [result["status"] for result in results] == ["created"] * 3 + ["failed", "created"]
    assert results[3]["error"]["code"] == "LIMIT_EXCEEDED"


def test_a_landings_warnings_are_summed_and_an_id_in_two_requests_is_told(client):
    payloads = [payload(f"twice-{n % 3}", team=str(n)) for n in range(5)]
    options = {"dry_run": True, "observed_at": "2152-01-01T00:00:00Z"}
    _, second = client.land_in_parts("tracker-projects", payloads, part_size=3, **options)
    [_, repeated] = second.reply["warnings"]
    assert (repeated["code"], repeated["path"]) == ("ID_REPEATED", "/payloads/3")
    assert repeated["message"].endswith("(and 1 more)")
    long = [payloads[0], *[payloads[1]] * 1000, payloads[3]]
    assert client.land("tracker-projects", long, **options)["counts"]["created"] == 2

    heavy = [payload(n // 2, team=str(n), unmapped="x" * 3 * 2**20) for n in range(4)]
    future, repeated = client.land("tracker-projects", heavy, **options)["warnings"]
    assert (future["path"], "more" in future["message"]) == ("/observedAt", False)
    assert (repeated["path"], repeated["message"][-12:]) == ("/payloads/0", "(and 1 more)")


def test_land_complete_and_sweep(client):
    may, april = datetime(2025, 5, 1, tzinfo=UTC), "2025-04-01T00:00:00Z"
    assert (
        client.land("tracker-projects", [payload("a"), payload("b")], observed_at=may)["counts"]["created"]
        == 2
    )
    assert client.land("tracker-projects", [payload("a", team="x")], observed_at=april)["results"][0]["stale"]
    assert client.complete("project-slug", ["tracker/project/a"], step_id="slugs")["counts"]["updated"] == 1
    assert next(client.records("projects"))["_metadata"] == {"stepId": "slugs"}
    swept = client.sweep("tracker-projects", {"tracker/project/a"}, max_deletes=1)
    assert [result["recordId"] for result in swept["results"]] == ["tracker/project/b"]
    assert [record["data"]["slug"] for record in client.records("projects")] == ["project-a"]
