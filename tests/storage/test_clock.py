"""A worker whose clock disagrees with MongoDB's."""

import pytest

from memorix_data.format import times
from memorix_data.storage import clock
from memorix_data.storage.layout import database_name
from tests.service import CONTENT, object_type, pack, record

DAY = 86_400_000_000


def set_clock(monkeypatch, microseconds):
    true_time = times.now
    monkeypatch.setattr(times, "now", lambda: true_time() + microseconds)


@pytest.mark.parametrize(("jump", "said"), [(DAY, "ahead of"), (-DAY, "behind")])
async def test_a_worker_whose_clock_jumps_says_so_and_dates_nothing_until_it_is_right(
    module_api, mongo, new_org, monkeypatch, jump, said
):
    api, unborn = module_api, new_org()
    await api.ensure(pack())
    await api.write(record("a"))
    fences = mongo[database_name(api.org, "operational")]["fences"]
    before = list(fences.find())
    with monkeypatch.context() as wrong:
        set_clock(wrong, jump)
        prune = {"objectType": "things", "before": "2999-01-01T00:00:00Z"}
        for request in [
            ("POST", CONTENT, record("b")),
            ("GET", "/ready"),
            ("POST", "/v1/snapshot", {"find": "things"}),
            ("POST", "/api/data/prune", prune),
            ("POST", "/api/metadata/ensure", pack(object_type("others"))),
            ("DELETE", f"/api/orgs/{api.org}?confirm={api.org}"),
            ("POST", f"/api/orgs/{unborn}/import", b""),
        ]:
            error = await api.refused(*request)
            assert error["status"] == 503 and f"s {said} MongoDB's" in error["message"], request
        assert await api.read(record("a"))
    assert list(fences.find()) == before
    assert not mongo[database_name(unborn, "operational")].list_collection_names()
    await api.get("/ready")
    await api.write(record("a", {"jump": jump}))


async def test_a_clock_that_is_nearly_right_is_used_and_not_compared_each_time(runtime, mongo, monkeypatch):
    def hellos():
        return mongo.admin.command("serverStatus")["metrics"]["commands"]["hello"]["total"]

    set_clock(monkeypatch, 2_000_000)
    before = hellos()
    for _ in range(200):
        assert times.now() <= await clock.now(runtime.client) <= times.now()
    assert 0 < hellos() - before < 50  # the drivers' monitors send some too
