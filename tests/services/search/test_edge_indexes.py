"""Reading edges examines what the answer needs, however many others there are."""

import pytest

from benchmarks import edges as graph
from memorix_data.scope import EVERY_GRANT, Scope
from memorix_data.storage.layout import Tenant
from memorix_data.storage.queries.read import Read, reported
from tests.services.search.asking import ask

SIZE = 9000
RELEASED = [
    [("from.recordId", 1), ("relationshipDefinitionId", 1)],
    [("to.recordId", 1), ("relationshipDefinitionId", 1)],
    [("value", 1)],
]


@pytest.fixture(scope="module")
async def cases(module_api, runtime):
    scope = Scope(org=module_api.org, grants=EVERY_GRANT)
    await graph.build(runtime, scope, SIZE)
    return await graph.cases(runtime, scope, SIZE)


@pytest.fixture
def examined(module_api, runtime, monkeypatch):
    """The most keys or documents that one of a call's pipelines examines: of edges, and of anything else."""
    sent, batches = [], Read.batches
    monkeypatch.setattr(Read, "batches", lambda read, *run: sent.append(run) or batches(read, *run))

    async def most(call):
        sent.clear()
        await call
        counts = {True: [0], False: [0]}
        for collection, pipeline in sent:
            plan = await Read(Tenant(runtime.client, module_api.org)).explain(collection, pipeline)
            counts[collection.name == "relationships"] += [
                sum(reported(plan, f"total{what}Examined")) for what in ("Keys", "Docs")
            ]
        return max(counts[True]), max(counts[False])

    return most


async def test_a_page_or_an_expansion_examines_about_what_it_returns(cases, examined):
    for name, case in cases.items():
        edges, others = await examined(case())
        # A page's edges have two ends each, and a seek may look at one key too many.
        assert edges <= (120 if "age of" in name else 20), name
        assert others <= 4 * edges + 5, name


@pytest.mark.parametrize("kind", graph.KINDS)
@pytest.mark.parametrize("moment", [{}, {"atValidTime": "2100-01-01T00:00:00Z"}])
async def test_related_examines_only_the_edges_of_the_subjects_asked_about(
    cases, module_api, examined, kind, moment
):
    firsts = {"recordId": {"$in": [f"b/n/{graph.node(group, 0)}" for group in range(210)]}}
    where = firsts | {"$related": {"type": kind, "count": {"$eq": 3}}}

    async def count():
        assert (await ask(module_api, "nodes", where=where, count=True, limit=1, **moment))["total"] == 210

    assert max(await examined(count())) <= 1300


async def test_an_org_with_the_first_releases_indexes_answers_and_gets_new_ones(cases, module_api, mongo):
    stored = mongo[f"{module_api.org}-memorix-entity"].relationships
    current = stored.index_information()
    stored.drop_indexes()
    for keys in [*RELEASED, [("address", 1)]]:
        stored.create_index(keys, partialFilterExpression={keys[0][0]: {"$exists": True}})
    for case in cases.values():
        await case()
    await module_api.ensure(graph.PACK | {"version": "2"})
    assert stored.index_information() == current
