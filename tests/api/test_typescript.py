"""The types that openapi-typescript makes of the OpenAPI document accept valid requests."""

import json
import re
import subprocess

import pytest

from memorix_api.app import ENDPOINTS
from tests.shared import ROOT

BODY = 'NonNullable<paths["{}"]["{}"]["requestBody"]>["content"]["application/json"]'
TOOLS = ["openapi-typescript@7", "openapi-fetch@0.17", "typescript@5"]


def test_no_key_of_a_body_has_a_default_that_would_make_it_required(app):
    schemas = app.openapi()["components"]["schemas"]
    assert [
        name
        for name, each in schemas.items()
        if any("default" in key for key in each.get("properties", {}).values())
    ] == []
    assert schemas["LandRequest"]["properties"]["dryRun"]["x-default"] is False


@pytest.mark.browser
def test_the_examples_the_packs_the_demo_and_the_manuals_call_compile(app, tmp_path):
    requests = [
        (each.method, each.path.replace(":path}", "}"), each.docs.example)
        for each in ENDPOINTS
        if each.docs.example
    ]
    requests += [
        ("POST", "/api/metadata/ensure", json.loads(file.read_bytes())) for file in ROOT.glob("packs/*.json")
    ]
    demo = (json.loads(file.read_bytes()) for file in ROOT.glob("packs/demo/*.json"))
    requests += [(each["method"], each["path"], each["body"]) for each in demo if "body" in each]
    queries = re.findall(r"(?s)```json\n(.*?)```", (ROOT / "docs" / "queries.md").read_text(encoding="utf-8"))
    requests += [("POST", "/v1/query", each) for each in map(json.loads, queries) if "find" in each]
    known = app.openapi()["paths"]
    lines = [
        f"const request{n}: {BODY.format(path, method.lower())} = {json.dumps(body)};"
        for n, (method, path, body) in enumerate(requests)
        if path in known
    ]
    assert len(lines) > 35
    [call] = re.findall(r"(?s)```ts\n(.*?)```", (ROOT / "docs" / "client.md").read_text(encoding="utf-8"))
    wrong = '// @ts-expect-error\nmemorix.POST("/v1/query", { body: { limit: "one" } });'
    (tmp_path / "calls.ts").write_text("\n".join([call, wrong, *lines]), encoding="utf-8")
    (tmp_path / "openapi.json").write_text(json.dumps(app.openapi()))
    for command in (
        ["npm", "install", "--silent", "--prefix", ".", *TOOLS],
        ["npx", "openapi-typescript", "openapi.json", "-o", "memorix.d.ts"],
        [
            "npx",
            "tsc",
            "--noEmit",
            "--strict",
            "--skipLibCheck",
            "--target",
            "es2022",
            "--module",
            "preserve",
            "calls.ts",
        ],
    ):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[:3000] + done.stderr
