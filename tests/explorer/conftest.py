"""One Chromium on one real service, under a root path.

Any script error, policy violation, or request outside that path fails a test.
"""

import json
import re
import shutil
import uuid
from urllib.parse import urlencode

import httpx
import pytest
from playwright.async_api import async_playwright, expect

from memorix_api.demo import DEMO_PACKS
from tests.service import Api, drop_org, running_service
from tests.shared import ROOT, shipped_pack

PATIENCE_MS = 20_000
ROOT_PATH = "/tools/memorix"
GO = """(hash) => {
    history.pushState(null, "", hash);
    dispatchEvent(new HashChangeEvent("hashchange"));
}"""
LOADED = """async () => {
    while (document.querySelector("[aria-busy=true]")) await new Promise((go) => setTimeout(go, 10));
}"""


@pytest.fixture(scope="session")
async def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "the browser tests need chromium on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture(scope="session")
def home(mongo_url, tmp_path_factory):
    with running_service(mongo_url, tmp_path_factory.mktemp("explored"), root_path=ROOT_PATH) as service:
        yield service.url + ROOT_PATH


@pytest.fixture(scope="session")
async def tab(browser, home):
    """The page that all tests use, since a new one takes longer than most of them do; and its faults."""
    context = await browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(PATIENCE_MS)
    page, faults = await context.new_page(), []

    def logged(message):
        # The browser also logs each 4xx reply, which a page may well expect.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def requested(request):
        if not re.match(rf"data:|(blob:)http://127.0.0.1:|http://127.0.0.1:\d+{ROOT_PATH}", request.url):
            faults.append(request.url)

    page.on("console", logged)
    page.on("request", requested)
    page.on("pageerror", lambda error: faults.append(str(error)))
    return page, faults


@pytest.fixture
async def page(tab):
    page, faults = tab
    faults.clear()
    await page.set_viewport_size({"width": 1280, "height": 800})
    yield page
    await page.unroute_all()
    await page.context.set_offline(False)
    assert faults == []


@pytest.fixture
def visit(page, home):
    """Opens a place, and waits until all its parts have loaded."""

    async def open_place(api, name="", **parameters):
        if page.url.partition("#")[0] != home:
            await page.goto(home)
        await page.evaluate(GO, f"#/{name}?{urlencode({'org': api.org, **parameters})}")
        await page.evaluate(LOADED)

    return open_place


@pytest.fixture(scope="session")
async def served(home):
    async with httpx.AsyncClient(base_url=home, timeout=120) as client:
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
