"""Real data and the specifications' printed examples, read from beside the repository."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
KEV_DATES = ("2025-01-27", "2025-05-14", "2025-08-25")


def shared_file(name):
    path = SHARED / name
    if not path.exists():
        absent = f"../shared/{name}" if SHARED.exists() else "../shared"
        pytest.skip(f"{absent} is absent (real data and the specifications are kept outside the repository)")
    return path


def kev(date):
    """One release of CISA's catalog, with `dateReleased` and `vulnerabilities`."""
    return json.loads(shared_file(f"data/kev/kev-{date}.json").read_bytes())


def attack(version):
    """The STIX objects of one release of ATT&CK for ICS."""
    return json.loads(shared_file(f"data/attack-ics/ics-attack-{version}.json").read_bytes())["objects"]


def spec_examples():
    """The worked example's pack and record, as printed."""
    diff = shared_file("spec/memorix-format.txt").read_text(encoding="utf-8")
    text = re.sub(r"(?m)^\+", "", diff)
    pack, record = (json.loads(block) for block in re.findall(r"(?s)```json\n(.*?)```", text))
    return pack, record


def shipped_pack(name):
    return json.loads((ROOT / "packs" / f"{name}.json").read_bytes())
