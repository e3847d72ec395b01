"""A pipeline as one run."""

import threading

import pytest

from memorix_cli.pipelines import running
from memorix_cli.pipelines.marks import Mark
from memorix_client import Client, ServiceError
from memorix_data.metadata.pipelines.shapes import Land
from tests.provider import Reply
from tests.shared import KEV_DATES, kev, shipped_pack


def test_the_kev_pipeline_keeps_the_catalog_fresh_and_can_be_undone(memorix, server, org, provider, write):
    declared = shipped_pack("kev") | {"extensions": {}}
    declared["sources"][0]["baseUrl"] = provider.url
    old, new = kev(KEV_DATES[-2]), kev(KEV_DATES[-1])
    run = ("run", "kev-refresh", "--allow", provider.url)
    with Client(server.url, org=org) as client:

        def overview():
            [catalog] = client.query({"find": "kev-catalogs"})
            return catalog["data"]["catalogVersion"], catalog["analytics"]["kev-overview"]["entries"]

        assert client.ensure(declared)["warnings"] == []
        provider.answer = lambda _: old
        assert "land kev-entries: 1,342 created from 1 page" in memorix(*run).stdout
        provider.answer = lambda _: new
        report = memorix.json(*run)
        assert report["steps"][0]["counts"] == {"pages": 1, "created": 62, "updated": 10, "unchanged": 1332}
        assert overview() == ("2025.08.25", 1404)
        assert provider.asked[0].path.endswith("/known_exploited_vulnerabilities.json")
        assert client.wait_for_run(client.undo(report["runId"])["runId"])["failures"] == []
        assert overview() == (old["catalogVersion"], 1342)
        [schedule] = client.schedules()
        assert (schedule["id"], schedule["lastRun"]["runId"]) == ("kev-daily", report["runId"])
    # The mapping of the catalog's own record does not make `land` ask which is meant.
    assert "1 created" in memorix("land", write("some.json", new["vulnerabilities"][:1])).stdout


def test_a_dry_run_fetches_and_shows_what_would_change(feed, provider):
    provider.answer = lambda _: [{"id": 1}, {"id": 2, "x": 1}, {"id": 4}]
    feed.declare(sync={"maxDeletes": 1}, then=[{"complete": "fill"}], more={"mappings": [FILL]})
    feed.hold(1, 2, 3)
    shown = feed.memorix("run", feed.name, "--allow", provider.url, "--dry-run").stdout
    for status, key in (("updated", 2), ("deleted", 3), ("created", 4)):
        assert f"  {status}: {feed.name}/id/{key}\n" in shown
    assert "complete fill: not previewed" in shown
    assert (feed.ids(), feed.client.pipeline(feed.name)["lastRun"]) == ({1, 2, 3}, None)


FILL = {
    "id": "fill",
    "purpose": "completion",
    "objectType": "things",
    "contentType": "snapshots",
    "map": {"data.filled": {"op": "constant", "value": True}},
}


def test_later_steps_run_under_the_same_run_unless_one_fails(feed, provider):
    end = {"abstractType": "Thing", "path": "recordId"}
    rule = {"id": "parent", "kind": "field", "sourcePath": "parent"}
    more = {
        "mappings": [FILL],
        "abstractTypes": [
            {
                "id": "Thing",
                "name": "T",
                "meaning": "T",
                "category": "entity",
                "members": [{"objectType": "things"}],
            }
        ],
        "relationshipDefinitions": [
            {"id": "IN", "name": "In", "meaning": "In", "directionality": "directed"}
            | {"from": end, "to": end, "discoveryRules": [rule]}
        ],
    }
    provider.answer = lambda _: [{"id": 1}, {"id": 2, "parent": f"{feed.name}/id/1"}]
    assert (
        feed.declare(sync={"maxDeletes": 0}, then=[{"complete": "fill"}, {"discover": "IN"}], more=more) == []
    )
    report = feed.run()
    assert report["steps"][2]["counts"]["edges"] == 1
    history = list(feed.client.history("things", "snapshots", f"{feed.name}/id/1"))
    assert [each["runId"] for each in history] == [report["runId"]] * 2
    provider.answer = lambda _: [{"id": 3}]
    assert feed.failure()["code"] == "SWEEP_TOO_LARGE"
    assert "filled" not in feed.client.get("things", "snapshots", f"{feed.name}/id/3")["data"]


