"""Discovery rules that make an edge of a whole record, between the subjects that two of its values name."""

import hashlib

from memorix_data.errors import Issue, MemorixError
from memorix_data.format.profiles import data_path
from memorix_data.format.values import JsonObject
from memorix_data.grammar.evaluation import matcher
from memorix_data.grammar.where import parse_where
from memorix_data.metadata.catalog import ContentType, RecordRule
from memorix_data.metadata.claims import canonical
from memorix_data.metadata.resolution import Resolver

_NEEDED = ("objectType", "fromPath", "toPath")
_ANY_ROUTE = ContentType("", "", "", None)


def is_record_rule(rule: JsonObject) -> bool:
    """Whether it is meant as one. It may still have a fault."""
    return any(rule.get(key) is not None for key in (*_NEEDED, "where"))


def fault_of(rule: JsonObject) -> Issue | None:
    """Why such a rule cannot run. No other declaration bears on that, so no other pack can stop it."""
    if rule.get("sourcePath"):
        return Issue(
            "", "META-NOT-RUN", "only sourcePath runs; objectType, fromPath, toPath and where do not"
        )
    for key in _NEEDED:
        if not isinstance(text := rule.get(key), str) or not text or "\0" in text:
            return Issue(f"/{key}", "META-NOT-RUN", f"this rule makes no edges: it needs {key}, as text")
    try:
        compiled_rule("", rule, _ANY_ROUTE)
    except MemorixError as error:
        at, cause = (error.issues[0].path, error.issues[0].message) if error.issues else ("", error.message)
        return Issue(at, "META-NOT-RUN", f"this rule makes no edges: {cause}")
    return None


def meaning_of(rule: JsonObject) -> JsonObject:
    """What decides its edges, in one spelling."""
    paths = {key: list(data_path(rule[key])) for key in ("fromPath", "toPath")}
    return {"objectType": rule["objectType"], **paths, "where": rule.get("where") or {}}


def compiled_rule(definition_id: str, rule: JsonObject, holder: ContentType) -> RecordRule:
    return RecordRule(
        definition_id=definition_id,
        id=rule.get("id", ""),
        paths=(data_path(rule["fromPath"]), data_path(rule["toPath"])),
        digest=hashlib.blake2b(canonical(meaning_of(rule)), digest_size=8).hexdigest(),
        passes=matcher(Resolver(holder, typed=False).predicate(parse_where(rule.get("where")))),
    )
