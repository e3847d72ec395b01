"""`--demo`: the example packs and their records, loaded through the service's own API."""

import json
from pathlib import Path
from typing import Any

import httpx
from starlette.types import ASGIApp

from memorix_data.errors import StartupError
from memorix_data.settings import Settings

DEMO_PACKS = ("projects", "risks", "market")


def packs_folder() -> Path:
    """A wheel holds the folder inside this package; a checkout holds it at its root."""
    package = Path(__file__).parent
    return package / "packs" if (package / "packs").is_dir() else package.parents[1] / "packs"


async def load_demo(app: ASGIApp, settings: Settings) -> None:
    """Fill the org `default`, unless it has a pack already. Anything refused stops the service."""
    folder = packs_folder()
    key = settings.admin_key
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(app),
        base_url=f"http://127.0.0.1:{settings.port}",
        headers={b"authorization": b"Bearer " + key.get_secret_value().encode()} if key else {},
    ) as client:
        if (await _send(client, "the agent list", {"method": "GET", "path": "/api/metadata/agents"}))[
            "items"
        ]:
            return
        packs = [json.loads((folder / f"{name}.json").read_bytes()) for name in DEMO_PACKS]
        await _send(client, "its packs", {"method": "POST", "path": "/api/metadata/ensure", "body": packs})
        for file in sorted((folder / "demo").glob("*.json")):
            await _send(client, file.name, json.loads(file.read_bytes()))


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
