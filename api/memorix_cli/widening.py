"""A pack that `load` made, widened to take a later file. Whatever it accepted, it still accepts."""

import copy
import hashlib
import json
from collections.abc import Iterator

from memorix_cli.columns import columns_of, fields_in
from memorix_cli.inference import schema_of
from memorix_data.format.paths import Path, parse_path, path_text
from memorix_data.format.values import JsonObject
from memorix_data.metadata.fields import MOST_INDEXES

_SEAL = "loaded"
_TIMES = ("date", "datetime")


def sealed(pack: JsonObject) -> JsonObject:
    """With a digest of itself, which any edit by someone else spoils."""
    source = {key: value for key, value in pack["sources"][0].items() if key != _SEAL}
    text = json.dumps(pack | {"sources": [source, *pack["sources"][1:]]}, sort_keys=True)
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return pack | {"sources": [source | {_SEAL: digest}, *pack["sources"][1:]]}


def is_sealed(pack: JsonObject) -> bool:
    return bool(pack.get("sources")) and sealed(pack) == pack


def widened(pack: JsonObject, samples: list[JsonObject]) -> tuple[JsonObject, list[str]]:
    """The pack, and what has changed in it."""
    pack = copy.deepcopy(pack)
    (owner,) = pack["objectTypes"]
    schema = owner["contentTypes"][0]["schema"][""]
    before = copy.deepcopy(schema)
    # What has no identity will not land: it may be a row of totals, or another kind of file.
    samples = [each for each in samples if all(key in each for key in schema.get("required", ()))]
    changes = list(_widen(schema, schema_of(samples), ()))
    seen, fields = fields_in(columns_of(samples)), []
    for field in owner["fields"]:
        path = parse_path(field["path"])[1:]
        kind, found = field["valueType"], seen.pop(path, None)
        if _kinds(_at(schema, path)) != _kinds(_at(before, path)):
            changes.append(f"{path_text(path)} is no longer a {kind} field")
        elif (kind, found) == _TIMES:
            fields.append(field | {"valueType": found})
            changes.append(f"{path_text(path)} now also takes a time of day")
        else:
            fields.append(field)
    for path, kind in seen.items():
        if not _kinds(_at(before, path)) and (kind in _TIMES or len(fields) < MOST_INDEXES):
            fields.append({"path": path_text(("data", *path)), "valueType": kind, "contentType": "snapshots"})
    owner["fields"] = fields if changes else owner["fields"]
    return pack, changes


def _widen(schema: JsonObject, other: JsonObject, path: Path) -> Iterator[str]:
    """In place."""
    name, had = path_text(path), _kinds(schema)
    if not had:  # it has only been null so far
        schema |= other
        yield from [f"added {name} ({' or '.join(_kinds(other))})"] if _kinds(other) else ()
        return
    for choice in other.get("anyOf", [other]):
        if new := [kind for kind in _kinds(choice) if kind not in had]:
            yield f"{name} now also takes {' or '.join(new)}"
            own = schema.get("anyOf") or [dict(schema)]
            schema.clear()
            if "properties" in choice or "items" in choice or own[1:]:
                schema["anyOf"] = [*own, choice]
            else:
                kinds = own[0]["type"]
                schema |= own[0] | {"type": [*new, *([kinds] if type(kinds) is str else kinds)]}
            continue
        own = next((each for each in schema.get("anyOf", ()) if _kinds(each) == _kinds(choice)), schema)
        for key, inner in choice.get("properties", {}).items():
            yield from _widen(own.setdefault("properties", {}).setdefault(key, {}), inner, (*path, key))
        if "items" in choice:
            yield from _widen(own.setdefault("items", {}), choice["items"], (*path[:-1], f"{path[-1]}[]"))


def _kinds(schema: JsonObject) -> list[str]:
    named = (each.get("type", []) for each in schema.get("anyOf", [schema]))
    return sorted({kind for each in named for kind in ([each] if type(each) is str else each)} - {"null"})


def _at(schema: JsonObject, path: Path) -> JsonObject:
    for key in path:
        holder = next((each for each in schema.get("anyOf", ()) if "properties" in each), schema)
        schema = holder.get("properties", {}).get(key, {})
    return schema
