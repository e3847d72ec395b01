"""What differs between two revisions of a pack, and which differences can break a caller."""

from collections.abc import Callable, Iterator

from memorix_data.errors import pointer
from memorix_data.format.paths import path_text
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.claims import WORDING, as_set, canonical
from memorix_data.metadata.declarations import normalized_content_type
from memorix_data.metadata.expiry import expiry_of
from memorix_data.metadata.fields import field_path
from memorix_data.metadata.schemas.loosening import only_loosens
from memorix_data.metadata.shapes import KINDS

Place = tuple[str, ...]
"""Keys from the pack's root. In a pattern, `*` stands for an id or a variant."""
Breaks = Callable[[Json, Json], bool]
"""Takes the old and the new value; None where there is none."""


def _by(*keys: str) -> Callable[[JsonObject], str]:
    return lambda entry: "@".join(entry[key] for key in keys if entry.get(key))


_OBJECT_TYPE = ("objectTypes", "*")
_CONTENT_TYPE = (*_OBJECT_TYPE, "contentTypes", "*")
_FIELD = (*_OBJECT_TYPE, "fields", "*")
_ABSTRACT = ("abstractTypes", "*")
_MEMBER = (*_ABSTRACT, "members", "*")
_RELATIONSHIP = ("relationshipDefinitions", "*")

_ARRAYS: dict[Place, Callable[[JsonObject], str]] = {
    **{(kind,): _by("id") for kind in KINDS},
    ("abstractBindings",): _by("abstractType", "objectType"),
    ("extensions", "*"): _by("id"),
    (*_OBJECT_TYPE, "contentTypes"): _by("id"),
    (*_OBJECT_TYPE, "fields"): _by("path", "contentType"),
    (*_OBJECT_TYPE, "functions"): _by("id"),
    (*_OBJECT_TYPE, "interfaceBindings"): _by("property", "interfaceId"),
    (*_CONTENT_TYPE, "fieldMappings"): _by("id"),
    (*_CONTENT_TYPE, "presentation", "values"): _by("value"),
    (*_ABSTRACT, "properties"): _by("id"),
    (*_ABSTRACT, "members"): _by("objectType"),
    (*_MEMBER, "properties"): _by("abstractProperty"),
    (*_RELATIONSHIP, "discoveryRules"): _by("id"),
}
"""The arrays whose entries have names, with what names them."""
_MAPS = {("extensions",), (*_CONTENT_TYPE, "schema"), (*_CONTENT_TYPE, "writer")}
_OBJECTS = {
    (),
    *((*array, "*") for array in _ARRAYS),
    *((*_CONTENT_TYPE, key) for key in ("profile", "discriminator", "presentation")),
}
"""The objects that are compared key by key. Any other value changes as a whole."""
_SETS = {"enum", "privateMetadata", "implements", "abstractTypes"}


def _always(_old: Json, _new: Json) -> bool:
    return True


def _never(_old: Json, _new: Json) -> bool:
    return False


def _unless_added(old: Json, _new: Json) -> bool:
    return old is not None


def _unless_removed(_old: Json, new: Json) -> bool:
    return new is not None


def _loses_values(old: Json, new: Json) -> bool:
    return not set(as_set(old or [])) <= set(as_set(new or []))


def _narrows(old: Json, new: Json) -> bool:
    return new is not None and (old is None or _loses_values(old, new))


def _constrains(_old: Json, new: Json) -> bool:
    return new is not None and (
        new.get("enum") is not None or new.get("unique") is True or new.get("strict") is True
    )


def _kept_by(policy: JsonObject | None) -> int:
    """How much a delete leaves behind."""
    policy = policy or {"mode": "tracked"}
    return {"untracked": 0, "tracked": 1, "logical": 3}[policy["mode"]] + bool(policy.get("keepBody"))


def _expires_sooner(old: Json, new: Json) -> bool:
    rule = expiry_of({"expires": new})
    return rule is not None and rule.is_sooner_than(expiry_of({"expires": old}))


