"""What a predicate means. Storage makes MongoDB give the same answers."""

from collections.abc import Callable
from typing import TypeAlias, assert_never

from memorix_data.format.paths import field_at
from memorix_data.format.values import MISSING, Json, type_name
from memorix_data.grammar.predicates import (
    AllOf,
    AnyElement,
    AnyOf,
    Comparison,
    Condition,
    Has,
    Join,
    Not,
    Predicate,
    Related,
    SomeElement,
    Term,
    leaves,
)
from memorix_data.operators.casts import cast_to
from memorix_data.operators.table import OPERATORS

Matcher: TypeAlias = Callable[[Json], bool]


def value_of(term: Term, record: Json) -> Json:
    return cast_to(term.cast, field_at(record, term.path))


def matcher(predicate: Predicate, check_time: Callable[[], object] = lambda: None) -> Matcher:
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
        case SomeElement(term, part):
            element = matcher(part, check_time)
            return _of_value(
                term, lambda value: isinstance(value, list) and any(map(element, value)), check_time
            )
        case Comparison(term, operator, operand):
            return _of_value(term, OPERATORS[operator].test(operand), check_time)
        case Condition() | AnyElement() | Has() | Related() | Join():
            raise AssertionError("only planned leaves can be run, and no join")
        case _:
            assert_never(predicate)


def _of_value(term: Term, passes: Matcher, check_time: Callable[[], object]) -> Matcher:
    def holds(record: Json) -> bool:
        check_time()
        value = value_of(term, record)
        return value is not MISSING and passes(value)

    return holds


def matchable_types(leaf: Comparison | SomeElement) -> frozenset[str]:
    """The types of value that can pass; none for a test that any type can pass, or only null."""
    types = OPERATORS[leaf.operator].matchable(leaf.operand) if isinstance(leaf, Comparison) else {"array"}
    return frozenset(types if types - {"null"} else ())


def expected_types(predicate: Predicate) -> list[tuple[Term, frozenset[str]]]:
    found = (leaf for leaf in leaves(predicate) if isinstance(leaf, Comparison | SomeElement))
    return [(leaf.term, types) for leaf in found if (types := matchable_types(leaf))]


def mismatch_finder(predicate: Predicate) -> Matcher:
    """Tells whether some comparison meets a value, other than null, of a type that it cannot match."""
    expected = expected_types(predicate)
    return lambda record: any(
        field_at(record, term.path) not in (MISSING, None) and type_name(value_of(term, record)) not in types
        for term, types in expected
    )
