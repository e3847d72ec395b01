import pytest

from tests.service import content_type, object_type, pack, record


async def test_the_page_is_served_under_a_policy_that_allows_no_inline_or_outside_code(http):
    response = await http.get("/")
    policy = dict(each.split(" ", 1) for each in response.headers["content-security-policy"].split("; "))
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert (policy["default-src"], policy["require-trusted-types-for"]) == ("'none'", "'script'")


async def test_a_file_is_sent_again_only_if_it_differs(http):
    first = await http.get("/explorer/pages/records.js")
    tag = {"if-none-match": first.headers["etag"]}
    assert first.headers["content-type"] == "text/javascript; charset=utf-8"
    assert (await http.get("/explorer/pages/records.js", headers=tag)).status_code == 304
    assert (await http.get("/explorer/main.js", headers=tag)).status_code == 200


@pytest.mark.parametrize("name", ["", "pages", "absent.js", "%2e%2e/serving.py", "main.js%00"])
async def test_any_other_name_is_not_found(http, name):
    response = await http.get(f"/explorer/{name}")
    assert (response.status_code, response.json()["code"]) == (404, "NOT_FOUND")


@pytest.mark.parametrize("by", [{"recordId": "s/k/a"}, {"value": "a"}])
async def test_the_directory_tells_the_explorer_of_a_subject_that_has_no_live_record(api, by):
    await api.ensure(
        pack(object_type("things", *(content_type(each, "logical") for each in ("snapshots", "notes"))))
    )
    main, note = record("a"), record("a", route="things/notes")
    await api.batch([main, note])
    for gone, listed in ((main, (["notes"], None)), (note, (["notes", "snapshots"], True))):
        await api.delete(gone)
        [found] = (await api.get("/api/data/directory", includeDeleted=True, **by))["items"]
        assert (found["contentTypes"], found.get("deleted")) == listed
    assert (await api.get("/api/data/directory", **by))["items"] == []
