"""The service behind a proxy that publishes it under a path."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest

from memorix_api.app import create_app
from memorix_api.dispatch import Dispatch
from memorix_client import Client, ServiceError
from memorix_data.settings import Settings
from tests.service import running_service


@pytest.fixture(scope="module")
def service(mongo_url, tmp_path_factory):
    with running_service(mongo_url, tmp_path_factory.mktemp("rooted"), root_path="tools/memorix/") as running:
        yield running


def test_the_ready_line_gives_the_path(service):
    line = f"Memorix is ready at {service.url}/tools/memorix (API reference at /tools/memorix/docs)"
    assert line in service.log_with("is ready at")


@pytest.mark.parametrize("stripped", [True, False])
def test_every_page_points_under_the_path(service, stripped):
    def get(url):
        assert url.startswith("/tools/memorix")
        path = url.removeprefix("/tools/memorix") if stripped else url
        return httpx.get(service.url + path).raise_for_status()

    for page in ("/tools/memorix", "/tools/memorix/", "/tools/memorix/docs"):
        html = get(page).text
        [base] = re.findall(r'<base href="(.*?)"', html) or [page]
        links = re.findall(r'(?:href=|src=|url: )"(.*?)"', html)
        assert len([get(urljoin(base, link)) for link in links]) > 3
    assert get("/tools/memorix/openapi.json").json()["servers"] == [{"url": "/tools/memorix"}]


@pytest.mark.parametrize("end", ["", "/"])
def test_the_client_and_the_command_keep_a_urls_path(service, org, end):
    command = [Path(sys.executable).with_name("memorix"), "keys", "list", "--json", "--url"]
    with Client(f"{service.url}/tools/memorix{end}", org=org) as client:
        assert client.agents() == []
    with (
        Client(f"{service.url}/tools/other{end}") as client,
        pytest.raises(ServiceError, match="no such route"),
    ):
        client.agents()
    ended = subprocess.run([*command, f"{service.url}/tools/memorix{end}"], capture_output=True, check=True)
    assert json.loads(ended.stdout) == httpx.get(f"{service.url}/api/keys").json()


@pytest.mark.parametrize("root", ["/api", "/api/data", "/explorer", "/mcp", "/m"])
def test_a_root_path_may_begin_as_routes_do(root):
    dispatch = Dispatch(create_app(Settings(log_level="warning")).router, root)
    for path in ("/api/data/content", "/api/keys/1", "/explorer/main.js", "/mcp", "/metrics"):
        assert dispatch.route_path(path) == dispatch.route_path(root + path) == path
