"""What a JSON Schema can cost to run, found without running it.

A validator applies some subschemas to a value in place (`$ref`, `allOf`, `if` …) and others to its children.
Following both, for every key and position that the schema tells apart, gives each `Position` that a value
can have, and the worst case there. Work is counted in units of about one keyword check.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import orjson

from memorix_data.format.limits import Limit
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.schemas.graph import Allowance, SchemaGraph, Subschema, UnsafeSchemaError

LONGEST_CHAIN = 32
"""Subschemas in a row that apply to one value."""
MOST_APPLICATIONS = 1000
"""Subschemas that apply to one value."""

_UNEVALUATED = {"unevaluatedProperties", "unevaluatedItems"}
_DECIDING = {"anyOf", "oneOf", "if", "contains"}
_READ_EACH_CHARACTER = {"minLength", "maxLength", "properties", "additionalProperties", "contentMediaType"}
_QUOTED_IN_ERRORS = ("enum", "const", "not", "pattern", "required")
_PATTERN_TOKEN = re.compile(
    r"\{(\d{1,9})(?:,(\d{0,9}))?\}|\\[pP]\{\w{0,40}\}|\\.|\[(?:\\.|[^\\\]]){0,200}\]|.", re.DOTALL
)

_Applied = Counter[Subschema]
_Entered = list[tuple[Subschema, int]]


class Rates(NamedTuple):
    """What the subschemas at one position can cost."""

    per_value: int = 0
    per_character: int = 0
    """Of a string, or of an object's keys."""
    per_byte: int = 0
    """Of the whole value, its children included."""
    errors: int = 0
    quoted: int = 0
    """The bytes of the schema that those errors repeat."""


@dataclass(slots=True, eq=False)
class Position:
    rates: Rates
    children: dict[str | int | type | None, "Position"] = field(default_factory=dict)
    """By key or index; `str` and `int` for all other keys and indexes; None for the keys themselves."""

    def exceeds(self, data: Json, price: Callable[[Rates, Json], int], budget: int) -> bool:
        """Whether the prices of the values that the schema reaches add up to more than `budget`."""
        prices = (price(rates, value) for rates, value in self._reached(data))
        return any(total > budget for total in accumulate(prices))

    def _reached(self, value: Json) -> Iterator[tuple[Rates, Json]]:
        yield self.rates, value
        if (children := self.children) and isinstance(value, dict | list):
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                if inner := children.get(step) or children.get(type(step)):
                    yield from inner._reached(child)
                if isinstance(step, str) and None in children:
                    yield children[None].rates, step


def positions(graph: SchemaGraph, allowance: Allowance) -> list[Position]:
    """Every position, the root first. Raises where references cycle, chain or multiply past the caps."""
    closures = _Closures(allowance)
    rates = {node: _rates(node.keywords, allowance) for node in graph.nodes}
    for node in graph.nodes:
        closures.of(node)
    found: dict[frozenset[tuple[Subschema, int]], Position] = {}
    pending: list[tuple[Position, _Applied, int]] = []

    def position(entered: _Entered, depth: int) -> Position:
        applied = closures.applied(entered)
        key = frozenset(applied.items())
        if key not in found:
            scaled = ([rate * times for rate in rates[node]] for node, times in applied.items())
            found[key] = Position(Rates(*map(sum, zip(*scaled, strict=True))))
            if depth < Limit.NESTING.most:
                pending.append((found[key], applied, depth))
        return found[key]

    position([(graph.root, 1)], 0)
    for parent, applied, depth in pending:
        for step, entered in _children(applied, allowance):
            if entered:
                parent.children[step] = position(entered, depth + 1)
    return list(found.values())


