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
    content_type("views", deletion="logical", discriminator={"path": "data.of"}),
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


async def test_any_id_survives_a_link_and_back(page, visit, things):
    names = ["id/a/b", "id/a%2Fb", "id/é?x=1&y#z", "id/1+1 %", "id/../שלום😀"]
    await things.batch([record(name) for name in names])
    await visit(things, "records", type="things", text="id/")
    for name in names:
        await page.get_by_role("link", name=name, exact=True).click()
        await expect(page.locator("h1")).to_have_text(name)
        await expect(page.locator(".crumbs code")).to_have_text(f"s/k/{name}")
        await page.go_back()
    await page.get_by_label("Search").fill(names[2])
    await page.keyboard.press("Enter")
    await expect(page.locator("tbody code")).to_have_text([f"s/k/{names[2]}"])


async def test_a_page_that_arrives_late_leaves_the_focus_with_what_is_being_typed(page, visit, things):
    async def type_meanwhile(route):
        await page.get_by_label("Search").fill("late")
        await route.continue_()

    await things.batch([record("late")])
    await visit(things, "records", type="things", text="late")
    await page.get_by_role("link", name="late", exact=True).click()
    await expect(page.locator("h1")).to_have_text("late")
    await page.route("**/api/metadata/effective", type_meanwhile)
    await page.go_back()
    await expect(page.locator(".grid")).to_contain_text("late")
    await expect(page.get_by_label("Search")).to_be_focused()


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
    place = {"type": "things", "id": f"s/k/{MARKUP}", "walk": json.dumps([["things", f"s/k/{MARKUP}"]])}
    for name in ("", "records", "rules", "lookup", "graph", "subject"):
        await visit(things, name, by="concept.title", text="img", **place)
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


async def test_a_long_history_is_compared_across_its_pages_and_back_returns_to_the_same_place(
    page, visit, things
):
    await things.batch([record("long", {"n": n}) for n in range(1, 46)])
    await visit(things, "subject", type="things", id="s/k/long")
    for shown in (39, 44):
        await card(page, "History").get_by_role("button", name="Show more").click()
        await expect(page.locator(".diff dd")).to_have_count(shown)
    await expect(page.locator(".diff dd")).to_have_text([f"{n - 1} → {n}" for n in range(45, 1, -1)])
    link = page.get_by_role("link", name="Revision 3", exact=True)
    await link.focus()
    top = await page.evaluate("scrollY")
    await page.keyboard.press("Enter")
    await expect(page.locator(".notice")).to_contain_text("This is revision 3 of 45.")
    await page.go_back()
    await expect(link).to_be_focused()
    assert await page.evaluate("scrollY") == top > 1000


async def test_a_diff_shows_only_the_element_or_the_words_that_changed(page, visit, things):
    def data(first, last, city, qty):
        lines = [{"sku": "a", "qty": 1}, {"sku": "b", "qty": qty}]
        long = " ".join([first, *(f"w{n}" for n in range(5000)), last])
        return {"lines": lines, "long": long, "zh": f"我们明天在{city}开会讨论这个项目"}

    await things.batch(
        [record("words", data("A", "B", "北京", 2)), record("words", data("C", "D", "上海", 3))]
    )
    await visit(things, "subject", type="things", id="s/k/words")
    await expect(page.locator(".diff dt")).to_have_text(["data.lines[1].qty", "data.long", "data.zh"])
    await expect(page.locator("del")).to_have_text(["2", "A", "B", "北京"])
    await expect(page.locator("ins")).to_have_text(["3", "C", "D", "上海"])


async def test_a_change_outside_data_is_shown(page, visit, things):
    notes = [{"_markdown": {"content": text, "source": "ai"}} for text in ("Old", "New")]
    changes = [notes[0], notes[1], notes[1] | {"context": {"k": 1}}]
    await things.batch([record("outside", **each) for each in changes])
    await visit(things, "subject", type="things", id="s/k/outside")
    await expect(page.locator(".diff dt")).to_have_text(["context", "_markdown.content"])
    await expect(page.locator("ins")).to_have_text(['{"k":1}', '"New"'])


async def test_the_empty_variant_opens_from_a_list(page, visit, things):
    for data in ({"says": "of none"}, {"template": "a", "says": "of a"}):
        await things.write(record("empty", data, "things/analysis"))
    await visit(things, "records", type="things", content="analysis", text="empty")
    await page.locator(".grid td:first-child a").first.click()
    await expect(card(page, "Data")).to_contain_text("of none")


