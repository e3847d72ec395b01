"""The packs of the pinned org. They fill every stored kind, some in shapes that only other tools know."""

from tests.service import content_type, object_type, pack


def _field(path, value_type, **more):
    return {"path": f"data.{path}", "valueType": value_type, "contentType": "snapshots", **more}


def _snapshots(**more):
    return content_type("snapshots", "logical", buckets=True, leading=True, **more)


def _abstract(name, owner, category="entity", **properties):
    bindings = [
        {"abstractProperty": key, "propertyPath": f"data.{key}", "reverse": {"propertyPath": f"data.{key}"}}
        for key in properties
    ]
    return {
        "id": name,
        "name": name,
        "meaning": f"One of the {owner}",
        "category": category,
        "properties": [{"id": key, "valueType": value_type} for key, value_type in properties.items()],
        "members": [{"objectType": owner, "contentType": "snapshots", "properties": bindings}],
    }


def _relationship(name, source, target, rule, directionality="directed"):
    return {
        "id": name,
        "name": name,
        "meaning": f"From a {source} to a {target}",
        "directionality": directionality,
        "from": {"abstractType": source, "path": name.lower()},
        "to": {"abstractType": target, "path": f"{name.lower()}_by"},
        "discoveryRules": [{"id": "rule", **rule}],
    }


def _lander(name, owner, *keys, **more):
    identity = {"issuer": {"op": "constant", "value": "s"}, "kind": {"op": "constant", "value": "k"}}
    identity["value"] = {"op": "path", "path": "id"}
    return {
        "id": name,
        "purpose": "source",
        "sourceId": "registry",
        "endpoint": f"/{owner}",
        "objectType": owner,
        "contentType": "snapshots",
        "map": {
            "concept.title": {"op": "path", "path": "id"},
            **{f"concept.identifiers.primary.{key}": each for key, each in identity.items()},
            **{f"data.{key}": {"op": "path", "path": key} for key in keys},
        },
        **more,
    }


_VESSELS = object_type(
    "vessels",
    _snapshots(schema={"": {"type": "object", "required": ["callSign"]}}),
    content_type("raw", "untracked"),
    content_type("memos", "tracked"),
    content_type("permits", {"mode": "tracked", "keepBody": True}, owner="clearance"),
    content_type(
        "analysis",
        "logical",
        discriminator={"path": "data.template", "defaultValue": "hull"},
        writer={"hull": "surveyor"},
        privateMetadata=["scratch"],
    ),
    content_type("story", "tracked", discriminator={"path": "data.template", "required": True}),
    implements=["Entity"],
    fields=[
        _field("callSign", "string", unique=True),
        _field("tons", "number", strict=True),
        _field("state", "string", enum=["moored", "at-sea"]),
        _field("home", "string", refersTo={"objectType": "ports"}),
    ],
    functions=[
        {
            "id": "tell-voyage",
            "question": "Where has it been?",
            "page": "overview",
            "composes": False,
            "pageStory": True,
            "template": "voyage",
            "reads": [{"contentType": "snapshots", "sameSubject": True}],
            "model": {"tier": "small"},
        }
    ],
)
_PORTS = object_type("ports", _snapshots(), fields=[_field("depth", "number", unique="per coast", strict=1)])
_CALLS = object_type("calls", _snapshots(), category="event", fields=[_field("at", "datetime")])
_TIDES = object_type("tides", _snapshots(expires="at the next ebb"), category="event")
_NOTICES = object_type(
    "notices", _snapshots(expires={"after": "1s", "path": "data.until"}), category="knowledge"
)
_BUOYS = object_type("buoys", _snapshots(), fields=[_field("color", "string")])
_SLUG = {"op": "transform", "name": "slug", "version": 1, "args": [{"op": "path", "path": "data.callSign"}]}
_KEYS = ("callSign", "tons", "state", "home")

