"""The `where` of a query."""

from dataclasses import dataclass, replace
from typing import TypeVar

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format.paths import parse_path
from memorix_data.format.shapes import Shape, parse, suggestion
from memorix_data.format.values import Json, JsonObject, is_number
from memorix_data.grammar.conditions import check_filter, check_size, checked_path, condition, parse_name
from memorix_data.grammar.predicates import (
    EVERYTHING,
    AnyElement,
    AnyOf,
    Comparison,
    Condition,
    Has,
    Leaf,
    Name,
    Not,
    Predicate,
    Related,
    Sibling,
    Term,
    Way,
    all_of,
    invalid,
    rewritten,
)
from memorix_data.grammar.shapes import HasClause, InwardField, RelatedClause, SiblingEntry, WayEntry
from memorix_data.operators.table import IGNORING_CASE, OPERATORS, WORDS

ShapeT = TypeVar("ShapeT", bound=Shape)

DEEPEST_LOGIC = 8
DEEPEST_RELATED = 2
MOST_CONDITIONS = 256
_NEGATIONS = {"$ne": "eq", "$nin": "in"}
_COMPARING = {f"${word}": word for word in WORDS} | _NEGATIONS
_COUNTING = ("$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$nin")
_ON_VALUES = (*_COMPARING, "$any", "$all", "$size", "$ignoreCase")
_ON_RECORDS = ("$and", "$or", "$not", "$has", "$related")
_SOME: Predicate = Comparison(Term(()), "gt", 0)


def parse_where(document: Json, at: str = "/where") -> Predicate:
    if document is None:
        return EVERYTHING
    check_filter(document, at)
    written = _Level().block(document, at)
    check_size(written, MOST_CONDITIONS, at)
    return written


def parse_at(shape: type[ShapeT], value: Json, at: str) -> ShapeT:
    try:
        return parse(shape, value, Code.QUERY_INVALID)
    except MemorixError as error:
        raise invalid(at + error.issues[0].path, error.issues[0].message) from None


def parse_sibling(entry: SiblingEntry, at: str) -> Sibling:
    if entry.variant and "\0" in entry.variant:
        raise invalid(f"{at}/variant", "a variant cannot hold NUL")
    return Sibling(entry.content_type, entry.variant, f"{at}/contentType")


def parse_way(entry: WayEntry, at: str) -> Way:
    if entry.field is None:
        return Way(f"{at}/type", entry.type, entry.direction)
    inward = isinstance(entry.field, dict)
    direction = "in" if inward else "out"
    if "direction" in entry.model_fields_set and entry.direction != direction:
        raise invalid(f"{at}/direction", "a field's path leads out, and {objectType, path} leads in")
    at += "/field"
    if isinstance(entry.field, str):
        return Way(at, None, direction, parse_name(entry.field, at))
    held = parse_at(InwardField, entry.field, at)
    return Way(
        at, None, direction, parse_name(held.path, f"{at}/path"), (held.object_type, held.content_type)
    )