async def test_a_deleted_subject_or_a_padded_id_is_found(page, visit, things):
    hidden, erased = record("hidden"), record("erased", route="things/notes")
    await things.batch([hidden, erased, record("padded")])
    for each in (hidden, erased):
        await things.delete(each)
    for text, title, badges in (
        ("hidden", "hidden", ["entity", "deleted"]),
        ("s/k/erased", "s/k/erased", ["entity", "deleted"]),
        ("s/k/padded ", "padded", ["entity"]),
    ):
        await visit(things, "lookup", id=text)
        await expect(page.locator("tbody .badge")).to_have_text(badges[1:])
        await expect(page.locator("tbody a")).to_have_text([title])
        await visit(things, "subject", type="things", id=text)
        await expect(page.locator("h1")).to_have_text(title)
        await expect(page.locator(".heading .badge")).to_have_text(badges)
    await expect(card(page, "Related")).to_contain_text("No relationship or reference")


async def test_a_tab_whose_record_was_deleted_says_so(page, visit, things):
    view, plan = record("tab", {"of": "x"}, "things/views"), record("tab", route="things/plan")
    await things.batch([record("tab"), view, plan])
    await things.delete(view, variant="x", reason="Stale.")
    await things.delete(plan, reason="Dropped.")
    await visit(things, "subject", type="things", id="s/k/tab")
    await tabs(page).get_by_text("views").click()
    await expect(tabs(page, "Variants")).to_have_text(["x (deleted)"])
    await expect(card(page, "History")).to_contain_text("Stale.")
    await tabs(page).get_by_text("Plan").click()
    await expect(page.locator(".notice")).to_contain_text("Its revisions were erased")
    await expect(card(page, "Ledger")).to_contain_text("Dropped.")


async def test_deletions_under_an_earlier_policy_are_listed_with_their_variants(page, visit, lasting_api):
    api = lasting_api()
    for mode in ("logical", "tracked"):
        await api.ensure(
            pack(object_type("things", content_type(deletion=mode, discriminator={"path": "data.of"})))
        )
        await api.write(record(mode, {"of": f"as-{mode}"}))
        await api.delete(record(mode), variant=f"as-{mode}")
    await visit(api, "deletions", type="things")
    await expect(page.locator("tbody tr")).to_contain_text(["as-tracked", "as-logical"])


async def test_references_and_relationships_are_followed_at_the_moment_viewed(page, visit, things, demo):
    def then(name, data, year):
        return record(name, data, _system={"observedAt": f"{year}-01-01T00:00:00Z"})

    await things.batch([then("part", {"v": "old"}, 2020), then("whole", {"parts": "s/k/part"}, 2020)])
    await things.batch([then("part", {"v": "new"}, 2024), then("later", {"parts": "s/k/part"}, 2024)])
    await visit(things, "records", type="things", at="2022-01-01", text="whole")
    await page.locator(".grid").get_by_role("link", name="s/k/part").click()
    await expect(card(page, "Data").locator(".value")).to_have_text(["old"])
    await expect(card(page, "Related").locator("li a")).to_have_text(["whole"])
    await page.get_by_role("link", name="Show the present").click()
    await expect(card(page, "Related").locator("li a")).to_have_text(["later", "whole"])
    await visit(demo, "subject", type="risks", id="register/risk/R-1", at="2025-03-10")
    await expect(card(page, "Related").locator("li a")).to_have_text(["Logistics"])
    await card(page, "Related").get_by_text("Logistics").click()
    await expect(page.locator(".notice")).to_contain_text("2025-03-10")
    await expect(card(page, "Related")).to_contain_text("One supplier for battery cells")


async def test_the_runs_of_a_word_diff_spell_both_texts(page, visit, things):
    chance = random.Random(7)
    pairs = [["".join(chance.choices("ab \n.中", k=chance.randrange(40))) for _ in "ab"] for _ in range(300)]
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
    await expect(card(page, "Related").locator("li a")).to_have_text(["one", "several", "note"])
    await card(page, "Related").get_by_text("several").click()
    await expect(card(page, "Related").locator("li a")).to_have_text(["s/k/p10", "p1"])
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
