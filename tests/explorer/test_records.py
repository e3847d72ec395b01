import json

import pytest
from playwright.async_api import expect

from tests.service import object_type, pack, record
from tests.shared import KEV_DATES, kev, shipped_pack

pytestmark = pytest.mark.browser

LARGEST = 2**63 - 1


@pytest.fixture(scope="module")
async def numbered(lasting_api):
    api = lasting_api()
    await api.ensure(pack(object_type(fields=[{"path": "data.n", "valueType": "number"}])))
    data = [{"n": n, "code": str(n), "tags": [f"t{n % 3}"], "big": LARGEST - n} for n in range(120)]
    for n, each in enumerate(data):
        each |= {"zips": [str(n % 10), "x"][: 2 if n % 10 else 1], "mixed": [1, "1", "2"][n % 3]}
        each |= {"late": n} if n >= 100 else {}
    await api.batch([record(f"{each['n']:03}", each) for each in data])
    return api


def titles(page):
    return page.locator(".grid td:first-child a")


async def add_filter(page, field, operator, value):
    applied = await page.locator(".chip").count()
    await page.locator("[name=path]").select_option(label=field)
    await page.get_by_label("Operator").select_option(label=operator)
    await page.locator("#value").fill(value)
    await page.keyboard.press("Enter")
    await expect(page.locator(".chip")).to_have_count(applied + 1)


async def test_pages_go_both_ways_and_a_page_can_be_shared(page, visit, numbered):
    await visit(numbered, "records", type="things")
    status = page.locator(".pager [role=status]")
    for link, shown in (("Next", "51–100"), ("Next", "101–120"), ("Previous", "51–100")):
        await page.locator(".pager.foot").get_by_role("link", name=link).click()
        await expect(status).to_have_text(f"{shown} of 120 records")
    await page.reload()
    await expect(titles(page).first).to_have_text("050")
    await page.get_by_role("link", name="First").first.click()
    await expect(titles(page).first).to_have_text("000")


async def test_previous_works_after_a_reload_and_the_columns_stay(page, visit, numbered):
    await visit(numbered, "records", type="things")
    headers = await page.locator(".grid th").all_text_contents()
    for first in ("050", "100"):
        await page.locator("#page-Next").click()
        await expect(titles(page).first).to_have_text(first)
    await page.reload()
    await expect(page.locator(".grid th")).to_have_text(headers)
    for first in ("050", "000"):
        await page.locator("#page-Previous").click()
        await expect(titles(page).first).to_have_text(first)


@pytest.mark.parametrize(
    ("field", "operator", "value", "count"),
    [
        ("zips", "has", "7", 12),
        ("zips", "lacks", "7", 108),
        ("zips", "has at least", "2", 108),
        ("tags", "has one containing", "2", 40),
    ],
)
async def test_a_list_has_operators_of_its_own(page, visit, numbered, field, operator, value, count):
    await visit(numbered, "records", type="things")
    await add_filter(page, field, operator, value)
    await expect(page.locator(".pager [role=status]")).to_contain_text(f"{count} records")


async def test_a_suggestion_keeps_its_type(page, visit, numbered):
    for picked, first in (("1", "000"), ('"1"', "001"), ("2", "002")):
        await visit(numbered, "records", type="things")
        await page.locator("[name=path]").select_option(label="mixed")
        await page.locator("#value").focus()
        await expect(page.locator(f"#suggestions [value='{picked}']")).to_have_count(1)
        await page.locator("#value").fill(picked)
        await page.keyboard.press("Enter")
        await expect(page.locator(".chip")).to_have_count(1)
        await expect(titles(page).first).to_have_text(first)
        await expect(titles(page)).to_have_count(40)


@pytest.mark.parametrize("button", ["Apply", "Add filter"])
async def test_no_button_loses_what_was_typed_beside_another(page, visit, numbered, button):
    await visit(numbered, "records", type="things")
    await page.get_by_label("Title or id contains").fill("11")
    await page.locator("#value").fill("110")
    await page.get_by_role("button", name=button).click()
    await expect(titles(page)).to_have_text(["110"])
    await expect(page.get_by_label("Title or id contains")).to_have_value("11")


async def test_a_count_that_fails_says_so(page, visit, numbered):
    async def refuse_counts(route):
        refusal = {"code": "QUERY_TOO_EXPENSIVE", "message": "It took too long."}
        counts = route.request.post_data_json.get("count")
        await (route.fulfill(status=422, json=refusal) if counts else route.continue_())

    await page.route("**/v1/query", refuse_counts)
    await visit(numbered, "records", type="things")
    said = "1–50. The total could not be counted. It took too long."
    await expect(page.locator(".pager [role=status]")).to_have_text(said)
    await visit(numbered)
    await expect(page.locator(".diagram .note")).to_have_text("count failed")


async def test_filters_and_sorting_add_up_and_back_undoes_them(page, visit, numbered):
    await visit(numbered, "records", type="things")
    await add_filter(page, "n", "<", "7")
    await add_filter(page, "tags", "has", "t0")
    await expect(titles(page)).to_have_text(["000", "003", "006"])
    for order in ("ascending", "descending"):
        await page.locator("[id='sort-data.n']").click()
        await expect(page.locator(f"th[aria-sort={order}]")).to_have_text("n")
    await expect(titles(page)).to_have_text(["006", "003", "000"])
    for _ in range(3):
        await page.go_back()
    await expect(titles(page)).to_have_count(7)


