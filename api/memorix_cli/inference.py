"""A starting pack from sample payloads."""

from dataclasses import dataclass

from genson import SchemaBuilder

from memorix_cli.columns import (
    Columns,
    columns_of,
    compared_as_text,
    fields_in,
    identity_in,
    ids_at,
    named_path,
    spellings,
    title_in,
)
from memorix_cli.errors import CommandError
from memorix_cli.keyed import KEY, VALUE
from memorix_cli.output import counted
from memorix_data.format.paths import Path, path_text, value_at
from memorix_data.format.values import MISSING, Json, JsonObject

_MOST_PROPERTIES = 500
_OTHER_KINDS = (
    "abstractTypes",
    "relationshipDefinitions",
    "views",
    "writes",
    "services",
    "pipelines",
    "schedules",
)


@dataclass(frozen=True, slots=True)
class Choices:
    """What the user decided. A path left as None is inferred."""

    agent_id: str
    object_type: str
    type_name: str
    mapping_id: str
    category: str
    identity_paths: tuple[str, ...] = ()
    identity_hash: bool = False
    title_path: str | None = None


@dataclass(frozen=True, slots=True)
class Samples:
    objects: list[JsonObject]
    """The records' `data`."""
    keyed: bool = False
    """Whether each came as an entry, whose key may identify it."""
    are_rows: bool = False
    """Whether each came with its `recordId`."""


@dataclass(frozen=True, slots=True)
class Inferred:
    pack: JsonObject
    notes: list[str]
    """The guesses that the user should check."""


def infer_pack(given: Samples, choices: Choices) -> Inferred:
    samples, root = given.objects, (VALUE,) if given.keyed else ()
    columns, count = columns_of(samples), len(samples)
    key = [named_path(each, columns) for each in choices.identity_paths]
    identity, plain = key[0] if len(key) == 1 else None, None
    # No mapping can escape or hash, so the source notes these for `land`, which asks the service for them.
    asked: JsonObject = {"identityPath": [path_text((*root, *each)) for each in key]} if key[1:] else {}
    if not (key or given.keyed or choices.identity_hash):
        try:
            identity, plain = identity_in(columns, count)
        except CommandError:
            if not given.are_rows:
                raise
    if choices.identity_hash or not (key or identity or given.keyed):
        asked = {"identityHash": True}
    ids = _ids(samples, key, asked) if asked else ids_at(identity, columns) if identity else range(count)
    distinct = len(set(map(str, ids)))
    title = named_path(choices.title_path, columns) if choices.title_path else title_in(columns, distinct)
    identified_by = " and ".join(map(path_text, [identity] if identity else key)) or (
        "a hash of the content" if asked else "each entry's key"
    )
    notes = [
        f"Inferred the type {choices.object_type} from {counted(count, 'payload')}.",
        f"Identity: {identified_by}. Title: {path_text(title) if title else identified_by}.",
    ]
    if plain:
        notes.append(f"If stored records are keyed by {path_text(plain)}, keep that with --identity-path.")
    if lacking := count - len(ids):
        notes.append(f"{lacking:,} of the samples have no identity, and will fail to land.")
    if repeats := len(ids) - distinct:
        notes.append(f"{repeats:,} of the samples repeat an identity; the last one to land wins.")
    notes += compared_as_text(columns)
    content_type = {
        "id": "snapshots",
        "leading": True,
        "profile": {"allowSnapshotBuckets": True, "deletion": {"mode": "logical"}},
        "schema": {"": _schema(samples, identity, columns)},
    }
    object_type = {
        "id": choices.object_type,
        "name": choices.type_name,
        "dataCategory": choices.category,
        "contentTypes": [content_type],
        "fields": [
            {"path": path_text(("data", *path)), "valueType": kind, "contentType": "snapshots"}
            for path, kind in fields_in(columns).items()
        ],
    }
    pack: JsonObject = {
        "format": "memorix-metadata/1",
        "agentId": choices.agent_id,
        "agents": [{"id": choices.agent_id, "name": choices.agent_id}],
        "sources": [{"id": choices.agent_id} | asked],
        "objectTypes": [object_type],
        "mappings": [_mapping(choices, columns, identity, title, root, names=not asked)],
    } | {kind: [] for kind in _OTHER_KINDS}
    return Inferred(pack, notes)


