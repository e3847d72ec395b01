"""Search, charts, dashboards, the graph, runs, and taking an answer away."""

import csv
import io
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.service import content_type, object_type, pack, record

pytestmark = pytest.mark.browser

AWKWARD = ["=1+1", "+a", "-b", "@c", "'d", "\te", "\rf", 'g,"h"\ni', "$(touch x) `y` 'z' \\"]
DAYS = ["2024-12-31", "2025-01-01", "2025-01-31", "2025-03-05", "soon"]
HURRY = """async () => {
    const { prototype } = (await import("./explorer/api.js")).Api;
    const { pause } = prototype;
    prototype.pause = () => pause(50);
    const restore = () => !location.hash.startsWith("#/runs") && (prototype.pause = pause);
    addEventListener("hashchange", restore);
}"""


@pytest.fixture(scope="module")
async def sales(lasting_api):
    api = lasting_api()
    types = (
        content_type(deletion="logical", leading=True, schema={"": {"required": ["n"]}}),
        content_type("notes"),
    )
    await api.ensure(pack(object_type("things", *types, fields=[{"path": "data.day", "valueType": "date"}])))
    data = [
        {"n": n - 2, "day": DAYS[n % 5], "tags": ["all", f"t{n % 2}"], "=in": {"text": text}}
        | ({"kind": [7, "7", 7][n % 3]} if n else {})
        for n, text in enumerate(AWKWARD)
    ]
    data[0] |= {"some": ["x", "x"]}
    data[1] |= {"some": "x", "at": "2025-01-31T23:30:00-05:00"}
    await api.batch([record(n, each) for n, each in enumerate(data)])
    return api


async def expect_bars(chart, labels):
    await expect(chart.locator(".bar > title")).to_have_text(labels)


async def downloaded(page, place):
    async with page.expect_download() as waiting:
        await place.get_by_role("button", name="Download CSV").click()
    text = Path(await (await waiting.value).path()).read_bytes().decode()
    return list(csv.DictReader(io.StringIO(text, newline="")))


async def test_the_top_box_finds_words_and_shows_their_passage(page, visit, demo):
    await visit(demo)
    await page.get_by_label("Search").fill("containers")
    await page.keyboard.press("Enter")
    await expect(page.locator(".hits p").first).to_contain_text("summary: Two containers are waiting")
    await expect(page.locator(".hits mark").first).to_have_text("containers")
    await page.locator(".hits a").first.click()
    await expect(page.locator("h1")).to_have_text("Cell shipment held at port")


async def test_a_chart_is_drawn_and_filtered_from_the_keyboard(page, visit, sales):
    await visit(sales, "records", type="things")
    await page.get_by_label("Chart by").select_option(label="kind")
    await page.get_by_role("button", name="Draw").press("Enter")
    await expect_bars(page, ["7: 5", '"7": 3', "(none): 1"])
    lengths = await page.locator(".ct-bar").evaluate_all("(all) => all.map((bar) => bar.getTotalLength())")
    assert [round(each / lengths[-1]) for each in lengths] == [5, 3, 1]
    await page.locator("a.bar").first.focus()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.locator(".grid td:first-child a")).to_have_text(["1", "4", "7"])


@pytest.mark.parametrize(
    ("chart", "bars", "chosen", "found"),
    [
        ({"by": "data.kind"}, ["7: 5", '"7": 3', "(none): 1"], 2, "0"),
        ({"by": "data.tags", "measure": "sum:data.n"}, ["all: 18", "t0: 10", "t1: 8"], 2, "1357"),
        ({"by": "data.n", "step": "10"}, ["-10: 2", "0: 7"], 0, "01"),
        (
            {"by": "data.day", "step": "month"},
            ["2024-12: 2", "2025-01: 4", "2025-02: 0", "2025-03: 2"],
            1,
            "1267",
        ),
    ],
)
async def test_a_bar_leads_to_the_records_that_it_counts(page, visit, sales, chart, bars, chosen, found):
    await visit(sales, "records", type="things", **chart)
    await expect_bars(page, bars)
    await page.locator(".bar").nth(chosen).click()
    await expect(page.locator(".grid td:first-child a")).to_have_text(list(found))


