"""Predicates and terms as MongoDB runs them. A filter stays in the match language, where indexes apply."""

from typing import assert_never

from memorix_data.format.paths import Path
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import (
    EVERYTHING,
    RECORD_ID,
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
    conjuncts,
)
from memorix_data.operators.casts import CASTS
from memorix_data.operators.expressions import (
    NOT_AN_ARRAY,
    VALUE,
    any_element,
    at_path,
    every,
    is_plain,
    let,
    some,
)
from memorix_data.operators.table import OPERATORS, starting_with
from memorix_data.storage.queries.read import Pipeline

SCRATCH = "_query"
"""The root under which a pipeline keeps what it computes. No stored row has it."""
_NARROWING = ("eq", "in", "gt", "gte", "lt", "lte")


def possible_arrays(path: Path) -> list[Path]:
    """The path's parents that may be arrays, which MongoDB would look into and a query must not."""
    is_object = not path[0].startswith(("_history", "associated", "_element"))
    return [path[:length] for length in range(2 if is_object else 1, len(path))]


def outside_arrays(*paths: Path) -> JsonObject:
    return {".".join(path): NOT_AN_ARRAY for path in paths}


def value(term: Term, element: str | None = None) -> Json:
    """The term's value in the row, or in the variable `element`."""
    if element is None and is_plain(term.path) and not possible_arrays(term.path):
        stored = "$" + ".".join(term.path)
    else:
        stored = at_path(element or "$$ROOT", term.path)
    return let(stored, CASTS[term.cast].expression) if term.cast else stored


def expression(predicate: Predicate, element: str | None = None) -> JsonObject:
    """The predicate as an expression that is true or false."""
    match predicate:
        case AllOf(parts):
            return {"$and": [expression(part, element) for part in parts]}
        case AnyOf(parts):
            return {"$or": [expression(part, element) for part in parts]}
        case Not(part):
            return {"$not": [expression(part, element)]}
        case SomeElement(term, part):
            return any_element(value(term, element), expression(part, VALUE))
        case Comparison(term, operator, operand):
            return let(value(term, element), OPERATORS[operator].expression(operand))
        case Condition() | AnyElement() | Has() | Related() | Join():
            raise AssertionError("only planned leaves can be run, and no join")
        case _:
            assert_never(predicate)


def filter_stages(predicate: Predicate) -> Pipeline:
    """MongoDB moves the conditions that need no computed value to the front of the pipeline."""
    if predicate == EVERYTHING:
        return []
    computed: dict[Term, str] = {}
    match = {"$match": _match(predicate, computed)}
    return [{"$set": {name: value(term) for term, name in computed.items()}}, match] if computed else [match]


def _match(predicate: Predicate, computed: dict[Term, str]) -> JsonObject:
    match predicate:
        case AllOf(parts):
            return every(*(_match(part, computed) for part in parts))
        case AnyOf(parts):
            return some(*(_match(part, computed) for part in parts))
        case Not(part):
            return {"$nor": [_match(part, computed)]}
        case SomeElement(term, part):
            return every(*_element_narrowing(term.path, part), {"$expr": expression(predicate)})
        case Comparison():
            return _comparison(predicate, computed)
        case _:
            return {"$expr": expression(predicate)}


def _comparison(leaf: Comparison, computed: dict[Term, str]) -> JsonObject:
    term, operator, narrowing = leaf.term, OPERATORS[leaf.operator], {}
    if is_plain(term.path):
        field, guards = ".".join(term.path), outside_arrays(*possible_arrays(term.path))
        if term.cast is None:
            return every(operator.filter(field, leaf.operand), guards, _key_bounds(leaf))
        narrowing = CASTS[term.cast].narrowing(field, leaf.operator, leaf.operand)
        if leaf.operator in CASTS[term.cast].decides:
            return every(narrowing, guards)
    name = computed.setdefault(term, f"{SCRATCH}.v{len(computed)}")
    return every(operator.filter(name, leaf.operand), narrowing)


def _element_narrowing(array: Path, part: Predicate) -> list[JsonObject]:
    """MongoDB's own operators look into arrays, so they keep every row that passes, and can use an index."""
    found = []
    for leaf in conjuncts(part):
        if not isinstance(leaf, Comparison) or leaf.term.cast or leaf.operator not in _NARROWING:
            continue
        path, items = array + leaf.term.path, leaf.operand if leaf.operator == "in" else [leaf.operand]
        is_named = is_plain(path) and not any(map(str.isdigit, path))
        if is_named and all(isinstance(each, str | int | float) for each in items):
            found.append({".".join(path): {f"${leaf.operator}": leaf.operand}})
    return found


def _key_bounds(leaf: Comparison) -> JsonObject:
    """A row's key starts with its record id, so a range of ids is a range of the `_id` index."""
    if leaf.term != RECORD_ID or not isinstance(leaf.operand, str) or "\0" in leaf.operand:
        return {}
    after, before = {"$gte": leaf.operand}, {"$lt": leaf.operand + "\1"}
    bounds = {"prefix": starting_with(leaf.operand), "gt": after, "gte": after, "lt": before, "lte": before}
    return {"_id": bounds[leaf.operator]} if leaf.operator in bounds else {}