_STORED_KINDS = {
    "views": [
        {
            "id": "heaviest",
            "abstractType": "Vessel",
            "properties": ["callSign", "tons"],
            "filter": {"tons": {"$gte": 100}},
            "sort": [{"path": "tons", "order": "desc"}],
        },
        {"id": "wall-chart", "kind": "board", "filter": "tons > 100", "sort": "-tons", "lanes": [["a"], []]},
    ],
    "writes": [{"id": "moor", "steps": [{"set": {"data.state": "moored"}}], "confirm": True}],
    "sources": [
        {
            "id": "registry",
            "baseUrl": "https://registry.example",
            "auth": {"type": "bearer", "token": {"secret": "T"}},
        },
        {"id": "radio", "baseUrl": 16, "auth": "none", "headers": ["VHF"]},
    ],
    "services": [{"id": "pilotage", "endpoints": {"book": {"$ref": "#/book"}}, "a.b": None}],
    "pipelines": [
        {"id": "nightly", "steps": [{"land": "vessels", "sync": {"maxDeletes": 5}}, {"analytics": "fleet"}]},
        {"id": "by-hand", "steps": "ask the harbor master", "stages": [{"run": "tally.sh"}]},
    ],
    "schedules": [
        {"id": "each-minute", "pipelineId": "nightly", "cron": "* * * * *"},
        {"id": "spring-tide", "cron": {"moon": "full"}, "timeZone": 1},
    ],
    "analytics": [
        {
            "id": "fleet",
            "abstractType": "Vessel",
            "measures": [{"key": "tons", "op": "sum", "property": "tons"}],
            "target": {"objectType": "ports", "recordId": "s/k/oslo"},
        },
        {"id": "traffic", "measures": {"busy": "calls / day"}, "groups": "port", "trends": [7], "scope": []},
    ],
    "kindDeclarations": [{"id": "charts", "plural": "charts", "schema": {"type": "object"}}],
    "extensions": {
        "charts": [{"id": "approach", "scale": 1.0, "$layers": {"": []}}],
        "embeddings": [
            {
                "id": "text",
                "objectType": "notices",
                "contentType": "snapshots",
                "model": "absent",
                "paths": ["data.text"],
            }
        ],
        "search": [
            {"id": "signs", "objectType": "vessels", "contentType": "snapshots", "paths": ["data.callSign"]},
            {"id": "elsewhere", "engine": "card index", "paths": "all", "language": 47},
        ],
        "migrations": [
            {"id": "drop-tons", "objectType": "vessels", "contentType": "snapshots", "remove": ["data.tons"]},
            {"id": "0001", "up": "ALTER TABLE vessels", "map": [], "where": "always"},
        ],
    },
}


def _harbor(*object_types, mappings):
    joining = {"kind": "record", "objectType": "calls", "fromPath": "vessel", "toPath": "port"}
    return pack(
        _VESSELS,
        _PORTS,
        _CALLS,
        _TIDES,
        _NOTICES,
        *object_types,
        agent="harbor",
        abstractTypes=[
            _abstract("Vessel", "vessels", callSign="string", tons="number"),
            _abstract("Port", "ports", depth="number"),
            _abstract("Call", "calls", "event", at="datetime"),
        ],
        relationshipDefinitions=[
            _relationship("BASED_AT", "Vessel", "Port", {"kind": "reference", "sourcePath": "home"}),
            _relationship(
                "MADE",
                "Vessel",
                "Call",
                {"kind": "reference", "sourcePath": "vessel", "sourceEndpoint": "to"},
            ),
            _relationship("TOWS", "Vessel", "Vessel", {"kind": "explicit"}),
            _relationship("TWINNED", "Port", "Port", {"kind": "explicit", "fromPath": 1}, "undirected"),
            _relationship("CALLED_AT", "Vessel", "Port", joining | {"where": {"at": {"$exists": True}}}),
        ],
        mappings=[
            *mappings,
            _lander("ports", "ports", "depth", formerly={"name": "harbours"}),
            {
                "id": "slugs",
                "purpose": "completion",
                "objectType": "vessels",
                "contentType": "snapshots",
                "map": {"data.slug": _SLUG},
            },
        ],
        maintainer={"desk": "quay 4"},
        **_STORED_KINDS,
    )


FIRST = _harbor(_BUOYS, mappings=[_lander("old-vessels", "vessels", *_KEYS)])
SECOND = _harbor(mappings=[_lander("vessels", "vessels", *_KEYS, formerly=["old-vessels"])])
"""It drops a type, and replaces a mapping."""
CUSTOMS = pack(object_type("vessels", content_type("duties", "logical")), agent="customs")
UNINSTALLED = pack(object_type("cranes", _snapshots()), agent="yard")
