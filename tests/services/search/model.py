"""The query language as its guide words it, with nothing shared with the service."""

from datetime import UTC, date, datetime
from fractions import Fraction
from functools import cmp_to_key
from zoneinfo import ZoneInfo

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
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)).total_seconds()


def day(value):
    return ABSENT if instant(value) is ABSENT else value[:10]


TIMES = {"when": instant, "day": day}
"""The paths that are declared `datetime` and `date`, with what they compare as."""


def fold(value):
    """Simple case folding, of the letters that the tests use."""
    if isinstance(value, list):
        return [fold(each) if isinstance(each, str) else each for each in value]
    table = str.maketrans("ABKSÉẞΣς\u212a\u017f", "abkséßσσks")
    return value.translate(table) if isinstance(value, str) else value


def passes(value, operator, operand, is_time=None):
    match operator:
        case "$size":
            return isinstance(value, list) and holds(len(value), operand)
        case "$any" | "$all":
            combine = any if operator == "$any" else all
            return isinstance(value, list) and combine(element_matches(operand, each) for each in value)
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
        value, operand = is_time(value), is_time(operand)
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


def holds(value, operators, is_time=None):
    operators = dict(operators)
    ignores_case = operators.pop("$ignoreCase", False)
    return all(
        passes(fold(value), operator, fold(operand))
        if ignores_case and operator in ("$eq", "$ne", "$in", "$nin", "$contains", "$prefix")
        else passes(value, operator, operand, is_time)
        for operator, operand in operators.items()
    )


def element_matches(test, element):
    if all(key.startswith("$") and key not in ("$and", "$or", "$not") for key in test):
        return holds(element, test)
    return matches(test, lambda path: dig(element, path.split(".")))


def matches(where, read, joined=None):
    """`read` gives the value at a path, and `joined` the answer to a `$has` or `$related`."""

    def entry_holds(key, entry):
        if key in ("$and", "$or"):
            return {"$and": all, "$or": any}[key](matches(each, read, joined) for each in entry)
        if key == "$not":
            return not matches(entry, read, joined)
        return joined(key, entry) if key in ("$has", "$related") else holds(read(key), entry, TIMES.get(key))

    return all(entry_holds(*each) for each in where.items())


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


def bucket(value, key):
    """The start of the value's bucket, or None."""
    if "width" in key:
        width = Fraction(str(key["width"]))
        return float(Fraction(str(value)) // width * width) if kind(value) == "number" else None
    if instant(value) is ABSENT:
        return None
    local = datetime.fromtimestamp(instant(value), ZoneInfo(key.get("timeZone", "UTC")))
    if key["by"] == "hour":
        return local.replace(minute=0, second=0, microsecond=0).isoformat().replace("+00:00", "Z")
    on = date.fromisoformat(value[:10]) if len(value) == 10 or key["path"] == "day" else local.date()
    return {
        "day": on,
        "week": date.fromisocalendar(*on.isocalendar()[:2], 1),
        "month": date(on.year, on.month, 1),
        "quarter": date(on.year, (on.month - 1) // 3 * 3 + 1, 1),
        "year": date(on.year, 1, 1),
    }[key["by"]].isoformat()


def measured(op, values, is_time=None):
    values = [each for each in values if kind(each) != "null"]
    numbers = [each for each in values if kind(each) == "number"]
    if op in ("count", "sum", "avg"):
        return {
            "count": len(values),
            "sum": sum(numbers),
            "avg": sum(numbers) / len(numbers) if numbers else None,
        }[op]
    compared = [(is_time(each) if is_time else each, each) for each in values]
    if op == "distinct":
        same = [(False, each) if time is ABSENT else (True, time) for time, each in compared]
        return sum(not any(a[0] == b[0] and equal(a[1], b[1]) for b in same[:n]) for n, a in enumerate(same))
    ranked = [(TYPES.index(kind(time)), time, each) for time, each in compared if kind(time) in TYPES]
    return {"min": min, "max": max}[op](ranked)[2] if ranked else None
