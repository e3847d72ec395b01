"""JSON values: reading them, comparing them, and knowing which MongoDB can hold."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final, TypeAlias

import orjson

from memorix_data.errors import Code, Issue, MemorixError, pointer
from memorix_data.format.limits import Limit

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

MISSING: Final[Any] = object()
"""Stands for an absent value, which differs from null."""

_INT64 = 2**63
_MOST_FAULTS = 100


def parse_json(text: bytes, parse_float: Callable[[str], Json] | None = None) -> Json:
    """Read UTF-8, -16 or -32 JSON. Unstorable values survive, so that `check_storable` can name them."""
    try:
        return json.loads(text, parse_float=parse_float)
    except json.JSONDecodeError as error:
        place = {"line": error.lineno, "column": error.colno}
        message = f"Not JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        raise MemorixError(Code.BAD_JSON, message, (), **place) from None
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        place = {"line": before.count(b"\n") + 1, "column": len(before) - before.rfind(b"\n")}
        message = (
            f"Not {error.encoding} text at line {place['line']}, column {place['column']}; save as UTF-8."
        )
        raise MemorixError(Code.BAD_JSON, message, (), **place) from None
    except RecursionError:
        raise Limit.NESTING.exceeded() from None
    except ValueError:
        raise MemorixError(Code.BAD_JSON, "A number has too many digits to read.") from None


def check_storable(value: Json, code: Code, issue_code: str | None = None, at: str = "") -> None:
    """Refuse, as `code`, what MongoDB would round, reject or nest too deeply."""
    if faults := unstorable(value, issue_code or code.name, at):
        raise MemorixError.of(code, faults)


def storable_text(value: Json, code: Code, issue_code: str) -> bytes:
    """`value` as JSON, after `check_storable`. The text of most values shows at once that they would pass."""
    with suppress(TypeError):  # a large integer, or half of a surrogate pair
        text = orjson.dumps(value, option=orjson.OPT_STRICT_INTEGER)
        is_shallow = text.count(b"{") + text.count(b"[") <= Limit.NESTING.most
        # NaN and the infinities are written as null.
        if is_shallow and b"\\u0000" not in text and (b"null" not in text or orjson.loads(text) == value):
            return text
    check_storable(value, code, issue_code)
    return orjson.dumps(value)


def unstorable(value: Json, issue_code: str, at: str = "") -> list[Issue]:
    """The places in `value` that MongoDB cannot hold exactly. Raises past the nesting limit."""
    faults: list[tuple[tuple[str | int, ...], str]] = []
    if isinstance(value, dict | list):
        _walk(value, (), faults, at)
    elif problem := _scalar_problem(value):
        faults.append(((), problem))
    return [Issue(at + pointer(*place), issue_code, problem) for place, problem in faults[:_MOST_FAULTS]]


def _walk(
    container: JsonObject | list[Json],
    place: tuple[str | int, ...],
    faults: list[tuple[tuple[str | int, ...], str]],
    at: str,
) -> None:
    if len(place) >= Limit.NESTING.most:
        raise Limit.NESTING.exceeded(at + pointer(*place))
    if isinstance(container, dict):
        keys = "".join(container)
        if "\0" in keys or not keys.isascii():
            faults.extend(((*place, key), why) for key in container if (why := _key_problem(key)))
    for key, child in container.items() if isinstance(container, dict) else enumerate(container):
        kind = type(child)
        if kind is str and child.isascii():
            continue
        if kind is dict or kind is list:
            _walk(child, (*place, key), faults, at)
        elif (problem := _scalar_problem(child)) and len(faults) < _MOST_FAULTS:
            faults.append(((*place, key), problem))


def _key_problem(key: str) -> str | None:
    return "a key cannot hold NUL" if "\0" in key else _scalar_problem(key)


def _scalar_problem(value: Json) -> str | None:
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            return "the text holds half of a surrogate pair; was it cut inside a character?"
    elif isinstance(value, int):
        if not -_INT64 <= value < _INT64:
            return "the integer does not fit in 64 bits; send it as a string"
    elif isinstance(value, float) and not math.isfinite(value):
        return "NaN and infinite numbers cannot be stored"
    return None


def same(left: Json, right: Json) -> bool:
    """Whether two values are one JSON value, key order aside. `1`, `1.0` and `true` all differ."""
    return bool(left == right) and same_types(left, right)


def same_types(left: Json, right: Json) -> bool:
    """The rest of `same`, for values that Python finds equal."""
    if left is right:
        return True
    if isinstance(left, dict):
        return all(type(value) is str or same_types(value, right[key]) for key, value in left.items())
    if isinstance(left, list):
        return all(type(value) is str or same_types(value, right[n]) for n, value in enumerate(left))
    return type(left) is type(right)


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def type_name(value: Json) -> str:
    """The JSON name of a value's type, for messages."""
    names = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
    return names.get(type(value), "null")
