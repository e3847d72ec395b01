import random
from itertools import combinations

import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.browser

LAY_OUT = """async (topologies) => {
    const { graphOf } = await import("./explorer/topology/graph.js");
    const { layOut } = await import("./explorer/topology/layout.js");
    return topologies.map((topology) => {
        const graph = graphOf(topology, { relationships: [] });
        for (const box of graph.boxes) Object.assign(box, { width: 60 + 9 * box.label.length, height: 40 });
        return { ...layOut(graph, 900), boxes: graph.boxes };
    });
}"""


def random_topology(seed):
    chance = random.Random(seed)
    names = [f"type-{index}" for index in range(chance.choice([1, 2, 5, 12, 40]))]
    edges = [
        {
            "from": chance.choice(names),
            "to": chance.choice(names),
            "kind": chance.choice(["relationship", "reference"]),
            "via": f"via-{chance.randrange(30)}",
            "directed": chance.random() < 0.8,
        }
        for _ in range(chance.randrange(2 * len(names)))
    ]
    return {"nodes": [{"id": name, "name": name} for name in names], "edges": edges}


def overlap(one, other):
    return all(
        one[start] < other[start] + other[size] and other[start] < one[start] + one[size]
        for start, size in (("x", "width"), ("y", "height"))
    )


async def test_the_diagram_shows_each_type_with_its_count_and_leads_to_its_records(page, visit, demo):
    await visit(demo)
    await expect(page.locator(".diagram .type")).to_have_count(6)
    assert sorted(await page.locator(".diagram .joint text").all_text_contents()) == [
        "Has milestone",
        "Owned by",
        "projectId",
        "↻ Depends on",
        "↻ Related to",
    ]
    incidents = page.locator(".diagram").get_by_label("Incident")
    await expect(incidents).to_contain_text("3 records")
    await incidents.click()
    await expect(page.locator(".grid tbody tr")).to_have_count(3)


async def test_boxes_never_overlap_or_leave_the_drawing(page, visit, demo):
    await visit(demo)
    topologies = [random_topology(seed) for seed in range(60)]
    for topology, drawing in zip(topologies, await page.evaluate(LAY_OUT, topologies), strict=True):
        boxes = drawing["boxes"]
        assert [box["id"] for box in boxes if box["kind"] == "type"] == [n["id"] for n in topology["nodes"]]
        assert not any(overlap(*pair) for pair in combinations(boxes, 2))
        for box in boxes:
            assert 0 <= box["x"] <= drawing["width"] - box["width"] + 0.01
            assert 0 <= box["y"] <= drawing["height"] - box["height"] + 0.01


async def test_a_type_shows_its_rules(page, visit, demo):
    await visit(demo, "rules", type="projects")
    analysis = page.locator(".card", has=page.get_by_role("heading", name="analysis"))
    for rule in ("Logical:", "One row for each data.template", "budget-skill", "scratch"):
        await expect(analysis).to_contain_text(rule)
    await analysis.get_by_text("For schedule").click()
    await expect(analysis.locator("pre")).to_contain_text('"slipDays"')


async def test_an_abstract_shows_where_each_member_keeps_a_property(page, visit, demo):
    await visit(demo, "rules", type="RISK")
    row = page.get_by_role("row", name="severity")
    await expect(row.locator("code")).to_have_text(["severity", "data.severity", "data.impact"])


async def test_no_page_is_wider_than_a_phone(page, visit, demo):
    await page.set_viewport_size({"width": 360, "height": 700})
    project = {"type": "projects", "id": "tracker/project/P-1", "by": "data.tags"}
    places = dict.fromkeys(("", "records", "rules", "deletions", "subject", "orgs", "lookup"), project)
    places |= {"graph": {"walk": '[["projects", "tracker/project/P-1"]]'}, "rollup": {"id": "risk-overview"}}
    for name, place in (places | {"schedules": {}}).items():
        await visit(demo, name, **place)
        assert await page.evaluate("document.documentElement.scrollWidth") == 360, name
        await expect(page.get_by_role("alert")).to_have_count(0)
    await visit(demo)
    await page.get_by_role("button", name="Types").click()
    await page.get_by_label("Types", exact=True).get_by_text("Competitor").click()
    await expect(page.locator("h1")).to_have_text("Competitor")


async def test_the_api_reference_renders_from_local_files(page, visit, demo):
    await visit(demo)
    await page.get_by_role("link", name="API reference").click()
    await page.locator('.opblock-summary-path[data-path="/api/data/content/one"]').click()
    await expect(page.get_by_placeholder("recordId", exact=True)).to_have_value("quillvolt")
