"""What a file of payloads is called in a pack, so that `land` finds the mapping that `pack infer` made."""

import re
from pathlib import Path

from memorix_cli.files import STANDARD_INPUT
from memorix_data.format.address import LONGEST_TYPE_ID


def agent_for(file: Path) -> str:
    return _name_from("source" if file == STANDARD_INPUT else file.stem)


def type_for(file: Path, items: str | None) -> str:
    return _name_from(items.split(".")[-1]) if items and items != "$" else agent_for(file)


def mapping_id(agent_id: str, object_type: str) -> str:
    return f"{agent_id}-{object_type}"


def _name_from(text: str) -> str:
    """A type id from a file's or a key's name, without dates and versions: `kev-2025-01-27` gives `kev`."""
    words = re.findall(r"\b[a-z][a-z0-9]*", re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text).lower(), re.ASCII)
    return "-".join(words)[:LONGEST_TYPE_ID] or "items"
