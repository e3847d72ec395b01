"""Erasing a subject."""

import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.services import retention
from tests.service import collections_holding, content_type, object_type, pack, record
from tests.shared import shipped_pack

SUBJECT = "/api/data/subject"
ADA = {"objectType": "people", "recordId": "s/k/ada"}
BOB = {"objectType": "people", "recordId": "s/k/bob"}
KEPT = {"mode": "tracked", "keepBody": True}
SECRET = {"text": "marker"}
NOTHING = {"rows": 0, "rowsAbout": 0, "keptBodies": 0}
VARIED = content_type("analysis", discriminator={"path": "data.kind", "required": True})


def people(*more):
    return object_type("people", content_type(deletion="logical"), *more)


async def erase(api, subject=ADA, **options):
    return (await api.ok("DELETE", SUBJECT, **subject, **options))["counts"]


async def test_no_collection_holds_an_erased_subject(api, mongo):
    guarded = content_type("raw", "logical", writer="lander", owner="step")
    visits = object_type("visits", content_type(deletion=KEPT), category="event")
    await api.ensure([pack(people(guarded)), pack(visits, agent="clinic")])
    await api.ensure(pack(object_type("notes", VARIED, category="knowledge"), agent="notes"))
    own = record("ada", SECRET, "people/snapshots", _metadata={"note": "marker"})
    own["concept"]["title"] = "marker"
    own["concept"]["identifiers"]["alternates"] = [{"kind": "mail", "value": "marker@example.com"}]
    past, present = (record(name, SECRET, "visits/snapshots", subject=ADA) for name in ("past", "present"))
    notes = [record("note", SECRET | {"kind": kind}, "notes/analysis", subject=ADA) for kind in "ab"]
    others = [record("bob", route="people/snapshots"), record("ada", route="visits/snapshots", subject=BOB)]
    assert (await api.batch([own, past, present, *notes, *others]))["counts"]["created"] == 7
    await api.acting("lander").write(record("ada", SECRET, "people/raw", stepId="one"))
    await api.patch(own, set={"data.n": 1})
    await api.delete(own)
    await api.delete(past)

    eraser, counts = api.acting("officer", agents="main"), {"rows": 2, "rowsAbout": 3, "keptBodies": 1}
    held = collections_holding(mongo, api.org, "marker")
    assert await erase(eraser, dryRun=True) == counts
    assert collections_holding(mongo, api.org, "marker") == held > {"revisions", "deletions"}
    assert await erase(eraser) == counts
    assert collections_holding(mongo, api.org, "marker") == set()
    assert [(await api.read(each))["revision"] for each in others] == [1, 1]
    ledger = await api.pages("/api/data/deletions", objectType="people")
    assert [(each["by"], each["purge"]) for each in ledger] == [("officer", True)] * 2
    assert await erase(eraser) == NOTHING
    assert await api.pages("/api/data/deletions", objectType="people") == ledger


async def test_dropped_and_forgotten_routes_are_reached(api, mongo):
    await api.ensure(pack(people(content_type("raw"), content_type("old-notes", KEPT))))
    forgotten = record("ada", SECRET, "people/old-notes")
    await api.batch([record("ada", SECRET, "people/raw"), forgotten])
    await api.delete(forgotten)
    # This route spells the same collection as people/old-notes, which has no rows and so gives way.
    await api.ensure(pack(object_type("people-old", content_type("notes"))))
    assert await erase(api) == {"rows": 1, "rowsAbout": 0, "keptBodies": 1}
    assert collections_holding(mongo, api.org, "marker") == set()


async def test_a_row_that_took_the_address_of_one_about_the_subject_stays(api, mongo):
    await api.ensure(pack(object_type("visits", content_type(deletion=KEPT))))
    visit = record("visit", SECRET, "visits/snapshots", subject=ADA)
    await api.write(visit)
    await api.delete(visit)
    await api.write(record("visit", route="visits/snapshots", subject=BOB))
    await erase(api)
    assert collections_holding(mongo, api.org, "marker") == set()
    assert (await api.read(visit))["subject"] == BOB


async def test_its_edges_and_links_go_with_it(api, mongo):
    await api.ensure(shipped_pack("risks"))
    gone, other = (record(name, {"severity": 1, "status": "open"}, "risks/snapshots") for name in "ab")
    gone["data"]["owner"] = "marker"
    await api.batch([gone, other])
    ends = {"from": {"recordId": other["recordId"]}, "to": {"recordId": gone["recordId"]}}
    link = {"relationshipDefinitionId": "RELATED_TO", "data": SECRET, **ends}
    assert (await api.post("/api/data/relationships", {"items": [link]}))["counts"]["created"] == 1
    await erase(api, {"objectType": "risks", "recordId": gone["recordId"]})
    assert collections_holding(mongo, api.org, "marker") == set()


async def test_an_erasure_that_was_cut_short_is_finished_by_the_next(api, mongo, runtime, monkeypatch):
    await api.ensure(pack(object_type("people"), object_type("visits")))
    await api.batch([record(n, SECRET, "visits/snapshots", subject=ADA) for n in range(5)])
    submit, steps = runtime.writer.submit, iter([True])

    async def once(*arguments, **options):
        if not next(steps, False):
            raise MemorixError(Code.STORAGE_UNAVAILABLE, "Gone.")
        return await submit(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(retention, "_PURGES_AT_ONCE", 2)
        patch.setattr(runtime.writer, "submit", once)
        assert (await api.refused("DELETE", SUBJECT, **ADA))["status"] == 503
    assert (await erase(api))["rowsAbout"] == 3
    assert collections_holding(mongo, api.org, "marker") == set()


@pytest.mark.parametrize(
    ("subject", "code"),
    [
        (ADA | {"objectType": "peopel"}, "ROUTE_UNKNOWN_OBJECT_TYPE"),
        (ADA | {"objectType": "people\0snapshots"}, "ROUTE_UNSAFE_OBJECT_TYPE"),
        (ADA | {"recordId": "s/k/ada\0people"}, "BAD_REQUEST"),
    ],
)
async def test_a_request_that_can_name_no_subject_is_refused(module_api, subject, code):
    await module_api.ensure(pack(people()))
    assert (await module_api.refused("DELETE", SUBJECT, **subject))["code"] == code
