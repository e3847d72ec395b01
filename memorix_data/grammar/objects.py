"""The object store's `match`, `where` and `sort`, parsed into a query like any other."""

from contextlib import suppress
from typing import Any

from pydantic import Field

from memorix_data.errors import Code, MemorixError, pointer
from memorix_data.format.paths import Path
from memorix_data.format.shapes import Shape, parse, suggestion
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.conditions import check_filter, check_size, checked_path, condition, parse_name
from memorix_data.grammar.predicates import EVERYTHING, AnyOf, Name, Not, Predicate, all_of, invalid
from memorix_data.grammar.query import Query, SortKey

DEEPEST_WHERE = 4
MOST_LEAVES = 32
MOST_IN_ITEMS = 100
DEFAULT_OBJECTS = 20
MOST_OBJECTS = 200

_CASTS = ("text", "number", "datetime", "boolean")
_LOGIC = ("and", "or", "not")
_OPERATORS = ("eq", "ne", "in", "lt", "lte", "gt", "gte", "between", "exists", "contains")


class _Arguments(Shape):
    match: JsonObject | None = None
    where: JsonObject | None = None
    sort: JsonObject | None = None
    limit: int = Field(DEFAULT_OBJECTS, ge=1, le=MOST_OBJECTS)
    offset: int = Field(0, ge=0, lt=2**31)


def parse_find_objects(object_type: str, arguments: JsonObject) -> Query:
    """The query for `match`, `where`, `sort`, `limit` and `offset`, with its total. None is omitted."""
    given = {key: value for key, value in arguments.items() if value is not None}
    shape = parse(_Arguments, given, Code.QUERY_INVALID)
    return Query(
        find=object_type,
        where=all_of([_match(shape.match or {}), _where(shape.where)]),
        sort=_sort(shape.sort or {}),
        count=True,
        limit=shape.limit,
        offset=shape.offset,
    )


def _field(key: str, at: str) -> Name:
    return Name(_start(key, at), at, rooted=True, cast="declared")


def _start(key: str, at: str) -> Path:
    """`$.` and a path of the envelope name that part of the object's record. Any other key is a field."""
    if key.startswith("$."):
        with suppress(MemorixError):
            return parse_name(key, at).path
    return ("data", key)


def _match(fields: JsonObject) -> Predicate:
    check_filter(fields, "/match")
    places = {key: pointer("match", key) for key in fields}
    predicate = all_of(condition(_field(key, at), "eq", fields[key], at) for key, at in places.items())
    check_size(predicate, MOST_LEAVES, "/match")
    return predicate


def _sort(fields: JsonObject) -> tuple[SortKey, ...]:
    check_filter(fields, "/sort")
    if len(fields) > 1:
        raise invalid("/sort", 'expected one field, like {"name": "asc"}')
    for key, order in fields.items():
        if order not in ("asc", "desc"):
            raise invalid(pointer("sort", key), "expected 'asc' or 'desc'")
    return tuple(SortKey(_field(key, pointer("sort", key)), order == "desc") for key, order in fields.items())


def _where(document: JsonObject | None) -> Predicate:
    if document is None:
        return EVERYTHING
    check_filter(document, "/where")
    leaves: list[str] = []
    predicate = _node(document, "/where", 1, leaves)
    check_size(predicate, 2 * MOST_LEAVES, "/where")  # `between` is two conditions
    return predicate


def _node(node: Json, at: str, depth: int, leaves: list[str]) -> Predicate:
    if depth > DEEPEST_WHERE:
        raise invalid(at, f"where is at most {DEEPEST_WHERE} deep")
    if not isinstance(node, dict):
        raise invalid(at, "expected an object with and, or, not, or a path and an operator")
    word = next((key for key in node if key in _LOGIC), None)
    if word is None:
        leaves.append(at)
        if len(leaves) > MOST_LEAVES:
            raise invalid(at, f"at most {MOST_LEAVES} leaves allowed")
        return _leaf(node, at)
    if len(node) > 1:
        raise invalid(at, f"{word!r} cannot have another key beside it")
    at, inner = at + pointer(word), node[word]
    if word == "not":
        return Not(_node(inner, at, depth + 1, leaves))
    if not isinstance(inner, list) or not inner:
        raise invalid(at, "expected a non-empty array")
    parts = tuple(_node(each, at + pointer(index), depth + 1, leaves) for index, each in enumerate(inner))
    return all_of(parts) if word == "and" else AnyOf(parts)


def _leaf(leaf: JsonObject, at: str) -> Predicate:
    known = ("path", "as", *_OPERATORS)
    for key in leaf:
        if key not in known:
            raise invalid(at + pointer(key), "unknown field" + suggestion(key, (*known, *_LOGIC)))
    name = _name(leaf, at)
    words: list[Any] = [key for key in leaf if key in _OPERATORS]
    if len(words) != 1:
        raise invalid(at, f"expected exactly one of {', '.join(_OPERATORS)}")
    word = words[0]
    at, operand = at + pointer(word), leaf[word]
    if word == "in" and isinstance(operand, list) and len(operand) > MOST_IN_ITEMS:
        raise invalid(at, f"at most {MOST_IN_ITEMS} items allowed")
    if word != "between":
        return condition(name, word, operand, at)
    if not isinstance(operand, list) or len(operand) != 2:
        raise invalid(at, "expected [least, greatest]")
    least, greatest = operand
    return all_of([condition(name, "gte", least, f"{at}/0"), condition(name, "lte", greatest, f"{at}/1")])


def _name(leaf: JsonObject, at: str) -> Name:
    path, cast = leaf.get("path"), leaf.get("as")
    if not isinstance(path, list) or not path or not all(isinstance(segment, str) for segment in path):
        raise invalid(f"{at}/path", 'expected a non-empty array of names, like ["address", "city"]')
    if cast is not None and cast not in _CASTS:
        raise invalid(f"{at}/as", f"expected one of {', '.join(_CASTS)}")
    first, *others = checked_path(tuple(path), f"{at}/path")
    return Name((*_start(first, f"{at}/path"), *others), f"{at}/path", rooted=True, cast=cast)
