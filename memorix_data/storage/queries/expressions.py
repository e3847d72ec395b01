"""Aggregation expressions that agree with `planning.evaluation`. Callers' text is always a `$literal`."""

from collections.abc import Iterator

from memorix_data.format.paths import Path
from memorix_data.format.times import TIME_PATTERN
from memorix_data.format.values import Json, JsonObject
from memorix_data.grammar.predicates import Term
from memorix_data.planning.casts import NUMBER_PATTERN
from memorix_data.planning.order import Rank, signed

ABSENT = "$$REMOVE"
_NUMBERS = ["int", "long", "double"]


def is_plain(path: Path) -> bool:
    """Whether MongoDB's dotted notation can spell the path."""
    return all(segment and segment[0] != "$" and "." not in segment for segment in path)


def possible_arrays(path: Path) -> list[Path]:
    """The path's parents that may be arrays, which MongoDB would look into and a query must not."""
    is_object = not path[0].startswith(("_history", "associated"))
    return [path[:length] for length in range(2 if is_object else 1, len(path))]


def value(term: Term) -> Json:
    stored = _stored(term.path)
    return _let(stored, _CASTS[term.cast]) if term.cast else stored


def _stored(path: Path) -> Json:
    if is_plain(path) and not possible_arrays(path):
        return "$" + ".".join(path)
    parent: Json = "$$ROOT"
    for segment in path[:-1]:
        parent = _field(parent, segment)
    # A field of null is null, so the last parent is checked.
    return _let(parent, {"$cond": [has_type("$$v", "object"), _field("$$v", path[-1]), ABSENT]})


def _field(parent: Json, key: str) -> JsonObject:
    return {"$getField": {"field": {"$literal": key}, "input": parent}}


def _let(bound: Json, body: Json) -> JsonObject:
    return {"$let": {"vars": {"v": bound}, "in": body}}


def has_type(expression: Json, *types: str) -> JsonObject:
    return {"$in": [{"$type": expression}, list(types)]}


def _by_type(*cases: tuple[list[str], Json], default: Json = ABSENT) -> JsonObject:
    branches = [{"case": has_type("$$v", *types), "then": then} for types, then in cases]
    return {"$switch": {"branches": branches, "default": default}}


def _whole(pattern: str) -> JsonObject:
    return {"input": "$$v", "regex": rf"\A(?:{pattern})\z"}


def _captured(index: int, default: str) -> JsonObject:
    return {"$ifNull": [{"$arrayElemAt": ["$$v.captures", index]}, default]}


_IS_LEAP = {"$eq": [_captured(2, ""), "60"]}
_SECOND = {"$cond": [_IS_LEAP, "59", _captured(2, "00")]}
_TEXT = {"$concat": [_captured(0, ""), "T", _captured(1, "00:00"), ":", _SECOND, _captured(4, "Z")]}
_FRACTION = {"$toLong": {"$substrBytes": [{"$concat": [_captured(3, ""), "000000"]}, 0, 6]}}
_MICROSECONDS = {
    "$add": [
        {"$multiply": [{"$toLong": {"$dateFromString": {"dateString": _TEXT, "onError": None}}}, 1000]},
        {"$cond": [_IS_LEAP, 999_999, _FRACTION]},
    ]
}
_INSTANT = _let(
    {"$regexFind": _whole(TIME_PATTERN)}, {"$cond": ["$$v", {"$ifNull": [_MICROSECONDS, ABSENT]}, ABSENT]}
)
_PARSED_NUMBER = {"$convert": {"input": "$$v", "to": "double", "onError": ABSENT}}
_CASTS = {
    "text": _by_type((["string", "bool", *_NUMBERS], {"$toString": "$$v"})),
    "number": _by_type(
        (_NUMBERS, "$$v"),
        (["string"], {"$cond": [{"$regexMatch": _whole(NUMBER_PATTERN)}, _PARSED_NUMBER, ABSENT]}),
    ),
    "boolean": {
        "$cond": [{"$in": ["$$v", [True, False, "true", "false"]]}, {"$in": ["$$v", [True, "true"]]}, ABSENT]
    },
    "datetime": _by_type((["string"], _INSTANT)),
}


def sort_key(term: Term, descending: bool) -> JsonObject:
    """`rank` ascends. `value` orders within a rank, and is absent for the ranks whose values all tie."""
    ranks = {
        Rank.NUMBER: _NUMBERS,
        Rank.STRING: ["string"],
        Rank.BOOLEAN: ["bool"],
        Rank.CONTAINER: ["object", "array"],
    }
    cases = [
        (
            types,
            {
                "rank": {"$literal": signed(rank, descending)},
                "value": ABSENT if rank is Rank.CONTAINER else "$$v",
            },
        )
        for rank, types in ranks.items()
    ]
    return _let(value(term), _by_type(*cases, default={"rank": {"$literal": int(Rank.NULL)}}))


def equals(expression: Json, operand: Json) -> JsonObject:
    """Equality part by part, because MongoDB's own depends on the order of keys."""
    return _let(expression, {"$and": list(_equalities("$$v", operand))})


def _equalities(expression: Json, operand: Json) -> Iterator[JsonObject]:
    # MongoDB may evaluate the parts of an `$and` in any order, so none of them may fail on a wrong type.
    if isinstance(operand, dict):
        size = {"$cond": [has_type("$$v", "object"), {"$size": {"$objectToArray": "$$v"}}, -1]}
        yield {"$eq": [_let(expression, size), len(operand)]}
        for key, part in operand.items():
            yield from _equalities(_field(expression, key), part)
    elif isinstance(operand, list):
        size = {"$cond": [{"$isArray": "$$v"}, {"$size": "$$v"}, -1]}
        yield {"$eq": [_let(expression, size), len(operand)]}
        for index, part in enumerate(operand):
            yield from _equalities({"$arrayElemAt": [_as_array(expression), index]}, part)
    else:
        yield {"$eq": [expression, {"$literal": operand}]}


def _as_array(expression: Json) -> JsonObject:
    return _let(expression, {"$cond": [{"$isArray": "$$v"}, "$$v", []]})


def has_element(expression: Json, operand: Json) -> JsonObject:
    return {"$anyElementTrue": [{"$map": {"input": _as_array(expression), "in": equals("$$this", operand)}}]}


def has_text(expression: Json, text: str) -> JsonObject:
    found = {"$gte": [{"$indexOfBytes": ["$$v", {"$literal": text}]}, 0]}
    return _let(expression, {"$cond": [has_type("$$v", "string"), found, False]})
