"""What a predicate means. Storage makes MongoDB give the same answers."""

import operator
from collections.abc import Hashable

from memorix_data.format.paths import field_at
from memorix_data.format.values import MISSING, Json, JsonObject, type_name
from memorix_data.grammar.predicates import AllOf, AnyOf, Comparison, Not, Predicate, Term, comparisons
from memorix_data.planning.casts import cast_to

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def value_of(term: Term, record: JsonObject) -> Json:
    return cast_to(term.cast, field_at(record, term.path))


def holds(predicate: Predicate, record: JsonObject) -> bool:
    match predicate:
        case AllOf(parts):
            return all(holds(part, record) for part in parts)
        case AnyOf(parts):
            return any(holds(part, record) for part in parts)
        case Not(part):
            return not holds(part, record)
    assert isinstance(predicate, Comparison)
    value = value_of(predicate.term, record)
    return value is not MISSING and _compares(value, predicate.operator, predicate.operand)


def _compares(value: Json, word: str, operand: Json) -> bool:
    match word:
        case "exists":
            return True
        case "eq":
            return _equal(value, operand)
        case "in":
            return value in operand and any(_equal(value, each) for each in operand)
        case "contains" if isinstance(value, list):
            return any(_equal(each, operand) for each in value)
        case "contains":
            return isinstance(value, str) and isinstance(operand, str) and operand in value
        case "prefix":
            return isinstance(value, str) and value.startswith(operand)
    return type_name(value) == type_name(operand) and _ORDERINGS[word](value, operand)


def _equal(left: Json, right: Json) -> bool:
    return bool(left == right) and identity(left) == identity(right)


def identity(value: Json) -> Hashable:
    """Equal for equal values: key order does not count, `1` is `1.0`, and neither is `true`."""
    if isinstance(value, dict):
        return "object", frozenset((key, identity(each)) for key, each in value.items())
    if isinstance(value, list):
        return "array", tuple(map(identity, value))
    return type_name(value), value


def expected_types(predicate: Predicate) -> list[tuple[Term, frozenset[str]]]:
    """Each compared term, with the types of value that its comparison can match."""
    expected = []
    for leaf in comparisons(predicate):
        if leaf.operator == "contains":
            types = {"array", "string"} if isinstance(leaf.operand, str) else {"array"}
        else:
            types = set(map(type_name, leaf.operand if leaf.operator == "in" else [leaf.operand]))
        if types - {"null"} and leaf.operator != "exists":
            expected.append((leaf.term, frozenset(types)))
    return expected


def is_mismatched(predicate: Predicate, record: JsonObject) -> bool:
    """Whether some comparison meets a value, other than null, of a type that it cannot match."""
    return any(
        field_at(record, term.path) not in (MISSING, None) and type_name(value_of(term, record)) not in types
        for term, types in expected_types(predicate)
    )
