"""The query language as its guide words it, with nothing shared with the service."""

from datetime import UTC, datetime
from functools import cmp_to_key

ABSENT = object()
TYPES = ["number", "string", "boolean"]


def kind(value):
    if value is ABSENT or value is None:
        return "null"
    return {bool: "boolean", int: "number", float: "number", str: "string"}.get(type(value), "container")


def dig(data, segments):
    for segment in segments:
        if not isinstance(data, dict) or segment not in data:
            return ABSENT
        data = data[segment]
    return data


def equal(a, b):
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(equal(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(equal, a, b))
    return a is not ABSENT and kind(a) == kind(b) and a == b


def instant(value):
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return ABSENT
    if moment.tzinfo is None and len(value) > 10:
        return ABSENT
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)).total_seconds()


def passes(value, operator, operand, is_time=False):
    match operator:
        case "$exists":
            return (value is not ABSENT) == operand
        case "$ne":
            return not passes(value, "$eq", operand, is_time)
        case "$in" | "$nin":
            return any(passes(value, "$eq", each, is_time) for each in operand) == (operator == "$in")
        case "$prefix":
            return isinstance(value, str) and value[: len(operand)] == operand
        case "$contains" if isinstance(value, list):
            return any(equal(each, operand) for each in value)
        case "$contains":
            return kind(value) == kind(operand) == "string" and value.find(operand) >= 0
    if is_time and operand is not None:
        value, operand = instant(value), instant(operand)
    if operator == "$eq":
        return equal(value, operand)
    if kind(value) != kind(operand):
        return False
    return {
        "$gt": value > operand,
        "$gte": value >= operand,
        "$lt": value < operand,
        "$lte": value <= operand,
    }[operator]


def matches(where, read):
    """`read` gives the value at a path. The path `when` is declared a datetime."""
    return all(
        {"$and": all, "$or": any}[key](matches(each, read) for each in entry)
        if key in ("$and", "$or")
        else all(passes(read(key), operator, operand, key == "when") for operator, operand in entry.items())
        for key, entry in where.items()
    )


def in_order(readers, sort):
    """The addresses of `readers`, sorted."""

    def compare(left, right):
        for key in sort:
            a, b = (readers[each](key["path"]) for each in (left, right))
            if key["path"] == "when":
                a, b = instant(a), instant(b)
            tails = [{"container": 1, "null": 2}.get(kind(each), 0) for each in (a, b)]
            if tails[0] != tails[1]:
                return tails[0] - tails[1]
            if not tails[0] and not equal(a, b):
                before = a < b if kind(a) == kind(b) else TYPES.index(kind(a)) < TYPES.index(kind(b))
                return -1 if before == (key["order"] == "asc") else 1
        return -1 if left < right else 1

    return sorted(readers, key=cmp_to_key(compare))