async def test_a_chart_of_a_list_says_what_it_counts_and_leaves_out(page, visit, sales):
    await visit(sales, "records", type="things", by="data.some", where='[["data.n", "$lt", 1]]')
    await expect_bars(page.get_by_label("Elements of some"), ["x: 2"])
    await expect(page.locator("main")).to_contain_text("Left out: 2 records with no list")


async def test_a_bar_that_would_open_other_records_is_no_link(page, visit, sales):
    await visit(sales, "records", type="things", by="data.at", step="month")
    await expect(page.get_by_role("img", name="2025-02: 1")).to_be_visible()
    await expect(page.locator("a.bar")).to_have_count(0)


async def test_no_cell_of_a_download_runs_as_a_formula(page, visit, sales):
    await visit(sales, "records", type="things", by="data.=in.text")
    groups, records = [await downloaded(page, page.locator(".exports").nth(index)) for index in (0, 1)]
    marked = [f"'{each}" for each in AWKWARD[:7]] + AWKWARD[7:]
    assert [(row["'=in.text"], row["n"]) for row in records] == [
        (t, str(n - 2)) for n, t in enumerate(marked)
    ]
    assert next(iter(records[0].items())) == ("recordId", "s/k/0")
    assert {row["data.=in.text"]: row["count"] for row in groups} == dict.fromkeys(marked, "1")


async def test_a_key_named_like_a_figure_keeps_its_column(page, visit, sales):
    await visit(sales, "runs")
    row = """import("./explorer/answers/csv.js")
        .then(({ groupRow }) => [...groupRow({ key: [7], count: 2 }, ["count"])])"""
    assert await page.evaluate(row) == [["key.count", 7], ["count", 2]]


async def test_a_download_has_every_page(page, visit, lasting_api):
    api = lasting_api()
    await api.ensure(pack())
    for start in (0, 501):
        await api.batch([record(f"{n:04}", {"n": 2**63 - 1 - n}) for n in range(start, start + 501)])
    await visit(api, "records", type="things")
    assert [int(row["n"]) for row in await downloaded(page, page)] == [2**63 - 1 - n for n in range(1002)]


async def test_a_copied_command_gives_the_answer_in_a_shell(page, visit, sales, tmp_path):
    await visit(sales, "records", type="things", where=json.dumps([["data.=in.text", "$eq", AWKWARD[-1]]]))
    await page.get_by_role("button", name="Copy as a command").click()
    await expect(page.locator(".exports")).to_contain_text("Copied.")
    command = await page.evaluate("navigator.clipboard.readText()")
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    ran = subprocess.run(
        ["sh", "-c", f"{command} --json"], env=os.environ | path, cwd=tmp_path, capture_output=True
    )
    assert [each["recordId"] for each in json.loads(ran.stdout)["records"]] == ["s/k/8"]
    assert list(tmp_path.iterdir()) == []


async def test_a_shell_reads_any_quoted_word_back(page, visit, sales, tmp_path):
    chance = random.Random(7)
    words = [
        "".join(chance.choices("a'\"\\$`!*~#;&|<>(){} \n=-é", k=chance.randrange(9))) for _ in range(300)
    ]
    await visit(sales, "runs")
    quote = """async (words) => words.map((await import("./explorer/answers/exports.js")).quoted).join(" ")"""
    script = rf"printf '%s\0' {await page.evaluate(quote, words)}"
    printed = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == words