@dataclass(frozen=True, slots=True)
class _Level:
    depth: int = 0
    hops: int = 0
    in_element: bool = False
    """Paths then start at an array's element, and a value's operator tests the element itself."""

    def deeper(self, at: str) -> "_Level":
        if self.depth == DEEPEST_LOGIC:
            raise invalid(at, f"$and, $or and the like nest to a depth of at most {DEEPEST_LOGIC}")
        return replace(self, depth=self.depth + 1)

    def block(self, document: Json, at: str) -> Predicate:
        if not isinstance(document, dict):
            raise invalid(at, "expected an object of predicates")
        own = {key: value for key, value in document.items() if self.in_element and key in _ON_VALUES}
        parts = [
            self._entry(key, value, at + pointer(key)) for key, value in document.items() if key not in own
        ]
        return all_of([*parts, self._operators(Name((), at, rooted=True), own, at)] if own else parts)

    def _entry(self, key: str, value: Json, at: str) -> Predicate:
        if key in ("$and", "$or"):
            return self.deeper(at)._logic(key, value, at)
        if key == "$not":
            return Not(self.deeper(at).block(value, at))
        if key in ("$has", "$related"):
            if self.in_element:
                raise invalid(at, f"{key} tests a record, and cannot stand inside $any or $all")
            return (self.deeper(at)._has if key == "$has" else self.deeper(at)._related)(value, at)
        if key.startswith("$") and not key.startswith("$."):
            hint = suggestion(key, (*_ON_RECORDS, *_ON_VALUES) if self.in_element else _ON_RECORDS)
            spelling = f"{'$' if self.in_element else 'data'}.{key[:100]}"
            raise invalid(at, f"unknown operator; a field of this name is written '{spelling}'{hint}")
        if self.in_element:
            name = Name(checked_path(parse_path(key.removeprefix("$.")), at), at, rooted=True)
            return self._operators(name, value, at)
        return self._operators(parse_name(key, at), value, at)

    def _logic(self, key: str, value: Json, at: str) -> Predicate:
        if not isinstance(value, list) or not value:
            raise invalid(at, "expected a non-empty array of predicates")
        if len(value) > MOST_CONDITIONS:
            raise invalid(at, f"at most {MOST_CONDITIONS} conditions allowed")
        parts = tuple(self.block(each, at + pointer(index)) for index, each in enumerate(value))
        if key == "$and":
            return all_of(parts)
        return EVERYTHING if EVERYTHING in parts else AnyOf(parts)

    def _has(self, value: Json, at: str) -> Predicate:
        clause = parse_at(HasClause, value, at)
        return Has(parse_sibling(clause, at), self.block(clause.where or {}, f"{at}/where"))

    def _related(self, value: Json, at: str) -> Predicate:
        if self.hops == DEEPEST_RELATED:
            raise invalid(at, f"$related nests to at most {DEEPEST_RELATED} levels")
        clause = parse_at(RelatedClause, value, at)
        where = replace(self, hops=self.hops + 1).block(clause.where or {}, f"{at}/where")
        if clause.count is None:
            return Related(parse_way(clause, at), where, _SOME)
        count = rewritten(self._counting(Name((), at), clause.count, f"{at}/count"), _of_a_number)
        return Related(parse_way(clause, at), where, count)

    def _operators(self, name: Name, document: Json, at: str) -> Predicate:
        if not isinstance(document, dict) or not document.keys() - {"$ignoreCase"}:
            raise invalid(at, 'expected an operator object like {"$eq": ...}')
        operands = dict(document)
        ignores_case = operands.pop("$ignoreCase", False)
        if not isinstance(ignores_case, bool):
            raise invalid(f"{at}/$ignoreCase", "expected true or false")
        if ignores_case and not any(
            _COMPARING.get(word, "") + IGNORING_CASE in OPERATORS for word in operands
        ):
            raise invalid(f"{at}/$ignoreCase", "this goes beside $eq, $ne, $in, $nin, $contains or $prefix")
        return all_of(
            self._operator(name, word, operand, at + pointer(word), ignores_case)
            for word, operand in operands.items()
        )

    def _operator(self, name: Name, word: str, operand: Json, at: str, ignores_case: bool) -> Predicate:
        length = replace(name, cast="size")
        is_array = Condition(length, "gte", 0, at)
        if word == "$size":
            return all_of([is_array, self._counting(length, operand, at)])
        if word in ("$any", "$all"):
            if not isinstance(operand, dict):
                raise invalid(
                    at, 'expected a test of one element, like {"$eq": ...} or {"path": {"$eq": ...}}'
                )
            part = replace(self.deeper(at), in_element=True).block(operand, at)
            if word == "$any":
                return AnyElement(name, part)
            return all_of([is_array, Not(AnyElement(name, Not(part)))])
        if word not in _COMPARING:
            hint = "; $not goes around the path" if word == "$not" else suggestion(word, _ON_VALUES)
            raise invalid(at, f"unknown operator{hint}")
        operator = _COMPARING[word]
        if ignores_case and operator + IGNORING_CASE in OPERATORS:
            operator += IGNORING_CASE
        leaf = condition(name, operator, operand, at)
        return Not(leaf) if word in _NEGATIONS else leaf

    def _counting(self, name: Name, document: JsonObject, at: str) -> Predicate:
        for word, operand in document.items() if isinstance(document, dict) else ():
            if word not in _COUNTING:
                raise invalid(at + pointer(word), f"expected one of {', '.join(_COUNTING)}")
            if not all(
                map(
                    is_number, operand if word in ("$in", "$nin") and isinstance(operand, list) else [operand]
                )
            ):
                raise invalid(at + pointer(word), "expected a number")
        return self._operators(name, document, at)


def _of_a_number(leaf: Leaf) -> Predicate:
    assert isinstance(leaf, Condition)
    return Comparison(Term(()), leaf.operator, leaf.operand)
