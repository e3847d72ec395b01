"""A small valid pack, and the edits that the case files make to it."""

import copy
import json
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
SHIPPED = ("kev", "kev-triage", "attack", "risks", "market", "projects", "memory")


def cases(name):
    loaded = json.loads((CASES / f"{name}.json").read_bytes())
    return pytest.mark.parametrize("case", loaded, ids=[case["name"] for case in loaded])


def edited(edit=None, agent="library"):
    """The base pack after `{"set": {pointer: value}, "remove": [pointer]}`. A set can append."""
    pack = json.loads((CASES / "base-pack.json").read_bytes()) | {"agentId": agent}
    for at, value in (edit or {}).get("set", {}).items():
        parent, key = _holder(pack, at)
        if isinstance(parent, list) and key == len(parent):
            parent.append(None)
        parent[key] = copy.deepcopy(value)
    for at in (edit or {}).get("remove", []):
        parent, key = _holder(pack, at)
        del parent[key]
    return pack


def _holder(parent, at):
    *steps, last = (int(step) if step.isdigit() else step for step in at.split("/")[1:])
    for step in steps:
        parent = parent[step]
    return parent, last


def skill(agent, *content_types, **more):
    """A pack that repeats the base pack's `books` and lists only its own content types."""
    books = {"id": "books", "name": "Other", "dataCategory": "entity", "contentTypes": list(content_types)}
    return {"format": "memorix-metadata/1", "agentId": agent, "objectTypes": [books | more]}


def analysis(**more):
    profile = {"allowSnapshotBuckets": False}
    return {"id": "analysis", "profile": profile, "discriminator": {"path": "data.template"}, **more}