_BREAKS: dict[Place, Breaks] = {
    _OBJECT_TYPE: _unless_added,
    (*_OBJECT_TYPE, "dataCategory"): _always,
    (*_OBJECT_TYPE, "abstractTypes"): _loses_values,
    (*_OBJECT_TYPE, "interfaceBindings", "*"): _always,
    (*_OBJECT_TYPE, "interfaceBindings", "*", "*"): _always,
    _CONTENT_TYPE: _unless_added,
    (*_CONTENT_TYPE, "leading"): _unless_added,
    (*_CONTENT_TYPE, "profile", "allowSnapshotBuckets"): lambda _, new: not new,
    (*_CONTENT_TYPE, "profile", "deletion"): lambda old, new: _kept_by(new) < _kept_by(old),
    (*_CONTENT_TYPE, "discriminator"): _always,
    (*_CONTENT_TYPE, "discriminator", "path"): _always,
    (*_CONTENT_TYPE, "discriminator", "defaultValue"): _always,
    (*_CONTENT_TYPE, "discriminator", "required"): lambda _, new: bool(new),
    (*_CONTENT_TYPE, "schema", "*"): lambda old, new: new is not None and not only_loosens(old, new),
    (*_CONTENT_TYPE, "writer"): lambda old, new: new is not None and not _only_frees(old, new),
    (*_CONTENT_TYPE, "writer", "*"): _unless_removed,
    (*_CONTENT_TYPE, "expires"): _expires_sooner,
    (*_CONTENT_TYPE, "owner"): lambda old, _: old is None,
    (*_CONTENT_TYPE, "privateMetadata"): lambda old, new: _loses_values(new, old),
    _FIELD: _constrains,
    **{(*_FIELD, key): lambda _, new: new is True for key in ("unique", "strict")},
    (*_FIELD, "valueType"): _always,
    (*_FIELD, "enum"): _narrows,
    _ABSTRACT: _unless_added,
    (*_ABSTRACT, "properties", "*"): _unless_added,
    (*_ABSTRACT, "properties", "*", "valueType"): _always,
    (*_ABSTRACT, "properties", "*", "enum"): _narrows,
    _MEMBER: _unless_added,
    (*_MEMBER, "contentType"): _always,
    (*_MEMBER, "properties", "*"): _unless_added,
    (*_MEMBER, "properties", "*", "*"): _always,
    (*_MEMBER, "properties", "*", "reverse"): _unless_added,
    (*_MEMBER, "properties", "*", "concreteValueType"): _never,
    ("abstractBindings", "*"): _unless_added,
    ("abstractBindings", "*", "*"): _unless_added,
    _RELATIONSHIP: _unless_added,
    **{(*_RELATIONSHIP, key): _always for key in ("directionality", "from", "to")},
    (*_RELATIONSHIP, "discoveryRules", "*"): _unless_added,
    (*_RELATIONSHIP, "discoveryRules", "*", "*"): _always,
    ("mappings", "*"): _unless_added,
    **{
        ("mappings", "*", key): _always
        for key in ("purpose", "objectType", "contentType", "sourceId", "abstractType", "map")
    },
    ("mappings", "*", "reverse"): _unless_added,
    ("views", "*"): _unless_added,
    **{("views", "*", key): _unless_removed for key in ("abstractType", "properties", "filter", "limit")},
}
"""A change anywhere else is not breaking."""


def _only_frees(old: Json, new: Json) -> bool:
    """Whether the one writer of all variants has become the writer of some."""
    return isinstance(new, dict) and all(caller == old for caller in new.values())


def changes(old: JsonObject | None, new: JsonObject) -> list[JsonObject]:
    """`{kind, path, breaking}` for each difference between two valid packs of one agent.

    Paths name declarations by id, so reordering changes nothing. A change is breaking if it may refuse a
    write, or hide data, that the old pack allowed.
    """
    before = _normalized(old) if old else {key: value for key, value in new.items() if isinstance(value, str)}
    return list(_compare(before, _normalized(new), (), ()))


def _normalized(pack: JsonObject) -> JsonObject:
    return pack | {"objectTypes": [_normalized_object_type(each) for each in pack.get("objectTypes") or ()]}


def _normalized_object_type(owner: JsonObject) -> JsonObject:
    declared = owner["contentTypes"]
    leading = next((each for each in declared if each.get("leading")), declared[0])
    return owner | {
        "contentTypes": [
            normalized_content_type(each) | {"leading": each is leading or None} for each in declared
        ],
        "fields": [
            each | {"path": path_text(field_path(each["path"]))} for each in owner.get("fields") or ()
        ],
    }


def _compare(old: Json, new: Json, place: Place, pattern: Place) -> Iterator[JsonObject]:
    if name := _ARRAYS.get(pattern):
        old, new = (_named(entries or [], name) for entries in (old, new))
    elif pattern in _MAPS and all(isinstance(each, dict | None) for each in (old, new)):
        old, new = old or {}, new or {}
    elif not (pattern in _OBJECTS and isinstance(old, dict) and isinstance(new, dict)):
        if _comparable(old, pattern) != _comparable(new, pattern):
            kind = "added" if old is None else "removed" if new is None else "changed"
            yield {"kind": kind, "path": pointer(*place), "breaking": _breaks(place, pattern)(old, new)}
        return
    named = pattern in _ARRAYS or pattern in _MAPS
    for key in old | new:
        # A key that is itself `*` must not pass for an id.
        step = "*" if named else key.replace("*", "**")
        yield from _compare(old.get(key), new.get(key), (*place, key), (*pattern, step))


def _named(entries: list[JsonObject], name: Callable[[JsonObject], str]) -> JsonObject:
    """Entries by name. A member may be declared in parts, whose bindings add up."""
    named: JsonObject = {}
    for entry in entries:
        first = named.setdefault(name(entry), entry)
        if first is not entry and isinstance(more := entry.get("properties"), list):
            named[name(entry)] = first | {"properties": [*(first.get("properties") or ()), *more]}
    return named


def _comparable(value: Json, pattern: Place) -> bytes:
    return canonical(as_set(value) if pattern[-1] in _SETS and isinstance(value, list) else value)


def _breaks(place: Place, pattern: Place) -> Breaks:
    if pattern[-1] in WORDING:
        return _never
    if place[:2] == ("extensions", "embeddings"):
        return _unless_added
    return _BREAKS.get(pattern) or _BREAKS.get((*pattern[:-1], "*"), _never)
