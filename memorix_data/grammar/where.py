"""The `where` of a query, and the paths that every clause shares."""

from typing import get_args

from memorix_data.errors import pointer
from memorix_data.format.envelope import ROOTS, is_association
from memorix_data.format.paths import parse_path
from memorix_data.format.shapes import suggestion
from memorix_data.format.values import Json
from memorix_data.grammar.predicates import (
    EVERYTHING,
    AnyOf,
    Name,
    Not,
    Operator,
    Predicate,
    all_of,
    check_filter,
    check_size,
    checked_path,
    condition,
    invalid,
)

DEEPEST_LOGIC = 8
MOST_CONDITIONS = 256
MOST_IN_ITEMS = 10_000

_DATASOURCE = ("_system", "_datasource", "origin")
_OPERATORS: dict[str, Operator] = {f"${each}": each for each in get_args(Operator)}


def parse_name(text: str, at: str) -> Name:
    if not text:
        raise invalid(at, "expected a path")
    if text == "@datasource":
        return Name(_DATASOURCE, at, rooted=True)
    path = checked_path(parse_path(text), at)
    if len(path) == 1:
        return Name(path, at, rooted=text == "recordId")
    return Name(path if path[0] in ROOTS or is_association(path[0]) else ("data", *path), at, rooted=True)


def parse_where(document: Json, at: str = "/where") -> Predicate:
    if document is None:
        return EVERYTHING
    check_filter(document, at)
    predicate = _block(document, at, 0)
    check_size(predicate, MOST_CONDITIONS, at)
    return predicate


def _block(document: Json, at: str, depth: int) -> Predicate:
    if not isinstance(document, dict):
        raise invalid(at, "expected an object of predicates")
    return all_of(_entry(key, value, at + pointer(key), depth) for key, value in document.items())


def _entry(key: str, value: Json, at: str, depth: int) -> Predicate:
    if key in ("$and", "$or"):
        if depth == DEEPEST_LOGIC:
            raise invalid(at, f"$and and $or nest to a depth of at most {DEEPEST_LOGIC}")
        if not isinstance(value, list) or not value:
            raise invalid(at, "expected a non-empty array of predicates")
        if len(value) > MOST_CONDITIONS:
            raise invalid(at, f"at most {MOST_CONDITIONS} conditions allowed")
        parts = tuple(_block(each, at + pointer(index), depth + 1) for index, each in enumerate(value))
        if key == "$and":
            return all_of(parts)
        return EVERYTHING if EVERYTHING in parts else AnyOf(parts)
    if key.startswith("$"):
        raise invalid(at, f"unknown operator; a field of this name is written 'data.{key[:100]}'")
    if not isinstance(value, dict) or not value:
        raise invalid(at, 'expected an operator object like {"$eq": ...}')
    name = parse_name(key, at)
    return all_of(_leaf(name, word, operand, at + pointer(word)) for word, operand in value.items())


def _leaf(name: Name, word: str, operand: Json, at: str) -> Predicate:
    if word in ("$in", "$nin") and isinstance(operand, list) and len(operand) > MOST_IN_ITEMS:
        raise invalid(at, f"at most {MOST_IN_ITEMS:,} items allowed")
    if word in ("$ne", "$nin"):
        return Not(condition(name, "eq" if word == "$ne" else "in", operand, at))
    if word not in _OPERATORS:
        raise invalid(at, "unknown operator" + suggestion(word, [*_OPERATORS, "$ne", "$nin"]))
    return condition(name, _OPERATORS[word], operand, at)
