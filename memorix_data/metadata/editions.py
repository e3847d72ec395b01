"""Which of a pack's keys act.

A release keeps the keys that it does not know. When a later one gives such a key a meaning, a stored pack
must not start to delete or refuse anything. So each pack revision is stored with its *edition*, and a key
acts only from the edition that brought it.
"""

from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.expiry import expiry_of
from memorix_data.metadata.migrations import fault_of, migrations_in
from memorix_data.metadata.record_rules import is_record_rule
from memorix_data.metadata.search import search_entries

EDITION = 1


def edition_of(pack: JsonObject) -> int:
    """The latest edition whose keys the pack uses, so that ensuring any other pack again changes nothing."""
    content_types = (each for owner in pack.get("objectTypes") or () for each in owner["contentTypes"])
    fields = (each for owner in pack.get("objectTypes") or () for each in owner.get("fields") or ())
    rules = (rule for each in pack.get("relationshipDefinitions") or () for rule in each["discoveryRules"])
    uses = (
        pack.get("pipelines") or pack.get("schedules"),
        pack.get("analytics"),
        any(map(former_ids, pack.get("mappings") or ())),
        any(owner.get("functions") for owner in pack.get("objectTypes") or ()),
        any(map(expiry_of, content_types)),
        any(map(is_record_rule, rules)),
        any(search_entries(pack)),
        any(each.get("unique") is True or each.get("strict") is True for each in fields),
        any(fault_of(each) is None for each in migrations_in(pack)),
    )
    return EDITION if any(uses) else 0


def former_ids(mapping: JsonObject) -> list[str]:
    """Empty unless `formerly` has its shape: other tools' packs may use the key in a way of their own."""
    listed: Json = mapping.get("formerly")
    fits = isinstance(listed, list) and all(isinstance(each, str) and each for each in listed)
    return listed if fits else []