def test_a_mark_moves_only_with_a_whole_fetch_and_an_undo_puts_it_back(feed, provider):
    feed.declare(incremental={"param": "since", "path": "at"})
    provider.answer = lambda _: [{"id": 1, "at": 10}, {"id": 2, "at": 9}]
    feed.run()
    provider.answer = lambda asked: (
        Reply({}, 500)
        if "p" in asked.query
        else Reply([{"id": 3, "at": 30}], headers={"link": "<?p=2>; rel=next"})
    )
    feed.failure()
    provider.answer = lambda _: [{"id": 3}]
    assert "incremental path" in feed.failure()["message"]
    provider.answer = lambda _: []
    feed.run()
    provider.answer = lambda _: [{"id": 4, "at": 40}]
    feed.run("--dry-run")
    report = feed.run()
    assert [each.query.get("since") for each in provider.asked if "p" not in each.query] == [
        None,
        *["10"] * 5,
    ]
    assert feed.marks() == [40]
    feed.client.wait_for_run(feed.client.undo(report["runId"])["runId"])
    assert feed.marks() == [10]
    feed.declare(incremental={"param": "since", "path": "at"}, params={"state": "closed"})
    feed.run()
    assert provider.asked[-1].query == {"state": "closed"}


@pytest.mark.parametrize(
    "values",
    [["9", "10"], [9.5, "10"], ["2025-01-01T12:00:00+02:00", "2025-01-01T11:00:00Z"], ["123", "a1", "b0"]],
)
def test_a_mark_is_the_greatest_number_time_or_text(values):
    step = Land.model_validate({"land": "m", "incremental": {"param": "p", "path": "v"}})
    for order in (values, values[::-1]):
        mark = Mark(step, step.incremental, "", {})
        for value in order:
            mark.see([{"v": value}, {"v": None}])
        assert mark.value == values[-1]


def test_an_older_release_of_the_source_changes_nothing(feed, provider):
    feed.declare(observedAtPath="meta.day", sync={"maxDeletes": 5})
    for day, key in (("2025-02-01", 2), ("2025-01-01", 1)):
        provider.answer = lambda _, day=day, key=key: {"meta": {"day": day}, "items": [{"id": key}]}
        report = feed.run()
    assert report["steps"][0]["counts"]["stale"] and feed.ids() == {2}
    provider.answer = lambda _: {"items": []}
    assert "observedAtPath" in feed.failure()["message"]


def test_a_run_keeps_its_lease_and_its_pipeline_until_it_is_cancelled(feed, provider, monkeypatch):
    monkeypatch.setattr(running, "LEASE_SECONDS", 2)
    renewed, renew, refusals = threading.Semaphore(0), running.PipelineRun._renew, []
    monkeypatch.setattr(running.PipelineRun, "_renew", lambda run: (renew(run), renewed.release()))

    def answer(_):
        assert renewed.acquire(timeout=30) and renewed.acquire(timeout=30)
        try:
            feed.client.open_run("second", "pipeline", pipeline_id=feed.name)
        except ServiceError as error:
            refusals.append(error.code)
        feed.client.cancel_run(feed.client.pipeline(feed.name)["lastRun"]["runId"])
        return [{"id": 2}]

    provider.answer = answer
    feed.declare(sync={"maxDeletes": 5})
    feed.hold(1)
    report = feed.run(status=1)
    assert (refusals, report["state"], report["error"]["code"]) == (["RUN_EXISTS"], "cancelled", "RUN_CLOSED")
    assert feed.ids() == {1}


def test_a_run_that_has_lost_its_lease_sweeps_nothing(feed, provider):
    def answer(_):
        run_id = feed.client.pipeline(feed.name)["lastRun"]["runId"]
        feed.client.open_run(run_id, "pipeline", pipeline_id=feed.name, lease_seconds=0.001)
        feed.client.wait_for_run(run_id)
        return []

    provider.answer = answer
    feed.declare(sync={"maxDeletes": 5})
    feed.hold(1)
    assert (feed.run(status=1)["error"]["code"], feed.ids()) == ("RUN_CLOSED", {1})


def test_a_pipeline_that_cannot_run_installs_and_is_refused(feed, provider):
    [warning] = feed.declare(paginate={"type": "cursor"})
    assert (warning["code"], warning["path"]) == ("META-NOT-RUN", "/pipelines/0/steps/0/paginate/cursorPath")
    with pytest.raises(ServiceError) as refusal:
        feed.client.pipeline_plan(feed.name)
    assert (refusal.value.status, refusal.value.issues[0].path) == (422, "/steps/0/paginate/cursorPath")
    assert "NOT_RUNNABLE" in feed.memorix("run", feed.name, "--allow", provider.url, status=1).stderr
    assert f"did you mean {feed.name!r}" in feed.memorix("run", f"{feed.name}s", status=1).stderr
    assert provider.asked == []


def test_a_step_names_its_payloads_by_several_paths(feed):
    assert feed.declare(identityPath=["shop", "id"]) == []
    feed.provider.answer = lambda _: [{"shop": "a/b", "id": 1}, {"shop": "c", "id": 1}]
    feed.run()
    found = feed.client.query({"find": "things", "where": {"recordId": {"$prefix": f"{feed.name}/"}}})
    assert {each["recordId"] for each in found} == {f"{feed.name}/shop+id/{at}/1" for at in ("a%2Fb", "c")}
