from urllib.parse import urlsplit

import httpx
import pytest
from playwright.async_api import expect

from tests.service import Api, running_service

pytestmark = pytest.mark.browser

ADMIN_KEY = "an-admin-key-for-the-explorer-tests"


@pytest.fixture(scope="module")
async def locked(home, mongo_url, tmp_path_factory):
    """Keys are on or off for a whole service, so these tests need one of their own."""
    settings = {"admin_key": ADMIN_KEY, "root_path": urlsplit(home).path}
    with running_service(mongo_url, tmp_path_factory.mktemp("locked"), **settings) as service:
        async with httpx.AsyncClient(base_url=service.url + settings["root_path"], timeout=60) as client:
            yield client


async def enter(page, key):
    await page.get_by_label("Key", exact=True).fill(key)
    await page.keyboard.press("Enter")


async def test_an_empty_org_says_what_to_do_and_offers_the_others(page, visit, demo):
    await visit(demo, org="nobody-here")
    await expect(page.locator(".empty")).to_contain_text("memorix pack ensure")
    await page.get_by_role("link", name=demo.org, exact=True).click()
    await expect(page.locator("h1")).to_have_text("Overview")


async def test_an_org_can_be_typed(page, visit, demo):
    await visit(demo, "orgs", org="nobody-here")
    await page.get_by_label("Org name").fill(demo.org)
    await page.keyboard.press("Enter")
    await expect(page.locator(".diagram .type")).to_have_count(6)


async def test_a_link_opens_once_the_key_is_right_and_no_url_holds_the_key(page, locked, demo):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    await page.goto(f"{locked.base_url}#/records?org={demo.org}&type=teams")
    await enter(page, "wrong-ключ")
    await expect(page.get_by_role("alert")).to_contain_text("The key is unknown")
    await enter(page, ADMIN_KEY)
    await expect(page.locator("h1")).to_have_text("Team")
    await page.reload()
    await page.get_by_role("button", name="Forget key").click()
    await expect(page.locator("h1")).to_have_text("This service needs a key")
    assert not [url for url in [*urls, page.url] if ADMIN_KEY in url]
    assert await page.evaluate("sessionStorage.length + localStorage.length") == 0


async def test_a_tenant_key_opens_its_own_org_and_no_other(page, locked, demo):
    admin = Api(locked, demo.org).acting(key=ADMIN_KEY)
    made = await admin.post("/api/keys", {"orgId": demo.org, "caller": "reader", "scopes": ["read"]})
    await page.goto(f"{locked.base_url}#/?org=another")
    await enter(page, made["key"])
    await expect(page.get_by_role("alert")).to_contain_text(f"This key is for the org '{demo.org}'")
    await page.get_by_role("link", name="Open this key’s org").click()
    await expect(page.locator(".diagram .type")).to_have_count(6)
    assert page.url.endswith(f"#/?org={demo.org}")
    await page.get_by_title("Choose an org").click()
    await expect(page.locator(".empty")).to_contain_text("This key is for one org.")
    await admin.ok("DELETE", f"/api/keys/{made['id']}")
    await page.get_by_role("link", name="Open it").click()
    await expect(page.get_by_role("alert")).to_contain_text("revoked")
