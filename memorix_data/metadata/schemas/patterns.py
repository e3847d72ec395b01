"""A schema's patterns, run in time linear in the text.

A pattern that the validator's linear engine takes is run as it is written. Any other is read as ECMA-262
and restated as a small JSON Schema over patterns that the engine does take.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import jsonschema_rs

from memorix_data.format.limits import MIB, Limit
from memorix_data.format.values import JsonObject
from memorix_data.metadata.schemas.graph import Allowance, UnsafeSchemaError

LARGEST_AS_WRITTEN = 2 * MIB
_SIZES = (16 * 1024, 128 * 1024, LARGEST_AS_WRITTEN, 16 * MIB)
"""Compiled, in bytes. A pattern is charged for each that it is tried in."""

_COUNT = re.compile(r"\{(\d{1,9})(?:,(\d{0,9}))?\}")
_WIDTH_TOKEN = re.compile(_COUNT.pattern + r"|\\[pP]\{\w{0,40}\}|\\.|\[(?:\\.|[^\\\]]){0,200}\]|.", re.DOTALL)
_ESCAPE = r"\\[pPu]\{[\w=]{1,60}\}|\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2}|\\c[A-Za-z]|\\0\d?|\\."
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[(?:\\.|[^\\\]])*+(?:\]|\\?\Z)|\(\?(?:[:=!]|<\w+>)?|\{{\d+(?:,\d*)?\}}|.",
    re.DOTALL | re.ASCII,
)
_CLASS = re.compile(r"\[(\^?)((?:\\.|[^\\\]])*+)\]", re.DOTALL)
_MEMBER = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL | re.ASCII)
_SET = re.compile(r"\\[dDsSwW]|\\[pP]\{.+")
_SPECIAL = r"\.+*?()|[]{}^$&-~"
_LOOK_AHEADS = ("(?=", "(?!")
_RESPELLED = {
    ".": r"[^\n\r\u2028\u2029]",
    "[]": r"[^\s\S]",
    "[^]": r"[\s\S]",
    r"\b": r"(?-u:\b)",
    r"\B": r"(?-u:\B)",
}


class Pattern(NamedTuple):
    matches: Callable[[str], bool]
    width: int
    restated: bool


def compile_pattern(source: str, allowance: Allowance) -> Pattern:
    looks_ahead = source.startswith("^") and source.startswith(_LOOK_AHEADS, 1)
    if not looks_ahead and (validator := _compiled({"pattern": source}, [source], _SIZES[:-1], allowance)):
        return Pattern(validator.is_valid, pattern_width(source), restated=False)
    try:
        allowance.spend(len(source))
        alternatives = [list(_conditions(each)) for each in _alternatives(_TOKEN.findall(source))]
    except ValueError as error:
        raise UnsafeSchemaError(f"the pattern {source[:200]!r} {error}") from None
    parts = [each.get("not", each)["pattern"] for conditions in alternatives for each in conditions]
    schema = {"anyOf": [{"allOf": conditions} for conditions in alternatives]}
    if not (validator := _compiled(schema, parts, _SIZES, allowance)):
        raise UnsafeSchemaError(f"the pattern {source[:200]!r} is malformed or too large")
    return Pattern(validator.is_valid, sum(map(pattern_width, parts)), restated=True)


def pattern_width(pattern: str) -> int:
    """About how many states a match may hold at once: the pattern's length with its counts written out."""
    open_groups, last = [0], 0
    for token in _WIDTH_TOKEN.finditer(pattern):
        if token[1]:
            repeated = min(last * max(int(token[1]), int(token[2] or 0), 1), Limit.RECORD.most)
            open_groups[-1] += repeated - last
            last = repeated
        elif token[0] == "(":
            open_groups.append(0)
        else:
            last = open_groups.pop() if token[0] == ")" and len(open_groups) > 1 else 1
            open_groups[-1] += last
    return sum(open_groups)


