"""LangGraph's filters, as the service's."""

from collections.abc import Iterator, Mapping

from memorix_client.replies import Json, JsonObject

_COMPARISONS = ("$gt", "$gte", "$lt", "$lte")
_NO_OBJECT = ({"$in": [None, True, False]}, {"$gte": 0}, {"$lt": 0}, {"$prefix": ""}, {"$size": {"$gte": 0}})
"""Every other value passes one of these."""


def conditions(wanted: Mapping[str, Json], parent: str = "data.value") -> Iterator[JsonObject]:
    """Filters that all hold of a value that has what is `wanted`."""
    for key, test in wanted.items():
        if parent.endswith("\\"):
            raise ValueError(f"a filter cannot look inside a key that ends with a backslash: {parent!r}")
        path = parent + "." + key.replace(".", "\\.")
        if not isinstance(test, Mapping):
            if _holds_an_object(test):
                raise ValueError(
                    f'the filter of {key!r} has an object in a list; match it with {{"$eq": ...}}'
                )
            yield _equal(path, test)
        elif any(name.startswith("$") for name in test):
            yield from (_operation(path, name, operand) for name, operand in test.items())
        else:
            yield {path: {"$exists": True}, "$not": {"$or": [{path: each} for each in _NO_OBJECT]}}
            yield from conditions(test, path)


def _operation(path: str, name: str, operand: Json) -> JsonObject:
    if name in _COMPARISONS:
        return {path: {name: operand}}
    if name not in ("$eq", "$ne"):
        raise ValueError(f"{name!r} is not one of a filter's operators: $eq, $ne, {', '.join(_COMPARISONS)}")
    return _equal(path, operand) if name == "$eq" else {"$not": _equal(path, operand)}


def _equal(path: str, operand: Json) -> JsonObject:
    """To LangGraph, an absent key is None."""
    equal = {path: {"$eq": operand}}
    return {"$or": [equal, {path: {"$exists": False}}]} if operand is None else equal


def _holds_an_object(test: Json) -> bool:
    return isinstance(test, Mapping) or (isinstance(test, list | tuple) and any(map(_holds_an_object, test)))
