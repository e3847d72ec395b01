import json
import random

import pytest
from playwright.async_api import expect

from tests.service import content_type, object_type, pack, record

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="alert(1)"><script>alert(1)</script>'
TEMPLATES = [{"value": "b", "label": "Second", "order": 2}, {"value": "a", "label": "First", "order": 1.5}]
THINGS = object_type(
    "things",
    content_type(deletion="logical", leading=True, presentation={"label": "Main", "order": 2}),
    content_type("plan", presentation={"label": "Plan", "order": 1, "tab": "always"}),
    content_type("raw", presentation={"tab": "hidden"}),
    content_type("notes", presentation={"tab": "whenPresent"}),
    content_type("analysis", discriminator={"path": "data.template"}, presentation={"values": TEMPLATES}),
    fields=[
        {
            "path": "data.parts",
            "contentType": "snapshots",
            "valueType": "recordId",
            "refersTo": {"objectType": "things"},
        }
    ],
)


@pytest.fixture(scope="module")
async def things(lasting_api):
    api = lasting_api()
    await api.ensure(pack(THINGS | {"name": MARKUP}))
    return api


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def tabs(page, name="Content types"):
    return page.get_by_role("navigation", name=name).get_by_role("link")


async def test_tabs_and_variants_follow_the_presentation(page, visit, things):
    analyses = [record("tabs", {"template": each, "says": f"of {each}"}, "things/analysis") for each in "cba"]
    await things.batch([record("tabs"), record("tabs", {"secret": 1}, "things/raw"), *analyses])
    await visit(things, "subject", type="things", id="s/k/tabs")
    await expect(tabs(page)).to_have_text(["Plan", "Main", "analysis"])
    await expect(page.locator(".tabs [aria-current]")).to_have_text("Main")
    await tabs(page).first.click()
    await expect(page.locator(".empty")).to_contain_text("There is no Plan record.")
    await tabs(page).last.click()
    await expect(tabs(page, "Variants")).to_have_text(["First", "Second", "c"])
    await tabs(page, "Variants").nth(1).click()
    await expect(card(page, "Data")).to_contain_text("of b")
    await visit(things, "subject", type="things", id="s/k/tabs", content="raw")
    await expect(card(page, "Data")).to_contain_text("secret")
    await visit(things, "subject", type="things", id="s/k/tabs", content="analysis", variant="gone")
    await expect(page.locator(".empty")).to_contain_text("There is no gone record.")


async def test_any_id_survives_a_link_a_reload_and_back(page, visit, things):
    names = ["id/a/b", "id/a%2Fb", "id/é?x=1&y#z", "id/1+1 %", "id/../שלום😀"]
    await things.batch([record(name) for name in names])
    await visit(things, "records", type="things", text="id/")
    for name in names:
        await page.get_by_role("link", name=name, exact=True).click()
        await expect(page.locator("h1")).to_have_text(name)
        await page.reload()
        await expect(page.locator(".crumbs code")).to_have_text(f"s/k/{name}")
        await expect(page.locator("h1")).to_have_text(name)
        await page.go_back()
    await page.get_by_label("Record id or identifier").fill(names[2])
    await page.keyboard.press("Enter")
    await expect(page.locator("tbody code")).to_have_text([f"s/k/{names[2]}"])


async def test_values_are_shown_exactly(page, visit, things):
    data = {
        "max": 2**63 - 1,
        "min": -(2**63),
        "one": 1.0,
        "__proto__": {"constructor": None},
        "": "",
        "a.b": [],
    }
    await things.write(record("exact", data))
    await visit(things, "subject", type="things", id="s/k/exact")
    shown = ["9223372036854775807", "-9223372036854775808", "1.0", "null", '""', "[]"]
    await expect(card(page, "Data").locator(".value")).to_have_text(shown)
    await page.get_by_text("JSON", exact=True).click()
    assert json.dumps(json.loads(await page.locator("pre").text_content())["data"]) == json.dumps(data)


async def test_markup_in_records_and_packs_stays_text(page, visit, things):
    markdown = {"_markdown": {"content": MARKUP, "source": "ai"}}
    await things.write(record(MARKUP, {MARKUP: MARKUP}))
    await things.write(record(MARKUP, {MARKUP: [MARKUP]}, reason=MARKUP, **markdown))
    for name in ("", "records", "rules", "subject"):
        await visit(things, name, type="things", id=f"s/k/{MARKUP}")
        await expect(page.locator("main")).to_contain_text(MARKUP)
        await expect(page.locator("body :is(script, img[onerror])")).to_have_count(0)
    await page.get_by_text("Markdown", exact=True).click()
    await expect(page.locator("pre")).to_have_text(MARKUP)


