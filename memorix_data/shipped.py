"""The packs that come with the service."""

import json
from pathlib import Path

from memorix_data.format.values import JsonObject


def packs_folder() -> Path:
    """A wheel holds the folder inside this package; a checkout holds it at its root."""
    package = Path(__file__).parent
    return package / "packs" if (package / "packs").is_dir() else package.parent / "packs"


def shipped_pack(name: str) -> JsonObject:
    pack: JsonObject = json.loads((packs_folder() / f"{name}.json").read_bytes())
    return pack
