"""A starting pack from sample payloads."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from genson import SchemaBuilder

from memorix_cli.errors import CommandError
from memorix_cli.naming import mapping_id
from memorix_data.format.paths import Path, parse_path, path_text
from memorix_data.format.shapes import suggestion
from memorix_data.format.times import parse_instant
from memorix_data.format.values import Json, JsonObject, type_name
from memorix_data.metadata.fields import MOST_INDEXES

Columns: TypeAlias = dict[Path, list[Json]]
"""The scalars other than null that the samples have at each path."""

_DEEPEST_FIELD = 3
_LONGEST_FIELD_TEXT = 100
_OTHER_KINDS = (
    "abstractTypes",
    "relationshipDefinitions",
    "views",
    "writes",
    "services",
    "pipelines",
    "schedules",
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ID_NAMES = (
    r"(?i:_?(id|uuid|guid|key))",
    r".*([a-z]I[dD]|[_ -](?i:id|uuid|key))",
    r"(?i:.*(code|slug|number))",
    r".*",
)
_TITLE_NAMES = (
    r"(?i:title|name|display_?name)",
    r"(?i:.*(title|name))",
    r"(?i:summary|subject|label|headline)",
)


@dataclass(frozen=True, slots=True)
class Choices:
    """What the user decided. A path left as None is inferred."""

    agent_id: str
    object_type: str
    category: str
    identity_path: str | None = None
    title_path: str | None = None


@dataclass(frozen=True, slots=True)
class Inferred:
    pack: JsonObject
    notes: list[str]
    """The guesses that the user should check."""


def infer_pack(samples: list[JsonObject], choices: Choices) -> Inferred:
    columns: Columns = defaultdict(list)
    for sample in samples:
        for path, value in _scalars(sample, ()):
            columns[path].append(value)
    identity = _named(choices.identity_path, columns) or _identity(columns, len(samples))
    title = _named(choices.title_path, columns) or _title(columns) or identity
    notes = [f"Identity: {path_text(identity)}. Title: {path_text(title)}."]
    if lacking := len(samples) - len(columns[identity]):
        notes.append(f"{lacking:,} of the samples have no identity, and will fail to land.")
    if repeats := len(columns[identity]) - len(set(columns[identity])):
        notes.append(f"{repeats:,} of the samples repeat an identity; the last one to land wins.")
    content_type = {
        "id": "snapshots",
        "leading": True,
        "profile": {"allowSnapshotBuckets": True, "deletion": {"mode": "logical"}},
        "schema": {"": _schema(samples) | {"required": [identity[0]]}},
    }
    object_type = {
        "id": choices.object_type,
        "name": choices.object_type.replace("-", " ").capitalize(),
        "dataCategory": choices.category,
        "contentTypes": [content_type],
        "fields": list(_fields(columns))[:MOST_INDEXES],
    }
    pack: JsonObject = {
        "format": "memorix-metadata/1",
        "agentId": choices.agent_id,
        "agents": [{"id": choices.agent_id, "name": choices.agent_id}],
        "sources": [{"id": choices.agent_id}],
        "objectTypes": [object_type],
        "mappings": [_mapping(choices, identity, title)],
    } | {kind: [] for kind in _OTHER_KINDS}
    return Inferred(pack, notes)


def _scalars(value: JsonObject, parent: Path) -> Iterator[tuple[Path, Json]]:
    for key, child in value.items():
        if not key or key.endswith("\\") or key == "$":
            continue  # a dotted path cannot spell it
        if isinstance(child, dict) and len(parent) + 1 < _DEEPEST_FIELD:
            yield from _scalars(child, (*parent, key))
        elif isinstance(child, str | int | float):
            yield (*parent, key), child


def _named(text: str | None, columns: Columns) -> Path | None:
    if text is None:
        return None
    path = parse_path(text.removeprefix("$."))
    if path not in columns:
        hint = suggestion(text, map(path_text, columns)) or "."
        raise CommandError(f"No sample has text or a number at {text!r}{hint}")
    return path


def _by_name(patterns: tuple[str, ...], candidates: list[Path]) -> Path | None:
    matching = (path for pattern in patterns for path in candidates if re.fullmatch(pattern, path[-1]))
    return next(matching, None)


def _identity(columns: Columns, count: int) -> Path:
    usable = [
        path
        for path, values in sorted(columns.items(), key=lambda column: len(column[0]))
        if all(type(value) in (str, int) and 0 < len(str(value)) <= 256 for value in values)
    ]
    unique = [path for path in usable if len(set(columns[path])) == count]
    # A top-level `id` is the identity even in a file that repeats or omits a few.
    evident = [path for path in usable if path in (("id",), ("_id",)) and len(columns[path]) * 2 > count]
    if found := _by_name(_ID_NAMES, evident + unique):
        return found
    raise CommandError("No field is present and different in every sample.", "Name one with --identity-path.")


def _title(columns: Columns) -> Path | None:
    texts = [path for path, values in columns.items() if _types(values) == {"string"}]
    return _by_name(_TITLE_NAMES, sorted(texts, key=lambda path: (len(path), -len(set(columns[path])))))


def _types(values: list[Json]) -> set[str]:
    return set(map(type_name, values))


def _fields(columns: Columns) -> Iterator[JsonObject]:
    """The scalars worth an index: of one type, and not prose."""
    for path, values in columns.items():
        value_type, *others = _types(values)
        if others or (value_type == "string" and max(map(len, values)) > _LONGEST_FIELD_TEXT):
            continue
        if value_type == "string" and all(map(_DATE.fullmatch, values)):
            value_type = "date"
        elif all(parse_instant(value) is not None for value in values):
            value_type = "datetime"
        yield {"path": path_text(("data", *path)), "valueType": value_type, "contentType": "snapshots"}


def _schema(samples: list[JsonObject]) -> JsonObject:
    builder = SchemaBuilder(schema_uri=None)
    for sample in samples:
        builder.add_object(sample)
    return _loosened(builder.to_schema())


def _loosened(schema: JsonObject) -> JsonObject:
    """Samples cannot show that a key is always there, a number always whole or a value always null."""
    loose = {key: value for key, value in schema.items() if key != "required"}
    if loose.get("type") == "null":
        return {}
    if "type" in loose:
        kinds = loose["type"] if isinstance(loose["type"], list) else [loose["type"]]
        kinds = ["number" if kind == "integer" else kind for kind in kinds]
        loose["type"] = kinds if len(kinds) > 1 else kinds[0]
    if "properties" in loose:
        loose["properties"] = {key: _loosened(each) for key, each in loose["properties"].items()}
    if "items" in loose:
        loose["items"] = _loosened(loose["items"])
    if "anyOf" in loose:
        loose["anyOf"] = [each if each == {"type": "null"} else _loosened(each) for each in loose["anyOf"]]
    return loose


def _mapping(choices: Choices, identity: Path, title: Path) -> JsonObject:
    def text_at(path: Path) -> JsonObject:
        return {"op": "cast", "to": "string", "expr": {"op": "path", "path": path_text(path)}}

    def constant(value: str) -> JsonObject:
        return {"op": "constant", "value": value}

    # A record's title cannot be empty, so a blank one gives way to the identity, as an absent one does.
    is_blank = {"op": "transform", "name": "equals", "version": 1, "args": [text_at(title), constant("")]}
    titled = {"op": "conditional", "when": is_blank, "then": text_at(identity), "else": text_at(title)}
    return {
        "id": mapping_id(choices.agent_id, choices.object_type),
        "purpose": "source",
        "sourceId": choices.agent_id,
        "objectType": choices.object_type,
        "contentType": "snapshots",
        "map": {
            "concept.identifiers.primary.issuer": constant(choices.agent_id),
            "concept.identifiers.primary.kind": constant(identity[-1]),
            "concept.identifiers.primary.value": {"expr": text_at(identity), "required": True},
            "concept.title": {"op": "coalesce", "exprs": [titled, text_at(identity)]},
            "data": {"op": "path", "path": "$"},
        },
    }
