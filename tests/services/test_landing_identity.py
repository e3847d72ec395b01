"""Which record a payload is, when ids repeat or are spelt in two ways; and whose it is, after a rename."""

import pytest

from memorix_data.format.limits import Limit
from tests.services.landers import FEBRUARY, JANUARY, MARCH, OUTPUTS, Source, landers, statuses, warned
from tests.services.test_landing import mapping, path

VALUE = "concept.identifiers.primary.value"
AS_TEXT = {"op": "cast", "to": "string", "expr": path("id")}


@pytest.fixture
def source(module_api, request):
    return Source(module_api, request.node.name.replace("/", "")[-60:], "logical")


@pytest.fixture
async def plain(source):
    await source.api.ensure(landers(source.declared()))
    return source


def versions(*values):
    return [{"id": 1, "v": value} for value in values]


@pytest.mark.parametrize("memory", [Limit.MAPPED.most, 2000], ids=["kept", "mapped again"])
async def test_the_last_of_an_id_wins_in_a_dry_run_a_real_one_and_the_next(plain, monkeypatch, memory):
    monkeypatch.setattr(Limit.MAPPED, "most", memory)
    payloads = [{"id": n % 597, "v": f"{n:04}"} for n in range(600)]
    dry, real = await plain.send(payloads, dryRun=True), await plain.send(payloads)
    assert (dry["results"], dry["warnings"]) == (real["results"], real["warnings"])
    assert (real["counts"]["created"], real["counts"]["unchanged"]) == (597, 3)
    assert warned(real) == [("ID_REPEATED", "/payloads/0")]
    assert real["warnings"][0]["message"].endswith("(and 2 more)")
    assert (await plain.send(payloads))["counts"]["unchanged"] == 600
    stored = await plain.api.read(plain.row(0))
    assert (stored["revision"], stored["data"]) == (1, {"v": "0597"})


async def test_a_repeated_id_whose_last_payload_fails_takes_the_one_before(plain):
    payloads = versions("a", "b", "bad", "bad")
    assert statuses(await plain.send(payloads)) == ["unchanged", "created", "failed", "failed"]
    await plain.send(payloads)
    assert (await plain.present(), await plain.revision(1)) == ({"1": "b"}, 1)


async def test_repeated_payloads_may_be_deep_where_the_mapping_does_not_look(plain):
    deep = []
    for _ in range(700):
        deep = [deep]
    assert statuses(await plain.send([{"id": 1, "v": "a", "deep": deep}] * 2)).count("created") == 1


async def test_the_same_payload_twice_is_no_warning(plain):
    reply = await plain.send(versions("a", "a"))
    assert (statuses(reply), reply["warnings"]) == (["created", "unchanged"], [])


async def test_payloads_with_times_of_their_own_are_a_history_in_a_dry_run_too(plain):
    first, last = ({"id": "x", "v": at, "at": at} for at in (JANUARY, MARCH))
    payloads = [first, *({"id": n, "v": n} for n in range(500)), last]
    dry, real = await plain.send(payloads, dryRun=True), await plain.send(payloads)
    assert (dry["counts"], real["counts"]["updated"]) == (real["counts"], 1)
    assert (await plain.send(payloads))["counts"]["unchanged"] == 502
    assert await plain.present(atValidTime=FEBRUARY) == {"x": JANUARY}


@pytest.mark.parametrize(
    "naming",
    [
        {VALUE: AS_TEXT},
        {VALUE: path("id")},
        {},
        {VALUE: {"op": "template", "template": "{n}", "vars": {"n": path("id")}}},
    ],
    ids=["cast", "path", "identityPath", "template"],
)
async def test_a_whole_decimal_is_the_id_that_its_integer_is(source, naming):
    await source.api.ensure(landers(source.declared(naming | {"data.v": AS_TEXT})))
    await source.send([{"id": 101}])
    assert statuses(await source.send([{"id": 101.0}])) == ["updated"]
    assert await source.present() == {"101": "101.0"}


async def test_a_record_that_has_a_decimal_id_keeps_it(source):
    await source.api.ensure(landers(source.declared(OUTPUTS | {VALUE: AS_TEXT})))
    await source.land({"101.0": "old"})
    assert await source.land({101.0: "new", 102.0: "new", 1.5: "new"}) == ["updated", "created", "created"]
    assert await source.present() == {"101.0": "new", "102": "new", "1.5": "new"}


async def test_slug_1_warns_once_of_all_the_marks_that_it_drops(source):
    slug = {"op": "transform", "name": "slug", "version": 1}
    fill = mapping("fill", "completion", "logical", {"data.again": slug | {"args": [path("data.v")]}})
    fill["contentType"] = "logical"
    await source.api.ensure(
        landers(source.declared(OUTPUTS | {"data.slug": slug | {"args": [path("v")]}}), fill)
    )
    landed = await source.send([{"id": n, "v": v} for n, v in enumerate(["Crème", "दिन", "दीन"])])
    assert warned(landed) == [("MAPPING_LOSSY", "/payloads/1/data/slug")]
    assert ["warnings" in each for each in landed["results"]] == [False, True, True]
    request = {"mappingId": "fill", "recordIds": [source.row(1)["recordId"]]}
    assert warned(await source.api.post("/api/data/complete", request)) == [("MAPPING_LOSSY", "/data/again")]


async def renamed(api, name, **more):
    """A source that landed and swept two records in January, under a mapping that has a new id since."""
    old, new = Source(api, name, "tracked"), Source(api, f"{name}-2", "tracked")
    await api.ensure(landers(old.declared()))
    await old.land({1: "a", 2: "a"}, JANUARY)
    await old.sweep([1, 2], FEBRUARY)
    ensured = await api.ensure(landers(new.declared(sourceId=name, **more)))
    return old, new, [each for each in warned(ensured) if each[0] != "META-REF-SOURCE"]


async def test_a_sweep_counts_the_records_of_a_mapping_that_is_gone(module_api):
    old, new, warnings = await renamed(module_api, "lost", formerly={"name": "lost"})
    assert warnings == [("META-NOT-RUN", "/mappings/0/formerly")]
    swept = await new.sweep([], MARCH)
    [warning] = [each for each in swept["warnings"] if "'lost'" in each["message"]]
    assert (swept["results"], warning["code"]) == ([], "MAPPING_VANISHED")
    assert "2 records" in warning["message"]
    assert len(await old.present()) == 2


async def test_formerly_adopts_a_mappings_records_and_its_sweep_time(module_api):
    old, new, warnings = await renamed(module_api, "moved", formerly=["moved"])
    assert (warnings, await new.land({1: "a", 3: "a"}, JANUARY)) == ([], ["unchanged", "stale"])
    swept = await new.sweep([], MARCH, keep=[old.row(1)["recordId"]])
    assert (statuses(swept), await old.present()) == (["deleted"], {"1": "a"})
    assert "'moved'" not in str(swept["warnings"])


async def test_formerly_takes_nothing_from_a_mapping_that_is_still_there(module_api):
    old, new = Source(module_api, "staying", "tracked"), Source(module_api, "greedy", "tracked")
    ensured = await module_api.ensure(landers(old.declared(), new.declared(formerly=["staying"])))
    assert ("META-NOT-RUN", "/mappings/1/formerly/0") in warned(ensured)
    await old.land({1: "a"})
    assert (await new.sweep([]))["results"] == []
