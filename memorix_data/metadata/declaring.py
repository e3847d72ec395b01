"""Adding a type, its fields and its relationships to a pack. Nothing that the pack says is changed."""

import copy
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format.envelope import TypeId
from memorix_data.format.paths import path_text
from memorix_data.format.shapes import Shape, Text
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.claims import excerpt
from memorix_data.metadata.effective import effective_metadata
from memorix_data.metadata.fields import field_path
from memorix_data.metadata.shapes import MOST_FIELDS, ValueType
from memorix_data.metadata.visible import Visible

_MOST_RELATIONSHIPS = 100
_NEW_CONTENT_TYPE = {
    "id": "objects",
    "leading": True,
    "profile": {"allowSnapshotBuckets": False, "deletion": {"mode": "logical"}},
}
"""Not a common id such as `snapshots`, since a pack has to give one id the same profile everywhere."""
_REPEATED = ("id", "profile", "discriminator", "expires")
"""What each pack that declares a content type has to say alike."""


class NewField(Shape):
    path: Text
    value_type: ValueType
    enum: Annotated[list[str], Field(min_length=1)] | None = None


class NewRelationship(Shape):
    id: Text
    to: Text = Field(description="An object type.")
    path: Text | None = Field(None, description="A field with the other's key, which then makes the link.")


def _listed(fields: Json) -> Json:
    """Fields may also come as an outline shows them: value types by path."""
    if isinstance(fields, dict):
        return [{"path": path, "valueType": value_type} for path, value_type in fields.items()]
    return fields


class TypeDeclaration(Shape):
    agent_id: Text
    object_type: TypeId
    fields: Annotated[list[NewField], Field(max_length=MOST_FIELDS), BeforeValidator(_listed)]
    relationships: Annotated[list[NewRelationship], Field(max_length=_MOST_RELATIONSHIPS)] | None = None
    dry_run: bool = False


def with_type(installed: JsonObject | None, org: Visible, declaration: TypeDeclaration) -> JsonObject:
    """The agent's pack with what it lacks of the declaration. Raises CATALOG_CONFLICT where they differ."""
    agent, name = declaration.agent_id, declaration.object_type
    pack = copy.deepcopy(installed) or {"format": "memorix-metadata/1", "agentId": agent}
    known = {each["id"]: each for each in effective_metadata(org)["objectTypes"]}
    owner = _entry(pack, "objectTypes", _object_type(name, known.get(name)))
    for n, field in enumerate(declaration.fields):
        _add_field(owner, field, pointer("fields", n))
    for n, relationship in enumerate(declaration.relationships or ()):
        at = pointer("relationships", n)
        try:
            target = owner if relationship.to == name else known[org.object_type(relationship.to).id]
        except MemorixError as error:
            raise MemorixError.at(error.code, f"{at}/to", f"{error.message} Declare it first.") from None
        definition = _definition(pack, relationship, owner, target)
        _check_alike(_entry(pack, "relationshipDefinitions", definition), definition, at, "name", "meaning")
    return pack


def _entry(holder: JsonObject, key: str, new: JsonObject) -> JsonObject:
    """The declaration that has `new`'s id, which is `new` itself if there was none."""
    declared: list[JsonObject] = holder.get(key) or []
    for each in declared:
        if each["id"] == new["id"]:
            return each
    holder[key] = [*declared, new]
    return new


def _check_alike(declared: JsonObject, new: JsonObject, at: str, *wording: str) -> None:
    for key, value in new.items():
        if key not in wording and declared.get(key) != value:
            message = f"the pack already gives this the {key} {excerpt(declared.get(key))}, which stays"
            raise MemorixError.at(Code.CATALOG_CONFLICT, at, message)


def _object_type(name: str, known: JsonObject | None) -> JsonObject:
    """A type that other packs declare is repeated, with its leading content type."""
    if known is None:
        return {"id": name, "name": name, "dataCategory": "entity", "contentTypes": [_NEW_CONTENT_TYPE]}
    leading = _leading(known)
    repeated = {key: leading[key] for key in _REPEATED if key in leading}
    return {key: known[key] for key in ("id", "name", "dataCategory")} | {"contentTypes": [repeated]}


def _leading(owner: JsonObject) -> JsonObject:
    content_types: list[JsonObject] = owner["contentTypes"]
    return next((each for each in content_types if each.get("leading")), content_types[0])


def _add_field(owner: JsonObject, field: NewField, at: str) -> None:
    path, content_type = field_path(field.path), _leading(owner)["id"]
    new = field.model_dump(by_alias=True, exclude_none=True) | {"path": path_text(path)}
    for declared in owner.get("fields") or ():
        if field_path(declared["path"]) == path and declared.get("contentType") in (None, content_type):
            _check_alike(declared, new, at, "path")
            return
    owner["fields"] = [*(owner.get("fields") or ()), new | {"contentType": content_type}]


def _definition(pack: JsonObject, new: NewRelationship, source: JsonObject, target: JsonObject) -> JsonObject:
    rule: dict[str, Any] = {"id": "linked", "kind": "explicit"}
    if new.path:
        content_type = _leading(source)["id"]
        rule = {"id": "field", "kind": "reference", "contentType": content_type, "sourcePath": new.path}
    return {
        "id": new.id,
        "name": new.id,
        "meaning": f"From {source['id']} to {target['id']}",
        "directionality": "directed",
        "from": {"abstractType": _abstract(pack, source), "path": new.id},
        "to": {"abstractType": _abstract(pack, target), "path": f"{new.id}-of"},
        "discoveryRules": [rule],
    }


def _abstract(pack: JsonObject, owner: JsonObject) -> str:
    """A relationship joins abstracts, so each end gets one whose only member is its type."""
    name = f"Any-{owner['id']}"  # no object type has a capital
    abstract = {
        "id": name,
        "name": name,
        "meaning": f"Any of {owner['id']}",
        "category": owner["dataCategory"],
    }
    _entry(pack, "abstractTypes", abstract | {"members": [{"objectType": owner["id"]}]})
    return name
