"""Checking a record one subschema at a time, for schemas that the validator cannot safely run whole.

Where two alternatives recurse into the same child, the validator's work doubles with each level of the
record. Here a reference's target is applied to a value once, and the work is counted as it is done.
The validator still judges each keyword that holds no subschema.
"""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jsonschema_rs
import orjson

from memorix_data.format.values import Json, JsonObject
from memorix_data.metadata.schemas.cost import MOST_WORK, Rates
from memorix_data.metadata.schemas.graph import REFERENCES, Allowance, SchemaGraph, Subschema
from memorix_data.metadata.schemas.patterns import Pattern

TOO_HEAVY = "too large to check against this schema in bounded time; split the record"

_PER_APPLICATION = 250
_PER_MEMBER = 20
"""Of the value or of the subschema. These costs are in the units of `Rates`."""
_PER_KEPT = 100
"""Of the evaluated keys that are remembered, which bounds their memory."""
_VALIDATORS: dict[str, Any] = {
    "draft-04": jsonschema_rs.Draft4Validator,
    "draft-06": jsonschema_rs.Draft6Validator,
    "draft-07": jsonschema_rs.Draft7Validator,
    "draft2019-09": jsonschema_rs.Draft201909Validator,
    "draft2020-12": jsonschema_rs.Draft202012Validator,
}
"""By name. The names sort by age."""
_SINCE = {
    **dict.fromkeys(("const", "contains", "propertyNames"), "draft-06"),
    **dict.fromkeys(("if", "then", "else"), "draft-07"),
    **dict.fromkeys(("dependentSchemas", "minContains", "maxContains", "$recursiveRef"), "draft2019-09"),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), "draft2019-09"),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), "draft2020-12"),
}
_ASSERTIONS = {
    *("enum", "const", "multipleOf", "uniqueItems", "required", "dependentRequired"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "contentEncoding", "contentMediaType"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
}
_WRONG_TYPE, _WRONG_TAG, _OTHER = range(3)


class Fault(NamedTuple):
    cause: str | tuple[jsonschema_rs.Validator, Json]
    """Most faults only rule out an alternative, so the validator is asked for its words later."""
    path: tuple[str | int, ...] = ()
    nearness: int = _OTHER
    """Of a union's alternatives, the one that came nearest is likely the one that was meant."""

    @property
    def message(self) -> str:
        if isinstance(self.cause, str):
            return self.cause
        validator, value = self.cause
        try:
            validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            return error.message
        raise AssertionError("a validator changed its verdict")

    def under(self, step: str | int) -> "Fault":
        return Fault(self.cause, (step, *self.path), self.nearness + _OTHER + 1)


_Outcome = Fault | set[str | int]
"""Or the keys and positions that were evaluated."""
_Run = Generator[tuple[Subschema, Json], _Outcome, _Outcome]
"""Yields what to apply to what, since records and references nest deeper than Python's calls may."""


_Members = Iterator[tuple[str | int, Subschema, Json]]
"""Where a fault would lie, and what to apply to what."""


class _Union(NamedTuple):
    keyword: str
    tag: str | None
    alternatives: list[tuple[Subschema, frozenset[str] | None]]
    """Each with the texts that it allows as the tag, if it limits them."""
    expected: str


@dataclass(slots=True)
class _Rule:
    """A subschema as its draft reads it."""

    keywords: JsonObject
    links: dict[str, dict[Any, Subschema]]
    always: list[Subschema]
    checks: list[tuple[jsonschema_rs.Validator, int]]
    rates: Rates
    unions: list[_Union] = field(default_factory=list)


class Stepwise:
    def __init__(
        self,
        graph: SchemaGraph,
        rates: Mapping[Subschema, Rates],
        patterns: Mapping[str, Pattern],
        allowance: Allowance,
    ) -> None:
        self._root, self._targets, self._patterns = graph.root, graph.targets, patterns
        self._reads_evaluated = any(key.startswith("unevaluated") for n in graph.nodes for key in n.links)
        validators: dict[tuple[str, bytes], jsonschema_rs.Validator] = {}
        self._rules = {node: _rule(node, rates[node], validators, allowance) for node in graph.nodes}
        for rule in self._rules.values():
            rule.unions = [
                self._union(rule, each, allowance) for each in ("anyOf", "oneOf") if each in rule.links
            ]

    def first_fault(self, data: Json) -> Fault | None:
        known: dict[tuple[Subschema, int], _Outcome] = {}
        running = [(self._root, data, self._apply(self._root, data))]
        work = self._work(self._root, data)
        nothing: _Outcome = set()
        outcome: Any = None
        while running:
            if work > MOST_WORK:
                return Fault(TOO_HEAVY)
            try:
                node, value = running[-1][2].send(outcome)
            except StopIteration as stop:
                (node, value, _), outcome = running.pop(), stop.value
                if node in self._targets:
                    is_needed = self._reads_evaluated or isinstance(outcome, Fault)
                    known[node, id(value)] = outcome if is_needed else nothing
                    work += is_needed * _PER_KEPT * len(outcome)
            else:
                work += self._work(node, value)
                if (outcome := known.get((node, id(value)))) is None:
                    running.append((node, value, self._apply(node, value)))
        return outcome if isinstance(outcome, Fault) else None

    def _work(self, node: Subschema, value: Json) -> int:
        rule = self._rules[node]
        members = len(value) if isinstance(value, dict | list) else 0
        return rule.rates.work(value) + _PER_MEMBER * members * (
            1 + len(rule.links.get("patternProperties", ()))
        )

    def _apply(self, node: Subschema, value: Json) -> _Run:
        rule = self._rules[node]
        if node.is_false:
            return Fault("nothing is allowed here")
        for validator, nearness in rule.checks:
            if not validator.is_valid(value):
                return Fault((validator, value), (), nearness)
        pattern = rule.keywords.get("pattern")
        if pattern and isinstance(value, str) and not self._patterns[pattern].matches(value):
            return Fault(f'"{value[:100]}" does not match "{pattern[:300]}"')
        if not rule.links:
            return set()
        evaluated = yield from self._apply_in_place(rule, value)
        if isinstance(evaluated, Fault) or not isinstance(value, dict | list):
            return evaluated
        if isinstance(value, list) and "contains" in rule.links:
            contained = yield from _contained(rule, value)
            if isinstance(contained, Fault):
                return contained
            evaluated |= contained
        members = (
            self._properties(rule, value, evaluated)
            if isinstance(value, dict)
            else _items(rule, value, evaluated)
        )
        for step, each, member in members:
            if isinstance(outcome := (yield each, member), Fault):
                return outcome.under(step)
        return evaluated

    def _apply_in_place(self, rule: _Rule, value: Json) -> _Run:
        evaluated: set[str | int] = set()
        demanded = list(rule.always)
        for keyword in ("dependencies", "dependentSchemas") if isinstance(value, dict) else ():
            if keyword in rule.links:
                demanded += (each for key, each in rule.links[keyword].items() if key in value)
        for each in _under(rule, "if"):
            outcome = yield each, value
            demanded += _under(rule, "else" if isinstance(outcome, Fault) else "then")
            evaluated |= set() if isinstance(outcome, Fault) else outcome
        for each in demanded:
            if isinstance(outcome := (yield each, value), Fault):
                return outcome
            evaluated |= outcome
        for union in rule.unions:
            if isinstance(outcome := (yield from _choose(union, value)), Fault):
                return outcome
            evaluated |= outcome
        for each in _under(rule, "not"):
            if not isinstance((yield each, value), Fault):
                return Fault("fits the schema under 'not'")
        return evaluated

    def _properties(self, rule: _Rule, value: JsonObject, evaluated: set[str | int]) -> _Members:
        named, patterned = rule.links.get("properties", {}), rule.links.get("patternProperties", {})
        others, unevaluated = _under(rule, "additionalProperties"), _under(rule, "unevaluatedProperties")
        for each in _under(rule, "propertyNames"):
            yield from ((key, each, key) for key in value)
        for key, member in value.items():
            own = [each for source, each in patterned.items() if self._patterns[source].matches(key)]
            if key in named:
                own.append(named[key])
            for each in own or others or (() if key in evaluated else unevaluated):
                evaluated.add(key)
                yield key, each, member

    def _union(self, rule: _Rule, keyword: str, allowance: Allowance) -> _Union:
        """The tag is the property that most alternatives limit to listed values."""
        alternatives = _under(rule, keyword)
        tags = [self._tags(each, allowance) for each in alternatives]
        counts = Counter(key for each in tags for key in each)
        tag = max(counts, key=lambda key: (len({each.get(key) for each in tags}), counts[key]), default=None)
        allowed = [None if tag is None else each.get(tag) for each in tags]
        expected = orjson.dumps(sorted({text for each in allowed for text in each or ()})).decode()
        return _Union(keyword, tag, list(zip(alternatives, allowed, strict=True)), expected)

    def _tags(self, node: Subschema, allowance: Allowance) -> dict[str, frozenset[str]]:
        tags = {}
        for rule in self._demanded(node, allowance):
            for key, each in rule.links.get("properties", {}).items():
                for inner in self._demanded(each, allowance):
                    keywords = inner.keywords
                    if listed := [keywords["const"]] if "const" in keywords else keywords.get("enum"):
                        allowance.spend(len(listed) // 5)
                        tags[key] = frozenset(text for text in listed if isinstance(text, str))
        return tags

    def _demanded(self, node: Subschema, allowance: Allowance) -> Iterator[_Rule]:
        allowance.spend(1)
        yield self._rules[node]
        for each in self._rules[node].always:
            yield from self._demanded(each, allowance)


def _rule(
    node: Subschema,
    rates: Rates,
    validators: dict[tuple[str, bytes], jsonschema_rs.Validator],
    allowance: Allowance,
) -> _Rule:
    keywords = {key: each for key, each in node.keywords.items() if _SINCE.get(key, "") <= node.draft}
    if node.draft == "draft2020-12":
        keywords.pop("$recursiveRef", None)
    if "$ref" in keywords and node.draft <= "draft-07":
        keywords = {"$ref": keywords["$ref"]}
    links = {key: each for key, each in node.links.items() if key in keywords}
    assertions = {key: each for key, each in keywords.items() if key in _ASSERTIONS}
    if names := {
        key: each for key, each in keywords.get("dependencies", {}).items() if isinstance(each, list)
    }:
        assertions["dependencies"] = names
    checks = []
    for schema, nearness in (
        ({"type": keywords["type"]} if "type" in keywords else {}, _WRONG_TYPE),
        (assertions, _OTHER),
    ):
        if schema:
            if (key := (node.draft, orjson.dumps(schema))) not in validators:
                allowance.spend(30)
                validators[key] = _VALIDATORS[node.draft](schema, offline=True)
            checks.append((validators[key], nearness))
    always = [each for key in (*REFERENCES, "allOf") for each in links.get(key, {}).values()]
    per_value = rates.per_value + _PER_APPLICATION + _PER_MEMBER * len(node.in_place)
    return _Rule(keywords, links, always, checks, rates._replace(per_value=per_value))


def _under(rule: _Rule, keyword: str) -> list[Subschema]:
    return list(rule.links[keyword].values()) if keyword in rule.links else []


def _choose(union: _Union, value: Json) -> _Run:
    tag = value.get(union.tag) if isinstance(value, dict) else None
    faults, fits = [], []
    for each, allowed in union.alternatives:
        if allowed is None or not isinstance(tag, str) or tag in allowed:
            if isinstance(outcome := (yield each, value), Fault):
                faults.append(outcome)
            else:
                fits.append(outcome)
    if len(fits) > 1 and union.keyword == "oneOf":
        return Fault("fits more than one of the alternatives under 'oneOf'")
    if fits:
        return set().union(*fits)
    if union.tag is not None and len(faults) < len(union.alternatives):
        faults.append(Fault(f"expected one of {union.expected[:300]}", (union.tag,), _WRONG_TAG))
    nearest = max(faults, key=lambda each: each.nearness, default=None)
    if nearest is None or (nearest.nearness == _WRONG_TYPE and len(faults) > 1):
        return Fault(f"is of a type that no alternative under '{union.keyword}' allows", (), _WRONG_TYPE)
    return nearest


def _contained(rule: _Rule, value: list[Json]) -> _Run:
    contained: set[str | int] = set()
    for each in _under(rule, "contains"):
        for index, member in enumerate(value):
            if not isinstance((yield each, member), Fault):
                contained.add(index)
    if rule.keywords.get("minContains", 1) <= len(contained) <= rule.keywords.get("maxContains", len(value)):
        return contained
    return Fault(f"has too few or too many items that fit 'contains': {len(contained)}")


def _items(rule: _Rule, value: list[Json], evaluated: set[str | int]) -> _Members:
    is_tuple = isinstance(rule.keywords.get("items"), list)
    first = rule.links.get("items" if is_tuple else "prefixItems", {})
    others, unevaluated = (
        _under(rule, "additionalItems" if is_tuple else "items"),
        _under(rule, "unevaluatedItems"),
    )
    for index, member in enumerate(value):
        for each in (
            [first[index]] if index in first else others or (() if index in evaluated else unevaluated)
        ):
            evaluated.add(index)
            yield index, each, member