def _compiled(
    schema: JsonObject, patterns: list[str], sizes: tuple[int, ...], allowance: Allowance
) -> jsonschema_rs.Validator | None:
    for size in sizes:
        allowance.spend(sum(size // 100 + _reading_cost(each) for each in patterns))
        try:
            return jsonschema_rs.validator_for(schema, pattern_options=jsonschema_rs.RegexOptions(size))
        except jsonschema_rs.ValidationError:
            continue
    return None


def _reading_cost(pattern: str) -> int:
    """The engine's size limit bounds none of this, since it applies only once the pattern is read."""
    escapes = Counter(re.findall(r"\\(.)", pattern.lower()))
    # The pattern is parsed again after each of these is written out.
    replaced = sum(escapes[letter] for letter in "dwsc")
    parsed = replaced * (len(pattern) + 12 * replaced + 200 * escapes["s"])
    # To ignore case, every character of a class is visited.
    folded = pattern.count("[") + escapes["p"] + replaced if re.search(r"\(\?[a-zA-Z]{0,7}i", pattern) else 0
    return len(pattern) + parsed // 100 + 100 * escapes["p"] + 2000 * folded


def _depths(tokens: list[str]) -> Iterator[int]:
    """The groups that are open after each token."""
    return accumulate(token.startswith("(") - (token == ")") for token in tokens)


def _alternatives(tokens: list[str]) -> list[list[str]]:
    bars = [n for n, depth in enumerate(_depths(tokens)) if depth == 0 and tokens[n] == "|"]
    return [tokens[before + 1 : after] for before, after in pairwise([-1, *bars, len(tokens)])]


def _conditions(tokens: list[str]) -> Iterator[JsonObject]:
    """A look-ahead straight after `^` reads from the start of the text, whatever the rest matches."""
    start, ends = 1, (n for n, depth in enumerate(_depths(tokens)) if n and depth == 0)
    while tokens[:1] == ["^"] and start < len(tokens) and tokens[start] in _LOOK_AHEADS:
        end = next(ends, None)
        if end is None or any(map(_repeats, tokens[end + 1 : end + 2])):
            raise ValueError("is malformed: a look-ahead is repeated, or not closed")
        condition = {"pattern": f"^(?:{''.join(map(_spelled, tokens[start + 1 : end]))})"}
        yield condition if tokens[start] == "(?=" else {"not": condition}
        start = end + 1
    yield _with_count_as_length(tokens[:1] + tokens[start:])


def _with_count_as_length(tokens: list[str]) -> JsonObject:
    """The engine writes a count out, which for a class as large as `\\p{L}` takes megabytes."""
    lengths = {}
    match tokens:
        case ["^", *fixed, last, count, "$"] if (found := _COUNT.fullmatch(count)) and all(
            map(_is_one_character, [*fixed, last])
        ):
            lengths["minLength"] = len(fixed) + int(found[1])
            if found[2] != "":
                lengths["maxLength"] = len(fixed) + int(found[2] or found[1])
                if lengths["maxLength"] < lengths["minLength"]:
                    raise ValueError(f"is malformed: {count} counts down")
            tokens = ["^", *fixed, last, "*", "$"]
    return {"pattern": "".join(map(_spelled, tokens)), **lengths}


def _repeats(token: str) -> bool:
    return token in ("*", "+", "?") or (token.startswith("{") and token != "{")


def _is_one_character(token: str) -> bool:
    return not (_repeats(token) or token[0] in "()|^$" or token in (r"\b", r"\B"))


def _spelled(token: str) -> str:
    """So that the engine gives it the meaning that ECMA-262 does."""
    if token in _RESPELLED:
        return _RESPELLED[token]
    if token in (*_LOOK_AHEADS, "(?") or re.fullmatch(r"\\[1-9k]", token):
        raise ValueError(
            "needs backtracking, which cannot run in bounded time: use no backreference, look-behind or "
            "inline flag, and look-aheads only straight after ^"
        )
    if token.startswith("["):
        if not (found := _CLASS.fullmatch(token)):
            raise ValueError("is malformed: a class is not closed")
        return f"[{found[1]}{_MEMBER.sub(_member, found[2])}]"
    return _character(token) if _is_one_character(token) else token


def _member(found: re.Match[str]) -> str:
    """Beside a set such as `\\w`, a hyphen is no range."""
    ends = [each for each in found.groups() if each]
    return (r"\-" if any(map(_SET.fullmatch, ends)) else "-").join(map(_character, ends))


def _character(token: str) -> str:
    if token in (r"\0", r"\b"):
        return r"\x00" if token == r"\0" else r"\x08"
    if len(token) > 2 or re.fullmatch(r"\\[dDsSwWfnrtv]", token):
        return token
    if token == "\\" or re.fullmatch(r"\\[A-Za-z0-9]", token):
        raise ValueError(f"is malformed: {token} is no escape of ECMA-262")
    return "\\" + token[-1] if token[-1] in _SPECIAL else token[-1]
