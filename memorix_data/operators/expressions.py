"""The pieces of MongoDB's expressions and filters. Callers' text is always a `$literal`.

An expression about one value reads it from `VALUE`, which `let` binds.
"""

from collections.abc import Iterator

from memorix_data.format.paths import Path
from memorix_data.format.values import Json, JsonObject

VALUE = "$$v"
ABSENT = "$$REMOVE"
NEVER: JsonObject = {"_id": {"$in": []}}
NOT_AN_ARRAY = {"$not": {"$type": "array"}}
BSON_TYPES = {"number": ("int", "long", "double"), "boolean": ("bool",)}
"""For the JSON types whose names differ."""


def every(*conditions: JsonObject) -> JsonObject:
    parts = [each for each in conditions if each]
    return {"$and": parts} if len(parts) > 1 else parts[0] if parts else {}


def some(*conditions: JsonObject) -> JsonObject:
    return {"$or": list(conditions)} if len(conditions) > 1 else conditions[0] if conditions else NEVER


def is_plain(path: Path) -> bool:
    """Whether MongoDB's dotted notation can spell the path."""
    return all(segment and segment[0] != "$" and "." not in segment for segment in path)


def let(bound: Json, body: Json) -> JsonObject:
    return {"$let": {"vars": {"v": bound}, "in": body}}


def at_path(root: Json, path: Path) -> Json:
    """The value reached through objects alone. MongoDB's dotted notation would look into arrays."""
    if not path:
        return root
    for segment in path[:-1]:
        root = _field(root, segment)
    # A field of null is null, so the last parent is checked.
    return let(root, {"$cond": [has_type(VALUE, "object"), _field(VALUE, path[-1]), ABSENT]})


def _field(parent: Json, key: str) -> JsonObject:
    return {"$getField": {"field": {"$literal": key}, "input": parent}}


def has_type(expression: Json, *types: str) -> JsonObject:
    """`types` are JSON's, or `missing`."""
    names = [each for name in types for each in BSON_TYPES.get(name, (name,))]
    return {"$in": [{"$type": expression}, names]}


def by_type(*cases: tuple[tuple[str, ...], Json], default: Json = ABSENT) -> JsonObject:
    branches = [{"case": has_type(VALUE, *types), "then": then} for types, then in cases]
    return {"$switch": {"branches": branches, "default": default}}


def if_text(test: Json) -> JsonObject:
    return {"$cond": [has_type(VALUE, "string"), test, False]}


def whole(pattern: str) -> str:
    return rf"\A(?:{pattern})\z"


def equals(expression: Json, operand: Json) -> JsonObject:
    """Equality part by part, because MongoDB's own depends on the order of keys."""
    return let(expression, {"$and": list(_equalities(VALUE, operand))})


def _equalities(expression: Json, operand: Json) -> Iterator[JsonObject]:
    # MongoDB may evaluate the parts of an `$and` in any order, so none of them may fail on a wrong type.
    if isinstance(operand, dict):
        size = {"$cond": [has_type(VALUE, "object"), {"$size": {"$objectToArray": VALUE}}, -1]}
        yield {"$eq": [let(expression, size), len(operand)]}
        for key, part in operand.items():
            yield from _equalities(_field(expression, key), part)
    elif isinstance(operand, list):
        size = {"$cond": [{"$isArray": VALUE}, {"$size": VALUE}, -1]}
        yield {"$eq": [let(expression, size), len(operand)]}
        for index, part in enumerate(operand):
            yield from _equalities({"$arrayElemAt": [as_array(expression), index]}, part)
    else:
        yield {"$eq": [expression, {"$literal": operand}]}


def as_array(expression: Json) -> JsonObject:
    """The value if it is an array, else an empty one."""
    return let(expression, {"$cond": [{"$isArray": VALUE}, VALUE, []]})


def any_element(expression: Json, test: Json) -> JsonObject:
    """`test` reads the element as `VALUE`."""
    return {"$anyElementTrue": [{"$map": {"input": as_array(expression), "as": "v", "in": test}}]}
