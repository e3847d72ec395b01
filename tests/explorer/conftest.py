"""Chromium on the real service. Any script error, policy violation or outside request fails a test."""

import json
import shutil
import uuid
from urllib.parse import urlencode, urlsplit

import httpx
import pytest
from playwright.async_api import async_playwright, expect

from memorix_api.demo import DEMO_PACKS
from tests.service import Api, drop_org
from tests.shared import ROOT, shipped_pack

PATIENCE_MS = 20_000


@pytest.fixture(scope="session")
async def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "the browser tests need chromium on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
async def page(browser):
    context = await browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(PATIENCE_MS)
    page, faults = await context.new_page(), []

    def logged(message):
        # The browser also logs each 4xx reply, which a page may well expect.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def requested(request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            faults.append(request.url)

    page.on("console", logged)
    page.on("request", requested)
    page.on("pageerror", lambda error: faults.append(str(error)))
    yield page
    await context.close()
    assert faults == []


@pytest.fixture
def visit(page, server):
    """Opens a place, and waits until all its parts have loaded."""

    async def open_place(api, name="", **parameters):
        await page.goto("about:blank")
        await page.goto(f"{server.url}/#/{name}?{urlencode({'org': api.org, **parameters})}")
        await expect(page.locator("[aria-busy=true]")).to_have_count(0)

    return open_place


@pytest.fixture(scope="session")
async def served(server):
    async with httpx.AsyncClient(base_url=server.url, timeout=120) as client:
        yield client


@pytest.fixture(scope="session")
def lasting_api(served, mongo):
    """Makes orgs that last the whole run. Their names have a dot, which database names spell otherwise."""
    apis = []

    def make():
        apis.append(Api(served, f"t.{uuid.uuid4().hex[:12]}"))
        return apis[-1]

    yield make
    for api in apis:
        drop_org(mongo, api.org)


@pytest.fixture(scope="session")
async def demo(lasting_api):
    api = lasting_api()
    await api.ensure([shipped_pack(name) for name in DEMO_PACKS])
    for file in sorted((ROOT / "packs" / "demo").glob("*.json")):
        request = json.loads(file.read_bytes())
        await api.acting(request.get("caller")).ok(request["method"], request["path"], request.get("body"))
    return api