@pytest.mark.parametrize(("field", "value"), [("big", str(LARGEST - 1)), ("code", "1"), ("n", "1.0")])
async def test_an_operand_is_sent_exactly_and_as_the_type_that_the_field_holds(
    page, visit, numbered, field, value
):
    await visit(numbered, "records", type="things")
    await add_filter(page, field, "is", value)
    await expect(titles(page)).to_have_text(["001"])
    await expect(page.locator(".grid")).to_contain_text(str(LARGEST - 1))


async def test_a_refused_filter_is_explained_and_can_be_removed(page, visit, numbered):
    await visit(numbered, "records", type="things")
    await add_filter(page, "n", "is", "seven")
    await expect(page.get_by_role("alert")).to_contain_text('The filter “n is "seven"” cannot be used')
    await expect(page.get_by_role("alert")).not_to_contain_text("/where")
    await page.locator(".chip").click()
    await expect(titles(page)).to_have_count(50)


async def test_the_reader_chooses_columns(page, visit, numbered):
    await visit(numbered, "records", type="things")
    await page.get_by_text("Columns").click()
    for name in ("big", "tags", "zips", "mixed"):
        await page.get_by_role("checkbox", name=name).uncheck()
    await page.get_by_role("button", name="Show these").click()
    await expect(page.locator(".grid th")).to_have_text(["Title", "n", "code", "Modified"])


async def test_a_past_moment_lists_and_opens_the_revisions_of_that_time(page, visit, demo):
    await visit(demo, "records", type="projects")
    await page.get_by_label("Title or id contains").fill("Billing")
    await page.get_by_label("As of").fill("2025-04-01")
    await page.keyboard.press("Enter")
    await expect(page.locator(".grid")).to_contain_text("240000")
    await titles(page).click()
    await expect(page.locator(".notice")).to_contain_text("This is as it was true at 2025-04-01.")
    await expect(page.locator(".tree").first).to_contain_text("240000")
    await page.go_back()
    await expect(page.locator(".grid")).to_contain_text("240000")
    await page.get_by_label("Time axis").select_option("tx")
    await page.get_by_role("button", name="Apply").click()
    await expect(page.locator(".empty")).to_contain_text("No record matches.")


async def test_an_abstract_sorts_its_members_together_from_the_keyboard(page, visit, demo):
    await visit(demo, "records", type="RISK", where=json.dumps([["status", "$eq", "open"]]))
    header = page.get_by_role("link", name="severity")
    for order in ("ascending", "descending"):
        await header.press("Enter")
        await expect(page.locator(f"th[aria-sort={order}]")).to_have_text("severity")
        await expect(header).to_be_focused()
    query = {"where": {"status": {"$eq": "open"}}, "sort": [{"path": "severity", "order": "desc"}]}
    found = (await demo.post("/v1/query", {"find": "RISK", **query}))["records"]
    assert {each["objectType"] for each in found} == {"risks", "incidents"}
    await expect(titles(page)).to_have_text([each["concept"]["title"] for each in found])


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ({"type": "gone"}, "This org has no type “gone”."),
        ({"type": "risks", "content": "gone"}, "has no content type “gone”"),
        ({"type": "risks", "where": '[["data.st'}, "This link is damaged."),
        ({"type": "risks", "cursor": "stale"}, "BAD_CURSOR"),
        ({"type": "risks", "at": "last week"}, "The moment “last week” cannot be used"),
        ({"type": "risks", "org": "Ünsafe Org"}, "ROUTE_UNSAFE_ORG"),
    ],
)
async def test_a_bad_link_says_what_is_wrong(page, visit, demo, place, said):
    await visit(demo, "records", **place)
    await expect(page.get_by_role("alert")).to_contain_text(said)


async def test_a_service_out_of_reach_can_be_tried_again(page, visit, demo):
    await visit(demo, "rules", type="teams")
    await page.context.set_offline(True)
    await page.get_by_role("link", name="Records").click()
    await expect(page.get_by_role("alert")).to_contain_text("The service did not answer.")
    await page.context.set_offline(False)
    await page.get_by_role("button", name="Try again").click()
    await expect(titles(page)).to_have_count(4)


async def test_the_kev_catalog_answers_a_question_in_two_filters(page, visit, lasting_api):
    api = lasting_api()
    await api.ensure(shipped_pack("kev") | {"extensions": {}})
    await api.land("kev-entries", kev(KEV_DATES[-1])["vulnerabilities"])
    await visit(api, "records", type="vulnerabilities")
    await page.locator("#value").focus()
    await expect(page.locator("#suggestions option").first).to_have_attribute("value", "Microsoft")
    await add_filter(page, "vendorProject", "is", "Microsoft")
    await add_filter(page, "knownRansomwareCampaignUse", "is", "Known")
    await expect(page.locator(".pager [role=status]")).to_have_text("1–50 of 99 records")