def _ids(samples: list[JsonObject], key: list[Path], asked: JsonObject) -> list[Json]:
    if "identityHash" in asked:
        return samples
    tuples = ([value_at(sample, path) for path in key] for sample in samples)
    return [parts for parts in tuples if all(each not in (MISSING, None, "") for each in parts)]


def schema_of(samples: list[JsonObject]) -> JsonObject:
    return _schema(samples, None, {})


def _places_of(path: Path, columns: Columns) -> list[Path]:
    """The spellings that the samples show. An `_id` may be an ObjectId even if none of them is."""
    *wrapped, bare = spellings(path)
    return [*(each for each in wrapped if each in columns or each == ("_id", "$oid")), bare]


def _schema(samples: list[JsonObject], identity: Path | None, columns: Columns) -> JsonObject:
    builder = SchemaBuilder(schema_uri=None)
    for sample in samples:
        builder.add_object(sample)
    for place in _places_of(identity, columns) if identity else ():
        if place != identity or place not in columns:
            builder.add_object(_holding_text_at(place))
    schema: JsonObject = _loosened(builder.to_schema()) | {"type": "object"}
    if identity is None:
        return schema
    own = schema.get("properties", {}).get(identity[0], {})
    if len(own.get("type", ())) == 2:  # the identity alone is never null
        own["type"] = own["type"][0]
    return schema | {"required": [identity[0]]}


def _holding_text_at(path: Path) -> JsonObject:
    return {path[0]: _holding_text_at(path[1:]) if path[1:] else ""}


def _loosened(schema: JsonObject) -> JsonObject:
    """Samples cannot show that a key is always there, a number whole, or a value always or never null."""
    loose = {key: value for key, value in schema.items() if key != "required"}
    if "type" in loose:
        kinds = loose["type"] if isinstance(loose["type"], list) else [loose["type"]]
        if kinds == ["null"]:
            return {}
        loose["type"] = [
            *("number" if kind == "integer" else kind for kind in kinds if kind != "null"),
            "null",
        ]
    if len(properties := loose.pop("properties", {})) in range(1, _MOST_PROPERTIES):  # more keys are ids
        loose["properties"] = {key: _loosened(each) for key, each in properties.items()}
    if "items" in loose:
        loose["items"] = _loosened(loose["items"])
    if "anyOf" in loose:
        choices = [_loosened(each) for each in loose.pop("anyOf") if each != {"type": "null"}]
        return {"anyOf": choices} if choices[1:] else choices[0]
    return loose


def _mapping(
    choices: Choices, columns: Columns, identity: Path | None, title: Path | None, root: Path, *, names: bool
) -> JsonObject:
    """Unless it `names` the records, each landing says how to."""

    def text_at(path: Path) -> JsonObject:
        reads = [{"op": "path", "path": path_text((*root, *each))} for each in _places_of(path, columns)]
        return {
            "op": "cast",
            "to": "string",
            "expr": {"op": "coalesce", "exprs": reads} if reads[1:] else reads[0],
        }

    def constant(value: str) -> JsonObject:
        return {"op": "constant", "value": value}

    titled = value = text_at(identity) if identity else {"op": "path", "path": KEY}
    if title:
        # A record's title cannot be empty, so a blank one gives way to the identity, as an absent one does.
        is_blank = {"op": "transform", "name": "equals", "version": 1, "args": [text_at(title), constant("")]}
        unless_blank = {"op": "conditional", "when": is_blank, "then": value, "else": text_at(title)}
        titled = {"op": "coalesce", "exprs": [unless_blank, value]}
        is_given = {"op": "transform", "name": "not", "version": 1, "args": [is_blank]}
    naming = {
        "concept.identifiers.primary.issuer": constant(choices.agent_id),
        "concept.identifiers.primary.kind": constant(identity[-1] if identity else "key"),
        "concept.identifiers.primary.value": {"expr": value, "required": True},
        "concept.title": titled,
    }
    if not names:
        naming = (
            {"concept.title": {"op": "conditional", "when": is_given, "then": text_at(title)}}
            if title
            else {}
        )
    return {
        "id": choices.mapping_id,
        "purpose": "source",
        "sourceId": choices.agent_id,
        "objectType": choices.object_type,
        "contentType": "snapshots",
        "map": naming | {"data": {"op": "path", "path": path_text(root) or "$"}},
    }
