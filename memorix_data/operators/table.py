"""The operators that compare a value with an operand. To add one, add its entry."""

import operator
import re
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

from memorix_data.format.values import Json, JsonObject, is_number, type_name
from memorix_data.operators.expressions import (
    NOT_AN_ARRAY,
    VALUE,
    any_element,
    equals,
    has_type,
    if_text,
    let,
    some,
)

Test: TypeAlias = Callable[[Json], bool]

MOST_IN_ITEMS = 10_000
MOST_FOLDED_TEXTS = 100
LONGEST_FOLDED_TEXT = 1000
_SHORT_LIST = 16
_SURROGATES = range(0xD800, 0xE000)
_PATTERN_SYNTAX = re.compile(r"[^\w\x80-\U0010ffff]")


@dataclass(frozen=True, slots=True)
class Operator:
    """Each part takes the operand. None of them holds for an absent value."""

    test: Callable[[Json], Test]
    expression: Callable[[Json], JsonObject]
    """The same test of `VALUE`."""
    match: Callable[[str, Json], JsonObject] | None = None
    """The same test of a field, in MongoDB's filter language, where indexes apply."""
    fault: Callable[[Json], str | None] = lambda _: None
    """Why the operand does not suit."""
    matchable: Callable[[Json], set[str]] = lambda operand: {type_name(operand)}
    """The types of value that can pass."""
    takes_list: bool = False
    reads_as_stored: bool = False
    """Whether it looks at the stored value even where the field compares as a time."""

    def filter(self, field: str, operand: Json) -> JsonObject:
        if self.match:
            return self.match(field, operand)
        return {"$expr": let(f"${field}", self.expression(operand))}


def identity(value: Json) -> Hashable:
    """Equal for equal values: key order does not count, `1` is `1.0`, and neither is `true`."""
    if isinstance(value, dict):
        return "object", frozenset((key, identity(each)) for key, each in value.items())
    if isinstance(value, list):
        return "array", tuple(map(identity, value))
    return type_name(value), value


def _is_container(value: Json) -> bool:
    return isinstance(value, dict | list)


def _equal(left: Json, right: Json) -> bool:
    return bool(left == right) and identity(left) == identity(right)


def _one_of(operands: list[Json]) -> Test:
    containers, identities = list(filter(_is_container, operands)), set(map(identity, operands))
    # An object's identity costs its size, so it is taken only when Python's looser equality has matched.
    return lambda value: (not _is_container(value) or value in containers) and identity(value) in identities


def _one_of_expression(operands: list[Json]) -> JsonObject:
    scalars = {"$literal": [each for each in operands if not _is_container(each)]}
    # MongoDB makes a hash table of a constant array for `$indexOfArray`, and not for `$in`.
    is_long = len(operands) > _SHORT_LIST
    listed = {"$gte": [{"$indexOfArray": [scalars, VALUE]}, 0]} if is_long else {"$in": [VALUE, scalars]}
    return {"$or": [listed, *(equals(VALUE, each) for each in operands if _is_container(each))]}


def _one_of_match(field: str, operands: list[Json]) -> JsonObject:
    scalars = [each for each in operands if isinstance(each, str | int | float)]
    choices: list[JsonObject] = [{field: {"$in": scalars} | NOT_AN_ARRAY}] if scalars else []
    if None in operands:
        choices.append({field: {"$type": "null"} | NOT_AN_ARRAY})
    return some(*choices, *({"$expr": equals(f"${field}", each)} for each in operands if _is_container(each)))


def _list_fault(operand: Json) -> str | None:
    if not isinstance(operand, list):
        return "expected an array"
    return f"at most {MOST_IN_ITEMS:,} items allowed" if len(operand) > MOST_IN_ITEMS else None


def _ordering(name: str, compare: Callable[[Json, Json], bool]) -> Operator:
    def fault(operand: Json) -> str | None:
        if isinstance(operand, str | bool) or is_number(operand):
            return None
        return f"expected a number, a string or a boolean; {type_name(operand)}s have no order"

    return Operator(
        test=lambda operand: lambda value: type_name(value) == type_name(operand) and compare(value, operand),
        expression=lambda operand: {
            "$and": [has_type(VALUE, type_name(operand)), {name: [VALUE, {"$literal": operand}]}]
        },
        match=lambda field, operand: {field: {name: operand} | NOT_AN_ARRAY},
        fault=fault,
    )


def starting_with(prefix: str) -> JsonObject:
    """The range of the texts that start so."""
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return {"$gte": prefix}
    following = ord(stem[-1]) + 1
    end = stem[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following)
    return {"$gte": prefix, "$lt": end}


def _contains(operand: Json, value: Json) -> bool:
    if isinstance(value, list):
        return operand in value and any(_equal(each, operand) for each in value)
    return isinstance(value, str) and isinstance(operand, str) and operand in value


def _has_text(text: str) -> JsonObject:
    return if_text({"$gte": [{"$indexOfBytes": [VALUE, {"$literal": text}]}, 0]})


