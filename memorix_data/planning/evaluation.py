"""What a predicate means. Storage makes MongoDB give the same answers."""

import operator
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeAlias

from memorix_data.format.paths import field_at
from memorix_data.format.values import MISSING, Json, JsonObject, type_name
from memorix_data.grammar.predicates import AllOf, AnyOf, Comparison, Not, Predicate, Term, comparisons
from memorix_data.planning.casts import cast_to

Matcher: TypeAlias = Callable[[JsonObject], bool]

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def value_of(term: Term, record: JsonObject) -> Json:
    return cast_to(term.cast, field_at(record, term.path))


def matcher(predicate: Predicate, check_time: Callable[[], object]) -> Matcher:
    """The predicate as a test of records. Its operands are read here, once, and not for each record.

    One record can be large enough to outlast a read, so `check_time` may raise before each comparison.
    """
    match predicate:
        case AllOf(parts) | AnyOf(parts):
            tests = [matcher(part, check_time) for part in parts]
            combine = all if isinstance(predicate, AllOf) else any
            return lambda record: combine(test(record) for test in tests)
        case Not(part):
            negated = matcher(part, check_time)
            return lambda record: not negated(record)
    assert isinstance(predicate, Comparison)
    term, compares = predicate.term, _comparer(predicate.operator, predicate.operand)

    def holds(record: JsonObject) -> bool:
        check_time()
        value = value_of(term, record)
        return value is not MISSING and compares(value)

    return holds


def _comparer(word: str, operand: Json) -> Callable[[Json], bool]:
    match word:
        case "exists":
            return lambda _: True
        case "eq":
            return partial(_equal, operand)
        case "in":
            return _one_of(operand)
        case "contains":
            return partial(_contains, operand)
        case "prefix":
            return lambda value: isinstance(value, str) and value.startswith(operand)
    return lambda value: type_name(value) == type_name(operand) and _ORDERINGS[word](value, operand)


def _one_of(operands: list[Json]) -> Callable[[Json], bool]:
    containers = [each for each in operands if isinstance(each, dict | list)]
    identities = set(map(identity, operands))
    # An object's identity costs its size, so it is taken only when Python's looser equality has matched.
    return lambda value: (
        (not isinstance(value, dict | list) or value in containers) and identity(value) in identities
    )


def _contains(operand: Json, value: Json) -> bool:
    if isinstance(value, list):
        return operand in value and any(_equal(each, operand) for each in value)
    return isinstance(value, str) and isinstance(operand, str) and operand in value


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


def mismatch_finder(predicate: Predicate) -> Matcher:
    """Tells whether some comparison meets a value, other than null, of a type that it cannot match."""
    expected = expected_types(predicate)
    return lambda record: any(
        field_at(record, term.path) not in (MISSING, None) and type_name(value_of(term, record)) not in types
        for term, types in expected
    )