async def test_a_rollup_is_a_dashboard_at_any_moment(page, visit, demo):
    await visit(demo)
    await page.get_by_role("link", name="The register at a glance").click()
    await expect(page.locator(".tiles dd")).to_have_text(["9", "6.78", "100%", "0.556"])
    await expect_bars(page.get_by_label("status", exact=True), ["open: 5", "mitigated: 2", "closed: 2"])
    await expect(page.get_by_label("openByMonth").locator(".bar")).to_have_count(6)
    await expect(page.get_by_role("link", name="Billing outage")).to_be_visible()
    await page.get_by_label("As of").fill("2020-01-01")
    await page.keyboard.press("Enter")
    await expect(page.locator(".tiles dd")).to_have_text(["0", "–", "–", "–"])


async def test_each_scope_of_a_rollup_opens(page, visit, demo):
    await visit(demo, "rollup", id="team-risks")
    assert [row["values.exposure"] for row in await downloaded(page, page)] == ["4", "21", "16", "5"]
    await page.get_by_label("exposure").locator("a.bar").first.click()
    await expect(page.locator(".tiles dd")).to_have_text(["3", "3", "21"])


async def test_the_graph_is_walked_from_the_keyboard(page, visit, demo):
    await visit(demo, "subject", type="risks", id="register/risk/R-1")
    await page.get_by_role("link", name="Draw as a graph").press("Enter")
    nodes = page.locator(".network")
    await expect(nodes.locator("a")).to_have_count(3)
    await nodes.get_by_label("Logistics", exact=True).press("Enter")
    await expect(page.locator("h1")).to_have_text("Around Logistics")
    await expect(nodes.get_by_label("Logistics", exact=True)).to_be_focused()
    await expect(nodes.locator("a")).to_have_count(4)
    await expect(nodes.locator(".line[marker-end]")).to_have_count(3)
    await page.keyboard.press("Enter")
    await expect(page.locator("h1")).to_have_text("Logistics")


async def test_runs_show_their_progress_and_failures_as_they_go(page, visit, sales):
    update = {
        "find": "things",
        "where": {"n": {"$lt": 0}},
        "remove": ["data.n"],
        "maxRecords": 9,
        "runId": "bad",
    }
    await sales.post("/api/data/update", update)
    await sales.ok("PUT", "/api/runs/open", {"kind": "import"})
    await visit(sales, "queues")
    await page.evaluate(HURRY)
    await page.get_by_role("link", name="Runs", exact=True).click()
    row = page.get_by_role("row", name="import")
    await expect(row).to_contain_text("running")
    await sales.post("/api/runs/open/finish", {"state": "failed", "error": "The source is down."})
    await expect(row).to_contain_text("failed")
    await expect(page.get_by_role("row", name="update")).to_contain_text("2 of 2")
    await page.get_by_role("link", name="bad").click()
    await expect(page.locator("tbody tr")).to_contain_text(["s/k/0", "s/k/1"])
    await expect(page.locator("tbody tr").first).to_contain_text("CONTENT_INVALID")


async def test_a_queue_shows_its_counts_and_errors(page, visit, sales):
    queue = {"objectType": "things", "contentType": "notes", "source": "snapshots", "limit": 3}
    first, *_ = (await sales.post("/api/work/claim", queue))["items"]
    await sales.post("/api/work/fail", {"lease": first["lease"], "error": "<b>Timed out.</b>"})
    await visit(sales, "queues")
    cells = ["things / notes", "snapshots", "7", "2", "0", first["recordId"], "1", "<b>Timed out.</b>"]
    await expect(page.locator("td")).to_have_text(cells)


async def test_a_schedule_shows_its_next_tick_and_last_run(page, visit, demo):
    await demo.ok("PUT", "/api/runs/tidy-1", {"kind": "pipeline", "pipelineId": "tidy-projects"})
    await visit(demo, "schedules")
    await expect(page.locator("td")).to_contain_text(["tidy-nightly", "0 2 * * *", "02:00:00 UTC", "tidy-1"])
    await page.get_by_role("link", name="tidy-projects").click()
    await expect(page.locator("tbody a")).to_have_text(["tidy-1"])
