"""A value that is not of its field's type gets a warning, or with `strict` a refusal."""

import pytest

from tests.service import CONTENT, object_type, pack, record

CASES = {
    "string": (["", "a"], [1, True, ["a"]]),
    "number": ([1, 1.5], ["1", True]),
    "integer": ([1, 2.0], [1.5, False]),
    "boolean": ([False], [0, "true"]),
    "date": (["2025-03-01", "2025-03-01T00:00:00Z"], ["2025-02-30", "1/2/2025", 20250301]),
    "datetime": (["2025-03-01 10:00:00", "2025-03-01"], ["soon", 1740823200]),
    "object": ([{}], [[], "{}"]),
    "array": ([[], [1, "a"]], [{}, "a"]),
    "number[]": ([[1, None]], [[1, "2"], 1]),
    "array<string>": ([["a"]], [[1]]),
    "recordId": (["a", ["a"]], [1, [1]]),
    "money": ([1, "a", {}], []),
}
FIELDS = [{"path": f"data.{name}", "valueType": name, "refersTo": {"objectType": "things"}} for name in CASES]
MAPPING = {
    "id": "m",
    "purpose": "source",
    "sourceId": "s",
    "objectType": "things",
    "contentType": "snapshots",
}


@pytest.fixture(scope="module")
async def api(module_api):
    strict = object_type("exact", fields=[each | {"strict": True} for each in FIELDS])
    mapping = MAPPING | {"map": {"data.number": {"op": "path", "path": "n"}}}
    await module_api.ensure(pack(object_type(fields=FIELDS), strict, mappings=[mapping]))
    return module_api


@pytest.mark.parametrize("name", CASES)
async def test_each_type_takes_its_own_values(api, name):
    fitting, others = [None, *CASES[name][0]], CASES[name][1]
    expected = [[]] * len(fitting) + [[(f"/data/{name}", "VALUE_TYPE")]] * len(others)
    values = list(enumerate([*fitting, *others]))
    warned = (await api.batch([record(n, {name: value}) for n, value in values]))["results"]
    assert [[(one["path"], one["code"]) for one in each.get("warnings", ())] for each in warned] == expected
    assert all(each["status"] != "failed" for each in warned)
    judged = (await api.batch([record(n, {name: value}, "exact/snapshots") for n, value in values]))[
        "results"
    ]
    assert [each.get("error", {}).get("code") for each in judged] == [
        "CONTENT_INVALID" if each else None for each in expected
    ]


async def test_a_patch_is_warned_or_refused_at_the_value(api):
    loose, exact = record("patched"), record("patched", route="exact/snapshots")
    await api.batch([loose, exact])
    assert [each["code"] for each in (await api.patch(loose, set={"data.number": "1"}))["warnings"]] == [
        "VALUE_TYPE"
    ]
    error = await api.refused("POST", CONTENT, exact | {"data": {"number": "1"}})
    assert (error["status"], error["issues"][0]["path"]) == (422, "/data/number")


async def test_a_landing_is_warned_once_for_all_its_payloads_even_if_they_change_nothing(api):
    for status in ("created", "unchanged"):
        reply = await api.land("m", [{"id": n, "n": str(n)} for n in range(3)], identityPath="id")
        assert reply["counts"][status] == 3
        assert [(each["path"], each["message"][-12:]) for each in reply["warnings"]] == [
            ("/payloads/0/data/number", "(and 2 more)")
        ]
