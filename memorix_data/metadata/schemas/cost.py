"""What a JSON Schema can cost to run, found without running it.

A validator applies some subschemas to a value in place (`$ref`, `allOf`, `if` …) and others to its children.
Following both, for every key and position that the schema tells apart, gives each `Position` that a value
can have, and the worst case there. Work is counted in units of about one keyword check.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import orjson

from memorix_data.format.limits import Limit
from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.schemas.graph import Allowance, SchemaGraph, Subschema, UnsafeSchemaError
from memorix_data.metadata.schemas.patterns import Pattern

MOST_WORK = 32 * Limit.RECORD.most
"""Per record."""
LONGEST_CHAIN = 32
"""Subschemas in a row that apply to one value."""
MOST_APPLICATIONS = 1000
"""Subschemas that apply to one value."""

_MOST_REPEATS = 10
"""Past `MOST_APPLICATIONS`, how often each may apply on average. A union that is merely wide stays below."""
_MOST_TARGETS = 1000
"""The validator compiles references by recursion, which a longer chain can crash."""
_LONGEST_SEARCH = 1_000_000
"""For positions, in steps of the allowance."""
_CALL_TO_PYTHON = 150
_UNEVALUATED = {"unevaluatedProperties", "unevaluatedItems"}
_DECIDING = {"anyOf", "oneOf", "if", "contains"}
_READ_EACH_CHARACTER = {"minLength", "maxLength", "properties", "additionalProperties", "contentMediaType"}
_QUOTED_IN_ERRORS = ("enum", "const", "not", "pattern", "required")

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

    def work(self, value: Json) -> int:
        characters = (
            len(value) if isinstance(value, str) else sum(map(len, value)) if isinstance(value, dict) else 0
        )
        whole = self.per_byte and self.per_byte * len(orjson.dumps(value))
        return self.per_value + self.per_character * characters + whole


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


def positions(graph: SchemaGraph, rates: Mapping[Subschema, Rates], allowance: Allowance) -> list[Position]:
    """Every position, the root first; none where the validator's worst case is too bad, or too long to find.

    Raises where references cycle, chain or multiply past the caps on one value.
    """
    closures = _Closures(allowance)
    for node in graph.nodes:
        closures.of(node)
    if len({id(each.keywords) for each in graph.targets if each.keywords}) > _MOST_TARGETS:
        return []
    floor = allowance.steps - _LONGEST_SEARCH
    found: dict[frozenset[tuple[Subschema, int]], Position] = {}
    pending: list[tuple[Position, _Applied, int]] = []

    def position(entered: _Entered, depth: int) -> Position | None:
        applied = closures.applied(entered)
        if applied.total() > MOST_APPLICATIONS or allowance.steps < floor:
            return None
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
                if not (child := position(entered, depth + 1)):
                    return []
                parent.children[step] = child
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
            if inner.total() > max(MOST_APPLICATIONS, _MOST_REPEATS * len(inner)):
                raise UnsafeSchemaError(
                    f"references and alternatives multiply: more than {MOST_APPLICATIONS:,} subschemas "
                    "can apply to one value"
                )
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


def rates_of(
    keywords: JsonObject, patterns: Mapping[str, Pattern], allowance: Allowance, *, restating: bool
) -> Rates:
    """Where one of a schema's patterns is restated, the validator calls back for all of them."""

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
    own = [patterns[each] for each in patterns_of(keywords)]
    called = _CALL_TO_PYTHON * len(own) * restating
    return Rates(
        per_value=1 + demanded + len(dependents) + compared + divided + called,
        per_character=bool(keywords.keys() & _READ_EACH_CHARACTER) + sum(each.width for each in own),
        per_byte=2 * (keywords.get("uniqueItems") is True),
        errors=1 + demanded,
        quoted=quoted,
    )