async def test_history_shows_what_changed_and_why(page, visit, things):
    prose = "The supplier has confirmed that the first shipment leaves the port in {} at the latest."
    await things.write(record("diff", {"n": 7, "old": True, "list": ["a", "c"], "text": prose.format("May")}))
    later = {"text": prose.format("June"), "list": ["a", "b", "c"], "n": "7"}
    await things.acting("editor").write(record("diff", later, reason="Slipped."))
    await visit(things, "subject", type="things", id="s/k/diff")
    newest = page.locator(".history > li").first
    await expect(newest).to_contain_text("by editor")
    await expect(newest.locator("blockquote")).to_have_text("Slipped.")
    await expect(newest.locator("dt")).to_have_text(["data.list[1]", "data.n", "data.old", "data.text"])
    await expect(newest.locator("del")).to_have_text(["7", "true", "May"])
    await expect(newest.locator("ins")).to_have_text(['"b"', '"7"', "June"])


async def test_a_long_history_is_compared_across_its_pages(page, visit, things):
    await things.batch([record("long", {"n": n}) for n in range(1, 26)])
    await visit(things, "subject", type="things", id="s/k/long")
    await card(page, "History").get_by_role("button", name="Show more").click()
    await expect(page.locator(".diff dd")).to_have_text([f"{n - 1} → {n}" for n in range(25, 1, -1)])


async def test_the_runs_of_a_word_diff_spell_both_texts(page, visit, things):
    chance = random.Random(7)
    pairs = [["".join(chance.choices("ab \n", k=chance.randrange(40))) for _ in "ab"] for _ in range(300)]
    pairs.append(["x " * 3000 + "end", "y " * 3000 + "end"])
    await visit(things)
    compare = """async (pairs) => {
        const { wordChanges } = await import("./explorer/subject/diff.js");
        return pairs.map((pair) => wordChanges(...pair));
    }"""
    for pair, runs in zip(pairs, await page.evaluate(compare, pairs), strict=True):
        assert [
            "".join(run.get("kept", run.get(side)) for run in runs) for side in ("removed", "added")
        ] == pair


async def test_relationships_are_listed_by_direction_and_can_be_followed(page, visit, demo):
    await visit(demo, "subject", type="projects", id="tracker/project/P-1")
    related = card(page, "Related")
    await expect(related.locator("h3:text-is('Depends on →') + ul a")).to_have_text(["Restore drills"])
    await related.locator("h3:text-is('← Depends on') + ul a").click()
    await expect(page.locator("h1")).to_have_text("Customer portal")


async def test_references_are_listed_from_both_ends_by_whole_id(page, visit, things):
    about = {"subject": {"objectType": "things", "recordId": "s/k/p1"}}
    holders = {"one": "s/k/p1", "several": ["s/k/p10", "s/k/p1"], "other": "s/k/p10"}
    await things.batch([record("p1"), record("note", **about)])
    await things.batch([record(name, {"parts": parts}) for name, parts in holders.items()])
    await visit(things, "subject", type="things", id="s/k/p1")
    await expect(card(page, "Related").get_by_role("link")).to_have_text(["one", "several", "note"])
    await card(page, "Related").get_by_text("several").click()
    await expect(card(page, "Related").get_by_role("link")).to_have_text(["s/k/p10", "p1"])
    await card(page, "Data").get_by_role("link", name="s/k/p10").click()
    await expect(page.locator(".empty")).to_contain_text("No record has this id.")


async def test_the_ledger_shows_who_deleted_what_and_the_kept_body(page, visit, demo):
    await visit(demo, "deletions", type="projects")
    entry = card(page, "Ledger").get_by_role("row", name="tracker/project/P-5")
    for text in ("decisions / funding", "portfolio-review", "To be decided again next quarter."):
        await expect(entry).to_contain_text(text)
    await entry.get_by_text("Kept body").click()
    await expect(entry).to_contain_text("deferred")


async def test_a_logically_deleted_record_opens_with_its_history(page, visit, demo):
    await visit(demo, "deletions", type="risks")
    await page.get_by_role("row", name="register/risk/R-7").get_by_role("link").click()
    await expect(page.locator(".notice")).to_contain_text("Deleted by portfolio-review")
    await expect(card(page, "History")).to_contain_text("A duplicate of R-2.")
