"""Which of a pack's keys act.

A release keeps the keys that it does not know. When a later one gives such a key a meaning, a stored pack
must not start to delete or refuse anything. So each pack revision is stored with its *edition*, and a key
acts only from the edition that brought it.
"""

from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.expiry import expiry_of

FORMERLY = 1
EXPIRY = 2
from memorix_data.metadata.record_rules import is_record_rule

FORMERLY = 1
RECORD_RULES = 3


def edition_of(pack: JsonObject) -> int:
    """The latest edition whose keys the pack uses."""
    if any(expiry_of(each) for owner in pack.get("objectTypes") or () for each in owner["contentTypes"]):
        return EXPIRY
    definitions = pack.get("relationshipDefinitions") or ()
    if any(is_record_rule(rule) for each in definitions for rule in each["discoveryRules"]):
        return RECORD_RULES
    return FORMERLY if any(map(former_ids, pack.get("mappings") or ())) else 0


def former_ids(mapping: JsonObject) -> list[str]:
    """Empty unless `formerly` has its shape: other tools' packs may use the key in a way of their own."""
    listed: Json = mapping.get("formerly")
    fits = isinstance(listed, list) and all(isinstance(each, str) and each for each in listed)
    return listed if fits else []
