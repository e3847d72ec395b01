"""Predicates as pipeline stages. They stay in MongoDB's match language, where indexes apply."""

import sys

from memorix_data.format.paths import Path
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import EVERYTHING, AllOf, AnyOf, Comparison, Not, Predicate, Term
from memorix_data.storage.queries import expressions
from memorix_data.storage.queries.expressions import is_plain, possible_arrays
from memorix_data.storage.queries.read import Pipeline

SCRATCH = "_query"
"""The root under which a pipeline keeps what it computes. No stored row has it."""
NEVER: JsonObject = {"_id": {"$in": []}}

_NOT_AN_ARRAY = {"$not": {"$type": "array"}}
_RECORD_ID = Term(("recordId",))
_SURROGATES = range(0xD800, 0xE000)


def filter_stages(predicate: Predicate) -> Pipeline:
    """MongoDB moves the conditions that need no computed value to the front of the pipeline."""
    if predicate == EVERYTHING:
        return []
    compiler = _Compiler()
    match = {"$match": compiler.compile(predicate)}
    computed = {name: expressions.value(term) for term, name in compiler.computed.items()}
    return [{"$set": computed}, match] if computed else [match]


def every(*conditions: JsonObject) -> JsonObject:
    parts = [each for each in conditions if each]
    return {"$and": parts} if len(parts) > 1 else parts[0] if parts else {}


def some(*conditions: JsonObject) -> JsonObject:
    return {"$or": list(conditions)} if len(conditions) > 1 else conditions[0] if conditions else NEVER


def outside_arrays(*paths: Path) -> JsonObject:
    return {".".join(path): _NOT_AN_ARRAY for path in paths}


class _Compiler:
    def __init__(self) -> None:
        self.computed: dict[Term, str] = {}

    def compile(self, predicate: Predicate) -> JsonObject:
        match predicate:
            case AllOf(parts):
                return every(*map(self.compile, parts))
            case AnyOf(parts):
                return some(*map(self.compile, parts))
            case Not(part):
                return {"$nor": [self.compile(part)]}
        assert isinstance(predicate, Comparison)
        term = predicate.term
        if term.cast is None and is_plain(term.path):
            guards = outside_arrays(*possible_arrays(term.path))
            return every(_comparison(".".join(term.path), predicate), guards, _key_bounds(predicate))
        name = self.computed.setdefault(term, f"{SCRATCH}.v{len(self.computed)}")
        return every(_comparison(name, predicate), _narrowing(predicate))


def _comparison(field: str, leaf: Comparison) -> JsonObject:
    operand = leaf.operand
    match leaf.operator:
        case "exists":
            return {field: {"$exists": True}}
        case "eq":
            return _one_of(field, [operand])
        case "in":
            return _one_of(field, operand)
        case "prefix":
            return {field: _starting_with(operand) | _NOT_AN_ARRAY}
        case "contains" if isinstance(operand, dict | list):
            return {"$expr": expressions.has_element(f"${field}", operand)}
        case "contains":
            element = {field: {"$elemMatch": {"$eq": operand}}}
            if not isinstance(operand, str):
                return element
            return some(element, {"$expr": expressions.has_text(f"${field}", operand)})
    return {field: {f"${leaf.operator}": operand} | _NOT_AN_ARRAY}


def _one_of(field: str, operands: list[Json]) -> JsonObject:
    scalars = [each for each in operands if isinstance(each, str | int | float)]
    choices: list[JsonObject] = [{field: {"$in": scalars} | _NOT_AN_ARRAY}] if scalars else []
    if None in operands:
        choices.append({field: {"$type": "null"} | _NOT_AN_ARRAY})
    containers = (each for each in operands if isinstance(each, dict | list))
    return some(*choices, *({"$expr": expressions.equals(f"${field}", each)} for each in containers))


def _starting_with(prefix: str) -> JsonObject:
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return {"$gte": prefix}
    following = ord(stem[-1]) + 1
    return {
        "$gte": prefix,
        "$lt": stem[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following),
    }


def _key_bounds(leaf: Comparison) -> JsonObject:
    """A row's key starts with its record id, so a range of ids is a range of the `_id` index."""
    if leaf.term != _RECORD_ID or not isinstance(leaf.operand, str) or "\0" in leaf.operand:
        return {}
    match leaf.operator:
        case "prefix":
            return {"_id": _starting_with(leaf.operand)}
        case "gt" | "gte":
            return {"_id": {"$gte": leaf.operand}}
        case "lt" | "lte":
            return {"_id": {"$lt": leaf.operand + "\1"}}
    return {}


def _narrowing(leaf: Comparison) -> JsonObject:
    """A cast changes only strings into numbers or booleans, so an index can rule out the other rows."""
    term = leaf.term
    if term.cast not in ("number", "boolean") or not is_plain(term.path) or leaf.operator == "exists":
        return {}
    field = ".".join(term.path)
    return some({field: {f"${leaf.operator}": leaf.operand}}, {field: {"$gte": ""}})
