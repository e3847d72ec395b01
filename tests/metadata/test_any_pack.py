"""Seeded mutations of valid packs: whatever passes validation can be merged, served and compared."""

import copy
import random

import orjson
import pytest

from memorix_data.errors import Code, MemorixError
from memorix_data.metadata.diff import changes
from memorix_data.metadata.effective import effective_metadata
from memorix_data.metadata.merge import build_catalog
from memorix_data.metadata.topology import mermaid, topology
from memorix_data.metadata.validation import validate_pack
from memorix_data.metadata.visible import Visible
from tests.metadata.packs import edited
from tests.shared import shipped_pack

ODD = [
    None,
    None,
    True,
    0,
    1.5,
    "",
    "*",
    ".",
    "$",
    "a\0",
    "raw",
    "Entity",
    "data",
    [],
    {},
    [None],
    [{}],
    {"": None},
]
ROUNDS = 250


def places(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield value, key
        yield from places(child)


def mutated(pack, chance):
    pack = copy.deepcopy(pack)
    for _ in range(chance.randint(1, 2)):
        found = list(places(pack))
        (parent, key), (donor, borrowed) = chance.choice(found), chance.choice(found)
        match chance.randrange(5):
            case 0:
                del parent[key]
            case 1:
                parent[key] = copy.deepcopy(donor[borrowed])
            case 2 if isinstance(parent, list):
                parent.append(copy.deepcopy(parent[key]))
            case 2 | 3 if isinstance(parent, dict) and isinstance(borrowed, str):
                parent[borrowed] = copy.deepcopy(chance.choice([donor[borrowed], None]))
            case _:
                parent[key] = copy.deepcopy(chance.choice(ODD))
    return pack


def serve(packs):
    catalog = build_catalog(packs)
    for agent_ids in (None, *((agent,) for agent in catalog.packs)):
        visible = Visible(catalog, agent_ids)
        assert orjson.loads(orjson.dumps(effective_metadata(visible)))["agentIds"] == list(
            agent_ids or catalog.packs
        )
        assert mermaid(topology(visible, "acme")).startswith("flowchart")


@pytest.mark.parametrize("name", ["base", "projects", "risks", "kev"])
def test_a_mutated_pack_is_refused_or_works_throughout(name):
    original = edited() if name == "base" else shipped_pack(name)
    other, chance, accepted = original | {"agentId": "other"}, random.Random(name), 0
    for _ in range(ROUNDS):
        pack = mutated(original, chance)
        before = orjson.dumps(pack)
        if not validate_pack(pack, [other]).ok:
            continue
        accepted += 1
        serve([pack])
        assert changes(pack, pack) == []
        assert {each["path"] for each in changes(original, pack)} == {
            each["path"] for each in changes(pack, original)
        }
        assert not any(change["breaking"] for change in changes(None, pack))
        try:
            serve([other, pack])
        except MemorixError as refusal:
            assert refusal.code is Code.CATALOG_CONFLICT
        assert orjson.dumps(pack) == before
    assert ROUNDS // 10 < accepted < ROUNDS
