"""Fuzz a parser with Atheris: `python -m fuzz pack|mapping|query|objects [libFuzzer's options]`.

Random bytes are almost never JSON, so they choose edits to a valid document instead. A target may accept the
result or refuse it with a MemorixError; anything else is a crash.
"""

import copy
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import atheris
import orjson

with atheris.instrument_imports(include=["memorix_data"], enable_loader_override=False):
    from memorix_data.errors import MemorixError
    from memorix_data.format.values import unstorable
    from memorix_data.grammar.objects import parse_find_objects
    from memorix_data.grammar.query import parse_query
    from memorix_data.mapping import compile_mapping, validate_mapping
    from memorix_data.metadata.diff import changes
    from memorix_data.metadata.effective import effective_metadata
    from memorix_data.metadata.merge import build_catalog
    from memorix_data.metadata.topology import mermaid, topology
    from memorix_data.metadata.validation import validate_pack
    from memorix_data.metadata.visible import Visible
    from memorix_data.planning.planner import plan_objects, plan_query

ROOT = Path(__file__).parent.parent
ODD = [None, True, 0, -1, 1.5, 2**63, 1e308, float("nan"), "", ".", "$", "\0", "\ud800", "²", [], {}, [[]]]


def read(pattern: str) -> list[Any]:
    return [json.loads(path.read_bytes()) for path in sorted(ROOT.glob(pattern))]


PACKS = read("packs/*.json")
VISIBLE = Visible(build_catalog(PACKS))
MAPPINGS = [
    {"map": {"out": case["expr"]}, "inputs": [run["input"] for run in case["runs"]]}
    for cases in read("tests/mapping/cases/*.json")
    for case in cases
]
QUERY = {
    "find": "RISK",
    "where": {"severity": {"$gte": 7, "$nin": [9]}, "$or": [{"owner": {"$prefix": "l"}}]},
    "expand": [{"type": "OWNED_BY", "direction": "both", "where": {}, "then": ["OWNED_BY"]}],
    "sort": [{"path": "title", "order": "desc"}],
    "atValidTime": "2025-03-01T00:00:00Z",
}
QUERIES = [QUERY, *({"find": "projects"} | each["query"] for each in read("tests/grammar/*_queries.json")[0])]
LEAF = {"path": ["fundingUsd"], "as": "number", "between": [1, 2]}
FINDS = [{"match": {"stage": "seed"}, "where": {"and": [LEAF, {"not": LEAF}]}, "sort": {"name": "asc"}}]
FINDS += [each["arguments"] for each in read("tests/grammar/invalid_objects.json")[0]]


def pack(document: Any) -> None:
    validation = validate_pack(document)
    orjson.dumps([each.to_json() for each in (*validation.issues, *validation.warnings)])
    if validation.ok:
        visible = Visible(build_catalog([document]))
        orjson.dumps([effective_metadata(visible), changes(PACKS[0], document)])
        mermaid(topology(visible, "acme"))


def mapping(document: Any) -> None:
    # A mapping reaches its validator inside a pack, which is known to be storable by then.
    inputs = document.pop("inputs", None)
    if not unstorable(document, "") and not validate_mapping(document):
        compile_mapping(document).simulate(inputs if isinstance(inputs, list) else [inputs])


def query(document: Any) -> None:
    plan_query(VISIBLE, parse_query(document))


def objects(document: Any) -> None:
    plan_objects(VISIBLE, parse_find_objects("competitor", document))


TARGETS = {"pack": (pack, PACKS), "mapping": (mapping, MAPPINGS), "query": (query, QUERIES)}
TARGETS["objects"] = (objects, FINDS)


def places(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def edited(seeds: list[Any], parts: list[tuple[Any, Any]], data: bytes) -> Any:
    provider = atheris.FuzzedDataProvider(data)
    document = copy.deepcopy(provider.PickValueInList(seeds))
    for _ in range(provider.ConsumeIntInRange(1, 5)):
        if not (found := list(places(document))):
            break
        (parent, key), (donor, name) = provider.PickValueInList(found), provider.PickValueInList(parts)
        match provider.ConsumeIntInRange(0, 5):
            case 0:
                del parent[key]
            case 1:
                parent[key] = copy.deepcopy(provider.PickValueInList(ODD))
            case 2:
                kept = parent[key] if isinstance(parent[key], str) and provider.ConsumeBool() else ""
                parent[key] = kept + provider.ConsumeUnicode(12)
            case 3 if isinstance(parent, dict):
                parent[provider.ConsumeUnicode(8)] = parent.pop(key)
            case 4 if isinstance(parent, dict):
                parent[str(name)] = copy.deepcopy(donor[name])
            case _:
                parent[key] = copy.deepcopy(donor[name])
    return document


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    target, seeds = TARGETS[sys.argv.pop(1)]
    parts = list(places(seeds))

    def run(data: bytes) -> None:
        try:
            target(edited(seeds, parts, data))
        except MemorixError as refusal:
            orjson.dumps(refusal.to_json())
        except Exception:
            print(json.dumps(edited(seeds, parts, data)))
            raise

    atheris.Setup([*sys.argv, "-len_control=0", "-max_len=128"], run)
    atheris.Fuzz()


main()