def _contains_expression(operand: Json) -> JsonObject:
    element = any_element(VALUE, equals(VALUE, operand))
    return {"$or": [element, _has_text(operand)]} if isinstance(operand, str) else element


def _contains_match(field: str, operand: Json) -> JsonObject:
    if _is_container(operand):
        return {"$expr": let(f"${field}", _contains_expression(operand))}
    element = {field: {"$elemMatch": {"$eq": operand}}}
    return (
        some(element, {"$expr": let(f"${field}", _has_text(operand))})
        if isinstance(operand, str)
        else element
    )


@cache
def _folded_letter(letter: str) -> str:
    """Unicode's simple folding, which Python lacks: its full one, but never to several letters."""
    return next(each for each in (letter.casefold(), letter.lower(), letter) if len(each) == 1)


def folded(value: Json) -> Json:
    if not isinstance(value, str):
        return value
    return value.lower() if value.isascii() else "".join(map(_folded_letter, value))


def _in_any_case(text: str, start: str = "", end: str = "") -> JsonObject:
    literal = _PATTERN_SYNTAX.sub(lambda found: rf"\x{ord(found[0]):02x}", text)
    return if_text({"$regexMatch": {"input": VALUE, "regex": start + literal + end, "options": "i"}})


def _one_of_in_any_case(operands: list[Json]) -> JsonObject:
    texts = (_in_any_case(each, r"\A", r"\z") for each in operands if isinstance(each, str))
    return {"$or": [*texts, _one_of_expression([each for each in operands if not isinstance(each, str)])]}


def _ignoring_case(exact: Operator, expression: Callable[[Json], JsonObject]) -> Operator:
    def fold(value: Json) -> Json:
        return list(map(folded, value)) if isinstance(value, list) else folded(value)

    def test(operand: Json) -> Test:
        passes = exact.test(fold(operand))
        return lambda value: passes(fold(value))

    def fault(operand: Json) -> str | None:
        if problem := exact.fault(operand):
            return problem
        items = operand if exact.takes_list else [operand]
        if any(map(_is_container, items)):
            return "$ignoreCase compares texts, not objects or arrays; use $any for an array's elements"
        if len(items) > MOST_FOLDED_TEXTS or any(len(str(each)) > LONGEST_FOLDED_TEXT for each in items):
            return (
                f"$ignoreCase takes at most {MOST_FOLDED_TEXTS} texts of {LONGEST_FOLDED_TEXT:,} characters"
            )
        return None

    return Operator(test, expression, None, fault, exact.matchable, exact.takes_list, exact.reads_as_stored)


OPERATORS = {
    "eq": Operator(
        test=lambda operand: partial(_equal, operand),
        expression=lambda operand: equals(VALUE, operand),
        match=lambda field, operand: _one_of_match(field, [operand]),
    ),
    "in": Operator(
        test=_one_of,
        expression=_one_of_expression,
        match=_one_of_match,
        fault=_list_fault,
        matchable=lambda operands: set(map(type_name, operands)),
        takes_list=True,
    ),
    "gt": _ordering("$gt", operator.gt),
    "gte": _ordering("$gte", operator.ge),
    "lt": _ordering("$lt", operator.lt),
    "lte": _ordering("$lte", operator.le),
    "exists": Operator(
        test=lambda _: lambda _: True,
        expression=lambda _: {"$ne": [{"$type": VALUE}, "missing"]},
        match=lambda field, _: {field: {"$exists": True}},
        fault=lambda operand: None if isinstance(operand, bool) else "expected true or false",
        matchable=lambda _: set(),
        reads_as_stored=True,
    ),
    "contains": Operator(
        test=lambda operand: partial(_contains, operand),
        expression=_contains_expression,
        match=_contains_match,
        matchable=lambda operand: {"array", "string"} if isinstance(operand, str) else {"array"},
        reads_as_stored=True,
    ),
    "prefix": Operator(
        test=lambda operand: lambda value: isinstance(value, str) and value.startswith(operand),
        expression=lambda operand: if_text(
            {"$eq": [{"$indexOfBytes": [VALUE, {"$literal": operand}, 0, len(operand.encode())]}, 0]}
        ),
        match=lambda field, operand: {field: starting_with(operand) | NOT_AN_ARRAY},
        fault=lambda operand: None if isinstance(operand, str) else "expected a string",
        reads_as_stored=True,
    ),
}
WORDS = tuple(OPERATORS)
"""Those that a query names."""

IGNORING_CASE = " ignoring case"
OPERATORS |= {
    name + IGNORING_CASE: _ignoring_case(OPERATORS[name], expression)
    for name, expression in {
        "eq": lambda operand: _one_of_in_any_case([operand]),
        "in": _one_of_in_any_case,
        "prefix": lambda operand: _in_any_case(operand, r"\A"),
        "contains": lambda operand: {
            "$or": [
                any_element(VALUE, _one_of_in_any_case([operand])),
                isinstance(operand, str) and _in_any_case(operand),
            ]
        },
    }.items()
}
