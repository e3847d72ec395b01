import pytest

from tests.api.agents import call_tool, graphql, refusal
from tests.service import pack, record


@pytest.fixture(scope="module")
async def things(module_api):
    await module_api.ensure(pack())
    for n in (1, 2):
        await module_api.write(record(n, {"size": n, "tags": ["a"]}))
    return module_api


async def test_a_model_reads_warnings_first_and_is_sent_to_a_tool(things):
    found = await call_tool(things, "findRecords", find="things", where={"zzz": {"$eq": 1}})
    assert next(iter(found)) == "warnings"
    assert "describeCatalog with objectType" in found["warnings"][0]["message"]


async def test_the_catalog_shows_a_model_what_records_hold(things):
    held = (await call_tool(things, "describeCatalog", objectType="things"))["held"]
    assert (held["sampled"], held["paths"]["data.tags[]"]) == (2, "string in 100%, like 'a'")
    assert not any(path.startswith("_") for path in held["paths"])
    assert (await refusal(call_tool(things, "describeCatalog", contentType="x"))).paths == ["/contentType"]


async def test_finding_objects_gives_no_silent_zero(things):
    memory = f"{things.org}::main"
    found = await call_tool(
        things, "hadron_find_objects", memoryUrn=memory, type="things", match={"tags": "a"}
    )
    [warning] = found["warnings"]
    assert (warning["code"], "contains finds" in warning["message"]) == ("TYPE_MISMATCH", True)
    reply = await graphql(
        things,
        f'{{ mine: findObjects(memoryRef: "{memory}", type: "things", match: {{sise: 1}}) {{ total }} }}',
    )
    [warning] = reply["extensions"]["warnings"]
    assert (warning["path"], warning["code"]) == ("/mine/match/sise", "PATH_UNKNOWN")