class _Closures:
    """How often each subschema applies to a value, once one of them does."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._known: dict[Subschema, tuple[int, _Applied]] = {}

    def of(self, node: Subschema, depth: int = 0) -> tuple[int, _Applied]:
        """With the length of the longest chain from `node`."""
        if node not in self._known and depth <= LONGEST_CHAIN:
            length = max((self.of(each, depth + 1)[0] + 1 for each in node.in_place), default=0)
            inner = self.applied([(each, 1) for each in node.in_place])
            closure = Counter([node]) + inner
            if _runs_again(node, inner):
                closure = Counter({each: 3 * count for each, count in closure.items()})
            self._known[node] = length, closure
        if node not in self._known or self._known[node][0] > LONGEST_CHAIN:
            raise UnsafeSchemaError(
                f"references form a cycle, or a chain of more than {LONGEST_CHAIN} subschemas, "
                "without moving into a property or an item"
            )
        return self._known[node]

    def applied(self, entered: _Entered) -> _Applied:
        applied: _Applied = Counter()
        for node, times in entered:
            closure = self.of(node)[1]
            self._allowance.spend(2 * len(closure))
            for each, count in closure.items():
                applied[each] += count * times
        if applied.total() > MOST_APPLICATIONS:
            raise UnsafeSchemaError(
                f"references and alternatives multiply: more than {MOST_APPLICATIONS:,} subschemas "
                "can apply to one value"
            )
        return applied


def _runs_again(node: Subschema, inner: _Applied) -> bool:
    """To learn what is unevaluated, the validator repeats the subschemas whose outcome decides that."""
    return not _UNEVALUATED.isdisjoint(node.keywords) and (
        not _DECIDING.isdisjoint(node.keywords)
        or any(each.keywords.keys() & (_DECIDING | _UNEVALUATED) for each in inner)
    )


def _children(applied: _Applied, allowance: Allowance) -> Iterator[tuple[str | int | type | None, _Entered]]:
    yield None, [(each, times) for node, times in applied.items() for each in node.names]
    named: dict[str | int, _Entered] = {}
    for node, times in applied.items():
        for step, each in node.named.items():
            named.setdefault(step, []).append((each, times))
    for kind in (str, int):
        always = [(each, times) for node, times in applied.items() for each in node.every.get(kind, ())]
        rest = [(node, each, times) for node, times in applied.items() for each in node.rest.get(kind, ())]
        yield kind, always + [(each, times) for _, each, times in rest]
        for step, entered in named.items():
            if isinstance(step, kind):
                allowance.spend(len(entered) + len(rest))
                yield step, entered + always + [(each, n) for node, each, n in rest if step not in node.named]


def patterns_of(keywords: JsonObject) -> list[str]:
    own = keywords.get("pattern")
    return [*([own] if isinstance(own, str) else []), *keywords.get("patternProperties", ())]


def _rates(keywords: JsonObject, allowance: Allowance) -> Rates:
    def listed(keyword: str) -> list[Json]:
        given = keywords.get(keyword)
        return list(given.values()) if isinstance(given, dict) else given if isinstance(given, list) else []

    dependents = [*listed("dependentRequired"), *listed("dependencies"), *listed("dependentSchemas")]
    demanded = len(listed("required")) + sum(len(each) for each in dependents if isinstance(each, list))
    # Strings and integers in an enum are looked up; anything else is compared in turn.
    compared = 0 if {*map(type, listed("enum"))} in ({str}, {int}) else 25 * len(listed("enum"))
    divided = 500 if isinstance(keywords.get("multipleOf"), float) else 0
    quoted = sum(len(orjson.dumps(keywords[key])) for key in _QUOTED_IN_ERRORS if key in keywords)
    allowance.spend(quoted // 100 + sum(map(len, patterns_of(keywords))))
    return Rates(
        per_value=1 + demanded + len(dependents) + compared + divided,
        per_character=bool(keywords.keys() & _READ_EACH_CHARACTER)
        + sum(map(pattern_width, patterns_of(keywords))),
        per_byte=2 * (keywords.get("uniqueItems") is True),
        errors=1 + demanded,
        quoted=quoted,
    )


def pattern_width(pattern: str) -> int:
    """About how many states a match may hold at once: the pattern's length with its counts written out."""
    open_groups, last = [0], 0
    for token in _PATTERN_TOKEN.finditer(pattern):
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
