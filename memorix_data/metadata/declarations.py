"""An org's packs as one normalized document: merged by id, with defaults filled in."""

from collections.abc import Callable, Sequence

from memorix_data.errors import Code, MemorixError
from memorix_data.format.paths import path_text
from memorix_data.format.profiles import DeletionPolicy, data_path, parse_deletion
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.claims import Claim, Claims, as_set
from memorix_data.metadata.fields import binding_path, field_path
from memorix_data.metadata.platform import INTERFACE_OF, INTERFACES
from memorix_data.metadata.shapes import WHOLE_KINDS


def claims_of(packs: Sequence[JsonObject]) -> Claims:
    return Claims("", tuple(Claim(pack["agentId"], pack) for pack in packs))


def merged_declarations(packs: Sequence[JsonObject]) -> JsonObject:
    """Every kind's declarations. Raises CATALOG_CONFLICT where two packs disagree on a rule."""
    org = claims_of(packs)
    _check_collections(org)
    object_types = _merged(org, "objectTypes", _object_type)
    extensions = org.part("extensions")
    merged = {
        "agents": _merged(org, "agents", Claims.first),
        "objectTypes": object_types,
        "relationshipDefinitions": _merged(org, "relationshipDefinitions", _relationship),
        **{kind: _merged(org, kind, Claims.whole) for kind in WHOLE_KINDS},
        "extensions": {kind: _merged(extensions, kind, Claims.whole) for kind in extensions.first()},
    }
    interfaces = [_interface(name, object_types) for name in INTERFACES]
    return merged | {"abstractTypes": interfaces + _abstracts(org)}


def _merged(
    parent: Claims, key: str, merge: Callable[[Claims], JsonObject], by: str = "id"
) -> list[JsonObject]:
    return [merge(claims) for claims in parent.grouped(key, by).values()]


def _check_collections(org: Claims) -> None:
    spelled: dict[tuple[str, str], tuple[str, str]] = {}
    for agent, pack in org.claims:
        for owner in pack.get("objectTypes") or ():
            for content_type in owner["contentTypes"]:
                route, name = f"{owner['id']}/{content_type['id']}", f"{owner['id']}-{content_type['id']}"
                first, taken = spelled.setdefault((owner["dataCategory"], name), (agent, route))
                if taken != route:
                    raise MemorixError(
                        Code.CATALOG_CONFLICT,
                        f"{taken} (agent {first!r}) and {route} (agent {agent!r}) "
                        f"would share the collection {name!r}.",
                        agentIds=[first, agent],
                    )


def _object_type(claims: Claims) -> JsonObject:
    claims.agree("dataCategory")
    merged = claims.first()
    content_types = _merged(claims, "contentTypes", _content_type)
    leaders = (each for given in claims.given("contentTypes") for each in given if each.get("leading"))
    leading = next(leaders, content_types[0])["id"]
    for each in content_types:
        each["leading"] = each["id"] == leading
    if "functions" in merged:
        merged["functions"] = _merged(claims, "functions", Claims.whole)
    return merged | {
        "implements": _union([[INTERFACE_OF[merged["dataCategory"]]], *claims.given("implements")]),
        "interfaceBindings": _interface_bindings(claims),
        "abstractTypes": _union(claims.given("abstractTypes")),
        "contentTypes": content_types,
        "fields": _fields(claims, [each["id"] for each in content_types]),
    }


