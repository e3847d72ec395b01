"""`--demo`: the example packs and their records, loaded through the service's own API."""

import json
from typing import Any

import httpx
from starlette.types import ASGIApp

from memorix_data.errors import StartupError
from memorix_data.settings import Settings
from memorix_data.shipped import packs_folder, shipped_pack

DEMO_PACKS = ("projects", "risks", "market")

_LOADING = "demo-loading"
_MARK = {
    "format": "memorix-metadata/1",
    "agentId": _LOADING,
    "agents": [{"id": _LOADING, "name": "The demo is not fully loaded: start with --demo to finish it"}],
    "objectTypes": [],
}
"""Installed together with the demo's packs, and uninstalled after its last record."""


async def load_demo(app: ASGIApp, settings: Settings, org: str = "default") -> None:
    """Fill the org if it has no packs, or finish a load that was cut short. A refusal stops the service."""
    headers = {b"x-memorix-org-id": org.encode()}
    if settings.admin_key:
        headers[b"authorization"] = b"Bearer " + settings.admin_key.get_secret_value().encode()
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(app), base_url=f"http://127.0.0.1:{settings.port}", headers=headers
    ) as client:
        agents = await _send(client, "the agent list", {"method": "GET", "path": "/api/metadata/agents"})
        if not agents["items"]:
            packs = [shipped_pack(name) for name in DEMO_PACKS]
            ensure = {"method": "POST", "path": "/api/metadata/ensure", "body": [*packs, _MARK]}
            await _send(client, "its packs", ensure)
        elif all(agent["agentId"] != _LOADING for agent in agents["items"]):
            return
        # Sent again from the first, the requests end in the same records wherever they had stopped.
        for file in sorted((packs_folder() / "demo").glob("*.json")):
            await _send(client, file.name, json.loads(file.read_bytes()))
        await _send(client, "its end", {"method": "DELETE", "path": f"/api/metadata/raw?agentId={_LOADING}"})


async def _send(client: httpx.AsyncClient, name: str, request: dict[str, Any]) -> Any:
    response = await client.request(
        request["method"],
        request["path"],
        json=request.get("body"),
        headers={"x-memorix-caller": request.get("caller", "demo")},
    )
    reply = response.json()
    refusals = (
        [reply]
        if response.is_error
        else [result["error"] for result in reply.get("results", ()) if "error" in result]
    )
    if refusals:
        code, message = refusals[0]["code"], refusals[0]["message"].removesuffix(".")
        raise StartupError(f"The demo could not be loaded, at {name} ({code}): {message}.")
    return reply
