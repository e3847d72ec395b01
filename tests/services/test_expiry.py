"""Records that expire."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.format import times
from memorix_data.format.address import Address
from memorix_data.grammar.evaluation import matcher
from memorix_data.grammar.expiry import Expiry
from memorix_data.scope import Grant, Scope
from memorix_data.services import background, expiry
from tests.service import CONTENT, content_type, object_type, pack, record

PAST, FUTURE = "2020-01-01 00:00:00", "2999-01-01T00:00:00Z"
ENSURE = "/api/metadata/ensure"


def expiring(rule, agent="main", **more):
    return pack(object_type("things", content_type(expires=rule, **more)), agent=agent)


@asynccontextmanager
async def expirer(runtime, monkeypatch, org):
    """The duty on the real runner, with quick rounds and a lease of its own, for this org alone."""

    async def only_this(_):
        return {org}

    monkeypatch.setattr(expiry, "ROUND_SECONDS", 0.05)
    monkeypatch.setattr(expiry, "org_names", only_this)
    async with background.running(
        runtime.client, [expiry.Expirer(runtime.client, runtime.catalogs, runtime.writer, org)]
    ):
        yield


async def until_left(api, *wanted):
    async with asyncio.timeout(30):
        while [each["recordId"][4:] for each in await api.pages(CONTENT, objectType="things")] != list(
            wanted
        ):
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("deletion", ["logical", "tracked"])
async def test_a_record_goes_at_its_instant_or_else_after_its_last_revision(
    api, runtime, monkeypatch, deletion
):
    await api.ensure(
        expiring({"after": "1s", "path": "until"}, deletion=deletion, writer="author", owner="step")
    )
    author = api.acting("author")
    dated = {"due": PAST, "kept": FUTURE, "garbled": "soon"}
    await author.batch(
        [record("undated"), *(record(name, {"until": until}) for name, until in dated.items())]
    )
    async with expirer(runtime, monkeypatch, api.org):
        await until_left(api, "kept")
        await author.write(record("late", {"until": PAST}))  # long due when it arrives, after whole rounds
        await until_left(api, "kept")
    if deletion == "logical":
        entry = (await api.history(record("due")))[0]
        assert (entry["action"], entry["caller"], entry["reason"]) == ("delete", "memorix-expiry", "expired")
    else:
        entries = await api.pages("/api/data/deletions", objectType="things")
        assert [(each["by"], each["reason"]) for each in entries] == [("memorix-expiry", "expired")] * 4


async def test_a_record_renewed_since_it_was_found_stays(api, runtime):
    await api.ensure(expiring({"path": "data.until"}))
    await api.write(record("renewed", {"until": FUTURE}))
    duty = expiry.Expirer(runtime.client, runtime.catalogs, runtime.writer)
    await duty._delete(api.org, [Address("things", "snapshots", "s/k/renewed", "")])
    assert await api.read(record("renewed"))


@pytest.mark.parametrize("rule", [Expiry(5, None), Expiry(None, ("data", "at")), Expiry(5, ("data", "at"))])
def test_a_later_round_misses_nothing_that_has_come_due(rule):
    def at(seconds):
        return seconds * 10**6

    rule = Expiry(rule.after and at(rule.after), rule.path)
    whole_then, whole_now, later = (
        matcher(each) for each in (rule.due(at(10)), rule.due(at(20)), rule.due(at(20), at(10)))
    )
    for modified in range(21):
        for data in ({}, *({"at": times.timestamp(at(n))} for n in range(25))):
            row = {"data": data, "_system": {"modifiedAt": times.timestamp(at(modified))}}
            assert later(row) == (whole_now(row) and not (whole_then(row) and modified <= 10))


async def test_adding_or_shortening_a_rule_needs_write_and_purge_and_is_breaking(api, runtime):
    await api.ensure(pack())
    await api.batch([record("due", {"until": PAST}), record("fresh")])
    metadata = Scope(api.org, grants=frozenset({Grant.METADATA, Grant.WRITE}))
    steps = [({"after": "30d"}, True), ({"after": "5w"}, False), ({"after": "34d"}, True), (None, False)]
    for rule, sooner in steps:
        if sooner:
            with pytest.raises(MemorixError, match="purge") as refusal:
                await runtime.installer.ensure(metadata, expiring(rule))
            assert refusal.value.code is Code.FORBIDDEN
        reply = await (
            api.ensure(expiring(rule)) if sooner else runtime.installer.ensure(metadata, expiring(rule))
        )
        assert [each["breaking"] for each in reply["changes"]] == [sooner]
    [impact] = (await api.ensure(expiring({"path": "until", "after": "1d"}), dryRun=True))["impact"]
    assert (impact["scanned"], impact["expiring"], impact["examples"][0]["recordId"]) == (2, 1, "s/k/due")


async def test_every_pack_gives_the_same_rule_and_one_of_another_shape_does_nothing(api, runtime):
    [warning] = (await api.ensure(expiring({"days": 3})))["warnings"]
    assert (warning["code"], warning["path"]) == ("META-NOT-RUN", "/objectTypes/0/contentTypes/0/expires")
    assert (await runtime.catalogs.current(api.org)).content_types()[0].expiry is None
    assert (await api.refused("POST", ENSURE, expiring({"after": "1d"}, "other")))[
        "code"
    ] == "CATALOG_CONFLICT"
    await api.ensure([expiring({"after": "24h"}), expiring({"after": "1d"}, "other")])
    assert (await api.refused("POST", ENSURE, pack(agent="third")))["code"] == "CATALOG_CONFLICT"