def _union(lists: list[list[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))


def _interface_bindings(owner: Claims) -> list[JsonObject]:
    entries = (
        Claim(agent, binding | {"contentType": binding.get("contentType") or each["contentTypes"][0]["id"]})
        for agent, each in owner.claims
        for binding in each.get("interfaceBindings") or ()
    )
    groups = owner.group(
        "interfaceBindings", entries, lambda each: f"{each['interfaceId']}.{each['property']}"
    )
    return [claims.whole() for claims in groups.values()]


def _fields(owner: Claims, content_types: list[str]) -> list[JsonObject]:
    """A field with no content type is on all of them, so it must also agree with those that name one."""
    entries = (
        Claim(agent, field | {"path": path_text(field_path(field["path"]))})
        for agent, each in owner.claims
        for field in each.get("fields") or ()
    )
    fields = []
    for claims in owner.group("fields", entries, lambda field: field["path"]).values():
        for place in dict.fromkeys(field.get("contentType") for _, field in claims.claims):
            own = [claim for claim in claims.claims if claim.declaration.get("contentType") == place]
            everywhere = [claim for claim in claims.claims if not claim.declaration.get("contentType")]
            here = Claims(claims.what, (*own, *everywhere))
            here.agree("valueType", "refersTo")
            here.agree("enum", compared=as_set)
            if place is None or place in content_types:
                fields.append(here.first())
    return fields


def normalized_content_type(declared: JsonObject) -> JsonObject:
    """One pack's content type, with its defaults filled in and one spelling for each rule."""
    filled = dict(declared)
    if isinstance(profile := declared.get("profile"), dict):
        deletion = parse_deletion(profile.get("deletion")) or DeletionPolicy()
        filled["profile"] = profile | {"deletion": deletion.to_json()}
    if discriminator := declared.get("discriminator"):
        given = {key: value for key, value in discriminator.items() if value is not None}
        path = path_text(data_path(discriminator["path"]))
        filled["discriminator"] = given | {"path": path, "required": given.get("required", False)}
        return filled
    if schemas := declared.get("schema"):
        filled["schema"] = {"": next(iter(schemas.values()))}
    if isinstance(writer := declared.get("writer"), dict):
        filled["writer"] = next(iter(writer.values()))
    return filled


def _content_type(declared: Claims) -> JsonObject:
    claims = Claims(
        declared.what, tuple(Claim(agent, normalized_content_type(each)) for agent, each in declared.claims)
    )
    claims.agree("profile", "required", "owner", "origin")
    claims.agree("privateMetadata", compared=as_set)
    claims.agree_on("'discriminator'", _discriminator_rule)
    merged = claims.first()
    if "schema" in merged:
        merged["schema"] = _per_variant(claims.part("schema"))
    if "writer" in merged and all(isinstance(writer, dict) for writer in claims.given("writer")):
        merged["writer"] = _per_variant(claims.part("writer"))
    else:
        claims.agree("writer")
    if "fieldMappings" in merged:
        merged["fieldMappings"] = _merged(claims, "fieldMappings", Claims.whole)
    if "presentation" in merged:
        merged["presentation"] = _presentation(claims.part("presentation"))
    return merged


def _discriminator_rule(content_type: JsonObject) -> Json:
    declared = content_type.get("discriminator")
    return {key: declared.get(key) for key in ("path", "required", "defaultValue")} if declared else None


def _per_variant(claims: Claims) -> JsonObject:
    merged = claims.first()
    claims.agree(*merged)
    return merged


def _presentation(claims: Claims) -> JsonObject:
    claims.agree("order", "tab", "origin")
    merged = claims.first()
    if "values" in merged:
        merged["values"] = _merged(claims, "values", _presented_value, by="value")
    return merged


def _presented_value(claims: Claims) -> JsonObject:
    claims.agree("order", "origin")
    return claims.first()


def _relationship(claims: Claims) -> JsonObject:
    claims.agree("directionality", "from", "to")
    claims.agree_on(
        "'discoveryRules'", lambda each: {rule["id"]: _rule(rule) for rule in each["discoveryRules"]}
    )
    return claims.first()


def _rule(rule: JsonObject) -> JsonObject:
    return {
        "kind": rule["kind"],
        "sourcePath": rule.get("sourcePath") and path_text(data_path(rule["sourcePath"])),
        "contentType": rule.get("contentType"),
        "sourceEndpoint": rule.get("sourceEndpoint") or "from",
    }


def _interface(name: str, object_types: list[JsonObject]) -> JsonObject:
    category = name.lower()
    return {
        "id": name,
        "name": name,
        "meaning": f"Every object type whose data category is {category}",
        "category": category,
        "platformOwned": True,
        "properties": [
            {"id": key, "valueType": each.value_type, "required": True}
            for key, each in INTERFACES[name].items()
        ],
        "members": [_implementer(name, each) for each in object_types if each["dataCategory"] == category],
    }


def _implementer(interface: str, owner: JsonObject) -> JsonObject:
    leading = next(each["id"] for each in owner["contentTypes"] if each["leading"])
    own = {each["property"]: each for each in owner["interfaceBindings"] if each["interfaceId"] == interface}
    properties = [
        {
            "abstractProperty": key,
            "contentType": own[key]["contentType"] if key in own else leading,
            "propertyPath": own[key]["propertyPath"] if key in own else each.default_path,
        }
        for key, each in INTERFACES[interface].items()
    ]
    return {"objectType": owner["id"], "contentType": leading, "properties": properties}


def _abstracts(org: Claims) -> list[JsonObject]:
    """Members come from the abstract itself, from legacy bindings, and from object types that list it."""
    members: dict[str, list[Claim]] = {}
    for agent, pack in org.claims:
        for abstract in pack.get("abstractTypes") or ():
            members.setdefault(abstract["id"], []).extend(
                Claim(agent, each) for each in abstract.get("members") or ()
            )
        for legacy in pack.get("abstractBindings") or ():
            member = {key: value for key, value in legacy.items() if key not in ("id", "abstractType")}
            members.setdefault(legacy["abstractType"], []).append(Claim(agent, member))
        for owner in pack.get("objectTypes") or ():
            for name in owner.get("abstractTypes") or ():
                members.setdefault(name, []).append(Claim(agent, {"objectType": owner["id"]}))
    return [_abstract(claims, members[name]) for name, claims in org.grouped("abstractTypes").items()]


def _abstract(claims: Claims, members: list[Claim]) -> JsonObject:
    claims.agree("category")
    grouped = claims.group("members", members, lambda member: member["objectType"])
    return claims.first() | {
        "properties": _merged(claims, "properties", _property),
        "members": [_member(each) for each in grouped.values()],
    }


def _property(claims: Claims) -> JsonObject:
    claims.agree("valueType")
    claims.agree("enum", compared=as_set)
    claims.agree_on("'required'", lambda each: each.get("required") is True)
    return claims.first()


def _member(claims: Claims) -> JsonObject:
    claims.agree("contentType")
    entries = (
        Claim(agent, binding | {"contentType": binding.get("contentType") or member.get("contentType")})
        for agent, member in claims.claims
        for binding in member.get("properties") or ()
    )
    bindings = claims.group("properties", entries, lambda binding: binding["abstractProperty"])
    return claims.first() | {"properties": [_binding(each) for each in bindings.values()]}


def _binding(claims: Claims) -> JsonObject:
    claims.agree("contentType", "concreteValueType")
    claims.agree_on(
        "'propertyPath'", lambda each: each.get("propertyPath") and binding_path(each["propertyPath"])
    )
    claims.agree_on("'mappingId'", lambda each: each.get("mappingId"))
    claims.agree_on("'reverse'", lambda each: each.get("reverse"))
    return claims.first()
