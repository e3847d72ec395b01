"""The stored form of the edges that rules find in rows."""

from memorix_data.format.address import Address, Subject
from memorix_data.format.values import JsonObject
from memorix_data.metadata.catalog import ContentType, RecordRule, Rule
from memorix_data.rules.discovery import Found, found_by
from memorix_data.storage.layout import NUL, address_key

FINDING = ("relationshipDefinitionId", "ruleId", "digest", "path", "from", "to", "value")
"""The keys that say which rule found what."""


def document_of(found: Found, address: Address) -> JsonObject:
    rule = found.rule
    document: JsonObject = {
        "relationshipId": found.relationship_id,
        "relationshipDefinitionId": rule.definition_id,
        "ruleId": rule.id,
        "address": address_key(address),
    }
    if isinstance(rule, RecordRule):
        # The values stand where a link's record ids do, so the same indexes find both.
        source, target = ({"recordId": value} for value in found.values)
        return document | {"digest": rule.digest, "from": source, "to": target}
    own = Subject(address.object_type, address.record_id).to_json()
    return document | {"path": list(rule.path), rule.side: own, "value": found.values[0]}


def holder_of(stored: JsonObject) -> Address:
    return Address(*stored["address"].split(NUL))


def values_of(stored: JsonObject) -> tuple[str, ...]:
    """What its rule found, which names subjects. A link has none."""
    if "digest" in stored:
        return stored["from"]["recordId"], stored["to"]["recordId"]
    return (stored["value"],) if "value" in stored else ()


def rule_of(route: ContentType, stored: JsonObject) -> Rule | None:
    """The rule that found it; None if that has changed or gone since."""
    for rule in route.discovery:
        if rule.definition_id == stored["relationshipDefinitionId"] and rule.id == stored["ruleId"]:
            if isinstance(rule, RecordRule):
                return rule if rule.digest == stored.get("digest") else None
            return rule if list(rule.path) == stored.get("path") and rule.side in stored else None
    return None


def held_by(route: ContentType, row: JsonObject, edges: list[JsonObject]) -> list[JsonObject]:
    """Those of one row's edges to which this state of it gives rise."""
    found: dict[Rule, list[set[str]]] = {}
    held = []
    for stored in edges:
        if rule := rule_of(route, stored):
            if rule not in found:
                found[rule] = [set(values) for values in found_by(rule, holder_of(stored), row)]
            if all(value in among for value, among in zip(values_of(stored), found[rule], strict=True)):
                held.append(stored)
    return held
